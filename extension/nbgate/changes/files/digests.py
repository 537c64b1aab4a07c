"""The digest by which a file's content is known.

That of a small content is its SHA-256. A large one is cut into blocks of a fixed size, and its
digest is the BLAKE3 of theirs, with a prefix. So threads can share the reading, a hole is not read
at all, and the blocks in which two versions differ are known without reading either again.
"""

import hashlib
import os
import threading
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

from blake3 import blake3

from nbgate.changes.files import sparse
from nbgate.core import progress

LARGE = 2**24
BLOCK = 2**18
PREFIX = "b3-"

_SPAN = 64 * BLOCK
"""What a thread reads at a time."""
_THREADS = 4
_REMEMBERED = 16

_recent: dict[str, list[bytes]] = {}
"""The blocks' digests of the last few large contents, by the digest of the whole."""
_recent_lock = threading.Lock()


def is_by_blocks(digest: str) -> bool:
    return digest.startswith(PREFIX)


def are_comparable(one: str, other: str) -> bool:
    """Whether two digests are known and of one kind, so they differ only if the contents do."""
    return bool(one and other) and is_by_blocks(one) == is_by_blocks(other)


def of_file(descriptor: int, like: str = "") -> str:
    """`like` is a digest that it will be compared with. Earlier releases used SHA-256 for all."""
    size = os.fstat(descriptor).st_size
    if is_by_blocks(like) if like else size >= LARGE:
        return _of_blocks(_read_blocks(descriptor, size))
    digest, offset = hashlib.sha256(), 0
    while data := os.pread(descriptor, min(max(size - offset, 2**12), 2**20), offset):
        digest.update(data)
        offset += len(data)
        progress.advance(len(data))
    return digest.hexdigest()


def of_bytes(data: bytes, like: str = "") -> str:
    if not (is_by_blocks(like) if like else len(data) >= LARGE):
        return hashlib.sha256(data).hexdigest()
    view = memoryview(data)
    return _of_blocks([of_block(view[at : at + BLOCK]) for at in range(0, len(data), BLOCK)])


def of_block(data: bytes | memoryview) -> bytes:
    return blake3(data).digest()


def blocks_of(descriptor: int, digest: str = "") -> tuple[str, list[bytes]]:
    """A large file's digest, and its blocks'. It is not read if its `digest` was just taken."""
    if blocks := _recent.get(digest):
        return digest, blocks
    blocks = _read_blocks(descriptor, os.fstat(descriptor).st_size)
    return _of_blocks(blocks), blocks


def _of_blocks(blocks: list[bytes]) -> str:
    digest = PREFIX + blake3(b"".join(blocks)).hexdigest()
    with _recent_lock:
        _recent.pop(digest, None)
        _recent[digest] = blocks
        if len(_recent) > _REMEMBERED:
            del _recent[next(iter(_recent))]
    return digest


def _read_blocks(descriptor: int, size: int) -> list[bytes]:
    blocks: list[bytes] = []
    read = partial(_read_span, descriptor, size, sparse.holes(descriptor))
    pool = ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1), "nbgate-digest")
    try:
        for span in pool.map(read, range(0, size, _SPAN)):
            blocks += span
            progress.advance(len(span) * BLOCK)
    finally:
        pool.shutdown(cancel_futures=True)
    return blocks


def _read_span(descriptor: int, size: int, holes: list[tuple[int, int]], start: int) -> list[bytes]:
    buffer, blocks = memoryview(bytearray(BLOCK)), []
    for offset in range(start, min(start + _SPAN, size), BLOCK):
        length = min(BLOCK, size - offset)
        place = bisect_right(holes, offset, key=lambda hole: hole[0])
        if place and holes[place - 1][1] >= offset + length:
            blocks.append(_of_zeros(length))
            continue
        filled = 0
        while filled < length and (
            count := os.preadv(descriptor, [buffer[filled:length]], offset + filled)
        ):
            filled += count
        blocks.append(of_block(buffer[:filled]))
    return blocks


@lru_cache(maxsize=4)
def _of_zeros(length: int) -> bytes:
    return of_block(bytes(length))
