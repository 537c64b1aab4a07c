"""The first rows of a result, as text and as JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from nbgate.tools.sql import job
from nbgate.tools.sql.engines.columns import REFUSED
from nbgate.tools.sql.job import Head, Rows

_HEAD_CHARACTERS = 100_000
# Rows are turned into Python objects a few at a time, since one can hold megabytes.
_AT_ONCE = 10


def head_of(table: pa.Table, types: Sequence[str], cut: bool, with_cells: bool) -> Head:
    narrow = table.select(range(min(table.num_columns, job.HEAD_COLUMNS)))
    cells, size = [], 0
    for row in _rows(narrow[: job.HEAD_ROWS if with_cells else 0]):
        cells.append(tuple(None if value is None else _text(value) for value in row))
        size += sum(len(cell or "") for cell in cells[-1])
        if size > _HEAD_CHARACTERS:
            break
    return Head(
        columns=tuple(map(_text, narrow.column_names)),
        types=tuple(map(_text, types[: narrow.num_columns])),
        cells=tuple(cells),
        width=table.num_columns,
        rows=table.num_rows,
        cut=cut,
    )


def as_json(table: pa.Table, types: Sequence[str], cut: bool) -> Rows:
    rows, size = [], 0
    for values in _rows(table[: job.MAX_JSON_ROWS]):
        row = list(map(_plain, values))
        size += len(json.dumps(row))
        if size > job.MAX_JSON_BYTES:
            break
        rows.append(row)
    return Rows(
        columns=tuple(table.column_names),
        types=tuple(types),
        rows=rows,
        row_count=table.num_rows,
        truncated=cut or len(rows) < table.num_rows,
    )


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for start in range(0, table.num_rows, _AT_ONCE):
        part = table[start : start + _AT_ONCE]
        yield from zip(*([_value(cell) for cell in column] for column in part.columns), strict=True)


def _value(cell: pa.Scalar) -> object:
    with suppress(*REFUSED):
        return cell.as_py()
    # Python's own times have no nanoseconds.
    if getattr(cell.type, "unit", None) == "ns":
        with suppress(*REFUSED):
            return cell.cast(pa.string()).as_py().replace(" ", "T")
    return "(out of range)"


def _plain(value: object) -> Any:
    """What JSON has no type for becomes text, with all its digits."""
    if isinstance(value, pa.MonthDayNano):
        rest = timedelta(value.days, microseconds=value.nanoseconds // 1000)
        return f"{value.months} month(s), {rest}" if value.months else str(rest)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    is_json = isinstance(value, str | int | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_json else str(value)


def _text(value: object) -> str:
    plain = _plain(value[: job.MAX_CELL] if isinstance(value, bytes) else value)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return text if len(text) <= job.MAX_CELL else text[: job.MAX_CELL] + "…"
