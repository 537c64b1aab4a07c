"""What `git_commit` says of a commit's files. An export reads that back from the journal."""

import re
from collections.abc import Sequence

from nbgate.tools.formatting import short

NOTHING = "There is nothing to commit."
_MAX_LISTED = 200
_FILE = re.compile(r"^[ADMT] ([^\\…\n]+)$", re.MULTILINE)
_COUNT = re.compile(r"^(\d+) files? changed", re.MULTILINE)
_MORE = re.compile(r"^and \S+ more$", re.MULTILINE)


def file_lines(files: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    """Each file is git's letter for its state, and its name."""
    lines = tuple(f"{state} {short(name)}" for state, name in files[:_MAX_LISTED])
    more = len(files) - _MAX_LISTED
    return (*lines, f"and {more:,} more") if more > 0 else lines


def files_in(text: str) -> list[str] | None:
    """The names in a result's text, or None unless it has all of them as they are."""
    files, count = _FILE.findall(text), _COUNT.search(text)
    return files if count and len(files) >= int(count[1]) and not _MORE.search(text) else None
