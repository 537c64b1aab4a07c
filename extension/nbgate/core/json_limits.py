"""Detect JSON with too many values without parsing it, since a parser holds the GIL throughout."""

import re

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


def is_crowded(text: str | bytes | bytearray, most: int) -> bool:
    """Never true if it holds `most` values or fewer, and always if it holds over twice that."""
    most *= 2  # An empty list has a mark too many, and a field has a name beside its value.
    if len(text) <= most:
        return False
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if _marks(data) <= most:
        return False
    rest, strings = _STRING.subn(b"", data, count=most + 1)
    return strings > most or _marks(rest) > most


def _marks(data: bytes | bytearray) -> int:
    """One of these stands before each value in a list or an object."""
    return sum(map(data.count, b",[{"))
