"""Undo the escapes with which programs print text, and keep track of where each character was."""

import html
import re
from collections.abc import Sequence

_ESCAPE = re.compile(
    r"(?P<nothing>(?:\x1b|\\u001b)\[[0-9;]*[mK]|\0)"
    r"|\\+u(?P<high>d[89ab][0-9a-f]{2})\\+u(?P<low>d[c-f][0-9a-f]{2})"
    r"|\\+u(?P<code>[0-9a-f]{4})"
    r"|(?P<utf8>(?:\\x[c-f][0-9a-f]|%[c-f][0-9a-f])(?:\\x[89ab][0-9a-f]|%[89ab][0-9a-f])+|%[24]0)"
    r"|\\+(?P<space>[nrt])|\\+(?P<sign>['\"/\\])|\"(?P<quote>\")|(?P<entity>&#?\w{2,7};)",
    re.IGNORECASE,
)
_MAY_HAVE_ONE = re.compile(r'[\\\x1b\0%&]|""')
_SPACES = {"n": "\n", "r": "\r", "t": "\t"}


def unescaped(text: str) -> tuple[str, Sequence[int]] | None:
    """The plain text, and where in `text` each of its characters starts. None if it is plain."""
    if not (_MAY_HAVE_ONE.search(text) and _ESCAPE.search(text)):
        return None
    parts: list[str] = []
    places: list[int] = []
    done = 0
    for escape in _ESCAPE.finditer(text):
        meaning = _meaning(escape)
        parts += [text[done : escape.start()], meaning]
        places += [*range(done, escape.start()), *[escape.start()] * len(meaning)]
        done = escape.end()
    return "".join([*parts, text[done:]]), [*places, *range(done, len(text) + 1)]


def _meaning(escape: re.Match[str]) -> str:
    if escape["high"]:
        return bytes.fromhex(escape["high"] + escape["low"]).decode("utf-16-be")
    if escape["code"]:
        return chr(int(escape["code"], 16))
    if escape["utf8"]:
        return bytes.fromhex(re.sub(r"(?i)\\x|%", "", escape["utf8"])).decode(errors="replace")
    if escape["entity"]:
        return html.unescape(escape[0])
    if escape["space"]:
        return _SPACES.get(escape["space"], escape[0])
    return escape["sign"] or escape["quote"] or ""
