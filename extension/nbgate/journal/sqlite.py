"""The store as a SQLite file."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from nbgate.journal import migrate
from nbgate.journal.backend import DatabaseBackend, Unusable
from nbgate.journal.column_types import encodable, json_text
from nbgate.journal.diagnosis import Trouble, trouble_of
from nbgate.journal.files import on_network, private_file, private_folder

BUSY_SECONDS = 15
_LOGS, _INDEX = ("-wal", "-journal"), "-shm"
_BRIEF_SECONDS = 0.05
_LOCKED_SECONDS = 3
"""For this long after one write has given up on a lock, the next wait only briefly. They take
turns, so each would otherwise wait for as long as all those before it."""
_STILL_WAL = (
    "it is on a network file system, and another program holds it in WAL mode, which is unsafe "
    "there. End that program"
)


class SqliteBackend(DatabaseBackend):
    """One user's store in a local file, in WAL mode unless that is on a network file system."""

    def __init__(self, file: Path, folder: Path) -> None:
        self.file: Path = file.expanduser().absolute()
        self.name = str(self.file)
        self.files = tuple(Path(self.name + suffix) for suffix in ("", *_LOGS, _INDEX))
        self._folder = folder
        self._is_wal = False
        self._opened: tuple[int, int] | None = None
        self._locked_at = -float("inf")

    def open(self) -> sa.Engine:
        # Changing the journal mode does not wait for other processes, so take turns.
        with (private_folder(self._folder) / "open.lock").open("a") as lock:
            private_file(Path(lock.name))
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.file.exists():
                self._put_side_files_away()
            private_file(self.file)
            identity = self._identity()
            engine = sa.create_engine(
                "sqlite://", creator=self._connect, poolclass=sa.NullPool, json_serializer=json_text
            )
            with engine.connect() as connection:
                self._prepare(connection)
            self._opened = identity
            return engine

    def was_replaced(self) -> bool:
        return self._opened is None or self._opened != self._identity()

    def is_stale(self, connection: sa.Connection) -> bool:
        """SQLite would go on writing to a file that was deleted or moved aside."""
        driver: Any = connection.connection.driver_connection
        return (driver.identity, driver.busy_timeout) != (self._identity(), self._busy_timeout())

    def explain(self, cause: BaseException) -> str:
        trouble = trouble_of(cause, self.file.parent)
        if trouble is Trouble.LOCKED:
            self._locked_at = time.monotonic()
        elif trouble in (Trouble.DAMAGED, Trouble.ALTERED):
            self._opened = None  # Whatever the user puts there may need migrating.
        return trouble or super().explain(cause)

    @contextmanager
    def transaction(self, connection: sa.Connection) -> Iterator[None]:
        with connection.begin():
            driver: Any = connection.connection.driver_connection
            # Take the write lock first: a reader that upgrades later fails without waiting.
            driver.execute("BEGIN IMMEDIATE")
            self._locked_at = -float("inf")
            yield

    @contextmanager
    def without_fsync(self, connection: sa.Connection) -> Iterator[None]:
        # Only a write-ahead log stays whole without a sync.
        driver: Any = connection.connection.driver_connection
        driver.execute(f"PRAGMA synchronous={'NORMAL' if self._is_wal else 'FULL'}")
        try:
            yield
        finally:
            driver.execute("PRAGMA synchronous=FULL")

    def _prepare(self, connection: sa.Connection) -> None:
        if not connection.exec_driver_sql("PRAGMA page_count").scalar():
            # Pruning can then give space back in small steps, beside live gates.
            connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
        mode = "DELETE" if on_network(self.file) else "WAL"
        self._is_wal = connection.exec_driver_sql(f"PRAGMA journal_mode={mode}").scalar() == "wal"
        if self._is_wal and mode != "WAL":
            raise Unusable(_STILL_WAL)
        current = migrate.is_current(connection)
        connection.rollback()
        if not current:
            with self.transaction(connection):
                migrate.upgrade(connection)

    def _put_side_files_away(self) -> None:
        """Rename the logs of a database that was moved without them. They hold its latest calls."""
        for suffix in _LOGS:
            with suppress(FileNotFoundError):
                os.rename(f"{self.file}{suffix}", f"{self.file}.{time.time():.0f}{suffix}")
        Path(self.name + _INDEX).unlink(missing_ok=True)

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.name)
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino

    def _busy_timeout(self) -> float:
        is_locked = time.monotonic() - self._locked_at < _LOCKED_SECONDS
        return _BRIEF_SECONDS if is_locked else BUSY_SECONDS

    def _connect(self) -> sqlite3.Connection:
        identity, busy_timeout = self._identity(), self._busy_timeout()
        connection = _Connection(
            self.file, timeout=busy_timeout, isolation_level=None, check_same_thread=False
        )
        connection.identity, connection.busy_timeout = identity, busy_timeout
        try:
            connection.execute("PRAGMA synchronous=FULL")
        except BaseException:
            connection.close()
            raise
        return connection


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        try:
            return super().execute(sql, parameters)
        except UnicodeEncodeError:
            return super().execute(sql, _encodable(parameters))

    def executemany(self, sql: str, rows: Any, /) -> Self:
        return super().executemany(sql, map(_encodable, rows))


class _Connection(sqlite3.Connection):
    identity: tuple[int, int] | None
    busy_timeout: float

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


def _encodable(row: Any) -> list[object]:
    return [encodable(v) if isinstance(v, str) and not v.isascii() else v for v in row]
