"""Tell whether a file is in use. Replacing a database then would lose or corrupt data."""

import ctypes
import fcntl
import os
import signal
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from nbgate.changes.looking import reading

_SHARES = (0x6969, 0xFF534D42, 0xFE534D42)
_LOCK = struct.Struct("hhqqi4x")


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


def may_be_written(path: str) -> bool:
    return _is_open_to_write(path) is not False


def is_being_written(path: str) -> bool:
    is_open = _is_open_to_write(path)
    return any(_openers(path)) if is_open is None else is_open


def _is_open_to_write(path: str) -> bool | None:
    """The kernel gives no read lease on such a file. None where it gives none at all."""
    if sys.platform == "linux":
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The usual SIGIO would be fatal.
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return None if _is_on_a_share(file.fileno()) else True
            return False
    return None


def _is_on_a_share(descriptor: int) -> bool:
    """NFS and SMB refuse a lease in the same words when their server has lent them none."""
    status = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).fstatfs(descriptor, status)
    return ctypes.c_uint.from_buffer(status).value in _SHARES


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
