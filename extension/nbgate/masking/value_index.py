"""The private values of one workspace, as sorted keys. It holds no long value whole."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from string import digits
from typing import NamedTuple

from nbgate.masking import keys

_MAX_SEGMENTS = 6
_SHORT_NUMBER = 7
_MAX_NEIGHBOURS = 64
_MAX_HEADS = 2**16
_TAGS = 1 << keys.HASH_SHIFT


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
        self._heads: dict[str, tuple[int, tuple[int, ...]]] = {}

    def __len__(self) -> int:
        """How many keys are for values, and not for their words."""
        return sum(bisect_left(segment, keys.WORDS) for segment in self._segments)

    def column(self, tag: int) -> Column:
        return self.columns[tag & ~keys.IS_LOWER]

    @cached_property
    def has_short_values(self) -> bool:
        """Whether any value may be a number that could as well be a count, or a boolean."""
        starts = (first + second for first in digits for second in ("", ".", *digits))
        slots = (slot for start in starts for slot in self.starting(start)[1])
        has_booleans = any(map(self.tags_of, keys.BOOLEANS))
        return has_booleans or any(keys.START_SLOT < slot <= _SHORT_NUMBER for slot in slots)

    @cached_property
    def longest(self) -> int:
        """The length of the longest value that is indexed whole."""
        return max((n for segment in self._segments for n in _longest_by_head(segment)), default=0)

    def plus(self, columns: tuple[Column, ...], packed: bytes) -> "ValueIndex":
        """A copy with more sorted keys. `columns` must start with this index's own."""
        new = memoryview(packed).cast("Q")
        if not packed or any(each.obj == packed for each in self._segments):
            return ValueIndex(columns, self._segments)
        segments = sorted((*self._segments, new), key=len)
        if len(segments) > _MAX_SEGMENTS:
            # Timsort merges two sorted runs in one pass.
            merged = array("Q", dict.fromkeys(sorted(chain(*segments[:2]))))
            segments[:2] = [memoryview(merged.tobytes()).cast("Q")]
        return ValueIndex(columns, tuple(segments))

    def starting(self, start: str) -> tuple[int, tuple[int, ...]]:
        """The key head of a two-character prefix, and the lengths of the values that have it.

        The longest comes first, and `START_SLOT` last.
        """
        if (known := self._heads.get(start)) is None:
            if len(self._heads) > _MAX_HEADS:
                self._heads.clear()
            head = keys.head_of(start)
            found = {slot for segment in self._segments for slot in _slots(segment, head)}
            known = self._heads[start] = head, tuple(sorted(found, reverse=True))
        return known

    def tags_of(self, folded: str) -> list[int]:
        head, slots = self.starting(folded[:2])
        return self.tags(keys.key_of(head, len(folded), folded)) if len(folded) in slots else []

    def tags(self, key: int) -> list[int]:
        """One for each column that holds the value."""
        found = []
        for segment in self._segments:
            place = bisect_left(segment, key)
            while place < len(segment) and (tag := segment[place] - key) < _TAGS:
                found.append(tag)
                place += 1
        return found

    def word_tags(self, word: str) -> list[int]:
        """The tags of the values that contain this word, which is in lower case."""
        return self.tags(keys.word_key(keys.word_head(word), len(word.encode(errors="replace"))))

    def start_tags(self, start: str, size: int | None = None) -> list[int]:
        """A sample of the tags of longer words with this prefix, or of those of `size` bytes."""
        head, least = keys.word_head(start), size or len(start.encode(errors="replace")) + 1
        low = keys.word_key(head + b"\1" if len(head) < keys.WORD_BYTES else head, least)
        high = keys.word_key(head.ljust(keys.WORD_BYTES, b"\xff"), size or keys.MAX_LENGTH) + _TAGS
        found = set()
        for segment in self._segments:
            first, last = bisect_left(segment, low), bisect_left(segment, high)
            for key in segment[first : min(last, first + _MAX_NEIGHBOURS)]:
                if size is None or (key ^ low) >> keys.HASH_SHIFT & keys.MAX_MORE == 0:
                    found.add(key % _TAGS)
        return sorted(found)


def _longest_by_head(segment: memoryview) -> Iterator[int]:
    """Of the keys with one head, the last has the greatest length."""
    end = bisect_left(segment, keys.WORDS)
    while end:
        key = segment[end - 1]
        yield key >> keys.LENGTH_SHIFT & 0xFF
        end = bisect_left(segment, key >> keys.HEAD_SHIFT << keys.HEAD_SHIFT, 0, end)


def _slots(segment: memoryview, head: int) -> Iterator[int]:
    place = bisect_left(segment, head)
    while place < len(segment) and (slot := (segment[place] - head) >> keys.LENGTH_SHIFT) < 256:
        yield slot
        place = bisect_left(segment, head + ((slot + 1) << keys.LENGTH_SHIFT), place)
