"""One attempt at a turn, with the `openai` SDK. The client prefixes its errors with the model."""

import json
import math
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import openai

from nbgate.core.model import JsonObject
from nbgate.llm.refused_fields import refused_fields
from nbgate.llm.stream_assembly import NO_COMPLETION, TurnAssembler
from nbgate.llm.turn import Cause, Endpoint, ModelError, Progress, Turn

_CONNECT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ADVICE = {
    401: " Check the key.",
    403: " Check the key, and that it may use this model.",
    404: " Check the model's name, and that the URL is the base, which usually ends in /v1.",
}


def connect(endpoint: Endpoint, key: str) -> openai.AsyncOpenAI:
    parts = urlsplit(endpoint.url)
    local = parts.hostname in _LOOPBACK
    # Loading CA certificates takes 40 ms a turn. Plain HTTP needs none, and that takes 1 ms.
    is_plain = local and parts.scheme == "http"
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else True
    return openai.AsyncOpenAI(
        base_url=endpoint.url,
        api_key=key or "none",  # Or the SDK would send OPENAI_API_KEY to whatever the URL is.
        max_retries=0,
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=openai.DefaultAsyncHttpxClient(trust_env=not local, verify=verify),
    )


async def attempt(
    client: openai.AsyncOpenAI, body: JsonObject, has_key: bool, report: Callable[[Progress], None]
) -> Turn:
    assembler = TurnAssembler(report)
    withheld = (
        ["OpenAI-Organization", "OpenAI-Project"]
        if client.base_url.host != "api.openai.com"
        else []
    )
    if not has_key:
        withheld.append("Authorization")
    try:
        stream = await client.post(
            "/chat/completions",
            body=body,
            options={"headers": dict.fromkeys(withheld, openai.omit)},
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        async with stream:
            await _read(stream, assembler)
    except openai.APIStatusError as error:
        raise _of_status(error, body) from None
    except openai.APIConnectionError as error:
        raise _unreachable(error.__cause__ or error) from None
    except openai.APIError as error:
        raise ModelError(Cause.UNAVAILABLE, f"failed in mid-answer: {error.message}") from None
    except ValueError:
        raise ModelError(Cause.MALFORMED, NO_COMPLETION) from None
    return assembler.turn()


async def _read(stream: openai.AsyncStream[object], assembler: TurnAssembler) -> None:
    if "event-stream" in stream.response.headers.get("content-type", ""):
        async for chunk in stream:
            assembler.add(chunk)
        if assembler.finish_reason is None:
            raise ModelError(Cause.UNREACHABLE, "ended its stream before the turn was over.")
        return
    try:
        content = await stream.response.aread()
    except Exception as error:  # The SDK does not wrap the HTTP library's errors here.
        raise _unreachable(error) from None
    data = json.loads(content)
    if isinstance(data, dict) and data.get("error"):
        raise ModelError(Cause.REFUSED, f"answered with an error: {_said(data['error'])}")
    assembler.add(data)
    if assembler.finish_reason is None:
        raise ModelError(Cause.MALFORMED, NO_COMPLETION)


def _unreachable(error: BaseException) -> ModelError:
    why = str(error) or type(error).__name__
    return ModelError(Cause.UNREACHABLE, f"could not be reached, or hung up: {why}")


def _of_status(error: openai.APIStatusError, request: JsonObject) -> ModelError:
    status, cause = error.status_code, Cause.REFUSED
    if status == 429 and "insufficient_quota" not in (error.code, error.type):
        cause = Cause.RATE_LIMITED
    elif status == 408 or (status >= 500 and status != 501):
        cause = Cause.UNAVAILABLE
    message = f"answered {status}.{_ADVICE.get(status, '')} It said: {_said(error.body)}"
    wait = _seconds(error.response.headers.get("retry-after", ""))
    return ModelError(cause, message, wait, refused_fields(status, error.body, request))


def _said(body: Any) -> str:
    return str((body.get("message") or body if isinstance(body, dict) else body) or "nothing")


def _seconds(retry_after: str) -> float | None:
    with suppress(ValueError):
        return max(0, float(retry_after)) if math.isfinite(float(retry_after)) else None
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
