"""What a program may do at each path, with the nesting worked out once for every backend."""

import os
from collections.abc import Iterator
from enum import IntEnum

from .wire import Request


class Access(IntEnum):
    OUTSIDE = 0
    HIDDEN = 1
    READ = 2
    WRITE = 3


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Layout:
    def __init__(self, request: Request) -> None:
        self.entries: dict[str, Access] = {}
        """The paths at which access changes, each after the folders above it."""
        readable, writable = _below_root(request.readable), _below_root(request.writable)
        read_only, hidden = _below_root(request.read_only), _below_root(request.hidden)
        for path in sorted(readable | writable | read_only | hidden):
            around = self.access(path)
            access = Access.WRITE if path in writable else around
            if path in readable:
                access = max(access, Access.READ)
            if access is not Access.OUTSIDE and path in read_only:
                access = Access.READ
            if access is not Access.OUTSIDE and path in hidden:
                access = Access.HIDDEN
            if access is not around and os.path.lexists(path):
                self.entries[path] = access

        self.forks = {folder for path in self.entries for folder in parents(path)}
        """The folders that have an entry somewhere below them."""
        pinned = {path for path in request.pinned if os.path.lexists(path)}
        self.pinned = self.forks | pinned | {above for path in pinned for above in parents(path)}
        """Moving a folder would carry what is protected in it out from under its protection."""

    def entry_for(self, path: str) -> str | None:
        """The entry that decides for a path: itself, or the nearest above it."""
        while path and path not in self.entries:
            path = path.rpartition("/")[0]
        return path or None

    def access(self, path: str) -> Access:
        entry = self.entry_for(path)
        return Access.OUTSIDE if entry is None else self.entries[entry]


def _below_root(paths: list[str]) -> set[str]:
    """The root stands for what is in it. Devices and processes are the backend's to provide."""
    found = set(paths)
    if "/" in found:
        found |= {entry.path for entry in os.scandir("/") if not entry.is_symlink()}
    return {path for path in found - {"/", "/dev"} if not within(path, "/proc")}
