"""Describe a change set in its files' own terms."""

from nbgate.tools.diffs.changed import Changed
from nbgate.tools.diffs.outline import outline
from nbgate.tools.diffs.summaries import complete

__all__ = ["Changed", "complete", "outline"]
