"""Make a call from the command line, and wait for it."""

import sys
from contextlib import suppress

from nbgate.client.status_line import StatusLine
from nbgate.client.text_card import waiting_text
from nbgate.core.draft import REVIEW
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.protocol import Invoke
from nbgate.core.result import Result
from nbgate.core.text import reveal
from nbgate.gate.call.job import Job
from nbgate.gate.gate import Gate

_TICK = 0.5


def make_call(gate: Gate, request: Invoke) -> Result:
    """Return the call's result, or raise if it is not ok. Prints how to answer if it waits.

    Ctrl-C cancels the call, whose result then says how it has left the files.
    """
    job = gate.submit(request)
    with suppress(KeyboardInterrupt):
        _wait(gate, job)
    if not job.done.is_set():
        job.cancel("The command was interrupted.")
        _wait(gate, job)
    result = gate.record(job.call_id).result
    if result is None or not result.ok:
        if job.cancellation.cancelled and result:
            print(f"nbgate: {reveal(result.text)}", file=sys.stderr)
            raise KeyboardInterrupt
        raise GateError(ErrorCode.TOOL_FAILED, result.text if result else "It was cut off.")
    return result


def _wait(gate: Gate, job: Job) -> None:
    status, said = StatusLine(), set()
    # Nobody is asked about an undo or an apply.
    may_ask = not job.request.own or job.request.tool == REVIEW
    try:
        while not job.done.wait(_TICK):
            status.show(job.meter.text)
            for asked in gate.pending() if may_ask else ():
                is_ours = asked.call_id == job.call_id and not asked.is_under_review
                if is_ours and asked.confirmation_id not in said:
                    said.add(asked.confirmation_id)
                    print(waiting_text(asked), file=sys.stderr)
    finally:
        status.show("")
