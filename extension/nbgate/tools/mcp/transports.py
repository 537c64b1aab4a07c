"""The streams of messages that the SDK's session reads and writes."""

import asyncio
import json
import logging
import math
import os
import secrets
import threading
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectSendStream
from mcp import types
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from nbgate.tools.mcp.launch import Launch
from nbgate.tools.mcp.program import MAX_MESSAGE_BYTES, Program

NEVER_READ = secrets.token_hex()
"""The message of an error that no server can forge."""

_CONNECT_SECONDS = 30
_MAX_TRACKED = 256

# In a kernel, these would print into whichever cell is running, and a URL can hold a secret.
logging.getLogger("mcp").addHandler(logging.NullHandler())
for _name in ("httpx2", "mcp.client.streamable_http"):
    logging.getLogger(_name).addFilter(lambda _: threading.current_thread().name != "nbgate-mcp")


@asynccontextmanager
async def over_http(
    launch: Launch, on_status: Callable[[int], None]
) -> AsyncIterator[TransportStreams]:
    """`on_status` is told how each POST was answered, which the SDK's errors leave out."""

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_status(response.status_code)

    async with (
        httpx2.AsyncClient(
            headers=launch.headers,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            event_hooks={"response": [note]},
        ) as client,
        streamable_http_client(
            launch.url,
            http_client=client,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def over_pipes(program: Program) -> AsyncIterator[TransportStreams]:
    """The SDK's own transport starts the process itself, so it cannot be given a sandbox."""
    arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage](math.inf)
    pipes = _Pipes(program, arriving)
    async with arriving, incoming, outgoing, leaving, anyio.create_task_group() as tasks:
        tasks.start_soon(pipes.write, leaving)
        yield incoming, outgoing
        tasks.cancel_scope.cancel()


class _Pipes:
    def __init__(
        self, program: Program, arriving: MemoryObjectSendStream[SessionMessage | Exception]
    ) -> None:
        self._program, self._arriving = program, arriving
        self._loop = asyncio.get_running_loop()
        self._written = 0
        self._starts: deque[tuple[int, types.RequestId]] = deque(maxlen=_MAX_TRACKED)
        """Where in the program's input each of the latest calls begins."""
        self._read: float = math.inf
        """How much of its input it had read when it exited."""
        program.on_message, program.on_exit = self._receive, self._exited

    async def write(self, leaving: AsyncIterable[SessionMessage]) -> None:
        async for each in leaving:
            message = each.message
            if isinstance(message, types.JSONRPCRequest) and message.method == "tools/call":
                self._starts.append((self._written, message.id))
                self._return_unread()
            text = message.model_dump_json(by_alias=True, exclude_unset=True)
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
        if (message := _parsed(line)) is None:
            self._program.note(line)
        else:
            self._soon(partial(self._deliver, message))

    def _exited(self) -> None:
        def settle() -> None:
            self._read = self._written - self._program.unread()
            self._return_unread()

        self._soon(settle)

    def _return_unread(self) -> None:
        """A call that was written just after the server died can safely go to the next."""
        while self._starts and self._starts[-1][0] >= self._read:
            error = types.ErrorData(code=types.CONNECTION_CLOSED, message=NEVER_READ)
            self._deliver(types.JSONRPCError(jsonrpc="2.0", id=self._starts.pop()[1], error=error))

    def _deliver(self, message: types.JSONRPCMessage) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            self._arriving.send_nowait(SessionMessage(message))

    def _soon(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)


def _parsed(line: bytes) -> types.JSONRPCMessage | None:
    adapter = types.jsonrpc_message_adapter
    with suppress(ValueError):
        return adapter.validate_json(line, by_name=False)
    try:
        loose = json.loads(line.decode("utf-8-sig", errors="replace"))
        # Text that is not Unicode, as from a file's name, must not cost the whole reply.
        mended = json.dumps(loose, ensure_ascii=False).encode(errors="replace")
    except (ValueError, RecursionError):
        return None
    with suppress(ValueError):
        return adapter.validate_json(mended, by_name=False)
    if "jsonrpc" not in loose or "method" in loose or not isinstance(loose.get("id"), int):
        return None
    error = types.ErrorData(code=types.PARSE_ERROR, message="Its reply is not valid JSON-RPC")
    return types.JSONRPCError(jsonrpc="2.0", id=loose["id"], error=error)
