"""The tables and the schema of a SQLite database that nothing else has open."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import pyarrow as pa

from nbgate.tables.cells import mixed_column, type_for
from nbgate.tables.errors import Unreadable
from nbgate.tables.quoting import quoted
from nbgate.tables.table import BATCH_ROWS, Table

_KINDS = {"integer": int, "real": float, "text": str, "blob": bytes, "null": type(None)}
_CHUNK = 2**20


class SqliteFile:
    """A SQLite database. One that `has_log` is recovered from it, so must be a private copy."""

    def __init__(self, path: str, *, has_log: bool) -> None:
        self.path = path
        address = Path(path).as_uri() + ("" if has_log else "?immutable=1")
        self._connection = connection = sqlite3.connect(address, uri=True)
        connection.text_factory = lambda text: text.decode(errors="backslashreplace")
        connection.execute("PRAGMA trusted_schema = OFF")
        self._schema = connection.execute(
            "SELECT type, name, coalesce(sql, ''), rootpage FROM sqlite_master "
            "WHERE substr(name, 1, 7) <> 'sqlite_' ORDER BY name"
        ).fetchall()
        if has_log:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def tables(self) -> dict[str, str]:
        """Each with the statement that defines it."""
        return {name: sql for kind, name, sql, page in self._schema if kind == "table" and page}

    @cached_property
    def virtual_tables(self) -> dict[str, list[str]]:
        """Those that can be read here, each with the shadow tables in which it keeps its data."""
        owners = [name for kind, name, _, page in self._schema if kind == "table" and not page]
        found: dict[str, list[str]] = {}
        for name in owners:
            with suppress(sqlite3.DatabaseError):
                self._connection.execute(f"SELECT rowid, * FROM {quoted(name)} LIMIT 1").fetchall()
                listed = self._connection.execute(
                    "SELECT name FROM pragma_table_list WHERE type = 'shadow'"
                )
                if shadows := [each for (each,) in listed if each.rpartition("_")[0] == name]:
                    found[name] = shadows
        return found

    def other_objects(self) -> dict[tuple[str, str], str]:
        """The definition of each view, index and the like, by its kind and name."""
        found = {
            ("virtual table" if kind == "table" else kind, name): sql
            for kind, name, sql, page in self._schema
            if kind != "table" or not page
        }
        for name in ("user_version", "application_id"):
            if value := self._connection.execute(f"PRAGMA {name}").fetchone()[0]:
                found["setting", name] = str(value)
        with suppress(sqlite3.OperationalError):
            counters = self._connection.execute("SELECT name, seq FROM sqlite_sequence")
            found |= {("id counter", name): str(value) for name, value in counters}
        return found

    def count(self, table: str) -> int:
        return int(self._connection.execute(f"SELECT count(*) FROM {quoted(table)}").fetchone()[0])

    def table(self, name: str) -> Table:
        columns = self._connection.execute(
            "SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1", [name]
        ).fetchall()
        if name in self.virtual_tables:
            columns.insert(0, ("rowid", "INTEGER", 1))
        names = [column for column, _, _ in columns]
        key = [column for column, _, is_key in columns if is_key]
        types = [kind.upper() for _, kind, _ in columns]
        mixed: set[int] = set()
        return Table(names, lambda: self._batches(name, names, mixed), types, key=key, mixed=mixed)

    def _batches(self, table: str, names: list[str], mixed: set[int]) -> Iterator[pa.RecordBatch]:
        kinds = ", ".join(f"group_concat(DISTINCT typeof({quoted(name)}))" for name in names)
        try:
            found = self._connection.execute(f"SELECT {kinds} FROM {quoted(table)}").fetchone()
            types = [type_for([_KINDS[k] for k in (each or "null").split(",")]) for each in found]
            mixed.update(place for place, kind in enumerate(types) if kind is None)
            selected = ", ".join(map(quoted, names))
            cursor = self._connection.execute(f"SELECT {selected} FROM {quoted(table)}")
            while rows := cursor.fetchmany(BATCH_ROWS):
                arrays = [
                    mixed_column(cells, exact=True) if kind is None else pa.array(cells, kind)
                    for cells, kind in zip(zip(*rows, strict=True), types, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(arrays, names)
        except sqlite3.DatabaseError as error:
            raise Unreadable(f"SQLite cannot read it ({error.sqlite_errorname})") from None

    def stores_alike(self, other: "SqliteFile", table: str) -> bool:
        """Whether both keep the table in the same pages with the same bytes. No row is read."""
        # Not every build of SQLite has dbstat.
        with suppress(sqlite3.DatabaseError):
            pages = self._pages(table)
            size = self._connection.execute("PRAGMA page_size").fetchone()[0]
            is_untouched = pages and pages.isdisjoint(_differing(self.path, other.path, size))
            return bool(is_untouched and self._root(table) == other._root(table))
        return False

    def _pages(self, table: str) -> set[int]:
        query = "SELECT pageno FROM dbstat WHERE name = ?"
        return {page for (page,) in self._connection.execute(query, [table])}

    def _root(self, table: str) -> tuple[object, ...]:
        size = self._connection.execute("PRAGMA page_size").fetchone()[0]
        return size, next(row for row in self._schema if row[:2] == ("table", table))


@cache
def _differing(one: str, other: str, size: int) -> set[int]:
    """The numbers of the pages of `one` that `other` does not have as they are."""
    found, page = set(), 1
    with open(one, "rb") as old, open(other, "rb") as new:
        while chunk := old.read(_CHUNK):
            if chunk != (twin := new.read(_CHUNK)):
                found |= {
                    page + start // size
                    for start in range(0, len(chunk), size)
                    if chunk[start : start + size] != twin[start : start + size]
                }
            page += len(chunk) // size
    return found
