"""Holds the record locks that a program takes through reserved descriptors.

A stand-in cannot take a write lock, and swapping it would drop every lock that the process has on
the file, in the middle of a transaction. So the keeper opens the file once for each process, and
locks that. Other programs, inside and outside, meet these locks as they would the real ones.
"""

import contextlib
import fcntl
import os
import re
import select
from collections.abc import Callable
from dataclasses import dataclass

from .. import linux
from ..filesystem.resolve import link_to
from ..job import SandboxJob
from ..linux import FLOCK, OFD_GETLK, OFD_SETLK, OFD_SETLKW
from ..seccomp.traps import Trap
from . import reserved_fds

OF_PROCESSES = {fcntl.F_GETLK: OFD_GETLK, fcntl.F_SETLK: OFD_SETLK, fcntl.F_SETLKW: OFD_SETLKW}
OF_DESCRIPTORS = (OFD_SETLK, OFD_SETLKW)
_HELD = re.compile(r"^lock:.* OFDLCK +\w+ +(\w+) .* (\d+) (\d+|EOF)$", re.MULTILINE)

Key = tuple[int, int, int]
"""A process, and a file's device and inode."""


@dataclass
class _Holder:
    file: int
    process: int


class Locks:
    """The POSIX record locks that the keeper holds on behalf of sandboxed processes."""

    def __init__(self, job: SandboxJob, before_close: Callable[[int], None]) -> None:
        self._before_close = before_close
        self._holders: dict[Key, _Holder] = {}
        self._ends = select.epoll()
        job.readers[self._ends.fileno()] = self._sweep
        job.chores.append(self._sweep)

    def answer(self, trap: Trap, opening: Callable[[], int | None]) -> None:
        """`opening` gives the file, open for writing, if it is one whose locks are held here."""
        self._release_ended()
        if (key := _key(trap, trap.integer(0))) not in self._holders:
            if (file := opening()) is None:
                return trap.proceed()
            self._holders[key] = _Holder(file, linux.call("pidfd_open", key[0], 0))
            self._ends.register(self._holders[key].process, select.EPOLLIN)
        file, command, lock = self._holders[key].file, OF_PROCESSES[trap.integer(1)], _lock(trap)
        if command == OFD_GETLK:
            trap.write(2, fcntl.fcntl(file, OFD_GETLK, lock))
            return trap.succeed()
        try:
            fcntl.fcntl(file, OFD_SETLK, lock)
        except BlockingIOError:
            if command != OFD_SETLKW:
                raise
            own = os.dup(file)
            return trap.handle_aside(lambda _: _wait_for(trap, own, lock))
        return trap.succeed()

    def move(self, status: os.stat_result, opening: Callable[[], int]) -> None:
        """Take a file's locks again on what `opening` gives, in place of the file that has them."""
        for key, holder in self._holders.items():
            if key[1:] != (status.st_dev, status.st_ino):
                continue
            earlier, holder.file = holder.file, opening()
            try:
                with open(os.open(f"self/fdinfo/{earlier}", 0, dir_fd=linux.proc())) as facts:
                    held = _HELD.findall(facts.read())
                for kind, start, last in held:
                    length = 0 if last == "EOF" else int(last) - int(start) + 1
                    kind = fcntl.F_WRLCK if kind == "WRITE" else fcntl.F_RDLCK
                    lock = FLOCK.pack(kind, os.SEEK_SET, int(start), length, 0)
                    fcntl.fcntl(holder.file, OFD_SETLK, lock)
            finally:
                os.close(earlier)

    def holds(self, trap: Trap, number: int) -> bool:
        """Whether the calling process locks the file behind this descriptor, as an engine does."""
        return bool(self._holders) and _key(trap, number) in self._holders

    def release(self, trap: Trap) -> None:
        """Closing any descriptor of a file drops all of the process's locks on it."""
        with contextlib.suppress(OSError):
            if self._holders and (key := _key(trap, trap.integer(0))) in self._holders:
                self._drop(key)

    def _release_ended(self) -> None:
        ended = dict(self._ends.poll(0))
        for key in [key for key, holder in self._holders.items() if holder.process in ended]:
            self._drop(key)

    def _sweep(self) -> None:
        """A descriptor can also be closed by `exec` or `dup2`."""
        self._release_ended()
        for key in [key for key in self._holders if not _is_open(key)]:
            self._drop(key)

    def _drop(self, key: Key) -> None:
        holder = self._holders.pop(key)
        self._before_close(holder.file)
        os.close(holder.file)
        os.close(holder.process)


def _key(trap: Trap, number: int) -> Key:
    status = os.stat(link_to(trap, number), dir_fd=linux.proc())
    return int(trap.field("status", "Tgid")), status.st_dev, status.st_ino


def _is_open(key: Key) -> bool:
    for number in reserved_fds.numbers():
        with contextlib.suppress(FileNotFoundError, PermissionError, ProcessLookupError):
            status = os.stat(f"{key[0]}/fd/{number}", dir_fd=linux.proc())
            if (status.st_dev, status.st_ino) == key[1:]:
                return True
    return False


def _lock(trap: Trap) -> bytes:
    kind, whence, start, length, _ = FLOCK.unpack(trap.read(2, FLOCK.size))
    if whence == os.SEEK_CUR:
        position = int(trap.file(f"fdinfo/{trap.integer(0)}").split()[1])
        whence, start = os.SEEK_SET, start + position
    return FLOCK.pack(kind, whence, start, length, 0)


def _wait_for(trap: Trap, file: int, lock: bytes) -> None:
    try:
        fcntl.fcntl(file, OFD_SETLKW, lock)
    finally:
        os.close(file)
    trap.succeed()
