"""Files that hold values on their way: in memory where the system allows, else private."""

import fcntl
import os
import sys
import tempfile

PREFIX = "nbgate-values"

if sys.platform == "linux":
    # Some builds of Python, such as conda's, lack these names. The numbers are Linux's own.
    _ADD_SEALS, _GET_SEALS, _FROZEN = 1033, 1034, 0b1110


def in_memory() -> int | None:
    """A descriptor of an empty file that can be sealed, if there is such a thing here."""
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):
        return None
    try:
        return os.memfd_create(PREFIX, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    except OSError:
        return None


def nameless() -> int:
    descriptor = in_memory()
    if descriptor is None:
        descriptor, path = tempfile.mkstemp(prefix=PREFIX)
        os.unlink(path)
    return descriptor


def seal(descriptor: int) -> None:
    """Have the system refuse any further change, if this is a file in memory."""
    if _seals(descriptor) == 0:
        fcntl.fcntl(descriptor, _ADD_SEALS, _FROZEN)


def is_sealed(descriptor: int) -> bool:
    return sys.platform == "linux" and (_seals(descriptor) or 0) & _FROZEN == _FROZEN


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
