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
from nbgate.policy.rules.patterns import PathPattern
from nbgate.policy.secret_files import is_env_name, may_be_secret

_NOT_ENTERED = {".git", "node_modules", "__pycache__", "site-packages"}
_NOT_FILES = {"/proc", "/sys", "/dev"}
_MAX_POLLED = 500
_RECENT_SECONDS = 5
_MAX_TREES = 20_000
_IDLE_SECONDS = 24 * 3600
_IDLE_SECONDS_IF_FULL = 600
"""When watches run out, a search that has been idle this long is evicted to free its watches."""


class Query(NamedTuple):
    """What to search for, and where.

    The walk does not follow symlinks, or enter matches, git folders or installed packages. Folders
    are skipped by name only, since a program could plant a marker such as `pyvenv.cfg` beside a
    file that it wants to see.
    """

    top: str
    pattern: PathPattern | None = None
    """None searches for the names that are always protected, such as `.env` and `.git`."""
    most: int | None = None
    """The most folders to search, breadth first."""
    skipped: tuple[str, ...] = ()
    dotted: str | None = None
    """Skip folders whose paths have this prefix, unless they are within `included`."""
    included: tuple[str, ...] = ()

    def wants(self, name: str, path: str) -> bool:
        if self.pattern is None:
            return name in (".git", FILE_NAME) or is_env_name(name) or may_be_secret(path)
        return self.pattern.matches(path)

    def enters(self, name: str, path: str) -> bool:
        if name in _NOT_ENTERED or path in _NOT_FILES or path in self.skipped:
            return False
        is_dotted = self.dotted is not None and path.startswith(self.dotted)
        return not is_dotted or any(within(path, folder) for folder in self.included)


class MaskSearch(NamedTuple):
    """A query bound to the cache that answers it."""

    searches: "Searches"
    query: Query

    def found(self) -> list[str]:
        return self.searches.look(self.query)[0]

    def state(self) -> object:
        """A token that changes whenever a searched folder gains or loses an entry."""
        return self.searches.look(self.query, listing=False)[1]


@dataclass
class _CacheEntry:
    tree: Tree | None = None
    used: float = 0
    refreshed: float = 0
    is_evicted: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Searches:
    """LRU cache of search results, kept current with inotify.

    It is thread-safe, and still works after `close` or a fork.
    """

    def __init__(self, most_watches: int | None = None) -> None:
        self._watches = Watches(most_watches)
        self._lock = threading.Lock()
        self._kept: dict[tuple[Query, str], _CacheEntry] = {}
        _instances.add(self)

    def recent(self, query: Query) -> list[str]:
        """The matches, for what every call needs.

        They may be a few seconds old in a large tree that inotify cannot watch, as on NFS.
        """
        return self.look(query, max_age=_RECENT_SECONDS)[0]

    def look(
        self, query: Query, *, listing: bool = True, max_age: float = 0
    ) -> tuple[list[str], object]:
        real = resolve(query.top)
        while True:
            entry = self._use((query, real))
            with entry.lock:
                if entry.is_evicted:
                    continue
                # An interrupted refresh has lost events, so the tree is put back only on success.
                tree, entry.tree = entry.tree or self._tree(query, real), None
                try:
                    if tree.polled <= _MAX_POLLED or entry.used - entry.refreshed >= max_age:
                        entry.refreshed = entry.used
                        tree.refresh()
                except BaseException:
                    tree.unwatch()
                    raise
                entry.tree = tree
                found = sorted(tree.found) if listing else []
                return [moved(path, real, query.top) for path in found], tree.version

    def forget_within(self, folder: str) -> None:
        with self._lock:
            for key in [key for key in self._kept if within(key[1], folder)]:
                self._evict(key)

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

    def _use(self, key: tuple[Query, str]) -> _CacheEntry:
        with self._lock:
            entry = self._kept[key] = self._kept.pop(key, _CacheEntry())
            entry.used = time.monotonic()
            while self._evict_oldest(entry.used):
                continue
            return entry

    def _evict_oldest(self, now: float) -> bool:
        key, entry = next(iter(self._kept.items()))
        idle = _IDLE_SECONDS_IF_FULL if self._watches.is_full else _IDLE_SECONDS
        return (len(self._kept) > _MAX_TREES or now - entry.used > idle) and self._evict(key)

    def _evict(self, key: tuple[Query, str]) -> bool:
        entry = self._kept[key]
        if not entry.lock.acquire(blocking=False):
            return False
        try:
            del self._kept[key]
            entry.is_evicted = True
            if entry.tree is not None:
                entry.tree.unwatch()
        finally:
            entry.lock.release()
        return True

    def _forked(self) -> None:
        """Start afresh in a forked child, since another thread may have been mid-update."""
        self._watches.forked()
        self._watches, self._lock, self._kept = Watches(), threading.Lock(), {}


_instances: weakref.WeakSet[Searches] = weakref.WeakSet()


def _after_fork() -> None:
    for searches in _instances:
        searches._forked()


os.register_at_fork(after_in_child=_after_fork)
