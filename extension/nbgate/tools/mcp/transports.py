"""The streams of messages that the SDK's session reads and writes."""

import asyncio
import json
import logging
import math
import os
import threading
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import CONNECTION_CLOSED, PARSE_ERROR
from pydantic import TypeAdapter

from nbgate.tools.mcp.failures import NEVER_READ
from nbgate.tools.mcp.program import Program

CONNECT_SECONDS = 30

_MAX_TRACKED = 256

# In a kernel, these would print into whichever cell is running, and a URL can hold a secret.
logging.getLogger("mcp").addHandler(logging.NullHandler())
for _name in ("httpx", "httpx2", "mcp.client.streamable_http", "mcp.client.auth.oauth2"):
    logging.getLogger(_name).addFilter(lambda _: threading.current_thread().name != "nbgate-mcp")


@asynccontextmanager
async def over_pipes(program: Program, messages: TypeAdapter[Any]) -> AsyncIterator[Any]:
    """The SDK's own transport starts the process itself, so it cannot be given a sandbox.

    `messages` validates the SDK's type for any JSON-RPC message.
    """
    arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage](math.inf)
    pipes = _Pipes(program, arriving, messages)
    async with arriving, incoming, outgoing, leaving, anyio.create_task_group() as tasks:
        tasks.start_soon(pipes.write, leaving)
        yield incoming, outgoing
        tasks.cancel_scope.cancel()


class _Pipes:
    def __init__(
        self,
        program: Program,
        arriving: MemoryObjectSendStream[SessionMessage | Exception],
        messages: TypeAdapter[Any],
    ) -> None:
        self._program, self._arriving, self._messages = program, arriving, messages
        self._loop = asyncio.get_running_loop()
        self._written = 0
        self._starts: deque[tuple[int, int | str]] = deque(maxlen=_MAX_TRACKED)
        """Where in the program's input each of the latest calls begins."""
        self._read: float = math.inf
        """How much of its input it had read when it exited."""
        program.on_message, program.on_exit = self._receive, self._exited

    async def write(self, leaving: AsyncIterable[SessionMessage]) -> None:
        async for each in leaving:
            message = each.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
            if message.get("method") == "tools/call":
                self._starts.append((self._written, message["id"]))
                self._return_unread()
            text = json.dumps(message)
            with suppress(BrokenPipeError):  # The program's end is reported, with what it said.
                await self._write_all(memoryview(f"{text}\n".encode()))

    async def _write_all(self, left: memoryview) -> None:
        while left:
            try:
                size = os.write(self._program.input, left)
            except BlockingIOError:
                await anyio.wait_writable(self._program.input)
            else:
                self._written, left = self._written + size, left[size:]

    def _receive(self, line: bytes) -> None:
        if (message := _parsed(line, self._messages)) is None:
            self._program.note(line)
        else:
            self._call_soon(partial(self._deliver, message))

    def _exited(self) -> None:
        def settle() -> None:
            self._read = self._written - self._program.unread()
            self._return_unread()

        self._call_soon(settle)

    def _return_unread(self) -> None:
        """A call that was written just after the server died can safely go to the next."""
        while self._starts and self._starts[-1][0] >= self._read:
            request_id = self._starts.pop()[1]
            self._deliver(_error(request_id, CONNECTION_CLOSED, NEVER_READ, self._messages))

    def _deliver(self, message: Any) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            self._arriving.send_nowait(SessionMessage(message))

    def _call_soon(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)


def _error(request_id: int | str, code: int, message: str, adapter: TypeAdapter[Any]) -> Any:
    error = {"code": code, "message": message}
    return adapter.validate_python({"jsonrpc": "2.0", "id": request_id, "error": error})


def _parsed(line: bytes, adapter: TypeAdapter[Any]) -> Any:
    """None if the line is no message."""
    with suppress(ValueError):
        return adapter.validate_json(line, by_name=False)
    try:
        loose = json.loads(line.decode("utf-8-sig", errors="replace"))
        # Text that is not Unicode, as from a file's name, must not cost the whole reply.
        repaired = json.dumps(loose, ensure_ascii=False).encode(errors="replace")
    except (ValueError, RecursionError):
        return None
    with suppress(ValueError):
        return adapter.validate_json(repaired, by_name=False)
    if "jsonrpc" not in loose or "method" in loose or not isinstance(loose.get("id"), int):
        return None
    return _error(loose["id"], PARSE_ERROR, "Its reply is not valid JSON-RPC", adapter)
