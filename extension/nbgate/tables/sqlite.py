"""The tables and the schema of a SQLite database that nothing else has open."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nbgate.tables.cells import mixed_column, type_for
from nbgate.tables.errors import Unreadable
from nbgate.tables.excerpts import (
    MAX_SHARE,
    Excerpt,
    Integers,
    Spans,
    differing_pages,
    places_of,
    runs_of,
)
from nbgate.tables.quoting import quoted
from nbgate.tables.sqlite_pages import SqlitePages
from nbgate.tables.table import BATCH_ROWS, Table

_KINDS = {"integer": int, "real": float, "text": str, "blob": bytes, "null": type(None)}
_ROWID_NAMES = ("rowid", "_rowid_", "oid")
_MAX_RANGES = 400
"""Of rowids in one query, which SQLite parses to a depth of 1,000."""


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

    def table(self, name: str, where: str = "") -> Table:
        """`where` is a clause that picks some of its rows."""
        columns = self._connection.execute(
            "SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1", [name]
        ).fetchall()
        if name in self.virtual_tables:
            columns.insert(0, ("rowid", "INTEGER", 1))
        names = [column for column, _, _ in columns]
        key = [column for column, _, is_key in columns if is_key]
        types = [kind.upper() for _, kind, _ in columns]
        mixed: set[int] = set()
        rows = f"{quoted(name)} {where}"
        return Table(names, lambda: self._batches(rows, names, mixed), types, key=key, mixed=mixed)

    def _batches(self, source: str, names: list[str], mixed: set[int]) -> Iterator[pa.RecordBatch]:
        kinds = ", ".join(f"group_concat(DISTINCT typeof({quoted(name)}))" for name in names)
        try:
            found = self._connection.execute(f"SELECT {kinds} FROM {source}").fetchone()
            types = [type_for([_KINDS[k] for k in (each or "null").split(",")]) for each in found]
            mixed.update(place for place, kind in enumerate(types) if kind is None)
            selected = ", ".join(map(quoted, names))
            cursor = self._connection.execute(f"SELECT {selected} FROM {source}")
            while rows := cursor.fetchmany(BATCH_ROWS):
                arrays = [
                    mixed_column(cells, exact=True) if kind is None else pa.array(cells, kind)
                    for cells, kind in zip(zip(*rows, strict=True), types, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(arrays, names)
        except sqlite3.DatabaseError as error:
            raise Unreadable(f"SQLite cannot read it ({error.sqlite_errorname})") from None

    def stores_alike(self, other: "SqliteFile", table: str, same: Spans = ()) -> bool:
        """Whether both keep the table in the same pages with the same bytes. No row is read."""
        # Not every build of SQLite has dbstat.
        with suppress(sqlite3.DatabaseError):
            query = "SELECT pageno FROM dbstat WHERE name = ?"
            pages = {page for (page,) in self._connection.execute(query, [table])}
            is_untouched = pages and pages.isdisjoint(self._changed_pages(other, same))
            return bool(is_untouched and self._root(table) == other._root(table))
        return False

    def excerpts(
        self, other: "SqliteFile", table: str, same: Spans
    ) -> tuple[Excerpt, Excerpt] | None:
        """The rows in the pages that the two do not share. None if that is many, or not known."""
        if self._page_size != other._page_size:
            return None
        changed, roots = self._changed_pages(other, same), self._roots
        with suppress(Unreadable):
            other._pages.take_after(self._pages, changed)
            old, new = (each._pages.leaves(each._roots[table]) for each in (self, other))
            if old is None or new is None or self._pages.may_hold_values(changed, roots.values()):
                return None
            kept = old[np.isin(old, list(changed), invert=True, kind="table")] if changed else old
            is_new = np.isin(new, kept, invert=True, kind="table")
            is_old = np.isin(old, new[~is_new], invert=True, kind="table")
            if np.array_equal(old[~is_old], new[~is_new]):
                one, two = self._excerpt(table, old, is_old), other._excerpt(table, new, is_new)
                return (one, two) if one and two else None
        return None

    def _excerpt(self, table: str, leaves: Integers, chosen: NDArray[np.bool_]) -> Excerpt | None:
        counts, taken = self._pages.row_counts(leaves), map(str.lower, self.table(table).names)
        rowid = next(iter(sorted(set(_ROWID_NAMES).difference(taken))), None)
        total, runs = int(counts.sum()), runs_of(chosen)
        is_many = counts[chosen].sum() > MAX_SHARE * total or len(runs) > _MAX_RANGES
        if is_many or rowid is None or not counts.all():
            return None
        ranges = (
            f"{rowid} BETWEEN {self._pages.rowids(int(leaves[first]))[0]} "
            f"AND {self._pages.rowids(int(leaves[last]))[1]}"
            for first, last in runs
        )
        where = f"WHERE {' OR '.join(ranges) or 0} ORDER BY +{rowid}"
        return Excerpt(self.table(table, where), places_of(counts, chosen), total)

    def _changed_pages(self, other: "SqliteFile", same: Spans) -> set[int]:
        return {page + 1 for page in differing_pages(self.path, other.path, self._page_size, same)}

    @cached_property
    def _page_size(self) -> int:
        return int(self._connection.execute("PRAGMA page_size").fetchone()[0])

    @cached_property
    def _pages(self) -> SqlitePages:
        return SqlitePages(self.path, self._page_size)

    @cached_property
    def _roots(self) -> dict[str, int]:
        """The first page of each table and index, SQLite's own too."""
        return dict(
            self._connection.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage")
        )

    def _root(self, table: str) -> tuple[object, ...]:
        return self._page_size, next(row for row in self._schema if row[:2] == ("table", table))
