"""Find out from a CSV file's start how it was saved: encoding, delimiter, and where it begins."""

import csv
import io
import re
import sys
from dataclasses import dataclass
from itertools import islice

from nbgate.tables.header import filled, header_place, is_data, is_number, usual_width
from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.encodings import Encoding, detect_encoding

_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 1_000
_CHUNK = 2**20
# Bytes outside ASCII that first come later are taken for UTF-8. Reading fails if they are not.
_SEARCHED_CHUNKS = 256
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)


@dataclass(frozen=True)
class CsvLayout:
    """How a CSV file was saved."""

    encoding: Encoding
    delimiter: str
    title: list[str]
    """The lines above the header."""
    head: list[list[str]]
    """The first rows, from the header on."""
    has_header: bool = True
    spaced: bool = False
    """Whether a space follows each delimiter of the header."""
    has_decimal_commas: bool = False
    """Whether it is a single column of numbers like 1,5."""


def layout_of(path: str, encoding: Encoding) -> CsvLayout:
    csv.field_size_limit(sys.maxsize)
    with open(path, "rb") as file:
        file.read(len(encoding.bom))
        text = io.TextIOWrapper(file, encoding.codec, "replace", newline="")
        lines = text.readlines(_SAMPLE_CHARACTERS)
    declared = _DECLARED.match(lines[0]) if lines else None
    skip = 1 if declared else 0
    splits = {d: _split(lines[skip:], d) for d in (declared[1] if declared else _DELIMITERS)}
    delimiter = max(splits, key=lambda d: (*_evenness(splits[d][1]), d == ","))
    starts, rows = splits[delimiter]
    if not any(rows):
        return CsvLayout(encoding, delimiter, [], [])
    has_commas = delimiter == "," and _is_decimal_commas(rows)
    if has_commas:
        delimiter = ";"
        starts, rows = splits[delimiter]
    place = header_place(rows)
    head = [cells for cells in rows[place:] if cells]
    spaced = len(head[0]) > 1 and all(cell.startswith(" ") for cell in head[0][1:])
    if spaced:
        head = [[cell.lstrip(" ") for cell in cells] for cells in head]
    title = [line.strip() for line in lines[: skip + starts[place]]]
    has_header = not is_data(head[0], head[1:])
    return CsvLayout(encoding, delimiter, title, head, has_header, spaced, has_commas)


def encoding_of(path: str) -> Encoding:
    """Raises `Binary` if the file is not text."""
    with open(path, "rb") as file:
        chunk = file.read(_CHUNK)
        require_text(chunk[:HEAD_BYTES])
        before = b""
        for _ in range(_SEARCHED_CHUNKS):
            if not chunk.isascii():
                return detect_encoding(before + chunk + file.read(_CHUNK))
            before, chunk = chunk[-1:], file.read(_CHUNK)
    return Encoding()


def _split(lines: list[str], delimiter: str) -> tuple[list[int], list[list[str]]]:
    """The first rows, and the number of lines before each."""
    reader = csv.reader(lines, delimiter=delimiter)
    starts, rows = [0], []
    for cells in islice(reader, _SAMPLE_ROWS):
        rows.append(cells)
        starts.append(reader.line_num)
    return starts, rows


def _evenness(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows a delimiter cuts like the header. One that the header lacks is no delimiter."""
    if max(map(len, rows), default=0) < 2:
        return 0, 0
    if len(next(filter(filled, rows), [])) < 2 and usual_width(rows) == 1:
        return 0, 0
    place = header_place(rows)
    width = len(rows[place])
    if width < 2:
        return 0, 0
    return sum(len(cells) == width for cells in rows[place:]), width


def _is_decimal_commas(rows: list[list[str]]) -> bool:
    """One name, above numbers with a decimal comma."""
    first, *others = (cells for cells in rows if cells)
    is_cut = len(first) == 1 and any(len(cells) == 2 for cells in others)
    return is_cut and all(len(cells) <= 2 and is_number(",".join(cells)) for cells in others)
