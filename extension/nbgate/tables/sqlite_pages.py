"""Find which pages of a SQLite file hold a table's rows, without reading the rows.

The format is described at https://www.sqlite.org/fileformat2.html. Pages are counted from 1.
"""

import mmap
import os
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nbgate.tables.errors import Unreadable
from nbgate.tables.excerpts import Integers

_INTERIOR, _TABLE_LEAF = (2, 5), 13
_FILE_HEADER, _FIRST_FREE = 100, 32
_WINDOW = 2**26
"""How much of the file is mapped at a time."""
_MAX_DEPTH = 20


class SqlitePages:
    """The b-trees of a database that has no log. Methods raise `Unreadable` if it is damaged."""

    def __init__(self, path: str, page_size: int) -> None:
        self._path, self._size = path, page_size
        self._trees: dict[int, list[Integers]] = {}

    def take_after(self, earlier: "SqlitePages", changed: Iterable[int]) -> None:
        """Read only the `changed` and the added pages, since the others are as in `earlier`."""
        count = os.path.getsize(self._path) // self._size + 1
        known = earlier._headers[:count]
        self._headers = np.concatenate([known, np.zeros((count - len(known), 5), np.uint8)])
        for number in (*changed, *range(len(known), count)):
            if number < count:
                start = _FILE_HEADER if number == 1 else 0
                self._headers[number] = list(self._read(number)[start : start + 5])

    def leaves(self, root: int) -> Integers | None:
        """Those of a table, in order. None if it has no rowid, so that its rows lie elsewhere."""
        leaves = self._levels(root)[-1]
        return leaves if (self._headers[leaves, 0] == _TABLE_LEAF).all() else None

    def row_counts(self, leaves: Integers) -> Integers:
        return _big_endian(self._headers[leaves, 3:])

    def rowids(self, leaf: int) -> tuple[int, int]:
        """The first and the last one in a leaf that has any."""
        page = self._read(leaf)
        cells = _cells(page, 0, 8)
        first, last = (_varint(page, _varint(page, int(cells[n]))[1])[0] for n in (0, -1))
        return first, last

    def may_hold_values(self, pages: Iterable[int], roots: Iterable[int]) -> bool:
        """Whether any of these is neither in a tree nor free, so may be the rest of a long row."""
        known = np.zeros(len(self._headers), bool)
        for root in (1, *roots):
            for level in self._levels(root):
                known[level] = True
        trunk = int.from_bytes(self._read(1)[_FIRST_FREE : _FIRST_FREE + 4])
        while trunk:
            if known[self._checked(np.array([trunk]))].any():
                raise _damaged()
            numbers = np.frombuffer(self._read(trunk), ">u4").astype(np.int64)
            known[self._checked(np.append(numbers[2 : 2 + numbers[1]], trunk))] = True
            trunk = int(numbers[0])
        return not all(page < len(known) and known[page] for page in pages)

    @cached_property
    def _headers(self) -> NDArray[np.uint8]:
        """For each page, by its number, the bytes that give its type and how many cells it has."""
        parts = [np.zeros((1, 5), np.uint8)]
        with open(self._path, "rb") as file:
            size = os.fstat(file.fileno()).st_size // self._size * self._size
            for start in range(0, size, _WINDOW):
                length = min(_WINDOW, size - start)
                with mmap.mmap(file.fileno(), length, prot=mmap.PROT_READ, offset=start) as window:
                    parts.append(
                        np.frombuffer(window, np.uint8).reshape(-1, self._size)[:, :5].copy()
                    )
        headers = np.concatenate(parts)
        headers[1] = list(self._read(1)[_FILE_HEADER : _FILE_HEADER + 5])
        return headers

    def _levels(self, root: int) -> list[Integers]:
        """The pages of a tree at each depth."""
        if root not in self._trees:
            levels = [self._checked(np.array([root]))]
            while (is_interior := np.isin(self._headers[levels[-1], 0], _INTERIOR)).any():
                if not is_interior.all() or len(levels) > _MAX_DEPTH:
                    raise _damaged()
                levels.append(self._checked(self._children(levels[-1].tolist())))
            self._trees[root] = levels
        return self._trees[root]

    def _children(self, numbers: list[int]) -> Integers:
        """Those of some interior pages, in order."""
        found = []
        with open(self._path, "rb", buffering=0) as file:
            for number in numbers:
                page = os.pread(file.fileno(), self._size, (number - 1) * self._size)
                start = _FILE_HEADER if number == 1 else 0
                places = np.append(_cells(page, start, 12), start + 8)
                if places.max() + 4 > len(page):
                    raise _damaged()
                # With a stride of one byte, item n is the page number that starts at byte n.
                found.append(np.ndarray(len(page) - 3, ">u4", page, strides=(1,))[places])
        return np.concatenate(found).astype(np.int64)

    def _checked(self, pages: Integers) -> Integers:
        if not 0 < pages.min() <= pages.max() < len(self._headers) > len(pages):
            raise _damaged()
        return pages

    def _read(self, number: int) -> bytes:
        with open(self._path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), self._size, (number - 1) * self._size)


def _big_endian(rows: NDArray[np.uint8]) -> Integers:
    """The number that each row of bytes spells."""
    numbers: Integers = np.ascontiguousarray(rows).view(f">u{rows.shape[1]}").astype(np.int64)
    return numbers.ravel()


def _cells(page: bytes, start: int, header: int) -> Integers:
    """Where in a page each of its cells is."""
    count = int.from_bytes(page[start + 3 : start + 5])
    if start + header + 2 * count > len(page):
        raise _damaged()
    return np.frombuffer(page, ">u2", count, start + header).astype(np.int64)


def _varint(page: bytes, offset: int) -> tuple[int, int]:
    """A signed number of 1 to 9 bytes, and where it ends."""
    value = 0
    for length, byte in enumerate(page[offset : offset + 9], 1):
        value = value << 8 | byte if length == 9 else value << 7 | byte & 0x7F
        if length == 9 or byte < 0x80:
            return (value ^ 2**63) - 2**63, offset + length
    raise _damaged()


def _damaged() -> Unreadable:
    return Unreadable("its pages are damaged")
