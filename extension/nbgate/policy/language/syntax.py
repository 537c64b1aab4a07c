"""Parse a policy file's bytes as TOML, in UTF-8, UTF-16 or UTF-32 and with any line ends."""

import codecs
import re
import tomllib

from nbgate.core.model import JsonObject
from nbgate.policy.language.errors import BrokenFile
from nbgate.policy.language.lines import KeyLines

MAX_BYTES = 16 * 2**20
MAX_LINES = 200_000
MAX_ITEMS = 200_000
"""Keys, their parts, values and tables. A rule has about six."""
MAX_KEY_PARTS = 64

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# tomllib needs time and memory quadratic in the number of parts in a key.
LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_PARTS}}}"""
)
_TEXT = re.compile(r""""(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?|#.*""")
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")
_SYNTAX_HINTS = (
    (r"[“”‘’]", "use straight quotes"),  # noqa: RUF001
    (r"^\s*```", "remove this line, which is Markdown"),
    (r"\xa0", "this line holds a no-break space"),
    (r"=\s*(True|False)\b", "write true and false in lower case"),
    (r"=\s*(?!true|false)[A-Za-z~/*$.]", "put text in quotes"),
    (r"\\", "folders are separated by /"),
    (r"^\s*\[rule\]", "each rule starts with [[rule]], in double brackets"),
    (r"^\s*\w+\s*:", 'write key = "value"'),
)


def read_toml(file: str, data: bytes) -> tuple[JsonObject, KeyLines]:
    """Return the tables and the line of each key. Raises `BrokenFile`."""
    if len(data) > MAX_BYTES:
        raise BrokenFile(file, 1, f"the file is larger than {MAX_BYTES // 2**20} MiB")
    text = _decode(file, data)
    _check_size(file, text)
    return _parse_toml(file, text), KeyLines(text)


def _decode(file: str, data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and 0 in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        # A guess at a legacy code page could turn a denied path into one that matches nothing.
        line = data.count(b"\n", 0, error.start) + 1
        raise BrokenFile(file, line, "this is not UTF-8 text; save the file as UTF-8") from None
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def _check_size(file: str, text: str) -> None:
    """tomllib takes several microseconds for each line and item, so they are counted first."""
    remedy = "One rule can cover many paths or commands, with a glob or a list"
    if text.count("\n") > MAX_LINES:
        raise BrokenFile(file, 1, f"the file has more than {MAX_LINES:,} lines. {remedy}")
    if _marks(text) > MAX_ITEMS and _marks(_TEXT.sub("", text, count=2 * MAX_ITEMS)) > MAX_ITEMS:
        raise BrokenFile(file, 1, f"the file has more than {MAX_ITEMS:,} keys and values. {remedy}")


def _marks(text: str) -> int:
    """Outside strings and comments, one of these comes with each item."""
    return sum(map(text.count, "=,.[{"))


def _parse_toml(file: str, text: str) -> JsonObject:
    if key := LONG_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise BrokenFile(file, line, f"a key has more than {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise BrokenFile(file, 1, "values are nested too deeply") from None
    except ValueError as error:
        rows = text.rstrip().split("\n")
        position = _POSITION.search(str(error))
        line = min(int((position and position[1]) or len(rows)), len(rows))
        hints = [hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, rows[line - 1])]
        message = f"not valid TOML ({_POSITION.sub('', str(error))})"
        raise BrokenFile(file, line, "; ".join([message, *hints[:1]])) from None
