"""Diagnose why a SQLite store fails, and say how to mend it."""

import errno
import json
import os
import sqlite3
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

_AGAIN = "Calls then run again, with no restart."
_LAST_BYTES = 2**16


class Trouble(StrEnum):
    """The known causes of failure. Each value is the message for the user."""

    FULL = (
        "its disk is full, or your quota is spent. Free some space there. "
        f"{_AGAIN} `jupyter nbgate prune` then makes the store smaller."
    )
    READ_ONLY = (
        "it is read-only. Make it and its folder writable, or set JUPYTER_DATA_DIR to a folder "
        "that is."
    )
    LOCKED = (
        "another program keeps it locked, such as a database shell in a transaction or a suspended "
        f"script. End that, or let it go on. {_AGAIN}"
    )
    DAMAGED = (
        "it is damaged. Move it aside, with any files beside it that end in -wal and -shm, and a "
        "new store is begun. Or put a backup in its place."
    )
    ALTERED = (
        "its tables are not as this nbgate expects. If a newer one has used it, upgrade nbgate. "
        f"Otherwise {DAMAGED}"
    )


_OF_ERRNO = {
    errno.ENOSPC: Trouble.FULL,
    errno.EDQUOT: Trouble.FULL,
    errno.EROFS: Trouble.READ_ONLY,
    errno.EACCES: Trouble.READ_ONLY,
    errno.EPERM: Trouble.READ_ONLY,
}
_OF_SQLITE = {
    sqlite3.SQLITE_FULL: Trouble.FULL,
    sqlite3.SQLITE_READONLY: Trouble.READ_ONLY,
    sqlite3.SQLITE_BUSY: Trouble.LOCKED,
    sqlite3.SQLITE_CORRUPT: Trouble.DAMAGED,
    sqlite3.SQLITE_NOTADB: Trouble.DAMAGED,
}
_VAGUE = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


def trouble_of(cause: BaseException, folder: Path) -> Trouble | None:
    if isinstance(cause, OSError):
        return _OF_ERRNO.get(cause.errno or 0)
    if isinstance(cause, json.JSONDecodeError):
        return Trouble.DAMAGED
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    if code in _VAGUE:
        return _of_folder(folder)
    if code == sqlite3.SQLITE_ERROR and str(cause).startswith(("no such table", "no such column")):
        return Trouble.ALTERED
    return _OF_SQLITE.get(code)


def _of_folder(folder: Path) -> Trouble | None:
    """Inspect the folder, since SQLite does not say why it could not create or grow a log file."""
    with suppress(OSError):
        disk = os.statvfs(folder)
        if not os.access(folder, os.W_OK):
            return Trouble.READ_ONLY
        has_no_blocks = disk.f_blocks and disk.f_bavail * disk.f_frsize < _LAST_BYTES
        if has_no_blocks or (disk.f_files and not disk.f_favail):
            return Trouble.FULL
    return None
