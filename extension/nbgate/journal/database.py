"""Connections and transactions, on a store that other processes use at the same time."""

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from nbgate.journal import migrate
from nbgate.journal.backend import Unusable
from nbgate.journal.url import backend_for

_FAILURES = (SQLAlchemyError, sqlite3.Error, OSError, json.JSONDecodeError, Unusable)


class _SharedConnection:
    """A connection shared by threads under a lock, which is faster than SQLite's busy retry."""

    def __init__(self, connect: Callable[[], sa.Connection]) -> None:
        self.lock = threading.Lock()
        self.connect = connect
        self.connection: sa.Connection | None = None

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            with suppress(SQLAlchemyError):
                # `close` alone would roll back first, which raises if the connection is lost.
                connection.invalidate()
                connection.close()


class Database:
    """A store's connections: one to write, one to read, and one for an auditor's reads."""

    def __init__(self, folder: Path, url: str) -> None:
        self.backend = backend_for(url, folder)
        self.failed_at = -float("inf")
        """When, by the monotonic clock, this process last found the store unreachable."""
        self._engine: sa.Engine | None = None
        self._opening = threading.Lock()
        self._writer = _SharedConnection(self._connect)
        self._reader = _SharedConnection(self._connect_reader)
        self._auditor = _SharedConnection(self._connect_auditor)
        self._all = (self._writer, self._reader, self._auditor)
        _databases.add(self)

    @property
    def file(self) -> Path | None:
        """The database, if it is a SQLite file."""
        return self.backend.file

    @property
    def name(self) -> str:
        """Where the store is, without its credentials."""
        return self.backend.name

    @property
    def was_opened(self) -> bool:
        return self._engine is not None

    @property
    def is_auditor(self) -> bool:
        """Whether this is a team's store, and lets this user read everyone's rows."""
        if not self.was_opened:
            with self.read():
                pass
        return self.backend.member is not None and self.backend.member.auditor

    @property
    def user(self) -> str | None:
        """This user's name in a team's store, once that has been used."""
        return self.backend.member.name if self.backend.member else None

    @contextmanager
    def read(self, everyone: bool = False) -> Iterator[sa.Connection]:
        """`everyone` shows an auditor all users' rows. Only show those, and never act on them."""
        shared = self._auditor if everyone and self.is_auditor else self._reader
        with self._using(shared) as connection:
            yield connection

    @contextmanager
    def write(self, synced: bool = True) -> Iterator[sa.Connection]:
        """A transaction that, if `synced`, is on disk when the block ends. One at a time."""
        with (
            self._using(self._writer) as connection,
            nullcontext() if synced else self.backend.without_fsync(connection),
            self.backend.transaction(connection),
        ):
            migrate.check_writable(connection)
            yield connection

    def close(self) -> None:
        self._hold()
        self._release()

    def _hold(self) -> None:
        """Close the connections, and hold their locks so that none is reopened."""
        for shared in self._all:
            shared.lock.acquire()
            shared.close()

    def _release(self) -> None:
        for shared in self._all:
            shared.lock.release()

    @contextmanager
    def _using(self, shared: _SharedConnection) -> Iterator[sa.Connection]:
        with shared.lock:
            try:
                with self.backend.watching():
                    if shared.connection is not None and self.backend.is_stale(shared.connection):
                        self.failed_at = time.monotonic()
                        shared.close()
                    shared.connection = shared.connection or shared.connect()
                    yield shared.connection
            except _FAILURES as error:
                shared.close()
                self.failed_at = time.monotonic()
                raise self.backend.failure(error) from None
            except BaseException:
                shared.close()
                raise

    def _connect(self) -> sa.Connection:
        with self._opening:
            if self._engine is None or self.backend.was_replaced():
                self._engine = self.backend.open()
        return self._engine.connect()

    def _connect_reader(self) -> sa.Connection:
        return self._connect().execution_options(isolation_level="AUTOCOMMIT")

    def _connect_auditor(self) -> sa.Connection:
        """The only connection that sees other users' rows. The gate never acts on what it reads."""
        connection = self._connect_reader()
        connection.exec_driver_sql("SET nbgate.everyone = 'on'")
        return connection


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """Close all connections. A child that inherits an open SQLite file loses writes."""
    _forking.held = sorted(_databases, key=id)
    for database in _forking.held:
        database._hold()


def _after_fork() -> None:
    while _forking.held:
        _forking.held.pop()._release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
