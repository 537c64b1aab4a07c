"""Rename a folder in an overlay, which by itself can rename only folders created in it."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable

from .overlay import copy_attributes


def remake(path: str, is_called_off: Callable[[], bool]) -> None:
    """Replace a folder by a new one with the same content, or on failure change nothing.

    Each file in it is copied up to the layer, which can take long.
    """
    if not stat.S_ISDIR((status := os.lstat(path)).st_mode):
        return
    twin = f"{os.path.dirname(path)}/.nbgate-{os.urandom(6).hex()}"
    os.mkdir(twin, 0o700)
    try:
        if status.st_mode & 0o700 != 0o700:
            os.chmod(path, status.st_mode | 0o700)
        for name in os.listdir(path):
            if is_called_off():
                raise OSError(errno.EINTR, "called off")
            _move(f"{path}/{name}", f"{twin}/{name}", is_called_off)
        copy_attributes(path, twin, status)
        os.rename(twin, path)
    except (OSError, RecursionError) as failure:
        with contextlib.suppress(OSError):
            os.chmod(twin, 0o700)
            for name in os.listdir(twin):
                _move(f"{twin}/{name}", f"{path}/{name}", lambda: False)
            os.rmdir(twin)
            os.chmod(path, stat.S_IMODE(status.st_mode))
        code = failure.errno if isinstance(failure, OSError) else errno.ENAMETOOLONG
        raise OSError(code, str(failure)) from None


def _move(old: str, new: str, is_called_off: Callable[[], bool]) -> None:
    mode = os.lstat(old).st_mode
    # A folder must be writable to get a new parent, though not when one above it is renamed.
    if is_locked := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
        os.chmod(old, mode | stat.S_IWUSR)
    try:
        try:
            os.rename(old, new)
        except OSError as failure:
            if failure.errno != errno.EXDEV:
                raise
            remake(old, is_called_off)
            os.rename(old, new)
    finally:
        if is_locked:
            os.chmod(old if os.path.lexists(old) else new, stat.S_IMODE(mode))
