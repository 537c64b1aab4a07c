"""What an .xlsx or .xlsm workbook holds besides values: formulas, charts, macros and the like."""

import hashlib
import posixpath
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from xml.etree import ElementTree

from nbgate.tables.errors import Unreadable

Address = tuple[int, int]
"""A row and a column, from 0."""

_DAMAGE = (ElementTree.ParseError, zipfile.BadZipFile, zlib.error, KeyError, ValueError)
_WORKBOOK = "xl/workbook.xml"
_FILES = {
    "chart": r"xl/charts/chart(Ex)?\d*\.xml",
    "picture": r"xl/media/.+",
    "pivot table": r"xl/pivotTables/[^/]+\.xml",
    "named table": r"xl/tables/[^/]+\.xml",
    "link to another workbook": r"xl/externalLinks/[^/]+\.xml",
    "embedded object": r"xl/(embeddings|ctrlProps)/[^/]+",
    "data connection": r"xl/connections\.xml",
}
_COMMENTS = re.compile(r"xl/comments(/comment)?\d*\.xml")
_ELEMENTS = {
    "dataValidation": "validation rule",
    "cfRule": "conditional format",
    "mergeCell": "merged range",
    "hyperlink": "hyperlink",
}
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
# A formula's end, with no result after it or with 0.
_NO_RESULT = re.compile(rb"(f>|<(\w+:)?f [^>]*/>)(</|<(\w+:)?v( ?/>|>0?<))")


@dataclass
class SheetParts:
    """The formulas of one sheet."""

    formulas: dict[Address, str] = field(default_factory=dict)
    """Empty for a cell that shares the formula of another."""
    uncalculated: set[Address] = field(default_factory=set)
    """The formulas whose result is not stored, as when openpyxl has saved them."""
    zeros: set[Address] = field(default_factory=set)
    """The formulas whose stored result is 0."""


@dataclass
class WorkbookParts:
    """The parts of one workbook."""

    sheets: dict[str, SheetParts] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    """How many charts and the like it has."""
    macros: str = ""
    """A digest of them, if it has any."""
    styles: int = 0
    """How many ways of formatting a cell it defines."""
    hidden: set[str] = field(default_factory=set)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise Unreadable("it is damaged") from None


@_parsing()
def parts_of(path: str) -> WorkbookParts | None:
    """None for a workbook of another format."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names, parts = archive.namelist(), WorkbookParts()
        if _WORKBOOK not in names:
            return None
        for noun, pattern in _FILES.items():
            parts.counts[noun] = sum(bool(re.fullmatch(pattern, name)) for name in names)
        for name in filter(_COMMENTS.fullmatch, names):
            parts.counts["comment"] += len(_tree(archive, name).findall(".//{*}comment"))
        if "xl/vbaProject.bin" in names:
            parts.macros = hashlib.sha256(archive.read("xl/vbaProject.bin")).hexdigest()
        if "xl/styles.xml" in names:
            parts.styles = len(_tree(archive, "xl/styles.xml").findall("{*}cellXfs/{*}xf"))
        book = _tree(archive, _WORKBOOK)
        defined = (each.get("name", "") for each in book.iterfind(".//{*}definedName"))
        parts.counts["named range"] = sum(not name.startswith("_xlnm.") for name in defined)
        is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        links = _tree(archive, "xl/_rels/workbook.xml.rels")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in book.iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            member = posixpath.normpath(posixpath.join("/xl", targets[link]))[1:]
            name = sheet.get("name", "")
            parts.sheets[name] = found = _sheet(archive, member, parts.counts)
            # XlsxWriter stores 0 for every result, and asks Excel to calculate them on opening.
            if is_stale and len(found.zeros) == len(found.formulas):
                found.uncalculated = found.zeros
            if sheet.get("state", "visible") != "visible":
                parts.hidden.add(name)
    return parts


@_parsing()
def uncalculated_formulas(path: str) -> dict[str, dict[Address, str]]:
    """The text of each formula that has no stored result, by sheet."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        # Parsing a sheet's XML takes several times as long as reading its values.
        if not any(_FORMULA.search(x) and _NO_RESULT.search(x) for x in map(archive.read, sheets)):
            return {}
    parts = parts_of(path) or WorkbookParts()
    return {
        name: {cell: f"={sheet.formulas[cell]}" for cell in sorted(sheet.uncalculated)}
        for name, sheet in parts.sheets.items()
    }


def _tree(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name))


def _sheet(archive: zipfile.ZipFile, member: str, counts: Counter[str]) -> SheetParts:
    sheet, row = SheetParts(), -1
    with archive.open(member) as file:
        for _, element in ElementTree.iterparse(file):
            tag = element.tag.rpartition("}")[2]
            if tag in _ELEMENTS:
                counts[_ELEMENTS[tag]] += 1
            elif tag == "row":
                row = int(element.get("r", row + 2)) - 1
                if element.find("*/{*}f") is not None:
                    _note_formulas(sheet, element, row)
                element.clear()
    return sheet


def _note_formulas(sheet: SheetParts, cells: ElementTree.Element, row: int) -> None:
    column = -1
    for cell in cells:
        found = _ADDRESS.fullmatch(cell.get("r", ""))
        column = _column(found[1]) if found else column + 1
        if (formula := cell.find("{*}f")) is not None:
            sheet.formulas[row, column] = formula.text or ""
            if not cell.findtext("{*}v") and cell.get("t") != "str":
                sheet.uncalculated.add((row, column))
            elif cell.findtext("{*}v") == "0":
                sheet.zeros.add((row, column))


def _column(letters: str) -> int:
    return sum(26**power * (ord(c) - ord("A") + 1) for power, c in enumerate(letters[::-1])) - 1
