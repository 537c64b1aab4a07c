"""The review of a run that had to write the real files: take back what is not approved."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.drafts.draft import Draft
from nbgate.changes.entries import CHANGED, Conflict, Entry
from nbgate.changes.partial_undo import UndoScope
from nbgate.changes.reversal import Made, reversal
from nbgate.gate.call.intent import Intent, paths_of
from nbgate.gate.drafts.proposal import Caveats
from nbgate.gate.writes.chosen_files import bound_in
from nbgate.policy import Policy
from nbgate.tools.change_actions import name_of
from nbgate.tools.formatting import short

_MAX_WARNINGS = 10
_NO_ROOM = "cannot be taken back, as there is no room to keep its present content"


class DirectProposal:
    """A `Proposal` for where programs are paused. It stages the changes only to show them."""

    def __init__(
        self, draft: Draft, change_set: ChangeSet, policy: Policy, start_effects: Callable[[], None]
    ) -> None:
        self._draft, self._change_set, self._policy = draft, change_set, policy
        self._start_effects = start_effects
        self._done: list[Made] = []

    def stage(self, count: int) -> Caveats:
        change_set = self._change_set
        change_set.discard()
        scope = self._scope(self._made())
        scope.skip_conflicts(change_set, self._policy.folders)
        self._done = scope.done
        # Staging the undo copies the files as they are now, which the diff needs.
        change_set.add(self._undo(scope))
        change_set.replace_staged([_shown(entry) for entry in change_set.staged])
        warnings = list(map(self._explained, scope.skipped[:_MAX_WARNINGS]))
        if (more := len(scope.skipped) - _MAX_WARNINGS) > 0:
            warnings.append(f"{more:,} more cannot be taken back either.")
        return Caveats(warnings=warnings)

    def accept(self, entries: Sequence[Entry]) -> None:
        change_set, scope = self._change_set, self._scope(self._done)
        unwanted = {entry.path for entry in change_set.staged} - {entry.path for entry in entries}
        change_set.discard()
        scope.narrow(unwanted)
        change_set.add(self._undo(scope))
        if lost := next((e for e in change_set.staged if not change_set.can_undo(e)), None):
            raise Conflict(lost.path, _NO_ROOM)
        if change_set.staged:
            calls = zip(self._draft.steps, scope.done, strict=True)
            undone = {step.key: call.made for step, call in calls if call.made}
            Intent(paths_of(undone)).note(change_set)
            self._start_effects()
            change_set.apply()
            change_set.mark_as_undoing(undone)

    def _made(self) -> list[Made]:
        """What each step changed. What a later step undid counts too, as that starts from it."""
        found: list[Made] = []
        undone: dict[str, set[str]] = defaultdict(set)
        for step in reversed(self._draft.steps):
            call = self._change_set.store.change_set(step.key).load()
            paths = undone[step.key] | {entry.path for entry in call.in_effect()}
            made = [e for e in call.made if e.path in paths and self._draft.covers(e.path)]
            found.append(Made(call.contents, made))
            for key in call.undoes:
                undone[key].update(entry.path for entry in made)
        return found[::-1]

    def _scope(self, done: Sequence[Made]) -> UndoScope:
        return UndoScope(done, [g for call in done for g in bound_in(call.made, self._policy)])

    def _undo(self, scope: UndoScope) -> list[Entry]:
        return fitted(reversal(scope.done, self._change_set, self._policy.folders), skip_done=True)

    def _explained(self, conflict: Conflict) -> str:
        why = "has changed since the task wrote it" if conflict.why == CHANGED else conflict.why
        name = short(name_of(conflict.path, self._policy))
        return f"{name} stays as it is, and is not shown: it {why}."


def _shown(undoing: Entry) -> Entry:
    """The change that an undo's entry takes back."""
    is_link = undoing.origin and undoing.after and undoing.after.digest and undoing.after.links > 1
    return (replace(undoing, origin="") if is_link else undoing).inverse()
