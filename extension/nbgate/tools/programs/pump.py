"""Pass on a program's output until it ends, runs out of time or is cancelled."""

import os
import selectors
from contextlib import suppress
from dataclasses import dataclass

from nbgate.core.enums import Stream
from nbgate.core.errors import ErrorCode
from nbgate.sandbox import Leftover, Process
from nbgate.tools.base import Context
from nbgate.tools.programs.output import ProgramOutput

GRACE_SECONDS = 1
"""How long processes that outlive a program get to end by themselves, as `tee` in `>(tee)` does."""

# The clock can stand still just short of the deadline for as long as a card waits.
_TICK_SECONDS = 0.05
# More than a pipe can hold. It bounds the last reads if a writer has got away from the kill.
_LAST_READS = 64


@dataclass(frozen=True)
class ProgramExit:
    """How a program ended."""

    exit_code: int
    stopped: ErrorCode | None
    """`TIMEOUT` or `CANCELLED`, if the program did not end by itself."""
    tails: dict[Stream, str]
    """The end of each stream, in which to look for the cause of a failure."""
    killed: tuple[Leftover, ...] = ()
    """The processes that were still running after the program had ended by itself."""


def pump(process: Process, context: Context, seconds: float) -> ProgramExit:
    """When this returns, the program's whole tree is gone."""
    output = ProgramOutput(process, context)
    deadline = context.clock() + seconds
    has_ended = timed_out = False
    with selectors.DefaultSelector() as selector, context.cancellation.calling(process.kill):
        for descriptor in (process.fileno(), *output.streams):
            selector.register(descriptor, selectors.EVENT_READ)
        while True:
            wait = min(max(deadline - context.clock(), _TICK_SECONDS), 3600)
            ready = [key.fd for key, _ in selector.select(wait)]
            if process.fileno() in ready:
                if not process.has_leftovers():
                    break
                has_ended, deadline = True, context.clock() + GRACE_SECONDS
                continue
            if context.clock() >= deadline:
                timed_out = not has_ended
                process.kill()
                break
            for descriptor in ready:
                if not output.forward(descriptor):
                    selector.unregister(descriptor)
    exit_code, killed = process.wait(), process.killed_leftovers()
    _drain(output)
    was_cancelled = context.cancellation.cancelled and (exit_code or killed)
    cancelled = ErrorCode.CANCELLED if was_cancelled else None
    stopped = ErrorCode.TIMEOUT if timed_out else cancelled
    return ProgramExit(exit_code, stopped, output.tails(), killed)


def _drain(output: ProgramOutput) -> None:
    for descriptor in output.streams:
        os.set_blocking(descriptor, False)
        with suppress(BlockingIOError):
            for _ in range(_LAST_READS):
                if not output.forward(descriptor):
                    break
