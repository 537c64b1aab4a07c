"""A bubblewrap sandbox that is made before its program is known.

Its shell stays, as process 1, and starts each program that is ordered. The sandbox serves another
only if the last left no trace. Whatever could outlast a program is trapped, so that is known for
certain: any write or name, even in a temporary folder, any connection, any object that processes
share, any change to another process, and any process that still runs.

A single program whose leftover processes are waited for is started by such a shell too. Without
it, bubblewrap would kill them, unseen, the moment that the program ends.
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
"""The shell's own remarks, such as `Killed`, are not a program's output."""
RULES: dict[str, Rule] = {
    **each("shmget semget msgget mq_open setpriority ioprio_set", TRAP),
    **process_calls.SETTINGS_OF_OTHERS,
}
HANDLERS: dict[str, Handler] = dict.fromkeys(RULES, Trap.proceed)

# Signal 0 to all: the kernel says in one step whether there is any other process.
_RUN = "({script}) 2>&9 9>&-; code=$?; kill -0 -1 && code=$code+; echo $code >&0\n"


def keeps_shell(request: Request) -> bool:
    """Whether the sandbox's shell stays as process 1, where otherwise it becomes the program."""
    return not request.argv or request.waits_for_leftovers


class Standby:
    def __init__(
        self, job: SandboxJob, shell: socket.socket, script: Callable[[list[str]], str]
    ) -> None:
        self._job, self._shell, self._script = job, shell, script
        self._sizes = {output: fcntl.fcntl(output, fcntl.F_GETPIPE_SZ) for output in job.fds[:2]}
        job.helpers.add(job.program)
        job.readers[shell.fileno()] = self._hear
        job.run, job.is_idle = self._run, True
        job.is_marked |= bool(job.request.argv)  # One made for a program traps too little to tell.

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

    def _hear(self) -> None:
        try:
            said = self._shell.recv(16).strip()
        except OSError:
            said = b""
        if not (code := said.removesuffix(b"+")).isdigit():
            del self._job.readers[self._shell.fileno()]  # Its own end tells the rest.
            return
        self._job.has_run(int(code), code != said)
