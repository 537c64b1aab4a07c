"""Keep a call going after its client has given up, and hand it to the request that repeats it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from nbgate.client.text_card import how_to_answer
from nbgate.core import events
from nbgate.core.protocol import Invoke
from nbgate.core.result import Result
from nbgate.core.text import one_line
from nbgate.gate.call.call_state import digest
from nbgate.gate.call.job import Job
from nbgate.gate.gate import Gate

REPEAT_SECONDS = 5
"""Equal requests within this time are taken for parallel calls of one turn, and each runs."""

_LIVE_BYTES = 2**16


class OpenCall:
    """A call whose outcome the client has not been given yet."""

    def __init__(self, job: Job, say: Callable[[str], None]) -> None:
        self.job = job
        self.digest = digest(job.request)
        self.began = time.monotonic()
        self.requests = 0
        """How many of the client's requests wait for it."""
        self.is_asking = False
        self.message = "Starting."
        """For a progress notification."""
        self._say = say
        self.ended = asyncio.create_task(self._follow())

    @property
    def may_be_repeated(self) -> bool:
        """Whether an equal request is a retry. Some clients time out without cancelling."""
        is_overdue = self.is_asking and time.monotonic() - self.began > REPEAT_SECONDS
        return not self.requests or is_overdue

    async def _follow(self) -> Result | None:
        async with aclosing(self.job.feed.follow(_LIVE_BYTES)) as batches:
            async for batch in batches:
                for event in batch:
                    if isinstance(event, events.Finished):
                        return event.result
                    self._note(event)
        return None

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            self._say(event.text)
        elif isinstance(event, events.NeedsConfirmation):
            asked, self.is_asking = event.confirmation, True
            waiting = f"Waiting for the user: {one_line(asked.summary, 100)}."
            self.message = f"{waiting} {how_to_answer(asked)}"
            self._say(self.message)
        elif isinstance(event, events.Settled | events.Started):
            self.message, self.is_asking = "Running.", False
        elif isinstance(event, events.Progress) and not self.is_asking:
            self.message = f"Running: {event.text}." if event.text else "Running."


class OpenCalls:
    """One client's open calls. Used only on the server's event loop."""

    def __init__(self, gate: Gate, say: Callable[[str], None]) -> None:
        self._gate, self._say = gate, say
        self._calls: list[OpenCall] = []

    def take(self, request: Invoke) -> tuple[OpenCall, bool]:
        """The call that serves a request, and whether an earlier request started it."""
        wanted = digest(request)
        earlier = next((c for c in self._calls if c.digest == wanted and c.may_be_repeated), None)
        call = earlier or OpenCall(self._gate.submit(request), self._say)
        if earlier is None:
            self._calls.append(call)
        call.requests += 1
        return call, earlier is not None

    def delivered(self, call: OpenCall) -> None:
        if call in self._calls:
            self._calls.remove(call)

    def given_up(self, call: OpenCall, *, timed_out: bool) -> None:
        """Cancel the call, unless its request only timed out or its card awaits an answer."""
        call.requests -= 1
        if not (call.requests or timed_out or call.is_asking or call.ended.done()):
            call.job.abandon("The MCP client cancelled the call.")
            self.delivered(call)

    def close(self) -> None:
        for call in self._calls:
            call.job.abandon("The MCP client went away.")
