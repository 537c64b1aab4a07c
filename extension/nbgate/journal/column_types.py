"""Convert text and JSON to forms that both SQLite and PostgreSQL accept."""

import json


class JsonText(str):
    """A JSON column's value that is already serialised."""


def encodable(text: str) -> str:
    """Replace each lone surrogate by `?`, as scrubbing a record does, so that lookups match."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def json_text(value: object) -> JsonText:
    """NaN and the infinities become null, which is all that JSON has for them."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return json_text(json.loads(json.dumps(value), parse_constant=lambda _: None))
    # Python and JSON write a lone surrogate with the same escape.
    return JsonText(text.encode(errors="backslashreplace").decode())
