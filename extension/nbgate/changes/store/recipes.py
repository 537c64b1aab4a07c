"""A recipe lists a packed content's blocks and holes in order, one on each line.

That of a delta also has stretches that are the same as in another content, its base.
"""

import errno
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

BASE = "base"

_HEADER = "nbgate blocks 1"
_HOLE = "hole"
_LINE = re.compile(rf"(\d{{1,18}}) ([0-9a-f]{{64}}|{_HOLE}|{BASE})")
_DIGEST = re.compile(r"[0-9a-f]{64}")


class RecipePart(NamedTuple):
    """One block or sparse hole of a packed file."""

    length: int
    block: str | None
    """The SHA-256 of its data. None for a hole, and `BASE` for the base's bytes in this place."""
    skip: int = 0
    """Where in the block it starts. Only `rebased` gives a part of a block."""


def damaged() -> OSError:
    return OSError(errno.EIO, "the copy of its content is damaged")


def encode(parts: Iterable[RecipePart]) -> bytes:
    lines = (f"{part.length} {part.block or _HOLE}\n" for part in parts)
    return f"{_HEADER}\n{''.join(lines)}".encode("ascii")


def read(file: Path) -> list[RecipePart]:
    lines = file.read_text("ascii", "replace").splitlines()
    found = [match for line in lines[1:] if (match := _LINE.fullmatch(line))]
    if lines[:1] != [_HEADER] or len(found) != len(lines) - 1:
        raise damaged()
    return [RecipePart(int(match[1]), None if match[2] == _HOLE else match[2]) for match in found]


def spans(parts: Iterable[RecipePart], kind: str | None) -> Iterator[tuple[int, int]]:
    """Where each hole, or each stretch of the base, starts and ends."""
    offset = 0
    for part in parts:
        if part.block == kind:
            yield offset, offset + part.length
        offset += part.length


def rebased(parts: Iterable[RecipePart], base: Sequence[RecipePart]) -> list[RecipePart]:
    """The same content, with each stretch of the base filled in from the base's own recipe."""
    ends, found, offset = list(accumulate(part.length for part in base)), [], 0
    for part in parts:
        start, offset = offset, offset + part.length
        if part.block != BASE:
            found.append(part)
            continue
        place = bisect_right(ends, start)
        while start < offset:
            if place == len(base):
                raise damaged()
            piece, end = base[place], min(ends[place], offset)
            skip = piece.skip + start - (ends[place] - piece.length)
            found.append(RecipePart(end - start, piece.block, skip))
            start, place = end, place + 1
    return found


def blocks_in(file: Path) -> list[str]:
    """Every digest counts, so a recipe that is damaged or of a newer format keeps its blocks."""
    try:
        return _DIGEST.findall(file.read_text("ascii", "replace"))
    except FileNotFoundError:
        return []
