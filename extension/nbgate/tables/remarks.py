"""Word the remarks on how a file was read."""

import re
from collections.abc import Iterable, Sequence

_MAX_NAMES = 8
_MAX_TITLE_LINES = 3
_MAX_TITLE = 60
_TOTAL = re.compile(r'[",;\t ]*((grand )?totals?|summe?|gesamt)[":]*[,;\t|]', re.IGNORECASE)


def some(names: Sequence[str]) -> str:
    return f"{', '.join(names[:_MAX_NAMES])}{' and more' if names[_MAX_NAMES:] else ''}"


def about_columns(said: Iterable[tuple[str, str]]) -> list[str]:
    """Each remark once, after the names of the columns that it is about."""
    groups: dict[str, list[str]] = {}
    for name, remark in said:
        groups.setdefault(remark, []).append(name)
    return [f"{some(names)} {remark}" for remark, names in groups.items()][: 2 * _MAX_NAMES]


def about_last_row(line: str) -> list[str]:
    return ["its last row kept, though it looks like a total"] if _TOTAL.match(line) else []


def skipped(title: Sequence[str]) -> str:
    """Quote the lines above a header, so that a reader can tell whether they are a title."""
    lines = [line for line in title if line.strip(",;|\t ")]
    shown = [repr(line[:_MAX_TITLE]) for line in lines[:_MAX_TITLE_LINES]]
    more = " and more" if lines[_MAX_TITLE_LINES:] else ""
    return f", without {', '.join(shown)}{more}" if lines else ""
