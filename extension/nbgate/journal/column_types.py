"""Text and JSON as both databases take them."""

import json


class JsonText(str):
    """A JSON column's value, already written out."""


def encodable(text: str) -> str:
    """With `?` for each lone surrogate, as in a scrubbed record, so that lookups find it."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def json_text(value: object) -> JsonText:
    """NaN and the infinities become null, which is all that JSON has for them."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return json_text(json.loads(json.dumps(value), parse_constant=lambda _: None))
    # Python and JSON write a lone surrogate with the same escape.
    return JsonText(text.encode(errors="backslashreplace").decode())
