"""Tell whether a database file is in use. Replacing one then would lose or corrupt data."""

import fcntl
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from nbgate.changes.looking import reading

_SIDECAR = re.compile(r"(?:-wal|-shm|-journal|\.wal)\Z")
_SMALLEST = 512
_LOCK = struct.Struct("hhqqi4x")


def is_database(path: str) -> bool:
    """SQLite or DuckDB, by its first bytes."""
    with suppress(OSError):
        if os.lstat(path).st_size >= _SMALLEST:
            with reading(path) as descriptor:
                head = os.pread(descriptor, 16, 0)
            return head == b"SQLite format 3\0" or head[8:12] == b"DUCK"
    return False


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


def holder(database: str, spared: Callable[[str], bool] = lambda pid: False) -> str | None:
    """Who has it open, for a reader. Of other users' processes, only their locks can be seen."""
    any_spared = False
    for pid in _openers(database):
        if spared(pid):
            any_spared = True
            continue
        with suppress(OSError), open(f"/proc/{pid}/comm", errors="replace") as name:
            return f"process {pid} ({name.read().strip()})"
    return "another process" if not any_spared and _is_locked(database) else None


def _openers(path: str) -> Iterator[str]:
    try:
        wanted, pids = os.stat(path), [pid for pid in os.listdir("/proc") if pid.isdigit()]
    except OSError:
        return
    name = f"/{os.path.basename(path)}"
    for pid in pids:
        with suppress(OSError):
            links = (f"/proc/{pid}/fd/{each}" for each in os.listdir(f"/proc/{pid}/fd"))
            if any(_leads_to(link, name, wanted) for link in links):
                yield pid


def _leads_to(link: str, name: str, wanted: os.stat_result) -> bool:
    # By name first, since a look at a file on a dead share would hang.
    try:
        return os.readlink(link).endswith(name) and os.path.samestat(os.stat(link), wanted)
    except OSError:
        return False


def _is_locked(path: str) -> bool:
    with suppress(OSError), reading(path) as descriptor:
        if sys.platform != "linux":
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return False
        asked = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        return bool(_LOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))[0] != fcntl.F_UNLCK)
    return sys.platform != "linux"
