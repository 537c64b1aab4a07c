"""Find the processes that have a file open or mapped. Replacing its inode would cut them off.

A lease tells at once whether anybody has. Only then, or where no lease is given, is /proc searched.
"""

import ctypes
import fcntl
import os
import signal
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from nbgate.changes.files.safe_open import Closing, descriptor_of
from nbgate.core.launcher import LAUNCHER_MARK
from nbgate.core.text import one_line

_SHARES = (0x6969, 0xFF534D42, 0xFE534D42)
_LOCK = struct.Struct("hhqqi4x")
_FRESH_SECONDS = 0.5

WHOLE_FILE_LOCK = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
"""Linux's `struct flock` for a write lock on all of a file."""


@dataclass(frozen=True)
class Holder:
    """One descriptor or mapping of a file."""

    pid: int
    """0 for a process that cannot be seen, such as another user's."""
    flags: int | None = None
    """Those of a descriptor. None for a mapping, or if they cannot be seen."""
    position: int = 0

    @property
    def only_reads(self) -> bool:
        return self.flags is not None and self.flags & os.O_ACCMODE == os.O_RDONLY

    @property
    def only_writes(self) -> bool:
        return self.flags is not None and self.flags & os.O_ACCMODE == os.O_WRONLY

    @property
    def appends(self) -> bool:
        return self.flags is not None and bool(self.flags & os.O_APPEND)

    @property
    def is_sandboxed(self) -> bool:
        pid = self.pid
        while pid > 1:
            if _is_keeper(pid):
                return True
            fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            pid = int(fields[1]) if fields else 0
        return False

    @property
    def is_idle_worker(self) -> bool:
        """Whether it is a `python` worker that is stopped between calls, or a sandbox's keeper.

        Before its next call, the worker closes its connections to databases that were replaced.
        """
        is_stopped = _read(f"/proc/{self.pid}/stat").rpartition(b")")[2].split()[:1] == [b"T"]
        return _is_keeper(self.pid) or (is_stopped and self.only_reads and self.is_sandboxed)

    @property
    def name(self) -> str:
        if not self.pid:
            return "another process"
        command = one_line(_read(f"/proc/{self.pid}/comm").decode(errors="replace").strip(), 40)
        whose = ""
        if self.is_sandboxed:
            whose = ", which an agent's call started"
        elif b"ipykernel" in _read(f"/proc/{self.pid}/cmdline"):
            whose = ", a notebook's kernel"
        return f"process {self.pid} ({command}{whose})"


class Holders:
    """Looks up who holds a file, with one cached scan of /proc. `refresh` clears the cache."""

    def __init__(self) -> None:
        self._by_inode: dict[int, list[_Use]] | None = None
        self._searched = 0.0

    def of(self, path: str) -> list[Holder]:
        """Who has it open or mapped, but not idle workers or those that run it."""
        try:
            status = os.lstat(path)
            with Closing(descriptor_of(path)) as descriptor:
                if _is_leased(descriptor, fcntl.F_WRLCK):
                    return []
                has_no_writer = _is_leased(descriptor, fcntl.F_RDLCK)
                has_lock = _is_locked(descriptor)
        except FileNotFoundError:
            return []
        except OSError:
            has_no_writer, has_lock = None, False
            if not os.path.isfile(path):
                return []
        found = self._search(path, status)
        if has_no_writer is False and all(holder.only_reads for holder in found):
            self.refresh()
            found = self._search(path, status)
        is_unseen = has_no_writer is False and all(holder.only_reads for holder in found)
        if (is_unseen and may_be_written(path)) or (has_lock and not found):
            found.append(Holder(0))
        return found if has_lock or not all(each.is_idle_worker for each in found) else []

    def writers(self, path: str) -> list[Holder]:
        """Those that have it open for writing, or mapped."""
        return [holder for holder in self.of(path) if not holder.only_reads]

    def refresh(self) -> None:
        self._by_inode = None

    def _search(self, path: str, status: os.stat_result) -> list[Holder]:
        if self._by_inode is None or time.monotonic() - self._searched > _FRESH_SECONDS:
            self._by_inode = defaultdict(list)
            for use in _uses():
                self._by_inode[use.inode].append(use)
            self._searched = time.monotonic()
        return [use.holder for use in self._by_inode[status.st_ino] if use.is_of(path, status)]


def may_be_written(path: str) -> bool:
    with suppress(OSError), Closing(descriptor_of(path)) as descriptor:
        return not _is_leased(descriptor, fcntl.F_RDLCK)
    return True


def _is_keeper(pid: int) -> bool:
    return _read(f"/proc/{pid}/cmdline").endswith(f"\0{LAUNCHER_MARK}\0".encode())


@dataclass(frozen=True)
class _Use:
    holder: Holder
    inode: int
    link: str = ""
    """Under /proc, for a descriptor."""
    device: int = 0
    name: str = ""

    def is_of(self, path: str, status: os.stat_result) -> bool:
        if not self.link:
            # Btrfs gives another device here than `stat` does.
            is_same = self.device == status.st_dev or self.name == path
            return is_same and b"\0NBGATE_STAGED=" not in _environment(self.holder.pid)
        with suppress(OSError):
            return os.path.samestat(os.stat(self.link), status)
        return False


def _uses() -> Iterator[_Use]:
    with suppress(OSError):
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with suppress(OSError):
                yield from _descriptors(pid)
                yield from _mappings(pid)


def _descriptors(pid: int) -> Iterator[_Use]:
    """By `fdinfo`, since a `stat` of a file on a dead share would hang."""
    for number in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{number}"
        with suppress(OSError, KeyError):
            if os.readlink(link).startswith("/"):
                lines = _read(f"/proc/{pid}/fdinfo/{number}").splitlines()[:4]
                facts = dict(line.partition(b":")[::2] for line in lines)
                holder = Holder(pid, int(facts[b"flags"], 8), int(facts[b"pos"]))
                # Linux gives the inode from 5.14 on.
                yield _Use(holder, int(facts.get(b"ino") or os.stat(link).st_ino), link)


def _mappings(pid: int) -> Iterator[_Use]:
    files: dict[tuple[bytes, bytes], bytes] = {}
    programs = set()
    for line in _read(f"/proc/{pid}/maps").splitlines():
        if b" /" in line:
            _, access, _, device, inode, name = line.split(maxsplit=5)
            files[device, inode] = name
            if b"x" in access:
                programs.add((device, inode))
    for device, inode in files.keys() - programs:
        number = os.makedev(*(int(part, 16) for part in device.split(b":")))
        yield _Use(Holder(pid), int(inode), device=number, name=os.fsdecode(files[device, inode]))


def _environment(pid: int) -> bytes:
    return b"\0" + _read(f"/proc/{pid}/environ")


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""


def _is_leased(descriptor: int, kind: int) -> bool | None:
    """Linux gives a write lease only if nobody else has the file open, and a read lease only if
    nobody has it open for writing. None where it gives none at all, as on another user's file."""
    if sys.platform != "linux":
        return None
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # The usual SIGIO would be fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, kind)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return None if _is_on_a_share(descriptor) else False
    except OSError:
        return None
    return True


def _is_on_a_share(descriptor: int) -> bool:
    """NFS and SMB refuse a lease in the same words when their server has lent them none."""
    status = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).fstatfs(descriptor, status)
    return ctypes.c_uint.from_buffer(status).value in _SHARES


def _is_locked(descriptor: int) -> bool:
    """Whether any process has a lock on it, which also reveals NFS clients on other machines."""
    if sys.platform != "linux":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return True
        return False
    with suppress(OSError):
        found = fcntl.fcntl(descriptor, fcntl.F_GETLK, WHOLE_FILE_LOCK)
        return bool(_LOCK.unpack(found)[0] != fcntl.F_UNLCK)
    return False
