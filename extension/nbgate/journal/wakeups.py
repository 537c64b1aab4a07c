"""Tell whoever waits that a confirmation was added or settled."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from nbgate.journal.database import Database


class Wakeups:
    """Notify subscribers, in this process and in others, when confirmations change."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._callbacks: dict[object, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._listener: threading.Thread | None = None
        self._closed = threading.Event()

    @property
    def poll_seconds(self) -> float:
        """How often to poll as well, since SQLite has no notifications between processes."""
        return 2.0 if self._database.backend.notifies else 0.1

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Returns a function that unsubscribes.

        `callback` runs on any thread, sometimes with no change, and must neither block nor raise.
        """
        key, backend = object(), self._database.backend
        self._callbacks[key] = callback
        with self._lock:
            if backend.notifies and not (self._listener and self._listener.is_alive()):
                self._listener = threading.Thread(
                    target=backend.listen, args=(self.fire, self._closed), name="nbgate-listen"
                )
                self._listener.daemon = True
                self._listener.start()

        def unsubscribe() -> None:
            self._callbacks.pop(key, None)

        return unsubscribe

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that wakes this user's subscribers, in every process, once it is stored."""
        with self._database.write() as connection:
            yield connection
            self._database.backend.notify(connection)
        self.fire()

    def fire(self) -> None:
        for callback in list(self._callbacks.values()):
            callback()

    def close(self) -> None:
        self._closed.set()
