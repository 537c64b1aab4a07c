"""The few statements that every call runs, sent straight to the driver.

SQLAlchemy's execution costs several times what SQLite takes for them.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler


class Prepared:
    """Values are passed as they are, so a JSON column takes `JsonText`."""

    def __init__(self, statement: sa.ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], SQLCompiler] = {}

    def run(self, connection: sa.Connection, values: Mapping[str, object]) -> Any:
        """The first row, if there is one. An insert or update sets the columns in `values`."""
        return self._run(connection, values)[0]

    def count(self, connection: sa.Connection, values: Mapping[str, object]) -> int:
        """How many rows it changed."""
        return self._run(connection, values)[1]

    def _run(self, connection: sa.Connection, values: Mapping[str, object]) -> tuple[Any, int]:
        dialect = connection.dialect
        key = (dialect.name, dialect.driver, *values)
        if key not in self._compiled:
            made = self._statement.compile(dialect=dialect, column_keys=list(values))
            assert isinstance(made, SQLCompiler)
            self._compiled[key] = made
        compiled = self._compiled[key]
        order = compiled.positiontup if compiled.positional else None
        cursor = connection.connection.cursor()
        try:
            cursor.execute(compiled.string, values if order is None else [values[n] for n in order])
            return cursor.fetchone() if cursor.description else None, cursor.rowcount
        except dialect.loaded_dbapi.Error as error:
            raise DBAPIError(None, None, error) from error
        finally:
            cursor.close()
