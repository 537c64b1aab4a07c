"""Read and write a file's content without filling its holes or making new ones."""

import errno
import hashlib
import os
from collections.abc import Iterable, Iterator

from nbgate.changes.store.space import allocated
from nbgate.core import progress

Piece = bytes | int
"""Some data, or the length of a hole."""

_READ_SIZE = 2**20
_ZEROS = memoryview(bytes(_READ_SIZE))


class Extent:
    """A file object for the data between two holes. It leaves the descriptor's offset alone."""

    def __init__(self, descriptor: int, start: int, end: int | None) -> None:
        self._descriptor, self._offset, self._end = descriptor, start, end

    def read(self, n: int) -> bytes:
        wanted = n if self._end is None else min(n, self._end - self._offset)
        data = os.pread(self._descriptor, wanted, self._offset)
        self._offset += len(data)
        return data


def holes(descriptor: int) -> list[tuple[int, int]]:
    """Where each starts and ends."""
    status = os.fstat(descriptor)
    # SEEK_HOLE also reports space that was preallocated and never written, which is no hole.
    if allocated(status) >= status.st_size:
        return []
    found, end, offset = [], 0, os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        while (start := _seek(descriptor, end, os.SEEK_HOLE, status.st_size)) < status.st_size:
            # A live file may gain data at `start` between the two seeks.
            if (end := _seek(descriptor, start, os.SEEK_DATA, status.st_size)) > start:
                found.append((start, end))
            else:
                end = start + 1
    finally:
        os.lseek(descriptor, offset, os.SEEK_SET)
    return found


def extents(descriptor: int) -> Iterator[Extent | int]:
    """The file's data and the lengths of its holes, in order."""
    offset = 0
    for start, end in holes(descriptor):
        yield Extent(descriptor, offset, start)
        yield end - start
        offset = end
    yield Extent(descriptor, offset, None)


def read(descriptor: int) -> Iterator[Piece]:
    for extent in extents(descriptor):
        if isinstance(extent, int):
            yield extent
        else:
            while data := extent.read(_READ_SIZE):
                progress.advance(len(data))
                yield data


def write(descriptor: int, pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Fill an empty file, and pass each piece on to be hashed."""
    with open(descriptor, "wb", closefd=False) as file:
        piece: Piece = b""
        for piece in pieces:
            if isinstance(piece, int):
                file.seek(piece, os.SEEK_CUR)
            else:
                file.write(piece)
            yield piece
        if isinstance(piece, int):
            file.truncate()


def measure(pieces: Iterable[Piece]) -> tuple[str, int]:
    """The SHA-256 and the size of the whole content, in which a hole reads as zeros."""
    digest, size = hashlib.sha256(), 0
    for piece in pieces:
        if isinstance(piece, int):
            for done in range(0, piece, _READ_SIZE):
                digest.update(_ZEROS[: piece - done])
            size += piece
        else:
            digest.update(piece)
            size += len(piece)
    return digest.hexdigest(), size


def _seek(descriptor: int, offset: int, whence: int, size: int) -> int:
    """`size` if there is no more of that kind, or if the file system cannot tell."""
    try:
        return min(os.lseek(descriptor, offset, whence), size)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.EINVAL, errno.EOPNOTSUPP):
            return size
        raise
