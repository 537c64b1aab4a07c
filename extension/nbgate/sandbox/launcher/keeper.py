"""The keeper: parent of one program, from its start until the last of its tree is dead."""

import contextlib
import os
import select
import signal
import socket
import time
from collections.abc import Callable

from . import leftovers, limits, linux, process_tree, wire
from .backends import seatbelt
from .job import SandboxJob, StartFailed
from .suspend import Suspender

_MEASURE_SECONDS = 0.1
_LEFTOVER_POLL_SECONDS = 0.005
_KILLED = 128 + signal.SIGKILL


def _start_unconfined(job: SandboxJob) -> None:
    if job.request.proxied:
        job.listen_for_proxy()
    job.spawn(job.request.argv, job.env, job.request.cwd, tuple)


_BACKENDS: dict[str, Callable[[SandboxJob], None]] = {
    "none": _start_unconfined,
    "seatbelt": seatbelt.start,
}
if linux.is_supported():
    from .backends import bubblewrap, landlock

    _BACKENDS |= {"bubblewrap": bubblewrap.start, "landlock": landlock.start}


def watch_signals(*numbers: int) -> int:
    """A pipe from which the number of each signal that arrives can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    return reader


class Keeper:
    """Starts one program, serves its trapped syscalls, enforces limits, and kills its tree."""

    def __init__(self, gate: socket.socket) -> None:
        self._gate = gate
        self._exit_code: int | None = None
        """Set once the keeper is to kill what is left, and end."""
        self._early_code: int | None = None
        """The exit code of a program that has ended ahead of processes that it started."""
        self._signals = watch_signals(signal.SIGCHLD, signal.SIGTERM)
        linux.adopt_orphans()
        text, fds = wire.receive_with_fds(gate)
        self._job = SandboxJob(wire.Request.decode(text), fds)
        self._job.is_called_off = lambda: bool(select.select([gate], [], [], 0)[0])
        self._job.has_run = self._has_run
        self._poll = select.poll()

    def run(self) -> None:
        job, killed = self._job, []
        with job.cleanup:
            try:
                if self._start():
                    self._watch()
                if self._early_code is not None:
                    killed = leftovers.describe(leftovers.running(job.helpers))
            finally:
                if job.child:
                    with contextlib.suppress(OSError):
                        os.killpg(job.child, signal.SIGKILL)
                process_tree.kill_all()
        os.close(job.fds[1])
        code = _KILLED if self._exit_code is None else self._exit_code
        wire.send(self._gate, wire.Exit(code, killed=killed).encode())

    def _start(self) -> bool:
        job, failure = self._job, ""
        try:
            limits.impose(job.request)
            _BACKENDS[job.request.backend](job)
        except (StartFailed, OSError, EOFError) as error:
            failure = str(error)
        # Keep stderr, to report an exceeded limit. A standby sandbox needs stdout too.
        for fd in job.fds[2:] if job.is_idle else (job.fds[0], *job.fds[2:]):
            os.close(fd)
        wire.send(self._gate, failure)
        return not failure

    def _watch(self) -> None:
        readers = self._job.readers
        readers |= {self._gate.fileno(): self._read_command, self._signals: self._reap}
        readers[self._job.control.fileno()] = Suspender(self._job, self._stop).read_command
        poll = self._poll
        for fd in readers:
            poll.register(fd, select.POLLIN)
        due = time.monotonic() + _MEASURE_SECONDS
        while self._exit_code is None:
            if self._job.is_idle:
                poll.poll()
                due = time.monotonic() + _MEASURE_SECONDS
            wait = max(0, due - time.monotonic())
            if self._early_code is not None:
                # Under bubblewrap leftovers are not the keeper's children, so poll for their exit.
                wait = min(wait, _LEFTOVER_POLL_SECONDS)
            for fd, events in poll.poll(wait * 1000):
                if events & select.POLLIN or fd == self._gate.fileno():
                    readers[fd]()
                elif events & select.POLLHUP:
                    del readers[fd]
                if fd not in readers:
                    poll.unregister(fd)
            if self._early_code is not None and not leftovers.running(self._job.helpers):
                self._end(self._early_code)
            if time.monotonic() >= due:
                due = self._do_chores()

    def _do_chores(self) -> float:
        """Returns when they are next due."""
        now, cpu = time.monotonic(), time.process_time()
        for chore in (self._measure, *self._job.chores):
            chore()
        # Space out the checks so that they take at most a twentieth of a core.
        due = now + max(_MEASURE_SECONDS, 20 * (time.process_time() - cpu))
        for chore in self._job.rare_chores:
            chore()
        return due

    def _has_run(self, code: int, has_others: bool) -> None:
        """Stand by again if the program left no trace.

        Unread input, such as a connection, is one.
        """
        if has_others or self._job.is_marked or self._exit_code is not None or self._poll.poll(0):
            self._program_ended(code, has_others)
        else:
            self._job.is_idle = True
            wire.send(self._gate, wire.Exit(code, stands_by=True).encode())

    def _program_ended(self, code: int, has_others: bool) -> None:
        is_first_end = self._exit_code is None and self._early_code is None
        if has_others and is_first_end and self._job.request.waits_for_leftovers:
            self._early_code = code
            wire.send(self._gate, wire.Exit(code, has_leftovers=True).encode())
        else:
            self._end(code)

    def _read_command(self) -> None:
        if not self._gate.recv(1):
            self._reap_children()
            self._end(_KILLED)
            return
        with contextlib.suppress(OSError):
            os.killpg(os.getpgid(self._job.program), signal.SIGINT)
        self._job.questions.interrupt()

    def _reap(self) -> None:
        numbers = os.read(self._signals, 4096)
        self._reap_children()
        if signal.SIGTERM in numbers:
            self._end(_KILLED)

    def _reap_children(self) -> None:
        code, has_others = None, False
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._job.child:
                    code = os.waitstatus_to_exitcode(ended[1])
            has_others = True
        if code is not None:
            self._program_ended(code if code >= 0 else 128 - code, has_others)

    def _measure(self) -> None:
        if self._exit_code is None and (limit := limits.exceeded(self._job.request)):
            self._stop(limit)

    def _stop(self, why: str) -> None:
        stderr = self._job.fds[1]
        with contextlib.suppress(OSError):
            os.set_blocking(stderr, False)
            os.write(stderr, os.fsencode(f"\nThe sandbox stopped the program: {why}\n"))
        self._end(_KILLED)

    def _end(self, code: int) -> None:
        if self._exit_code is None:
            self._exit_code = code if self._early_code is None else self._early_code
