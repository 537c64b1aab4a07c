"""Open a resolved path without following any link, so that it is the path that was judged."""

import ctypes
import errno
import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

# O_PATH lets the walk cross a folder that may be entered but not listed, as homes often are.
_STEP = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_LIBC, _OPENAT2, _RESOLVE_NO_SYMLINKS = ctypes.CDLL(None, use_errno=True), 437, 4
_WITHOUT_LINKS = struct.pack("QQQ", _STEP | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
_HOW_SIZE = ctypes.c_size_t(len(_WITHOUT_LINKS))
_KINDS = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a named pipe",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


class LinkInTheWay(OSError):
    """A part of the path is a link: it became one after the path was resolved, or it loops."""


class NotAFile(OSError):
    """`strerror` says what is there instead, such as `a folder`."""


ABSENT = (FileNotFoundError, NotADirectoryError, LinkInTheWay)
"""The errors that mean that nothing is at a path."""


class Closing:
    """Closes a descriptor after a `with` block, at a fifth of the cost of a generator."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def opened_folder(path: str, *, create: bool = False) -> AbstractContextManager[int]:
    """A descriptor for use as `dir_fd`. Folders made by `create` go again if the block fails."""
    if not path.startswith("/") or ("/." in path and {".", ".."}.intersection(path.split("/"))):
        raise ValueError(f"{path!r} is not a resolved path")
    # Linux can take all the steps in one. If that fails, the walk finds out why.
    if sys.platform == "linux" and "\0" not in path:
        whole: int = _LIBC.syscall(_OPENAT2, -1, os.fsencode(path), _WITHOUT_LINKS, _HOW_SIZE)
        if whole >= 0:
            return Closing(whole)
        if ctypes.get_errno() == errno.ENOENT and not create:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return _walked(path, create)


@contextmanager
def _walked(path: str, create: bool) -> Iterator[int]:
    steps = [os.open("/", _STEP)]
    made: list[tuple[int, str]] = []
    try:
        for name in filter(None, path.split("/")):
            if create and _make_folder(steps[-1], name):
                made.append((steps[-1], name))
            steps.append(_step(steps[-1], name))
        yield steps[-1]
    except BaseException:
        for parent, name in reversed(made):
            with suppress(OSError):
                os.rmdir(name, dir_fd=parent)
        raise
    finally:
        for step in steps:
            os.close(step)


@contextmanager
def listable(folder: int) -> Iterator[int]:
    """The same folder, opened for listing, locking or syncing."""
    descriptor = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def opened(path: str, flags: int) -> Closing:
    """A descriptor for whatever is there, without blocking. A new file is private."""
    parent, name = os.path.split(path)
    with opened_folder(parent) as folder:
        return Closing(os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder))


def open_file(path: str) -> BinaryIO:
    """Open a regular file for reading."""
    return os.fdopen(descriptor_of(path), "rb")


def descriptor_of(path: str) -> int:
    """As `open_file`, with no file object. The caller closes it."""
    parent, slash, name = path.rpartition("/")
    with opened_folder(parent or slash) as folder:
        return _descriptor_in(folder, name or ".")


def open_in(folder: int, name: str) -> BinaryIO:
    return os.fdopen(_descriptor_in(folder, name), "rb")


def _descriptor_in(folder: int, name: str) -> int:
    # Merely opening a device can have effects, so look first. The flags cover a swap in between.
    _require_file(os.stat(name, dir_fd=folder, follow_symlinks=False))
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    try:
        try:
            descriptor = os.open(name, flags, dir_fd=folder)
        except BlockingIOError:  # Another call has a lease on it for a moment, to see who holds it.
            descriptor = os.open(name, flags & ~os.O_NONBLOCK, dir_fd=folder)
    except OSError as error:
        raise _link() if error.errno == errno.ELOOP else error from None
    try:
        _require_file(os.fstat(descriptor))
        os.set_blocking(descriptor, True)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _make_folder(parent: int, name: str) -> bool:
    try:
        os.stat(name, dir_fd=parent, follow_symlinks=False)
    except FileNotFoundError:
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=parent)
            return True
    return False


def _step(parent: int, name: str) -> int:
    try:
        return os.open(name, _STEP, dir_fd=parent)
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
            # A folder here was something else a moment ago.
            if stat.S_ISLNK(mode) or stat.S_ISDIR(mode):
                raise _link() from None
        raise


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise _link()
    if not stat.S_ISREG(status.st_mode):
        raise NotAFile(errno.EINVAL, _KINDS.get(stat.S_IFMT(status.st_mode), "a special file"))


def _link() -> LinkInTheWay:
    return LinkInTheWay(errno.ELOOP, "a link is in the way")
