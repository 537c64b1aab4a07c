"""Find secrets by their shape: tokens, assigned passwords, passwords in URLs and private keys."""

import re
import string
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from nbgate.core.secrets import is_placeholder, looks_random
from nbgate.masking import tokens
from nbgate.masking.spans import Span, secret_mask

MAX_KEY = 2**14
"""The most characters from a private key's first line to its last."""

KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----")

_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_+/-").encode()
_TOKEN_BYTES_TO_X = bytes(
    ord("x") if byte in _TOKEN_CHARACTERS else ord(" ") for byte in range(256)
)
_SHORTEST_RUN = b"x" * 12
# Colours and JSON's escapes end in a letter, which would pass for the start of the token.
_ESCAPES = re.compile(rb"(?:\x1b|\\u001b)\[[0-9;]*[mK]|\\[nrt]")
_CODE = re.compile(r"[\s(){}\[\]<>`;|]|\A[A-Za-z_]+\d*(?:[._][A-Za-z_]+\d*)+\Z")
_VALUE = rb"(?P<value>[^\s\"'`\\,&;|<>(){}\[\]]{12,}+)(?![(\[{])"
_ASSIGNMENT = rb"(?:\\*[\"']\]?)?(?: ?: ?str)? ?(?:=>?|:=?|>) ?(?:\\*[\"'])?"
# These are searched in lower case. Each starts with plain letters, which `re` finds fastest.
_ASSIGNED = [
    re.compile(name + _VALUE)
    for name in (
        rb"pass(?:word|wd|phrase)(?:" + _ASSIGNMENT + rb"|(?<=--password) )",
        rb"secret" + _ASSIGNMENT,
        rb"credentials?" + _ASSIGNMENT,
        rb"token(?:(?<=[a-z_-]token)"
        + _ASSIGNMENT
        + rb"|(?<=--token) |(?<=authorization: token) )",
        rb"token(?<=[?&]token)=",
        rb"sig(?:(?<=[?&]sig)|nature(?<=[?&-]signature))=",  # Of a signed link.
        rb"key" + _ASSIGNMENT,
        rb"auth(?:" + _ASSIGNMENT + rb"|orization" + _ASSIGNMENT + rb"basic )",
        rb"bearer ",
        rb":aa(?<=\d{8}:aa)(?=[\w-]{33})",  # A Telegram bot's number and token.
        rb"curl (?:[^\n]{0,200}? )?(?:-u|--user) [\"']?[\w.@-]+:",
    )
]
_FILE_NAME = re.compile(r"\.(?:json|pem|key|p8|p12|txt|ya?ml)\Z")
_SECRET_KEY = re.compile(rb"(?:api|secret|access|private|signing|account|auth|client)[_-]?\Z")
OTHER_TOKEN = re.compile(
    rb"(?:page|pagination|next|continuation|cancel|cancellation|resume|sync|[cx]srf|idempotency"
    rb"|[be]os|pad|unk|mask|sep|cls)[_-]?\Z"
)

# No character that could start a command, or a mask could hide one from a card.
_URL_LOGIN = re.compile(r"://([^\s/:@\"'<>`;|]*)(?::([^\s/\"'<>`;|]+))?@(?=[\w\[])")
_URL_LOGIN_IN_OUTPUT = re.compile(
    r"://[^\s/:@\"'<>`;|]*:(?!\d+[;|])([^\s/\"'<>`]{1,200})@(?=[\w\[])"
)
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
_NEXT_ITEM = r"[\"'], ?b?[\"']"
"""Between two strings of a printed list, such as that of `readlines`."""
_LINE_END = re.compile(rf"\r?\n|(?:\\+r)?\\+n(?:{_NEXT_ITEM})?|{_NEXT_ITEM}")
# A line of a key, perhaps as grep, `cat -n`, a diff or a string literal shows it.
_KEY_LINE = re.compile(
    r"(?:\S*[:-]\d+[:-]|\s*\d+[\t:-]|\S+:(?=\S{16})|[\[(]b?(?=[\"']))?[\s\"'>#+-]*+"
    r"(?:(?!END\b)(?P<key>[\w+/=][\w+/=-]*)|(?:Proc-Type|DEK-Info|Version|Comment): .*)?[\s\"',\\]*"
)
_SHORTEST_KEY_LINE = 8
_MAX_SHORT_LINES, _MAX_OPEN_LINE = 3, 300
"""After a key's full lines come at most a short one, a checksum and an empty one."""
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]+=*")
_PLAIN_WORDS = re.compile(r"/?(?:[A-Z]?[a-z]{2,}+\d*+/?)++")
_OPEN_LINE = re.compile(r"\s*+\S*+\s*+|.*-----.*")
# A key whose line ends have become spaces, as after `echo $KEY`, or are gone.
_FLAT_KEY = re.compile(r" ?((?: ?[A-Za-z0-9+/=]{16,}+)+(?: [A-Za-z0-9+/=]+(?= ?-----END))?)")


def find(text: str) -> Iterator[Span]:
    data = text.encode("ascii", "replace")  # It has the same length as `text`.
    # A quick test for 12 token characters in a row, which most text lacks.
    if _SHORTEST_RUN in data.translate(_TOKEN_BYTES_TO_X):
        if b"\\" in data or b"\x1b" in data:
            data = _ESCAPES.sub(lambda escape: b" " * len(escape[0]), data)
        yield from tokens.find(data)
        yield from _assigned(text, data.lower())
    if "@" in text:
        yield from _url_passwords(text)
    if b"pwd" in (lower := data.lower()) or b";password=" in lower or b"; password=" in lower:
        yield from _password_fields(text)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)


def _assigned(text: str, lower: bytes) -> Iterator[Span]:
    """What follows `password =`. In source code that is mostly a variable, which is left."""
    for pattern in _ASSIGNED:
        for found in pattern.finditer(lower):
            before = lower[max(found.start() - 20, 0) : found.start()]
            if found[0].startswith(b"key") and not _SECRET_KEY.search(before):
                continue
            if found[0].startswith(b"token") and OTHER_TOKEN.search(before):
                continue
            start = found.start("value")
            value = text[start : found.end("value")].rstrip(".")
            is_path = value.startswith(("~/", "./", "../")) or _FILE_NAME.search(value)
            if looks_random(value) and not (
                _CODE.search(value) or is_path or _is_placeholder(value)
            ):
                yield Span(start, start + len(value), secret_mask("value"))


def _url_passwords(text: str) -> Iterator[Span]:
    for found in _URL_LOGIN.finditer(text):
        user, password = found.groups()
        if password and password != user and not _is_placeholder(password):
            yield Span(*found.span(2), secret_mask("url_password"))
        is_alone = not password or password == "x-oauth-basic"
        # A token can stand in place of the user. After `abfss://` that is a container's name.
        is_web = text.endswith(("http", "https"), 0, found.start())
        is_name = len(user) < 20 and _USER_NAME.fullmatch(user)
        if is_alone and is_web and looks_random(user) and not is_name:
            yield Span(*found.span(1), secret_mask("url_token"))


def url_passwords_with_signs(text: str) -> Iterator[Span]:
    """Those with `;` or `|`, which only output may have masked. After a port, those end a URL."""
    for found in _URL_LOGIN_IN_OUTPUT.finditer(text):
        if re.search("[;|]", found[1]) and not _is_placeholder(found[1]):
            yield Span(*found.span(1), secret_mask("url_password"))


def _password_fields(text: str) -> Iterator[Span]:
    for found in _PASSWORD_FIELD.finditer(text):
        group = "braced" if found["braced"] else "bare"
        value = found[group]
        if _is_placeholder(value) or _NO_PASSWORD_VALUE.match(value):
            continue
        # Braces are ODBC's quotes, but also those of a variable in an f-string.
        is_random = looks_random(value) and not _CODE.search(value.replace(";", ""))
        if is_random or (found["listed"] and group == "bare"):
            yield Span(*found.span(group), secret_mask("value"))


def _is_placeholder(password: str) -> bool:
    return is_placeholder(unquote(password)) or bool(_NOT_A_PASSWORD.search(password))


def _private_keys(text: str) -> Iterator[Span]:
    """Work inwards from either edge, since `head` and `tail` show only one of them."""
    previous = 0
    for edge in KEY_EDGE.finditer(text):
        if edge[1] == "BEGIN":
            if flat := _FLAT_KEY.match(text, edge.end(), edge.end() + MAX_KEY):
                yield Span(*flat.span(1), secret_mask("private_key"))
            yield from _key_lines(text, _lines(text, edge.end(), edge.end() + MAX_KEY))
        else:
            lines = list(_lines(text, max(edge.start() - MAX_KEY, previous), edge.start()))
            yield from _key_lines(text, lines[::-1])
        previous = edge.start()


def unfinished_key(text: str) -> int:
    """Where the lines start that would be a key's tail if its END line came next, or the length."""
    # Most text has none, which its last few lines show.
    if _open_key(text, (_MAX_SHORT_LINES + 2) * _MAX_OPEN_LINE) == len(text):
        return len(text)
    return _open_key(text, MAX_KEY + _MAX_OPEN_LINE)


def _open_key(text: str, most: int) -> int:
    cut, short_lines = len(text), 0
    for start, end in reversed(list(_lines(text, max(len(text) - most, 0), len(text)))):
        if end - start > _MAX_OPEN_LINE:
            break
        line = _KEY_LINE.fullmatch(text, start, end)
        key = (line and line["key"]) or ""
        is_random = _BASE64.fullmatch(key) and not _PLAIN_WORDS.fullmatch(key)
        if is_random and len(key) >= _SHORTEST_KEY_LINE:
            cut, short_lines = start, 0
        elif end == len(text):  # It is not whole yet, and may become any line of a key.
            if not (line or _OPEN_LINE.fullmatch(text, start)):
                break
        elif not line or (short_lines := short_lines + 1) > _MAX_SHORT_LINES:
            break
    return cut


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
