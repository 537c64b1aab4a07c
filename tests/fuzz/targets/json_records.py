"""JSON records are refused with a cause, or have the values that Python's `json` finds in them."""

import json
from contextlib import closing, contextmanager, suppress
from decimal import Decimal

import duckdb

from nbgate.tables.errors import Unreadable
from nbgate.tables.records import RecordsFile
from tests.fuzz.targets import JSON_WORDS

SEEDS = [
    '{"id": 1, "name": "Ann"}\n{"id": 2, "tags": ["a", {"b": null}]}\n',
    '[{"a/b": "1", "~": true, "": "null"}, {"a/b": 1.50, "0": "2024-01-02"}]',
    '{"n": 123456789012345678901234567890, "x": 0.12345678901234567890123}\n',
    '{"text": "a \\" :12345678901234567890, b\\\\", "n": [1e400, -0.5]}',
    '\ufeff{"Name": "[x]", "name": "\\"q\\""}\r\n\r\n{"name": "é\\u00e9"}',
]
WORDS = [*JSON_WORDS, "\n", "}\n{", "'", "*", "$", ".", "e5", "12345678901234567"]
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, parse_constant=Decimal)


@contextmanager
def target(folder):
    with closing(duckdb.connect(config={"threads": 1})) as connection:
        yield lambda data: check(folder / "a.json", connection, data)


def check(path, connection, data):
    path.write_bytes(data)
    try:
        table = RecordsFile(str(path)).table(connection)
        rows = [list(row.values()) for batch in table.batches() for row in batch.to_pylist()]
    except Unreadable:
        return False
    try:
        records = _records(data.decode("utf-8-sig").strip())
    except (ValueError, ArithmeticError):
        return True  # DuckDB lets a last comma pass, for one.
    assert table.names == list(dict.fromkeys(key for record in records for key in record))
    for record, row in zip(records, rows, strict=True):
        for name, cell in zip(table.names, row, strict=True):
            assert _spells(cell, record.get(name)), (name, cell)
    return True


def _records(text):
    if text.startswith("["):
        return _DECODER.decode(text)
    records = []
    while text:
        record, end = _DECODER.raw_decode(text)
        records.append(record)
        text = text[end:].lstrip()
    return records


def _spells(cell, value):
    """A string has no quotes, unless it would then pass for another value."""
    if cell is None or value is None:
        return cell is value
    with suppress(ValueError, ArithmeticError):
        read = _DECODER.decode(cell)
        if not (isinstance(read, Decimal) and not read.is_finite() and isinstance(value, str)):
            return _is_same(read, value)
    return cell == value


def _is_same(read, value):
    if isinstance(value, dict) and isinstance(read, dict):
        return _is_same(list(map(list, read.items())), list(map(list, value.items())))
    if isinstance(value, list) and isinstance(read, list):
        return len(read) == len(value) and all(map(_is_same, read, value))
    if isinstance(value, Decimal) and isinstance(read, Decimal) and read != value:
        # Programs print a float with up to 17 digits.
        is_float = len(value.as_tuple().digits) <= 17 and value.as_tuple().exponent != 0
        return value.is_nan() or (is_float and float(read) == float(value))
    return type(read) is type(value) and read == value
