"""The input of an export."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.changes.change_store import ChangeStore
from nbgate.core.record import Record
from nbgate.core.run import RunSettings


@dataclass(frozen=True)
class RecordedRun:
    """What the journal and the change store hold of one run in one workspace."""

    settings: RunSettings
    passes: Sequence[Sequence[Record]]
    """Its calls in step order, for each time that the run was entered, oldest first."""
    commands: Sequence[Record]
    """The workspace's reviews, undos and applies since the run's first call."""
    changes: ChangeStore
