"""Find the header among the first rows of a CSV file or a sheet, below any title."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

MAX_TITLE_ROWS = 30

Row = Sequence[str]

_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*")
_EVIDENCE_ROWS = 100
_YEARS = range(1800, 2200)
_PLAIN_COMMENT = re.compile(r"#(\s|#|$)")
# A date, a colour, a mail address and a URL. Above similar cells, these are data, not names.
_VALUES = [
    re.compile(pattern)
    for pattern in (
        r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?",
        r"#[0-9a-fA-F]{6}",
        r"\S+@\S+\.\w+",
        r"https?://\S+",
    )
]
# A cell that lacks one of these, while all the cells below have it, is likely a column name.
_TRAITS = [re.compile(pattern) for pattern in (r"\d", r"^[A-Z]", "@")]
_USUAL_NAME = re.compile(
    r"(.*[ _])?(id|name|date|type|code|status|category|city|country|e-?mail|description)", re.I
)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def filled(cells: Row) -> int:
    return len(list(filter(str.strip, cells)))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Rows of one cell, such as titles, count only if most are."""
    rows = [cells for cells in rows if not _has_hash(cells)] or rows
    widths = Counter(len(cells) for cells in rows if filled(cells))
    several = widths.total() - widths[1]
    if several > 1 and (several * 2 >= widths[1] or widths[1] <= MAX_TITLE_ROWS // 3):
        del widths[1]
    return max(widths, key=lambda width: (widths[width], width), default=1)


def header_place(rows: Sequence[Row]) -> int:
    """The first row with a value, unless the rows from there on are plainly a title."""
    first = next((n for n, cells in enumerate(rows) if filled(cells)), 0)
    rows = rows[: first + sum(1 for _ in takewhile(_has_hash, rows[first:])) + _EVIDENCE_ROWS]
    width, start = usual_width(rows), first
    while start + 1 < len(rows) and all(_is_comment(row, width) for row in rows[start : start + 2]):
        start += 1
    # A spreadsheet pads every row with delimiters, so it is the filled cells that count.
    used = max(map(filled, rows[start:]), default=0)
    for place, cells in enumerate(rows[start : start + MAX_TITLE_ROWS], start):
        is_full = filled(cells) * 2 > used or (filled(cells) == used - 1 > 0 and not cells[0])
        if is_full and len(cells) >= width:
            is_header = place == first or _is_title(rows[first:place], cells, rows[place + 1 :])
            return place if is_header else first
    return first


def _has_hash(cells: Row) -> bool:
    return bool(cells) and cells[0].startswith("#")


def _is_comment(cells: Row, width: int) -> bool:
    """A row such as `#ff0000,red`, which is as wide as the table, is no comment."""
    fits = len(cells) == width and filled(cells) >= min(width, 2)
    return _has_hash(cells) and (bool(_PLAIN_COMMENT.match(cells[0])) or not fits)


def _is_title(above: Sequence[Row], header: Row, body: Sequence[Row]) -> bool:
    if all(_is_comment(cells, len(header)) for cells in above):
        return True
    if is_data(header, body):
        # Above rows of numbers, a line that names too few columns is still their header.
        return all(filled(cells) <= 1 for cells in above) and not all(map(filled, above))
    if not all(map(filled, above)) or names_numbers(header, body):
        return True
    recurs = {cell for cells in (*above, *body) for cell in cells} & set(header) - {""}
    if recurs or any(filled(cells) > 1 for cells in above):
        return False
    # A word or two can be a header that names too few columns, unless the next row is plainly one.
    return len(" ".join(above[0]).split()) > 2 or _names_text_columns(header, body)


def _column(body: Sequence[Row], place: int) -> list[str]:
    return [row[place].strip() for row in body if place < len(row) and row[place].strip()]


def _names_text_columns(header: Row, body: Sequence[Row]) -> bool:
    """Whether it has a usual name for a column, or a cell unlike all those below it."""
    for place, name in enumerate(map(str.strip, header)):
        cells = _column(body, place)
        lacked = (trait for trait in _TRAITS if name and len(cells) > 1 and not trait.search(name))
        if _USUAL_NAME.fullmatch(name) or any(all(map(each.search, cells)) for each in lacked):
            return True
    return False


def _has_value_like_those_below(cells: Row, body: Sequence[Row]) -> bool:
    for place, cell in enumerate(cells):
        for pattern in (each for each in _VALUES if each.fullmatch(cell.strip())):
            below = _column(body, place)
            if sum(bool(pattern.fullmatch(each)) for each in below) * 2 >= len(below) > 0:
                return not _names_text_columns(cells, body)
    return False


def names_numbers(header: Row, body: Sequence[Row]) -> bool:
    """Whether it has a word above a column of numbers."""
    for place, name in enumerate(header):
        if name.strip() and not is_number(name) and name.strip() not in ("NA", "nan", "NaN"):
            cells = _column(body, place)
            if sum(map(is_number, cells)) * 2 > len(cells):
                return True
    return False


def is_data(cells: Row, body: Sequence[Row]) -> bool:
    """Whether a first row holds values like those below it, and so is no header.

    Years, and numbers that count the columns, are names.
    """
    body = body[:_EVIDENCE_ROWS]
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    if not cells or not cells[0].strip() or names_numbers(cells, body):
        return False
    if not numbers:
        return _has_value_like_those_below(cells, body)
    if not all(number.isdecimal() and len(number) < 5 for number in numbers):
        return True
    values = list(map(int, numbers))
    steps = {second - first for first, second in pairwise(values)}
    numbers_the_columns = steps <= {1} and values[0] <= 1 and len(values) > 2 * values[0]
    if numbers_the_columns and len(values) == 1 and len(cells) > 2:
        numbers_the_columns = False
    in_order = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return not (numbers_the_columns or (in_order and all(value in _YEARS for value in values)))
