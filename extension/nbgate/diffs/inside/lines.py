"""Count and compare a CSV file's rows as bytes, where each is one plain line. Far quicker."""

import csv
import mmap
import re

from nbgate.diffs.inside.engine import Sheet
from nbgate.diffs.inside.source import CsvSource, sheet_from

_CHUNK = 2**18
_LEAST_STEP = 64
_MAX_GAPS = 100_000
_MAX_SURPLUS = 16 * 2**20
_QUOTED = re.compile(rb'"[^"\r\n]*"')


class PlainLines:
    """A CSV file in which each line is one row, so that rows can be compared as bytes."""

    def __init__(self, source: CsvSource) -> None:
        self._source = source
        with open(source.layout.path, "rb") as file:
            self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        for _ in range(source.layout.skip + (not source.headless)):
            self._bytes.readline()
        self._start = self._bytes.tell()
        self._size = len(self._bytes) - self._start

    def count(self) -> int | None:
        """How many rows it has. None unless each line is one, with all its cells."""
        content, width = self._bytes, len(self._source.names)
        delimiter = self._source.layout.delimiter.encode()
        if width < 2 or len(delimiter) > 1 or not self._size:
            return None
        ending = b"\r\n" if content[-2:] == b"\r\n" else b"\n"
        row = delimiter * (width - 1) + ending
        header = content[: self._start]
        if header.count(b"\r") > header.count(b"\r\n") or not self._is_header(header):
            return None
        others = bytes(set(range(256)) - {*delimiter, *b'"\r\n'})
        start, rows = self._start, 0
        while start < len(content):
            end = content.find(b"\n", start + _CHUNK) + 1 or len(content)
            marks = content[start:end].translate(None, others)
            if b'"' in marks:
                marks = _QUOTED.sub(b"", marks.replace(b'""', b""))
            count = len(marks) // len(row)
            if marks != row * count or content[end - 1] != ord("\n"):
                return None
            start, rows = end, rows + count
        return rows

    def _is_header(self, lines: bytes) -> bool:
        """Whether the rows begin right after these lines."""
        source = self._source
        return source.headless or next(source.records())[0] == lines.count(b"\n")

    def beyond(self, other: "PlainLines") -> tuple[Sheet, int] | None:
        """Its further rows and its length, if it has all the other's lines, in their order."""
        if (extra := self._extra(other)) is None or (length := self.count()) is None:
            return None
        layout, names = self._source.layout, self._source.names
        lines = extra.decode("utf-8-sig", "surrogateescape").split("\n")[:-1]
        rows = list(csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.spaced))
        if len(rows) != len(lines) or any(len(row) != len(names) for row in rows):
            return None
        return sheet_from(names, rows), length

    def _extra(self, other: "PlainLines") -> bytes | None:
        long, short, slack = self._bytes, other._bytes, self._size - other._size
        if not 0 < slack <= _MAX_SURPLUS or long[: self._start] != short[: other._start]:
            return None
        if short[-1] != ord("\n"):
            return None
        gaps: list[bytes] = []
        at, ahead = self._start, 0
        while len(gaps) < _MAX_GAPS:
            at = short.rfind(b"\n", at, _same_until(short, long, at, ahead)) + 1 or at
            while at < len(short):
                line = short[at : short.find(b"\n", at) + 1]
                if long[at + ahead : at + ahead + len(line)] != line:
                    break
                at += len(line)
            else:
                return b"".join(gaps) + long[at + ahead :]
            found = long.find(b"\n" + line, at + ahead, at + slack + len(line)) + 1
            if not found:
                break
            gaps.append(long[at + ahead : found])
            ahead = found - at
        return None


def _same_until(short: mmap.mmap, long: mmap.mmap, at: int, ahead: int) -> int:
    """Up to about where the two are alike, from `at` in one and `ahead` further in the other."""
    step, growing = _LEAST_STEP, True
    while step >= _LEAST_STEP:
        end = at + step
        same = end <= len(short) and short[at:end] == long[at + ahead : end + ahead]
        at, growing = end if same else at, growing and same
        step = min(2 * step, _CHUNK) if growing else step // 2
    return at
