"""Find the secrets in a file of credentials."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from nbgate.core.secrets import is_placeholder, looks_random

_PAIR = re.compile(r"(?:export\s+|-\s+)?[\"']?([\w.-]+)[\"']?\s*(?:=|:\s)\s*([^=\s].*)")
_JSON_PAIR = re.compile(r'"([\w.-]+)"\s*:\s*("(?:[^"\\]|\\.)*+")')
_NETRC = re.compile(r"\bpassword\s+(\S+)")
_PGPASS = re.compile(r"[^:\s]*:(?:\d+|\*):[^:]*:[^:]*:(.+)")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^@\s]+)@")
_QUOTED = re.compile(r"\"(?:[^\"\\]|\\.)*+\"|\"[^\"]*\"|'(?:[^']|'')*+'")
# Keys whose values are not secret. Redacting `us-east-1` or `postgres` would spoil ordinary output.
_PLAIN_KEY = re.compile(
    r"(^|[._-])(region|output|type|kind|host(name)?|server|port|user(name)?|login|name|email|domain"
    r"|database|dbname|schema|warehouse|role|project(_id)?|profile|style|endpoint|ur[il])\Z",
    re.IGNORECASE,
)
_BARE = ""
"""The key of a value that has none."""
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(?:secret|token|passw(?:or)?d|apikey)|pass(?:phrase)?|pwd?|key|keys|secrets|auth"
    r"|authorization|credentials?|salt|signature|cookie|pat|webhook"
)
_SETTING_WORDS = {
    *("dir", "folder", "path", "file", "root", "bucket", "prefix", "table", "dataset", "column"),
    *("model", "version", "env", "environment", "mode", "level", "method", "format", "id", "ids"),
    *("date", "time", "tz", "timezone", "timeout", "account", "image", "tag", "branch", "commit"),
}
_NOT_SECRET_WORDS = {"primary", "foreign", "sort", "partition", "join", "public", "eos", "pad"}
_PATH_OR_DATE = re.compile(r"[.~]{0,2}/[\w./-]*|\w+://[^?]*|[\w./-]+\.[a-z]{2,7}|\d{4}-\d\d-\d\d.*")
_WEAK = re.compile(r"[A-Z]?[a-z]{1,10}|\d{1,8}|.{1,5}")
_PEM = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)(?:-----END \1-----|\Z)", re.DOTALL)
_PEM_LINE = re.compile(r"[\w+/=-]{16,}")
_SHORTEST = 3


class Secret(NamedTuple):
    """A value from a hidden file."""

    name: str
    value: str
    is_weak: bool = False
    """Whether it could be an ordinary word or number, such as `postgres`."""


def secrets_of(content: bytes, *, is_credentials_file: bool) -> Iterator[Secret]:
    """Yield the values that seem secret, and leave settings such as `MODE=production`.

    A value needs a key like `password`. In a file that is known to hold credentials, it is enough
    that it looks random.
    """
    text = _decoded(content)
    for kind, body in _PEM.findall(text):
        if "PRIVATE" in kind:
            lines = _PEM_LINE.findall(re.sub(r"\\[rn]", " ", body))
            yield from (Secret("private_key", line) for line in lines)
    pairs = _pairs(_PEM.sub("", text))
    for key, value in pairs:
        for password in map(unquote, _URL_PASSWORD.findall(value)):
            yield from _secret(key, password)
        # An agent can write a file with an ambiguous name, and must not mask a command with it.
        is_phrase = not is_credentials_file and len(value.split()) > 1
        if _URL_PASSWORD.search(value) or is_phrase:
            continue
        if key == _BARE:
            is_secret = looks_random(value) and (is_credentials_file or len(pairs) == 1)
        else:
            is_secret = _is_secret(key, value, is_credentials_file)
        if is_secret:
            yield from _secret(key or "value", value)


def _is_secret(key: str, value: str, is_credentials_file: bool) -> bool:
    words = [word.lower() for word in _WORDS.findall(key)] or [""]
    if "webhook" in words:
        return True
    is_setting = words[-1] in _SETTING_WORDS or _PLAIN_KEY.search(words[-1])
    if (is_setting and words[-2:] != ["key", "id"]) or not _NOT_SECRET_WORDS.isdisjoint(words):
        return False
    if any(word.endswith(("password", "passwd", "pass", "pwd", "secret")) for word in words):
        return True
    is_named = any(map(_SECRET_WORD.fullmatch, words))
    is_likely = is_named or (is_credentials_file and looks_random(value))
    return is_likely and not _PATH_OR_DATE.fullmatch(value)


def _secret(key: str, value: str) -> Iterator[Secret]:
    for line in value.splitlines():
        if len(line) >= _SHORTEST and not is_placeholder(line):
            yield Secret(key, line, bool(_WEAK.fullmatch(line)))


def secrets_in(content: bytes) -> Iterator[tuple[str, str]]:
    """Yield the (key, secret) pairs of a file that a profile lends: all but its plain settings."""
    for key, value in _pairs(_decoded(content)):
        if _PLAIN_KEY.search(key) and "?" not in value:
            yield from (("password", found) for found in _URL_PASSWORD.findall(value))
        else:
            # Redact a multi-line key line by line, since output may escape its newlines.
            lines = (line for line in value.splitlines() if not line.startswith("-----"))
            yield from ((key or "secret", line) for line in lines)


def _decoded(content: bytes) -> str:
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return "" if "\0" in text else text


def _pairs(text: str) -> list[tuple[str, str]]:
    """The keys and values of a JSON, INI, TOML, YAML, .env, .netrc or .pgpass file.

    In any other format, whole lines count as values.
    """
    try:
        return list(_leaves(json.loads(text), _BARE))
    except (ValueError, RecursionError):
        lines = text.strip().splitlines()
        return [pair for line in lines for pair in _in_line(line.strip(), len(lines) == 1)]


def _leaves(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif isinstance(value, str | int):
        yield key, str(value)


def _in_line(line: str, is_only: bool) -> Iterator[tuple[str, str]]:
    if not line.strip("{}[],"):
        return
    if line.startswith(('"', "{")) and (pairs := _JSON_PAIR.findall(line)):
        # JSON with a comment or a trailing comma, which the file's own program may accept.
        yield from ((key, _unquoted(value)) for key, value in pairs)
    elif pair := _PAIR.fullmatch(line.lstrip("#; ")):
        yield from ((pair[1], value) for value in _spellings(pair[2]))
    elif found := _NETRC.search(line) or _PGPASS.fullmatch(line):
        yield "password", found[1]
    elif is_only or not (" " in line or line.startswith(("#", ";", "[")) or line.endswith(":")):
        # Lines of several words are skipped, since a lent folder can hold logs.
        yield _BARE, line


def _spellings(text: str) -> list[str]:
    """A value as it is written, and with its escapes undone, since only some formats have them."""
    if not (quoted := _QUOTED.match(text)):
        return [text.split(" #")[0].strip()]
    written = quoted[0][1:-1]
    unescaped = _unquoted(quoted[0]) if text[0] == '"' else written.replace("''", "'")
    return list(dict.fromkeys((written, unescaped)))


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text[1:-1]
