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


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def filled(cells: Row) -> int:
    return len(list(filter(str.strip, cells)))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Rows of one cell, such as titles, count only if most are."""
    widths = Counter(len(cells) for cells in rows if filled(cells) and not _is_comment(cells))
    several = widths.total() - widths[1]
    if several > 1 and (several * 2 >= widths[1] or widths[1] <= MAX_TITLE_ROWS // 3):
        del widths[1]
    return max(widths, key=lambda width: (widths[width], width), default=1)


def header_place(rows: Sequence[Row]) -> int:
    """The first row with a value, unless the rows from there on are plainly a title."""
    first = next((n for n, cells in enumerate(rows) if filled(cells)), 0)
    rows = rows[: first + sum(1 for _ in takewhile(_is_comment, rows[first:])) + _EVIDENCE_ROWS]
    width, start = usual_width(rows), first
    while start + 1 < len(rows) and _is_comment(rows[start]) and _is_comment(rows[start + 1]):
        start += 1
    # A spreadsheet pads every row with delimiters, so it is the filled cells that count.
    used = max(map(filled, rows[start:]), default=0)
    for place, cells in enumerate(rows[start : start + MAX_TITLE_ROWS], start):
        is_full = filled(cells) * 2 > used or (filled(cells) == used - 1 > 0 and not cells[0])
        if is_full and len(cells) >= width:
            is_header = place == first or _is_title(rows[first:place], cells, rows[place + 1 :])
            return place if is_header else first
    return first


def _is_comment(cells: Row) -> bool:
    return bool(cells) and cells[0].startswith("#")


def _is_title(above: Sequence[Row], header: Row, body: Sequence[Row]) -> bool:
    if all(map(_is_comment, above)):
        return True
    if is_data(header, body):
        # Above rows of numbers, a line that names too few columns is still their header.
        return all(filled(cells) <= 1 for cells in above) and not all(map(filled, above))
    if not all(map(filled, above)) or _names_numbers(header, body):
        return True
    recurs = {cell for cells in (*above, *body) for cell in cells} & set(header) - {""}
    is_sentence = " " in above[0][0].strip() or len(header) > 2
    return is_sentence and not recurs and all(filled(cells) == 1 for cells in above)


def _names_numbers(header: Row, body: Sequence[Row]) -> bool:
    """Whether it has a word above a column of numbers."""
    for place, name in enumerate(header):
        if name.strip() and not is_number(name) and name.strip() not in ("NA", "nan", "NaN"):
            cells = [row[place] for row in body if place < len(row) and row[place].strip()]
            if sum(map(is_number, cells)) * 2 > len(cells):
                return True
    return False


def is_data(cells: Row, body: Sequence[Row]) -> bool:
    """Whether a first row holds numbers like those below it, and so is no header.

    Years, and numbers that count the columns, are names.
    """
    body = body[:_EVIDENCE_ROWS]
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    if not numbers or not cells[0].strip() or _names_numbers(cells, body):
        return False
    if not all(number.isdecimal() and len(number) < 5 for number in numbers):
        return True
    values = list(map(int, numbers))
    steps = {second - first for first, second in pairwise(values)}
    counts = steps <= {1} and values[0] <= 1 and len(values) > 2 * values[0]
    if counts and len(values) == 1 and len(cells) > 2:
        counts = False
    in_order = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return not (counts or (in_order and all(value in _YEARS for value in values)))
