"""Connections and transactions, on a store that other processes use at the same time."""

import fcntl
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from nbgate.core.errors import ErrorCode, GateError
from nbgate.journal import migrate
from nbgate.journal.files import on_network, private_file, private_folder

BUSY_SECONDS = 15


class _Line:
    """A connection that threads take turns on, which is quicker than SQLite's sleep and retry."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._connection: sa.Connection | None = None

    @contextmanager
    def use(self, connect: Callable[[], sa.Connection]) -> Iterator[sa.Connection]:
        with self.lock:
            self._connection = self._connection or connect()
            try:
                yield self._connection
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(SQLAlchemyError):
                connection.close()


class Database:
    def __init__(self, folder: Path, url: str) -> None:
        self._folder = folder
        self._url = _parse(url) if url else _sqlite(folder / "journal.db")
        self._engine: sa.Engine | None = None
        self._opening = threading.Lock()
        self._reader, self._writer = _Line(), _Line()
        _databases.add(self)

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

    @property
    def is_auditor(self) -> bool:
        """Whether this is a team's store, and lets this user read everyone's rows."""
        return False

    @contextmanager
    def read(self, everyone: bool = False) -> Iterator[sa.Connection]:
        """`everyone` shows an auditor all users' rows. Only show those, and never act on them."""
        with self._explained(), self._reader.use(self._connect_reader) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends."""
        with self._explained(), self._writer.use(self._connect) as line, _transaction(line):
            yield line

    def close(self) -> None:
        self._hold()
        self._release()

    def _hold(self) -> None:
        """Close the connections, and keep them closed."""
        for line in (self._writer, self._reader):
            line.lock.acquire()
            line.close()

    def _release(self) -> None:
        for line in (self._writer, self._reader):
            line.lock.release()

    def _connect(self) -> sa.Connection:
        return self._open().connect()

    def _connect_reader(self) -> sa.Connection:
        return self._connect().execution_options(isolation_level="AUTOCOMMIT")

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
        engine = (
            _sqlite_engine(file) if file else sa.create_engine(self._url, poolclass=sa.NullPool)
        )
        with engine.connect() as connection:
            if file:
                if not connection.exec_driver_sql("PRAGMA page_count").scalar():
                    # Pruning can then give space back in small steps, beside live gates.
                    connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
                mode = "DELETE" if on_network(file) else "WAL"
                connection.exec_driver_sql(f"PRAGMA journal_mode={mode}")
            current = migrate.is_current(connection)
            connection.rollback()
            if not current:
                with _transaction(connection):
                    migrate.upgrade(connection)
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
    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


@contextmanager
def _transaction(connection: sa.Connection) -> Iterator[None]:
    with connection.begin():
        driver = connection.connection.driver_connection
        if isinstance(driver, sqlite3.Connection):
            # Take the write lock first: a reader that upgrades later fails without waiting.
            driver.execute("BEGIN IMMEDIATE")
        yield


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """A child that inherits an open SQLite file believes that it holds locks, and loses writes."""
    _forking.held = sorted(_databases, key=id)
    for database in _forking.held:
        database._hold()


def _after_fork() -> None:
    while _forking.held:
        _forking.held.pop()._release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
