"""Makes names for a program under bubblewrap, whose mounts cannot guard what does not exist.

Only the calls that can make or remove a name are trapped. The keeper carries each out in the
program's mount namespace and with no more power over files, so the kernel judges all but the bars.
"""

import errno
import os
import stat
from functools import partial

from . import linux, unix
from .bars import Bars, kind_of
from .job import Job
from .layout import Layout
from .names import Names
from .namespaces import Namespaces
from .opening import EXCLUSIVE, KNOWN_FLAGS, open_calls
from .resolve import Resolver
from .rights import Rights
from .seccomp import ALLOW, TRAP, Rule, each, if_any_bit
from .traps import Handler, Trap, error

_MAKING = "mkdir mkdirat mknod mknodat symlink symlinkat link linkat rename renameat renameat2"

RULES: dict[str, Rule] = {
    **each(f"{_MAKING} creat bind", TRAP),
    # A barred name may be a link, or a file that the user has just made. Neither has a mount.
    **each("unlink unlinkat", TRAP),
    "open": if_any_bit(1, os.O_CREAT, TRAP, ALLOW),
    "openat": if_any_bit(2, os.O_CREAT, TRAP, ALLOW),
}


class Maker:
    def __init__(self, job: Job, layout: Layout, bars: Bars, namespaces: Namespaces) -> None:
        self._bars = bars
        self._namespaces = namespaces
        self._resolver = Resolver(layout, own_proc=True)
        self._names = Names(self._resolver, Rights(), bars, job.scratch.path)

    def handlers(self) -> dict[str, Handler]:
        calls = {**self._names.handlers(), **open_calls(self._open), "bind": self._bind}
        return {name: partial(self._inside, calls[name]) for name in RULES.keys() & calls.keys()}

    def _inside(self, handler: Handler, trap: Trap) -> None:
        with self._namespaces.inside(), linux.without_power():
            handler(trap)

    def _open(self, trap: Trap, at: int, index: int, flags: int, mode: int) -> None:
        if flags & os.O_PATH:
            return trap.proceed()  # The kernel then ignores `O_CREAT`.
        text, flags = trap.text(index), flags & KNOWN_FLAGS | os.O_NOCTTY
        if text.endswith(("/", "/.")):
            raise error(errno.EISDIR)
        follow = not flags & os.O_NOFOLLOW and flags & EXCLUSIVE != EXCLUSIVE
        path = self._resolver.resolve(trap, at, text, follow)
        kind = kind_of(path)
        if kind and flags & EXCLUSIVE == EXCLUSIVE:
            raise error(errno.EEXIST)
        if kind == stat.S_IFDIR:
            raise error(errno.EISDIR)
        self._bars.require_free(path, stat.S_IFREG)
        if follow and kind == stat.S_IFLNK:
            # `/dev/stdout` and its kin, which lead to something with no name.
            _open_aside(trap, partial(os.open, path, flags & ~os.O_CREAT), flags)
        elif kind == stat.S_IFIFO:
            _open_aside(trap, partial(linux.open_exactly, path, flags & ~os.O_CREAT), flags)
        else:
            trap.adopt_umask()
            fd = linux.open_exactly(path, flags | os.O_NONBLOCK, mode & 0o7777)
            os.set_blocking(fd, not flags & os.O_NONBLOCK)
            if not kind:
                self._bars.note_made(path, stat.S_IFREG)
            trap.hand_over(fd, flags)
        return None

    def _bind(self, trap: Trap) -> None:
        address = unix.address_of(trap)
        if text := unix.path_in(address):
            path = self._resolver.resolve(trap, linux.AT_FDCWD, text, follow=False)
            self._bars.require_new(path, stat.S_IFSOCK)
            trap.adopt_umask()
            # Programs ask a socket for its address, so that stays whole where it fits.
            folder, name = os.path.split(path)
            os.chdir(folder)
            whole = os.fsencode(path)
            address = address[:2] + (whole if len(whole) <= unix.MAX_PATH else os.fsencode(name))
        trap.call_on_socket("bind", address)


def _open_aside(trap: Trap, opening: "partial[int]", flags: int) -> None:
    """The other end of a pipe may be opened by a later call."""
    trap.handle_aside(lambda _: trap.hand_over(opening(), flags))
