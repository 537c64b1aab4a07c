"""Bind mounts from the host into a sandbox.

Both ends are opened without following symlinks, and the mount is made between the two descriptors,
so nothing can be swapped in meanwhile.
"""

import ctypes
import errno
import os
import stat
import struct
from dataclasses import dataclass

from .. import linux
from .layout import within
from .namespaces import Namespaces

READ_ONLY, _NO_SETUID, NO_DEVICES = 1, 2, 4
_CLONE, _RECURSIVE, _BETWEEN_FDS = 1, 0x8000, 0x44
_NO_FOLLOW, _MOUNT_ROOT = 0x100, 0x2000
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)
_BATCH = 200
"""How many mounts are moved into the sandbox at a time. Each needs a descriptor."""


@dataclass(frozen=True)
class Mount:
    """One planned bind mount."""

    source: str
    target: str
    attributes: int = READ_ONLY | NO_DEVICES
    needs_stub: bool = False
    """Whether the mount point must be created first, in a folder private to the sandbox."""


def carry(mounts: list[Mount], namespaces: Namespaces) -> None:
    """Attach host mounts in the sandbox, in order, skipping any whose source or target is gone."""
    for first in range(0, len(mounts), _BATCH):
        batch = [(mount, clone(mount)) for mount in mounts[first : first + _BATCH]]
        with namespaces.inside():
            for mount, copy in batch:
                if copy is not None:
                    _attach(mount, copy)


def graft(mounts: list[Mount], top: str) -> None:
    """Like `carry`, within one namespace. Sources in `top` are cloned before any is covered."""
    early = {mount: clone(mount) for mount in mounts if within(mount.source, top)}
    for mount in mounts:
        if (copy := early[mount] if mount in early else clone(mount)) is not None:
            _attach(mount, copy)


def move(mount: int, at: int, name: bytes = b"") -> None:
    linux.call("move_mount", mount, b"", at, name, _BETWEEN_FDS)


def is_exposed(mount: Mount) -> bool:
    """Whether the target exists and is not a mount point. Call it in the sandbox's namespace."""
    answer = ctypes.create_string_buffer(256)
    try:
        linux.call("statx", linux.AT_FDCWD, os.fsencode(mount.target), _NO_FOLLOW, 0, answer)
    except OSError:
        return False
    attributes, mode = struct.unpack_from("=8xQ12xH", answer)
    return not attributes & _MOUNT_ROOT and not stat.S_ISLNK(mode)


def _open(path: str) -> int | None:
    try:
        return linux.open_exactly(path)
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise


def clone(mount: Mount) -> int | None:
    if (source := _open(mount.source)) is None:
        return None
    flags = linux.AT_EMPTY_PATH | _RECURSIVE
    copy = linux.call("open_tree", source, b"", flags | _CLONE | os.O_CLOEXEC)
    os.close(source)
    set_attributes(copy, "", flags, mount.attributes | _NO_SETUID)
    return copy


def set_attributes(fd: int, path: str, flags: int, attributes: int) -> None:
    change = struct.pack("QQQQ", attributes, 0, 0, 0)
    linux.call("mount_setattr", fd, os.fsencode(path), flags, change, len(change))


def _attach(mount: Mount, copy: int) -> None:
    if mount.needs_stub and not os.path.lexists(mount.target):
        if stat.S_ISDIR(os.fstat(copy).st_mode):
            os.makedirs(mount.target)
        else:
            os.makedirs(os.path.dirname(mount.target), exist_ok=True)
            os.mknod(mount.target)
    if (target := _open(mount.target)) is not None:
        try:
            move(copy, target)
        except FileNotFoundError:
            pass  # It was deleted just now.
        finally:
            os.close(target)
    os.close(copy)
