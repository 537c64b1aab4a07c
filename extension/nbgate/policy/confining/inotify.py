"""A non-blocking inotify binding that is polled on demand, with no thread.

The kernel queues an event before the syscall that caused it returns, so draining the queue reveals
every earlier change. watchfiles reads on a thread, and cannot guarantee that.
"""

import ctypes
import os
import select
import struct
import sys
from collections.abc import Iterator
from functools import cache

ENTRIES = 0x40 | 0x80 | 0x100 | 0x200
"""Event mask: an entry was moved out, moved in, created or deleted."""
MOVED = 0x800
"""Event mask: the watched folder itself was moved."""
OVERFLOW = 0x4000

_ONLY_FOLDER, _NO_FOLLOW, _ADD = 0x1000000, 0x2000000, 0x20000000
_EVENT = struct.Struct("iIII")
# statfs magic numbers of ext2 to ext4, XFS, Btrfs, tmpfs, F2FS, overlay and bcachefs. Other
# filesystems can change with no event: from another machine, a FUSE server or a ZFS rollback.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x1021994, 0xF2F52010, 0x794C7630, 0xCA451A4E}


class Inotify:
    """One inotify instance. The constructor raises `OSError` if inotify is unavailable."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("inotify is Linux's own")
        self._mounts = open("/proc/self/mountinfo", "rb", buffering=0)  # noqa: SIM115
        try:
            descriptor = _checked(_libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        except OSError:
            self._mounts.close()
            raise
        self._queue = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        self._poll = select.poll()
        self._poll.register(self._mounts, select.POLLPRI)

    def add(self, folder: str, events: int) -> int:
        """Watch `folder`. Returns the watch descriptor, which is the same for all its names."""
        mask = events | _ONLY_FOLDER | _NO_FOLLOW | _ADD
        return _checked(_libc().inotify_add_watch(self._queue.fileno(), os.fsencode(folder), mask))

    def remove(self, watch: int) -> None:
        _libc().inotify_rm_watch(self._queue.fileno(), watch)

    def events(self) -> Iterator[tuple[int, int, str]]:
        """Yield (watch descriptor, event mask, entry name) until the queue is empty.

        inotify does not report mounts, so a change to the mount table is reported as an overflow.
        """
        if self._poll.poll(0):
            yield -1, OVERFLOW, ""
        while data := self._queue.read(2**16):
            start = 0
            while start < len(data):
                watch, kind, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                yield watch, kind, os.fsdecode(data[start - length : start].rstrip(b"\0"))

    def close(self) -> None:
        self._queue.close()
        self._mounts.close()


def is_local(folder: str) -> bool:
    """Whether the folder is on a filesystem where inotify reports every change."""
    status = (ctypes.c_ulong * 32)()
    _checked(_libc().statfs(os.fsencode(folder), status))
    return status[0] & 0xFFFFFFFF in _LOCAL


def most_watches() -> int:
    """The limit on inotify watches, shared by all of the user's processes."""
    with open("/proc/sys/fs/inotify/max_user_watches", "rb") as file:
        return int(file.read())


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
