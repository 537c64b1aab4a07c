"""The tables and the schema of a DuckDB database that nothing else has open."""

from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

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
_HEADERS_BYTES = 3 * 4096


class DuckFile:
    """A DuckDB database, read together with the log that stands beside it."""

    def __init__(self, path: str, config: dict[str, Any]) -> None:
        self.path = path
        self._connection = connection = duckdb.connect(path, read_only=True, config=config)
        found = connection.execute(
            f"SELECT {_NAME} table_name, schema_name, table_name, sql, table_oid "
            f"FROM duckdb_tables() {_OWN} ORDER BY 1"
        ).fetchall()
        self._tables = {name: rest for name, *rest in found}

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

    def table(self, name: str) -> Table:
        relation = self._connection.sql(f"FROM {self._sql(name)}")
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

    def stores_alike(self, other: "DuckFile", table: str) -> bool:
        """Whether both keep the table in the same blocks with the same bytes. No cell is read."""
        segments = self._segments(table)
        if segments != other._segments(table) or self.tables()[table] != other.tables()[table]:
            return False
        if any(each["has_updates"] or not each["persistent"] for each in segments):
            return False
        blocks = {n for each in segments for n in (each["block_id"], *each["additional_block_ids"])}
        size = self._block_size()
        with open(self.path, "rb") as one, open(other.path, "rb") as twin:
            for block in blocks - {-1, None}:
                twin.seek(one.seek(_HEADERS_BYTES + block * size))
                if one.read(size) != twin.read(size):
                    return False
        # Deleting a row changes no block.
        return size == other._block_size() and self._live_rows(table) == other._live_rows(table)

    def _sql(self, table: str) -> str:
        return ".".join(map(quoted, self._tables[table][:2]))

    def _segments(self, table: str) -> list[dict[str, Any]]:
        found = self._connection.execute("FROM pragma_storage_info(?)", [self._sql(table)])
        names = [column[0] for column in found.description]
        return [dict(zip(names, row, strict=True)) for row in found.fetchall()]

    def _block_size(self) -> int:
        query = f"SELECT block_size FROM pragma_database_size() {_OWN}"
        return int(self._connection.execute(query).fetchall()[0][0])

    def _live_rows(self, table: str) -> object:
        query = f"SELECT count(*), sum(hash(rowid)) FROM {self._sql(table)}"
        return self._connection.execute(query).fetchall()
