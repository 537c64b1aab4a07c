"""Speak MCP through the SDK, and give back plain JSON or a `Failure`."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio

from nbgate.core.model import JsonObject
from nbgate.tools.mcp import resources, sdk
from nbgate.tools.mcp.failures import Failure, ServerRefused, Unauthorized, first_leaf
from nbgate.tools.mcp.forms import CANCELLED
from nbgate.tools.mcp.launch import Launch
from nbgate.tools.mcp.oauth import Login
from nbgate.tools.mcp.program import Program

MAX_PAGES = 1_000

_RESOURCE_LISTS = {"resources/list": "resources", "resources/templates/list": "resourceTemplates"}

Job = Callable[["Session"], Coroutine[Any, Any, None]]


class Session:
    """An MCP client session."""

    _peer: sdk.Peer

    def __init__(self, launch: Launch, on_change: Callable[[], None]) -> None:
        """`on_change` is called when the server says that its tools have changed."""
        self._launch, self._on_change = launch, on_change
        self._login = Login(launch.url, launch.login) if launch.login else None
        self._has_resources: bool | None = None
        self._resource_tools: set[str] = set()
        self._callers: list[sdk.Elicit] = []
        """How each call in progress shows a form."""

    async def serve(self, program: Program | None, jobs: asyncio.Queue[Job]) -> None:
        """Connect, then run each job as it comes, until cancelled."""
        auth = self._login.provider() if self._login else None
        connecting = sdk.installed().connect(
            self._launch, program, auth, self._changed, self._elicit
        )
        with self._reworded():
            async with connecting as self._peer, anyio.create_task_group() as tasks:
                while True:
                    tasks.start_soon(await jobs.get(), self)

    async def tools(self) -> list[JsonObject]:
        try:
            tools = await self._pages("tools/list", "tools")
        except ServerRefused:
            if "tools" in self._peer.capabilities:
                raise
            tools = []  # It has only prompts or resources.
        if self._has_resources is None:
            # Most servers declare the capability, whether or not they have any.
            is_declared = "resources" in self._peer.capabilities
            self._has_resources = is_declared and bool(await self._resources(most_pages=1))
        taken = {tool["name"] for tool in tools}
        ours = [t for t in resources.TOOLS if self._has_resources and t["name"] not in taken]
        self._resource_tools = {tool["name"] for tool in ours}
        return tools + ours

    async def call(self, name: str, arguments: JsonObject, elicit: sdk.Elicit) -> JsonObject:
        self._callers.append(elicit)
        try:
            if name not in self._resource_tools:
                params = {"name": name, "arguments": arguments}
                return await self._request("tools/call", params, elicit)
            if name == resources.LIST:
                return resources.listing(await self._resources())
            return resources.contents(await self._request("resources/read", arguments, elicit))
        finally:
            self._callers.remove(elicit)

    def _changed(self) -> None:
        self._has_resources = None
        self._on_change()

    async def _elicit(self, params: JsonObject) -> JsonObject:
        """After a handshake, a form does not say which call it is for. The latest is likeliest."""
        if not self._callers:
            return CANCELLED
        return await self._callers[-1](self._masked(params))

    async def _resources(self, most_pages: int | None = None) -> list[JsonObject]:
        found = []
        for method, key in _RESOURCE_LISTS.items():
            with suppress(ServerRefused):  # A server may implement just one of them.
                found += await self._pages(method, key, most_pages)
        return found

    async def _pages(self, method: str, key: str, most: int | None = None) -> list[JsonObject]:
        found: list[JsonObject] = []
        seen: set[str | None] = set()
        cursor = None
        while cursor not in seen and len(seen) < MAX_PAGES:
            seen.add(cursor)
            page = await self._request(method, {"cursor": cursor} if cursor else {}, self._elicit)
            found += page[key]
            if not (cursor := page.get("nextCursor")) or len(seen) == most:
                return found
        raise ServerRefused(f"lists its {method.partition('/')[0]} in pages that do not end.")

    async def _request(self, method: str, params: JsonObject, elicit: sdk.Elicit) -> JsonObject:
        if self._login:
            self._login.reload()
        with self._reworded():
            reply = await self._peer.request(method, params, lambda f: elicit(self._masked(f)))
        return self._masked(reply)

    def _masked(self, data: JsonObject) -> JsonObject:
        masked: JsonObject = self._login.masked(data) if self._login else data
        return masked

    @contextmanager
    def _reworded(self) -> Iterator[None]:
        """Take any token out of a failure's message, and say how to give credentials."""
        try:
            yield
        except (Failure, ExceptionGroup) as raised:
            error = first_leaf(raised)
            if not isinstance(error, Failure):
                raise
            text = self._masked({"text": str(error)})["text"]
            if not isinstance(error, Unauthorized):
                raise type(error)(text) from None
            if "authorization" in map(str.lower, self._launch.headers):
                raise ServerRefused(f"{text} Check its `headers`.") from None
            login = f"The user can log in with: jupyter nbgate login {self._launch.name}"
            raise ServerRefused(f"{text} {login}") from None
