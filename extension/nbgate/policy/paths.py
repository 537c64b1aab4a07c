"""Absolute, normal paths as plain strings, which are several times faster than `Path`."""

import os
import time
from collections.abc import Iterator

_MAX_LINKS = 40
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000

Stamp = tuple[int, int, int, int]


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it."""
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in "/" or folder == "/")


def lineage(path: str) -> Iterator[str]:
    """`path`, then each folder above it."""
    while len(path) > 1:
        yield path
        path = path[: max(path.rfind("/"), 0)]
    yield "/"


def moved(path: str, old: str, new: str) -> str:
    """`path`, which is within `old`, at the same place within `new`."""
    rest = path[len(old) :].lstrip("/")
    return f"{new.rstrip('/')}/{rest}" if rest else new


def joined(base: str, path: str, home: str) -> str:
    """`path` made absolute, with `~` expanded and `..` left for the file system to read."""
    if path == "~" or path.startswith("~/"):
        return home + path[1:]
    return os.path.join(base, os.path.expanduser(path) if path.startswith("~") else path)


def normal(path: str) -> str:
    # POSIX lets `//x` differ from `/x`, so normpath keeps it. Linux and macOS do not.
    return "/" + os.path.normpath(path).lstrip("/")


def links_on_the_way(path: str) -> Iterator[str]:
    """Every link that the system follows to open `path`."""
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
    """What changes whenever a file or folder does.

    None if it changed so lately that a further change could get the same time.
    """
    changed = status.st_ctime_ns
    tick = _FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS
    if abs(time.time_ns() - changed) < tick:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, changed
