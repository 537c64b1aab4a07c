"""The client of the MCP SDK's version 2. See `sdk.Sdk`."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
from mcp import ClientSession, MCPError, types
from mcp.client.auth import AuthorizationCodeResult
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import listen
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import BaseModel, ValidationError

from nbgate.core.model import JsonObject
from nbgate.tools.mcp import failures
from nbgate.tools.mcp.failures import NotSent, ServerRefused
from nbgate.tools.mcp.launch import Launch
from nbgate.tools.mcp.program import MAX_MESSAGE_BYTES, Program
from nbgate.tools.mcp.sdk import Elicit
from nbgate.tools.mcp.transports import CONNECT_SECONDS, over_pipes

MAX_ROUNDS = 20

_POLL_SECONDS = 0.25
_CHANGES = (types.ToolListChangedNotification, types.ResourceListChangedNotification)


def authorization_code(code: str, state: str | None, issuer: str | None) -> Any:
    return AuthorizationCodeResult(code=code, state=state, iss=issuer)


@asynccontextmanager
async def connect(
    launch: Launch,
    program: Program | None,
    auth: Any,
    on_change: Callable[[], None],
    elicit: Elicit,
) -> AsyncIterator["_Peer"]:
    async def on_message(message: object) -> None:
        if isinstance(message, _CHANGES):
            on_change()

    async def on_form(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        return await _elicited(elicit, params)

    peer = _Peer()
    transport = (
        over_pipes(program, types.jsonrpc_message_adapter)
        if program
        else peer.over_http(launch, auth)
    )
    async with (
        transport as (reader, writer),
        ClientSession(
            reader,
            writer,
            message_handler=on_message,
            elicitation_callback=on_form,
            elicitation_capabilities=types.ElicitationCapability(
                form=types.FormElicitationCapability()
            ),
            client_info=types.Implementation(name="nbgate", version=version("nbgate")),
            validate_tool_results=False,
        ) as peer.client,
        anyio.create_task_group() as tasks,
    ):
        await peer.handshake(older_first=program is not None)
        if peer.client.discover_result is not None:
            tasks.start_soon(_listen, peer.client, on_change)
        yield peer
        tasks.cancel_scope.cancel()


async def _listen(client: ClientSession, on_change: Callable[[], None]) -> None:
    """With no handshake, a server tells of changes only to those who subscribe."""
    with suppress(Exception):  # Not every server offers it.
        async with listen(client, tools_list_changed=True) as changes:
            async for _ in changes:
                on_change()


async def _elicited(elicit: Elicit, params: BaseModel) -> types.ElicitResult:
    asked = params.model_dump(mode="json", by_alias=True, exclude_none=True)
    return types.ElicitResult.model_validate(await elicit(asked))


class _Peer:
    client: ClientSession

    def __init__(self) -> None:
        self._status = 200
        """How the latest POST was answered, which the SDK's errors leave out."""

    @property
    def capabilities(self) -> JsonObject:
        offers = self.client.server_capabilities
        return offers.model_dump(by_alias=True, exclude_none=True) if offers else {"tools": {}}

    @asynccontextmanager
    async def over_http(self, launch: Launch, auth: Any) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        async with (
            httpx2.AsyncClient(
                headers=launch.headers,
                auth=auth,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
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

    async def handshake(self, *, older_first: bool) -> None:
        """A program gets the older protocol first: some die at a request that they do not know."""
        methods = (self.client.initialize, self.client.discover)
        errors: dict[object, Exception] = {}
        with self._translating():
            for method in methods if older_first else methods[::-1]:
                try:
                    await method()
                except ConnectionClosedError:
                    raise
                except (MCPError, RuntimeError, ValidationError) as error:
                    errors[method] = error
                else:
                    return
            raise errors[methods[0]]

    async def request(self, method: str, params: JsonObject, elicit: Elicit) -> JsonObject:
        listings = {
            "tools/list": self.client.list_tools,
            "resources/list": self.client.list_resources,
            "resources/templates/list": self.client.list_resource_templates,
        }
        with self._translating():
            if method in listings:
                cursor = types.PaginatedRequestParams(**params) if params else None
                page: BaseModel = await listings[method](params=cursor)
                return page.model_dump(mode="json", by_alias=True, exclude_unset=True)
            send = self.client.call_tool if method == "tools/call" else self.client.read_resource
            return await self._with_input(send, params, elicit)

    async def _with_input(self, send: Any, params: JsonObject, elicit: Elicit) -> JsonObject:
        """With no handshake, a server asks for input in a result, and is sent the request again."""
        more: JsonObject = {}
        for _ in range(MAX_ROUNDS):
            result: BaseModel = await send(**params, **more, allow_input_required=True)
            if not isinstance(result, types.InputRequiredResult):
                return result.model_dump(mode="json", by_alias=True)
            answers = {}
            for key, asked in (result.input_requests or {}).items():
                if not isinstance(asked, types.ElicitRequest):
                    raise ServerRefused(f"asked for {asked.method}, which nbgate does not offer.")
                answers[key] = await _elicited(elicit, asked.params)
            await anyio.sleep(0 if answers else _POLL_SECONDS)
            more = {"input_responses": answers or None, "request_state": result.request_state}
        raise ServerRefused(f"asked for more input {MAX_ROUNDS} times in one call.")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except SessionNotFoundError:
            raise NotSent(failures.FORGOTTEN) from None
        except ConnectionClosedError as error:
            cause = error.__cause__
            connected = not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise failures.disconnected(cause, connected=connected) from None
        except MCPError as error:
            raise failures.answered(self._status, error.code, error.message) from None
        except ValidationError as error:
            raise failures.invalid_reply(error) from None
