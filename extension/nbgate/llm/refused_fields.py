"""Find which fields of a request an endpoint's error names as the fault."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

_STATUSES = (400, 422)
# Some servers quote the whole request, which names every field.
_ECHO = re.compile(r"""['"]input['"]: *\{|input_value=\{""")
_LEAD = r"\b(?:arguments?(?: supplied)?|param(?:eter)?s?|fields?|propert(?:y|ies)):? "


def refused_fields(status: int, error: Any, fields: Iterable[str]) -> frozenset[str]:
    """Those of `fields` that the body of an error names. Only a 400 or a 422 can name one."""
    if status not in _STATUSES:
        return frozenset()
    said = "\n".join(_ECHO.split(text)[0] for text in _texts(error))
    return frozenset(field for field in fields if re.search(_naming(field), said))


def _naming(field: str) -> str:
    """`provider` and `store` are also plain words, as in "Provider returned error"."""
    name = re.escape(field)
    if "_" in field:
        return rf"(?<![\w.]){name}(?!\.?\w)"
    return rf"""['"`]{name}['"`]|{_LEAD}{name}(?!\.?\w)|(?m:^){name}: """


def _texts(error: Any) -> Iterator[str]:
    if isinstance(error, str):
        yield error
    elif isinstance(error, list):
        for item in error:
            yield from _texts(item)
    elif isinstance(error, dict):
        place = error.get("loc")
        if name := (place[-1] if isinstance(place, list) and place else error.get("param")):
            yield f"`{name}`"
        for key in ("error", "message", "msg", "detail"):
            yield from _texts(error.get(key))
