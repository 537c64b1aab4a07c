"""What the review of a draft offers, and how it carries out the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nbgate.changes.entries import Entry


@dataclass
class Caveats:
    """What the card must say about the changes that a proposal has staged."""

    unticked: dict[str, str] = field(default_factory=dict)
    """The paths that are applied only if the person picks them, each with why."""
    warnings: list[str] = field(default_factory=list)


class Proposal(Protocol):
    """A draft's net change, in the review's change set. Methods raise `Conflict` or `OSError`."""

    def stage(self, count: int) -> Caveats:
        """Stage the change that the first `count` steps make, in place of what was staged."""

    def accept(self, entries: Sequence[Entry]) -> None:
        """Leave the real files with these of the staged changes, and none of the draft's others."""
