"""The Seatbelt backend for macOS, through nono-py. It is experimental.

nono's own grants cannot exclude a path inside a folder, so files are given as raw rules, where the
last rule that matches decides.
"""

import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..filesystem.home import layout_with_home
from ..filesystem.layout import Access, Layout, parents
from ..job import SandboxJob, StartFailed

_READING = "file-read* file-map-executable"
_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.notification_center",
    "com.apple.bsd.dirhelper",
    "com.apple.logd",
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/fd", "/dev/dtracehelper")
_FOR_GPU = (
    "(allow iokit-open iokit-get-properties)",
    '(allow mach-lookup (global-name "com.apple.MTLCompilerService"))',
)


def start(job: SandboxJob) -> None:
    sys.path += job.request.helper.split(os.pathsep)
    layout = layout_with_home(job)
    port = job.listen_for_proxy() if job.request.proxied else None
    try:
        nono = importlib.import_module("nono_py")
        wanted = capabilities(nono, list(rules(job, layout, port)))
    except (ImportError, ValueError) as error:
        raise StartFailed(str(error)) from error

    def confine() -> tuple[()]:
        nono.apply(wanted)
        return ()

    job.spawn(job.request.argv, job.env, job.request.cwd, confine)


def capabilities(nono: Any, profile: list[str]) -> Any:
    wanted = nono.CapabilitySet()
    wanted.block_network()
    for rule in profile:
        wanted.platform_rule(rule)
    return wanted


def rules(job: SandboxJob, layout: Layout, proxy_port: int | None) -> Iterator[str]:
    # Through other services a program could have an application started outside the sandbox.
    yield "(deny mach-lookup)"
    yield from (f'(allow mach-lookup (global-name "{name}"))' for name in _SERVICES)
    yield "(allow signal process-info* (target same-sandbox))"
    yield "(allow ipc-posix-sem)"
    yield from _FOR_GPU if job.request.gpu else ()
    yield from (f"(allow file-read* file-write* (subpath {_quoted(each)}))" for each in _DEVICES)
    links = {"/tmp", "/var", "/etc", "/dev/stdin", "/dev/stdout", "/dev/stderr", *job.request.links}
    for path in sorted(layout.forks | links | {above for each in links for above in parents(each)}):
        if path != "/":
            yield f"(allow file-read-metadata (literal {_quoted(path)}))"
    yield from _file_rules(layout)
    for operation in ("network-bind", "network-inbound", "network-outbound"):
        yield f"(allow {operation} (subpath {_quoted(job.scratch.tmp)}))"
    if proxy_port is not None:
        yield f'(allow network-outbound (remote tcp "localhost:{proxy_port}"))'


def _file_rules(layout: Layout) -> Iterator[str]:
    for path, access in layout.entries.items():
        where = f"(subpath {_quoted(path)})"
        if access is Access.HIDDEN:
            yield f"(deny {_READING} {where})"
        else:
            yield f"(allow {_READING} {where})"
        yield f"({'allow' if access is Access.WRITE else 'deny'} file-write* {where})"
    for path in sorted(layout.pinned | layout.entries.keys()):
        if layout.access(path) is Access.WRITE:
            yield f"(deny file-write-unlink (literal {_quoted(path)}))"
        elif layout.access(path) is Access.HIDDEN and path in layout.forks:
            yield f"(allow file-read-metadata (literal {_quoted(path)}))"


def _quoted(path: str) -> str:
    if any(ord(each) < 32 or 0xD800 <= ord(each) <= 0xDFFF for each in path):
        raise ValueError(f"Seatbelt cannot be given the path {path!r}. Rename it")
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
