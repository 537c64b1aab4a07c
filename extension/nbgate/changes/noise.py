"""What programs write while they only read: caches, a refreshed git index, a database's locks."""

import re
import struct
from collections.abc import Iterator

from nbgate.changes.looking import chunks

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
_CACHE = re.compile(f"/(?:{'|'.join(map(re.escape, _CACHES))})(?:/|\\Z)")
_GIT_INDEX = re.compile(r"\.git/(?:(?:modules|worktrees)/.+/)?index\Z", re.DOTALL)
_MAX_INDEX = 256 * 2**20
_HEADER, _TIMES_AND_IDS, _MODE = struct.Struct("!4sII"), 40, slice(24, 28)
_EXTENDED = 0x4000


def is_cache(path: str) -> bool:
    return _CACHE.search(path) is not None


def is_git_index(path: str) -> bool:
    return _GIT_INDEX.search(path) is not None


def is_refreshed_index(path: str, new: str) -> bool:
    """Whether the file `new` stages just what the git index at `path` does."""
    if not is_git_index(path):
        return False
    try:
        old_data, new_data = _whole(path), _whole(new)
        # The index does not say whether its repository uses SHA-1 or SHA-256.
        return any(_lists_the_same(old_data, new_data, width) for width in (20, 32))
    except (OSError, ValueError):
        return False


def _whole(path: str) -> bytes:
    data = bytearray()
    for chunk in chunks(path):
        data += chunk
        if len(data) > _MAX_INDEX:
            raise ValueError("too large")
    return bytes(data)


def _lists_the_same(old: bytes, new: bytes, width: int) -> bool:
    try:
        return list(_staged(old, width)) == list(_staged(new, width))
    except (ValueError, IndexError, struct.error):
        return False


def _staged(data: bytes, width: int) -> Iterator[bytes]:
    """Each entry's mode, object, flags and name, and the extensions that are not mere caches."""
    signature, version, count = _HEADER.unpack_from(data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    at = _HEADER.size
    for _ in range(count):
        name = at + _TIMES_AND_IDS + width + 2
        name += 2 if int.from_bytes(data[name - 2 : name]) & _EXTENDED else 0
        if version == 4:  # A number comes first: how much of the last name to drop.
            while data[name] & 0x80:
                name += 1
            name += 1
        end = data.index(b"\0", name) + 1
        yield data[at:end][_MODE] + data[at + _TIMES_AND_IDS : end]
        at = end if version == 4 else at + (end - at + 7) // 8 * 8
    while at < len(data) - width:
        end = at + 8 + int.from_bytes(data[at + 4 : at + 8])
        if not data[at : at + 1].isupper():
            yield data[at:end]
        at = end
    if at != len(data) - width:
        raise ValueError("not an index")
