"""Make a call, look at one, follow one as server-sent events, or cancel one."""

from typing import Annotated, Any

from pydantic import Field

from nbgate.core.arguments import parse_arguments
from nbgate.core.call import Route, new_id
from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen
from nbgate.core.protocol import MAX_ID, Invoke
from nbgate.core.result import Result
from nbgate.gate.call.job import Job
from nbgate.server import call_events
from nbgate.server.base import STATUS, Handler, route
from nbgate.server.bodies import completion_of, failure_of, has_run, result_of, waiting_of
from nbgate.server.streams import StreamingHandler

Name = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^[^\p{C}]*$")]

_PRIVATE = {"key", "gate", "request_digest", "caller", "spec", "result"}


class Invocation(Frozen):
    """The body of a request to invoke a tool."""

    input: Any = None
    run_id: Name | None = None
    character_id: Name | None = None
    trace_id: Name | None = None
    workspace: str | None = None
    confirmed: Any = None
    """Accepted for clients that send it, and never read: only an answer can approve a call."""


class CallHandlerBase(Handler):
    """Base class of the handlers that invoke a tool."""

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
        # Submit on the event loop, so that the reader subscribes before much output is produced.
        return self.gate.submit(request)


class InvokeHandler(CallHandlerBase):
    """Invokes a tool, and replies with its result or with the confirmation that it awaits."""

    @route("execute")
    async def post(self, tool: str) -> None:
        async for step in call_events.live(self.host, await self.submit(tool), backlog=0):
            if isinstance(step, Confirmation):
                await self.reply(waiting_of(step))
            elif isinstance(step, Result) and has_run(step):
                await self.reply(completion_of(step))
            elif isinstance(step, Result):
                self.set_status(STATUS.get(step.error_code or ErrorCode.INTERNAL, 500))
                await self.reply(failure_of(step))


class InvokeStreamHandler(CallHandlerBase, StreamingHandler):
    """Invokes a tool, and streams its output and outcome as server-sent events."""

    @route("execute")
    async def post(self, tool: str) -> None:
        job = await self.submit(tool)
        await self.stream(call_events.live(self.host, job, call_events.BACKLOG_BYTES))


class CallHandler(Handler):
    """Returns a call's record, with its confirmations and result."""

    @route("read")
    async def get(self, call_id: str) -> None:
        record = await self.host.run(lambda: self.gate.record(call_id))
        store = self.gate.journal.confirmations
        await self.reply(
            {
                **record.model_dump(exclude=_PRIVATE),
                "notebook": record.caller.notebook,
                "confirmations": await self.host.run(lambda: store.of_call(record.key)),
                "result": record.result and result_of(record.result),
            }
        )


class CallStreamHandler(StreamingHandler):
    """Streams an existing call's output and outcome as server-sent events."""

    @route("read")
    async def get(self, call_id: str) -> None:
        record = await self.host.run(lambda: self.gate.record(call_id))
        if job := self.gate.find_job(call_id, record.run_id):
            await self.stream(call_events.live(self.host, job, call_events.BACKLOG_BYTES))
        else:
            await self.stream(call_events.recorded(self.host, record))


class CancelHandler(Handler):
    """Cancels a call."""

    @route("execute")
    async def post(self, call_id: str) -> None:
        await self.host.run(lambda: self.gate.cancel(call_id, "It was cancelled over HTTP."))
        record = await self.host.run(lambda: self.gate.record(call_id))
        await self.reply({"call_id": call_id, "status": record.status})
