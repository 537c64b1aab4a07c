"""Run a program whose output is for a tool to read, and not for the cell."""

import os
import selectors
import time
from dataclasses import dataclass

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode
from nbgate.sandbox import Process

_TICK_SECONDS = 0.05
_READ_BYTES = 2**16
_TAIL_BYTES = 2**14
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Collected:
    """The captured output and exit status of a program."""

    exit_code: int | None
    """None if it lives on, after the one line that was asked for."""
    stopped: ErrorCode | None
    """`TIMEOUT` or `CANCELLED`, if it was told to stop. It may have finished all the same."""
    stdout: bytes
    cut: bool
    """Whether there was more of `stdout` than the limit."""
    stderr: str
    """Only its end."""


def collect(
    process: Process,
    cancellation: Cancellation,
    seconds: float,
    limit: int,
    *,
    one_line: bool = False,
) -> Collected:
    """A program is interrupted before it is killed, so that it can roll back and drop its locks.

    With `one_line`, a program that ends a line of `stdout` is not waited for.
    """
    stdout, stderr, lives_on = bytearray(), b"", False
    deadline, stopped = time.monotonic() + seconds, None
    with selectors.DefaultSelector() as selector, cancellation.calling(process.interrupt):
        for descriptor in (process.stdout, process.stderr):
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map() and not lives_on:
            late = time.monotonic() >= deadline
            if stopped and late:
                process.kill()
                break
            if not stopped and (late or cancellation.cancelled):
                stopped = ErrorCode.CANCELLED if cancellation.cancelled else ErrorCode.TIMEOUT
                deadline = time.monotonic() + _GRACE_SECONDS
                if stopped is ErrorCode.TIMEOUT:
                    process.interrupt()
            for key, _ in selector.select(_TICK_SECONDS):
                if not (data := os.read(key.fd, _READ_BYTES)):
                    selector.unregister(key.fd)
                elif key.fd == process.stderr:
                    stderr = (stderr + data)[-_TAIL_BYTES:]
                else:
                    lives_on = one_line and data.endswith(b"\n")
                    if len(stdout) <= limit:
                        stdout += data
        selector.register(process.fileno(), selectors.EVENT_READ)
        if not (lives_on or selector.select(max(deadline - time.monotonic(), 0))):
            stopped = stopped or ErrorCode.TIMEOUT
            process.kill()
    if cancellation.cancelled:
        stopped = stopped or ErrorCode.CANCELLED
    exit_code, said = None if lives_on else process.wait(), stderr.decode(errors="replace")
    return Collected(exit_code, stopped, bytes(stdout[:limit]), len(stdout) > limit, said)
