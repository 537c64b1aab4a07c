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
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, _MAX_LISTED)]
    except (OSError, ValueError):
        return name
    same = [each for each in names if unicodedata.normalize("NFC", each) == composed]
    return same[0] if len(same) == 1 else name
