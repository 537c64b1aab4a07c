"""What differs from one kind of database to another."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.core.errors import ErrorCode, GateError


class Unusable(Exception):
    """Says why the store cannot be used, and what to do."""


class WriteRejected(GateError):
    """The database is reachable but rejects this write, so a retry is of no use."""


class Member(NamedTuple):
    """The user that a connection belongs to, in a team's store."""

    name: str
    auditor: bool
    channel: str


class DatabaseBackend:
    """The operations that SQLite and PostgreSQL each implement in their own way."""

    name = "that NBGATE_STORE or c.NbGate.store_url names"
    """Where the store is, without its credentials."""
    file: Path | None = None
    files: tuple[Path, ...] = ()
    """The database file, and the logs and index that may lie beside it."""
    member: Member | None = None
    """Set when a team's store is opened."""
    secrets: tuple[str, ...] = ()
    notifies = False

    def open(self) -> sa.Engine:
        """Create the engine, and migrate the tables if they are behind."""
        raise NotImplementedError

    def transaction(self, connection: sa.Connection) -> AbstractContextManager[object]:
        """A write transaction.

        A user's are serialised, so what one reads stays true until it ends.
        """
        raise NotImplementedError

    def without_fsync(self, connection: sa.Connection) -> AbstractContextManager[object]:
        """Skip the fsync: the transaction survives a crash of the process, but not a power cut."""
        return nullcontext()

    def watching(self) -> AbstractContextManager[object]:
        """Wrap each use of a connection, to abort it if the database hangs."""
        return nullcontext()

    def was_replaced(self) -> bool:
        """Whether the database was replaced since it was opened, and must be opened again."""
        return False

    def is_stale(self, connection: sa.Connection) -> bool:
        """Whether an idle connection must be replaced by a new one."""
        return False

    def notify(self, connection: sa.Connection) -> None:
        """Wake this user's other processes when the transaction commits."""

    def listen(self, wake: Callable[[], None], stop: threading.Event) -> None:
        """Call `wake` for each notification, until `stop` is set."""

    def explain(self, cause: BaseException) -> str:
        return f"{str(cause).strip()}. Mend that, or name another database in NBGATE_STORE."

    def failure(self, error: Exception) -> GateError:
        # SQLAlchemy's own message would quote the statement and its values.
        cause = (error.orig if isinstance(error, sa.exc.DBAPIError) else None) or error
        why = f"{cause}." if isinstance(cause, Unusable) else self.explain(cause)
        is_rejected = type(cause).__name__ in ("IntegrityError", "DataError")
        # SQLSTATE classes: bad data, a violated constraint, an exceeded limit.
        is_rejected |= str(getattr(cause, "sqlstate", "")).startswith(("22", "23", "54"))
        message = f"The store {self.name} cannot be used: {why}"
        return (WriteRejected if is_rejected else GateError)(ErrorCode.STORE_UNAVAILABLE, message)


class Missing(DatabaseBackend):
    """Stands in for a store whose URL cannot be used. Opening it raises the reason."""

    def __init__(self, why: str) -> None:
        self.why = why

    def open(self) -> sa.Engine:
        raise Unusable(self.why)
