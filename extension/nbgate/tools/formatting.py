"""How tools put names, counts and sizes into their text."""

import re
from collections.abc import Callable, Iterable, Sequence

from nbgate.core.result import MAX_TEXT
from nbgate.masking import quoted_secrets

ROOM = MAX_TEXT - 2000
"""What a tool's findings may take, which leaves space for its notes."""

_MAX_NAME = 300
_MAX_HEADLINE = 84
_UNPRINTABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def size_of(size: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:,.1f} {unit}"
    return counted(size, "byte")


def backslashed(name: str) -> str:
    """All of a name, escaped so that it cannot pass for two lines, or hold what JSON cannot."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], name)


def short(name: str) -> str:
    name = backslashed(name)
    half = _MAX_NAME // 2
    return name if len(name) <= _MAX_NAME else f"{name[:half]}…{name[-half:]}"


def listed(
    names: Sequence[str],
    most: int = 5,
    *,
    quote: Callable[[str], str] = short,
    separator: str = ", ",
) -> str:
    """The first few names, each put through `quote`, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(map(quote, names[:most])) + more


def headline(lead: str, code: str, otherwise: str) -> str:
    """Half a command as the headline could mislead. The card shows all of it below.

    A password can be masked whole there, where its language is known, but not in a headline.
    """
    text = code.strip()
    whole = f"{lead} {text}"
    fits = len(whole) <= _MAX_HEADLINE and whole.isprintable()
    return whole if fits and not any(quoted_secrets.literals(text)) else otherwise


def with_notes(body: str, notes: Iterable[str]) -> str:
    """Notes stand in brackets after the body, so that they are not taken for part of it."""
    said = " ".join(notes)
    if not said:
        return body
    return f"{body.removesuffix(chr(10))}\n\n[{said}]" if body else said
