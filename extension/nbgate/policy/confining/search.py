"""Find the files that a sandbox must mask, without walking the workspace at each call."""

import os
import threading
import time
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

from nbgate.policy.confining.tree import Tree
from nbgate.policy.confining.watches import Watches
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.paths import moved, resolve, within
from nbgate.policy.protection import is_env_name
from nbgate.policy.rules.patterns import PathPattern

_NOT_ENTERED = {".git", "node_modules", "__pycache__", "site-packages"}
_NOT_FILES = {"/proc", "/sys", "/dev"}
_MAX_TREES = 20_000
_IDLE_SECONDS = 24 * 3600
_IDLE_SECONDS_IF_FULL = 600
"""After which a search gives its watches to those in use."""


class Query(NamedTuple):
    """A walk that follows no link and enters no match, git folder or installed packages.

    Folders are skipped by name only. A program could plant a marker such as `pyvenv.cfg` beside a
    file that it wants to see.
    """

    top: str
    pattern: PathPattern | None = None
    """With none, it finds what is protected by its name."""
    most: int | None = None
    """The number of folders to look in, nearest first."""
    skipped: tuple[str, ...] = ()
    dotted: str | None = None
    """Folders whose paths start with this are skipped too, but for those within `kept`."""
    kept: tuple[str, ...] = ()

    def wants(self, name: str, path: str) -> bool:
        if self.pattern is None:
            return name in (".git", FILE_NAME) or is_env_name(name)
        return self.pattern.matches(path)

    def enters(self, name: str, path: str) -> bool:
        if name in _NOT_ENTERED or path in _NOT_FILES or path in self.skipped:
            return False
        is_dotted = self.dotted is not None and path.startswith(self.dotted)
        return not is_dotted or any(within(path, folder) for folder in self.kept)


class MaskSearch(NamedTuple):
    searches: "Searches"
    query: Query

    def found(self) -> list[str]:
        return self.searches.look(self.query)[0]

    def state(self) -> object:
        """Differs once a folder that is looked in has gained or lost an entry."""
        return self.searches.look(self.query, listing=False)[1]


@dataclass
class _Kept:
    tree: Tree | None = None
    used: float = 0
    is_forgotten: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Searches:
    """Safe to share between threads, and to use after `close` or a fork."""

    def __init__(self, most_watches: int | None = None) -> None:
        self._watches = Watches(most_watches)
        self._lock = threading.Lock()
        self._kept: dict[tuple[Query, str], _Kept] = {}
        _every.add(self)

    def look(self, query: Query, *, listing: bool = True) -> tuple[list[str], object]:
        real = resolve(query.top)
        while True:
            kept = self._use((query, real))
            with kept.lock:
                if kept.is_forgotten:
                    continue
                # One that is interrupted has lost its news, and is not put back.
                tree, kept.tree = kept.tree or self._tree(query, real), None
                try:
                    tree.refresh()
                except BaseException:
                    tree.unwatch()
                    raise
                kept.tree = tree
                found = sorted(tree.found) if listing else []
                return [moved(path, real, query.top) for path in found], tree.version

    def forget_within(self, folder: str) -> None:
        with self._lock:
            for key in [key for key in self._kept if within(key[1], folder)]:
                self._forget(key)

    def close(self) -> None:
        self._watches.close()

    def _tree(self, query: Query, real: str) -> Tree:
        def wants(name: str, path: str) -> bool:
            return query.wants(name, moved(path, real, query.top))

        def enters(name: str, path: str) -> bool:
            return query.enters(name, moved(path, real, query.top))

        tests = (query.wants, query.enters) if real == query.top else (wants, enters)
        depth = None if query.pattern is None else query.pattern.glob.depth
        return Tree(self._watches, real, *tests, depth, query.most)

    def _use(self, key: tuple[Query, str]) -> _Kept:
        with self._lock:
            kept = self._kept[key] = self._kept.pop(key, _Kept())
            kept.used = time.monotonic()
            while self._forget_oldest(kept.used):
                continue
            return kept

    def _forget_oldest(self, now: float) -> bool:
        key, kept = next(iter(self._kept.items()))
        idle = _IDLE_SECONDS_IF_FULL if self._watches.is_full else _IDLE_SECONDS
        return (len(self._kept) > _MAX_TREES or now - kept.used > idle) and self._forget(key)

    def _forget(self, key: tuple[Query, str]) -> bool:
        kept = self._kept[key]
        if not kept.lock.acquire(blocking=False):
            return False
        try:
            del self._kept[key]
            kept.is_forgotten = True
            if kept.tree is not None:
                kept.tree.unwatch()
        finally:
            kept.lock.release()
        return True

    def _forked(self) -> None:
        """Another thread may have been halfway through any of it."""
        self._watches.forked()
        self._watches, self._lock, self._kept = Watches(), threading.Lock(), {}


_every: weakref.WeakSet[Searches] = weakref.WeakSet()


def _after_fork() -> None:
    for searches in _every:
        searches._forked()


os.register_at_fork(after_in_child=_after_fork)
