"""Find the private values that line wrapping has split, as `textwrap`, `fmt` and `fold` do."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from nbgate.masking import keys
from nbgate.masking.value_index import ValueIndex
from nbgate.masking.words import TOKEN, ends_token

# A line end, also as `repr` and JSON write it or between the items of `textwrap.wrap`'s list, and
# the next line's indent or comment marker.
_BREAK = re.compile(r"""(?:\n|\\(?<!\\\\)\\*+n|',\s++['"]|",\s++['"])[ \t>#]*""")
_SHORTEST = 7
_SHORTEST_WORD_OR_NUMBER = 10
"""The ends of two unrelated lines can make up a shorter value by chance."""


class WrappedValue(NamedTuple):
    """A private value that is printed in several pieces."""

    value: str
    tags: list[int]
    pieces: list[tuple[int, int]]
    """Where each starts and ends in the text."""


def find(text: str, index: ValueIndex) -> Iterator[WrappedValue]:
    folded = keys.fold(text)
    edges = [0, *(edge for each in _BREAK.finditer(folded) for edge in each.span()), len(folded)]
    starts = edges[::2]
    lines = [folded[start:end].rstrip() for start, end in zip(starts, edges[1::2], strict=True)]
    # Word wrapping drops a space at each break, except after a hyphen. `fold` drops nothing.
    spaced = [line if line.endswith("-") else f"{line} " for line in lines]
    for parts in (spaced, lines):
        unwrapped, offsets = "".join(parts), [0, *accumulate(map(len, parts))]
        for line, offset in zip(lines[:-1], offsets, strict=False):
            for start, value, tags in _crossing(unwrapped, offset, offset + len(line), index):
                pieces = _pieces(start, start + len(value), offsets, lines, starts)
                yield WrappedValue(value, tags, list(pieces))


def _crossing(
    unwrapped: str, line_start: int, line_end: int, index: ValueIndex
) -> Iterator[tuple[int, str, list[int]]]:
    """The start, text and tags of each value that starts in a line and goes on past its end."""
    for token in TOKEN.finditer(unwrapped, max(line_start, line_end - index.longest), line_end):
        start = token.start()
        head, lengths = index.starting(unwrapped[start : start + 2])
        for length in lengths:
            if length < _SHORTEST or start + length <= line_end:
                break
            value = unwrapped[start : start + length]
            tags = index.tags(keys.key_of(head, length, value))
            is_found = tags and ends_token(unwrapped, start, start + length)
            if is_found and not _may_be_chance(value, line_end - start, index):
                yield start, value, tags


def _may_be_chance(value: str, split: int, index: ValueIndex) -> bool:
    if len(value) < _SHORTEST_WORD_OR_NUMBER and (value.isalpha() or keys.NUMBER.fullmatch(value)):
        return True
    # A row that ends in the id C12345, above a row that starts with 6, does not hold C123456.
    return value[split - 1 : split + 1].isalnum() and bool(index.tags_of(value[:split]))


def _pieces(
    start: int, end: int, offsets: Sequence[int], lines: Sequence[str], starts: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Map a span of the unwrapped text, in which the lines are at `offsets`, back to the text."""
    for n in range(bisect_right(offsets, start) - 1, bisect_right(offsets, end - 1)):
        first, last = max(start - offsets[n], 0), min(end - offsets[n], len(lines[n]))
        if first < last:
            yield starts[n] + first, starts[n] + last
