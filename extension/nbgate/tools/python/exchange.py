"""Follow one call on a worker until it is done, stopped or dead."""

import select
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from nbgate.core.enums import Stream
from nbgate.core.errors import ErrorCode
from nbgate.core.exhibit import Exhibit
from nbgate.tools.base import Context
from nbgate.tools.programs.output import READ_BYTES, ProgramOutput
from nbgate.tools.python.messages import Garbled, Phase, WorkerDone
from nbgate.tools.python.worker import Worker

GRACE_SECONDS = 10
"""Compiled code sees an interrupt only when it returns, and a kill costs the variables."""

EXTRA_SECONDS = 300
"""The most time for restoring and saving variables that does not count toward a call's timeout."""

_REPEAT_SECONDS = 2
_TICK_MS = 50
# As much as a pipe can be made to hold.
_LAST_READS = 16


@dataclass(frozen=True)
class WorkerReport:
    """How one call on a worker ended."""

    done: WorkerDone | None
    """None if the worker has died."""
    stopped: ErrorCode | None
    """`TIMEOUT` or `CANCELLED`, if the code was told to stop."""
    garbled: bool
    tails: dict[Stream, str]


class WorkerExchange:
    """Forwards a running call's output and displays, and enforces its timeout."""

    def __init__(self, worker: Worker, context: Context, show: Callable[[Exhibit], None]) -> None:
        self._worker, self._context, self._show = worker, context, show
        self._output = ProgramOutput(worker.process, context)
        self._poll = select.poll()
        for descriptor in (*self._output.streams, worker.channel.fileno(), worker.process.fileno()):
            self._poll.register(descriptor, select.POLLIN)
        self._stopped: ErrorCode | None = None
        self._first_signal = self._last_signal = 0.0
        self._max_extra = self._extra = 0.0
        self._paused_at: float | None = None

    def follow(self, seconds: float, *, moves_variables: bool) -> WorkerReport:
        self._max_extra = EXTRA_SECONDS if moves_variables else 0
        self._enter(Phase(runs_code=False))
        try:
            done, garbled = self._wait(self._context.clock() + seconds), False
        except Garbled:
            done, garbled = None, True
        if done is None:
            self._worker.process.kill()
            self._worker.process.wait()
        self._drain()
        return WorkerReport(done, self._stopped, garbled, self._output.tails())

    def _wait(self, deadline: float) -> WorkerDone | None:
        worker, sending = self._worker, True
        channel = worker.channel.fileno()
        while True:
            if sending:
                sending = worker.send_some()
                self._poll.register(channel, select.POLLIN | (select.POLLOUT if sending else 0))
            ready = dict(self._poll.poll(_TICK_MS))
            if self._output.streams.keys() & ready:
                self._drain()
            if channel in ready and (done := self._receive()):
                return done
            if worker.process.fileno() in ready or not self._enforce_timeout(deadline):
                return None

    def _receive(self) -> WorkerDone | None:
        worker = self._worker
        try:
            data = worker.channel.recv(READ_BYTES)
        except BlockingIOError:
            return None
        except ConnectionError:
            data = b""
        if not data:
            self._poll.unregister(worker.channel)
        worker.replies.add(data)
        while (reply := worker.replies.next()) is not None:
            if isinstance(reply, WorkerDone):
                return reply
            self._drain()
            if isinstance(reply, Phase):
                self._enter(reply)
            else:
                self._show(reply)
        return None

    def _enter(self, phase: Phase) -> None:
        self._extra = self._extra_time()
        self._paused_at = None if phase.runs_code else self._context.clock()

    def _extra_time(self) -> float:
        since = 0 if self._paused_at is None else self._context.clock() - self._paused_at
        return min(self._extra + since, self._max_extra)

    def _enforce_timeout(self, deadline: float) -> bool:
        """Interrupt the code on timeout or cancellation. False once the grace period is over."""
        now = time.monotonic()
        if self._stopped is None:
            if self._context.cancellation.cancelled:
                self._stopped = ErrorCode.CANCELLED
            elif self._context.clock() >= deadline + self._extra_time():
                self._stopped = ErrorCode.TIMEOUT
            else:
                return True
            self._first_signal, self._last_signal = now, now - _REPEAT_SECONDS
        if now - self._last_signal >= _REPEAT_SECONDS:
            self._worker.process.interrupt()
            self._last_signal = now
        return now - self._first_signal < GRACE_SECONDS

    def _forward(self, descriptor: int) -> bool:
        """Whether there may be more."""
        try:
            size = self._output.forward(descriptor)
        except BlockingIOError:
            return False
        if not size:
            with suppress(KeyError):
                self._poll.unregister(descriptor)
        return size == READ_BYTES

    def _drain(self) -> None:
        """Reads stdout first. The worker relies on that to keep the two streams in order."""
        for descriptor in self._output.streams:
            for _ in range(_LAST_READS):
                if not self._forward(descriptor):
                    break
