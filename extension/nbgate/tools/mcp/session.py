"""Speak MCP through the SDK, and give back plain JSON or a `Failure`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
from mcp import ClientSession, MCPError, types
from mcp.client.subscriptions import listen
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from nbgate.core.arguments import field_problems
from nbgate.core.model import JsonObject
from nbgate.tools.mcp.failures import CutOff, NotSent, ServerRefused
from nbgate.tools.mcp.launch import Launch
from nbgate.tools.mcp.program import Program
from nbgate.tools.mcp.transports import NEVER_READ, over_http, over_pipes

MAX_PAGES = 1_000

Job = Callable[["Session"], Coroutine[Any, Any, None]]


class Session:
    """An MCP client session, through the SDK."""

    _client: ClientSession

    def __init__(self, on_change: Callable[[], None]) -> None:
        """`on_change` is called when the server says that its tools have changed."""
        self._on_change = on_change
        self._status = 200

    async def serve(
        self, launch: Launch, program: Program | None, jobs: asyncio.Queue[Job]
    ) -> None:
        """Connect, then run each job as it comes, until cancelled."""
        async with self._connected(launch, program), anyio.create_task_group() as tasks:
            if self._client.discover_result is not None:
                tasks.start_soon(self._listen)
            while True:
                tasks.start_soon(await jobs.get(), self)

    async def tools(self) -> list[JsonObject]:
        offers = self._client.server_capabilities
        if offers is not None and offers.tools is None:
            with suppress(ServerRefused):  # It may have only prompts or resources.
                return await self._pages()
            return []
        return await self._pages()

    async def call(self, name: str, arguments: JsonObject) -> JsonObject:
        with self._translating():
            result = await self._client.call_tool(name, arguments, allow_input_required=True)
        if not isinstance(result, types.CallToolResult):
            raise ServerRefused("asked for more input in mid-call, which nbgate does not offer.")
        return result.model_dump(mode="json", by_alias=True)

    async def _pages(self) -> list[JsonObject]:
        found: list[JsonObject] = []
        seen: set[str | None] = set()
        cursor = None
        while cursor not in seen and len(seen) < MAX_PAGES:
            seen.add(cursor)
            with self._translating():
                page = await self._client.list_tools(
                    params=types.PaginatedRequestParams(cursor=cursor) if cursor else None
                )
            found += [
                t.model_dump(mode="json", by_alias=True, exclude_unset=True) for t in page.tools
            ]
            if not (cursor := page.next_cursor):
                return found
        raise ServerRefused("lists its tools in pages that do not end.")

    @asynccontextmanager
    async def _connected(self, launch: Launch, program: Program | None) -> AsyncIterator[None]:
        transport = over_pipes(program) if program else over_http(launch, self._note_status)
        async with (
            transport as (reader, writer),
            ClientSession(
                reader,
                writer,
                message_handler=self._on_message,
                client_info=types.Implementation(name="nbgate", version=version("nbgate")),
                validate_tool_results=False,
            ) as self._client,
        ):
            with self._translating():
                await self._shake_hands(older_first=program is not None)
            yield

    async def _shake_hands(self, *, older_first: bool) -> None:
        """A program gets the older protocol first: some die at a request that they do not know."""
        ways = (self._client.initialize, self._client.discover)
        errors: dict[object, Exception] = {}
        for way in ways if older_first else ways[::-1]:
            try:
                await way()
            except ConnectionClosedError:
                raise
            except (MCPError, RuntimeError, ValidationError) as error:
                errors[way] = error
            else:
                return
        raise errors[ways[0]]

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_change()

    async def _listen(self) -> None:
        """With no handshake, a server tells of changes only to those who subscribe."""
        with suppress(Exception):  # Not every server offers it.
            async with listen(self._client, tools_list_changed=True) as changes:
                async for _ in changes:
                    self._on_change()

    def _note_status(self, status: int) -> None:
        self._status = status

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except SessionNotFoundError:
            raise NotSent("has forgotten this session.") from None
        except ConnectionClosedError as error:
            cause = error.__cause__
            why = f" ({str(cause) or type(cause).__name__})" if cause else ""
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise NotSent(f"cannot be reached{why}.") from None
            raise CutOff(f"closed the connection{why}.") from None
        except MCPError as error:
            if error.message == NEVER_READ:
                raise NotSent("exited before it read the call.") from None
            kind = f"HTTP {self._status}" if self._status >= 300 else f"error {error.code}"
            hint = " Check its `headers`." if self._status in (401, 403) else ""
            # A proxy answers with 5xx when the server behind it dies or takes too long.
            failure = CutOff if self._status >= 500 else ServerRefused
            raise failure(f"answered with {kind}: {error.message.rstrip('.')}.{hint}") from None
        except ValidationError as error:
            problems = "; ".join(field_problems(error)[:3])
            raise ServerRefused(f"sent a reply that is not valid MCP: {problems}.") from None
