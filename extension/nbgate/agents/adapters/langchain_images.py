"""Give a LangChain model the pictures of a tool's result."""

from contextlib import suppress
from typing import Any

from nbgate.agents.hooks import Method, wrap
from nbgate.agents.providers import PICTURES_FOLLOW
from nbgate.core.model import JsonObject
from nbgate.core.result import Result


def content_of(result: Result) -> str | list[JsonObject]:
    if not result.images:
        return result.text
    with suppress(ImportError):
        from langchain_openai.chat_models.base import BaseChatOpenAI

        wrap(BaseChatOpenAI, "_get_request_payload", _move_pictures_to_user_message)
    images = [{"type": "image", "base64": i.base64(), "mime_type": i.mime} for i in result.images]
    return [{"type": "text", "text": result.text}, *images]


def _move_pictures_to_user_message(original: Method, /, *args: Any, **options: Any) -> Any:
    """Chat Completions refuses a picture in a tool's message, and LangChain leaves it there."""
    payload = original(*args, **options)
    messages: list[JsonObject] = []
    held: list[JsonObject] = []
    given = payload.get("messages", ())
    for number, message in enumerate(given, 1):
        if message["role"] == "tool" and isinstance(blocks := message["content"], list):
            held += [block for block in blocks if _is_picture(block)]
            message = message | {"content": [block for block in blocks if not _is_picture(block)]}
        messages.append(message)
        if held and (number == len(given) or given[number]["role"] != "tool"):
            messages.append({"role": "user", "content": [PICTURES_FOLLOW, *held]})
            held = []
    return payload | {"messages": messages} if given else payload


def _is_picture(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "image_url"
