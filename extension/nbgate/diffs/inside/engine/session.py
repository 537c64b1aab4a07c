"""The worker's DuckDB connections: one to read files, and one for SQL over Arrow columns.

DuckDB is imported on first use. It is a quarter of the time for a small change to a SQLite file.
"""

import os
import tempfile
from functools import cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MEMORY = "400MB"
_MAX_THREADS = 4
_QUIET = "SET enable_progress_bar = false"


@cache
def config(database: str) -> dict[str, Any]:
    """Past its share of memory, DuckDB spills to disk. Each database has a folder for that."""
    return {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": _MEMORY,
        "threads": min(os.cpu_count() or 1, _MAX_THREADS),
        "temp_directory": tempfile.mkdtemp(),
    }


@cache
def connection() -> "DuckDBPyConnection":
    """For the readers."""
    return _connect(config("reading"))


@cache
def _ordered() -> "DuckDBPyConnection":
    """With one thread, rows come out in the order in which they went in, whatever the plan."""
    return _connect(config("columns") | {"threads": 1})


def _connect(settings: dict[str, Any]) -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(config=settings).execute(_QUIET)


class _Stream:
    """Hides a table's class from DuckDB, which would scan it through `pyarrow.dataset`."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)


def offer(**columns: pa.ChunkedArray) -> "DuckDBPyConnection":
    """The connection, with these columns as the table `t`."""
    return _ordered().register("t", _Stream(pa.table(columns)))


def select(query: str, **columns: pa.ChunkedArray) -> pa.Table:
    """The result of a query on the table `t`, which has these columns."""
    try:
        return offer(**columns).sql(query).to_arrow_table()
    finally:
        _ordered().unregister("t")


def mapped(expression: str, **columns: pa.ChunkedArray) -> pa.ChunkedArray:
    return select(f"SELECT {expression} FROM t", **columns).column(0)
