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


class Unfit(GateError):
    """The database is there, and will never take this write."""


class Member(NamedTuple):
    """Who a connection is, in a team's store."""

    name: str
    auditor: bool
    channel: str


class DatabaseBackend:
    name = "that NBGATE_STORE or c.NbGate.store_url names"
    """Where the store is, without its credentials."""
    file: Path | None = None
    files: tuple[Path, ...] = ()
    """With those that the database may keep beside it."""
    member: Member | None = None
    """Known once it is open."""
    secrets: tuple[str, ...] = ()
    notifies = False

    def open(self) -> sa.Engine:
        """With its tables up to date."""
        raise NotImplementedError

    def transaction(self, connection: sa.Connection) -> AbstractContextManager[object]:
        """One at a time for each user, so that what it reads holds until it ends."""
        raise NotImplementedError

    def unhurried(self, connection: sa.Connection) -> AbstractContextManager[object]:
        """Surrounds a transaction that must outlast this process, but not a loss of power."""
        return nullcontext()

    def watching(self) -> AbstractContextManager[object]:
        """Surrounds each use, and ends one that hangs."""
        return nullcontext()

    def was_replaced(self) -> bool:
        """Whether what was opened is the store no longer, so that it must be opened again."""
        return False

    def is_stale(self, connection: sa.Connection) -> bool:
        """Whether an idle connection is of no more use."""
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
        unfit = type(cause).__name__ in ("IntegrityError", "DataError") or str(
            getattr(cause, "sqlstate", "")
        ).startswith(("22", "23", "54"))
        message = f"The store {self.name} cannot be used: {why}"
        return (Unfit if unfit else GateError)(ErrorCode.STORE_UNAVAILABLE, message)


class Missing(DatabaseBackend):
    def __init__(self, why: str) -> None:
        self.why = why

    def open(self) -> sa.Engine:
        raise Unusable(self.why)
