"""Share one inotify instance, and a small part of the user's watches, between searches."""

import errno
import threading
from contextlib import suppress

from nbgate.policy.confining import inotify
from nbgate.policy.confining.inotify import Inotify

_SHARE = 8
"""A gate uses at most 1/8 of the user's inotify watches. Editors and other gates need some."""
_MAX_CHANGES = 20_000
_MAX_READ = 100_000
"""The most events to read at once, so that a fast writer cannot hold up a call."""


class Watchlist:
    """The folders that one search watches, and the changes in them that it has not read yet."""

    def __init__(self) -> None:
        self.watches: dict[str, int] = {}
        self.changes: set[tuple[str, str]] = set()
        self.is_lost = False


class Watches:
    """Multiplexes one inotify instance between searches. Thread-safe.

    When it refuses to watch a folder, the caller must poll that folder itself.
    """

    def __init__(self, limit: int | None = None) -> None:
        self._lock = threading.Lock()
        self._limit = limit
        self._inotify: Inotify | None = None
        self._users: dict[int, dict[tuple[Watchlist, str], int]] = {}
        self._local: dict[int, bool] = {}

    @property
    def is_full(self) -> bool:
        return self._limit is not None and len(self._users) >= self._limit

    def add(self, watchlist: Watchlist, folder: str, events: int, device: int) -> bool:
        """Watch `folder`. Returns False if it cannot, or if the path now names another folder."""
        known = watchlist.watches.get(folder)
        if known is None and (self.is_full or self._local.get(device) is False):
            return False
        with self._lock:
            try:
                watch = self._watch(folder, events, device)
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    # The user's inotify limit is exhausted, so halve this gate's share.
                    self._limit = len(self._users) // 2
                    self._drop_all()
                return False
            if watch is None:
                return False
            if known is not None:
                if watch not in self._users and self._inotify:
                    self._inotify.remove(watch)
                return watch == watchlist.watches.get(folder)
            watchlist.watches[folder] = watch
            self._users.setdefault(watch, {})[watchlist, folder] = events
            return True

    def remove(self, watchlist: Watchlist, folder: str) -> None:
        with self._lock:
            self._remove(watchlist, folder)

    def clear(self, watchlist: Watchlist) -> None:
        with self._lock:
            for folder in list(watchlist.watches):
                self._remove(watchlist, folder)
            watchlist.changes, watchlist.is_lost = set(), False

    def changes(self, watchlist: Watchlist) -> set[tuple[str, str]] | None:
        """Return the (folder, name) pairs changed since the last call. None if events were lost."""
        with self._lock:
            try:
                self._read()
            except BaseException:
                self._drop_all()
                raise
            changes, watchlist.changes = watchlist.changes, set()
            return None if watchlist.is_lost else changes

    def close(self) -> None:
        with self._lock:
            self._limit = 0
            self._drop_all()

    def forked(self) -> None:
        """Close inotify in a forked child, which would otherwise consume its parent's events."""
        self._lock = threading.Lock()
        self.close()

    def _watch(self, folder: str, events: int, device: int) -> int | None:
        if self._limit == 0:
            return None
        if self._inotify is None:
            try:
                self._limit = self._limit or inotify.most_watches() // _SHARE
                self._inotify = Inotify()
            except OSError:
                self._limit = 0
                raise
        if events != inotify.MOVED:
            if device not in self._local:
                self._local[device] = inotify.is_local(folder)
            if not self._local[device]:
                return None
        return self._inotify.add(folder, events)

    def _remove(self, watchlist: Watchlist, folder: str) -> None:
        if (watch := watchlist.watches.pop(folder, None)) is not None and self._inotify:
            del self._users[watch][watchlist, folder]
            if not self._users[watch]:
                del self._users[watch]
                self._inotify.remove(watch)

    def _read(self) -> None:
        for count, (watch, kind, name) in enumerate(
            self._inotify.events() if self._inotify else ()
        ):
            if kind & inotify.OVERFLOW or count > _MAX_READ:
                self._drop_all()
                return
            for (watchlist, folder), events in self._users.get(watch, {}).items():
                if kind & events & inotify.MOVED or len(watchlist.changes) >= _MAX_CHANGES:
                    watchlist.changes, watchlist.is_lost = set(), True
                elif kind & events and not watchlist.is_lost:
                    watchlist.changes.add((folder, name))

    def _drop_all(self) -> None:
        for users in self._users.values():
            for watchlist, _ in users:
                watchlist.watches, watchlist.is_lost = {}, True
        self._users, self._local = {}, {}
        closing, self._inotify = self._inotify, None
        if closing is not None:
            with suppress(OSError):
                closing.close()
