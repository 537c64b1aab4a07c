"""Offer the gated tools to an MCP client, in the protocol's plain JSON."""

import asyncio
import itertools
import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from typing import Any

import anyio

from nbgate.agents.mcp.calls import OpenCalls
from nbgate.agents.mcp.instructions import DRAFTING, instructions
from nbgate.core.arguments import parse_arguments
from nbgate.core.call import Caller, Route
from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.protocol import MAX_ID, Invoke
from nbgate.core.record import ToolInfo
from nbgate.core.result import Result
from nbgate.core.run import FINISH
from nbgate.core.text import one_line, reveal
from nbgate.gate.gate import Gate
from nbgate.tools.builtins import NEED_KERNEL
from nbgate.tools.mcp import sdk

PROGRESS_SECONDS = 2
MAX_LISTED_CHANGES = 100

_TICK = 0.1
_TIMEOUT = re.compile(r"time[d ]?\s*out|deadline", re.IGNORECASE)
_STRUCTURED = {"status", "call_id", "error_code", "exit_code", "truncated"}

Report = Callable[[float, str], Awaitable[None]]
"""Sends a progress notification: a growing number, and a message."""


class ToolService:
    """Serves one client until it closes stdin. The whole session is one run."""

    def __init__(self, gate: Gate, caller: Caller, agent: str, *, has_draft: bool) -> None:
        self.instructions = instructions(has_draft=has_draft)
        self._gate, self._caller, self._agent = gate, caller, agent
        self._has_draft = has_draft
        self._binding = import_module(f"nbgate.agents.mcp.sdk{sdk.major_version()}")
        self._calls = OpenCalls(gate, self._say)
        self._listed: list[JsonObject] | None = None
        self._notify: Callable[[], Awaitable[None]] | None = None
        self._timed_out: set[str] = set()
        self._printed: set[str] = set()

    async def serve(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch)
                await self._binding.serve(self)
                tasks.cancel_scope.cancel()
        finally:
            self._calls.close()

    @asynccontextmanager
    async def reading(self, reader: Any) -> AsyncIterator[Any]:
        """Relay the client's messages, noting the cancellation reasons that the SDK drops."""
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def forward() -> None:
            async with reader, sender:
                async for each in reader:
                    if not isinstance(each, Exception):
                        self._note_timeout(each.message.model_dump(by_alias=True))
                    await sender.send(each)
            # Some versions of the SDK wait for each request to end, though its client has gone.
            self._calls.close()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(forward)
            yield receiver
            tasks.cancel_scope.cancel()

    async def list_tools(self, notify: Callable[[], Awaitable[None]]) -> JsonObject:
        """`notify` tells the client that the list has changed. Raises `GateError`."""
        self._listed = tools = await self._tools(connect=True)
        self._notify = notify
        return {"tools": tools}

    async def call_tool(
        self, request_id: object, name: str, arguments: JsonObject | None, report: Report
    ) -> JsonObject:
        call, is_repeat = self._calls.take(self._request(name, arguments))
        age = time.monotonic() - call.began
        steps, sent, due = itertools.count(1), call.message, time.monotonic() + PROGRESS_SECONDS
        try:
            # Progress lets a client put off its timeout while a card waits.
            while not (await asyncio.wait([call.ended], timeout=_TICK))[0]:
                if time.monotonic() >= due or (call.is_asking and call.message != sent):
                    sent, due = call.message, time.monotonic() + PROGRESS_SECONDS
                    await report(next(steps), sent)
        except BaseException:
            self._calls.given_up(call, timed_out=str(request_id) in self._timed_out)
            raise
        finally:
            self._timed_out.discard(str(request_id))
        self._calls.delivered(call)
        lead = f"This is the outcome of the same call that you made {age:.0f} s ago. It ran no "
        lead += "second time. Make the call once more only if you want it to run again.\n"
        return _answer(call.ended.result(), lead if is_repeat else "")

    def _note_timeout(self, message: JsonObject) -> None:
        params = message.get("params") or {}
        is_cancellation = message.get("method") == "notifications/cancelled"
        if is_cancellation and _TIMEOUT.search(str(params.get("reason"))):
            self._timed_out.add(str(params.get("requestId")))

    async def _tools(self, connect: bool) -> list[JsonObject]:
        def look() -> list[JsonObject]:
            infos = self._gate.admin.tools(self._caller, connect=connect)
            infos = [info for info in infos if info.name not in NEED_KERNEL]
            for text in self._gate.admin.troubles(self._caller) if connect else ():
                self._say(text)
            return [_described(self._with_draft(info)) for info in infos if info.executable]

        return await anyio.to_thread.run_sync(look, abandon_on_cancel=True)

    def _with_draft(self, info: ToolInfo) -> ToolInfo:
        """Some clients do not pass a server's instructions on, so `finish` repeats them."""
        if not (self._has_draft and info.name == FINISH):
            return info
        return info.model_copy(update={"description": DRAFTING})

    async def _watch(self) -> None:
        """Tell the client when a skill is added, or a slow server has come up."""
        while True:
            await anyio.sleep(PROGRESS_SECONDS)
            with suppress(GateError):
                if self._notify and await self._tools(connect=False) != self._listed:
                    notify, self._notify = self._notify, None
                    await notify()

    def _request(self, name: str, given: JsonObject | None) -> Invoke:
        try:
            arguments, unreadable = parse_arguments(given), None
        except GateError as error:
            arguments, unreadable = {}, error.message
        return Invoke(
            caller=self._caller,
            route=Route.MCP,
            tool=one_line(name, MAX_ID),
            arguments=arguments,
            unreadable=unreadable,
            run_id=f"{self._caller.id}-0",
            agent=self._agent,
        )

    def _say(self, text: str) -> None:
        if text not in self._printed:
            self._printed.add(text)
            with suppress(OSError):
                print(f"nbgate: {reveal(text)}", file=sys.stderr, flush=True)


def _answer(result: Result | None, lead: str) -> JsonObject:
    if result is None:
        return {"content": [{"type": "text", "text": "The gate was shut down."}], "isError": True}
    text = lead + result.text
    images = [{"type": "image", "data": i.base64(), "mimeType": i.mime} for i in result.images]
    answer = {"content": [{"type": "text", "text": text}, *images], "isError": not result.ok}
    # Some clients give a model the structured result in place of the content. So it repeats the
    # text, and is left out where it would displace a picture.
    if images:
        return answer
    facts = result.model_dump(mode="json", include=_STRUCTURED, exclude_none=True)
    changes = [change.model_dump(mode="json") for change in result.changes[:MAX_LISTED_CHANGES]]
    return {**answer, "structuredContent": {**facts, "changes": changes, "text": text}}


def _described(info: ToolInfo) -> JsonObject:
    changes_things = info.effect.changes_things
    return {
        "name": info.name,
        "description": info.description,
        "inputSchema": {"type": "object", **info.input_schema},
        "annotations": {
            "readOnlyHint": not changes_things,
            "destructiveHint": changes_things,
            "idempotentHint": info.effect is not Effect.NON_IDEMPOTENT,
            "openWorldHint": info.untrusted or info.risk_level >= Risk.L2,
        },
    }
