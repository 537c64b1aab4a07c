"""Describe a change set in its files' own terms."""

from nbgate.diffs.changed import Changed
from nbgate.diffs.contents import files_of
from nbgate.diffs.outline import outline
from nbgate.diffs.summaries import complete

__all__ = ["Changed", "complete", "files_of", "outline"]
