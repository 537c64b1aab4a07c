"""PostgreSQL, with each read in a read-only (sub)transaction, and a statement timeout."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, islice
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection

from nbgate.tools.sql.engines import postgres_copy
from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.engines.columns import batches
from nbgate.tools.sql.engines.server import ServerEngine, TextBatches
from nbgate.tools.sql.job import LeftBehind, SqlJob, SqlStep

_AS_TEXT = ("json", "jsonb", "uuid", "timetz")
# The drivers would make 30 days of a month, so such an interval stays text.
_HAS_MONTHS = re.compile("year|mon")
_EMPTY = {
    **dict.fromkeys(("int2", "int4", "int8"), pa.int64()),
    **dict.fromkeys(("float4", "float8"), pa.float64()),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", *_AS_TEXT), pa.string()),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


class PostgresEngine(ServerEngine):
    """A `SqlEngine` for PostgreSQL."""

    def __init__(self, job: SqlJob, connection: Connection) -> None:
        super().__init__(job, connection)
        self._is_read_only = False
        if connection.dialect.driver == "psycopg2":
            _keep_months_in_psycopg2(self._driver)

    def begin(self) -> None:
        super().begin()
        self._set_up()

    def begin_repeatable(self, first: str) -> None:
        """Start again, with one snapshot for the whole transaction, taken after `first` has run."""
        ((level,),) = self.query("SHOW default_transaction_isolation")
        level = level if level == "serializable" and self._job.writes else "repeatable read"
        self.query(f"ROLLBACK; BEGIN ISOLATION LEVEL {level}; {first}")
        self._set_up()

    @contextmanager
    def second(self) -> Iterator["PostgresEngine"]:
        """Another connection to the same database, which only reads."""
        with self.connection.engine.connect() as connection:
            yield type(self)(replace(self._job, writes=False), connection)

    def _set_up(self) -> None:
        limit = self._timeout_ms
        # LOCAL, so that nothing is left behind on a pooler's connection.
        scope = "LOCAL" if self._job.transaction else "SESSION"
        if not self._job.writes:
            self.query("SET TRANSACTION READ ONLY")
        self.query(
            f"SET {scope} standard_conforming_strings = on; SET {scope} cursor_tuple_fraction = 1;"
            f"SET {scope} extra_float_digits = 3;"
            f"SELECT set_config(name, '{limit}', {self._job.transaction}) FROM pg_settings "
            f"WHERE name = 'statement_timeout' AND setting::int NOT BETWEEN 1 AND {limit}"
        )

    def execute(self, step: SqlStep) -> StatementResult:
        self.release()
        if step.reads and self._job.writes:
            self.query("SAVEPOINT nbgate_read; SET LOCAL transaction_read_only = on")
            self._is_read_only = True
        return super().execute(step)

    def commit(self) -> None:
        self.release()
        super().commit()

    def abandoned(self) -> LeftBehind:
        return LeftBehind()

    def release(self) -> None:
        """Make the transaction writable again after a read among writes."""
        if self._is_read_only:
            self._is_read_only = False
            self.query("ROLLBACK TO nbgate_read; RELEASE nbgate_read")


class Psycopg(PostgresEngine):
    """Each way to execute here uses the extended protocol, which takes only one statement."""

    def __init__(self, job: SqlJob, connection: Connection) -> None:
        from psycopg.types.datetime import IntervalLoader
        from psycopg.types.string import TextLoader

        class ExactIntervalLoader(IntervalLoader):
            def load(self, data: Any) -> Any:
                text = bytes(data).decode()
                return text if _HAS_MONTHS.search(text) else super().load(data)

        super().__init__(job, connection)
        self._names = (f"nbgate_{number}" for number in count())
        self._driver.prepare_threshold = None
        for name in _AS_TEXT:
            self._driver.adapters.register_loader(name, TextLoader)
        self._driver.adapters.register_loader("interval", ExactIntervalLoader)

    def interrupt(self) -> None:
        self._driver.cancel_safe(timeout=5)

    def texts(self, query: str, width: int) -> TextBatches:
        return postgres_copy.copied(self._driver, query, width)

    def explain(self, error: Exception) -> str:
        found = getattr(getattr(error, "orig", error), "diag", None)
        if found is None or not found.message_primary:
            return super().explain(error)
        # The driver's own text would quote the DECLARE that a cursor puts before the statement.
        parts = (found.message_primary, found.message_detail, found.message_hint)
        return "\n".join(filter(None, parts))

    def _execute(self, step: SqlStep) -> StatementResult:
        if step.reads and step.selects:
            cursor = self._driver.cursor(next(self._names)).execute(step.text)
            answer = self._with_type_names(
                self._described(StatementResult(_fetched(cursor)), cursor)
            )
            kinds = [postgres_copy.arrow_type(name, _EMPTY) for name in answer.types]
            if self._is_exporting and kinds and all(kind is not None for kind in kinds):
                # The cursor has read no row. It has shown the types, and that this is one query.
                cursor.close()
                self.query("SET LOCAL DateStyle = ISO")
                texts = postgres_copy.copied(self._driver, step.text, len(kinds))
                answer.batches, answer.empty = map(postgres_copy.parser(kinds), texts), kinds
            return answer
        cursor = self._driver.cursor()
        if step.gives_rows and not step.reads:
            answer = StatementResult(columns=[])
            answer.batches = self._streamed(answer, cursor, step)
            return answer
        with self._driver.pipeline():
            cursor.execute(step.text)
        if cursor.description is None:
            return StatementResult.of_write(cursor.rowcount)
        answer = self._described(StatementResult(batches(cursor.fetchmany)), cursor)
        return self._with_type_names(answer)

    def _streamed(
        self, answer: StatementResult, cursor: Any, step: SqlStep
    ) -> Iterator[list[pa.Array]]:
        """A write cannot use a server-side cursor, and what it returns may not fit in memory."""
        rows = cursor.stream(step.text)
        for batch in batches(lambda size: list(islice(rows, size))):
            if not answer.columns:
                self._described(answer, cursor)
            yield batch
        self._with_type_names(answer)

    def _described(self, answer: StatementResult, cursor: Any) -> StatementResult:
        columns = cursor.description or ()
        answer.columns = [column.name for column in columns]
        answer.types = [column.type_display for column in columns]
        answer.empty = [_EMPTY.get(kind.partition("(")[0]) for kind in answer.types]
        return answer

    def _with_type_names(self, answer: StatementResult) -> StatementResult:
        """psycopg gives only the number of a database's own type, such as an enum."""
        if numbers := ", ".join(filter(str.isdigit, answer.types)):
            query = (
                f"SELECT oid::text, format_type(oid, NULL) FROM pg_type WHERE oid IN ({numbers})"
            )
            names = dict(self.query(query))
            answer.types = [names.get(kind, kind) for kind in answer.types]
        return answer


def _keep_months_in_psycopg2(driver: Any) -> None:
    from psycopg2.extensions import INTERVAL, new_type, register_type  # type: ignore[import-untyped]

    def load(text: str | None, cursor: Any) -> object:
        return text if text and _HAS_MONTHS.search(text) else INTERVAL(text, cursor)

    register_type(new_type(INTERVAL.values, "EXACT_INTERVAL", load), driver)


def _fetched(cursor: Any) -> Iterator[list[pa.Array]]:
    with cursor:
        yield from batches(cursor.fetchmany)
