"""A database server, through any driver that SQLAlchemy knows. This runs in the gate."""

from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.engines.columns import batches
from nbgate.tools.sql.engines.listing import listing
from nbgate.tools.sql.job import LeftBehind, SqlJob, SqlStep

TextBatches = Generator[list[pa.Array], None, None]

_MAX_MILLISECONDS = 2**31 - 1
_SLACK_SECONDS = 2


class ServerEngine:
    """A `SqlEngine` for any database server that SQLAlchemy has a driver for."""

    def __init__(self, job: SqlJob, connection: Connection) -> None:
        self.notes: list[str] = []
        self.csv_adapted = False
        self.connection = connection
        self._job = job
        self._driver: Any = connection.connection.driver_connection
        self._sent = 0
        """How many of the job's statements have gone to the server."""

    def begin(self) -> None:
        if not self._job.transaction:
            self.connection.execution_options(isolation_level="AUTOCOMMIT")
        if not self.connection.in_transaction():
            self.connection.begin()

    def execute(self, step: SqlStep) -> StatementResult:
        self._sent += 1
        if step.lists is not None:
            return listing(self.connection, step.lists)
        return self._execute(step)

    def release(self) -> None:
        """Make the transaction writable again, if the latest statement ran read-only."""

    def commit(self) -> None:
        self.connection.commit()

    def roll_back(self) -> LeftBehind:
        """After a failure. Returns what is left of the statements."""
        with suppress(Exception):
            self.connection.rollback()
        return self.abandoned()

    def abandoned(self) -> LeftBehind:
        """What is left of the statements if nothing more is heard from the server."""
        why = "nbgate cannot tell what this kind of server rolls back"
        return LeftBehind(doubtful=self._sent, why=why)

    def interrupt(self) -> None:
        """Cancel the running statement, from another thread, if the driver can."""
        if cancel := getattr(self._driver, "cancel", None):
            cancel()

    def explain(self, error: Exception) -> str:
        return str(error.orig if isinstance(error, DBAPIError) else error).strip()

    def query(self, text: str) -> list[Any]:
        """Run a statement of nbgate's own, and return its rows, if it has any."""
        result = self.connection.exec_driver_sql(text, execution_options={"no_parameters": True})
        return list(result) if result.returns_rows else []

    def texts(self, query: str, width: int) -> TextBatches:
        """The rows of a query of nbgate's own, all of whose `width` columns are text."""
        options = {"no_parameters": True, "stream_results": True}
        with closing(self.connection.exec_driver_sql(query, execution_options=options)) as result:
            for batch in batches(result.fetchmany):
                yield [array.cast(pa.string()) for array in batch]

    @property
    def _timeout_ms(self) -> int:
        """The server's own limit, for when the gate has died. A live gate stops the query first."""
        return min(int((self._job.seconds + _SLACK_SECONDS) * 1000), _MAX_MILLISECONDS)

    @property
    def _is_exporting(self) -> bool:
        """Whether the current statement's result goes to the job's `into` file."""
        return bool(self._job.into) and self._sent == len(self._job.steps)

    def _execute(self, step: SqlStep) -> StatementResult:
        # With no parameters, a driver leaves `%` alone. SQLAlchemy's `text` would take `:name`.
        options = {"no_parameters": True, "stream_results": step.reads and step.selects}
        result = self.connection.exec_driver_sql(step.text, execution_options=options)
        if result.returns_rows:
            return StatementResult(batches(result.fetchmany), list(result.keys()))
        return StatementResult.of_write(result.rowcount)
