"""Find out from a CSV file's start how it was saved: encoding, delimiter, and where it begins."""

import csv
import io
import re
import sys
from dataclasses import dataclass
from itertools import islice

from nbgate.tables.csv.options import NO_DIALECT, Dialect
from nbgate.tables.errors import Unreadable
from nbgate.tables.header import (
    filled,
    header_place,
    is_data,
    is_number,
    names_numbers,
    usual_width,
)
from nbgate.texts.binary import HEAD_BYTES, require_text
from nbgate.texts.encodings import Encoding, detect_encoding

MAX_COLUMNS = 100_000

_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_ROWS = 1_000
_CHUNK = 2**20
# Bytes outside ASCII that first come later are taken for UTF-8. Reading fails if they are not.
_SEARCHED_CHUNKS = 256
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)

_Split = tuple[list[int], list[list[str]]]
"""The number of lines before each of the first rows, and those rows."""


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


def layout_of(path: str, encoding: Encoding, dialect: Dialect = NO_DIALECT) -> CsvLayout:
    csv.field_size_limit(sys.maxsize)
    with open(path, "rb") as file:
        file.read(len(encoding.bom))
        text = io.TextIOWrapper(file, encoding.codec, "replace", newline="")
        lines = [*islice(text, dialect.skip or 0), *text.readlines(_SAMPLE_CHARACTERS)]
    declared = _DECLARED.match(lines[0]) if lines else None
    skip = dialect.skip or (1 if declared else 0)
    candidates = dialect.delimiter or (declared[1] if declared else _DELIMITERS)
    splits = {d: _split(lines[skip:], d, dialect) for d in candidates}
    delimiter = max(splits, key=lambda d: (*_evenness(splits[d][1]), d == ","))
    starts, rows = splits[delimiter]
    if max(map(len, rows), default=0) > MAX_COLUMNS:
        raise Unreadable(f"it has more than {MAX_COLUMNS:,} columns. Read it with Python")
    if not any(rows):
        if _has_text_after(path, encoding, skip):
            raise Unreadable(f"it starts with {_SAMPLE_ROWS:,} or more empty lines. Set `skip`")
        return CsvLayout(encoding, delimiter, [], [])
    has_commas = delimiter == "," and len(splits) > 1 and _is_decimal_commas(rows)
    if has_commas:
        delimiter = ";"
        starts, rows = splits[delimiter]
    if spaced := _split_spaced(lines[skip:], delimiter, dialect):
        starts, rows = spaced
    place = _first_place(rows, dialect)
    head = [cells for cells in rows[place:] if cells]
    title = [line.strip() for line in lines[: skip + starts[place]]]
    has_header = _has_header(head, dialect) if dialect.header is None else dialect.header
    return CsvLayout(encoding, delimiter, title, head, has_header, bool(spaced), has_commas)


def _first_place(rows: list[list[str]], dialect: Dialect) -> int:
    """That of the header, or else of the first row."""
    if dialect.skip is None and dialect.header is not False:
        return header_place(rows)
    return next(n for n, cells in enumerate(rows) if cells)


def _split_spaced(lines: list[str], delimiter: str, dialect: Dialect) -> _Split | None:
    """The rows if a space follows each delimiter of the header. A quote may then follow that."""
    if not any(f"{delimiter} " in line for line in lines[:_SAMPLE_ROWS]):
        return None
    starts, rows = _split(lines, delimiter, dialect, spaced=True)
    _, header = next(dialect.rows(lines[starts[_first_place(rows, dialect)] :], delimiter))
    is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    return (starts, rows) if is_spaced else None


def _has_text_after(path: str, encoding: Encoding, skip: int) -> bool:
    with open(path, "rb") as file:
        file.read(len(encoding.bom))
        text = io.TextIOWrapper(file, encoding.codec, "replace", newline="")
        list(islice(text, skip))
        return any(part.strip() for part in iter(lambda: text.read(_CHUNK), ""))


def _has_header(head: list[list[str]], dialect: Dialect) -> bool:
    if is_data(head[0], head[1:]):
        return False
    # Names are mostly given to a file that has none, so here a row of words is not enough.
    pairs = zip(dialect.names, head[0], strict=False)
    is_named = all(name.lower() == cell.strip().lower() for name, cell in pairs)
    if not (is_named or names_numbers(head[0], head[1:])):
        raise Unreadable("its first row can be a header or values. Set `header` to true or false")
    return True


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


def _split(lines: list[str], delimiter: str, dialect: Dialect, *, spaced: bool = False) -> _Split:
    starts, rows = [0], []
    for end, cells in islice(dialect.rows(lines, delimiter, skipinitialspace=spaced), _SAMPLE_ROWS):
        rows.append(cells)
        starts.append(end)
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
