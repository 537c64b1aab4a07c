"""Run a job on a database server, from the gate, so that its credentials go nowhere else."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode, ToolError
from nbgate.tools.base import Context, PlanContext
from nbgate.tools.sql import private_columns
from nbgate.tools.sql.job import SqlJob, SqlReport, SqlStep
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.source import ServerSource
from nbgate.values import transfer

if TYPE_CHECKING:
    from nbgate.tools.sql.engines.base import StatementResult
    from nbgate.tools.sql.engines.server import ServerEngine

T = TypeVar("T")

_CONNECT_SECONDS = 15
_TICK_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_GRACE_SECONDS = 5
_SECRET_KEY = re.compile(r"pass|pwd|token|secret|key|credential|odbc_connect", re.IGNORECASE)


class RemoteRunner:
    """Runs jobs for a database server, in the gate's own process."""

    def __init__(
        self, plan_context: PlanContext, source: ServerSource, statements: Sequence[Statement]
    ) -> None:
        self._plan_context, self._source, self._statements = plan_context, source, statements

    def check(self) -> None:
        """Raise if no job could run."""
        self._database()

    def warnings(self) -> tuple[str, ...]:
        return ()

    def count(self, job: SqlJob) -> SqlReport:
        if not self._source.is_postgres:
            return SqlReport(error="nbgate cannot hold this kind of database to reading")
        return _Session(self._source, self._database(), job, None).watch(Cancellation())

    def run(self, job: SqlJob, context: Context) -> SqlReport:
        context.reads.outside("a database server")
        database = self._database()
        private = context.private_columns(self._source.name, is_server=True)
        with transfer.outputs(self._plan_context.handover) as output:
            session = _Session(self._source, database, job, output, keeps_rows=bool(private))
            report = session.watch(context.cancellation)
        if private and report.error is None:
            for statement, (answer, batches) in zip(self._statements, session.rows, strict=False):
                private_columns.learn(statement, answer.columns or (), batches, private)
        return report

    def _database(self) -> sqlalchemy.Engine:
        source, options = self._source, {}
        if source.url.drivername.startswith("postgresql+psycopg"):
            defaults = {"connect_timeout": _CONNECT_SECONDS, "application_name": "nbgate"}
            options = {key: value for key, value in defaults.items() if key not in source.url.query}
        try:
            if not find_spec("pyarrow"):
                raise ModuleNotFoundError(name="pyarrow")
            return sqlalchemy.create_engine(
                source.url, poolclass=sqlalchemy.NullPool, connect_args=options
            )
        except ImportError as error:
            missing = error.name or "its driver"
            extra = "postgres" if source.is_psycopg else "data" if missing == "pyarrow" else None
            how = f"'nbgate[{extra}]'" if extra else f"DRIVER, for {source.url.drivername}"
            raise ToolError(
                f"The source {source.name} needs {missing} in the Python that nbgate's gate runs "
                f"on. The user can install it with: {sys.executable} -m pip install {how}"
            ) from None
        except (SQLAlchemyError, TypeError, ValueError):
            raise ToolError(
                f"SQLAlchemy cannot use the url of [source.{source.name}]. The user must check "
                f"it, and that {sys.executable} has the package for {source.url.drivername}."
            ) from None


class _Stopped(Exception):
    pass


class _Session:
    """A driver can block anywhere, so it works on a thread that the call can walk away from."""

    def __init__(
        self,
        source: ServerSource,
        database: sqlalchemy.Engine,
        job: SqlJob,
        output: int | None,
        keeps_rows: bool = False,
    ) -> None:
        self._source, self._database, self._job = source, database, job
        self._output = None if output is None else os.dup(output)
        self._server: ServerEngine | None = None
        self._report: SqlReport | None = None
        self._stopped: ErrorCode | None = None
        self._committing = False
        self._deciding = threading.Lock()
        self._keeps_rows = keeps_rows
        self.rows: list[tuple[StatementResult, list[Sequence[object]]]] = []
        """Each statement's result, with its batches if it `keeps_rows`."""
        self.notes: list[str] = []
        self.csv_adapted = False

    def watch(self, cancellation: Cancellation) -> SqlReport:
        thread = _started(self._work)
        deadline = time.monotonic() + self._job.seconds
        while thread.is_alive() and not cancellation.cancelled and time.monotonic() < deadline:
            thread.join(_TICK_SECONDS)
        if thread.is_alive():
            self._stop(thread, ErrorCode.CANCELLED if cancellation.cancelled else ErrorCode.TIMEOUT)
        if self._report is None:
            running = "The server did not confirm that it stopped, so the statement may still run."
            return SqlReport(
                error="",
                stopped=self._stopped,
                in_doubt=self._committing or not self._job.transaction,
                notes=(running,) if self._server else (),
            )
        if self._report.error is None:
            return self._report
        return replace(self._report, stopped=self._stopped)

    def execute(self, step: SqlStep) -> "StatementResult":
        assert self._server is not None
        self._check()
        answer = self._server.execute(step)
        self.rows.append((answer, []))
        answer.batches = map(self._passed, answer.batches)
        return answer

    def _passed(self, batch: Sequence[T]) -> Sequence[T]:
        self._check()
        if self._keeps_rows:
            self.rows[-1][1].append(batch)
        return batch

    def commit(self) -> None:
        assert self._server is not None
        with self._deciding:
            self._committing = self._check()
        try:
            self._server.commit()
        except DBAPIError as error:
            # A refusal, as by a deferred constraint, leaves no doubt. A lost connection does.
            self._committing = error.connection_invalidated
            raise

    def explain(self, error: Exception) -> str:
        text = self._server.explain(error) if self._server else str(getattr(error, "orig", error))
        return _without_secrets(text, self._source.url, connecting=self._server is None)

    def _check(self) -> bool:
        if self._stopped:
            raise _Stopped
        return True

    def _stop(self, thread: threading.Thread, why: ErrorCode) -> None:
        with self._deciding:
            self._stopped = why
        deadline = time.monotonic() + _GRACE_SECONDS
        # A request that comes between two statements stops neither, so it is repeated.
        while self._server and thread.is_alive() and time.monotonic() < deadline:
            _started(self._interrupt)
            thread.join(_RETRY_SECONDS)

    def _interrupt(self) -> None:
        with suppress(Exception):
            if self._server and not self._committing:
                self._server.interrupt()

    def _work(self) -> None:
        from nbgate.tools.sql.engines.base import run
        from nbgate.tools.sql.engines.postgres import PostgresEngine, Psycopg
        from nbgate.tools.sql.engines.server import ServerEngine

        source = self._source
        kind = (
            Psycopg if source.is_psycopg else PostgresEngine if source.is_postgres else ServerEngine
        )
        try:
            with self._database.connect() as connection:
                self._server = kind(self._job, connection)
                self._server.begin()
                report = run(self, self._job, self._output)
                self._report = replace(report, in_doubt=self._committing)
        except Exception as error:
            failed = SqlReport(error=f"Cannot connect to {source.name}: {self.explain(error)}")
            self._report = self._report or failed
        finally:
            if self._output is not None:
                os.close(self._output)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="nbgate-sql", daemon=True)
    thread.start()
    return thread


def _without_secrets(text: str, url: sqlalchemy.URL, *, connecting: bool) -> str:
    """The host is taken out too, since a password with a bare @ in it ends up there."""
    query = url.normalized_query
    secrets = [url.password, *(v for key in query if _SECRET_KEY.search(key) for v in query[key])]
    if connecting:
        secrets += [url.username, url.host, *query.get("user", ())]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text.strip()
