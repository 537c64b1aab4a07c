"""Send a call's steps as server-sent events."""

import asyncio
import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from pydantic_core import to_json
from tornado.iostream import StreamClosedError

from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import GateError
from nbgate.core.events import Output
from nbgate.core.model import JsonObject
from nbgate.server.base import Handler
from nbgate.server.bodies import error_of, failure_of, has_run, result_of, waiting_of
from nbgate.server.call_events import Step

_EVENT_BYTES = 256 * 2**10


class StreamingHandler(Handler):
    """Base class of the handlers that reply with server-sent events."""

    async def stream(self, steps: AsyncGenerator[Step, None]) -> None:
        """Send each step as an event. The call goes on if the client disconnects."""
        self.set_header("Content-Type", "text/event-stream")
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Accel-Buffering", "no")
        with suppress(StreamClosedError):
            try:
                async with aclosing(steps):
                    await self.flush()
                    async for step in steps:
                        await self._send_step(step)
            except GateError as error:
                await self._send("tool.failed", error_of(error))
        self.finish(set_content_type="text/event-stream")

    async def _send_step(self, step: Step) -> None:
        if isinstance(step, Confirmation):
            await self._send("tool.requires_confirmation", waiting_of(step))
        elif isinstance(step, Output):
            for start in range(0, len(step.data), _EVENT_BYTES):
                data = base64.b64encode(step.data[start : start + _EVENT_BYTES]).decode()
                gap = {"skipped": step.skipped} if step.skipped and not start else {}
                await self._send(f"tool.{step.stream}", {"data": data, **gap})
        elif has_run(step):
            await self._send("tool.completed", result_of(step))
        else:
            await self._send("tool.failed", failure_of(step))

    async def _send(self, event: str, data: JsonObject) -> None:
        self.write(b"event: %s\ndata: %s\n\n" % (event.encode(), to_json(data, ensure_ascii=True)))
        await self.flush()
        # Yield to the event loop, which a flush that completes at once does not do.
        await asyncio.sleep(0)
