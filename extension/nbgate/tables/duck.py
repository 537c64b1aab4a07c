"""The tables and the schema of a DuckDB database that nothing else has open."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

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
from nbgate.tables.table import BATCH_ROWS, Table

_OWN = "WHERE database_name = current_database()"
_NAME = "if(schema_name = 'main', '', schema_name || '.') || "
_OBJECTS = {
    "view": f"SELECT {_NAME} view_name, sql FROM duckdb_views() {_OWN} AND NOT internal",
    "index": f"SELECT {_NAME} index_name, sql FROM duckdb_indexes() {_OWN}",
    "sequence": f"SELECT {_NAME} sequence_name, sql FROM duckdb_sequences() {_OWN}",
    "schema": f"SELECT schema_name, '' FROM duckdb_schemas() {_OWN} AND NOT internal",
    "type": f"SELECT {_NAME} type_name, [logical_type, labels::VARCHAR]::VARCHAR "
    f"FROM duckdb_types() {_OWN} AND NOT internal",
    "macro": f"SELECT {_NAME} function_name, list(parameters::VARCHAR || macro_definition "
    f"ORDER BY parameters)::VARCHAR FROM duckdb_functions() {_OWN} AND NOT internal GROUP BY 1",
    "comment": f"SELECT {_NAME} table_name, comment FROM duckdb_tables() {_OWN} AND comment <> '' "
    f"UNION ALL SELECT {_NAME} table_name || '.' || column_name, comment FROM duckdb_columns() "
    f"{_OWN} AND comment <> ''",
}
# Arrow holds these exactly. Values of any other type are read as text.
_PLAIN = (
    *(
        f"{sign}{size}"
        for sign in ("", "U")
        for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
    ),
    *("FLOAT", "DOUBLE", "DECIMAL", "BOOLEAN", "VARCHAR", "BLOB", "DATE", "TIME", "TIMESTAMP"),
    *("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"),
)
_PAGE, _HEADER_PAGES = 4096, 3
_BUCKET = 8192
"""Rows are chosen for an excerpt by so many rowids. A row group usually has 15 times as many."""

_Group = list[dict[str, Any]]
"""The segments of one row group, as `pragma_storage_info` gives them."""


class DuckFile:
    """A DuckDB database, read together with the log that stands beside it."""

    def __init__(self, path: str, config: dict[str, Any]) -> None:
        import duckdb  # Not at the top, since SQLite files are compared without it.

        self.path = path
        self._connection = connection = duckdb.connect(path, read_only=True, config=config)
        found = connection.execute(
            f"SELECT {_NAME} table_name, schema_name, table_name, sql, table_oid "
            f"FROM duckdb_tables() {_OWN} ORDER BY 1"
        ).fetchall()
        self._tables = {name: rest for name, *rest in found}
        self._storage: dict[str, dict[int, _Group]] = {}

    def tables(self) -> dict[str, str]:
        """Each with the statement that defines it."""
        return {name: sql for name, (_, _, sql, _) in self._tables.items()}

    def other_objects(self) -> dict[tuple[str, str], str]:
        """The definition of each view, index and the like, by its kind and name."""
        return {
            (kind, name): definition
            for kind, query in _OBJECTS.items()
            for name, definition in self._connection.execute(query).fetchall()
        }

    def count(self, table: str) -> int:
        return int(
            self._connection.sql(f"SELECT count(*) FROM {self._sql(table)}").fetchall()[0][0]
        )

    def table(self, name: str, where: str = "") -> Table:
        """`where` is a clause that picks some of its rows."""
        relation = self._connection.sql(f"FROM {self._sql(name)} {where}")
        types = list(map(str, relation.types))
        keys = self._connection.execute(
            "SELECT constraint_column_names FROM duckdb_constraints() "
            "WHERE table_oid = ? AND constraint_type = 'PRIMARY KEY'",
            [self._tables[name][3]],
        ).fetchall()

        def batches() -> Iterator[pa.RecordBatch]:
            is_plain = (kind.partition("(")[0] in _PLAIN and "[" not in kind for kind in types)
            cells = (f"#{n}{'' if plain else '::VARCHAR'}" for n, plain in enumerate(is_plain, 1))
            yield from relation.project(", ".join(cells)).to_arrow_reader(BATCH_ROWS)

        return Table(relation.columns, batches, types, key=keys[0][0] if keys else [])

    def stores_alike(self, other: "DuckFile", table: str, same: Spans = ()) -> bool:
        """Whether both keep the table in the same blocks with the same bytes. No cell is read."""
        if self.tables()[table] != other.tables()[table] or self._changed_groups(
            other, table, same
        ):
            return False
        # Deleting a row changes no block.
        return self._live_rows(table) == other._live_rows(table)

    def excerpts(
        self, other: "DuckFile", table: str, same: Spans
    ) -> tuple[Excerpt, Excerpt] | None:
        """The rows in the groups that the two do not share. None if that is many, or not known."""
        if "rowid" in map(str.lower, self.table(table).names):
            return None
        changed, sides = self._changed_groups(other, table, same), (self, other)
        sizes = [each._group_sizes(table) for each in sides]
        extents = [each._extent(table) for each in sides]
        buckets = max(int(each.sum()) for each in sizes) // _BUCKET + 1
        chosen, is_dense = np.zeros(buckets, bool), True
        for groups, (count, end) in zip(sizes, extents, strict=True):
            ends = np.cumsum(groups)
            if not count or not len(ends) or end > ends[-1]:
                return None  # A group has been dropped, which leaves a gap among the rowids.
            # With rows deleted at its end, a gap that is smaller than the last group may not show.
            slack = 0 if count == ends[-1] else groups[-1]
            is_dense &= not slack
            for group in (group for group in changed if group < len(groups)):
                first, last = ends[group] - groups[group], ends[group] + slack - 1
                chosen[first // _BUCKET : last // _BUCKET + 1] = True
        if is_dense:
            counts = [np.clip(n - np.arange(buckets) * _BUCKET, 0, _BUCKET) for n, _ in extents]
        else:
            old, new = self._live_rows(table), other._live_rows(table)
            chosen[[bucket for bucket, _ in old.items() ^ new.items()]] = True
            counts = [
                np.array([live.get(n, (0,))[0] for n in range(buckets)]) for live in (old, new)
            ]
        if any(each[chosen].sum() > MAX_SHARE * each.sum() for each in counts):
            return None
        ranges = (
            f"rowid BETWEEN {a * _BUCKET} AND {(b + 1) * _BUCKET - 1}" for a, b in runs_of(chosen)
        )
        where = f"WHERE {' OR '.join(ranges) or 'false'}"
        one, two = (
            Excerpt(side.table(table, where), places_of(each, chosen), int(each.sum()))
            for side, each in zip(sides, counts, strict=True)
        )
        return one, two

    def _changed_groups(self, other: "DuckFile", table: str, same: Spans) -> set[int]:
        """The numbers of the row groups that the two do not store alike."""
        with ThreadPoolExecutor(1) as pool:  # DuckDB lists a file's segments on one thread.
            later = pool.submit(other._groups, table)
            old, new = self._groups(table), later.result()
        size = self._block_size()
        changed = {n for n in old.keys() | new.keys() if old.get(n) != new.get(n)}
        if size != other._block_size() or not old.keys() - changed:
            return old.keys() | new.keys()
        pages = differing_pages(self.path, other.path, _PAGE, same)
        blocks = {(page - _HEADER_PAGES) * _PAGE // size for page in pages if page >= _HEADER_PAGES}

        def differs(segment: dict[str, Any]) -> bool:
            used = (segment["block_id"], *segment["additional_block_ids"])
            return segment["has_updates"] or not (segment["persistent"] and blocks.isdisjoint(used))

        return changed | {number for number, group in old.items() if any(map(differs, group))}

    def _group_sizes(self, table: str) -> Integers:
        """How many rows each holds, with those that are deleted."""
        groups = (group for _, group in sorted(self._groups(table).items()))
        # Every type has a mask of its missing values, but not every type has values of its own.
        masks = ((s["count"] for s in group if s["column_path"] == "[0, 0]") for group in groups)
        return np.array(list(map(sum, masks)), np.int64)

    def _extent(self, table: str) -> tuple[int, int]:
        """How many rows it has, and the rowid after the last."""
        query = f"SELECT count(*), coalesce(max(rowid) + 1, 0) FROM {self._sql(table)}"
        count, end = self._connection.execute(query).fetchall()[0]
        return count, end

    def _sql(self, table: str) -> str:
        return ".".join(map(quoted, self._tables[table][:2]))

    def _groups(self, table: str) -> dict[int, _Group]:
        if table not in self._storage:
            found = self._connection.execute("FROM pragma_storage_info(?)", [self._sql(table)])
            names, groups = [column[0] for column in found.description], defaultdict(list)
            for segment in (dict(zip(names, row, strict=True)) for row in found.fetchall()):
                groups[segment["row_group_id"]].append(segment)
            self._storage[table] = dict(groups)
        return self._storage[table]

    def _block_size(self) -> int:
        query = f"SELECT block_size FROM pragma_database_size() {_OWN}"
        return int(self._connection.execute(query).fetchall()[0][0])

    def _live_rows(self, table: str) -> dict[int, tuple[int, int]]:
        """For each bucket of rowids, how many are not deleted, and a hash of those."""
        query = f"SELECT rowid // {_BUCKET}, count(*), sum(hash(rowid)) FROM {self._sql(table)}"
        rows = self._connection.execute(f"{query} GROUP BY 1").fetchall()
        return {bucket: (count, total) for bucket, count, total in rows}
