"""The store as a SQLite file."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from nbgate.journal import migrate
from nbgate.journal.backend import Backend
from nbgate.journal.files import on_network, private_file, private_folder
from nbgate.journal.text import encodable, json_text

BUSY_SECONDS = 15


class Sqlite(Backend):
    def __init__(self, file: Path, folder: Path) -> None:
        self.file: Path = file.expanduser().absolute()
        self.name = str(self.file)
        self._folder = folder
        self._has_log = False

    def open(self) -> sa.Engine:
        # Changing the journal mode does not wait for other processes, so take turns.
        with (private_folder(self._folder) / "open.lock").open("a") as lock:
            private_file(Path(lock.name))
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            private_file(self.file)
            engine = sa.create_engine(
                "sqlite://", creator=self._connect, poolclass=sa.NullPool, json_serializer=json_text
            )
            with engine.connect() as connection:
                self._prepare(connection)
            return engine

    @contextmanager
    def transaction(self, connection: sa.Connection) -> Iterator[None]:
        with connection.begin():
            driver: Any = connection.connection.driver_connection
            # Take the write lock first: a reader that upgrades later fails without waiting.
            driver.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def unhurried(self, connection: sa.Connection) -> Iterator[None]:
        # Only a write-ahead log stays whole without a sync.
        driver: Any = connection.connection.driver_connection
        driver.execute(f"PRAGMA synchronous={'NORMAL' if self._has_log else 'FULL'}")
        try:
            yield
        finally:
            driver.execute("PRAGMA synchronous=FULL")

    def _prepare(self, connection: sa.Connection) -> None:
        if not connection.exec_driver_sql("PRAGMA page_count").scalar():
            # Pruning can then give space back in small steps, beside live gates.
            connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
        mode = "DELETE" if on_network(self.file) else "WAL"
        self._has_log = connection.exec_driver_sql(f"PRAGMA journal_mode={mode}").scalar() == "wal"
        current = migrate.is_current(connection)
        connection.rollback()
        if not current:
            with self.transaction(connection):
                migrate.upgrade(connection)

    def _connect(self) -> sqlite3.Connection:
        connection = _Connection(
            self.file, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous=FULL")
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
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


def _encodable(row: Any) -> list[object]:
    return [encodable(value) if isinstance(value, str) else value for value in row]
