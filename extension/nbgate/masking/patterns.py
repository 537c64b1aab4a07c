"""Find secrets by their shape: tokens, passwords in URLs and private keys.

The shapes of tokens come from the `redact-secret` package.
"""

import re
import string
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import redact_secret

from nbgate.core.secrets import is_placeholder, looks_random
from nbgate.masking.spans import Span, secret_mask

MAX_KEY = 2**14
"""The most characters from a private key's first line to its last."""

KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----")

_CHUNK, _OVERLAP = 2**20, 2**13
_LIMITS = redact_secret.WholeInputLimits(max_input_bytes=2 * _CHUNK, max_findings=_CHUNK)
_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_+/-").encode()
_AS_RUNS = bytes(ord("x") if byte in _TOKEN_CHARACTERS else ord(" ") for byte in range(256))
_SHORTEST_RUN = b"x" * 12
# Colours and JSON's escapes end in a letter, which would pass for the start of the token.
_GLUE = re.compile(r"(?:\x1b|\\u001b)\[[0-9;]*[mK]|\\[nrt]")
_CODE = re.compile(r"[\s(){}\[\]<>`;|]|\A[A-Za-z_]+\d*(?:[._][A-Za-z_]+\d*)+\Z")

# No character that could start a command, or a mask could hide one from a card.
_USERINFO = re.compile(r"://([^\s/:@\"'<>`;|]*)(?::([^\s/\"'<>`;|]+))?@(?=[\w\[])")
_NOT_A_PASSWORD = re.compile(r"\$\(|\A\d+[?#]")
# In a connection string any value is a password. Elsewhere `PWD` is mostly a folder.
_PASSWORD_FIELD = re.compile(
    r"(?P<listed>=[^;=\n]{0,200}; ?)?(?<![a-z])(?:pwd|password)"
    r"(?(listed)=|[\"']? ?[=:] ?[\"']?)"
    r"(?:\{(?P<braced>[^\s{}\"'`|<>()\[\]]+)\}|(?P<bare>[^\s;\"'`|<>(){}\[\]\\]++)(?![(\[{]))",
    re.IGNORECASE,
)
_NO_PASSWORD_VALUE = re.compile(r"[/~.$%:?]|\w:\Z")
_USER_NAME = re.compile(r"[A-Za-z._-]+\d*")
_LINE_END = re.compile(r"\r?\n|(?:\\+r)?\\+n")
# A line of a key, perhaps as grep, `cat -n`, a diff or a string literal shows it.
_KEY_LINE = re.compile(
    r"(?:\S*[:-]\d+[:-]|\s*\d+\t|\S+:(?=\S{16}))?[\s\"'>#+-]*+"
    r"(?:(?!END\b)(?P<key>[\w+/=][\w+/=-]*)|(?:Proc-Type|DEK-Info|Version|Comment): .*)?[\s\"',\\]*"
)
_SHORTEST_KEY_LINE = 8


def find(text: str) -> Iterator[Span]:
    # The same length as `text`, and with no lone surrogate, which the package would refuse.
    data = text.encode("ascii", "replace")
    if _SHORTEST_RUN in data.translate(_AS_RUNS):
        yield from _tokens(data.decode())
    if "@" in text:
        yield from _url_passwords(text)
    if b"pwd" in (lower := data.lower()) or b";password=" in lower or b"; password=" in lower:
        yield from _password_fields(text)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)


def _tokens(text: str) -> Iterator[Span]:
    if "\\" in text or "\x1b" in text:
        text = _GLUE.sub(lambda glue: " " * len(glue[0]), text)
    for offset in range(0, len(text), _CHUNK):
        chunk = text[offset : offset + _CHUNK + _OVERLAP]
        for found in redact_secret.scan(chunk, limits=_LIMITS):
            if _is_secret(found.type, chunk[found.start : found.end]):
                name = "value" if found.type == "contextual_secret" else found.type
                yield Span(offset + found.start, offset + found.end, secret_mask(name))


def _is_secret(kind: str, value: str) -> bool:
    if kind == "private_key":
        # One with line ends is masked line by line.
        return not _LINE_END.search(value) and not _CODE.search(value.replace(" ", ""))
    if kind == "connection_string_password":
        return False  # `_url_passwords` finds these, under any scheme.
    if kind == "contextual_secret":
        # This is whatever follows `password =`, which in source code is mostly a variable.
        return looks_random(value) and not _CODE.search(value)
    return True


def _url_passwords(text: str) -> Iterator[Span]:
    for found in _USERINFO.finditer(text):
        user, password = found.groups()
        if password and password != user and not _is_stand_in(password):
            yield Span(*found.span(2), secret_mask("url_password"))
        is_alone = not password or password == "x-oauth-basic"
        # A token can stand in place of the user. After `abfss://` that is a container's name.
        is_web = text.endswith(("http", "https"), 0, found.start())
        is_name = len(user) < 20 and _USER_NAME.fullmatch(user)
        if is_alone and is_web and looks_random(user) and not is_name:
            yield Span(*found.span(1), secret_mask("url_token"))


def _password_fields(text: str) -> Iterator[Span]:
    for found in _PASSWORD_FIELD.finditer(text):
        group = "braced" if found["braced"] else "bare"
        value = found[group]
        if _is_stand_in(value) or _NO_PASSWORD_VALUE.match(value):
            continue
        # Braces are ODBC's quotes, but also those of a variable in an f-string.
        is_random = looks_random(value) and not _CODE.search(value.replace(";", ""))
        if is_random or (found["listed"] and group == "bare"):
            yield Span(*found.span(group), secret_mask("value"))


def _is_stand_in(password: str) -> bool:
    return is_placeholder(unquote(password)) or bool(_NOT_A_PASSWORD.search(password))


def _private_keys(text: str) -> Iterator[Span]:
    """Work inwards from either edge, since `head` and `tail` show only one of them."""
    for edge in KEY_EDGE.finditer(text):
        if edge[1] == "BEGIN":
            yield from _key_lines(text, _lines(text, edge.end(), edge.end() + MAX_KEY))
        else:
            lines = list(_lines(text, max(edge.start() - MAX_KEY, 0), edge.start()))
            yield from _key_lines(text, lines[::-1])


def _lines(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for line_end in _LINE_END.finditer(text, start, end):
        yield start, line_end.start()
        start = line_end.end()
    yield start, min(end, len(text))


def _key_lines(text: str, lines: Iterable[tuple[int, int]]) -> Iterator[Span]:
    spans = []
    for start, end in lines:
        if not (line := _KEY_LINE.fullmatch(text, start, end)):
            break
        if line["key"]:
            spans.append(Span(*line.span("key"), secret_mask("private_key")))
    if any(span.end - span.start >= _SHORTEST_KEY_LINE for span in spans):
        yield from spans
