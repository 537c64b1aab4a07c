"""The private values of one workspace, as sorted keys. It holds no value itself."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from nbgate.masking import keys

_MAX_SEGMENTS = 6
_TAGS = 1 << keys.CRC_SHIFT


class Column(NamedTuple):
    """The column that a private value is from."""

    name: str
    asks: bool
    """Whether its rule has `share = "ask"`."""


def column_number(columns: list[Column], column: Column) -> int:
    """Its place in `columns`, to which it is added. Past the limit, it shares another's place."""
    if column not in columns and len(columns) < keys.MAX_COLUMNS:
        columns.append(column)
    alike = (n for n, other in enumerate(columns) if other.asks is column.asks)
    return columns.index(column) if column in columns else next(alike, 0)


class ValueIndex:
    """An immutable set of values.

    It only grows, since a frame or a log can hold a value that its table no longer has.
    """

    def __init__(
        self, columns: tuple[Column, ...] = (), segments: tuple[memoryview, ...] = ()
    ) -> None:
        self.columns, self._segments = columns, segments
        self._slots: dict[int, tuple[int, ...]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._segments))

    def plus(self, columns: tuple[Column, ...], packed: bytes) -> "ValueIndex":
        """With more sorted keys. `columns` starts with the present ones."""
        new = memoryview(packed).cast("Q")
        if not packed or any(each.obj == packed for each in self._segments):
            return ValueIndex(columns, self._segments)
        segments = sorted((*self._segments, new), key=len)
        if len(segments) > _MAX_SEGMENTS:
            # Timsort merges two sorted runs in one pass.
            merged = array("Q", dict.fromkeys(sorted(chain(*segments[:2]))))
            segments[:2] = [memoryview(merged.tobytes()).cast("Q")]
        return ValueIndex(columns, tuple(segments))

    def slots(self, head: int) -> tuple[int, ...]:
        """The lengths of the values that start so, longest first. `START_SLOT` comes last."""
        if (known := self._slots.get(head)) is None:
            found = {slot for segment in self._segments for slot in _slots(segment, head)}
            known = self._slots[head] = tuple(sorted(found, reverse=True))
        return known

    def tags(self, key: int) -> list[int]:
        """One for each column that holds the value."""
        found = []
        for segment in self._segments:
            place = bisect_left(segment, key)
            while place < len(segment) and (tag := segment[place] - key) < _TAGS:
                found.append(tag)
                place += 1
        return found


def _slots(segment: memoryview, head: int) -> Iterator[int]:
    place = bisect_left(segment, head)
    while place < len(segment) and (slot := (segment[place] - head) >> keys.LENGTH_SHIFT) < 256:
        yield slot
        place = bisect_left(segment, head + ((slot + 1) << keys.LENGTH_SHIFT), place)
