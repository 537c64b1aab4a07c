"""What a program may do at each path, with the nesting worked out once for every backend."""

import os
from collections.abc import Iterator
from enum import Enum, IntEnum

from ..scratch import Scratch
from ..wire import Request


class Access(IntEnum):
    """What a program may do at a path. `OUTSIDE` means that no entry covers it."""

    OUTSIDE = 0
    HIDDEN = 1
    READ = 2
    WRITE = 3


class WriteMode(Enum):
    """Whether a write goes straight to disk, into an overlay, or waits for approval."""

    DIRECT = 0
    STAGED = 1
    PAUSED = 2


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def identity(path: str | os.PathLike[str]) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_mode, status.st_uid, status.st_gid


class Layout:
    """The access and the write mode at every path, computed from a request's path lists."""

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
            # In a standby sandbox, a path that is absent now may exist by the time a program runs.
            is_due = access < around and not request.argv
            if is_due or (access is not around and os.path.lexists(path)):
                self.entries[path] = access

        self.forks = {folder for path in self.entries for folder in parents(path)}
        """The folders that have an entry somewhere below them."""
        pinned = {path for path in request.pinned if os.path.lexists(path)}
        self.pinned = self.forks | pinned | {above for path in pinned for above in parents(path)}
        """Folders that cannot be renamed, since that would move paths out of their protection."""

        self.staged = [p for p in request.staged if self.access(p) is Access.WRITE]
        self.places = self._places(request)
        """The paths at which the `WriteMode` changes."""
        edges = {p for p in self.places if self.access(p) is Access.WRITE and os.path.lexists(p)}
        self.boundaries = {path: self.access(path) for path in sorted(edges | self.entries.keys())}
        """The paths at which the access or the write mode changes, each with its access."""
        self.pinned |= edges | {above for path in edges for above in parents(path)}

    def _places(self, request: Request) -> dict[str, WriteMode]:
        scratch, found = Scratch(request.scratch), dict[str, WriteMode]()
        wanted = dict.fromkeys(self.staged, WriteMode.STAGED)
        wanted |= dict.fromkeys(_below_root(request.paused) - wanted.keys(), WriteMode.PAUSED)
        own = filter(None, (scratch.tmp, scratch.home, request.cache))
        for path, place in sorted((dict.fromkeys(own, WriteMode.DIRECT) | wanted).items()):
            around = _place_among(found, path)
            # A path that does not exist cannot be mounted over an overlay.
            if place is not around and (around is not WriteMode.STAGED or os.path.lexists(path)):
                found[path] = place
        return found

    def place(self, path: str) -> WriteMode:
        return _place_among(self.places, path)

    def is_staged(self, path: str) -> bool:
        return self.place(path) is WriteMode.STAGED and self.access(path) is Access.WRITE

    def is_writable_in(self, folder: str) -> bool:
        inside = (path for path in self.entries if within(path, folder))
        return Access.WRITE in map(self.access, (folder, *inside))

    def readings(self, text: str) -> list[str]:
        """The full paths that `text` may mean, if it is relative to an overlay since replaced."""
        tops = [top for top in self.boundaries if any(within(top, each) for each in self.staged)]
        return [text, *((top + text).rstrip("/") for top in tops)]

    def entry_for(self, path: str) -> str | None:
        """The entry that decides for a path: itself, or the nearest above it."""
        while path and path not in self.entries:
            path = path.rpartition("/")[0]
        return path or None

    def access(self, path: str) -> Access:
        entry = self.entry_for(path)
        return Access.OUTSIDE if entry is None else self.entries[entry]


def _place_among(places: dict[str, WriteMode], path: str) -> WriteMode:
    while places and path and path not in places:
        path = path.rpartition("/")[0]
    return places.get(path, WriteMode.DIRECT)


def _below_root(paths: list[str]) -> set[str]:
    """Expand `/` to its entries. /dev and /proc are dropped, as the backend provides them."""
    found = set(paths)
    if "/" in found:
        found |= {entry.path for entry in os.scandir("/") if not entry.is_symlink()}
    return {path for path in found - {"/", "/dev"} if not within(path, "/proc")}
