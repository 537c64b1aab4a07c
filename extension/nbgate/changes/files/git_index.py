"""Read what a git index stages. `git status` rewrites the file just to refresh the dates in it."""

import hashlib
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from nbgate.changes.files.safe_open import open_file

_INDEX = re.compile(r"\.git/(?:(?:modules|worktrees)/.+/)?index\Z", re.DOTALL)
_MAX_BYTES = 256 * 2**20
_HEADER, _TIMES_AND_IDS, _MODE = struct.Struct("!4sII"), 40, slice(24, 28)
_EXTENDED = 0x4000
_SUBMODULE = (0o160000).to_bytes(4)


class _Item(NamedTuple):
    """A staged file, or an extension that is no mere cache."""

    mode: bytes
    object: bytes
    rest: bytes


def is_index(path: str) -> bool:
    return _INDEX.search(path) is not None


def is_refreshed_index(path: str, new: str) -> bool:
    """Whether the file `new` stages just what the git index at `path` does."""
    return is_index(path) and digest_of(path) == digest_of(new) != ""


def digest_of(file: str) -> str:
    """Empty if it cannot be read as an index."""
    items = _read(file)
    return "" if items is None else hashlib.sha256(b"".join(map(b"".join, items))).hexdigest()


def objects_in(file: str) -> set[str]:
    """The ids of the objects that it needs from its own repository."""
    return {i.object.hex() for i in _read(file) or () if i.object and i.mode != _SUBMODULE}


def _read(file: str) -> list[_Item] | None:
    try:
        with open_file(file) as opened:
            data = opened.read(_MAX_BYTES)
    except OSError:
        return None
    # The index does not say whether its repository uses SHA-1 or SHA-256.
    for width in (20, 32):
        with suppress(ValueError, IndexError, struct.error):
            return list(_items(data, width))
    return None


def _items(data: bytes, width: int) -> Iterator[_Item]:
    signature, version, count = _HEADER.unpack_from(data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    at = _HEADER.size
    for _ in range(count):
        flags = at + _TIMES_AND_IDS + width
        name = flags + 2
        name += 2 if int.from_bytes(data[flags:name]) & _EXTENDED else 0
        if version == 4:  # A number comes first: how much of the last name to drop.
            while data[name] & 0x80:
                name += 1
            name += 1
        end = data.index(b"\0", name) + 1
        yield _Item(data[at:end][_MODE], data[flags - width : flags], data[flags:end])
        at = end if version == 4 else at + (end - at + 7) // 8 * 8
    while at < len(data) - width:
        end = at + 8 + int.from_bytes(data[at + 4 : at + 8])
        if not data[at : at + 1].isupper():
            yield _Item(b"", b"", data[at:end])
        at = end
    if at != len(data) - width:
        raise ValueError("not an index")
