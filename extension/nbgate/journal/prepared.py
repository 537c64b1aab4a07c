"""The few statements that every call runs, sent straight to the driver.

This saves 14% of the CPU time of an allowed `read_file` call (6.7 ms against 7.7 ms through
`Connection.execute`). That is the server and the kernel together, on SQLite, as the median of 60
alternating rounds of 25 calls.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

_MAX_PARAMETERS = 999
"""SQLite's limit for one statement, before version 3.32."""


class Prepared:
    """A statement that SQLAlchemy compiles once, and that then runs on the driver's own cursor.

    Values skip SQLAlchemy's type conversion, so a JSON column takes `JsonText`.
    """

    def __init__(self, statement: sa.ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], SQLCompiler] = {}

    def run(self, connection: sa.Connection, values: Mapping[str, object]) -> Any:
        """The first row, if there is one. An insert or update sets the columns in `values`."""
        return self._run(connection, values)[0]

    def count(self, connection: sa.Connection, values: Mapping[str, object]) -> int:
        """How many rows it changed."""
        return self._run(connection, values)[1]

    def insert_all(self, connection: sa.Connection, rows: Sequence[Mapping[str, object]]) -> None:
        """For a plain `INSERT`. The rows must all have the same keys."""
        if not rows:
            return
        text, order = self._compile(connection, rows[0])
        with _cursor(connection) as cursor:
            if order is None:
                cursor.executemany(text, rows)
                return
            # Where a table has a trigger, SQLite prepares a rollback for each statement. That costs
            # several times what one row does, so a statement takes many.
            another, step = f", {text.rpartition(' VALUES ')[2]}", _MAX_PARAMETERS // len(order)
            for start in range(0, len(rows), step):
                batch = rows[start : start + step]
                values = [row[name] for row in batch for name in order]
                cursor.execute(text + another * (len(batch) - 1), values)

    def _run(self, connection: sa.Connection, values: Mapping[str, object]) -> tuple[Any, int]:
        text, order = self._compile(connection, values)
        with _cursor(connection) as cursor:
            cursor.execute(text, values if order is None else [values[name] for name in order])
            return cursor.fetchone() if cursor.description else None, cursor.rowcount

    def _compile(
        self, connection: sa.Connection, values: Mapping[str, object]
    ) -> tuple[str, Sequence[str] | None]:
        """Its SQL, and the order of its parameters if the driver takes them by position."""
        dialect = connection.dialect
        key = (dialect.name, dialect.driver, *values)
        if key not in self._compiled:
            made = self._statement.compile(dialect=dialect, column_keys=list(values))
            assert isinstance(made, SQLCompiler)
            self._compiled[key] = made
        compiled = self._compiled[key]
        return compiled.string, compiled.positiontup if compiled.positional else None


@contextmanager
def _cursor(connection: sa.Connection) -> Iterator[Any]:
    cursor = connection.connection.cursor()
    try:
        yield cursor
    except connection.dialect.loaded_dbapi.Error as error:
        raise DBAPIError(None, None, error) from error
    finally:
        cursor.close()
