"""Linux's inotify, read when asked and with no thread.

The kernel queues an event before the call that caused it returns, so a reader that empties the
queue knows of every change that came before. watchfiles, which reads on a thread, cannot say that.
"""

import ctypes
import os
import select
import struct
import sys
from collections.abc import Iterator
from functools import cache

ENTRIES = 0x40 | 0x80 | 0x100 | 0x200
"""An entry was moved out, moved in, made or removed."""
MOVED = 0x800
"""The folder itself was moved."""
OVERFLOW = 0x4000

_ONLY_FOLDER, _NO_FOLLOW, _ADD = 0x1000000, 0x2000000, 0x20000000
_EVENT = struct.Struct("iIII")
# ext2 to ext4, XFS, Btrfs, tmpfs, F2FS, overlay and bcachefs. Any other may be changed by another
# machine or a FUSE server, or be rolled back as ZFS is, with no event.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x1021994, 0xF2F52010, 0x794C7630, 0xCA451A4E}


class Inotify:
    """Raises `OSError` where there is none to be had."""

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
        """The number of the watch, which is the same for every name of one folder."""
        mask = events | _ONLY_FOLDER | _NO_FOLLOW | _ADD
        return _checked(_libc().inotify_add_watch(self._queue.fileno(), os.fsencode(folder), mask))

    def remove(self, watch: int) -> None:
        _libc().inotify_rm_watch(self._queue.fileno(), watch)

    def events(self) -> Iterator[tuple[int, int, str]]:
        """The watch, the kind and the entry's name. A mount, which has no event, is an overflow."""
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
    """Whether every change to its file system goes through this kernel."""
    status = (ctypes.c_ulong * 32)()
    _checked(_libc().statfs(os.fsencode(folder), status))
    return status[0] & 0xFFFFFFFF in _LOCAL


def most_watches() -> int:
    """For all of the user's programs together."""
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
