"""The bubblewrap backend.

bubblewrap creates the namespaces, and starts a shell in them that sees only the system's programs
and waits for commands. The keeper then mounts the call's paths, and tells the shell to exec the
program. bubblewrap's own mounts are not used: they go by name, which a swapped symlink can
redirect, leave stubs on the host, and are limited to a few thousand.
"""

import errno
import itertools
import os
import re
import select
import shlex
import socket
import struct
from collections.abc import Callable, Sequence
from functools import partial

from .. import linux, process_tree
from ..filesystem.forbidden_names import ForbiddenNames
from ..filesystem.layout import Layout
from ..filesystem.mounts import Mounts
from ..filesystem.namespaces import Namespaces, enter_user_namespace
from ..filesystem.resolve import Resolver
from ..filesystem.views import OverlayMounts
from ..job import SandboxJob, StartFailed
from ..pause import reserved_fds, writable_files
from ..seccomp import baseline, bpf
from ..seccomp.traps import Handler, Listener, Trap
from ..staging.write_log import trapping_locks
from ..syscalls import bubblewrap_calls, read_tracer, unix_sockets
from . import standby

_PROGRAM_FOLDERS = ("/usr", "/bin", "/lib", "/lib64", "/nix/store", "/gnu/store")
_OPTIONS = """
    --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --cap-drop ALL
    --die-with-parent --new-session --proc /proc --dev /dev --tmpfs /dev/shm --chdir /
"""
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CREDENTIALS = struct.Struct("iII")
_NO_PTRACE = b"3"
"""At this Yama ptrace_scope, not even the keeper may read a trapped syscall's arguments."""

# `openat2` passes its flags in memory, where a filter cannot see them, so it is disabled.
# bubblewrap itself needs it, but only before it loads this filter.
_FILTER = bpf.assemble(baseline.BASELINE | {"openat2": bpf.ABSENT})


def _traps(watches: bool, has_stand_ins: bool, stands_by: bool, traces: bool) -> bytes:
    rules = {"connect": bpf.TRAP, **bubblewrap_calls.RULES}
    if watches:
        rules |= bubblewrap_calls.ALL_RULES | (reserved_fds.RULES if has_stand_ins else {})
        rules |= standby.RULES if stands_by else {}
        rules["fcntl"] = trapping_locks(rules.get("fcntl", bpf.ALLOW))
    return bpf.assemble(rules | (read_tracer.RULES if traces else {}))


# Assembled once in the launcher, and not in each keeper.
_TRAPS = {case: _traps(*case) for case in itertools.product((False, True), repeat=4)}
_NO_UNIX_SOCKETS = bpf.assemble({"socket": bpf.switch(0, {socket.AF_UNIX: bpf.REFUSE}, bpf.ALLOW)})


def start(job: SandboxJob) -> None:
    request, layout = job.request, Layout(job.request)
    resolver = Resolver(layout, own_proc=True)
    # bubblewrap maps only one uid. Root can map them all, in a parent user namespace.
    if is_above := bool(request.staged) and os.geteuid() == 0:
        enter_user_namespace()
    shell_input, theirs = socket.socketpair()
    job.cleanup.enter_context(shell_input).setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    keeps_shell = standby.keeps_shell(request)
    shell_input.sendall((standby.PREAMBLE if keeps_shell else b"") + b"echo >&0\n")
    with theirs:
        listeners = _spawn(job, theirs.fileno())
    mounts, forbidden = Mounts(job, layout), ForbiddenNames(job, layout)
    job.program = _wait_for_shell(shell_input, listeners)
    job.helpers = set(process_tree.descendants()) - {job.program}
    namespaces = Namespaces.of(job.program, is_above)
    if request.staged:
        views = OverlayMounts(job, layout, namespaces, resolver, mounts.plan_in)
        job.swap, job.refresh = views.show, views.refresh
    if request.paused:
        job.still_writable = partial(writable_files.still_writable, layout)
    mounts.attach(namespaces)
    job.swap(request.staged)
    job.chores.append(lambda: mounts.repair(namespaces))
    if request.proxied:
        job.listen_for_proxy()
    script = _script(job)
    admit: Handler = job.questions.admit
    if keeps_shell:
        admit = standby.Standby(job, shell_input, script).admit
    if job.reads and not listeners:
        job.reads.give_up()
        job.chores.append(job.reads.give_up)  # The gate resets the log for each call.
    elif job.reads:
        calls = bubblewrap_calls
        reads = read_tracer.ReadTracer(request, job.reads, resolver, namespaces.inside)
        admit = reads.before(
            admit, calls.ALL_HANDLED_OPENS if _watches(job) else calls.HANDLED_OPENS
        )
    for fd in listeners:
        handlers = bubblewrap_calls.BubblewrapCalls(
            job, layout, forbidden, namespaces, resolver
        ).handlers()
        handlers |= {"connect": _Connect(job.program, mounts.private), **standby.HANDLERS}
        job.readers[fd] = Listener(fd, handlers | read_tracer.HANDLERS, admit).answer_next
    if request.argv:
        job.refresh()
        if keeps_shell:
            job.run(request.argv)
        else:
            shell_input.sendall(os.fsencode(f"{script(request.argv)}\n"))


def _spawn(job: SandboxJob, stdin: int) -> list[int]:
    rules, writer = os.pipe()
    os.write(writer, _FILTER)
    os.close(writer)
    job.fds.append(rules)
    argv = [job.request.helper, *_OPTIONS.split(), "--seccomp", str(len(job.fds))]
    argv += standby.OPTIONS if standby.keeps_shell(job.request) else ()
    for path in _PROGRAM_FOLDERS:
        if os.path.islink(path):
            argv += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            argv += ["--ro-bind", path, path]
    return job.spawn([*argv, "/bin/sh"], {}, "/", partial(_trap, job), stdin)


def _watches(job: SandboxJob) -> bool:
    """Whether the keeper must see every syscall that can change a file."""
    return bool(job.request.paused or job.request.staged or not job.request.argv)


def _trap(job: SandboxJob) -> Sequence[int]:
    """Install the seccomp traps, since mounts cannot block a visible socket or a new name."""
    request = job.request
    traps = _TRAPS[_watches(job), request.has_stand_ins, not request.argv, bool(request.traced)]
    try:
        if process_tree.read("/proc/sys/kernel/yama/ptrace_scope").strip() != _NO_PTRACE:
            return [bpf.install_with_listener(traps)]
    except OSError as error:
        # A process can have only one seccomp listener, and some container runtimes have taken it.
        if error.errno != errno.EBUSY:
            raise
    if _watches(job):
        raise StartFailed("system calls cannot be trapped here")
    bpf.install(_NO_UNIX_SOCKETS)
    return []


def _wait_for_shell(shell_input: socket.socket, listeners: list[int]) -> int:
    """Wait for the sandbox's shell to start, and return its pid in the keeper's namespace."""
    poll = select.poll()
    # Until the shell gets a command, every syscall is bubblewrap's own.
    passing = {fd: Listener(fd, dict.fromkeys(linux.NUMBERS, Trap.proceed)) for fd in listeners}
    for fd in (shell_input.fileno(), *listeners):
        poll.register(fd, select.POLLIN)
    while shell_input.fileno() not in (ready := dict(poll.poll())):
        for fd in (fd for fd, events in ready.items() if events & select.POLLIN):
            passing[fd].answer_next()
    said, extras, _, _ = shell_input.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
    if not said:
        raise StartFailed("bubblewrap exited at once")
    return int(_CREDENTIALS.unpack(extras[0][2])[0])


def _script(job: SandboxJob) -> Callable[[list[str]], str]:
    """Build the shell command, in braces so that none of it runs if the keeper dies mid-send."""
    plain = [f"{name}={value}" for name, value in job.env.items() if _SHELL_NAME.fullmatch(name)]
    odd = [f"{name}={value}" for name, value in job.env.items() if not _SHELL_NAME.fullmatch(name)]
    lead = ["/usr/bin/env", "--", *odd] if odd else []
    steps = [
        f"cd {shlex.quote(job.request.cwd)} || exit 126",
        "unset PWD OLDPWD SHLVL",
        *(f"export {shlex.quote(each)}" for each in plain),
    ]
    start = "{\n" + "\n".join(steps)
    return lambda argv: f"{start}\nexec {shlex.join([*lead, *argv])} </dev/null\n}}"


class _Connect:
    """Connects on the program's behalf, to anything but a socket file from the host."""

    def __init__(self, program: int, private: Sequence[str]) -> None:
        self._root = f"/proc/{program}/root"
        self._private = private

    def __call__(self, trap: Trap) -> None:
        address = unix_sockets.address_of(trap)
        # Only a socket that the program bound can answer, and its `bind` already counted as a
        # trace.
        trap.is_traceless = bool(unix_sockets.path_in(address))
        trap.handle_aside(partial(self._connect, address))

    def _connect(self, address: bytes, trap: Trap) -> None:
        if path := unix_sockets.path_in(address):
            unix_sockets.connect_to_own(trap, path, self._root, self._private)
            return
        # Any other address means something only inside the socket's own network namespace.
        trap.call_on_socket("connect", address)
