"""The review of a draft that has left the real files alone: apply what is approved."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.drafts.draft import Draft
from nbgate.changes.drafts.net_change import net_change
from nbgate.changes.drafts.rebase import INCOMPLETE, rebased
from nbgate.changes.entries import CHANGED, Conflict, Entry
from nbgate.core import progress
from nbgate.gate.drafts.proposal import Caveats
from nbgate.gate.writes.chosen_files import bound_in
from nbgate.policy import Policy
from nbgate.tools.change_actions import name_of
from nbgate.tools.formatting import short

_LEFT_OUT = "You left this out when the run was last reviewed."
_ALSO_CHANGED = (
    "It was also changed outside the draft meanwhile, and applying it would overwrite that."
)


class PrivateProposal:
    """A `Proposal`. What is not approved stays in the change set, for a later `apply`."""

    def __init__(
        self, draft: Draft, change_set: ChangeSet, policy: Policy, start_effects: Callable[[], None]
    ) -> None:
        self._draft, self._change_set, self._policy = draft, change_set, policy
        self._start_effects = start_effects
        self._count = 0

    def stage(self, count: int) -> Caveats:
        draft, change_set, self._count = self._draft, self._change_set, count
        change_set.discard()
        net = self._borrowed(draft.net(count))
        found = rebased(net, change_set.contents, bound_in(net, self._policy))
        change_set.add(found.entries)
        steps = draft.steps[:count]
        left_out = {e.path for step in steps if step.was_left_out for e in step.entries}
        left_out -= {e.path for step in steps if not step.was_left_out for e in step.entries}
        conflicts = {
            path: self._explained(each, is_changed=path in found.changed)
            for path, each in found.conflicts.items()
        }
        return Caveats(dict.fromkeys(left_out, _LEFT_OUT) | conflicts)

    def accept(self, entries: Sequence[Entry]) -> None:
        change_set = self._change_set
        if change_set.staged:
            change_set.choose(entries)
        if entries:
            change_set.check()
            self._start_effects()
            change_set.apply()
        if self._count < len(self._draft.steps):
            with suppress(OSError), progress.interruptible(False):
                self._keep_later_steps()

    def _keep_later_steps(self) -> None:
        draft, change_set = self._draft, self._change_set
        left_out = {entry.path for entry in change_set.staged}
        later = net_change(step.entries for step in draft.steps[self._count :])
        kept = [entry for entry in draft.net() if entry.path in left_out]
        kept += [entry for entry in later if entry.path not in left_out]
        change_set.add(self._borrowed(kept))
        if change_set.staged:
            change_set.choose(())

    def _borrowed(self, entries: list[Entry]) -> list[Entry]:
        for entry in entries:
            self._change_set.contents.borrow(self._draft.contents, entry.after)
        return entries

    def _explained(self, conflict: Conflict, *, is_changed: bool) -> str:
        name = short(name_of(conflict.path, self._policy))
        if conflict.why != CHANGED:
            also = f" {_ALSO_CHANGED}" if is_changed and conflict.why != INCOMPLETE else ""
            return f"This cannot be applied now: {name} {conflict.why}.{also}"
        return (
            f"{name} was changed outside the draft meanwhile. This diff is against that version, "
            "which you overwrite if you tick it."
        )
