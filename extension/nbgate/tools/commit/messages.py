"""How `git_commit` lists a commit's files."""

from collections.abc import Sequence

from nbgate.tools.formatting import short

_MAX_LISTED = 200


def file_lines(files: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    """Each file is git's letter for its state, and its name."""
    lines = tuple(f"{state} {short(name)}" for state, name in files[:_MAX_LISTED])
    more = len(files) - _MAX_LISTED
    return (*lines, f"and {more:,} more") if more > 0 else lines


def recordable(names: Sequence[str]) -> tuple[str, ...] | None:
    """The names for the journal, or None if there are too many or one cannot be kept as it is."""
    fits = len(names) <= _MAX_LISTED and all(short(name) == name for name in names)
    return tuple(names) if fits else None
