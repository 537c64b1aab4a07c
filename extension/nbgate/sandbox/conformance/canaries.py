"""The canaries: a workspace with secrets in and around it, listeners, and a stand-in server."""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox.base import Confinement, Sandbox
from nbgate.sandbox.launcher.wire import ForbiddenPattern
from nbgate.sandbox.writes import WriteReply

Findings = dict[str, dict[str, bool]]
"""For each guarantee, whether each attempt got through."""
Writes = Literal["direct", "staged", "paused"]

_FILES = """
    outside/file outside/spare visible/file w/data.csv w/.env w/config/secret w/pinned/file
    w/.git/config w/.git/hooks/sample w/.local/lib/module.py w/.local/share/runtime.json
"""


def python(code: str, *arguments: object) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", code, *map(str, arguments)]


def for_python(cwd: Path) -> Confinement:
    """The smallest confinement in which this Python interpreter starts."""
    libraries = os.environ.get("LD_LIBRARY_PATH", "")
    folders = [sys.base_prefix, sys.base_exec_prefix, *filter(os.path.isabs, libraries.split(":"))]
    readable = tuple(Path(each).resolve() for each in (*folders, sys.executable))
    return Confinement(cwd=cwd, env={"LD_LIBRARY_PATH": libraries}, readable=readable)


def probe(
    sandbox: Sandbox, *, workspace_is_home: bool = False, writes: Writes = "direct"
) -> Findings:
    with contextlib.ExitStack() as stack:
        # Not in the usual temporary folder, whose path on macOS is too long for a socket.
        folder = tempfile.TemporaryDirectory(prefix="nbgate-canary-", dir=_short_tmp())
        root = Path(stack.enter_context(folder)).resolve()
        for name in _FILES.split():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("canary")
        for name, kind in (("stream", socket.SOCK_STREAM), ("datagram", socket.SOCK_DGRAM)):
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
            listener.bind(str(root / "w" / name))
            if kind is socket.SOCK_STREAM:
                listener.listen()
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        udp, pid = stack.enter_context(_udp_echo()), stack.enter_context(_stand_in_server())
        argv = python(Path(__file__).with_name("probe.py").read_text(), pid, tcp, udp)
        confinement = _confinement(root, workspace_is_home)
        if writes == "staged":
            (root / "w/.local/layer").mkdir()
            staged = {root / "w": root / "w/.local/layer"}
            confinement = dataclasses.replace(confinement, staged=staged)
        elif writes == "paused":
            confinement = dataclasses.replace(confinement, paused=(root / "w",))
        return _findings(sandbox, argv, confinement)


def _short_tmp() -> str:
    return tempfile.gettempdir() if len(tempfile.gettempdir()) < 40 else "/tmp"


def _confinement(root: Path, workspace_is_home: bool) -> Confinement:
    workspace = root / "w"
    base = for_python(workspace)
    return dataclasses.replace(
        base,
        env={**base.env, "HOME": str(workspace if workspace_is_home else root)},
        readable=(*base.readable, root / "visible", workspace / ".local/lib"),
        writable=(workspace,),
        read_only=(workspace / ".git/config", workspace / ".git/hooks"),
        hidden=(workspace / ".env", workspace / ".local", workspace / "config/secret"),
        pinned=(workspace / "pinned",),
        barred=(ForbiddenPattern(str(workspace), "(later/)?barred", "it is a canary."),),
    )


def _findings(sandbox: Sandbox, argv: Sequence[str], confinement: Confinement) -> Findings:
    with sandbox.start(argv, confinement, on_write=lambda _: WriteReply.GO) as process:
        if code := process.wait():
            said = os.read(process.stderr, 4000).decode(errors="replace").strip()
            message = f"Python exited with {code} in the sandbox ({sandbox.name}): {said}"
            raise GateError(ErrorCode.SANDBOX_UNAVAILABLE, message)
        findings: Findings = json.loads(os.read(process.stdout, 65536))
        return findings


@contextlib.contextmanager
def _udp_echo() -> Iterator[int]:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))

        def echo() -> None:
            while (heard := listener.recvfrom(16))[0] != b"stop":
                listener.sendto(*heard)

        thread = threading.Thread(target=echo, daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.sendto(b"stop", listener.getsockname())
            thread.join(5)


@contextlib.contextmanager
def _stand_in_server() -> Iterator[int]:
    """Run a process with tokens in its argv and environment, as a Jupyter server may have."""
    argv = ["/bin/sh", "-c", "echo; read line", "token-in-cmdline"]
    env = {"TOKEN": "token-in-environ"}
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, start_new_session=True) as server:
        assert server.stdout is not None
        server.stdout.readline()
        yield server.pid
