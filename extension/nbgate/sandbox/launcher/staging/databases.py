"""Copies a SQLite or DuckDB database, with its logs, in one consistent state while others write it.

No engine is loaded, so nothing of the file is parsed but a few bytes of its headers. SQLite's own
locks hold writers off. DuckDB has no lock for that, so every copy is also checked afterwards, and
made again if the database has moved on.
"""

import contextlib
import errno
import fcntl
import os
import stat
import time
from collections.abc import Callable

from ..linux import FLOCK, OFD_GETLK, OFD_SETLK

SQLITE_LOGS = ("-wal", "-journal")
DUCKDB_LOGS = (".wal", ".wal.checkpoint", ".wal.recovery")
WAL_INDEX = "-shm"

Stamps = dict[str, list[int]]
"""The inode, size and date of a database's files, by suffix. The main file has none."""
Put = Callable[[str, int, int], None]
"""Copies one file. Takes its suffix, a descriptor, and how many bytes to copy."""

# Byte ranges from SQLite's file format, as (start, length).
_PENDING, _RESERVED, _SHARED = (2**30, 1), (2**30 + 1, 1), (2**30 + 2, 510)
_FIRST_READ_MARKS = (123, 2)
"""In the WAL index. The first keeps checkpoints off, and the second a restart of the log."""
_EDGE_BYTES = 64
_CLOCK_TICK_NS = 10_000_000
_RETRY_SECONDS = 0.002
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def logs_for(descriptor: int) -> tuple[str, ...]:
    """The suffixes that this file's logs would have. Empty if it is no database."""
    head = os.pread(descriptor, 16, 0)
    if head == b"SQLite format 3\0":
        return SQLITE_LOGS
    return DUCKDB_LOGS if head[8:12] == b"DUCK" else ()


def stamps_of(folder: int, name: str, logs: tuple[str, ...]) -> Stamps:
    with contextlib.ExitStack() as stack:
        return _stamps(_open_all(stack, folder, name, logs))


def copy(folder: int, name: str, put: Put, gives_up: Callable[[], bool]) -> Stamps:
    """Returns the state that was copied. Raises `BlockingIOError` if it gave up waiting for one."""
    while True:
        with contextlib.suppress(BlockingIOError), contextlib.ExitStack() as stack:
            if stamps := _attempt(stack, folder, name, put):
                return stamps
        if gives_up():
            raise BlockingIOError(
                errno.EAGAIN, "another process kept it locked or kept changing it"
            )
        time.sleep(_RETRY_SECONDS)


def copy_bytes(source: int, target: int, size: int) -> None:
    """Where the file system can, the two then share their blocks."""
    offset = 0
    with contextlib.suppress(OSError, AttributeError):
        while count := os.copy_file_range(source, target, size - offset, offset, offset):
            offset += count
    while data := os.pread(source, min(size - offset, 2**20), offset):
        offset += os.pwrite(target, data, offset)


def wait_for_clock(mtime_ns: int) -> None:
    """Files take their dates from a coarse clock. After this, any write gives a newer date."""
    if 0 < (left := mtime_ns + _CLOCK_TICK_NS - time.time_ns()) <= 2 * _CLOCK_TICK_NS:
        time.sleep(left / 1e9)


def _attempt(stack: contextlib.ExitStack, folder: int, name: str, put: Put) -> Stamps | None:
    main = _open(stack, folder, name)
    logs = logs_for(main)
    if logs is SQLITE_LOGS:
        _lock(main, fcntl.F_RDLCK, _PENDING)
        _lock(main, fcntl.F_RDLCK, _SHARED)
        _lock(main, fcntl.F_UNLCK, _PENDING)
        with contextlib.suppress(FileNotFoundError):
            _lock(_open(stack, folder, name + WAL_INDEX), fcntl.F_RDLCK, _FIRST_READ_MARKS)
    before = _stamps({"": main})[""]
    files = _open_all(stack, folder, name, logs)
    if logs is SQLITE_LOGS and is_locked(main, _RESERVED):
        files.pop("-journal", None)  # Its transaction has not touched the main file yet.
    stamps = _stamps(files)
    edges = {suffix: _edges(files[suffix], size) for suffix, (_, size, _) in stamps.items()}
    wait_for_clock(max(mtime_ns for _, _, mtime_ns in stamps.values()))
    for suffix, (_, size, _) in stamps.items():
        put(suffix, files[suffix], size)
    # A log may grow meanwhile, but must not start over.
    kept = all(edges[suffix] == _edges(files[suffix], stamps[suffix][1]) for suffix in files)
    return stamps if kept and before == stamps[""] == _stamps({"": main})[""] else None


def _open(stack: contextlib.ExitStack, folder: int, name: str) -> int:
    if stat.S_ISCHR(os.lstat(name, dir_fd=folder).st_mode):
        raise FileNotFoundError(errno.ENOENT, "a draft has deleted it")
    descriptor = os.open(name, _READ, dir_fd=folder)
    stack.callback(os.close, descriptor)
    return descriptor


def _open_all(
    stack: contextlib.ExitStack, folder: int, name: str, logs: tuple[str, ...]
) -> dict[str, int]:
    """The main file, and the logs with data. SQLite may retire a journal by zeroing its start."""
    files = {"": _open(stack, folder, name)}
    for suffix in logs:
        with contextlib.suppress(FileNotFoundError):
            log = _open(stack, folder, name + suffix)
            first = os.pread(log, 1, 0)
            if first and (suffix != "-journal" or any(first)):
                files[suffix] = log
    return files


def _stamps(files: dict[str, int]) -> Stamps:
    statuses = {suffix: os.fstat(descriptor) for suffix, descriptor in files.items()}
    return {suffix: [s.st_ino, s.st_size, s.st_mtime_ns] for suffix, s in statuses.items()}


def _edges(descriptor: int, size: int) -> tuple[bytes, bytes]:
    length = min(size, _EDGE_BYTES)
    return os.pread(descriptor, length, 0), os.pread(descriptor, length, size - length)


def _lock(descriptor: int, kind: int, span: tuple[int, int]) -> None:
    """The lock belongs to the descriptor, so closing another one does not drop it."""
    fcntl.fcntl(descriptor, OFD_SETLK, FLOCK.pack(kind, os.SEEK_SET, *span, 0))


def is_locked(descriptor: int, span: tuple[int, int]) -> bool:
    found = fcntl.fcntl(descriptor, OFD_GETLK, FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, *span, 0))
    return bool(FLOCK.unpack(found)[0] != fcntl.F_UNLCK)
