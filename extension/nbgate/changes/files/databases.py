"""A SQLite or DuckDB database as one unit: its main file, and the logs that stand beside it."""

import os
from collections.abc import Iterable, Sequence
from functools import cache

from nbgate.changes.entries import Entry, Form, InodeFate
from nbgate.changes.files.nofollow import hashed, look, reading
from nbgate.changes.files.safe_open import Closing
from nbgate.changes.files.view import DISK, WorkspaceView

LOGS = ("-wal", "-journal", ".wal", ".wal.checkpoint", ".wal.recovery")
"""SQLite's two, and DuckDB's."""

Stamps = dict[str, list[int]]
"""The inode, size and date of a database's main file and of its logs with data, by suffix."""

_SUFFIXES = (*LOGS, "-shm")
_SQLITE = b"SQLite format 3\0"
_SQLITE_LOG_STARTS = {"-wal": b"\x37\x7f\x06", "-journal": b"\xd9\xd5\x05\xf9"}
_SMALLEST = 512
_PEEK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_WRITE_VERSION, _CHANGE_COUNTER = slice(18, 19), slice(24, 28)


def is_database(path: str) -> bool:
    """By its first bytes, whatever its name."""
    return _is_database_head(_head(path, _SMALLEST))


def is_database_in(folder: int, name: str, size: int) -> bool:
    """As `is_database`, for a regular file whose size is known. Raises `OSError`."""
    if size < _SMALLEST:
        return False
    with Closing(os.open(name, _PEEK, dir_fd=folder)) as descriptor:
        return _is_database_head(os.pread(descriptor, 32, 0))


def is_in_wal_mode(path: str) -> bool:
    head = _head(path, _SMALLEST)
    return head.startswith(_SQLITE) and head[_WRITE_VERSION] == b"\2"


def commit_count(path: str) -> int | None:
    """SQLite counts the commits to a database that is not in WAL mode."""
    head = _head(path, _SMALLEST)
    is_counted = head.startswith(_SQLITE) and head[_WRITE_VERSION] == b"\1"
    return int.from_bytes(head[_CHANGE_COUNTER]) if is_counted else None


def with_sidecars(database: str) -> list[str]:
    """Its own path, and those of the logs and locks that it may have."""
    return [database, *(database + suffix for suffix in _SUFFIXES)]


def without_suffix(path: str) -> str:
    """For a name like that of a database's log, the database's. Any other stays as it is."""
    if not path.endswith(_SUFFIXES):
        return path
    return path.removesuffix(next(filter(path.endswith, _SUFFIXES)))


def database_of(path: str) -> str | None:
    """The database that a file is, or is the log of."""
    return next(filter(is_database, dict.fromkeys((path, without_suffix(path)))), None)


def is_idle_sidecar(path: str, size: int) -> bool:
    """Whether SQLite makes this file just to read, and it holds none of the data."""
    holds_nothing = path.endswith("-shm") or (path.endswith("-wal") and not size)
    return holds_nothing and is_database(without_suffix(path))


def logs_with_data(database: str) -> list[str]:
    """The database's non-empty logs. SQLite would replay them even into a new main file."""
    if not (ends := [end for end in LOGS if os.access(database + end, os.F_OK)]):
        return []
    if _head(database, _SMALLEST)[8:12] == b"DUCK":
        return [database + end for end in ends if end[0] == "." and _head(database + end)]
    starts = _SQLITE_LOG_STARTS.items()
    return [database + end for end, start in starts if _head(database + end).startswith(start)]


def stamps_of(database: str) -> Stamps:
    nodes = {path: look(path) for path in (database, *logs_with_data(database))}
    stamps = {path: node.stamp for path, node in nodes.items() if node and node.stamp}
    return {path[len(database) :]: list(stamp[:3]) for path, stamp in stamps.items()}


def databases_in(entries: Iterable[Entry], view: WorkspaceView = DISK) -> list[str]:
    """Those whose files a change set changes, or whose leftover logs a new file would get."""
    found: dict[str, None] = {}
    is_there = cache(lambda folder: os.path.lexists(view.locate(folder)))
    for entry in entries:
        forms = {node.form for node in (entry.before, entry.after) if node}
        if (
            Form.FILE in forms
            and not entry.in_place
            and is_there(entry.path.rpartition("/")[0] or "/")
        ):
            names = dict.fromkeys((entry.path, without_suffix(entry.path)))
            is_large = entry.after is not None and entry.after.size >= _SMALLEST
            if database := next((name for name in names if is_database(view.locate(name))), None):
                found[database] = None
            elif is_large and _logs_in(view, entry.path):
                found[entry.path] = None
    return list(found)


def unchanged_parts(
    entries: Sequence[Entry], view: WorkspaceView = DISK, *, by_engine: bool = False
) -> list[Entry]:
    """`KEEP` entries for the files of each changed database that do not change themselves.

    They make apply and undo check the whole database. A log is valid for only one state of its main
    file, so if something other than the engine replaces or moves the main file, its log gets no
    entry, and the conflict check then refuses the change.
    """
    own = {entry.path: entry for entry in entries}
    parts = []
    for database in databases_in(entries, view):
        main = own.get(database)
        is_replaced = main is not None and not main.in_place and (main.after or main.moved_to)
        logs = [] if is_replaced and not by_engine else _logs_in(view, database)
        for path in (path for path in (database, *logs) if path not in own):
            if node := view.look(path):
                node = hashed(view.locate(path), node)
                parts.append(Entry(path, node, node, way=InodeFate.KEEP))
    return parts


def _logs_in(view: WorkspaceView, database: str) -> list[str]:
    """A draft that has a database has all its logs too."""
    main = view.locate(database)
    return [database + log[len(main) :] for log in logs_with_data(main)]


def _is_database_head(head: bytes) -> bool:
    return head.startswith(_SQLITE) or head[8:12] == b"DUCK"


def _head(path: str, least: int = 1) -> bytes:
    try:
        if os.lstat(path).st_size < least:
            return b""
        with reading(path) as descriptor:
            return os.pread(descriptor, 32, 0)
    except OSError:
        return b""
