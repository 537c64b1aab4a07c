"""The SQLite and DuckDB connections that code leaves open from one call to the next.

In a staged folder, such a connection has a private copy of its database. It stays open only while
that copy is just like the real one. Any other is closed, so that its next use fails.
"""

import contextlib
import fcntl
import gc
import io
import os
import stat
import sys
import time
from collections.abc import Callable, Collection
from typing import Any

_LOGS = ("-wal", "-journal", ".wal")
_COARSE_CLOCK = 5
"""`CLOCK_REALTIME_COARSE`, from which files get their timestamps."""


class Connections:
    """Finds the code's open databases, and closes the connections that must not be reused."""

    def __init__(self) -> None:
        self._paths: dict[tuple[int, int, int], str] = {}
        """By descriptor, device and inode. In an earlier view, a path has lost its start."""
        self._began_ns = 0
        self.closed: list[str] = []
        """The databases whose connections were closed in this call."""
        self.rolled_back: list[str] = []
        self.outdated: list[str] = []
        """Those that had changed, or been replaced, when this call began."""

    def begin(self, outdated: Collection[str], files: Callable[[], Collection[int]]) -> None:
        """`files` lists the descriptors that are open on the user's files."""
        self.closed, self.rolled_back = [], []
        replaced = (path for key, path in self._paths.items() if _is_unlinked(*key))
        self.outdated = sorted({*outdated, *replaced})
        if self.outdated:
            self._close(self.outdated, files())
        self._began_ns = time.clock_gettime_ns(_COARSE_CLOCK) if sys.platform == "linux" else 0

    def close_written(self, staged: Collection[int], paused: Collection[int]) -> None:
        """Closing checkpoints the log into the main file, which is then the whole change."""
        databases = self.open_among([*staged, *paused])
        self._paths = {key: path for key, path in self._paths.items() if key[0] in databases}
        written = set()
        for number, path in databases.items():
            if number in paused:
                # With the real files, a connection that has no log can stay.
                own = _logs_of(path, paused)
                is_written = any(can_write(log) and _has_data(log) for log in own)
            else:
                logs: list[int | str] = [
                    *_logs_of(path, staged),
                    *(path + suffix for suffix in _LOGS),
                ]
                is_written = os.fstat(number).st_mtime_ns >= self._began_ns
                is_written = is_written or any(map(_has_data, logs))
            if is_written:
                written.add(path)
        if written:
            self._close(written, databases)

    def knows(self, number: int, status: os.stat_result) -> bool:
        return (number, status.st_dev, status.st_ino) in self._paths

    def open_among(self, files: Collection[int]) -> dict[int, str]:
        """The descriptors of main files, with their paths."""
        found = {}
        for number in files:
            with contextlib.suppress(OSError):
                status, path = os.fstat(number), os.readlink(f"/proc/self/fd/{number}")
                if _is_readable(number):
                    path = self._paths.setdefault((number, status.st_dev, status.st_ino), path)
                    head = os.pread(number, 16, 0)
                    if head == b"SQLite format 3\0" or head[8:12] == b"DUCK":
                        found[number] = path
        return found

    def _close(self, paths: Collection[str], files: Collection[int]) -> None:
        gc.collect()  # Nobody needs to hear of a connection that the code has let go of.
        _release_pooled(paths)
        databases, everything = self.open_among(files), gc.get_objects()
        if sqlite := sys.modules.get("sqlite3"):
            cursors = [each for each in everything if issubclass(type(each), sqlite.Cursor)]
            for each in (each for each in everything if issubclass(type(each), sqlite.Connection)):
                with contextlib.suppress(Exception):
                    self._close_sqlite(each, cursors, paths)
        for file in (each for each in everything if type(each) is io.FileIO):
            if not file.closed and databases.get(file.fileno()) in paths:
                file.close()
        if duckdb := sys.modules.get("duckdb"):
            # The collector does not list these, but does list what refers to them.
            kind = duckdb.DuckDBPyConnection
            found = {id(each): each for each in gc.get_referents(*everything) if type(each) is kind}
            for connection in (*found.values(), duckdb.default_connection()):
                with contextlib.suppress(Exception):
                    _close_duckdb(connection, paths)
        del everything
        gc.collect()
        self.closed += sorted(set(databases.values()) - set(self.open_among(files).values()))

    def _close_sqlite(self, connection: Any, cursors: list[Any], paths: Collection[str]) -> None:
        if own := [file for file in _sqlite_files(connection) if file in paths]:
            # A cursor in the middle of its rows would keep the file open.
            for cursor in (each for each in cursors if each.connection is connection):
                cursor.close()
            self.rolled_back += own if connection.in_transaction else []
            connection.close()


def _sqlite_files(connection: Any) -> list[str]:
    # A cursor that is made this way has none of the code's row factory.
    with contextlib.closing(sys.modules["sqlite3"].Cursor(connection)) as cursor:
        rows = cursor.execute("PRAGMA database_list").fetchall()
    return [os.path.realpath(os.fsdecode(row[2])) for row in rows]


def _release_pooled(paths: Collection[str]) -> None:
    """Have SQLAlchemy close its idle connections itself, so that an engine reconnects unasked."""
    if kind := getattr(sys.modules.get("sqlalchemy.pool"), "ConnectionPoolEntry", None):
        for entry in [each for each in gc.get_objects() if issubclass(type(each), kind)]:
            with contextlib.suppress(Exception):
                if not entry.in_use and set(_sqlite_files(entry.dbapi_connection)) & set(paths):
                    entry.close()


def _close_duckdb(connection: Any, paths: Collection[str]) -> None:
    query = (
        "SELECT database_name, path FROM duckdb_databases() WHERE path IS NOT NULL OR NOT internal"
    )
    with connection.cursor() as cursor:
        databases = cursor.execute(f"{query} ORDER BY database_oid").fetchall()
        own = [name for name, path in databases if path and os.path.realpath(path) in paths]
        if own and databases[0][0] not in own:  # They are attached to another, which stays.
            with contextlib.suppress(Exception):
                for name in own:
                    cursor.execute('DETACH "{}"'.format(name.replace('"', '""')))
                return
    if own:
        connection.close()


def _logs_of(path: str, files: Collection[int]) -> list[int]:
    names = tuple(f"/{os.path.basename(path)}{suffix}" for suffix in _LOGS)
    return [number for number in files if os.readlink(f"/proc/self/fd/{number}").endswith(names)]


def _is_unlinked(number: int, device: int, inode: int) -> bool:
    with contextlib.suppress(OSError):
        status = os.fstat(number)
        return (status.st_dev, status.st_ino, status.st_nlink) == (device, inode, 0)
    return False


def _has_data(log: int | str) -> bool:
    with contextlib.suppress(OSError):
        return os.stat(log).st_size > 0
    return False


def _is_readable(number: int) -> bool:
    return fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY


def can_write(number: int) -> bool:
    """By the mode of its /proc link, since the sandbox fakes a placeholder's flags.

    In a paused folder, a descriptor becomes writable only with its first write.
    """
    return bool(os.lstat(f"/proc/self/fd/{number}").st_mode & stat.S_IWUSR)
