"""Find the drafts in the store."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from nbgate.changes.drafts import draft
from nbgate.changes.drafts.net_change import net_change
from nbgate.changes.entries import Form
from nbgate.changes.store import layout
from nbgate.core.draft import DraftInfo, DraftOwner


@dataclass(frozen=True)
class StoredDraft:
    """A draft's folder. Another gate may change or remove it, so methods raise `OSError`."""

    home: Path
    owner: DraftOwner
    updated_at: float
    is_parked: bool
    """False while a gate has it open, and after that gate has died."""

    @property
    def review(self) -> str | None:
        """The key of its latest review, if it has had one."""
        try:
            return (self.home / draft.REVIEW).read_text("ascii", "replace")
        except OSError:
            return None

    def info(self) -> DraftInfo:
        steps, owner = draft.read_steps(self.home), self.owner
        nodes = (
            e.after or e.before for e in net_change(s.entries for s in steps) if not e.moved_to
        )
        return DraftInfo(
            run_id=owner.run_id,
            name=owner.name,
            workspace=owner.workspace,
            notebook=owner.caller.notebook,
            steps=draft.count_calls(steps, self.home),
            files=sum(node is not None and node.form is not Form.FOLDER for node in nodes),
            open=not self.is_parked,
            updated_at=datetime.fromtimestamp(self.updated_at, UTC),
        )


def drafts_in(stores: Iterable[Path]) -> list[StoredDraft]:
    """Newest first. One that the store has dropped, as an unapplied change, is left out."""
    return sorted(_found(stores), key=lambda each: -each.updated_at)


def stored_step(store: Path, key: str) -> draft.Step | None:
    """The step that a call added to one of a workspace's drafts, if it added one."""
    for stored in drafts_in([store]):
        with suppress(OSError):
            steps = () if stored.owner.is_direct else draft.read_steps(stored.home)
            if step := next((s for s in steps if s.key == key and not s.was_left_out), None):
                return step
    return None


def _found(stores: Iterable[Path]) -> Iterator[StoredDraft]:
    for store in stores:
        names = []
        with suppress(OSError):
            names = [name for name in os.listdir(store) if name.startswith(draft.PREFIX)]
        for home in (store / name for name in names):
            with suppress(OSError, ValueError):
                is_parked = not (home / layout.RUNNING).exists()
                dated = home / (layout.UNAPPLIED if is_parked else draft.STEPS)
                yield StoredDraft(home, draft.read_owner(home), dated.stat().st_mtime, is_parked)
