"""One version of a CSV file: how it was saved, and its rows."""

import csv
import gzip
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import TextIO

from nbgate.diffs.inside.cells import value_of
from nbgate.diffs.inside.engine import Sheet
from nbgate.diffs.inside.finding import Unsure, many
from nbgate.diffs.inside.row_matching import distinct_names
from nbgate.texts.encodings import Encoding
from nbgate.tools.sql.engines.csv.layout import layout_of

_HEAD_ROWS = 1_000
_COMMA = re.compile(r"-?[\d.]+,\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_YEARS = range(1800, 2200)


class CsvSource:
    """One version of a CSV file, with its encoding and layout."""

    def __init__(self, path: str, other: "CsvSource | None" = None) -> None:
        path = _unpacked(path)
        self.layout = layout_of(path)
        self.encoding = self.layout.encoding
        if other and other.encoding.guessed and self.encoding.guessed:
            # Fewer rows can tip the guess, and then every accent would count as changed.
            if other.encoding != self.encoding:
                self.layout = layout_of(_recoded(path, other.encoding))
            self.encoding = other.encoding
        csv.field_size_limit(sys.maxsize)
        with self._open() as file:
            self.title = [line.strip() for line in islice(file, self.layout.skip)]
        self.head = [cells for _, cells in islice(self.records(), _HEAD_ROWS)]
        self.header = self.head[0] if self.head else []
        self.headless = _is_data(self.header)
        self.names = distinct_names(self.header)
        if self.headless:
            self.names = [f"column {place + 1}" for place in range(len(self.header))]

    @property
    def has_decimal_commas(self) -> bool:
        """Beside tabs, 1,234 may well be a thousand and more."""
        delimiter = self.layout.delimiter
        return delimiter != "," and any(
            "," in cell
            and _COMMA.fullmatch(cell)
            and (delimiter == ";" or not _THOUSANDS.fullmatch(cell))
            for row in self.head
            for cell in row
        )

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """From the header on, each with its line's number. A blank line is none."""
        layout = self.layout
        with self._open() as file:
            lines = islice(file, layout.skip, None)
            reader = csv.reader(
                lines, delimiter=layout.delimiter, skipinitialspace=layout.spaced, strict=True
            )
            try:
                for cells in reader:
                    if len(cells) > 1 or (cells and (cells[0].strip() or not cells[0])):
                        yield layout.skip + reader.line_num, cells
            except csv.Error:
                line = layout.skip + reader.line_num
                raise Unsure(f"its quotes do not pair up, by line {line:,}") from None

    def sheet(self) -> Sheet:
        width = len(self.names)
        rows = [
            cells if len(cells) == width else _fitted(cells, width, line)
            for line, cells in islice(self.records(), not self.headless, None)
        ]
        return sheet_from(self.names, rows)

    def _open(self) -> TextIO:
        return open(self.layout.path, encoding="utf-8-sig", errors="surrogateescape")


def sheet_from(names: list[str], rows: list[list[str]]) -> Sheet:
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return Sheet(names, len(rows), columns, lambda row, place: columns[place][row])


def _fitted(cells: list[str], width: int, line: int) -> list[str]:
    """Some programs leave out the empty cells at a row's end, or add some. A footnote is no row."""
    if len(cells) == 1 or any(cells[width:]):
        raise Unsure(f"line {line:,} has {many(len(cells), 'cell')}, and the header has {width:,}")
    return (cells + [""] * width)[:width]


def _is_data(cells: list[str]) -> bool:
    """A header holds no numbers, unless they are years or count its columns."""
    numbers = [n for cell in cells if isinstance(n := value_of(cell, True), float)]
    steps = {second - first for first, second in pairwise(numbers)}
    counting = numbers[:1] == [0] and steps <= {1}
    in_order = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return not (counting or (in_order and all(number in _YEARS for number in numbers)))


def _unpacked(path: str) -> str:
    with open(path, "rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path
    descriptor, copy = tempfile.mkstemp()
    with gzip.open(path) as packed, os.fdopen(descriptor, "wb") as plain:
        shutil.copyfileobj(packed, plain)
    return copy


def _recoded(path: str, encoding: Encoding) -> str:
    descriptor, copy = tempfile.mkstemp()
    with (
        open(path, encoding=encoding.codec) as text,
        os.fdopen(descriptor, "w", encoding="utf-8") as plain,
    ):
        try:
            shutil.copyfileobj(text, plain)
        except UnicodeDecodeError:
            raise Unsure("its versions seem to be in different code pages") from None
    return copy
