"""The values of Excel and OpenDocument workbooks, sheet by sheet."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

from nbgate.tables.cells import mixed_column, text_of, type_for
from nbgate.tables.errors import Unreadable
from nbgate.tables.header import header_place, is_data
from nbgate.tables.remarks import some
from nbgate.tables.table import Table

Grid = list[list[Any]]
"""A sheet's cells from A1 on, in rows of equal length. An empty cell is None."""

_SAMPLE_ROWS = 1_000
_EXACT = 2**53
_DAMAGED = "a sheet is damaged"
_TOO_WIDE = "a sheet spans too many cells. Look for a stray value far from its table"


class Workbook:
    """An open workbook. Its format is told from its content."""

    def __init__(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                self._book = CalamineWorkbook.from_filelike(file)
        except PasswordError:
            raise Unreadable("it is protected by a password") from None
        except CalamineError:
            raise Unreadable("it is damaged, protected by a password, or no workbook") from None
        found = self._book.sheets_metadata
        self.sheets = [sheet.name for sheet in found if sheet.typ == SheetTypeEnum.WorkSheet]

    def grid(self, sheet: str, instead: Mapping[tuple[int, int], object] | None = None) -> Grid:
        """`instead` has values for some cells, by row and column from 0."""
        try:
            cells = self._book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True, empty_as_none=True
            )
        except CalamineError as error:
            raise Unreadable(_TOO_WIDE if "Cell limit" in str(error) else _DAMAGED) from None
        rows: Grid = [row if row.count(None) == len(row) else [*map(_value, row)] for row in cells]
        if instead:
            width = max(max(column for _, column in instead) + 1, len(rows[0]) if rows else 0)
            rows += [[] for _ in range(len(rows), max(row for row, _ in instead) + 1)]
            rows = [row + [None] * (width - len(row)) for row in rows]
            for (row, column), value in instead.items():
                rows[row][column] = value
        return rows


def _value(cell: object) -> object:
    """A sheet stores every number as a float."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= _EXACT:
        return int(cell)
    if isinstance(cell, CellError):
        return cell.value
    return None if cell == "" else cell


def sheet_table(grid: Grid, *, exact: bool, find_header: bool = True) -> Table:
    """The table on a sheet, without empty rows and columns. `exact` is as for `mixed_column`."""
    used = [n for n, cells in enumerate(zip(*grid, strict=True)) if cells.count(None) < len(cells)]
    rows = [[row[n] for n in used] for row in grid] if used else []
    texts = [["" if v is None else text_of(v) for v in row] for row in rows[:_SAMPLE_ROWS]]
    place = header_place(texts) if find_header else 0
    has_header = find_header and bool(rows) and not is_data(texts[place], texts[place + 1 :])
    body = [row for row in rows[place + has_header :] if row.count(None) < len(row)]
    names = texts[place] if has_header else list(map(_letters, used))
    columns = [_column(cells, exact) for cells in zip(*body, strict=True)]
    arrays = columns or [pa.array([], pa.string())] * len(names)
    table = Table.of(pa.Table.from_arrays(arrays, names))
    table.has_header = has_header
    table.mixed = {
        place
        for place, cells in enumerate(zip(*body, strict=True))
        if columns[place].type == pa.string() and set(map(type, cells)) - {str, type(None)}
    }
    table.title = ["\t".join(row).strip() for row in texts[:place]]
    return table


def _column(cells: Sequence[Any], exact: bool) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {int, float}:
        kinds = {float}
    elif kinds == {date, datetime}:
        kinds = {datetime}
        cells = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
    kind = type_for(kinds)
    return mixed_column(cells, exact=exact) if kind is None else pa.array(cells, kind)


def about_formulas(cells: Sequence[tuple[int, int]]) -> str:
    """A remark on the formulas in these cells, which have no stored result."""
    named = some([f"{_letters(column)}{row + 1}" for row, column in cells])
    return f"the formulas in {named} as text, since no spreadsheet program has stored their results"


def _letters(column: int) -> str:
    lead, last = divmod(column, 26)
    return (_letters(lead - 1) if lead else "") + chr(ord("A") + last)
