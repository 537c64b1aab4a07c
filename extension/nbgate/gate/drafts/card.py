"""Build the question that a draft's review asks, each time that it must be asked."""

from collections.abc import Sequence

from nbgate.changes.entries import Entry
from nbgate.core.confirmation import Question, QuestionKind
from nbgate.core.draft import REVIEW, DraftCard, DraftOwner
from nbgate.core.enums import Decision, Risk
from nbgate.core.verdict import Verdict
from nbgate.diffs.choices import FileMark
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.call.call_state import CallState
from nbgate.gate.drafts import messages
from nbgate.gate.drafts.proposal import Caveats
from nbgate.gate.drafts.steps import DraftSteps
from nbgate.gate.writes.change_policy import MAX_FINDINGS
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.gate.writes.staged import IRREVERSIBLE
from nbgate.policy import Policy
from nbgate.tools.change_actions import changes_of

_MAX_INPUTS = 10


class ReviewCard:
    """Remembers, from one card to the next, which step is shown and what the person unticked."""

    def __init__(
        self, owner: DraftOwner, steps: DraftSteps, state: CallState, report: ChangeReport
    ) -> None:
        self._owner, self._steps, self._state, self._report = owner, steps, state, report
        self.shown = len(steps.keys)
        """How many of the steps the card includes."""
        self.is_needed = False
        """Whether a person must answer now, whatever policy allows."""
        self._left_out: set[str] = set()
        self._inputs: list[str] = []
        self._problem = ""

    def question(
        self, caveats: Caveats, verdict: Verdict, policy: Policy
    ) -> tuple[Question, DiffTask]:
        assert self._report.evaluation is not None
        change_set, owner = self._report.evaluation.context.change_set, self._owner
        diff_task, steps = self._report.diff_task(change_set.staged), self._steps.for_card()
        problem, self._problem, self.is_needed = self._problem, "", True
        self._inputs = self._changed_inputs(policy)
        warnings = [problem, *caveats.warnings, *self._inputs[:_MAX_INPUTS]]
        if self._inputs:
            warnings[-1] += f" {messages.OUT_OF_DATE}"
        if missing := self._steps.not_repeated():
            warnings.append(messages.not_repeated(missing, self._steps.corrections_before(missing)))
        if not (owner.is_direct or all(map(change_set.can_undo, change_set.staged))):
            warnings.append(IRREVERSIBLE)
        number = self._steps.number_at(self.shown)
        question = Question(
            kind=QuestionKind.DRAFT,
            tool=REVIEW,
            arguments={},
            summary=f"{self._state.record.summary}. {diff_task.diff.headline}",
            risk_level=max(verdict.risk, Risk.L1),
            reason=messages.why(owner, len(steps), number),
            changes=changes_of(change_set.staged, policy)[:MAX_FINDINGS],
            choices=diff_task.choices(self._marks(caveats, verdict)),
            warnings=tuple(filter(None, warnings)),
            draft=DraftCard(
                steps=steps, shown=number, is_direct=owner.is_direct, run_id=owner.run_id
            ),
            workspace=owner.workspace,
            notebook=owner.caller.notebook,
            agent=self._steps.last.agent,
        )
        return self._state.scrubber.clean(question), diff_task

    def show_step(self, number: int) -> None:
        self.shown = self._steps.count_through(number)

    def keep_choice(self, offered: Sequence[Entry], chosen: Sequence[Entry]) -> None:
        self._left_out = {entry.path for entry in offered} - {entry.path for entry in chosen}

    def ask_again(self, why: str) -> None:
        """`why` ends a sentence that says why the answer was not carried out."""
        self._problem = messages.ASKED_AGAIN.format(why) if self.is_needed else ""
        self.is_needed = True

    def has_new_inputs(self, policy: Policy) -> bool:
        """Whether a file that a step read has changed, and the last card did not say so."""
        return not set(self._changed_inputs(policy)) <= set(self._inputs)

    def _changed_inputs(self, policy: Policy) -> list[str]:
        return [] if self._owner.is_direct else list(self._steps.changed_inputs(self.shown, policy))

    def _marks(self, caveats: Caveats, verdict: Verdict) -> dict[str, FileMark]:
        denials = (each for each in verdict.findings if each.decision is Decision.DENY)
        denied = {} if self._owner.is_direct else {f.action.subject: f.reason for f in denials}
        warnings = caveats.unticked | denied
        return {
            path: FileMark(
                warnings.get(path, ""),
                tuple(dict.fromkeys(f"step {self._steps.number_at(n)}" for n in positions)),
                ticked=path not in warnings and path not in self._left_out,
            )
            for path, positions in self._steps.touching(self.shown).items()
        }
