"""Make a call, look at one, follow one as server-sent events, or cancel one."""

import asyncio
import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json
from tornado.iostream import StreamClosedError

from nbgate.core.arguments import parse_arguments
from nbgate.core.call import Route, new_id
from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import Output
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.protocol import MAX_ID, Invoke
from nbgate.core.result import Result
from nbgate.gate.job import Job
from nbgate.server import following
from nbgate.server.base import STATUS, Handler, route
from nbgate.server.following import Step

Name = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^[^\p{C}]*$")]

_RAN = (None, ErrorCode.TOOL_FAILED, ErrorCode.TIMEOUT)
_EVENT_BYTES = 256 * 2**10
_SHOWN = {"confirmation_id", "call_id", "risk_level", "reason"}
_PRIVATE = {"key", "gate", "request_digest", "caller", "spec", "result"}


class Invocation(Frozen):
    input: Any = None
    run_id: Name | None = None
    character_id: Name | None = None
    trace_id: Name | None = None
    workspace: str | None = None
    confirmed: Any = None
    """Accepted for clients that send it, and never read: only an answer can approve a call."""


def result_of(result: Result) -> JsonObject:
    return {**result.model_dump(mode="json"), "ok": result.ok}


def failure_of(result: Result) -> JsonObject:
    failure = {"error_code": result.error_code, "error_message": result.text}
    return {**failure, "call_id": result.call_id, "result": result_of(result)}


def _waiting(confirmation: Confirmation) -> JsonObject:
    return {"status": "requires_confirmation", **confirmation.model_dump(include=_SHOWN)}


class CallHandlerBase(Handler):
    async def submit(self, tool: str) -> Job:
        body = await self.body(Invocation)
        caller = await self.caller(body.workspace)
        try:
            arguments, unreadable = await self.host.run(lambda: parse_arguments(body.input)), None
        except GateError as error:
            arguments, unreadable = {}, error.message
        request = Invoke(
            caller=caller,
            route=Route.HTTP,
            tool=tool,
            arguments=arguments,
            unreadable=unreadable,
            run_id=body.run_id or new_id(),
            trace_id=body.trace_id,
            agent=body.character_id,
        )
        await self.host.run(lambda: self.gate.check_executable(caller, tool))
        return self.gate.submit(request)

    async def stream(self, steps: AsyncGenerator[Step, None]) -> None:
        """The call goes on if the reader leaves."""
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
                failure = {"error_code": error.code, "error_message": error.message}
                await self._send("tool.failed", failure)
        self.finish(set_content_type="text/event-stream")

    async def _send_step(self, step: Step) -> None:
        if isinstance(step, Confirmation):
            await self._send("tool.requires_confirmation", _waiting(step))
        elif isinstance(step, Output):
            for start in range(0, len(step.data), _EVENT_BYTES):
                data = base64.b64encode(step.data[start : start + _EVENT_BYTES]).decode()
                gap = {"skipped": step.skipped} if step.skipped and not start else {}
                await self._send(f"tool.{step.stream}", {"data": data, **gap})
        elif step.error_code in _RAN:
            await self._send("tool.completed", result_of(step))
        else:
            await self._send("tool.failed", failure_of(step))

    async def _send(self, event: str, data: JsonObject) -> None:
        self.write(b"event: %s\ndata: %s\n\n" % (event.encode(), to_json(data, ensure_ascii=True)))
        await self.flush()
        # A flush that the socket takes at once does not give the loop back.
        await asyncio.sleep(0)


class InvokeHandler(CallHandlerBase):
    @route("execute")
    async def post(self, tool: str) -> None:
        async for step in following.live(self.host, await self.submit(tool), backlog=0):
            if isinstance(step, Confirmation):
                await self.reply(_waiting(step))
            elif isinstance(step, Result) and step.error_code in _RAN:
                await self.reply({"status": "completed", "result": result_of(step)})
            elif isinstance(step, Result):
                self.set_status(STATUS.get(step.error_code or ErrorCode.INTERNAL, 500))
                await self.reply(failure_of(step))


class InvokeStreamHandler(CallHandlerBase):
    @route("execute")
    async def post(self, tool: str) -> None:
        job = await self.submit(tool)
        await self.stream(following.live(self.host, job, following.BACKLOG_BYTES))


class CallHandler(Handler):
    @route("read")
    async def get(self, call_id: str) -> None:
        record = await self.host.run(lambda: self.gate.record(call_id))
        store = self.gate.services.journal.confirmations
        await self.reply(
            {
                **record.model_dump(exclude=_PRIVATE),
                "notebook": record.caller.notebook,
                "confirmations": await self.host.run(lambda: store.of_call(record.key)),
                "result": record.result and result_of(record.result),
            }
        )


class CallStreamHandler(CallHandlerBase):
    @route("read")
    async def get(self, call_id: str) -> None:
        record = await self.host.run(lambda: self.gate.record(call_id))
        if job := self.gate.services.jobs.find(call_id, record.run_id):
            await self.stream(following.live(self.host, job, following.BACKLOG_BYTES))
        else:
            await self.stream(following.recorded(self.host, record))


class CancelHandler(Handler):
    @route("execute")
    async def post(self, call_id: str) -> None:
        await self.host.run(lambda: self.gate.cancel(call_id, "It was cancelled over HTTP."))
        record = await self.host.run(lambda: self.gate.record(call_id))
        await self.reply({"call_id": call_id, "status": record.status})
