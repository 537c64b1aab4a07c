"""Follow a call for an HTTP client: its output, and then the one event that ends the exchange."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from nbgate.core.confirmation import Confirmation, State
from nbgate.core.enums import Stream
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import Finished, NeedsConfirmation, Output
from nbgate.core.record import Record
from nbgate.core.result import Result
from nbgate.gate.call.job import Job
from nbgate.server.host import Host

Step = Output | Result | Confirmation

BACKLOG_BYTES = 16 * 2**20
_POLL_SECONDS = 0.2


async def live(host: Host, job: Job, backlog: int) -> AsyncGenerator[Step, None]:
    async with aclosing(job.feed.follow(backlog)) as batches:
        async for batch in batches:
            for event in batch:
                if isinstance(event, Output):
                    yield event
                elif isinstance(event, Finished):
                    yield event.result
                    return
                elif isinstance(event, NeedsConfirmation) and await _waits(host, event):
                    yield event.confirmation
                    return
    raise GateError(ErrorCode.CANCELLED, "The server is shutting down.")


async def _waits(host: Host, event: NeedsConfirmation) -> bool:
    """Whether the confirmation is still pending. A late reader also gets past events."""
    name = event.confirmation.confirmation_id
    return await host.run(lambda: host.gate.is_pending(name))


async def recorded(host: Host, record: Record) -> AsyncGenerator[Step, None]:
    """Follow a call through the journal, if it has ended or another process is running it."""
    store, call_id = host.gate.journal.confirmations, record.call_id
    key, run_id = record.key, record.run_id
    while record.result is None:
        for confirmation in await host.run(lambda: store.of_call(key)):
            if confirmation.state is State.PENDING and not confirmation.is_under_review:
                yield confirmation
                return
        await asyncio.sleep(_POLL_SECONDS)
        record = await host.run(lambda: host.gate.record(call_id, run_id))
    for stream in Stream:
        if text := getattr(record.result, stream):
            yield Output(stream=stream, data=text.encode())
    yield record.result
