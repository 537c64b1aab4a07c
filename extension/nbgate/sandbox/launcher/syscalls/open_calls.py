"""Open files for a program under Landlock.

Landlock cannot exclude a path inside a folder that it grants, nor grant a file that does not exist
yet. So it grants less than the layout does, and the keeper opens the rest. It is always safe to let
an `open` proceed, since at worst Landlock refuses it.
"""

import errno
import os
import stat
from collections.abc import Callable
from functools import partial

from .. import linux
from ..filesystem.forbidden_names import ForbiddenNames, kind_of
from ..filesystem.layout import Access
from ..filesystem.resolve import Resolver
from ..filesystem.rights import LandlockRights
from ..pause import reserved_fds
from ..pause.write_approval import WriteApproval
from ..seccomp.traps import Handler, Trap, error
from ..staging.write_log import StagedWriteLog

KNOWN_FLAGS = 0o37777703
UNNAMED = 0o20000000
EXCLUSIVE = os.O_CREAT | os.O_EXCL
_ACCESS = os.O_WRONLY | os.O_RDWR
CHANGING = _ACCESS | os.O_TRUNC


def open_calls(handler: Callable[[Trap, int, int, int, int], None]) -> dict[str, Handler]:
    """Route open, creat and openat to `handler(trap, dirfd, path index, flags, mode)`."""
    here, created = linux.AT_FDCWD, os.O_CREAT | os.O_WRONLY | os.O_TRUNC
    return {
        "open": lambda t: handler(t, here, 0, t.integer(1), t.integer(2)),
        "creat": lambda t: handler(t, here, 0, created, t.integer(1)),
        "openat": lambda t: handler(t, t.integer(0), 1, t.integer(2), t.integer(3)),
    }


class Opener:
    """The handlers for open, creat and openat under Landlock."""

    def __init__(
        self,
        resolver: Resolver,
        rights: LandlockRights,
        forbidden: ForbiddenNames,
        pauses: WriteApproval,
        staged: StagedWriteLog,
        granted: Callable[[str], bool],
    ) -> None:
        self._staged = staged
        self._pauses = pauses
        self._forbidden = forbidden
        self._resolver = resolver
        self._rights = rights
        self._granted = granted

    def handlers(self) -> dict[str, Handler]:
        return open_calls(self._open)

    def _open(self, trap: Trap, at: int, index: int, flags: int, mode: int) -> None:
        if flags & UNNAMED:
            raise error(errno.EOPNOTSUPP)  # Callers fall back to a file with a name.
        try:
            text = trap.text(index)
            if not flags & (CHANGING | os.O_CREAT) and self._granted(text):
                return trap.proceed()
            flags |= os.O_DIRECTORY if text.endswith(("/", "/.")) else 0
            follow = not flags & os.O_NOFOLLOW and flags & EXCLUSIVE != EXCLUSIVE
            path = self._resolver.resolve(trap, at, text, follow or text.endswith("/"))
        except OSError:
            return _leave_to_landlock(trap, flags)
        access, kind = self._rights.access(path), kind_of(path)
        if access is Access.OUTSIDE or kind in (stat.S_IFCHR, stat.S_IFBLK):
            return _leave_to_landlock(trap, flags)
        if access is Access.HIDDEN:
            raise error(errno.EACCES)
        return self._open_inside(trap, path, kind, flags & KNOWN_FLAGS | os.O_NOCTTY, mode)

    def _open_inside(self, trap: Trap, path: str, kind: int, flags: int, mode: int) -> None:
        if kind and flags & EXCLUSIVE == EXCLUSIVE:
            raise error(errno.EEXIST)
        if kind:
            flags &= ~os.O_CREAT
        if flags & (CHANGING | os.O_CREAT):
            self._rights.require_write(path)
        if kind == stat.S_IFIFO:
            trap.handle_aside(lambda _: trap.hand_over(linux.open_exactly(path, flags), flags))
            return
        if flags & os.O_CREAT:
            self._forbidden.require_new(path, stat.S_IFREG)
        self._pauses.open(trap, path, kind, flags, mode)
        if kind == stat.S_IFREG and reserved_fds.suits(flags) and self._staged.defers(path, flags):
            reserved_fds.offer(trap, path, flags)
        if flags & os.O_CREAT:
            trap.adopt_umask()
            flags |= os.O_EXCL if self._rights.is_shared(path) else 0
        mode = mode & 0o7777 if flags & os.O_CREAT else 0
        opening = partial(linux.open_exactly, path, flags | os.O_NONBLOCK, mode)
        opening = partial(self._pauses.watched_open, path, flags, opening)
        fd = self._staged.open(path, kind, flags, opening)
        if flags & os.O_CREAT:
            self._rights.note(path)
            self._forbidden.note_made(path, stat.S_IFREG)
        # Opened without blocking, because a lease on the file would otherwise hold the keeper.
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        self._pauses.hand_over(trap, path, fd, flags)


def _leave_to_landlock(trap: Trap, flags: int) -> None:
    # Before Linux 6.2, Landlock lets a file be emptied by an `open` that does not ask to write.
    if flags & os.O_TRUNC and flags & _ACCESS not in (os.O_WRONLY, os.O_RDWR):
        raise error(errno.EACCES)
    # With both access bits set, the descriptor is for `ioctl` alone and Landlock does not look.
    if flags & _ACCESS == _ACCESS:
        raise error(errno.EACCES)
    trap.proceed()
