"""A bubblewrap sandbox that is set up before its program is known, and can be reused.

Its shell stays as process 1, and starts each program on request. The sandbox is reused only if the
last program left no trace. That is known for certain, since whatever could outlast a program is
trapped or checked: any write or new name, even in a temporary folder, any connection, any IPC
object, any change to another process, and any process that still runs.

A single program with `waits_for_leftovers` is started by such a shell too. Otherwise bubblewrap
would silently kill its leftover processes the moment that it ends.
"""

import contextlib
import fcntl
import os
import socket
from collections.abc import Callable

from ..job import SandboxJob
from ..seccomp.bpf import TRAP, Rule, each
from ..seccomp.traps import Handler, Trap
from ..syscalls import process_calls
from ..wire import Request

OPTIONS = ("--as-pid-1",)
"""No program can then stop or kill the shell."""
PREAMBLE = b"exec 9>&2 2>&-\n"
"""Keeps the shell's own messages, such as `Killed`, out of the program's output."""
RULES: dict[str, Rule] = {
    **each("shmget semget msgget mq_open setpriority ioprio_set", TRAP),
    **process_calls.SETTINGS_OF_OTHERS,
}
HANDLERS: dict[str, Handler] = dict.fromkeys(RULES, Trap.proceed)

# `kill -0 -1` asks the kernel, atomically, whether any other process is left.
_RUN = "({script}) 2>&9 9>&-; code=$?; kill -0 -1 && code=$code+; echo $code >&0\n"


def keeps_shell(request: Request) -> bool:
    """Whether the sandbox's shell stays as process 1, instead of exec'ing the program."""
    return not request.argv or request.waits_for_leftovers


class Standby:
    """Runs programs through the sandbox's shell, and notes whether they leave a trace."""

    def __init__(
        self, job: SandboxJob, shell: socket.socket, script: Callable[[list[str]], str]
    ) -> None:
        self._job, self._shell, self._script = job, shell, script
        self._sizes = {output: fcntl.fcntl(output, fcntl.F_GETPIPE_SZ) for output in job.fds[:2]}
        job.helpers.add(job.program)
        job.readers[shell.fileno()] = self._on_readable
        job.run, job.is_idle = self._run, True
        # A one-off sandbox traps too few syscalls to know that it is clean.
        job.is_marked |= bool(job.request.argv)

    def admit(self, trap: Trap) -> None:
        self._job.questions.admit(trap)
        self._job.is_marked |= not trap.is_traceless

    def _run(self, argv: list[str]) -> None:
        for output, size in self._sizes.items():
            fcntl.fcntl(output, fcntl.F_SETFL, os.O_WRONLY)
            with contextlib.suppress(OSError):
                fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, size)
        for chore in self._job.chores:
            chore()
        self._job.is_idle = False
        self._shell.sendall(os.fsencode(_RUN.format(script=self._script(argv))))

    def _on_readable(self) -> None:
        try:
            said = self._shell.recv(16).strip()
        except OSError:
            said = b""
        if not (code := said.removesuffix(b"+")).isdigit():
            # The shell has died, which the keeper learns when it is reaped.
            del self._job.readers[self._shell.fileno()]
            return
        self._job.has_run(int(code), code != said)
