"""Turn a `Confinement` into a `Request` for the launcher."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from nbgate.core.errors import ErrorCode, GateError
from nbgate.sandbox.base import Confinement
from nbgate.sandbox.launcher.filesystem.layout import identity
from nbgate.sandbox.launcher.scratch import Scratch
from nbgate.sandbox.launcher.wire import Request
from nbgate.sandbox.overlay_support import mount_changes
from nbgate.sandbox.system import gpu_devices, system


def check(argv: Sequence[str], confinement: Confinement) -> None:
    """Refuse what no backend could start."""
    env = confinement.env
    if not argv or any("\0" in text for text in (*argv, *env, *env.values())):
        problem = "The command is empty, or it or its environment holds a NUL byte."
    elif any(not name or "=" in name for name in env):
        problem = "The name of an environment variable is empty or holds '='."
    elif not os.path.isdir(confinement.cwd):
        problem = f"The folder {confinement.cwd} does not exist. Change to one that does."
    else:
        return
    raise GateError(ErrorCode.TOOL_FAILED, f"{problem} Nothing ran.")


def mount_identities(confinement: Confinement, paused: Iterable[str]) -> list[object]:
    """Fingerprint the files that a sandbox mounts. If it changes, a standby sandbox is stale."""
    base, own = system(confinement.gpu), confinement
    with suppress(OSError):  # Any error comes up again when the sandbox starts.
        _cache(own)
    paths: list[str | Path] = [*base.readable, *base.hidden, *own.readable, *own.writable]
    paths += (*own.read_only, *own.hidden, *own.pinned, *paused, *filter(None, [own.cache]))
    return [mount_changes(), own.gpu and gpu_devices(), *map(identity, paths)]


def build(
    backend: str, argv: Sequence[str], confinement: Confinement, scratch: Scratch, proxied: bool
) -> Request:
    base = system(confinement.gpu)
    env = {**confinement.env, "TMPDIR": scratch.tmp}
    own_folders = [scratch.tmp]
    if cache := _cache(confinement):
        cache = cache.resolve()
        own_folders.append(str(cache))
        env |= {"XDG_CACHE_HOME": str(cache), "MPLCONFIGDIR": str(cache / "matplotlib")}
    staged = dict(zip(_texts(confinement.staged), _texts(confinement.staged.values()), strict=True))
    paused = _texts(confinement.paused)
    if staged:
        env["NBGATE_STAGED"] = json.dumps(list(staged))
    if paused:
        env["NBGATE_PAUSED"] = json.dumps(paused)
    if confinement.traced:
        env["NBGATE_TRACED"] = "1"
    links = zip(_texts(confinement.links), map(str, confinement.links.values()), strict=True)
    return Request(
        backend=backend,
        argv=list(argv),
        cwd=str(confinement.cwd),
        env=env,
        scratch=scratch.path,
        readable=[*base.readable, *_texts(confinement.readable)],
        writable=[*_texts(confinement.writable), *own_folders],
        read_only=_texts(confinement.read_only),
        hidden=[*base.hidden, *_texts(confinement.hidden)],
        pinned=_texts(confinement.pinned),
        barred=list(confinement.barred),
        staged=staged,
        paused=paused,
        cache=None if cache is None else str(cache),
        links=base.links | dict(links),
        gpu=confinement.gpu,
        devices=gpu_devices() if confinement.gpu else [],
        proxied=proxied,
        memory_mb=confinement.memory_mb,
        max_processes=confinement.max_processes,
        max_file_mb=confinement.max_file_mb,
        traced=_texts(confinement.traced),
        untraced=[*base.readable, *base.links, *_texts(confinement.untraced), *own_folders],
        waits_for_leftovers=confinement.waits_for_leftovers,
        defers_copies=confinement.defers_copies and bool(staged),
    )


def _cache(confinement: Confinement) -> Path | None:
    if confinement.cache is not None and not os.path.isdir(confinement.cache):
        confinement.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return confinement.cache


def _texts(paths: Iterable[Path]) -> list[str]:
    texts = [str(path) for path in paths]
    for text in texts:
        if not text.startswith("/") or "/../" in f"{text}/" or text.startswith("//"):
            raise ValueError(f"A sandbox needs absolute, resolved paths, not {text!r}.")
    return texts
