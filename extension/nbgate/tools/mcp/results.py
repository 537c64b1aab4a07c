"""What a server answered, as text for the model, pictures for the person and artifacts."""

import base64
import json
import mimetypes
import re

from nbgate.core.enums import Stream
from nbgate.core.errors import ErrorCode
from nbgate.core.exhibit import MAX_IMAGE_BYTES, Picture
from nbgate.core.image import mime_of
from nbgate.core.model import JsonObject
from nbgate.core.text import plain
from nbgate.tools.base import Context, Outcome
from nbgate.tools.formatting import short, size_of

_SHORT_ERROR = 2_000
_MIME = re.compile(r"[\w.+-]{1,64}/[\w.+-]{1,128}", re.ASCII)
_UNKNOWN = "application/octet-stream"


def outcome_of(result: JsonObject, context: Context) -> Outcome:
    blocks, value = result["content"], result.get("structuredContent")
    parts = [_text_of(block, number, context) for number, block in enumerate(blocks, 1)]
    if value is not None and not any(block.get("text") for block in blocks):
        parts.insert(0, json.dumps(value, ensure_ascii=False))
    text = "\n".join(parts)
    if result.get("isError") and len(text) <= _SHORT_ERROR:
        return Outcome(plain(text) or "The tool failed.", ErrorCode.TOOL_FAILED, value=value)
    context.emit(Stream.STDOUT, text.encode(errors="replace"))
    if result.get("isError"):
        return Outcome("The tool failed.", ErrorCode.TOOL_FAILED, value=value)
    return Outcome("", value=value)


def _text_of(block: JsonObject, number: int, context: Context) -> str:
    if block["type"] == "text":
        return str(block["text"])
    if block["type"] == "resource_link":
        about = ": ".join(filter(None, (block["name"], block.get("description"))))
        return f"[A link to {block['uri']} ({about})]"
    held = block.get("resource") or block
    if held.get("text") is not None:
        return f"[The resource {short(held['uri'])}]\n{held['text']}"
    try:
        data = base64.b64decode(held.get("data") or held.get("blob") or "")
    except ValueError:
        return f"[The server sent {block['type']} data that is not valid base64.]"
    mime = held.get("mimeType") or ""
    mime = mime if _MIME.fullmatch(mime) else _UNKNOWN
    return _kept(
        f"{block['type']}-{number}{mimetypes.guess_extension(mime) or ''}", mime, data, context
    )


def _kept(name: str, mime: str, data: bytes, context: Context) -> str:
    what = f"{name}, {mime}, {size_of(len(data))}"
    # By its content, whatever the server calls it.
    if len(data) <= MAX_IMAGE_BYTES and (image_mime := mime_of(data)):
        context.show(Picture(mime=image_mime, data=data, caption=name))
    try:
        context.put_artifact(name, mime, data)
    except OSError as error:
        return f"[{what}: it could not be kept ({error.strerror}).]"
    return f"[{what}: kept as an artifact.]"
