"""A range of descriptor numbers on which every call that writes or locks is trapped.

Databases open a file for writing even to read it. In a paused place they get a stand-in: a
descriptor in this range that can only read, and is swapped for a real one at the first write.
So do large databases in a view, which are then copied only if they are written.
Whatever slips past the traps fails, as it would on any descriptor that can only read.
"""

import contextlib
import os

from .. import linux
from ..seccomp.bpf import ALLOW, TRAP, Rule, each, switch
from ..seccomp.traps import Deferred, Trap

_FIRST, _COUNT = 960, 64
"""Below the usual limit on open files, and that of `select`."""
_SHARED, _PROT_WRITE = 1, 2
_SYNC = os.O_SYNC | os.O_DSYNC

MARK = os.O_DSYNC
"""Tells a stand-in from another descriptor that only reads, where the flag has no effect."""
KEPT_FLAGS = os.O_APPEND | os.O_NONBLOCK | os.O_DIRECT | os.O_NOATIME

# A copy would leave the range, so it counts as a write.
_ON_FIRST = "write pwrite64 writev pwritev pwritev2 ftruncate fallocate sendfile dup dup2 dup3"
WRITING = {**dict.fromkeys(_ON_FIRST.split(), 0), "splice": 2, "copy_file_range": 2, "mmap": 4}
"""Which argument of each call is the descriptor."""


def _if_reserved(argument: int) -> Rule:
    return switch(argument, {_FIRST: TRAP}, ALLOW, mask=2**32 - _COUNT)


RULES: dict[str, Rule] = {
    **{name: _if_reserved(argument) for name, argument in WRITING.items()},
    **each("fcntl flock close", _if_reserved(0)),
    "ftruncate": TRAP,  # On any descriptor, to tell the program's own cuts from another's.
}


def can_write(trap: Trap) -> bool:
    """Whether a call that `WRITING` names could change its file."""
    return trap.name != "mmap" or bool(trap.integer(3) & _SHARED and trap.integer(2) & _PROT_WRITE)


def suits(flags: int) -> bool:
    """Whether a file that is opened so may be meant only to be read, or to be kept open."""
    is_for_writing = flags & (os.O_WRONLY | os.O_RDWR) in (os.O_WRONLY, os.O_RDWR)
    return is_for_writing and not flags & (os.O_TRUNC | os.O_EXCL | _SYNC)


def numbers() -> range:
    return range(_FIRST, _FIRST + _COUNT)


def offer(trap: Trap, path: str, flags: int) -> None:
    """Answer an `open` with a stand-in. Returns only if there is no room for one."""
    fd = linux.open_exactly(path, MARK | os.O_NONBLOCK | flags & KEPT_FLAGS)
    try:
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        number = place(trap, fd, flags)
    finally:
        os.close(fd)
    if number is not None:
        trap.succeed(number)
        raise Deferred


def place(trap: Trap, fd: int, flags: int) -> int | None:
    """Give the program a copy of a descriptor within the range, if there is room."""
    # The program's own descriptors have come near, so a free number might not stay free.
    if _is_taken(trap, _FIRST - 1):
        return None
    for number in numbers():
        if not _is_taken(trap, number):
            with contextlib.suppress(OSError):  # Its limit on open files may be lower.
                return trap.put(number, fd, flags)
            break
    return None


def _is_taken(trap: Trap, number: int) -> bool:
    try:
        os.lstat(f"{trap.thread}/fd/{number}", dir_fd=linux.proc())
    except FileNotFoundError:
        return False
    return True
