"""A sheet is refused with a cause, or read. One in regular form has openpyxl's values."""

import io
import re
import warnings
import zipfile
from contextlib import nullcontext

import openpyxl

from nbgate.tables.errors import Unreadable
from nbgate.tables.workbook import Workbook, sheet_table
from nbgate.tables.workbook_parts import parts_of, uncalculated_formulas


def _text(place, text):
    return f'<c r="{place}" t="inlineStr"><is><t>{text}</t></is></c>'


SEEDS = [
    '<row r="B1"><c t=e><f/></c></row>',
    f'<row r="1">{_text("A1", "id")}{_text("B1", "name")}</row>'
    f'<row r="2"><c r="A2"><v>1</v></c>{_text("B2", "Ann")}</row>',
    '<row r="2"><c r="B2"><v>2.5</v></c><c r="C2"><f>B2*2</f><v></v></c></row>'
    '<row r="4"><c r="B4" t="b"><v>1</v></c><c r="C4"><f>B2+1</f><v>3.5</v></c></row>',
    '<row><c><v>9007199254740993</v></c><c t="e"><v>#N/A</v></c>'
    '<c><f t="shared" si="0"/></c></row>',
    '<row r="1"><c r="A1" s="1"><v>45000</v></c></row>'
    '<row r="2"><c r="A2" s="1"><v>1.5</v></c></row>',
]
WORDS = [*'<>/"0129ABZ.-e', "</row>", "<row>", "<c/>", "<f/>", "<v>1</v>", ' t="s"', "&amp;", "é"]
_SHEET = "xl/worksheets/sheet1.xml"
_XML = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
_CELL = (
    rb'<c r="[A-Z]\1"(?: t="inlineStr"><is><t>\w+</t></is>| t="b"><v>[01]</v>'
    rb"|>(?:<f>[\w*+]+</f>)?<v>(?:-?\d{1,9}(?:\.\d+)?)?</v>)</c>"
)
_REGULAR = re.compile(rb'(?:<row r="([1-9]\d?)">(?:' + _CELL + rb")*</row>)*")
_FAR = re.compile(rb'r="(?:[A-Za-z]{3}|[A-Za-z]*\d{4})')


def target(folder):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"].number_format = "yyyy-mm-dd"
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return nullcontext(lambda data: check(str(folder / "a.xlsx"), members, data))


def check(path, members, data):
    if _FAR.search(data):
        return False  # It would only be slow.
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (
            members | {_SHEET: _XML + data + b"</sheetData></worksheet>"}
        ).items():
            archive.writestr(name, content)
    try:
        book, formulas = Workbook(path), uncalculated_formulas(path).get("Sheet")
        grid = book.grid("Sheet", formulas)
        parts_of(path)
    except Unreadable:
        return False
    for exact in (True, False):
        list(sheet_table(grid, exact=exact).batches())
    places = re.findall(rb'<c r="([A-Z])(\d+)"', data)
    order = [(int(row), column) for column, row in places]
    if _REGULAR.fullmatch(data) and order == sorted(set(order)) and b"<v>0<" not in data:
        assert _cells(grid) == _cells(_by_openpyxl(path, False)) | _cells(_by_openpyxl(path, True))
    return True


def _by_openpyxl(path, data_only):
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(path, data_only=data_only).active.values


def _cells(rows):
    every = (((r, c), cell) for r, row in enumerate(rows) for c, cell in enumerate(row))
    return {place: cell for place, cell in every if cell is not None}
