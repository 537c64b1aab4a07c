"""Tell whether two versions of a database hold the same, though their files differ.

An engine that closes a database checkpoints its log into the main file, even if it has only read.
"""

import filecmp
import os
import shutil
import tempfile
from contextlib import closing
from typing import Any

from nbgate.tables.quoting import quoted
from nbgate.tables.worker_io import read_tasks

SAME = b"same"

_OWN = "WHERE database_name = current_database()"
_DUCKDB_CATALOG = (
    f"SELECT schema_name, comment FROM duckdb_schemas() {_OWN}",
    f"SELECT schema_name, sql, comment FROM duckdb_tables() {_OWN}",
    f"SELECT schema_name, table_name, column_name, comment FROM duckdb_columns() {_OWN}",
    f"SELECT schema_name, sql, comment FROM duckdb_views() {_OWN}",
    f"SELECT schema_name, sql, comment FROM duckdb_indexes() {_OWN}",
    f"SELECT schema_name, sql, comment FROM duckdb_sequences() {_OWN}",
    f"SELECT schema_name, type_name, logical_type, labels, comment FROM duckdb_types() {_OWN}",
    "SELECT schema_name, function_name, parameters, macro_definition, comment "
    f"FROM duckdb_functions() {_OWN}",
)


def main() -> None:
    (task,) = read_tasks()
    before, after = task["before"], _without_whiteout(task["after"])
    with open(before, "rb") as file:
        is_sqlite = file.read(6) == b"SQLite"
    if (
        _same_sqlite(before, after)
        if is_sqlite
        else _duckdb_digest(before) == _duckdb_digest(after)
    ):
        os.write(1, SAME)
    os._exit(0)


def _without_whiteout(path: str) -> str:
    """An overlay marks a deleted log with a device file, which DuckDB would try to read."""
    if os.path.isfile(f"{path}.wal") or not os.path.lexists(f"{path}.wal"):
        return path
    return shutil.copyfile(path, os.path.join(tempfile.mkdtemp(), "database"))


def _same_sqlite(before: str, after: str) -> bool:
    return filecmp.cmp(_checkpointed(before), _checkpointed(after), shallow=False)


def _checkpointed(path: str) -> str:
    """The main file, or a copy into which its WAL or journal has been checkpointed."""
    import sqlite3

    logs = [suffix for suffix in ("-wal", "-journal") if os.path.isfile(path + suffix)]
    if not logs:
        return path
    copy = os.path.join(tempfile.mkdtemp(), "database")
    for suffix in ("", *logs):
        shutil.copyfile(path + suffix, copy + suffix)
    with closing(sqlite3.connect(copy)) as connection:
        connection.execute("PRAGMA schema_version")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return copy


def _duckdb_digest(path: str) -> list[object]:
    """Its catalog, and for each table the count and a hash of its rows, in any order."""
    import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 2}
    with closing(duckdb.connect(path, read_only=True, config=config)) as connection:
        found: list[object] = [
            sorted(map(repr, connection.execute(query).fetchall())) for query in _DUCKDB_CATALOG
        ]
        tables = f"SELECT schema_name, table_name FROM duckdb_tables() {_OWN} ORDER BY ALL"
        for names in connection.execute(tables).fetchall():
            table = ".".join(map(quoted, names))
            # As text, since the hash of a value is the same for some that differ, as 0 and -0 do.
            rows = f"SELECT row(*COLUMNS(*))::VARCHAR AS text FROM {table}"
            found += connection.execute(
                f"SELECT count(*), sum(md5_number_lower(text)) FROM ({rows})"
            ).fetchall()
    return found
