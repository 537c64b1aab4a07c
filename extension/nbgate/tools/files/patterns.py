"""Patterns from a model, compiled and matched so that none can hold up the gate."""

import math
import re
from collections.abc import Callable

from nbgate.core.arguments import invalid
from nbgate.core.errors import ToolError
from nbgate.policy.rules.patterns import written_out

MAX_LENGTH = 5000
MATCH_SECONDS = 2

_MAX_UNROLLED = 1_000_000
# A repeat of one letter or class, then a repeat of anything else, which may be a whole group.
_REPEAT = re.compile(r"(?<=[\w\].])\{(\d+)(?:,\d*)?\}|\{([\d\s]*\d)|[)\s]\+")

Finder = Callable[[str], int | None]
"""Gives the position of the first match in a text."""


def regex_finder(pattern: str) -> Finder:
    import regex

    if _unrolled_size(pattern) > _MAX_UNROLLED:
        raise invalid(["`pattern` has repeat counts that are too large"])
    try:
        compiled = regex.compile(pattern, regex.MULTILINE, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        hint = "put a backslash before characters such as ( [ * + ? to match them as they are"
        raise invalid([f"`pattern` is not a regular expression ({error})", hint]) from None

    def find(text: str) -> int | None:
        try:
            match = compiled.search(text, timeout=MATCH_SECONDS, concurrent=True)
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"The pattern took more than {MATCH_SECONDS} s on one line. Simplify it: "
                "avoid a leading .* and repeats within repeats, such as (a+)+."
            ) from None
        return match.start() if match else None

    return find


def glob_finder(pattern: str) -> Finder:
    """For paths relative to a folder. A pattern with no slash matches a name at any depth."""
    from wcmatch import glob

    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise invalid(["`pattern` must stay within `path`, so give the folder as `path`"])
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
    flags |= 0 if "/" in pattern else glob.MATCHBASE
    try:
        found, _ = glob.translate(written_out(pattern.removeprefix("./")), flags=flags, limit=0)
    except (ValueError, RecursionError) as error:
        raise invalid([f"`pattern` is not a usable glob ({error})"]) from None
    return regex_finder("|".join(found) or "(?!)")


def _unrolled_size(pattern: str) -> int:
    """An upper bound on the compiled size. `regex` unrolls each repeat, with no time limit."""
    repeats = list(_REPEAT.finditer(pattern))
    single = max((int(match[1][:12]) for match in repeats if match[1]), default=1)
    groups = (int("".join((match[2] or "1").split())[:12]) + 1 for match in repeats if not match[1])
    return (len(pattern) + single * len(repeats)) * math.prod(groups)
