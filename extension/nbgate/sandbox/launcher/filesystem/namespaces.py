"""Let the keeper switch between the host's mount namespace and the program's."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from typing import Self

from .. import linux, process_tree
from ..seccomp.traps import Trap, error

_GET_OWNER = 0xB701
_OWN_ROOT, _NEW_MOUNT_NAMESPACE, _NEW_USER_NAMESPACE = 0x200, 0x20000, 0x10000000
_UNCHANGED = -1

Inside = Callable[[], contextlib.AbstractContextManager[object]]
"""A context in which the keeper has the program's view of files and only its privileges."""


class Namespaces:
    """The program's mount namespace, and a copy of the host's. Only the keeper may mount."""

    def __init__(self, host: int, sandbox: int) -> None:
        self._host = host
        self._sandbox = sandbox

    @classmethod
    def of(cls, pid: int, is_above: bool = False) -> Self:
        """Join bubblewrap's network namespace for good, and stay in the host's mount namespace.

        Its user namespace is joined too, unless this process is in the parent of that (`is_above`).
        """
        sandbox = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        # Not the program's own user namespace, which bubblewrap may have nested in this one.
        owner = [] if is_above else [fcntl.ioctl(sandbox, _GET_OWNER)]
        for fd in (*owner, network):
            linux.call("setns", fd, 0)
            os.close(fd)
        return cls(_new_view(), sandbox)

    @classmethod
    def made(cls) -> Self:
        """Create the namespaces for a backend that has none, and stay in the program's."""
        enter_user_namespace()
        return cls(_new_view(), _new_view())

    def inside(self) -> contextlib.AbstractContextManager[None]:
        """Enter the program's mount namespace for the duration of the block."""
        return _visit(self._sandbox, self._host)

    def outside(self) -> contextlib.AbstractContextManager[None]:
        return _visit(self._host, self._sandbox)

    def leave(self) -> None:
        """Enter the host's mount namespace for good."""
        _enter(self._host)


def enter_user_namespace() -> None:
    """Create a user namespace. Root maps every id, as overlays copy only mapped owners' files."""
    own = {"uid_map": os.geteuid(), "gid_map": os.getegid()}
    with _all_ids_mapped() if own["uid_map"] == 0 else contextlib.nullcontext():
        linux.call("unshare", _NEW_USER_NAMESPACE)
    for name, number in own.items():
        if not process_tree.read(f"/proc/self/{name}"):
            if name == "gid_map":
                _write("/proc/self/setgroups", "deny")
            _write(f"/proc/self/{name}", f"{number} {number} 1")


def owner_ids(trap: Trap, first: int) -> tuple[int, int]:
    """The uid and gid arguments of a trapped `chown`, as the keeper's user namespace numbers them.

    For an ordinary user, bubblewrap nests two user namespaces. The user has their usual ids in the
    program's, and is 0 in the outer one, which the keeper has joined.
    """
    return _translate(trap, "uid_map", first), _translate(trap, "gid_map", first + 1)


def _translate(trap: Trap, id_map: str, index: int) -> int:
    if trap.integer(index) == _UNCHANGED:
        return _UNCHANGED
    number = trap.integer(index) & 0xFFFFFFFF
    program, keeper = (
        os.stat(f"{process}/ns/user", dir_fd=linux.proc()) for process in (trap.thread, "self")
    )
    for line in trap.file(id_map).splitlines():
        inside, outside, count = map(int, line.split())
        if inside <= number < inside + count:
            # `outside` is in the reader's numbering, or in the parent's if both share a namespace.
            return number if os.path.samestat(program, keeper) else outside + number - inside
    # The kernel would say EINVAL, but outside a sandbox another's id gives EPERM.
    raise error(errno.EPERM)


@contextlib.contextmanager
def _all_ids_mapped() -> Iterator[None]:
    """Fork a helper to map all ids, which only a process in the parent namespace may do."""
    reader, writer = os.pipe()
    if (helper := os.fork()) == 0:
        try:
            os.close(writer)
            os.read(reader, 1)
            for name in ("uid_map", "gid_map"):
                spans = map(
                    str.split, process_tree.read(f"/proc/self/{name}").decode().splitlines()
                )
                same = "".join(f"{first} {first} {count}\n" for first, _, count in spans)
                _write(f"/proc/{os.getppid()}/{name}", same)
        finally:
            os._exit(0)
    try:
        yield
    finally:
        os.close(reader)
        os.close(writer)
        os.waitpid(helper, 0)


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def _new_view() -> int:
    linux.call("unshare", _NEW_MOUNT_NAMESPACE)
    return os.open("/proc/self/ns/mnt", os.O_RDONLY)


@contextlib.contextmanager
def _visit(there: int, back: int) -> Iterator[None]:
    _enter(there)
    try:
        yield
    finally:
        _enter(back)


def _enter(view: int) -> None:
    linux.call("unshare", _OWN_ROOT)  # CLONE_FS, so that other threads keep their namespace.
    linux.call("setns", view, 0)
