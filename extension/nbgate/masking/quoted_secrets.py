"""Find passwords and keys that source code or settings assign, whatever their characters.

In a tool's output they are all masked. In arguments or a diff, a mask that covers spaces and shell
operators could hide a command, so `inert_secrets` picks those for which it cannot.
"""

import re
from collections.abc import Iterator

from nbgate.core.secrets import is_placeholder
from nbgate.masking.patterns import OTHER_TOKEN
from nbgate.masking.spans import MASK, Span, secret_mask

_SHORTEST_PLAIN, _MAX_LENGTH = 6, 200
# These are searched in lower case. Each starts with plain letters, which `re` finds fastest.
_NAMES = (
    rb"pass(?:word|wd|phrase)",
    rb"secret(?:[_-]?key)?",
    rb"api[_-]?key",
    rb"signing[_-]?key",
    rb"token",
)
_IN_EACH_NAME = (b"pass", b"secret", b"key", b"token")
"""A quick test, which most text fails."""
NAME = f"(?:{b'|'.join(_NAMES).decode()})"
# The quotes have backslashes where the code is inside a JSON string, as in a notebook.
_OPENING = (
    rb"(?:\\?[\"']\]?)?(?: ?: ?str)? {0,20}(?P<operator>=>?|<-|:=?) ?[rb]?(?P<quote>\\?[\"'])"
)
_CHARACTER = rb"(?:(?!(?P=quote))(?:\\.|[^\n\\]))"
_VALUE = rb"(?P<value>%s{4,%d})(?P=quote)" % (_CHARACTER, _MAX_LENGTH)
_LITERALS = [re.compile(name + _OPENING + _VALUE) for name in _NAMES]
# A line such as `password=ab;cd`. A value with no such sign is left to `patterns`.
_BARE_VALUE = rb" ?[:=] ?(?P<value>\w[^\s\"'`\\(){}\[\]]{3,%d}+)(?!\S)" % _MAX_LENGTH
_BARE = [re.compile(name + _BARE_VALUE) for name in _NAMES]
# A line such as `password = Old7 horse`. It has no quotes, brackets or commas, as code would.
_WORD = rb"[^\s\"'`\\(){}\[\],=#][^\s\"'`\\(){}\[\],=]{0,60}+"
_PHRASE = re.compile(
    rb"%s ?[:=] ?(?=\w)(?P<value>%s(?: %s){1,7})(?= +#|[ \t]*+(?![^\r\n]))"
    % (_NAMES[0], _WORD, _WORD)
)
_UNLIKE_PROSE = re.compile(r"[A-Za-z]\d|\d[A-Za-z]|\w[!&$@%]\w")
_EXPRESSION = re.compile(r" (?:or|and|if|[-+*/%|]+) ")
_BEFORE_BARE = re.compile(r"(?:^|\r)[ \t\d:+-]*+(?:export )?[\w.-]*+\Z", re.MULTILINE)
_INNER_SIGN = re.compile(r"[;&|$<>](?=.)")
_UNFINISHED = re.compile(
    rb"(?:%s)%s(?P<value>%s*)\\?\Z" % (b"|".join(_NAMES), _OPENING, _CHARACTER)
)
_UNFINISHED_BARE = re.compile(rb"(?:%s) ?[:=] ?(?P<value>\w[^\n]*)\Z" % b"|".join(_NAMES))
# A template, the code between two strings, a path, a URL, or the name of an environment variable.
_NO_SECRET = re.compile(
    r"\{[\w.\[\]'\"]*\}|\$\{|%\(\w+\)s|\A[\s+,)]|[\s+,(]\Z|\A[~.]{0,2}/|://|\A[A-Z]+(?:_[A-Z]+)+\Z"
)
_WORDS = re.compile(r"[A-Za-z ._:?-]+")
_ABOUT_SECRETS = re.compile(r"pass|secret|key|token", re.IGNORECASE)


def find(text: str) -> Iterator[Span]:
    lower = _lower(text)
    if not any(word in lower for word in _IN_EACH_NAME):
        return
    yield from literals(text)
    for found in (found for pattern in _BARE for found in pattern.finditer(lower)):
        if _INNER_SIGN.search(text, *found.span("value")) and _is_setting(text, found):
            yield Span(*found.span("value"), secret_mask("value"))
    for found in _PHRASE.finditer(lower):
        value = text[slice(*found.span("value"))]
        if (
            _UNLIKE_PROSE.search(value)
            and not _EXPRESSION.search(value)
            and _is_setting(text, found)
        ):
            yield Span(*found.span("value"), secret_mask("value"))


def _is_setting(text: str, found: re.Match[bytes]) -> bool:
    """Whether a value with no quotes is a secret, whose name starts the line."""
    is_first = _BEFORE_BARE.search(text, max(found.start() - _MAX_LENGTH, 0), found.start())
    return is_first is not None and _is_secret(text, found)


def literals(text: str) -> Iterator[Span]:
    """The insides of the quotes."""
    if '"' not in text and "'" not in text:
        return
    lower = _lower(text)
    for pattern in _LITERALS:
        for found in pattern.finditer(lower):
            if _is_secret(text, found):
                yield Span(*found.span("value"), secret_mask("value"))


def unfinished(text: str) -> int:
    """Where a value starts that the end of `text` cuts off, or else the length."""
    end = _lower(text[-2 * _MAX_LENGTH :])
    found = _UNFINISHED.search(end) or _UNFINISHED_BARE.search(end)
    return len(text) - (found.end() - found.start("value") if found else 0)


def _lower(text: str) -> bytes:
    """It has the same length as `text`."""
    return text.encode("ascii", "replace").lower()


def _is_secret(text: str, found: re.Match[bytes]) -> bool:
    value, start = text[slice(*found.span("value"))], found.start()
    if is_placeholder(value) or MASK.search(value) or _NO_SECRET.search(value):
        return False
    if len(value) < _SHORTEST_PLAIN and not _INNER_SIGN.search(value):
        return False
    if found[0].startswith(b"token"):  # A token is also a piece of text, or a place in a listing.
        before = found.string[max(start - 20, 0) : start]
        is_named = text.startswith("TOKEN", start) or before.endswith((b"_", b"-"))
        return is_named and not (OTHER_TOKEN.search(before) or _WORDS.fullmatch(value))
    is_field = found.groupdict().get("operator") == b":"
    # Plain words after a colon are mostly a label or a type, as in `"password": "string"`.
    return not (_WORDS.fullmatch(value) and (is_field or _ABOUT_SECRETS.search(value)))
