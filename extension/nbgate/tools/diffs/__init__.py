"""Describe a change set in its files' own terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nbgate.changes.entries import Entry
from nbgate.core.cancellation import Cancellation
from nbgate.core.diff import Diff
from nbgate.tools.base import Scene


@dataclass(frozen=True)
class Changed:
    name: str
    """The path from the workspace's root, or absolute if it is outside."""
    entry: Entry
    before: Path | None = None
    after: Path | None = None
    """Private copies that never change. None if that side is no file, or is not at hand."""
    withheld: str = ""
    """Why the earlier content is not at hand, as in `it is too large to keep`."""


def outline(changed: Sequence[Changed]) -> Diff:
    """What can be said at once, with no parser run on any file."""
    return Diff(headline=f"Change {', '.join(each.name for each in changed[:3])}")


def complete(
    changed: Sequence[Changed], diff: Diff, scene: Scene, until: Cancellation, seconds: float
) -> Diff:
    """`diff` with its slow summaries, or with why each is missing. Never raises."""
    return diff
