"""A recipe lists a packed content's blocks and holes in order, one on each line."""

import errno
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_HEADER = "nbgate blocks 1"
_HOLE = "hole"
_LINE = re.compile(rf"(\d{{1,18}}) ([0-9a-f]{{64}}|{_HOLE})")
_DIGEST = re.compile(r"[0-9a-f]{64}")


class RecipePart(NamedTuple):
    """One block or sparse hole of a packed file."""

    length: int
    block: str | None
    """The SHA-256 of its data. None for a hole."""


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


def holes(parts: Iterable[RecipePart]) -> Iterator[tuple[int, int]]:
    offset = 0
    for part in parts:
        if part.block is None:
            yield offset, offset + part.length
        offset += part.length


def blocks_in(file: Path) -> list[str]:
    """Every digest counts, so a recipe that is damaged or of a newer format keeps its blocks."""
    try:
        return _DIGEST.findall(file.read_text("ascii", "replace"))
    except FileNotFoundError:
        return []
