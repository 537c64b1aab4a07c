"""Handles syscalls on read-only placeholder descriptors ("stand-ins", see `reserved_fds`)."""

import contextlib
import errno
import fcntl
import os
import re
import stat
import time
from collections.abc import Iterator
from functools import partial

from .. import linux
from ..filesystem.namespaces import Inside
from ..filesystem.resolve import Resolver, link_to
from ..filesystem.rights import Rights
from ..job import SandboxJob
from ..seccomp.traps import Handler, Trap, error
from ..staging.write_log import StagedWriteLog
from . import record_locks, reserved_fds
from .write_approval import WriteApproval

_COPYING = (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC)
_FLOCK = re.compile(r"^lock:.* FLOCK +\w+ +(\w+)", re.MULTILINE)
_FLOCK_SECONDS = 0.1


class PlaceholderFds:
    """Swaps in a writable descriptor at a placeholder's first write.

    In a paused place the gate is asked first. In a view, the file is copied first.
    """

    def __init__(
        self,
        job: SandboxJob,
        resolver: Resolver,
        rights: Rights,
        pauses: WriteApproval,
        staged: StagedWriteLog,
        inside: Inside,
    ) -> None:
        self._resolver = resolver
        self._rights = rights
        self._pauses = pauses
        self._staged, staged.on_copy = staged, self._move_locks
        self._inside = inside
        self._locks = record_locks.Locks(job, pauses.watch.excuse)
        job.rare_chores.append(partial(staged.make_due_copies, inside))

    def handlers(self) -> dict[str, Handler]:
        writing = {
            name: partial(self._write, index) for name, index in reserved_fds.WRITING.items()
        }
        # `flock` is trapped only so that it waits while a lock is being carried over.
        return {**writing, "fcntl": self._control, "close": self._close, "flock": Trap.proceed}

    def _write(self, index: int, trap: Trap) -> None:
        number = trap.integer(index)
        if number not in reserved_fds.numbers():
            return self._go_ahead(trap, number)
        # `touch` moves its file to standard input, and then only sets the date.
        is_for_input = trap.name in ("dup2", "dup3") and trap.integer(1) == 0
        if not is_for_input and (flags := _stand_in_flags(trap, number)) is not None:
            with self._file(trap, number) as (handle, path):
                if self._staged.deferred(status := os.fstat(handle)):
                    # Even a mapping that only reads, which would not follow the file to its copy.
                    self._rights.require_write(path)
                    if not os.path.samestat(status, os.lstat(path)):
                        raise error(errno.ESTALE)
                    self._staged.make_copy(path, status)
                    return self._swap(trap, number, path)
                if self._pauses.covers(path) and reserved_fds.can_write(trap):
                    self._rights.require_write(path)
                    if not os.fstat(handle).st_nlink:
                        raise error(errno.ESTALE)  # It was replaced, so the write would be lost.
                    is_locked = self._locks.holds(trap, number)
                    appends = bool(flags & os.O_APPEND) and trap.name.startswith(("write", "dup"))
                    self._pauses.alter(
                        trap, path, handle, "change", locked=is_locked, appends=appends
                    )
                    return self._swap(trap, number, path)
        return self._go_ahead(trap, number)

    def _go_ahead(self, trap: Trap, number: int) -> None:
        with contextlib.suppress(OSError):
            status = os.stat(link_to(trap, number), dir_fd=linux.proc())
            size = trap.arguments[1] if trap.name == "ftruncate" else None
            self._pauses.watch.before_write(status, size)
        trap.proceed()

    def _control(self, trap: Trap) -> None:
        number, command = trap.integer(0), trap.integer(1)
        if command in record_locks.OF_PROCESSES and self._staged.has_deferred:
            self._before_lock(trap, number, waits=command == fcntl.F_SETLKW)
        if number not in reserved_fds.numbers():
            trap.proceed()
        elif command in (*_COPYING, *record_locks.OF_DESCRIPTORS):
            self._write(0, trap)
        elif command == fcntl.F_GETFL and (flags := _stand_in_flags(trap, number)) is not None:
            trap.succeed(flags & ~(os.O_CLOEXEC | reserved_fds.MARK) | os.O_RDWR)
        elif command in record_locks.OF_PROCESSES and _can_write(trap, number):
            self._locks.answer(trap, partial(self._open_for_locks, trap, number))
        else:
            trap.proceed()

    def _before_lock(self, trap: Trap, number: int, *, waits: bool) -> None:
        """A lock that is not held here, or is waited for, needs the others on the real file."""
        if waits or not (number in reserved_fds.numbers() and _can_write(trap, number)):
            with contextlib.suppress(FileNotFoundError), self._file(trap, number) as (handle, path):
                self._staged.make_copy(path, os.fstat(handle))

    def _move_locks(self, path: str, status: os.stat_result) -> None:
        self._locks.move(status, partial(linux.open_exactly, path, os.O_RDWR | os.O_NONBLOCK))

    def _close(self, trap: Trap) -> None:
        self._locks.release(trap)
        trap.proceed()

    def _open_for_locks(self, trap: Trap, number: int) -> int | None:
        with self._file(trap, number) as (handle, path):
            deferred = self._staged.deferred(status := os.fstat(handle))
            if deferred and not deferred.is_made:
                return _reopen(deferred.lock_file, os.O_RDWR)
            if not (deferred or self._pauses.covers(path)) or not stat.S_ISREG(status.st_mode):
                return None
            self._rights.require_write(path)
            return _reopen(handle, os.O_RDWR)

    def _swap(self, trap: Trap, number: int, path: str) -> None:
        facts = trap.file(f"fdinfo/{number}")
        position, flags = int(facts.split()[1]), int(facts.split()[3], 8)
        with contextlib.ExitStack() as stack:
            # By name, as the stand-in may have come through a view that is gone.
            handle = linux.open_exactly(path)
            stack.callback(os.close, handle)
            flags = os.O_RDWR | flags & reserved_fds.KEPT_FLAGS
            opening = partial(
                self._pauses.watched_open, path, flags, partial(_reopen, handle, flags)
            )
            real = self._staged.open(path, stat.S_IFREG, flags, opening)
            stack.callback(os.close, real)
            os.lseek(real, position, os.SEEK_SET)
            trap.replace(number, real)
            self._go_ahead(trap, number)
            if held := _FLOCK.search(facts):
                _take_over(real, fcntl.LOCK_EX if held[1] == "WRITE" else fcntl.LOCK_SH)

    @contextlib.contextmanager
    def _file(self, trap: Trap, number: int) -> Iterator[tuple[int, str]]:
        handle = os.open(link_to(trap, number), os.O_PATH, dir_fd=linux.proc())
        try:
            with self._inside():
                yield handle, self._resolver.path_of(f"self/fd/{handle}")
        finally:
            os.close(handle)


def _access(trap: Trap, number: int) -> int:
    """The mode of its link says what a descriptor is open for."""
    try:
        return os.lstat(link_to(trap, number), dir_fd=linux.proc()).st_mode & 0o600
    except FileNotFoundError:
        return 0


def _stand_in_flags(trap: Trap, number: int) -> int | None:
    if _access(trap, number) != stat.S_IRUSR:
        return None
    flags = int(trap.field(f"fdinfo/{number}", "flags"), 8)
    return flags if flags & reserved_fds.MARK else None


def _can_write(trap: Trap, number: int) -> bool:
    return bool(_access(trap, number) & stat.S_IWUSR) or _stand_in_flags(trap, number) is not None


def _reopen(handle: int, flags: int) -> int:
    return os.open(f"self/fd/{handle}", flags | os.O_NONBLOCK, dir_fd=linux.proc())


def _take_over(fd: int, kind: int) -> None:
    """The stand-in's lock goes only as the program's call returns."""
    deadline = time.monotonic() + _FLOCK_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(fd, kind | fcntl.LOCK_NB)
        time.sleep(0.0001)
    return None
