"""Durable writes (fsync), private folders, and removal of trees."""

import ctypes
import errno
import os
import shutil
import stat
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_ONE_BY_ONE = 64
_OUT_OF_REACH = (errno.EACCES, errno.EPERM, errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""A folder that has been renamed can have nothing, a file or a link in its place."""


def sync(paths: Collection[str | Path]) -> None:
    """Fsync these files and folders. For many paths, sync their whole file systems instead."""
    whole, done = len(paths) > _ONE_BY_ONE and sys.platform == "linux", set()
    for path in paths:
        try:
            if whole and os.lstat(path).st_dev in done:
                continue
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in _OUT_OF_REACH:
                continue
            raise
        try:
            status = os.fstat(descriptor)
            if whole and ctypes.CDLL(None).syncfs(descriptor) == 0:
                done.add(status.st_dev)
            elif stat.S_ISREG(status.st_mode):
                os.fsync(descriptor)
            else:
                with suppress(OSError):  # Not every file system can sync a folder.
                    os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_private(folder: Path) -> Path:
    """Create a folder, and any missing parents, with access for the user only."""
    try:
        folder.mkdir(0o700, exist_ok=True)
    except FileNotFoundError:
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
    return folder


def write_whole(file: Path, text: str) -> None:
    """After a crash, `file` is either all there or as it was."""
    temporary = file.with_name(f".{file.name}")
    temporary.write_text(text, "ascii")
    sync([temporary])
    temporary.replace(file)
    sync([file.parent])


def remove(path: str | Path, folder: int | None = None) -> None:
    """Remove whatever is there, as far as that is possible. Links are not followed."""
    with suppress(OSError, RecursionError):
        if not stat.S_ISDIR(os.stat(path, dir_fd=folder, follow_symlinks=False).st_mode):
            os.unlink(path, dir_fd=folder)
            return
        try:
            shutil.rmtree(path, dir_fd=folder)
        except PermissionError:
            os.chmod(path, 0o700, dir_fd=folder)
            for _, inner, _, descriptor in os.fwalk(path, dir_fd=folder):
                for name in inner:
                    if stat.S_ISDIR(os.lstat(name, dir_fd=descriptor).st_mode):
                        os.chmod(name, 0o700, dir_fd=descriptor)
            shutil.rmtree(path, dir_fd=folder)
