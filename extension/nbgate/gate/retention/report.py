"""What a pass over the store removed, and what it kept."""

from collections import Counter
from dataclasses import dataclass, field

_KINDS = (
    "calls",
    "confirmations",
    "runs",
    "artifacts",
    "change_sets",
    "unapplied",
    "blocks",
    "caches",
)


@dataclass
class Pruned:
    """The counts from one pruning pass."""

    dry_run: bool
    older_than_days: float
    removed: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_KINDS, 0))
    freed_bytes: int = 0
    """A dry run counts files alone."""
    kept: Counter[str] = field(default_factory=Counter)
    """How many calls were old enough but were kept, for each reason."""
