"""Recognise a database's file, and the files that stand beside it."""

import os
import re
from contextlib import suppress

from nbgate.changes.looking import reading

_SUFFIXES = ("-journal", "-wal", "-shm", ".wal")
_SIDECAR = re.compile(f"(?:{'|'.join(map(re.escape, _SUFFIXES))})\\Z")
_SMALLEST = 512


def is_database(path: str) -> bool:
    """SQLite or DuckDB, by its first bytes."""
    with suppress(OSError):
        if os.lstat(path).st_size >= _SMALLEST:
            with reading(path) as descriptor:
                head = os.pread(descriptor, 16, 0)
            return head == b"SQLite format 3\0" or head[8:12] == b"DUCK"
    return False


def with_sidecars(database: str) -> list[str]:
    """Its own path, and those of the logs and locks that it may have."""
    return [database, *(database + suffix for suffix in _SUFFIXES)]


def without_suffix(path: str) -> str:
    """For a name like that of a database's log, the database's. Any other stays as it is."""
    return _SIDECAR.sub("", path)


def database_of(path: str) -> str | None:
    """The database that a file is, or is the log of."""
    return next(filter(is_database, dict.fromkeys((path, without_suffix(path)))), None)


def is_idle_sidecar(path: str, size: int) -> bool:
    """Whether SQLite makes this file just to read, and it holds none of the data."""
    holds_nothing = path.endswith("-shm") or (path.endswith("-wal") and not size)
    return holds_nothing and is_database(without_suffix(path))
