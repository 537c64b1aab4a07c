"""Raise the errors that the kernel would, so that nobody is asked about a doomed syscall."""

import errno
import os
import stat

from .. import linux
from ..seccomp.traps import error
from .forbidden_names import kind_of
from .layout import within

NO_REPLACE, EXCHANGE = 1, 2
_EFFECTIVE = 0x200


def access(path: str, wanted: int) -> None:
    linux.call("faccessat2", linux.AT_FDCWD, os.fsencode(path), wanted, _EFFECTIVE)


def owning(status: os.stat_result) -> None:
    if status.st_uid != os.geteuid():
        raise error(errno.EPERM)


def giving(status: os.stat_result, user: int, group: int) -> None:
    if user not in (-1, status.st_uid):
        raise error(errno.EPERM)
    if group not in (-1, status.st_gid, os.getegid(), *os.getgroups()):
        raise error(errno.EPERM)


def creation(path: str) -> None:
    access(f"{os.path.dirname(path)}/", os.W_OK | os.X_OK)
    try:
        os.lstat(path)
    except FileNotFoundError:
        return
    raise error(errno.EEXIST)


def removal(path: str, as_folder: bool) -> None:
    if _unlinking(path) != as_folder:
        raise error(errno.ENOTDIR if as_folder else errno.EISDIR)
    if as_folder and os.access(path, os.R_OK):
        with os.scandir(path) as entries:
            if any(entries):
                raise error(errno.ENOTEMPTY)


def move(old: str, new: str, flags: int) -> None:
    is_folder = _unlinking(old)
    same_mount(old, new)
    if flags == NO_REPLACE | EXCHANGE or (within(new, old) and new != old):
        raise error(errno.EINVAL)
    if flags & EXCHANGE:
        _unlinking(new)
    elif flags & NO_REPLACE or not kind_of(new):
        creation(new)
    elif new != old:
        removal(new, is_folder)
    if is_folder and os.path.dirname(old) != os.path.dirname(new):
        access(old, os.W_OK)


def same_mount(old: str, new: str) -> None:
    if len({linux.mount_of(linux.AT_FDCWD, os.path.dirname(each)) for each in (old, new)}) > 1:
        raise error(errno.EXDEV)


def _unlinking(path: str) -> bool:
    """Check that a path may be unlinked, and return whether it is a folder."""
    status, around = os.lstat(path), os.stat(os.path.dirname(path))
    access(os.path.dirname(path), os.W_OK | os.X_OK)
    if around.st_mode & stat.S_ISVTX and around.st_uid != os.geteuid():
        owning(status)
    return stat.S_ISDIR(status.st_mode)
