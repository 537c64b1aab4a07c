"""The HTTP client that every provider's SDK is given, so that nbgate decides what is sent."""

import json
import ssl
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

import httpx2

from nbgate.core.model import JsonObject
from nbgate.core.providers import Provider
from nbgate.llm import failures
from nbgate.llm.chat_chunks import ChatChunks
from nbgate.llm.route import Api, ApiRoute
from nbgate.llm.turn import Cause, Endpoint, ModelError

_CONNECT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Only these are passed on. An SDK's others describe this machine, or come from the environment.
_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta")
_OPENAI_HEADERS = ("openai-organization", "openai-project")
# `extra_params` cannot override these.
_RESERVED_FIELDS = ("model", "messages", "input", "contents", "tools")


class EndpointClient(httpx2.AsyncClient):
    """Carries one attempt at a turn, and connects to the endpoint alone.

    Each SDK wraps errors in its own way, so the first cause is kept in `failure`.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        route: ApiRoute,
        messages: Sequence[JsonObject],
        omitted: Collection[str],
    ) -> None:
        """`omitted` are fields of the request's body that the server has refused."""
        self._base = httpx2.URL(route.base_url)
        is_local = self._base.host in _LOOPBACK
        # Loading CA certificates takes 40 ms a turn. Plain HTTP needs none, and that takes 1 ms.
        is_plain = is_local and self._base.scheme == "http"
        super().__init__(
            trust_env=not is_local,
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else True,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        )
        self._endpoint, self._route, self._omitted = endpoint, route, omitted
        self.failure: ModelError | None = None
        self.chunks = ChatChunks()
        self.cut_by = ""
        """Why the Responses API left its answer incomplete. Some pydantic-ai versions drop this."""
        self._signatures = {
            call["id"]: call["extra_content"]
            for call in _calls(messages)
            if "extra_content" in call
        }

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        try:
            return await self._exchange(request)
        except (ModelError, httpx2.HTTPError) as error:
            raise self._failed(error) from None

    async def _exchange(self, request: httpx2.Request) -> httpx2.Response:
        if (request.url.scheme, request.url.netloc) != (self._base.scheme, self._base.netloc):
            raise ModelError(Cause.REFUSED, f"was not asked: its SDK turned to {request.url.host}.")
        body = self._body(json.loads(await request.aread()))
        url = request.url
        if self._route.query:
            url = url.copy_merge_params(self._route.query)
        sent = self.build_request(
            request.method, url, json=body, headers=self._allowed_headers(request)
        )
        response = await super().send(sent, stream=True)
        # A redirect within the site keeps the key where the user meant it to go.
        moved, schemes = response.next_request, (self._base.scheme, "https")
        if moved and moved.url.host == self._base.host and moved.url.scheme in schemes:
            await response.aclose()
            response = await super().send(moved, stream=True)
        if not response.is_success:
            await response.aread()
            raise failures.of_response(response, body)
        if "event-stream" in response.headers.get("content-type", ""):
            lines = self._lines(response)
        else:
            whole = failures.answer_in(await response.aread())
            if self._route.api is not Api.CHAT:
                return response
            lines = _only(self.chunks.of_completion(whole))
        headers = {"content-type": "text/event-stream"}
        return httpx2.Response(200, headers=headers, content=lines, request=request)

    async def _lines(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        rest = b""
        try:
            async for data in response.aiter_bytes():
                *lines, rest = (rest + data).split(b"\n")
                yield b"".join(map(self._line, lines))
            yield self._line(rest)
        except (ModelError, httpx2.HTTPError) as error:
            raise self._failed(error) from None
        finally:
            await response.aclose()

    def _line(self, line: bytes) -> bytes:
        if self._route.api is Api.CHAT:
            return self.chunks.of_line(line)
        if line.startswith(b"data:") and b'"response.incomplete"' in line:
            event = failures.answer_in(line.removeprefix(b"data:"), in_stream=True)
            if event.get("type") == "response.incomplete":
                details = event["response"].get("incomplete_details") or {}
                self.cut_by = details.get("reason") or "incomplete"
        return line + b"\n"

    def _failed(self, error: Exception) -> ModelError:
        self.failure = error if isinstance(error, ModelError) else failures.unreachable(error)
        return self.failure

    def _allowed_headers(self, request: httpx2.Request) -> dict[str, str]:
        kept = _HEADERS + (_OPENAI_HEADERS if self._base.host == "api.openai.com" else ())
        headers = {name: value for name, value in request.headers.items() if name in kept}
        return headers | self._route.credentials(self._endpoint.bare_key)

    def _body(self, body: JsonObject) -> JsonObject:
        extra = {k: v for k, v in self._endpoint.extra_params.items() if k not in _RESERVED_FIELDS}
        if self._route.api is not Api.CHAT:
            extra.pop("stream", None)
        if self._route.api is Api.RESPONSES:
            extra = _for_responses(extra)
        body = {k: v for k, v in _merged(body, extra).items() if k not in self._omitted}
        if not body.get("stream"):
            body.pop("stream_options", None)
        for call in _calls(body.get("messages", ())):
            if call["id"] in self._signatures:
                call["extra_content"] = self._signatures[call["id"]]
        if self._route.provider is Provider.MISTRAL:
            body.pop("stream_options", None)
            body["messages"] = _alternating(body["messages"])
        return body


async def _only(data: bytes) -> AsyncIterator[bytes]:
    yield data


def _calls(messages: Sequence[JsonObject]) -> list[JsonObject]:
    return [call for message in messages for call in message.get("tool_calls", ())]


def _merged(base: JsonObject, extra: JsonObject) -> JsonObject:
    both = [k for k, v in extra.items() if isinstance(v, dict) and isinstance(base.get(k), dict)]
    return base | extra | {key: _merged(base[key], extra[key]) for key in both}


def _for_responses(extra: JsonObject) -> JsonObject:
    """Rename the fields of Chat Completions that the Responses API spells in another way."""
    renamed: JsonObject = {}
    for name, value in extra.items():
        if name in ("max_tokens", "max_completion_tokens"):
            field = {"max_output_tokens": value}
        elif name == "reasoning_effort":
            field = {"reasoning": {"effort": value}}
        elif name == "verbosity":
            field = {"text": {"verbosity": value}}
        else:
            field = {name: value}
        renamed = _merged(renamed, field)
    return renamed


def _alternating(messages: list[JsonObject]) -> list[JsonObject]:
    """Mistral refuses a user's message straight after a tool's."""
    result: list[JsonObject] = []
    for message in messages:
        if result and (result[-1]["role"], message["role"]) == ("tool", "user"):
            result.append({"role": "assistant", "content": "OK"})
        result.append(message)
    return result
