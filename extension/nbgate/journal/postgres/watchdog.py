"""End the wait on a database that has stopped answering, and notice when it answers again.

A slow statement and a hung server look alike from inside one connection. A new connection tells
them apart.
"""

import os
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from nbgate.journal.backend import Unusable

WHEN_BACK = "No call runs until it is back, and then work goes on by itself"
_SUSPECT_SECONDS = 1.5
_LONGEST_SECONDS = 300
_TICK_SECONDS = 0.25


class Watchdog:
    """A thread that shuts down the sockets of connections whose server has stopped responding."""

    def __init__(self, responds: Callable[[], bool]) -> None:
        self.connections: weakref.WeakSet[psycopg.Connection[Any]] = weakref.WeakSet()
        self.lock = threading.Lock()
        self._responds = responds
        self._hung = False
        self._uses: dict[object, float] = {}
        self._thread: threading.Thread | None = None
        self._process = os.getpid()

    @contextmanager
    def watching(self) -> Iterator[None]:
        if self._process != os.getpid():
            # A forked child must not cut its parent's connections, nor wait for its lock.
            self._process, self._thread, self._uses = os.getpid(), None, {}
            self.connections, self.lock = weakref.WeakSet(), threading.Lock()
        use = object()
        with self.lock:
            self._uses[use] = time.monotonic()
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, name="nbgate-store-watch")
                self._thread.daemon = True
                self._thread.start()
        try:
            if not self._hung:
                yield
                return
        except Exception as error:
            if isinstance(getattr(error, "orig", error), psycopg.errors.ConnectionTimeout):
                self._hung = True
            if not self._hung:
                raise
        finally:
            with self.lock:
                del self._uses[use]
        raise Unusable(f"it does not answer. {WHEN_BACK}")

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self.lock:
                if not (self._uses or self._hung):
                    self._thread = None
                    return
                waited = time.monotonic() - min(self._uses.values(), default=float("inf"))
            if self._hung or waited > _SUSPECT_SECONDS:
                self._hung = not self._responds()
                if self._hung or waited > _LONGEST_SECONDS:
                    self._shut_down_sockets()
                else:
                    time.sleep(_SUSPECT_SECONDS)

    def _shut_down_sockets(self) -> None:
        with self.lock:
            connections = list(self.connections)
        for connection in connections:
            with suppress(OSError, psycopg.Error):
                descriptor = os.dup(connection.fileno())
                with socket.socket(fileno=descriptor) as copy:
                    connection.fileno()  # Raises if it closed, and its number may be another's.
                    copy.shutdown(socket.SHUT_RDWR)
