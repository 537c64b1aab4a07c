"""Unix sockets: a program may connect to those in its own temporary folders, and to no others."""

import errno
import os
import socket
import struct
from collections.abc import Sequence

from .. import linux
from ..seccomp.traps import Trap, error

MAX_PATH = 108

_MAX_ADDRESS = 128
_RESOLVE_IN_ROOT = 0x10


def address_of(trap: Trap) -> bytes:
    """The address given to `connect` or `bind`."""
    if not 2 <= trap.integer(2) <= _MAX_ADDRESS:
        raise error(errno.EINVAL)
    return trap.read(1, trap.integer(2))


def path_in(address: bytes) -> str:
    """The socket file that an address names, if it names one."""
    if struct.unpack_from("H", address)[0] != socket.AF_UNIX:
        return ""
    return os.fsdecode(address[2:].partition(b"\0")[0])


def connect_to_own(trap: Trap, path: str, root: str, own: Sequence[str]) -> None:
    """Connect if the socket lies in one of the folders `own`, as seen from the program's root."""
    path = os.path.join(os.readlink(f"/proc/{trap.thread}/cwd"), path)
    handle = _open_in(root, path)
    try:
        real = os.readlink(f"/proc/self/fd/{handle}")
        if not any(_is_in(real, handle, root, folder) for folder in own):
            raise error(errno.EACCES)
        try:
            _connect(trap, handle, socket.SOCK_STREAM)
        except OSError as failure:
            if failure.errno != errno.EPROTOTYPE:
                raise
            _connect(trap, handle, socket.SOCK_SEQPACKET)
    finally:
        os.close(handle)
    trap.succeed()


def _connect(trap: Trap, handle: int, kind: int) -> None:
    with socket.socket(socket.AF_UNIX, kind) as connection:
        connection.connect(f"/proc/self/fd/{handle}")
        trap.replace(trap.integer(0), connection.fileno())


def _is_in(real: str, handle: int, root: str, folder: str) -> bool:
    """Compare mounts as well as names: a workspace may be mounted below the private /tmp."""
    if not real.startswith(f"{folder}/"):
        return False
    top = _open_in(root, folder)
    try:
        return linux.mount_of(top) == linux.mount_of(handle)
    finally:
        os.close(top)


def _open_in(root: str, path: str) -> int:
    top = os.open(root, os.O_PATH)
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
    try:
        return linux.call("openat2", top, os.fsencode(path), how, len(how))
    finally:
        os.close(top)
