"""A database server, through any driver that SQLAlchemy knows. This runs in the gate."""

from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.engines.columns import batches
from nbgate.tools.sql.job import SqlJob, SqlStep


class ServerEngine:
    """A `SqlEngine` for any database server that SQLAlchemy has a driver for."""

    def __init__(self, job: SqlJob, connection: Connection) -> None:
        self.notes: list[str] = []
        self.csv_adapted = False
        self._job = job
        self._connection = connection
        self._driver: Any = connection.connection.driver_connection

    def begin(self) -> None:
        if not self._job.transaction:
            self._connection.execution_options(isolation_level="AUTOCOMMIT")
        self._connection.begin()

    def execute(self, step: SqlStep) -> StatementResult:
        # With no parameters, a driver leaves `%` alone. SQLAlchemy's `text` would take `:name`.
        options = {"no_parameters": True, "stream_results": step.reads and step.selects}
        result = self._connection.exec_driver_sql(step.text, execution_options=options)
        if result.returns_rows:
            return StatementResult(batches(result.fetchmany), list(result.keys()))
        return StatementResult.of_write(result.rowcount)

    def commit(self) -> None:
        self._connection.commit()

    def interrupt(self) -> None:
        """From another thread. Not every driver has a way."""
        if cancel := getattr(self._driver, "cancel", None):
            cancel()

    def explain(self, error: Exception) -> str:
        return str(error.orig if isinstance(error, DBAPIError) else error).strip()
