"""JSON Lines, and JSON arrays of records."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from nbgate.tables.compression import unpacked
from nbgate.tables.csv.spelling import MISSING_WORDS, OTHER_TYPES, shapes_in
from nbgate.tables.errors import Unreadable
from nbgate.tables.quoting import literal, one_file, quoted
from nbgate.tables.table import BATCH_ROWS, Table

_BOM = b"\xef\xbb\xbf"
_FORMS = {"array": "a JSON array", "unstructured": "JSON objects"}
_TEMPORAL = re.compile(r"\b(DATE|TIME(STAMP)?(_NS)?( WITH TIME ZONE)?)(?=[,)\[]|$)")


class RecordsFile:
    """A file of JSON objects, each of which is a row."""

    def __init__(self, path: str) -> None:
        path = _without_bom(unpacked(path))
        with open(path, "rb") as file:
            is_array = file.read(4096).lstrip().startswith(b"[")
        self._arguments = f"{one_file(path)}, compression = 'uncompressed'"
        self._format = "array" if is_array else "unstructured"

    def typed_query(self, connection: duckdb.DuckDBPyConnection) -> str:
        """SQL for its rows, with types that fit every row.

        DuckDB would take 07-10-14 for a date of the year 7, so it is given no column as a date.
        """
        guessed = f"FROM system.main.read_json({self._arguments}, sample_size = -1)"
        relation = connection.sql(guessed)
        types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        as_text = {name: _TEMPORAL.sub("VARCHAR", kind) for name, kind in types.items()}
        columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in as_text.items())
        plain = f"FROM system.main.read_json({self._arguments}, columns = {{{columns}}})"
        dated = [quoted(name) for name, kind in types.items() if _TEMPORAL.fullmatch(kind)]
        casts = [
            f"{name}::{OTHER_TYPES[shape]} AS {name}"
            for name, shape in zip(dated, shapes_in(connection, plain, dated), strict=True)
            if shape in OTHER_TYPES
        ]
        return f"SELECT * REPLACE ({', '.join(casts)}) {plain}" if casts else plain

    def table(self, connection: duckdb.DuckDBPyConnection) -> Table:
        """Every value is text. A string keeps its quotes if it would pass for another value."""
        objects = f"read_json_objects({self._arguments}, format = '{self._format}')"
        try:
            shapes: list[Any] = connection.execute(
                f"SELECT json_keys(json), bool_and(json_type(json) = 'OBJECT'), min(n) AS first "
                f"FROM (SELECT json, row_number() OVER () AS n FROM {objects}) "
                "GROUP BY 1 ORDER BY first"
            ).fetchall()
        except duckdb.InvalidInputException as error:
            place = re.search(r"in (?:line|record/value) (\d+)", str(error))
            raise Unreadable(
                f"it is not valid JSON{f', near record {place[1]}' if place else ''}"
            ) from None
        for keys, is_object, first in shapes:
            if not is_object or not keys or len(set(keys)) < len(keys):
                raise Unreadable(f"record {first:,} is not an object with distinct keys")
        names = list(dict.fromkeys(key for keys, _, _ in shapes for key in keys))

        def batches() -> Iterator[pa.RecordBatch]:
            if names:
                pointers = ("/" + name.replace("~", "~0").replace("/", "~1") for name in names)
                found = f"SELECT json_extract(json, [{', '.join(map(literal, pointers))}]) AS v"
                cells = ", ".join(f"{_text(f'v[{n + 1}]')} AS c{n}" for n in range(len(names)))
                rows = connection.cursor().sql(f"SELECT {cells} FROM ({found} FROM {objects})")
                yield from rows.to_arrow_reader(BATCH_ROWS)

        return Table(names, batches, delimiter=",", encoding=_FORMS[self._format])


def _text(value: str) -> str:
    words = "|".join(map(re.escape, (*MISSING_WORDS, "true", "false", "nan")))
    misleads = literal(rf'(?i)^"(\s*([-+\d.,]*(e[-+]?\d+)?|{words})\s*"$|[\[{{]|\\")')
    is_date = literal(r'^"\d+[-.]\d+[-.]\d+"$')
    return (
        f"CASE WHEN regexp_matches({value}::VARCHAR, {misleads}) "
        f"AND NOT regexp_matches({value}::VARCHAR, {is_date}) "
        f"THEN {value}::VARCHAR ELSE {value} ->> '$' END"
    )


def _without_bom(path: str) -> str:
    with open(path, "rb") as file:
        if file.read(len(_BOM)) != _BOM:
            return path
        with tempfile.NamedTemporaryFile(delete=False) as copy:
            shutil.copyfileobj(file, copy)
    return copy.name
