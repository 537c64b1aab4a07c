"""Tell a secret from the text that commonly stands where one would."""

import re

_PLACEHOLDER = re.compile(
    r"(?:my|your|the|db)?[_ -]?(?:pass(?:word|wd)?|pwd?|secret|token|(?:api[_ -]?)?key)"
    r"(?:[_ -]here)?"
    r"|change[_ -]?me|todo|none|null|true|false|redacted|x-oauth-basic|[x*.…_-]*"
    r"|your[_ -].*|<.*>|\[.*\]|\{.*\}|.*\{\{.*\}\}.*|\$\{.*\}"
    r"|(?-i:\$[A-Z_][A-Z_0-9]*)|%(?:\(\w+\))?s",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])\S{12,}")


def is_placeholder(value: str) -> bool:
    """Whether a value is like `changeme`, `<password>` or `${PASSWORD}`."""
    return bool(_PLACEHOLDER.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether a value is one long word of both letters and digits."""
    return bool(_RANDOM.fullmatch(value))
