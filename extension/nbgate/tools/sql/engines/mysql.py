"""MySQL and MariaDB, where DDL commits at once and some kinds of table cannot be rolled back."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from nbgate.tools.formatting import size_of
from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.engines.columns import batches
from nbgate.tools.sql.engines.mysql_packets import is_pymysql, raw_batches, typed_batches
from nbgate.tools.sql.engines.server import ServerEngine, TextBatches
from nbgate.tools.sql.job import LeftBehind, SqlJob, SqlStep

_NO_SUCH_SAVEPOINT = 1305
_INCOMPLETE_ROLLBACK = 1196
_ESCAPED_QUOTE = re.compile(r"\\['\"]")
_ONE_BY_ONE = "this server commits DDL and procedures as they run"
_NO_TRANSACTIONS = "a table with no transactions, such as a MyISAM one, keeps its changes"


class MysqlEngine(ServerEngine):
    """A `SqlEngine` for MySQL and MariaDB.

    A commit destroys every savepoint, so it sets one to detect the server's implicit commits.
    """

    def __init__(self, job: SqlJob, connection: Connection) -> None:
        super().__init__(job, connection)
        self.is_mariadb: bool = getattr(connection.dialect, "is_mariadb", False)
        self._committed = 0
        """How many of the first statements the server has committed by itself."""
        self._is_unsure = False
        """Whether a procedure ended the transaction, which it can do either way."""
        self._unchecked: SqlStep | None = None
        """The latest statement, if it may have ended the transaction and that is not yet known."""
        self._has_failed = self._is_stopping = False
        self._max_packet = 2**30

    def begin(self) -> None:
        super().begin()
        name, limit = (
            ("max_statement_time", self._timeout_ms / 1000)
            if self.is_mariadb
            else ("max_execution_time", self._timeout_ms)
        )
        lower = f"IF(@@{name} > 0, LEAST(@@{name}, {limit}), {limit})"
        # MySQL takes only an integer, and types that expression as a decimal.
        self.query(f"SET {name} = {lower if self.is_mariadb else f'CAST({lower} AS UNSIGNED)'}")
        ((self._id, self._mode, self._max_packet, self._charset),) = self.query(
            "SELECT CONNECTION_ID(), @@sql_mode, @@max_allowed_packet, @@character_set_results"
        )
        if not self._job.writes:
            self.query("START TRANSACTION READ ONLY")
        elif self._job.transaction:
            self.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.query("START TRANSACTION")
            self.query("SAVEPOINT nbgate")

    @contextmanager
    def second(self) -> Iterator["MysqlEngine"]:
        """Another connection, which only reads. Each query sees all that was committed before."""
        with self.connection.engine.connect() as connection:
            other = MysqlEngine(replace(self._job, writes=False), connection)
            other.query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            other.begin()
            yield other

    def execute(self, step: SqlStep) -> StatementResult:
        quotes_differently = "NO_BACKSLASH_ESCAPES" in self._mode or "ANSI_QUOTES" in self._mode
        if quotes_differently and _ESCAPED_QUOTE.search(step.text):
            raise ValueError(
                "With this server's sql_mode, a backslash may not escape a quote, so it could read "
                "the statement differently than it was judged. Double the quote instead."
            )
        self._check_length(step.text)
        self._note_implicit_commit()
        self._unchecked = step if step.may_commit and self._job.transaction else None
        try:
            return super().execute(step)
        except DBAPIError:
            self._has_failed = True
            raise

    def query(self, text: str) -> list[Any]:
        self._check_length(text)
        return super().query(text)

    def text_cells(self, head: str, cells: Sequence[str], tail: str) -> TextBatches:
        """The rows of `head SELECT cells tail`, as the server prints them. Text is in utf8mb4."""
        with closing(self._streaming_cursor()) as cursor:
            is_raw = is_pymysql(cursor)
            if not (is_raw and self._charset == "utf8mb4"):
                # Neither the server nor a driver converts bytes.
                cells = [f"CAST({cell} AS BINARY)" for cell in cells]
            self._check_length(query := f"{head} SELECT {', '.join(cells)} {tail}")
            cursor.execute(query)
            for batch in raw_batches(cursor) if is_raw else batches(cursor.fetchmany):
                yield [column.cast(pa.string()) for column in batch]

    def _note_implicit_commit(self) -> None:
        """Find out whether the latest statement, which has succeeded, made the server commit."""
        step = self._unchecked
        if step and self._has_ended():
            self._is_unsure |= not step.is_certain
            self._committed = self._sent
        self._unchecked = None

    def roll_back(self) -> LeftBehind:
        self._is_stopping, doubtful, why = True, 0, ""
        try:
            if self._unchecked and self._has_failed and self._has_ended():
                # DDL commits the earlier statements before it starts, and may itself get halfway.
                self._is_unsure |= not self._unchecked.is_certain
                self._committed, doubtful, why = self._sent - 1, self._sent, _ONE_BY_ONE
            elif not self._has_failed:
                self._note_implicit_commit()
            self.query("ROLLBACK")
            if any(code == _INCOMPLETE_ROLLBACK for _, code, _ in self.query("SHOW WARNINGS")):
                doubtful, why = self._sent, _NO_TRANSACTIONS
        except Exception:
            return self.abandoned()
        if self._is_unsure:
            return LeftBehind(doubtful=max(doubtful, self._committed), why=why or _ONE_BY_ONE)
        return LeftBehind(kept=self._committed, doubtful=doubtful, why=why)

    def abandoned(self) -> LeftBehind:
        kept = 0 if self._is_unsure else self._committed
        return LeftBehind(kept=kept, doubtful=self._sent, why="the server confirmed no rollback")

    def interrupt(self) -> None:
        with self.connection.engine.connect() as other:
            if not self._is_stopping:
                other.exec_driver_sql(f"KILL QUERY {int(self._id)}")

    def explain(self, error: Exception) -> str:
        with suppress(ValueError, TypeError):
            code, message = getattr(error, "orig", error).args
            return f"{message} (error {int(code)})"
        return super().explain(error)

    def _execute(self, step: SqlStep) -> StatementResult:
        if not (self._is_exporting and is_pymysql(cursor := self._streaming_cursor())):
            return super()._execute(step)
        cursor.execute(step.text)
        names = [column[0] for column in cursor.description or ()]
        return StatementResult(typed_batches(cursor), names)

    def _streaming_cursor(self) -> Any:
        return self._driver.cursor(getattr(self.connection.dialect, "_sscursor", None))

    def _check_length(self, text: str) -> None:
        """The server would close the connection, with no error that names the cause."""
        if (size := len(text.encode())) >= self._max_packet:
            raise ValueError(
                f"The statement takes {size_of(size)}, and the server's max_allowed_packet is "
                f"{size_of(self._max_packet)}. Send the rows in parts."
            )

    def _has_ended(self) -> bool:
        """Whether the transaction has ended since this was last asked."""
        has_ended = False
        try:
            self.query("RELEASE SAVEPOINT nbgate")
        except DBAPIError as error:
            if getattr(error.orig, "args", ())[:1] != (_NO_SUCH_SAVEPOINT,):
                raise
            has_ended = True
        self.query("SAVEPOINT nbgate")
        return has_ended
