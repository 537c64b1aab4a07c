"""Compare two versions of a SQLite or DuckDB file, by their tables' columns and row counts."""

from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from nbgate.diffs.inside.finding import DiffFinding, Unsure, listed, many, named

_MAX_TOLD = 20
_SQLITE_TABLES = """
    SELECT 'main', name FROM sqlite_master
    WHERE type = 'table' AND rootpage > 0 AND substr(name, 1, 7) <> 'sqlite_'
"""
_DUCKDB_TABLES = "SELECT schema_name, table_name FROM duckdb_tables()"


class TableShape(NamedTuple):
    """A database table's row count and columns."""

    rows: int
    columns: list[str]


def compare_databases(before: str | None, after: str | None) -> DiffFinding:
    old, new, found = _tables(before), _tables(after), DiffFinding()
    if not before or not after:
        tables = old or new
        sizes = f": {_sizes(tables, list(tables))}" if tables else ""
        found.say(f"{many(len(tables), 'table')}{sizes}", loss=not after)
        return found
    for how, tables, others in (("dropped", old, new), ("added", new, old)):
        if names := [name for name in tables if name not in others]:
            text = f"{many(len(names), 'table')} {how}: {_sizes(tables, names)}"
            found.say(text, loss=how == "dropped")
    for name in old:
        if name in new:
            _tell(found, named(name), old[name], new[name])
    found.facts.sort(key=lambda fact: fact["tone"] != "loss")
    if (rest := len(found.facts) - _MAX_TOLD) > 0:
        del found.facts[_MAX_TOLD:]
        found.say(f"And {many(rest, 'more change')}")
    if not found.facts:
        found.say("Every table has the same columns, and as many rows as before")
    found.note("Rows are counted, not compared, so edits do not show")
    return found


def _tell(found: DiffFinding, name: str, old: TableShape, new: TableShape) -> None:
    if change := new.rows - old.rows:
        amount = many(abs(change), "more row" if change > 0 else "fewer row")
        found.say(f"{name}: {amount} ({old.rows:,} → {new.rows:,})", loss=change < 0)
    for how, one, other in (("dropped", old, new), ("added", new, old)):
        if columns := [named(column) for column in one.columns if column not in other.columns]:
            text = f"{name}: {many(len(columns), 'column')} {how} ({listed(columns)})"
            found.say(text, loss=how == "dropped")


def _sizes(tables: dict[str, TableShape], names: list[str]) -> str:
    return listed([f"{named(name)} ({many(tables[name].rows, 'row')})" for name in names])


def _tables(path: str | None) -> dict[str, TableShape]:
    if path is None:
        return {}
    with open(path, "rb") as file:
        head = file.read(16)
    if not head:
        return {}
    if head == b"SQLite format 3\0":
        import sqlite3

        return _counted(
            sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True), _SQLITE_TABLES
        )
    if head[8:12] == b"DUCK":
        import duckdb

        config: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 2}
        return _counted(duckdb.connect(path, read_only=True, config=config), _DUCKDB_TABLES)
    raise Unsure("it is neither a SQLite nor a DuckDB database")


def _counted(connection: Any, query: str) -> dict[str, TableShape]:
    tables = {}
    with closing(connection):
        for schema, name in sorted(connection.execute(query).fetchall()):
            table = ".".join('"' + part.replace('"', '""') + '"' for part in (schema, name))
            (rows,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
            columns = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
            shown = name if schema == "main" else f"{schema}.{name}"
            tables[shown] = TableShape(rows, [column[0] for column in columns])
    return tables
