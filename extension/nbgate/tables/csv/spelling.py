"""Tell what a column of text spells: numbers in some notation, dates, flags, or just text."""

import re
from collections.abc import Iterable, Sequence
from enum import IntFlag, StrEnum, auto
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from nbgate.tables.quoting import literal

if TYPE_CHECKING:
    import duckdb

MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "\\N")
NOT_A_NUMBER = ("NaN", "nan")
SAMPLE_ROWS = 2_000


class Shape(IntFlag):
    """The ways in which a cell can be spelt. A column's shape is the union of its cells'."""

    WHOLE = auto()
    NEGATIVE = auto()
    PLUS = auto()
    """As in +49, which can be a telephone code."""
    WIDE = auto()
    """An integer of 64 bits that a float would round."""
    POINT_OR_THOUSANDS = auto()
    """As in 1.200."""
    LONG = auto()
    """It has more digits than a float keeps."""
    POINT = auto()
    GAP = auto()
    """A word such as NA."""
    COMMA_OR_THOUSANDS = auto()
    """As in 1,200."""
    SPACED = auto()
    """As in 1 200."""
    COMMA = auto()
    GROUPED = auto()
    """As in 1,200.5."""
    DATE = auto()
    TIMESTAMP = auto()
    ZONED = auto()
    TIME = auto()
    FLAG = auto()
    TEXT = auto()


class Notation(StrEnum):
    """How a column writes its numbers."""

    PLAIN = "plain"
    GROUPED = "grouped"
    """With a decimal point, and separators of thousands."""
    COMMA = "comma"


INTEGERS = Shape.WHOLE | Shape.NEGATIVE | Shape.PLUS | Shape.WIDE
_EITHER = Shape.POINT_OR_THOUSANDS | Shape.COMMA_OR_THOUSANDS
_SHARED = INTEGERS | _EITHER | Shape.SPACED | Shape.GAP
_POINTS = Shape.POINT | Shape.GROUPED | Shape.LONG
NUMBERS = _SHARED | _POINTS | Shape.COMMA
OTHER_TYPES = {
    Shape.DATE: "DATE",
    Shape.TIMESTAMP: "TIMESTAMP",
    Shape.DATE | Shape.TIMESTAMP: "TIMESTAMP",
    Shape.ZONED: "TIMESTAMPTZ",
    Shape.TIME: "TIME",
    Shape.FLAG: "BOOLEAN",
}
"""The type of a column of each shape that is neither numbers nor text."""

_SPACE = "[ \u00a0\u202f'\u2019]"
_DIGITS, _LEAD, _POWER = r"(0|[1-9]\d*)", r"[-+]?[1-9]\d{0,2}", r"([eE][-+]?[012]?\d?\d)?"
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
# The first that matches counts. 007 matches none: it does not survive being read as a number.
_PATTERNS = {
    Shape.WHOLE: r"0|[1-9]\d{0,14}",
    Shape.POINT_OR_THOUSANDS: rf"{_LEAD}\.\d{{3}}",
    Shape.NEGATIVE: r"-(0|[1-9]\d{0,14})",
    Shape.PLUS: r"\+(0|[1-9]\d{0,14})",
    Shape.WIDE: r"[-+]?[1-9]\d{15,17}",
    Shape.LONG: r"[-+]?([1-9]\d{13,}(\.\d*)?|(0\.0*[1-9]|[1-9]\d*\.)\d{17,}|[1-9]\d{7,}\.\d{10,})",
    Shape.POINT: rf"[-+]?(({_DIGITS}(\.\d*)?|\.\d+){_POWER}|(?i:inf|infinity))",
    Shape.COMMA_OR_THOUSANDS: rf"{_LEAD},\d{{3}}",
    Shape.SPACED: rf"{_LEAD}({_SPACE}\d{{3}}){{1,4}}",
    Shape.COMMA: (
        rf"[-+]?(0|[1-9]\d{{0,12}}),\d+{_POWER}|{_LEAD}((\.|{_SPACE})\d{{3}}){{1,4}}(,\d+)?"
    ),
    Shape.GROUPED: rf"{_LEAD}((,|{_SPACE})\d{{3}}){{1,4}}(\.\d+)?",
    Shape.FLAG: "(?i)true|false",
}
_CASTS = {
    Shape.DATE: (_DAY, "DATE"),
    Shape.TIMESTAMP: (rf"{_DAY}[ T]{_CLOCK}", "TIMESTAMP"),
    Shape.ZONED: (rf"{_DAY}[ T]{_CLOCK}(Z| UTC|[-+]\d\d(:?\d\d)?)", "TIMESTAMPTZ"),
    Shape.TIME: (r"\d\d:\d\d:\d\d(\.\d{1,6})?", "TIME"),
}
_GAPS = "|".join(map(re.escape, ("", *MISSING_WORDS, *NOT_A_NUMBER)))


def is_gap(text: str) -> str:
    """SQL for whether a text stands for a missing value.

    Not with a list: DuckDB makes a join of a long one, and a join loses the order of the rows.
    """
    return f"regexp_full_match({text}, {literal(_GAPS)})"


def _trimmed(column: str) -> str:
    """SQL for a cell without surrounding spaces, and with an ASCII minus sign."""
    return f"replace(trim({column}), '\u2212', '-')"


def value_of(column: str) -> str:
    """SQL for a cell without spaces around it, or NULL if it stands for a missing value."""
    text = _trimmed(column)
    return f"(CASE WHEN NOT {is_gap(text)} THEN {text} END)"


def number_of(column: str, notation: Notation) -> str:
    """SQL for a cell as a DOUBLE. It is NULL if the cell is no number."""
    number = f"try_cast({plain_number(column, notation)} AS DOUBLE)"
    return (
        f"coalesce(try_cast({column} AS DOUBLE), {number})"
        if notation is Notation.PLAIN
        else number
    )


def plain_number(column: str, notation: Notation) -> str:
    """SQL for a cell's text, with a decimal point and no separators of thousands."""
    value = value_of(column)
    if notation is Notation.PLAIN:
        return value
    marks = "\\." if notation is Notation.COMMA else ","
    return f"replace(regexp_replace({value}, {literal(f'{marks}|{_SPACE}')}, '', 'g'), ',', '.')"


def shape_of(column: str) -> str:
    """SQL for one cell's `Shape`."""

    def cases(text: str, shapes: Iterable[Shape]) -> str:
        return " ".join(
            f"WHEN regexp_full_match({text}, {literal(_PATTERNS[shape])}) THEN {shape.value}"
            for shape in shapes
        )

    def casts(text: str) -> str:
        return " ".join(
            f"WHEN regexp_full_match({text}, {literal(pattern)}) THEN "
            f"if(try_cast({text} AS {kind}) IS NULL, {Shape.TEXT.value}, {shape.value})"
            for shape, (pattern, kind) in _CASTS.items()
        )

    # Most cells have nothing to trim, and trimming costs more than matching.
    tidy = _trimmed(column)
    return (
        f"CASE WHEN {column} IS NULL THEN 0 {cases(column, list(_PATTERNS)[:7])} {casts(column)} "
        f"WHEN {is_gap(tidy)} THEN {Shape.GAP.value} {cases(tidy, _PATTERNS)} "
        f"{casts(tidy)} ELSE {Shape.TEXT.value} END"
    )


def is_usual(column: str, shape: Shape) -> str:
    """SQL for a quick test of a cell. If it holds, the cell fits the type of that shape."""
    plain = INTEGERS | Shape.POINT | Shape.POINT_OR_THOUSANDS | Shape.GAP
    if Shape.POINT in shape and shape in plain:
        pattern = r"-?((0|[1-9]\d{0,6})(\.\d{1,16})?|0\.0*[1-9]\d{0,16})(e[-+]\d\d)?"
    elif shape & Shape.WHOLE and shape in Shape.WHOLE | Shape.NEGATIVE | Shape.GAP:
        pattern = r"-?(0|[1-9]\d{0,14})"
    elif shape in _CASTS:
        pattern, kind = _CASTS[shape]
        is_valid = f"try_cast({column} AS {kind}) IS NOT NULL"
        return f"{column} IS NULL OR regexp_full_match({column}, {literal(pattern)}) AND {is_valid}"
    else:
        return f"{column} IS NULL"
    gaps = f"|{_GAPS}" if Shape.GAP in shape else ""
    return f"regexp_full_match({column}, {literal(pattern + gaps)})"


def shapes_in(
    connection: "duckdb.DuckDBPyConnection", rows: str, columns: Sequence[str]
) -> list[Shape]:
    """The shape of each of these columns of the query `rows`."""
    if not columns:
        return []
    # One expression for all the columns, since DuckDB takes long to plan each.
    cells = f"SELECT unnest(range({len(columns)})) n, unnest([{', '.join(columns)}]) cell"
    query = f"SELECT n, bit_or({shape_of('cell')}) FROM ({cells} FROM ({rows})) GROUP BY n"
    found = dict(connection.execute(query).fetchall())
    return [Shape(found.get(n, 0)) for n in range(len(columns))]


def is_ambiguous(shape: Shape) -> bool:
    """Whether only the rest of the file can tell a decimal mark from a separator of thousands."""
    return bool(shape & _EITHER) and shape in _SHARED


def decimal_mark(shapes: Iterable[Shape], delimiter: str) -> str:
    """The mark that a file's other numbers have: `.`, `,`, or empty if they do not tell."""
    seen = reduce(or_, (shape for shape in shapes if shape in NUMBERS), Shape(0))
    if seen & Shape.COMMA:
        return "" if seen & Shape.GROUPED else ","
    return "." if seen & (Shape.GROUPED if delimiter == "\t" else _POINTS) else ""


def notation_of(shape: Shape, mark: str, delimiter: str) -> Notation | None:
    """None if the column is not numbers, or if they can be read in two ways."""
    if shape not in NUMBERS or (
        shape & Shape.PLUS and shape in Shape.PLUS | Shape.WHOLE | Shape.GAP
    ):
        return None
    if shape & Shape.COMMA:
        return None if shape & _POINTS else Notation.COMMA
    if is_ambiguous(shape):
        if mark == ",":
            return Notation.COMMA
        if not mark and (shape & Shape.COMMA_OR_THOUSANDS or delimiter == ";"):
            return None
    is_grouped = shape & (Shape.GROUPED | Shape.COMMA_OR_THOUSANDS | Shape.SPACED)
    return Notation.GROUPED if is_grouped else Notation.PLAIN
