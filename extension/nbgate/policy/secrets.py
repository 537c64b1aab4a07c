"""Find the secrets in a file of credentials."""

import json
import re
from collections.abc import Iterator

_PAIR = re.compile(r"(?:export\s+|-\s+)?[\"']?([\w.-]+)[\"']?\s*(?:=|:\s)\s*([^=\s].*)")
_JSON_PAIR = re.compile(r'"([\w.-]+)"\s*:\s*("(?:[^"\\]|\\.)*+")')
_NETRC = re.compile(r"\bpassword\s+(\S+)")
_PGPASS = re.compile(r"[^:\s]*:(?:\d+|\*):[^:]*:[^:]*:(.+)")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^@\s]+)@")
_QUOTED = re.compile(r"\"([^\"]*)\"|'([^']*)'")
# Keys whose values are not secret. Redacting `us-east-1` or `postgres` would spoil ordinary output.
_PLAIN_KEY = re.compile(
    r"(^|[._-])(region|output|type|kind|host(name)?|server|port|user(name)?|login|name|email|domain"
    r"|database|dbname|schema|warehouse|role|project(_id)?|profile|style|endpoint|ur[il])\Z",
    re.IGNORECASE,
)


def secrets_in(content: bytes) -> Iterator[tuple[str, str]]:
    """Yield the (key, secret) pairs of a JSON, INI, TOML, YAML, .env, .netrc or .pgpass file.

    In any other format, whole lines count as secrets.
    """
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        return
    try:
        pairs = list(_leaves(json.loads(text), "secret"))
    except (ValueError, RecursionError):
        lines = text.strip().splitlines()
        pairs = [pair for line in lines for pair in _in_line(line.strip(), len(lines) == 1)]
    for key, value in pairs:
        if _PLAIN_KEY.search(key) and "?" not in value:
            yield from (("password", found) for found in _URL_PASSWORD.findall(value))
        else:
            # Redact a multi-line key line by line, since output may escape its newlines.
            yield from ((key, line) for line in value.splitlines() if not line.startswith("-----"))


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
        quoted = _QUOTED.match(pair[2])
        yield pair[1], (quoted[1] or quoted[2] or "") if quoted else pair[2].split(" #")[0].strip()
    elif found := _NETRC.search(line) or _PGPASS.fullmatch(line):
        yield "password", found[1]
    elif is_only or not (" " in line or line.startswith(("#", ";", "[")) or line.endswith(":")):
        # Lines of several words are skipped, since a lent folder can hold logs.
        yield "secret", line


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text[1:-1]
