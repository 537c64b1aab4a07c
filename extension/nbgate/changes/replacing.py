"""Replace a file's content all at once, and only if it is still what it was."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from nbgate.changes.opening import LinkInTheWay, NotAFile, listable, open_in, opened_folder

LOCK_SECONDS = 30

_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)
# Some network file systems have no locks. Calls within one gate still take turns there.
_TURNS = tuple(threading.Lock() for _ in range(64))


class Changed(Exception):
    """The file is no longer what it was expected to be, and was left alone."""


class ReadOnly(PermissionError):
    """A rename could replace the file, but its mode says that it is not to be changed."""


def digest(file: BinaryIO) -> str:
    """The SHA-256 of a file's whole content."""
    file.seek(0)
    hashed = hashlib.sha256()
    while chunk := file.read(2**20):
        hashed.update(chunk)
    return hashed.hexdigest()


def require_writable(folder: int, name: str) -> None:
    mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    if not mode & 0o222 or not os.access(name, os.W_OK, dir_fd=folder):
        raise ReadOnly(errno.EACCES, "it is read-only")


def replace_file(path: str, content: bytes, expected: str | None) -> None:
    """Write a resolved path whose `digest` is `expected`, or that is absent if that is None."""
    parent, name = os.path.split(path)
    try:
        with (
            opened_folder(parent, create=expected is None) as step,
            listable(step) as folder,
            _turn(folder),
        ):
            if expected is None:
                _create(folder, name, content)
            else:
                _overwrite(folder, name, content, expected)
            # Not every file system can sync a folder, and the content is already in place.
            with suppress(OSError):
                os.fsync(folder)
    except (FileNotFoundError, FileExistsError, LinkInTheWay, NotAFile):
        raise Changed(path) from None


@contextmanager
def _turn(folder: int) -> Iterator[None]:
    """Keep other gates from writing in this folder, until its descriptor is closed."""
    deadline = time.monotonic() + LOCK_SECONDS
    with _TURNS[os.fstat(folder).st_ino % len(_TURNS)]:
        while not _try_lock(folder):
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, "another program keeps its folder locked")
            time.sleep(0.005)
        yield


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _create(folder: int, name: str, content: bytes) -> None:
    with _staged(folder, content, like=None) as staged:
        try:
            # Unlike a rename, a link fails if something has appeared under the name.
            os.link(staged, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder))
            os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)


def _overwrite(folder: int, name: str, content: bytes, expected: str) -> None:
    with open_in(folder, name) as current:
        before = _identity(os.fstat(current.fileno()))
        if digest(current) != expected:
            raise Changed(name)
        require_writable(folder, name)
        with _staged(folder, content, like=current.fileno()) as staged:
            # Editors take no lock, so look once more after the slow part.
            if _identity(os.stat(name, dir_fd=folder, follow_symlinks=False)) != before:
                raise Changed(name)
            os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def _staged(folder: int, content: bytes, like: int | None) -> Iterator[str]:
    """The name of a synced temporary file, which is gone after the block."""
    name = f".nbgate-{secrets.token_hex(8)}.tmp"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(name, flags, 0o666 if like is None else 0o600, dir_fd=folder)
    with ExitStack() as cleanup:
        cleanup.callback(_discard, folder, name)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if like is not None:
                _copy_metadata(like, descriptor)
            os.fsync(descriptor)
        yield name


def _discard(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _copy_metadata(source: int, target: int) -> None:
    status = os.fstat(source)
    # The group first: a member may set it, while only root may give a file away.
    for owner in (-1, status.st_uid):
        with suppress(OSError):
            os.fchown(target, owner, status.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):
            for attribute in set(os.listxattr(source)) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(target, attribute, os.getxattr(source, attribute))
    # Mounts that give every file one mode refuse any chmod.
    if os.fstat(target).st_mode != status.st_mode:
        os.fchmod(target, stat.S_IMODE(status.st_mode))
