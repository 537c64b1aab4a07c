"""Find a file whose name looks like the one asked for, but is spelt with other code points."""

import os
import unicodedata
from itertools import islice

_MAX_LISTED = 100_000


def as_stored(path: str, cwd: str = ".") -> str:
    """`path`, with each part that does not exist replaced by its one canonical equivalent.

    macOS stores `ä` as `a` and a combining mark, and a keyboard or a model gives one code point.
    """
    if path.isascii() or os.path.lexists(os.path.join(cwd, os.path.expanduser(path))):
        return path
    found: list[str] = []
    for part in path.split("/"):
        folder = os.path.join(cwd, os.path.expanduser("/".join([*found, ""])))
        found.append(part if part.isascii() else _stored_name(folder, part))
    return "/".join(found)


def _stored_name(folder: str, name: str) -> str:
    if os.path.lexists(os.path.join(folder, name)):
        return name
    composed = unicodedata.normalize("NFC", name)
    same = [each for each in _names_in(folder) if unicodedata.normalize("NFC", each) == composed]
    return same[0] if len(same) == 1 else name


def _names_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in islice(entries, _MAX_LISTED)]
    except (OSError, ValueError):
        return []


def look_alike(path: str) -> str | None:
    """The name of a readable file beside `path` that differs in case, or by a look-alike sign."""
    folder, name = os.path.split(path)
    alike = (
        each
        for each in _names_in(folder or ".")
        if each.casefold() == name.casefold() or difference(name, each)
    )
    return next((each for each in alike if os.access(os.path.join(folder, each), os.R_OK)), None)


def difference(asked: str, stored: str) -> str:
    """A sentence on the one character by which two names differ, if it is easy to overlook."""
    pairs = [(a, b) for a, b in zip(asked, stored, strict=False) if a != b]
    if len(asked) != len(stored) or len(pairs) != 1 or "".join(pairs[0]).isascii():
        return ""
    yours, its = (f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in pairs[0])
    return f" That name has {its} where you gave {yours}."
