"""JSON Lines, and JSON arrays of records."""

import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from nbgate.tables.compression import unpacked
from nbgate.tables.csv.spelling import MISSING_WORDS
from nbgate.tables.errors import Unreadable
from nbgate.tables.long_numbers import as_json_strings
from nbgate.tables.quoting import literal, one_file
from nbgate.tables.table import BATCH_ROWS, Table

MAX_KEYS = 20_000

_BOM = b"\xef\xbb\xbf"
_FORMS = {"array": "a JSON array", "unstructured": "JSON objects"}
_NUMBER_MARK = secrets.token_hex(8)
"""Starts a string that stands for a long number."""


class RecordsFile:
    """A file of JSON objects, each of which is a row."""

    def __init__(self, path: str) -> None:
        self.path = path = _without_bom(unpacked(path))
        with open(path, "rb") as file:
            is_array = file.read(4096).lstrip().startswith(b"[")
        self._format = "array" if is_array else "unstructured"

    def table(self, connection: duckdb.DuckDBPyConnection) -> Table:
        """Every value is text. A string keeps its quotes if it would pass for another value."""
        exact = as_json_strings(self.path, _NUMBER_MARK)
        options = f"compression = 'uncompressed', format = '{self._format}'"
        objects = f"read_json_objects({one_file(exact)}, {options})"
        text = _text if exact == self.path else _text_with_long_numbers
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
        if len(names) > MAX_KEYS:
            raise Unreadable(f"its records have more than {MAX_KEYS:,} keys. Read it with Python")

        def batches() -> Iterator[pa.RecordBatch]:
            if names:
                pointers = ("/" + name.replace("~", "~0").replace("/", "~1") for name in names)
                found = f"SELECT json_extract(json, [{', '.join(map(literal, pointers))}]) AS v"
                cells = ", ".join(f"{text(f'v[{n + 1}]')} AS c{n}" for n in range(len(names)))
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


def _text_with_long_numbers(value: str) -> str:
    marked = literal(f'"{_NUMBER_MARK}([^"]*)"')
    return (
        f"CASE WHEN contains({value}::VARCHAR, '{_NUMBER_MARK}') "
        f"THEN regexp_replace({value}::VARCHAR, {marked}, '\\1', 'g') ELSE {_text(value)} END"
    )


def _without_bom(path: str) -> str:
    with open(path, "rb") as file:
        if file.read(len(_BOM)) != _BOM:
            return path
        with tempfile.NamedTemporaryFile(delete=False) as copy:
            shutil.copyfileobj(file, copy)
    return copy.name
