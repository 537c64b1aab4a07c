"""Keep the digits of numbers that a float would round."""

import mmap
import os
import re
import tempfile
from decimal import Decimal

MAX_DECIMAL = 38
DIGITS = (
    "max(length(ltrim(split_part(v, '.', 1), '+-'))), max(length(split_part(v, '.', 2))), "
    "bool_and(regexp_full_match(v, '[-+.0-9]+'))"
)
"""Aggregates over numbers `v` as text, which give the arguments of `exact_type`."""

# Programs print a float with up to 17 digits, so a fraction of that length is one.
LONG_JSON_NUMBER = (
    r"-?(?:(?:\d{14,}(?:\.\d+)?|(?:0\.0*[1-9]|[1-9]\d*\.)\d{17,}|\d{8,}\.\d{10,})(?:[eE][-+]?\d+)?"
    r"|[\d.]+[eE][-+]?[3-9]\d\d)"
)
_CANDIDATE = re.compile(rf"[:,\[]\s*({LONG_JSON_NUMBER})(?=\s*[,\]}}])".encode())


def exact_type(whole: int, places: int, is_plain: bool) -> tuple[str, str]:
    """The SQL type that keeps numbers with so many digits, and a remark on it."""
    if not is_plain or whole + places > MAX_DECIMAL:
        return "VARCHAR", "as text, since no type of number keeps all its digits"
    kind = f"DECIMAL({MAX_DECIMAL}, {places})"
    return kind, f"as {kind}, which keeps all its digits"


def as_json_strings(path: str, mark: str = "") -> str:
    """A JSON file itself, or a copy in which each such number is a string, after `mark`.

    DuckDB's parser makes a float of a fraction before any query can see its digits.
    """
    if not os.path.getsize(path):
        return path
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        spans = [found.span(1) for found in _CANDIDATE.finditer(text) if _is_rounded(found[1])]
        if not spans:
            return path
        done = quotes = 0
        with tempfile.NamedTemporaryFile(delete=False) as copy:
            for start, end in spans:
                before, number, done = text[done:start], text[start:end], end
                quotes += before.replace(rb"\\", b"").replace(rb"\"", b"").count(b'"')
                is_in_string = quotes % 2
                copy.write(before)
                copy.write(number if is_in_string else b'"%s%s"' % (mark.encode(), number))
            copy.write(text[done:])
    return copy.name


def _is_rounded(number: bytes) -> bool:
    try:
        return Decimal(repr(float(number))) != Decimal(number.decode())
    except (ValueError, ArithmeticError):
        return False
