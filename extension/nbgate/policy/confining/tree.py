"""The results of one search, updated incrementally as folders change."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from nbgate.policy.confining.inotify import ENTRIES, MOVED
from nbgate.policy.confining.watches import Watches, Watchlist
from nbgate.policy.paths import Stamp, lineage, stamp

Test = Callable[[str, str], bool]
"""A predicate on a directory entry's name and path."""


@dataclass(slots=True)
class _Folder:
    level: int
    parent: "_Folder | None"
    is_watched: bool = False
    stamp: tuple[int, Stamp] | None = None
    found: set[str] = field(default_factory=set)
    below: set[str] = field(default_factory=set)


class Tree:
    """The folders that one search covers, and the matches in them.

    A folder is watched with inotify only if its parent is, since the parent reports when it is
    replaced. Other folders are checked with a stat at each refresh. Paths are resolved. It is not
    thread-safe.
    """

    def __init__(
        self,
        watches: Watches,
        top: str,
        wanted: Test,
        entered: Test,
        depth: int | None,
        limit: int | None,
    ) -> None:
        """Search at most `limit` folders, breadth first, down to `depth`. None is unlimited."""
        self.found: set[str] = set()
        self.version = object()
        """Replaced by a new object when a searched folder gains or loses an entry."""
        self._watches, self._watchlist = watches, Watchlist()
        self._top, self._wanted, self._entered = top, wanted, entered
        self._depth, self._limit = depth, limit
        self._folders = {top: _Folder(1, None)}
        self._unwatched = dict(self._folders)
        self._new: list[tuple[str, _Folder]] = []
        self._is_reshaped = False

    @property
    def polled(self) -> int:
        """How many folders a refresh must stat."""
        return len(self._unwatched)

    def refresh(self) -> None:
        changes = self._watches.changes(self._watchlist)
        try:
            if changes is None or not self._has_same_top():
                self.unwatch()
            else:
                for path, name in changes:
                    self._look_at(path, name)
        except OSError:
            self.unwatch()
        for path, folder in list(self._unwatched.items()):
            if path in self._unwatched:
                self._check(path, folder)
        if self._limit is None:
            self._grow()
        elif self._is_reshaped:
            self._regrow()
        self._new, self._is_reshaped = [], False

    def unwatch(self) -> None:
        self._watches.clear(self._watchlist)
        self.version = object()
        for folder in self._folders.values():
            folder.is_watched = False
        # Each folder comes after its parent.
        self._unwatched = dict(self._folders)

    def _has_same_top(self) -> bool:
        if not self._folders[self._top].is_watched:
            return True
        return self._watch(self._top, self._folders[self._top], os.lstat(self._top).st_dev)

    def _watch(self, path: str, folder: _Folder, device: int) -> bool:
        add, watchlist = self._watches.add, self._watchlist
        if folder.parent is not None:
            return add(watchlist, path, ENTRIES, device)
        if not add(watchlist, path, ENTRIES | MOVED, device):
            return False
        # Watch the ancestors too, or one could be swapped out and back unnoticed during a scan.
        for above in () if folder.is_watched else lineage(path)[1:-1]:
            add(watchlist, above, MOVED, device)
        return True

    def _look_at(self, parent: str, name: str) -> None:
        """Handle an event: forget the old entry with this name, and scan the current one."""
        folder = self._folders.get(parent)
        if folder is None:
            return
        path = os.path.join(parent, name)
        self.version, folder.stamp = object(), None
        folder.found.discard(path)
        self.found.discard(path)
        if path in folder.below:
            folder.below.remove(path)
            self._drop(path)
        with suppress(FileNotFoundError, NotADirectoryError):
            is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
            if self._wanted(name, path):
                folder.found.add(path)
                self.found.add(path)
            elif is_folder and self._enters(folder, name, path):
                self._add(path, folder)

    def _enters(self, folder: _Folder, name: str, path: str) -> bool:
        return (self._depth is None or folder.level < self._depth) and self._entered(name, path)

    def _check(self, path: str, folder: _Folder) -> None:
        try:
            status = os.lstat(path)
            may_watch = folder.parent is None or folder.parent.is_watched
            if may_watch and self._watch(path, folder, status.st_dev):
                folder.is_watched = True
                del self._unwatched[path]
                status = os.lstat(path)
            now = stamp(status)
            mark = now and (status.st_dev, now)
            if mark is not None and mark == folder.stamp:
                return
            found, below = self._list(path, folder)
        except OSError:
            if folder.is_watched:
                self._watches.remove(self._watchlist, path)
                folder.is_watched, self._unwatched[path] = False, folder
            if not (folder.stamp or folder.found or folder.below):
                return
            mark, found, below = None, set(), set()
        self.version = object()
        self.found -= folder.found
        self.found |= found
        for gone in folder.below - below:
            self._drop(gone)
        folder.stamp, folder.found = mark, found
        folder.below &= below
        for new in sorted(below - folder.below):
            self._add(new, folder)

    def _list(self, path: str, folder: _Folder) -> tuple[set[str], set[str]]:
        found, below = set(), set()
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name
                if self._wanted(name, entry.path):
                    found.add(entry.path)
                elif entry.is_dir(follow_symlinks=False) and self._enters(folder, name, entry.path):
                    below.add(entry.path)
        return found, below

    def _add(self, path: str, parent: _Folder) -> None:
        parent.below.add(path)
        self._new.append((path, parent))
        self._is_reshaped = True

    def _enter(self, path: str, parent: _Folder) -> None:
        folder = self._folders[path] = self._unwatched[path] = _Folder(parent.level + 1, parent)
        self._check(path, folder)

    def _grow(self) -> None:
        for path, parent in self._new:
            is_there = self._folders.get(os.path.dirname(path)) is parent and path in parent.below
            if is_there and path not in self._folders:
                self._enter(path, parent)

    def _regrow(self) -> None:
        """Redo the breadth-first choice of folders, which a new or deleted folder can change."""
        pending = [(self._top, self._folders[self._top])]
        for path, parent in islice(pending, self._limit):
            if path not in self._folders:
                self._enter(path, parent)
            folder = self._folders[path]
            pending += [(below, folder) for below in sorted(folder.below)]
        for path in self._folders.keys() - {path for path, _ in pending[: self._limit]}:
            self._drop(path)

    def _drop(self, top: str) -> None:
        self._is_reshaped = True
        pending = [top]
        for path in pending:
            if folder := self._folders.pop(path, None):
                self._unwatched.pop(path, None)
                self._watches.remove(self._watchlist, path)
                self.found -= folder.found
                pending += folder.below
