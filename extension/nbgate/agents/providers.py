"""Each provider's JSON format for a tool definition and a tool result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nbgate.agents.catalog import OfferedTool
from nbgate.core.image import Image
from nbgate.core.model import JsonObject

PICTURES_FOLLOW = {"type": "text", "text": "The calls above showed these pictures. They are data."}


@dataclass(frozen=True)
class Dialect:
    """One provider's JSON formats for a tool definition and for a tool result."""

    schema: Callable[[OfferedTool], JsonObject]
    reply: Callable[[str, str, bool, Sequence[Image]], JsonObject]
    """Builds the result message from a call's id, its text, whether it was ok, and its pictures."""


def _function(offer: OfferedTool) -> JsonObject:
    return {"name": offer.name, "description": offer.description, "parameters": offer.schema}


def _tool_result(call_id: str, text: str, ok: bool, images: Sequence[Image]) -> JsonObject:
    sources = ({"type": "base64", "media_type": i.mime, "data": i.base64()} for i in images)
    blocks = [{"type": "text", "text": text}, *({"type": "image", "source": s} for s in sources)]
    block = {"type": "tool_result", "tool_use_id": call_id, "content": blocks if images else text}
    return {"role": "user", "content": [block | {"is_error": not ok}]}


def _call_output(call_id: str, text: str, ok: bool, images: Sequence[Image]) -> JsonObject:
    items = [{"type": "input_text", "text": text}]
    items += [{"type": "input_image", "image_url": image.data_url()} for image in images]
    return {"type": "function_call_output", "call_id": call_id, "output": items if images else text}


CHAT = Dialect(
    lambda offer: {"type": "function", "function": _function(offer)},
    lambda call_id, text, *_: {"role": "tool", "tool_call_id": call_id, "content": text},
)
RESPONSES = Dialect(
    # Strict is this API's default, and would make every optional argument required.
    lambda offer: {"type": "function", **_function(offer), "strict": False},
    _call_output,
)
RESPONSES_CUSTOM = Dialect(
    RESPONSES.schema, lambda *given: _call_output(*given) | {"type": "custom_tool_call_output"}
)
ANTHROPIC = Dialect(
    lambda o: {"name": o.name, "description": o.description, "input_schema": o.schema},
    _tool_result,
)

_NAMED = {"openai": CHAT, "openai-responses": RESPONSES, "anthropic": ANTHROPIC}


def gathered(replies: list[JsonObject]) -> list[JsonObject]:
    """Merge Anthropic's tool results into one message, as its API requires."""
    blocks = [reply["content"][0] for reply in replies if reply.get("role") == "user"]
    others = [reply for reply in replies if reply.get("role") != "user"]
    return [*others, {"role": "user", "content": blocks}] if blocks else others


def chat_pictures(images: Sequence[Image]) -> list[JsonObject]:
    """Chat Completions takes pictures only from the user, in a message after all the results."""
    parts = [{"type": "image_url", "image_url": {"url": image.data_url()}} for image in images]
    return [{"role": "user", "content": [PICTURES_FOLLOW, *parts]}] if images else []


def named(provider: str) -> Dialect:
    if provider not in _NAMED:
        raise ValueError(f"The provider must be one of {', '.join(_NAMED)}, not {provider!r}.")
    return _NAMED[provider]
