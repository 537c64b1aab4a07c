"""Find out from a CSV file's start how it was saved: encoding, delimiter, and where it begins."""

import csv
import gzip
import io
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import BinaryIO, cast

from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.encodings import Encoding, detect_encoding

_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 1_000
_MAX_TITLE_ROWS = 30
_CHUNK = 2**20
# Bytes outside ASCII that first come later are taken for UTF-8. DuckDB fails if they are not.
_SEARCHED_CHUNKS = 256
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_TOTAL = re.compile(rb'[",;\t ]*((grand )?totals?|summe?|gesamt)[":]*[,;\t|]', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+")


@dataclass(frozen=True)
class CsvLayout:
    """How a CSV file was saved."""

    path: str
    """The file itself, or a copy of it in UTF-8."""
    encoding: Encoding
    delimiter: str
    skip: int
    """The lines above the header."""
    ragged: bool = False
    """Whether some rows have fewer cells than the header."""
    gaps: bool = False
    """Whether some rows hold nothing but delimiters."""
    spaced: bool = False
    """Whether a space follows each delimiter of the header."""


def layout_of(path: str) -> CsvLayout:
    """Raises `Binary` if it is not text."""
    encoding = _encoding(path)
    if encoding.codec != "utf-8":
        path = _as_utf8(path, encoding)
    with io.TextIOWrapper(_open(path), "utf-8-sig", "replace", newline="") as file:
        lines = file.readlines(_SAMPLE_CHARACTERS)
    sample = "".join(lines)
    declared = _DECLARED.match(sample)
    tables = {d: _rows(sample, d) for d in (declared[1] if declared else _DELIMITERS)}
    delimiter = max(tables, key=lambda d: (*_evenness(tables[d]), d == ","))
    width, rows = _width(tables[delimiter]), tables[delimiter]
    ends = {lines[before - 1].endswith("\r\n") for before, _ in rows[1:]}
    if len(ends) > 1:
        path = _as_utf8(path, Encoding(), newline=None)
    if width == 1 or (delimiter == "," and _is_one_column(rows)):
        return CsvLayout(path, encoding, ";" if width > 1 else delimiter, 0)
    start = _header(rows, width)
    body = [cells for _, cells in rows[start:] if cells]
    ragged = any(len(cells) < len(rows[start][1]) for cells in body)
    gaps = any(not _filled(cells) for cells in body)
    spaced = all(cell.startswith(" ") for cell in rows[start][1][1:] or [""])
    return CsvLayout(path, encoding, delimiter, rows[start][0], ragged, gaps, spaced)


def _open(path: str) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb"))


def _encoding(path: str) -> Encoding:
    with _open(path) as file:
        chunk = file.read(_CHUNK)
        require_text(chunk[:HEAD_BYTES])
        before = b""
        for _ in range(_SEARCHED_CHUNKS):
            if not chunk.isascii():
                return detect_encoding(before + chunk + file.read(_CHUNK))
            before, chunk = chunk[-1:], file.read(_CHUNK)
    return Encoding()


def has_quotes(layout: CsvLayout) -> bool:
    with _open(layout.path) as file:
        return any(b'"' in file.read(_CHUNK) for _ in range(_SEARCHED_CHUNKS))


def ends_in_total(layout: CsvLayout) -> bool:
    with open(layout.path, "rb") as file:
        file.seek(max(file.seek(0, io.SEEK_END) - HEAD_BYTES, 0))
        return bool(_TOTAL.match(file.read().rstrip(b"\r\n\t ,;").rpartition(b"\n")[2]))


def _as_utf8(path: str, encoding: Encoding, newline: str | None = "") -> str:
    """With `newline` None, all lines come to end alike, as DuckDB needs them to."""
    with (
        _open(path) as source,
        tempfile.NamedTemporaryFile("w", -1, "utf-8", "", ".csv", delete=False) as copy,
    ):
        source.read(len(encoding.bom))
        shutil.copyfileobj(io.TextIOWrapper(source, encoding.codec, "replace", newline), copy)
    return copy.name


def _rows(sample: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each with the number of lines before it."""
    csv.field_size_limit(2 * len(sample) + 1)
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
    rows, before = [], 0
    for cells in islice(reader, _SAMPLE_ROWS):
        rows.append((before, cells))
        before = reader.line_num
    return rows


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in rows if _filled(cells))
    several = sum(count for width, count in widths.items() if width > 1)
    # Titles and footnotes have one cell, and a short table can have more of those than rows.
    if several > 1 and (several * 2 >= widths[1] or widths[1] <= _MAX_TITLE_ROWS // 3):
        del widths[1]
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _evenness(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many rows a delimiter cuts alike. A header wins it for `;` against decimal commas."""
    width = _width(rows)
    return (sum(len(cells) == width for _, cells in rows), width) if width > 1 else (0, 0)


def _is_one_column(rows: list[tuple[int, list[str]]]) -> bool:
    """One name, above numbers with a decimal comma."""
    lines = [cells for _, cells in rows if cells]
    return len(lines[0]) == 1 and all(
        len(cells) <= 2 and _NUMBER.fullmatch(",".join(cells)) for cells in lines[1:]
    )


def _header(rows: list[tuple[int, list[str]]], width: int) -> int:
    """A spreadsheet pads its title with delimiters, so it is the filled cells that count."""
    comments = list(takewhile(lambda row: "".join(row[1]).startswith("#"), rows))
    # The last of them may be the header.
    first = max(len(comments) - 1, 0)
    for number, (_, cells) in enumerate(rows[first : first + _MAX_TITLE_ROWS], first):
        # The column of an index has no name.
        indexed = len(cells) == width and not cells[0] and _filled(cells) == width - 1
        if indexed or (_filled(cells) * 2 > width and len(cells) >= width - (width > 2)):
            return number
    return 0
