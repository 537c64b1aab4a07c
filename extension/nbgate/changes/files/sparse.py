"""Read and copy a file's content without filling its holes or making new ones."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress

from nbgate.core import progress

_COPY_SIZE, _READ_SIZE = 2**26, 2**20


class Extent:
    """A file object for the data between two holes. It leaves the descriptor's offset alone."""

    def __init__(self, descriptor: int, start: int, end: int) -> None:
        self._descriptor, self._offset, self._end = descriptor, start, end

    def read(self, n: int) -> bytes:
        data = os.pread(self._descriptor, min(n, self._end - self._offset), self._offset)
        self._offset += len(data)
        progress.advance(len(data))
        return data


def holes(descriptor: int) -> list[tuple[int, int]]:
    """Where each starts and ends."""
    return [(start, end) for start, end, is_hole in stretches(descriptor) if is_hole]


def stretches(descriptor: int) -> Iterator[tuple[int, int, bool]]:
    """The file's data and holes in order: where each starts and ends, and whether it is a hole."""
    status, offset = os.fstat(descriptor), 0
    # SEEK_HOLE also reports space that was preallocated and never written, which is no hole.
    if status.st_blocks * 512 < status.st_size:
        for start, end in _find_holes(descriptor, status.st_size):
            if offset < start:
                yield offset, start, False
            yield start, (offset := end), True
    if offset < status.st_size:
        yield offset, status.st_size, False


def copy(source: int, target: int) -> None:
    """Fill an empty file. Where the file system has reflinks, the two then share their blocks."""
    for start, end, is_hole in stretches(source):
        if is_hole:
            os.ftruncate(target, end)
        else:
            copy_range(source, target, start, end)


def copy_range(source: int, target: int, start: int, end: int) -> None:
    """Copy bytes to the same place in another file, as far as the source has them."""
    # It is missing on macOS, and refused between two file systems. A real error comes up again.
    with suppress(OSError, AttributeError):
        while start < end and (
            count := os.copy_file_range(source, target, min(end - start, _COPY_SIZE), start, start)
        ):
            start += count
            progress.advance(count)
    while start < end and (data := os.pread(source, min(end - start, _READ_SIZE), start)):
        write(target, data, start)
        start += len(data)


def write(descriptor: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.pwrite(descriptor, rest, offset + len(data) - len(rest)) :]
    progress.advance(len(data))


def _find_holes(descriptor: int, size: int) -> list[tuple[int, int]]:
    found, end, offset = [], 0, os.lseek(descriptor, 0, os.SEEK_CUR)
    try:
        while (start := _seek(descriptor, end, os.SEEK_HOLE, size)) < size:
            # A live file may gain data at `start` between the two seeks.
            if (end := _seek(descriptor, start, os.SEEK_DATA, size)) > start:
                found.append((start, end))
            else:
                end = start + 1
    finally:
        os.lseek(descriptor, offset, os.SEEK_SET)
    return found


def _seek(descriptor: int, offset: int, whence: int, size: int) -> int:
    """`size` if there is no more of that kind, or if the file system cannot tell."""
    try:
        return min(os.lseek(descriptor, offset, whence), size)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.EINVAL, errno.EOPNOTSUPP):
            return size
        raise
