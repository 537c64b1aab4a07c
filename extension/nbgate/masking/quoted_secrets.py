"""Find passwords and keys that source code assigns as string literals, whatever their characters.

These are masked only in a tool's output. In arguments or a diff, a mask that covers spaces and
shell operators could hide a command from the person who approves it.
"""

import re
from collections.abc import Iterator

from nbgate.core.secrets import is_placeholder
from nbgate.masking.spans import MASK, Span, secret_mask

_MAX_LENGTH = 200
# These are searched in lower case. Each starts with plain letters, which `re` finds fastest.
_NAMES = (
    rb"pass(?:word|wd|phrase)",
    rb"secret(?:[_-]?key)?",
    rb"api[_-]?key",
    rb"signing[_-]?key",
)
# The quotes have backslashes where the code is inside a JSON string, as in a notebook.
_OPENING = (
    rb"(?:\\?[\"']\]?)?(?: ?: ?str)? {0,20}(?P<operator>=>?|<-|:=?) ?[rb]?(?P<quote>\\?[\"'])"
)
_CHARACTER = rb"(?:(?!(?P=quote))(?:\\.|[^\n\\]))"
_VALUE = rb"(?P<value>%s{6,%d})(?P=quote)" % (_CHARACTER, _MAX_LENGTH)
_LITERALS = [re.compile(name + _OPENING + _VALUE) for name in _NAMES]
_UNFINISHED = re.compile(
    rb"(?:%s)%s(?P<value>%s*)\\?\Z" % (b"|".join(_NAMES), _OPENING, _CHARACTER)
)
# A template, the code between two strings, a path, a URL, or the name of an environment variable.
_NO_SECRET = re.compile(
    r"\{[\w.\[\]'\"]*\}|\$\{|%\(\w+\)s|\A[\s+,)]|[\s+,(]\Z|\A[~.]{0,2}/|://|\A[A-Z]+(?:_[A-Z]+)+\Z"
)
_WORDS = re.compile(r"[A-Za-z ._:?-]+")
_ABOUT_SECRETS = re.compile(r"pass|secret|key|token", re.IGNORECASE)


def find(text: str) -> Iterator[Span]:
    if '"' not in text and "'" not in text:
        return
    lower = _lower(text)
    for pattern in _LITERALS:
        for found in pattern.finditer(lower):
            start, end = found.span("value")
            if _is_secret(text[start:end], is_field=found["operator"] == b":"):
                yield Span(start, end, secret_mask("value"))


def unfinished(text: str) -> int:
    """Where a literal starts that the end of `text` cuts off, or else the length."""
    found = _UNFINISHED.search(_lower(text[-2 * _MAX_LENGTH :]))
    return len(text) - (found.end() - found.start("value") if found else 0)


def _lower(text: str) -> bytes:
    """It has the same length as `text`."""
    return text.encode("ascii", "replace").lower()


def _is_secret(value: str, *, is_field: bool) -> bool:
    if is_placeholder(value) or MASK.search(value) or _NO_SECRET.search(value):
        return False
    # Plain words after a colon are mostly a label or a type, as in `"password": "string"`.
    return not (_WORDS.fullmatch(value) and (is_field or _ABOUT_SECRETS.search(value)))
