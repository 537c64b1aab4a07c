"""Give each column of a CSV file the type that keeps all its values, and say what was done."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from nbgate.tables.csv import declared, text_columns
from nbgate.tables.csv.file import CsvFile
from nbgate.tables.csv.options import NO_TYPING, Typing
from nbgate.tables.csv.parts import CsvPart, column_names, text_query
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
from nbgate.tables.errors import Unreadable
from nbgate.tables.long_numbers import DIGITS, exact_type
from nbgate.tables.quoting import literal, quoted
from nbgate.tables.remarks import about_columns, about_last_row, skipped, some

CHECKED_BYTES = 512 * 2**20
CHECKED_ROWS = 1_000_000
"""Of a file that is larger than `CHECKED_BYTES`, these rows decide the types."""

_MAX_REMARKS = 16
_GAPS = "with NA and the like as NULL"


@dataclass(frozen=True)
class _Reading:
    """SQL for one column, and what follows its name in a note."""

    expression: str
    remark: str = ""


def typed_query(
    connection: duckdb.DuckDBPyConnection, parts: Sequence[CsvPart], typing: Typing = NO_TYPING
) -> tuple[str, list[str]]:
    """SQL for the rows of files with one delimiter, and remarks on whatever was not plain."""
    try:
        return _typed_query(connection, parts, typing)
    except duckdb.InvalidInputException:
        if not sum(_normalize_if_needed(connection, part) for part in parts):
            raise
        return _typed_query(connection, parts, typing)


def _normalize_if_needed(connection: duckdb.DuckDBPyConnection, part: CsvPart) -> bool:
    """Make it regular if DuckDB cannot split it. Returns whether that was done."""
    try:
        connection.execute(f"SELECT count(COLUMNS(*)) FROM ({part.file.query})").fetchall()
    except duckdb.InvalidInputException:
        try:
            return part.file.make_regular()
        except Unreadable as why:
            raise Unreadable(f"in {part.name}, {why}" if part.name else str(why)) from None
    return False


def _typed_query(
    connection: duckdb.DuckDBPyConnection, parts: Sequence[CsvPart], typing: Typing
) -> tuple[str, list[str]]:
    names = {f"c{n}": name for n, name in enumerate(column_names(parts))}
    cells = text_query(parts, list(names.values()), typing.nulls)
    delimiter = parts[0].file.layout.delimiter
    is_large = any(os.path.getsize(part.file.path) > CHECKED_BYTES for part in parts)
    rows = f"FROM ({cells}) LIMIT {CHECKED_ROWS}" if is_large else cells
    shapes, has_empty, padded = _shapes(connection, rows, list(names))
    mark = decimal_mark(shapes.values(), delimiter)
    mark = "," if any(part.file.layout.has_decimal_commas for part in parts) else mark
    mark = typing.decimal_mark or mark
    kinds = declared.declared_types(typing, names)
    dated = declared.formatted(connection, rows, [c for c in names if c not in kinds], typing)
    free = {c: shape for c, shape in shapes.items() if c not in kinds and c not in dated}
    selected, column_remarks = _inferred(connection, rows, free, padded, mark, delimiter)
    remarks = _about_parts(parts)
    if has_empty:
        remarks.append("empty rows left out")
    remarks += about_columns((names[column], remark) for column, remark in column_remarks)
    if is_large and free:
        remarks.append(f"types from its first {CHECKED_ROWS:,} rows (`types`)")
        selected = {c: _guarded(c, names[c], selected[c], shapes[c]) for c in selected}
    conversions = [declared.Conversion(c, "date of that format", sql) for c, sql in dated.items()]
    for column, kind in kinds.items():
        if kind != "VARCHAR":
            spelt = shapes[column], notation_of(shapes[column], mark, delimiter)
            conversions.append(declared.conversion(connection, rows, column, kind, typing, spelt))
    selected |= {each.column: each.checked(names[each.column]) for each in conversions}
    tests = ["NOT is_empty"] if has_empty or is_large else []
    if typing.skips_errors and conversions:
        fails = " OR ".join(each.fails for each in conversions)
        [(count,)] = connection.execute(f"SELECT count(*) FROM ({cells}) WHERE {fails}").fetchall()
        if count:
            remarks.append(f"rows with a value that does not fit its type left out: {count:,}")
            tests.append(f"NOT ({fails})")
    columns = ", ".join(f"{selected.get(c, c)} AS {quoted(name)}" for c, name in names.items())
    where = f" WHERE {' AND '.join(tests)}" if tests else ""
    return f"SELECT {columns} FROM ({cells}){where}", remarks


def _inferred(
    connection: duckdb.DuckDBPyConnection,
    rows: str,
    shapes: dict[str, Shape],
    padded: list[str],
    mark: str,
    delimiter: str,
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """SQL for each of the columns in `shapes`, and each remark after the column it is about."""
    readings = {
        column: _reading(connection, rows, column, shape, mark, delimiter)
        for column, shape in shapes.items()
    }
    notations = {c: notation_of(shapes[c], mark, delimiter) for c in padded if c in shapes}
    readings |= _codes(connection, rows, {c: n for c, n in notations.items() if n})
    words = [column for column in shapes if readings[column] == _Reading(column)]
    for column, (expression, remark) in text_columns.dates(connection, rows, words).items():
        readings[column] = _Reading(expression, remark)
        words.remove(column)
    has_gaps = any(_GAPS in reading.remark for reading in readings.values())
    column_remarks = [
        (column, reading.remark) for column, reading in readings.items() if reading.remark
    ]
    column_remarks += text_columns.oddities(connection, rows, words, has_gaps=has_gaps)
    return {column: reading.expression for column, reading in readings.items()}, column_remarks


def _shapes(
    connection: duckdb.DuckDBPyConnection, rows: str, columns: list[str]
) -> tuple[dict[str, Shape], bool, list[str]]:
    """Each column's shape, whether any row is empty, and the columns with numbers like 1.50.

    The first rows suggest a shape, and one quick pass confirms most. Only the others take longer.
    """
    early = shapes_in(connection, f"FROM ({rows}) LIMIT {SAMPLE_ROWS}", columns)
    shapes = dict(zip(columns, early, strict=True))
    typed = [column for column, shape in shapes.items() if Shape.TEXT not in shape]
    tests = ", ".join(f"[bool_and({is_usual(c, shapes[c])}), {_is_padded(c)}]" for c in typed)
    query = f"SELECT bool_or(is_empty), {tests} FROM ({rows})"
    has_empty, *found = connection.execute(query).fetchall()[0]
    holds = [hold for hold, _ in found]
    padded = [column for column, (_, is_padded) in zip(typed, found, strict=True) if is_padded]
    others = [column for column, hold in zip(typed, holds, strict=True) if hold is False]
    shapes.update(zip(others, shapes_in(connection, rows, others), strict=True))
    return shapes, bool(has_empty), padded


def _is_padded(column: str) -> str:
    """An aggregate: whether some fractions end in a needless 0, and not all are equally long."""
    ends = f"suffix({column}, '0') OR suffix({column}, ' ')"
    has_zero = rf"bool_or(CASE WHEN {ends} THEN regexp_matches({column}, '[.,]\d+0 *$') END)"
    mark = f"nullif(greatest(instr({column}, '.'), instr({column}, ',')), 0)"
    places = f"length({column}) - {mark}"
    return f"{has_zero} AND (min({places}) < max({places}) OR bool_or(suffix({column}, ' ')))"


def _codes(
    connection: duckdb.DuckDBPyConnection, rows: str, notations: dict[str, Notation]
) -> dict[str, _Reading]:
    """Keep as text each column with both 250.1 and 250.10, which can be different codes."""
    if not notations:
        return {}
    columns = list(notations)
    marks = [literal("," if each is Notation.COMMA else ".") for each in notations.values()]
    cells = (
        f"SELECT DISTINCT unnest(range({len(columns)})) n, unnest([{', '.join(marks)}]) mark, "
        f"unnest([{', '.join(columns)}]) cell FROM ({rows})"
    )
    pairs = (
        f"SELECT n, [min(v), max(v)] pair FROM (SELECT *, trim(cell) v FROM ({cells})) "
        "WHERE regexp_full_match(split_part(v, mark, 2), '[0-9]+') "
        "GROUP BY n, rtrim(v, '0') HAVING min(v) <> max(v)"
    )
    found = connection.execute(f"SELECT n, min(pair) FROM ({pairs}) GROUP BY n").fetchall()
    why = "as text, since {} and {} can be different codes (a cast makes them one number)"
    return {columns[n]: _Reading(columns[n], why.format(*pair)) for n, pair in found}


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
        return _exact_reading(connection, rows, column)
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


def _exact_reading(connection: duckdb.DuckDBPyConnection, rows: str, column: str) -> _Reading:
    """For numbers with more digits than a DOUBLE keeps."""
    value = value_of(column)
    query = f"SELECT {DIGITS} FROM (SELECT {value} AS v FROM ({rows}))"
    kind, remark = exact_type(*connection.execute(query).fetchall()[0])
    return _Reading(column if kind == "VARCHAR" else f"{value}::{kind}", remark)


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


def _about_parts(parts: Sequence[CsvPart]) -> list[str]:
    """A remark that is not about all the files names those that it is about."""
    about: dict[str, list[str]] = {}
    for part in parts:
        for remark in _about_file(part.file):
            about.setdefault(remark, []).append(part.name)
    return [
        remark if len(names) == len(parts) else f"in {some(names)}, {remark}"
        for remark, names in about.items()
    ][:_MAX_REMARKS]


def _about_file(file: CsvFile) -> list[str]:
    layout, given = file.layout, file.dialect
    guessed = ", by a guess" if layout.encoding.guessed else ""
    with open(file.path, "rb") as content:
        content.seek(max(content.seek(0, os.SEEK_END) - 8192, 0))
        last = content.read().rstrip(b"\r\n\t ,;").rpartition(b"\n")[2]
    is_split = len(file.names) > 1 and layout.delimiter not in ",\t" and not given.delimiter
    has_others = any(mark in row[0] for row in layout.head for mark in ";|\t")
    remarks = {
        f"as {layout.encoding.name}{guessed} (`encoding`)": layout.encoding.codec != "utf-8"
        and not given.encoding,
        f"split at {layout.delimiter!r} (`delim`)": is_split,
        "as one column, like its first line (`delim`)": len(file.names) == 1 and has_others,
        f"from line {len(layout.title) + 1} on{skipped(layout.title)} (`skip`)": layout.title
        and given.skip is None,
        "with no header, since its first row holds values (`header`)": not layout.has_header
        and given.header is None,
        "without the space after each delimiter": layout.spaced,
    }
    column_remarks = [remark for remark, holds in remarks.items() if holds]
    return [*column_remarks, *about_last_row(last.decode("latin-1")), *file.notes]
