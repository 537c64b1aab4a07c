"""Work out which staged changes lose nothing, if a rule or a grant depends on that."""

from collections.abc import Sequence

from nbgate import diffs
from nbgate.changes.entries import Entry
from nbgate.core import progress
from nbgate.core.action import Action, ActionKind, Loss
from nbgate.core.cancellation import Cancellation
from nbgate.diffs.additions import only_adding
from nbgate.gate.approval.diff_task import SUMMARY_SECONDS
from nbgate.policy import Policy
from nbgate.tools.base import Plan, PlanContext
from nbgate.tools.change_actions import actions_of, losing


class Losses:
    """Compares a call's staged files once, however often its changes are judged."""

    def __init__(self, context: PlanContext, until: Cancellation) -> None:
        self._context, self._until = context, until
        self._known: tuple[list[Entry], set[str]] | None = None

    def actions(self, entries: Sequence[Entry], policy: Policy) -> list[Action]:
        """As `actions_of`, which by itself knows only that a new file loses nothing."""
        actions = actions_of(entries, self._context.change_set, policy)
        if not policy.depends_on_loss(self._context.call):
            return actions
        if self._known is None or self._known[0] != entries:
            self._known = list(entries), self._only_adding(entries)
        lossless = self._known[1]
        return [losing(a, Loss.NONE) if a.subject in lossless and a.certain else a for a in actions]

    def of_file_tool(self, plan: Plan) -> list[Action]:
        """The actions of a plan that gives one file a new content, which this stages."""
        context = self._context
        *others, write = plan.actions
        if not plan.stage():
            return [*others, losing(write, Loss.JUDGED_LATER)]  # It is bound to fail.
        staged = self.actions(context.change_set.staged, context.policy)
        is_hidden = context.policy.hiding(context.call, context.spec, [])(write.subject)
        # Even that the content is the same would tell of a file that may not be read.
        unchanged = Loss.POSSIBLE if is_hidden else Loss.NONE
        own = (a.loss for a in staged if a.kind is ActionKind.WRITE and a.subject == write.subject)
        return [*others, losing(write, next(own, unchanged))]

    def _only_adding(self, entries: Sequence[Entry]) -> set[str]:
        with progress.step("comparing"):
            files = diffs.files_of(entries, self._context, [])
            return only_adding(files, self._context, self._until, SUMMARY_SECONDS)
