"""Create and remove names for a program under bubblewrap, as mounts cover only what exists.

Only the syscalls that create or remove a name are trapped. The keeper performs each in the
program's mount namespace with no extra file capabilities, so the kernel checks all but the
forbidden names. Where writes are staged or paused, every syscall that can change a file is trapped
and performed this way.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from functools import partial

from .. import linux
from ..filesystem.forbidden_names import ForbiddenNames, kind_of
from ..filesystem.layout import Layout
from ..filesystem.namespaces import Namespaces
from ..filesystem.resolve import Resolver
from ..filesystem.rights import Rights
from ..job import SandboxJob
from ..pause import reserved_fds
from ..pause.placeholder_fds import PlaceholderFds
from ..pause.write_approval import WriteApproval
from ..seccomp.baseline import FILE_IOCTLS
from ..seccomp.bpf import ALLOW, TRAP, Rule, each, if_any_bit
from ..seccomp.traps import Handler, Trap, error
from ..staging.write_log import StagedWriteLog
from . import attribute_calls, unix_sockets
from .name_calls import NameCalls
from .open_calls import CHANGING, EXCLUSIVE, KNOWN_FLAGS, UNNAMED, open_calls

_MAKING = "mkdir mkdirat mknod mknodat symlink symlinkat link linkat rename renameat renameat2"
_TERMINAL = "/dev/tty"
"""The program has no terminal, which bash checks at every start."""
_STATELESS = ("/dev/null", _TERMINAL)

HANDLED_OPENS = os.O_CREAT
# A program opens a folder with `O_DSYNC` to reach it in the new overlay, from a replaced one.
ALL_HANDLED_OPENS = os.O_CREAT | CHANGING | os.O_DSYNC

RULES: dict[str, Rule] = {
    **each(f"{_MAKING} creat bind", TRAP),
    # A forbidden name may be a symlink, or a file that the user just made. Neither has a mount.
    **each("unlink unlinkat", TRAP),
    "open": if_any_bit(1, HANDLED_OPENS, TRAP, ALLOW),
    "openat": if_any_bit(2, HANDLED_OPENS, TRAP, ALLOW),
}
ALL_RULES: dict[str, Rule] = {
    **RULES,
    **each(["rmdir", *attribute_calls.CALLS], TRAP),
    "ioctl": FILE_IOCTLS,
    "open": if_any_bit(1, ALL_HANDLED_OPENS, TRAP, ALLOW),
    "openat": if_any_bit(2, ALL_HANDLED_OPENS, TRAP, ALLOW),
}


class BubblewrapCalls:
    """The syscall handlers under bubblewrap, which run in the program's mount namespace."""

    def __init__(
        self,
        job: SandboxJob,
        layout: Layout,
        forbidden: ForbiddenNames,
        namespaces: Namespaces,
        resolver: Resolver,
    ) -> None:
        self._forbidden = forbidden
        self._namespaces = namespaces
        self._resolver = resolver
        self._has_paused = bool(job.request.paused)
        self._rights, self._pauses = (
            Rights(layout, forbidden, job.views),
            WriteApproval(layout, job),
        )
        self._staged = staged = StagedWriteLog(job, resolver, self._rights)
        self._calls = {
            **NameCalls(resolver, self._rights, forbidden, self._pauses, staged, job).handlers(),
            **attribute_calls.AttributeCalls(
                resolver, self._rights, self._pauses, staged
            ).handlers(),
            "bind": self._bind,
        }
        self._on_reserved = (
            PlaceholderFds(
                job, resolver, self._rights, self._pauses, staged, self._inside
            ).handlers()
            if job.request.has_stand_ins
            else {}
        )

    def handlers(self) -> dict[str, Handler]:
        calls = {name: partial(self._handle, handler) for name, handler in self._calls.items()}
        locks = self._staged.lock_handler(
            self._inside, self._on_reserved.get("fcntl", Trap.proceed)
        )
        return {**calls, **open_calls(self._open), **self._on_reserved, "fcntl": locks}

    def _handle(self, handler: Handler, trap: Trap) -> None:
        with self._inside():
            handler(trap)

    @contextlib.contextmanager
    def _inside(self) -> Iterator[None]:
        with self._namespaces.inside(), linux.without_power():
            yield

    def _open(self, trap: Trap, at: int, index: int, flags: int, mode: int) -> None:
        if flags & os.O_PATH:
            return trap.proceed()  # The kernel then ignores the flags that write.
        text, flags = trap.text(index), flags & KNOWN_FLAGS | os.O_NOCTTY
        if text == _TERMINAL and not flags & os.O_CREAT:
            trap.is_traceless = True
            raise error(errno.ENXIO)
        with self._inside():
            return self._open_path(trap, at, text, flags, mode)

    def _open_path(self, trap: Trap, at: int, text: str, flags: int, mode: int) -> None:
        if text.endswith(("/", "/.")):
            if flags & os.O_CREAT:
                raise error(errno.EISDIR)
            flags |= os.O_DIRECTORY
        follow = not flags & os.O_NOFOLLOW and flags & EXCLUSIVE != EXCLUSIVE
        path = self._resolver.resolve(trap, at, text, follow)
        kind = kind_of(path)
        if kind and flags & EXCLUSIVE == EXCLUSIVE:
            raise error(errno.EEXIST)
        if kind == stat.S_IFDIR and flags & os.O_CREAT:
            raise error(errno.EISDIR)
        if flags & UNNAMED and self._pauses.covers(path):
            raise error(errno.EOPNOTSUPP)  # Callers fall back to a file with a name.
        trap.is_traceless = kind == stat.S_IFCHR and path in _STATELESS
        is_device = kind == stat.S_IFCHR and not (trap.is_traceless or flags & os.O_CREAT)
        if is_device and not self._has_paused:
            return trap.proceed()  # A driver may care who opens it.
        if kind != stat.S_IFDIR and flags & ((CHANGING if kind else 0) | os.O_CREAT):
            self._rights.require_write(path)
            self._forbidden.require_free(path, stat.S_IFREG)
        if follow and kind == stat.S_IFLNK:
            self._open_nameless(trap, path, flags & ~os.O_CREAT)
        elif kind == stat.S_IFIFO:
            _open_aside(trap, partial(linux.open_exactly, path, flags & ~os.O_CREAT), flags)
        else:
            self._open_file(trap, path, kind, flags, mode)
        return None

    def _open_file(self, trap: Trap, path: str, kind: int, flags: int, mode: int) -> None:
        self._pauses.open(trap, path, kind, flags, mode)
        if kind == stat.S_IFREG and reserved_fds.suits(flags) and self._staged.defers(path, flags):
            reserved_fds.offer(trap, path, flags)
        trap.adopt_umask()
        mode = mode & 0o7777 if flags & (os.O_CREAT | UNNAMED) else 0
        opening = partial(linux.open_exactly, path, flags | os.O_NONBLOCK, mode)
        opening = partial(self._pauses.watched_open, path, flags, opening)
        fd = self._staged.open(path, kind, flags, opening)
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        if not kind:
            self._forbidden.note_made(path, stat.S_IFREG)
        self._pauses.hand_over(trap, path, fd, flags)

    def _open_nameless(self, trap: Trap, link: str, flags: int) -> None:
        """Open a /proc link such as `/dev/stdout`, pinning its target, which the program can
        change.
        """
        handle = os.open(link, os.O_PATH)
        status = os.fstat(handle)
        if self._has_paused and stat.S_ISREG(status.st_mode) and status.st_nlink:
            os.close(handle)
            raise error(errno.EACCES)

        def reopen() -> int:
            try:
                return os.open(f"self/fd/{handle}", flags, dir_fd=linux.proc())
            finally:
                os.close(handle)

        _open_aside(trap, reopen, flags)

    def _bind(self, trap: Trap) -> None:
        address = unix_sockets.address_of(trap)
        if text := unix_sockets.path_in(address):
            path = self._resolver.resolve(trap, linux.AT_FDCWD, text, follow=False)
            if kind_of(path):
                raise error(errno.EADDRINUSE)
            self._rights.require_write(path)
            self._forbidden.require_new(path, stat.S_IFSOCK)
            self._pauses.create(trap, path, stat.S_IFSOCK, 0o777)
            trap.adopt_umask()
            # Bind to the full path where it fits, since programs call getsockname.
            folder, name = os.path.split(path)
            os.chdir(folder)
            whole = os.fsencode(path)
            address = address[:2] + (
                whole if len(whole) <= unix_sockets.MAX_PATH else os.fsencode(name)
            )
        trap.call_on_socket("bind", address)


def _open_aside(trap: Trap, opening: Callable[[], int], flags: int) -> None:
    """Open on a new thread, since opening a FIFO blocks until its other end is opened."""
    trap.handle_aside(lambda _: trap.hand_over(opening(), flags))
