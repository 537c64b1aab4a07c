"""Find the stretches in which two lists of lines differ, in time linear in their length."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_ANCHOR_LINES = 3
# How far to look for lines in common, before taking a stretch to be rewritten.
_HORIZON = 200_000
# difflib finds tidier matches, but can take cubic time. It gets small stretches only.
_MAX_REFINED = 10_000


class Gap(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def shared_start(one: str, other: str) -> int:
    """How many characters two texts have in common at their start."""
    same, most = 0, min(len(one), len(other))
    for step in (4096, 1):
        while same + step <= most and one[same : same + step] == other[same : same + step]:
            same += step
    return same


def gaps(old: Sequence[str], new: Sequence[str]) -> Iterator[Gap]:
    old_end, new_end = len(old), len(new)
    i = j = _equal_run_length(old, new, 0, 0, min(old_end, new_end))
    while min(old_end, new_end) > i and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    while i < old_end or j < new_end:
        gap = _to_next_anchor(old, new, Gap(i, old_end, j, new_end))
        yield from _refined(old, new, gap)
        i, j = gap.old_end, gap.new_end
        same = _equal_run_length(old, new, i, j, min(old_end - i, new_end - j))
        i, j = i + same, j + same


def _equal_run_length(old: Sequence[str], new: Sequence[str], i: int, j: int, most: int) -> int:
    return next((n for n in range(most) if old[i + n] != new[j + n]), most)


def _to_next_anchor(old: Sequence[str], new: Sequence[str], rest: Gap) -> Gap:
    """The start of `rest`, up to the nearest few lines that both sides have."""
    in_old: dict[tuple[str, ...], int] = {}
    in_new: dict[tuple[str, ...], int] = {}
    sizes = (rest.old_end - rest.old_start, rest.new_end - rest.new_start)
    for step in range(min(max(sizes), _HORIZON) if min(sizes) else 0):
        i, j = rest.old_start + step, rest.new_start + step
        if i + _ANCHOR_LINES <= rest.old_end:
            in_old.setdefault(anchor := tuple(old[i : i + _ANCHOR_LINES]), i)
            if anchor in in_new:
                return Gap(rest.old_start, i, rest.new_start, in_new[anchor])
        if j + _ANCHOR_LINES <= rest.new_end:
            in_new.setdefault(anchor := tuple(new[j : j + _ANCHOR_LINES]), j)
            if anchor in in_old:
                return Gap(rest.old_start, in_old[anchor], rest.new_start, j)
    return rest


def _refined(old: Sequence[str], new: Sequence[str], gap: Gap) -> Iterator[Gap]:
    before, after = old[gap.old_start : gap.old_end], new[gap.new_start : gap.new_end]
    if not before or not after:
        yield gap
    elif len(before) * len(after) > _MAX_REFINED:
        yield from _by_position(before, after, gap)
    else:
        for tag, i1, i2, j1, j2 in SequenceMatcher(None, before, after, False).get_opcodes():
            if tag != "equal":
                i, j = gap.old_start, gap.new_start
                yield Gap(i + i1, i + i2, j + j1, j + j2)


def _by_position(before: Sequence[str], after: Sequence[str], gap: Gap) -> Iterator[Gap]:
    """A long stretch that kept its length is likely a table with rows changed in place."""
    if len(before) != len(after):
        yield gap
        return
    start = 0
    for index in range(len(before) + 1):
        if index == len(before) or before[index] == after[index]:
            if start < index:
                i, j = gap.old_start, gap.new_start
                yield Gap(i + start, i + index, j + start, j + index)
            start = index + 1
