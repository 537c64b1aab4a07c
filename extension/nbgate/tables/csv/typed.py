"""Give each column of a CSV file the type that keeps all its values, and say what was done."""

import os
import re
from dataclasses import dataclass

import duckdb

from nbgate.tables.csv import text_columns
from nbgate.tables.csv.file import CsvFile
from nbgate.tables.csv.spelling import (
    INTEGERS,
    NUMBERS,
    OTHER_TYPES,
    SAMPLE_ROWS,
    Notation,
    Shape,
    decimal_mark,
    is_ambiguous,
    is_usual,
    notation_of,
    number_of,
    shape_of,
    shapes_in,
    value_of,
)
from nbgate.tables.quoting import literal, quoted
from nbgate.tables.table import sql_names

CHECKED_BYTES = 512 * 2**20
CHECKED_ROWS = 1_000_000
"""Of a file that is larger than `CHECKED_BYTES`, these rows decide the types."""

_MAX_NAMES = 8
_MAX_DECIMAL = 38
_GAPS = "with NA and the like as NULL"
_TOTAL = re.compile(rb'[",;\t ]*((grand )?totals?|summe?|gesamt)[":]*[,;\t|]', re.IGNORECASE)


@dataclass(frozen=True)
class _Reading:
    """SQL for one column, and what follows its name in a note."""

    expression: str
    remark: str = ""


def typed_query(connection: duckdb.DuckDBPyConnection, file: CsvFile) -> tuple[str, list[str]]:
    """SQL for the file's rows, and remarks on whatever was not plain."""
    try:
        return _typed_query(connection, file)
    except duckdb.InvalidInputException:
        if not file.make_regular():
            raise
        return _typed_query(connection, file)


def _typed_query(connection: duckdb.DuckDBPyConnection, file: CsvFile) -> tuple[str, list[str]]:
    names = {f"c{n}": name for n, name in enumerate(sql_names(file.names))}
    is_large = os.path.getsize(file.path) > CHECKED_BYTES
    rows = f"{file.query} LIMIT {CHECKED_ROWS}" if is_large else file.query
    is_empty = f"coalesce({', '.join(names)}) IS NULL" if len(names) > 1 else "false"
    shapes, has_empty = _shapes(connection, rows, list(names), is_empty)
    mark = decimal_mark(shapes.values(), file.layout.delimiter)
    mark = "," if file.layout.has_decimal_commas else mark
    readings = {
        column: _reading(connection, rows, column, shape, mark, file.layout.delimiter)
        for column, shape in shapes.items()
    }
    words = [column for column, shape in shapes.items() if readings[column] == _Reading(column)]
    for column, (expression, remark) in text_columns.dates(connection, rows, words).items():
        readings[column] = _Reading(expression, remark)
        words.remove(column)
    has_gaps = any(_GAPS in reading.remark for reading in readings.values())
    said = [(column, reading.remark) for column, reading in readings.items() if reading.remark]
    said += text_columns.oddities(connection, rows, words, has_gaps=has_gaps)
    remarks = [*_about_file(file, has_empty), *_about_columns(said, names)]
    selected = {column: reading.expression for column, reading in readings.items()}
    if is_large:
        remarks.append(f"types from its first {CHECKED_ROWS:,} rows (`types`)")
        selected = {c: _guarded(c, names[c], selected[c], shapes[c]) for c in selected}
    columns = ", ".join(f"{selected[column]} AS {quoted(name)}" for column, name in names.items())
    where = f" WHERE NOT ({is_empty})" if has_empty or is_large else ""
    return f"SELECT {columns} FROM ({file.query}{where})", remarks


def _shapes(
    connection: duckdb.DuckDBPyConnection, rows: str, columns: list[str], is_empty: str
) -> tuple[dict[str, Shape], bool]:
    """The shape of each column, and whether any row `is_empty`.

    The first rows suggest a shape, and one quick pass confirms most. Only the others take longer.
    """
    early = shapes_in(connection, f"FROM ({rows}) LIMIT {SAMPLE_ROWS}", columns)
    shapes = dict(zip(columns, early, strict=True))
    typed = [column for column, shape in shapes.items() if Shape.TEXT not in shape]
    tests = [f"bool_or({is_empty})", *(f"bool_and({is_usual(c, shapes[c])})" for c in typed)]
    has_empty, *holds = connection.execute(f"SELECT {', '.join(tests)} FROM ({rows})").fetchall()[0]
    others = [column for column, hold in zip(typed, holds, strict=True) if hold is False]
    shapes.update(zip(others, shapes_in(connection, rows, others), strict=True))
    return shapes, bool(has_empty)


def _reading(
    connection: duckdb.DuckDBPyConnection,
    rows: str,
    column: str,
    shape: Shape,
    mark: str,
    delimiter: str,
) -> _Reading:
    value, gaps = value_of(column), _GAPS if Shape.GAP in shape else ""
    values = shape & ~Shape.GAP
    if not values or Shape.TEXT in shape:
        return _Reading(column)
    if values in OTHER_TYPES:
        return _Reading(f"{value}::{OTHER_TYPES[values]}", gaps)
    notation = notation_of(shape, mark, delimiter)
    if notation is None:
        return _Reading(column, _why_text(shape))
    if values in INTEGERS:
        return _Reading(f"coalesce(try_cast({column} AS BIGINT), {value}::BIGINT)", gaps)
    if shape & (Shape.LONG | Shape.WIDE):
        return _exactly(connection, rows, column)
    how = {
        Notation.COMMA: "with a decimal comma",
        Notation.GROUPED: "without separators of thousands",
    }.get(notation, "")
    # DuckDB would make a NaN of the word, and with it of every sum.
    number = f"nullif({number_of(column, notation)}, 'NaN')"
    return _Reading(number, ", ".join(filter(None, (how, gaps))))


def _why_text(shape: Shape) -> str:
    if is_ambiguous(shape):
        example = "1,234" if Shape.COMMA_OR_THOUSANDS in shape else "1.234"
        return (
            f"as text, since {example} can be a thousand and more, or a decimal "
            "(set `thousands` or `decimal_separator`)"
        )
    if shape in NUMBERS and Shape.COMMA in shape:
        return "as text, since it has both decimal points and decimal commas"
    if shape in NUMBERS:
        return "as text, since a number would lose its plus sign"
    if shape in Shape.ZONED | Shape.TIMESTAMP | Shape.DATE | Shape.GAP:
        return "as text, since only some of its times have a time zone"
    return "as text, since its values are of several kinds"


def _exactly(connection: duckdb.DuckDBPyConnection, rows: str, column: str) -> _Reading:
    """For numbers with more digits than a DOUBLE keeps."""
    value = value_of(column)
    whole, places, is_plain = connection.execute(
        "SELECT max(length(ltrim(split_part(v, '.', 1), '+-'))), "
        "max(length(split_part(v, '.', 2))), bool_and(regexp_full_match(v, '[-+.0-9]+')) "
        f"FROM (SELECT {value} AS v FROM ({rows}))"
    ).fetchall()[0]
    if not is_plain or whole + places > _MAX_DECIMAL:
        return _Reading(column, "as text, since no type of number keeps all its digits")
    kind = f"DECIMAL({_MAX_DECIMAL}, {places})"
    return _Reading(f"{value}::{kind}", f"as {kind}, which keeps all its digits")


def _guarded(column: str, name: str, expression: str, shape: Shape) -> str:
    """A cast would round or cut a value that is unlike those which were checked."""
    if expression == column:
        return column
    fits = shape | Shape.GAP | (Shape.WHOLE | Shape.NEGATIVE if shape in NUMBERS else 0)
    why = literal(
        f"{name} has a value unlike those in the first {CHECKED_ROWS:,} rows. "
        "Give `types` to read_csv. The value is: "
    )
    is_odd = f"{Shape.TEXT not in shape} AND ({shape_of(column)}) & ~{int(fits)} <> 0"
    return f"CASE WHEN {is_odd} THEN error({why} || {column}) ELSE {expression} END"


def _about_file(file: CsvFile, has_empty_rows: bool) -> list[str]:
    layout = file.layout
    guessed = ", by a guess" if layout.encoding.guessed else ""
    with open(file.path, "rb") as content:
        content.seek(max(content.seek(0, os.SEEK_END) - 8192, 0))
        last = content.read().rstrip(b"\r\n\t ,;").rpartition(b"\n")[2]
    is_split = len(file.names) > 1 and layout.delimiter not in ",\t"
    has_others = any(mark in row[0] for row in layout.head for mark in ";|\t")
    remarks = {
        f"as {layout.encoding.name}{guessed} (`encoding`)": layout.encoding.codec != "utf-8",
        f"split at {layout.delimiter!r} (`delim`)": is_split,
        "as one column, like its first line (`delim`)": len(file.names) == 1 and has_others,
        f"from line {len(layout.title) + 1} on (`skip`)": layout.title,
        "with no header, since its first row holds numbers (`header`)": not layout.has_header,
        "without the space after each delimiter": layout.spaced,
        "empty rows left out": has_empty_rows,
        "its last row kept, though it looks like a total": _TOTAL.match(last),
    }
    return [*(remark for remark, holds in remarks.items() if holds), *file.notes]


def _about_columns(said: list[tuple[str, str]], names: dict[str, str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for column, remark in said:
        groups.setdefault(remark, []).append(names[column])
    return [
        f"{', '.join(each[:_MAX_NAMES])}{' and more' if each[_MAX_NAMES:] else ''} {remark}"
        for remark, each in groups.items()
    ][: 2 * _MAX_NAMES]
