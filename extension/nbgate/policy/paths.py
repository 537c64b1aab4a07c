"""Helpers for absolute, normalised paths as strings, which are several times faster than `Path`."""

import os
import time
from collections.abc import Iterator
from functools import lru_cache

MAX_LENGTH = 4096

_MAX_LINKS = 40
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000

Stamp = tuple[int, int, int, int]


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it."""
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in "/" or folder == "/")


@lru_cache(maxsize=256)
def lineage(path: str) -> tuple[str, ...]:
    """`path`, then each folder above it."""
    steps = []
    while len(path) > 1:
        steps.append(path)
        path = path.rpartition("/")[0]
    return (*steps, "/")


def resolve(path: str) -> str:
    """Like `os.path.realpath` for an absolute path, with a fast path when it has no symlink."""
    here = ""
    for part in path.split("/"):
        if part == "..":
            return _resolve_fully(path)
        if part and part != ".":
            here = f"{here}/{part}"
            if os.path.islink(here):
                return _resolve_fully(path)
    return here or "/"


def _resolve_fully(path: str) -> str:
    # realpath stops resolving at a symlink loop, so `loop/../link/x` needs another pass.
    for _ in range(_MAX_LINKS):
        path, before = os.path.realpath(path), path
        if path == before:
            break
    return path


def is_there(path: str) -> bool:
    """Like `os.path.lexists`, without the cost of an exception."""
    return os.access(path, os.F_OK, follow_symlinks=False)


def moved(path: str, old: str, new: str) -> str:
    """Replace the leading folder `old` of `path` with `new`."""
    rest = path[len(old) :].lstrip("/")
    return f"{new.rstrip('/')}/{rest}" if rest else new


def joined(base: str, path: str, home: str) -> str:
    """Make `path` absolute and expand `~`. Any `..` is left for the filesystem to resolve."""
    if path == "~" or path.startswith("~/"):
        return home + path[1:]
    return os.path.join(base, os.path.expanduser(path) if path.startswith("~") else path)


def normal(path: str) -> str:
    # POSIX lets `//x` differ from `/x`, so normpath keeps it. Linux and macOS do not.
    return "/" + os.path.normpath(path).lstrip("/")


def links_on_the_way(path: str) -> Iterator[str]:
    """Yield every symlink that the OS would follow to open `path`."""
    here, parts, followed = "/", path.split("/")[::-1], 0
    while parts and followed < _MAX_LINKS:
        step = os.path.normpath(os.path.join(here, parts.pop()))
        try:
            target = os.readlink(step)
        except OSError:
            here = step
            continue
        yield step
        followed += 1
        parts += target.split("/")[::-1]
        here = "/" if target.startswith("/") else here


def stamp(status: os.stat_result) -> Stamp | None:
    """A fingerprint of a stat result, which changes whenever the file or folder does.

    None if the last change is so recent that another could get the same timestamp.
    """
    changed = status.st_ctime_ns
    tick = _FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS
    if abs(time.time_ns() - changed) < tick:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, changed
