"""Connections and transactions, on a store that other processes use at the same time."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from nbgate.core.errors import ErrorCode, GateError
from nbgate.journal import migrate
from nbgate.journal.files import on_network, private_file, private_folder

BUSY_SECONDS = 15


class Database:
    def __init__(self, folder: Path, url: str) -> None:
        self._folder = folder
        self._url = _parse(url) if url else _sqlite(folder / "journal.db")
        self._engine: sa.Engine | None = None
        self._opening = threading.Lock()
        # Threads queue here, which is fairer and quicker than SQLite's sleep and retry.
        self._writing = threading.Lock()

    @property
    def file(self) -> Path | None:
        """The database, if it is a SQLite file."""
        if self._url is None or self._url.get_backend_name() != "sqlite":
            return None
        return Path(self._url.database or "")

    @property
    def name(self) -> str:
        """Where the store is, without its credentials."""
        if self._url is None:
            return "that NBGATE_STORE or c.NbGate.store_url names"
        return str(self.file or self._url.set(query={}).render_as_string())

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._explained(), self._open().connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends."""
        with self._explained():
            engine = self._open()
            with self._writing, _transaction(engine) as connection:
                yield connection

    def close(self) -> None:
        if self._engine is not None:
            self._engine.dispose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError, ImportError, migrate.NewerStore) as error:
            # SQLAlchemy's own message would quote the statement and its values.
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise GateError(
                ErrorCode.STORE_UNAVAILABLE,
                f"The store {self.name} cannot be used: {str(cause).strip()}. "
                "Mend that, or name another database in NBGATE_STORE.",
            ) from error

    def _open(self) -> sa.Engine:
        with self._opening:
            if self._engine is None:
                # Changing the journal mode does not wait for other processes, so take turns.
                with (private_folder(self._folder) / "open.lock").open("a") as lock:
                    private_file(Path(lock.name))
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    self._engine = self._prepare()
            return self._engine

    def _prepare(self) -> sa.Engine:
        if self._url is None:
            raise ArgumentError("it is not a database URL, such as sqlite:////data/nbgate.db")
        file = self.file
        engine = _sqlite_engine(file) if file else sa.create_engine(self._url, pool_pre_ping=True)
        try:
            with engine.connect() as connection:
                if file:
                    mode = "DELETE" if on_network(file) else "WAL"
                    connection.exec_driver_sql(f"PRAGMA journal_mode={mode}")
                current = migrate.is_current(connection)
            if not current:
                with _transaction(engine) as connection:
                    migrate.upgrade(connection)
        except BaseException:
            engine.dispose()
            raise
        return engine


def _sqlite(file: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(file.expanduser().absolute()))


def _parse(url: str) -> sa.URL | None:
    try:
        parsed = sa.make_url(url)
    except (ArgumentError, ValueError):
        return None
    if parsed.get_backend_name() != "sqlite":
        return parsed
    return None if parsed.database in (None, "", ":memory:") else _sqlite(Path(parsed.database))


def _sqlite_engine(file: Path) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            file, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous=FULL")
        return connection

    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    private_file(file)
    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, max_overflow=-1)


@contextmanager
def _transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Take the write lock first: a reader that upgrades later fails without waiting.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection
