"""What the gate is asked before each kind of write in a paused place. Elsewhere, nothing is."""

import errno
import os
import stat
from collections.abc import Callable

from ..filesystem import prechecks
from ..filesystem.layout import Layout, WriteMode
from ..job import SandboxJob
from ..seccomp.traps import Trap, error
from . import reserved_fds
from .write_watch import WriteWatch

_MAKING = {stat.S_IFDIR: "make_folder", stat.S_IFLNK: "make_link"}


class WriteApproval:
    """Asks the gate before each write. Paths are resolved and already checked for access."""

    def __init__(self, layout: Layout, job: SandboxJob) -> None:
        self._layout = layout
        self._ask = job.questions.ask
        self.watch = WriteWatch(job)

    def covers(self, path: str) -> bool:
        return self._layout.place(path) is WriteMode.PAUSED

    def create(self, trap: Trap, path: str, kind: int, mode: int, exclusive: bool = True) -> None:
        if self.covers(path):
            prechecks.creation(path)
            if kind in _MAKING:
                self._ask(trap, _MAKING[kind], path)
            else:
                self._ask(trap, "create", path, mode=mode & 0o7777, exclusive=exclusive)

    def open(self, trap: Trap, path: str, kind: int, flags: int, mode: int) -> None:
        """What goes into a pipe or a device changes no file."""
        if not self.covers(path):
            return
        if flags & os.O_DIRECTORY:
            if not kind and flags & os.O_CREAT:
                raise error(errno.EINVAL)
        elif not kind and flags & os.O_CREAT:
            self.create(trap, path, stat.S_IFREG, mode, bool(flags & os.O_EXCL))
        elif flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
            # The user may make or replace the file at any moment, so leave nothing to the kernel.
            if not kind:
                raise error(errno.ENOENT)
            if kind == stat.S_IFREG:
                prechecks.access(path, os.W_OK | (0 if flags & os.O_WRONLY else os.R_OK))
                if reserved_fds.suits(flags) and os.access(path, os.R_OK):
                    reserved_fds.offer(trap, path, flags)
                appends = flags & (os.O_APPEND | os.O_TRUNC) == os.O_APPEND
                self._ask(trap, "change", path, appends=appends)

    def watched_open(self, path: str, flags: int, opening: Callable[[], int]) -> int:
        """Carry out an open that has been allowed."""
        changes = flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT)
        return self.watch.open(path, flags, opening) if changes and self.covers(path) else opening()

    def hand_over(self, trap: Trap, path: str, fd: int, flags: int) -> None:
        """A new database belongs in the range too, so that it can become a stand-in later."""
        is_kept = (
            self.covers(path) and reserved_fds.suits(flags) and stat.S_ISREG(os.fstat(fd).st_mode)
        )
        if not is_kept or (number := reserved_fds.place(trap, fd, flags)) is None:
            return trap.hand_over(fd, flags)
        os.close(fd)
        return trap.succeed(number)

    def link(self, trap: Trap, old: str, new: str) -> None:
        if self.covers(old) != self.covers(new):
            raise error(errno.EXDEV)
        if self.covers(new):
            if stat.S_ISDIR((status := os.lstat(old)).st_mode):
                raise error(errno.EPERM)
            prechecks.same_mount(old, new)
            prechecks.creation(new)
            self._ask(trap, "change", old)
            self.create(trap, new, stat.S_IFMT(status.st_mode), status.st_mode)

    def remove(self, trap: Trap, path: str, as_folder: bool) -> None:
        if self.covers(path):
            prechecks.removal(path, as_folder)
            self._ask(trap, "remove", path)

    def move(self, trap: Trap, old: str, new: str, flags: int) -> None:
        """As across disks, `mv` copies into and out of a paused place."""
        if self.covers(old) != self.covers(new):
            raise error(errno.EXDEV)
        if self.covers(old):
            prechecks.move(old, new, flags)
            if not (os.path.lexists(new) and os.path.samestat(os.lstat(old), os.lstat(new))):
                operation = "exchange" if flags & prechecks.EXCHANGE else "move"
                self._ask(trap, operation, old, target=new)

    def alter(
        self,
        trap: Trap,
        path: str,
        handle: int,
        operation: str,
        mode: int = 0,
        **details: bool,
    ) -> None:
        """For a call that changes the file behind a descriptor, which may have lost its name."""
        if not self.covers(path) or not (status := os.fstat(handle)).st_nlink:
            return
        if not os.path.samestat(status, os.lstat(path)):
            raise error(errno.ESTALE)
        if operation == "date" and self.watch.is_being_made(status):
            return  # The gate allowed the file, so it allows its date. `tar` sets each file's.
        if operation == "change":
            if not stat.S_ISREG(status.st_mode):
                raise error(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL)
            prechecks.access(path, os.W_OK)
        elif operation == "mode":
            prechecks.owning(status)
        elif status.st_uid != os.geteuid():
            prechecks.access(path, os.W_OK)
        self._ask(trap, operation, path, mode=mode, **details)
