"""Lets the keeper step into a sandbox that bubblewrap has made."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from . import linux

_GET_OWNER = 0xB701
_OWN_ROOT, _NEW_MOUNT_NAMESPACE = 0x200, 0x20000


class Namespaces:
    """Moves this process into the sandbox's user and network namespaces, for good.

    There it may mount, which the program may not. It keeps the host's view of files, in a copy
    of the host's mount namespace, so that it can take mounts from one side to the other.
    """

    def __init__(self, pid: int) -> None:
        self._sandbox = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        # Not the program's own user namespace, which bubblewrap may have nested in this one.
        owner = fcntl.ioctl(self._sandbox, _GET_OWNER)
        for fd in (owner, network):
            linux.call("setns", fd, 0)
            os.close(fd)
        linux.call("unshare", _NEW_MOUNT_NAMESPACE)
        self._host = os.open("/proc/self/ns/mnt", os.O_RDONLY)

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """Within the block, paths mean what they mean to the program."""
        linux.call("unshare", _OWN_ROOT)  # Other threads keep the host's view.
        linux.call("setns", self._sandbox, 0)
        try:
            yield
        finally:
            linux.call("unshare", _OWN_ROOT)  # A thread that was started meanwhile stays inside.
            linux.call("setns", self._host, 0)
