"""The client of the MCP SDK's version 1. See `sdk.Sdk`."""

import json
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib import import_module
from importlib.metadata import version
from typing import Any

import anyio
import httpx
from pydantic import TypeAdapter, ValidationError

from nbgate.core.model import JsonObject
from nbgate.tools.mcp import failures
from nbgate.tools.mcp.failures import Failure, NotSent, ServerRefused
from nbgate.tools.mcp.launch import Launch
from nbgate.tools.mcp.program import Program
from nbgate.tools.mcp.sdk import Elicit
from nbgate.tools.mcp.transports import CONNECT_SECONDS, over_pipes

# Untyped, since mypy runs beside version 2.
mcp: Any = import_module("mcp")
types: Any = import_module("mcp.types")
streamable_http: Any = import_module("mcp.client.streamable_http")

_RESULTS = {
    "tools/list": types.ListToolsResult,
    "tools/call": types.CallToolResult,
    "resources/list": types.ListResourcesResult,
    "resources/templates/list": types.ListResourceTemplatesResult,
    "resources/read": types.ReadResourceResult,
}
_CHANGES = (types.ToolListChangedNotification, types.ResourceListChangedNotification)
_NOTICE_SECONDS = 2


def authorization_code(code: str, state: str | None, issuer: str | None) -> Any:
    return code, state


@asynccontextmanager
async def connect(
    launch: Launch,
    program: Program | None,
    auth: Any,
    on_change: Callable[[], None],
    elicit: Elicit,
) -> AsyncIterator["_Peer"]:
    async def on_message(message: object) -> None:
        if isinstance(getattr(message, "root", None), _CHANGES):
            on_change()

    async def on_form(context: object, params: Any) -> Any:
        asked = params.model_dump(mode="json", by_alias=True, exclude_none=True)
        return types.ElicitResult.model_validate(await elicit(asked))

    peer = _Peer()
    transport = (
        over_pipes(program, TypeAdapter(types.JSONRPCMessage))
        if program
        else peer.over_http(launch, auth)
    )
    async with (
        transport as (reader, writer),
        _Session(
            reader,
            writer,
            message_handler=on_message,
            elicitation_callback=on_form,
            client_info=types.Implementation(name="nbgate", version=version("nbgate")),
        ) as peer.client,
    ):
        await peer.handshake()
        yield peer


class _Session(mcp.ClientSession):  # type: ignore[misc]
    async def _received_request(self, responder: object) -> None:
        """The SDK would read no other reply while a form waits for a person."""
        self._task_group.start_soon(super()._received_request, responder)

    async def send_cancellable(self, request: object, result_type: type) -> Any:
        """The SDK does not tell a server that a request was given up."""
        request_id = self._request_id
        try:
            return await self.send_request(request, result_type)
        except anyio.get_cancelled_exc_class():
            notice = {"method": "notifications/cancelled", "params": {"requestId": request_id}}
            with anyio.move_on_after(_NOTICE_SECONDS, shield=True), suppress(Exception):
                await self.send_notification(types.ClientNotification.model_validate(notice))
            raise


class _Peer:
    client: _Session
    capabilities: JsonObject

    def __init__(self) -> None:
        self._failures: dict[str, Failure] = {}

    @asynccontextmanager
    async def over_http(self, launch: Launch, auth: Any) -> AsyncIterator[Any]:
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        async with (
            _HttpClient(self._failures, headers=launch.headers, auth=auth, timeout=timeout) as http,
            streamable_http.streamable_http_client(launch.url, http_client=http) as streams,
        ):
            yield streams[:2]

    async def handshake(self) -> None:
        with self._translating():
            try:
                offers = (await self.client.initialize()).capabilities
            except RuntimeError as error:
                raise ServerRefused(f"cannot be used with mcp {version('mcp')}. {error}.") from None
        self.capabilities = offers.model_dump(by_alias=True, exclude_none=True)

    async def request(self, method: str, params: JsonObject, elicit: Elicit) -> JsonObject:
        # Not a `ClientRequest`, which would rewrite a resource's URI as a URL.
        request = types.Request[dict[str, Any] | None, str](method=method, params=params or None)
        with self._translating():
            result = await self.client.send_cancellable(request, _RESULTS[method])
        dumped: JsonObject = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return dumped

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except mcp.McpError as error:
            code, message = error.error.code, error.error.message
            if (code, message) == (types.CONNECTION_CLOSED, "Connection closed"):
                raise failures.disconnected(None, connected=True) from None
            raise self._failures.pop(message, failures.answered(200, code, message)) from None
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise NotSent("closed the connection.") from None
        except ValidationError as error:
            raise failures.invalid_reply(error) from None


class _HttpClient(httpx.AsyncClient):
    """Answers a request that fails over HTTP with a JSON-RPC error, whose message names a failure.

    Left to itself, the SDK closes the whole session at such a failure, or waits for ever.
    """

    def __init__(self, named: dict[str, Failure], **options: Any) -> None:
        super().__init__(**options)
        self._named = named

    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        sent = json.loads(request.content)
        try:
            response = await super().send(request, **options)
        except httpx.TransportError as error:
            connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            return self._failed(request, sent, failures.disconnected(error, connected=connected))
        kind = response.headers.get("content-type", "").lower()
        if response.is_redirect or response.status_code == 202:
            return response
        if response.is_success and kind.startswith("text/event-stream"):
            body = self._events(response, sent)
            return httpx.Response(200, headers=_decoded(response), content=body, request=request)
        failure = await _failure_of(response)
        return self._failed(request, sent, failure) if failure else response

    def _failed(self, request: httpx.Request, sent: JsonObject, failure: Failure) -> httpx.Response:
        if not ("id" in sent and "method" in sent):
            return httpx.Response(202, request=request)
        return httpx.Response(200, json=self._error(sent, failure), request=request)

    def _error(self, sent: JsonObject, failure: Failure) -> JsonObject:
        name = secrets.token_hex()
        self._named[name] = failure
        return {"jsonrpc": "2.0", "id": sent.get("id"), "error": {"code": 0, "message": name}}

    async def _events(self, response: httpx.Response, sent: JsonObject) -> AsyncIterator[bytes]:
        """The SDK stops reading at the reply, so it sees the last event only if there was none."""
        cause, can_resume = None, False
        try:
            async for chunk in response.aiter_bytes():
                can_resume = can_resume or b"\nid:" in b"\n" + chunk
                yield chunk
        except httpx.TransportError as error:
            cause = error
        finally:
            await response.aclose()
        if cause or not can_resume:
            ending = self._error(sent, failures.disconnected(cause, connected=True))
            yield f"\n\nevent: message\ndata: {json.dumps(ending)}\n\n".encode()


def _decoded(response: httpx.Response) -> dict[str, str]:
    return {name: value for name, value in response.headers.items() if name != "content-encoding"}


async def _failure_of(response: httpx.Response) -> Failure | None:
    try:
        await response.aread()
    except httpx.TransportError as error:
        return failures.disconnected(error, connected=True)
    if response.status_code == 404 and "mcp-session-id" in response.request.headers:
        return NotSent(failures.FORGOTTEN)
    if not response.is_success:
        return failures.answered(response.status_code, 0, response.reason_phrase)
    try:
        types.JSONRPCMessage.model_validate_json(response.content)
    except ValidationError as error:
        return failures.invalid_reply(error)
    return None
