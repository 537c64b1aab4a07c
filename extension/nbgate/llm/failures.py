"""Turn a server's failure into a `ModelError`. The client prefixes its message with the model."""

import json
import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from nbgate.core.model import JsonObject
from nbgate.llm.refused_fields import refused_fields
from nbgate.llm.turn import Cause, ModelError

_ADVICE = {
    401: " Check the key.",
    403: " Check the key, and that it may use this model.",
    404: " Check the model's name, and that the URL is the base, which usually ends in /v1.",
}
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window|limit)|(?:prompt|input) is too long|input token count"
    r"|maximum (?:model|prompt) length|reduce the length of the messages",
    re.IGNORECASE,
)
_NO_IMAGES = re.compile(r"\b(?:images?|vision|multi-?modal)\b", re.IGNORECASE)


def malformed() -> ModelError:
    message = "answered with something that is not a chat completion. Check the URL."
    return ModelError(Cause.MALFORMED, message)


def unreachable(error: BaseException) -> ModelError:
    why = str(error) or type(error).__name__
    return ModelError(Cause.UNREACHABLE, f"could not be reached, or hung up: {why}")


def in_mid_answer(said: str) -> ModelError:
    cause = Cause.TOO_LONG if _TOO_LONG.search(said) else Cause.UNAVAILABLE
    return ModelError(cause, f"failed in mid-answer: {said}")


def answer_in(content: bytes, *, in_stream: bool = False) -> dict[str, Any]:
    """The JSON object in a successful response. Raises if there is none, or it holds an error."""
    try:
        data = json.loads(content)
    except ValueError:
        raise malformed() from None
    if not isinstance(data, dict):
        raise malformed()
    if not data.get("error"):
        return data
    if in_stream:
        raise in_mid_answer(_error_text(data))
    raise ModelError(Cause.REFUSED, f"answered with an error: {_error_text(data)}")


def of_response(response: httpx2.Response, request: JsonObject) -> ModelError:
    try:
        body = response.json()
    except ValueError:
        body = response.text
    status, said = response.status_code, _error_text(body)
    cause = Cause.REFUSED
    if status == 429:
        cause = Cause.REFUSED if "insufficient_quota" in response.text else Cause.RATE_LIMITED
    elif status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(said)):
        cause = Cause.TOO_LONG
    elif status == 500 and _NO_IMAGES.search(said):  # How local servers refuse a picture.
        cause = Cause.REFUSED
    elif status == 408 or (status >= 500 and status != 501):
        cause = Cause.UNAVAILABLE
    message = f"answered {status}.{_ADVICE.get(status, '')} It said: {said}"
    wait = _seconds(response.headers.get("retry-after", ""))
    return ModelError(cause, message, wait, refused_fields(status, body, request))


def _error_text(body: Any) -> str:
    if isinstance(body, list) and body:
        return _error_text(body[0])
    if isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        # OpenRouter puts the upstream provider's message in `metadata`.
        metadata = body.get("metadata")
        upstream = metadata.get("raw") if isinstance(metadata, dict) else None
        return f"{_error_text(inner)} {upstream or ''}".strip()
    return str(body or "nothing")


def _seconds(retry_after: str) -> float | None:
    with suppress(ValueError):
        return max(0, float(retry_after)) if math.isfinite(float(retry_after)) else None
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
