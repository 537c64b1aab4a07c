"""Temporary files that carry values between processes: a memfd if possible, else a private file."""

import ctypes
import fcntl
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache

PREFIX = "nbgate-values"

# Some builds of Python, such as conda's, lack these names and `os.memfd_create` itself.
_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _GET_SEALS = 1033, 1034
_ALL_SEALS = 0b1110
"""The seals against shrinking, growing and writing."""


@cache
def _memfd_create() -> Callable[[bytes, int], int] | None:
    return getattr(ctypes.CDLL(None), "memfd_create", None) if sys.platform == "linux" else None


def in_memory() -> int | None:
    """The descriptor of a new memfd that can be sealed, or None if the system has none."""
    create = _memfd_create()
    descriptor = create(PREFIX.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING) if create else -1
    return descriptor if descriptor >= 0 else None


def nameless() -> int:
    descriptor = in_memory()
    if descriptor is None:
        descriptor, path = tempfile.mkstemp(prefix=PREFIX)
        os.unlink(path)
    return descriptor


def seal(descriptor: int) -> None:
    """Make a memfd immutable. This does nothing to any other file."""
    if _seals(descriptor) == 0:
        fcntl.fcntl(descriptor, _ADD_SEALS, _ALL_SEALS)


def is_sealed(descriptor: int) -> bool:
    return (_seals(descriptor) or 0) & _ALL_SEALS == _ALL_SEALS


def _seals(descriptor: int) -> int | None:
    try:
        return fcntl.fcntl(descriptor, _GET_SEALS) if sys.platform == "linux" else None
    except OSError:
        return None


class SharedFile:
    """An empty file that the user's other processes can open by `path` until it is closed."""

    def __init__(self) -> None:
        descriptor = in_memory() if os.path.isdir(f"/proc/{os.getpid()}/fd") else None
        self._on_disk = descriptor is None
        if descriptor is None:
            self.descriptor, self.path = tempfile.mkstemp(prefix=PREFIX)
        else:
            self.descriptor, self.path = descriptor, f"/proc/{os.getpid()}/fd/{descriptor}"

    def close(self) -> None:
        os.close(self.descriptor)
        if self._on_disk:
            os.unlink(self.path)
