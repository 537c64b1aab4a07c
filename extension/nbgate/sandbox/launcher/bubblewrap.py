"""The bubblewrap backend.

bubblewrap makes the namespaces, and starts in them a shell that sees only the system's programs
and waits for orders. The keeper then mounts the call's paths and tells that shell to become the
program. Left to bubblewrap, mounts would go by name, which a swapped link can redirect, would leave
stubs on the host, and would be limited to a few thousand.
"""

import errno
import os
import re
import shlex
import socket
import struct
from collections.abc import Sequence

from . import linux, seccomp, syscalls, unix
from .job import Job, StartFailed
from .layout import Layout
from .mounts import Mounts
from .namespaces import Namespaces
from .traps import Listener, Trap

_PROGRAM_FOLDERS = ("/usr", "/bin", "/lib", "/lib64", "/nix/store", "/gnu/store")
_OPTIONS = """
    --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --cap-drop ALL
    --die-with-parent --new-session --proc /proc --dev /dev --tmpfs /dev/shm --chdir /
"""
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CREDENTIALS = struct.Struct("iII")

_FILTER = seccomp.assemble(syscalls.BASELINE)
_TRAP_CONNECT = seccomp.assemble({"connect": seccomp.TRAP})
_NO_UNIX_SOCKETS = seccomp.assemble(
    {"socket": seccomp.switch(0, {socket.AF_UNIX: seccomp.REFUSE}, seccomp.ALLOW)}
)


def start(job: Job) -> None:
    layout = Layout(job.request)
    orders, theirs = socket.socketpair()
    with orders:
        orders.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        orders.sendall(b"echo >&0\n")
        with theirs:
            listeners = _spawn(job, theirs.fileno())
        mounts = Mounts(job, layout)
        job.program = _wait_for_shell(orders)
        namespaces = Namespaces(job.program)
        mounts.attach(namespaces)
        job.chores.append(lambda: mounts.repair(namespaces))
        if job.request.proxied:
            job.listen_for_proxy()
        for fd in listeners:
            connect = _Connect(job.program, mounts.private)
            job.readers[fd] = Listener(fd, {"connect": connect}).answer_next
        orders.sendall(os.fsencode(_script(job)))


def _spawn(job: Job, stdin: int) -> list[int]:
    rules, writer = os.pipe()
    os.write(writer, _FILTER)
    os.close(writer)
    job.fds.append(rules)
    argv = [job.request.helper, *_OPTIONS.split(), "--seccomp", str(len(job.fds))]
    for path in _PROGRAM_FOLDERS:
        if os.path.islink(path):
            argv += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            argv += ["--ro-bind", path, path]
    return job.spawn([*argv, "/bin/sh"], {}, "/", _trap_connect, stdin)


def _trap_connect() -> Sequence[int]:
    """No namespace keeps a program from a socket file that it can see, even a read-only one."""
    try:
        return [seccomp.install_with_listener(_TRAP_CONNECT)]
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # There can be one listener only, and some container runtimes have taken it.
        seccomp.install(_NO_UNIX_SOCKETS)
        return []


def _wait_for_shell(orders: socket.socket) -> int:
    """The shell's process id, as this side of the namespace knows it."""
    said, extras, _, _ = orders.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
    if not said:
        raise StartFailed("bubblewrap exited at once")
    return int(_CREDENTIALS.unpack(extras[0][2])[0])


def _script(job: Job) -> str:
    """In braces, so that the shell runs all of it or, should the keeper die midway, nothing."""
    plain = [f"{name}={value}" for name, value in job.env.items() if _SHELL_NAME.fullmatch(name)]
    odd = [f"{name}={value}" for name, value in job.env.items() if not _SHELL_NAME.fullmatch(name)]
    argv = ["/usr/bin/env", "--", *odd, *job.request.argv] if odd else job.request.argv
    steps = [
        f"cd {shlex.quote(job.request.cwd)} || exit 126",
        "unset PWD OLDPWD",
        *(f"export {shlex.quote(each)}" for each in plain),
        f"exec {shlex.join(argv)} </dev/null",
    ]
    return "{\n" + "\n".join(steps) + "\n}\n"


class _Connect:
    """Connects on the program's behalf, to anything but a socket file from the host."""

    def __init__(self, program: int, private: Sequence[str]) -> None:
        self._root = f"/proc/{program}/root"
        self._private = private

    def __call__(self, trap: Trap) -> None:
        trap.handle_aside(self._connect)

    def _connect(self, trap: Trap) -> None:
        address = unix.address_of(trap)
        if path := unix.path_in(address):
            unix.connect_to_own(trap, path, self._root, self._private)
            return
        # Any other address means something only inside the socket's own network namespace.
        process = os.pidfd_open(int(trap.field("status", "Tgid")))
        try:
            theirs = linux.call("pidfd_getfd", process, trap.integer(0), 0)
        finally:
            os.close(process)
        try:
            linux.call("connect", theirs, address, len(address))
        finally:
            os.close(theirs)
        trap.succeed()
