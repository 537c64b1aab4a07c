"""One connection to a database server, on a thread that the call can stop or abandon."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy
from sqlalchemy.exc import DBAPIError

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode
from nbgate.tools.sql.drivers import engine_for
from nbgate.tools.sql.job import LeftBehind, SqlJob, SqlReport, SqlStep
from nbgate.tools.sql.source import ServerSource

if TYPE_CHECKING:
    from nbgate.tools.sql.engines.base import StatementResult
    from nbgate.tools.sql.engines.server import ServerEngine

T = TypeVar("T")
Work = Callable[["ServerSession"], SqlReport]

_TICK_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_GRACE_SECONDS = 5
_STILL_RUNNING = "The server did not confirm that it stopped, so the statement may still run."
_SECRET_KEY = re.compile(r"pass|pwd|token|secret|key|credential|odbc_connect", re.IGNORECASE)


class _Stopped(Exception):
    pass


class ServerSession:
    """A `SqlEngine` that enforces a job's time limit, even though a driver can block anywhere."""

    def __init__(self, source: ServerSource, job: SqlJob) -> None:
        self.source, self._database, self._job = source, engine_for(source), job
        self._server: ServerEngine | None = None
        self._report: SqlReport | None = None
        self._stopped: ErrorCode | None = None
        self._committing = False
        self._deciding = threading.Lock()
        self.notes: list[str] = []
        self.csv_adapted = False

    @property
    def server(self) -> "ServerEngine":
        assert self._server is not None, "work begins once the server is connected"
        return self._server

    def watch(self, work: Work, cancellation: Cancellation) -> SqlReport:
        """Connect, and do `work`. What it has not committed is then rolled back."""
        thread = _started(lambda: self._work(work))
        deadline = time.monotonic() + self._job.seconds
        while thread.is_alive() and not cancellation.cancelled and time.monotonic() < deadline:
            thread.join(_TICK_SECONDS)
        if thread.is_alive():
            self._stop(thread, ErrorCode.CANCELLED if cancellation.cancelled else ErrorCode.TIMEOUT)
        if self._report is None and self._server is None:
            return SqlReport(
                error="", stopped=self._stopped, left_behind=LeftBehind(never_ran=True)
            )
        if self._report is None:
            return SqlReport(
                error="",
                stopped=self._stopped,
                in_doubt=self._committing or not self._job.transaction,
                left_behind=replace(self.server.abandoned(), still_runs=True),
                notes=(_STILL_RUNNING,),
            )
        if self._report.error is None:
            return self._report
        return replace(self._report, stopped=self._stopped)

    def execute(self, step: SqlStep) -> "StatementResult":
        self.check()
        answer = self.server.execute(step)
        answer.batches = map(self._passed, answer.batches)
        return answer

    def commit(self) -> None:
        with self._deciding:
            self.check()
            self._committing = True
        try:
            self.server.commit()
        except DBAPIError as error:
            # A refusal, as by a deferred constraint, leaves no doubt. A lost connection does.
            self._committing = error.connection_invalidated
            raise

    def explain(self, error: Exception) -> str:
        text = self._server.explain(error) if self._server else str(getattr(error, "orig", error))
        return _without_secrets(text, self.source.url, connecting=self._server is None)

    def check(self) -> None:
        """Raise if the call has been stopped."""
        if self._stopped:
            raise _Stopped

    def _passed(self, batch: Sequence[T]) -> Sequence[T]:
        self.check()
        return batch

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
            if not self._committing:
                self.server.interrupt()

    def _work(self, work: Work) -> None:
        try:
            with self._database.connect() as connection:
                server = _kind_of(self.source)(self._job, connection)
                server.begin()
                self._server = server
                self._report = self._attempt(work)
        except Exception as error:
            message = f"Cannot connect to {self.source.name}: {self.explain(error)}"
            failed = SqlReport(error=message, left_behind=LeftBehind(never_ran=True))
            self._report = self._report or failed

    def _attempt(self, work: Work) -> SqlReport:
        try:
            self.check()
            report = work(self)
        except Exception as error:  # Each driver has exceptions of its own.
            report = SqlReport(error=self.explain(error))
        if report.error is None or not self._job.writes:
            return report
        if self._committing:
            return replace(report, in_doubt=True)
        return replace(report, left_behind=self.server.roll_back())


def _kind_of(source: ServerSource) -> "type[ServerEngine]":
    from nbgate.tools.sql.engines.mysql import MysqlEngine
    from nbgate.tools.sql.engines.postgres import PostgresEngine, Psycopg
    from nbgate.tools.sql.engines.server import ServerEngine

    if source.is_postgres:
        return Psycopg if source.is_psycopg else PostgresEngine
    return MysqlEngine if source.is_mysql else ServerEngine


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
