"""What follows a program's end: judge its staged changes, ask about them, and apply them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from nbgate.changes.entries import Conflict
from nbgate.core.confirmation import QuestionKind
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.writes.change_policy import DATE_DENIED, MAX_FINDINGS, ChangePolicy
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.gate.writes.paused import PausedWrites
from nbgate.tools.base import Outcome, Preview
from nbgate.tools.change_actions import actions_of, changes_of

_STOPPED = (ErrorCode.TIMEOUT, ErrorCode.CANCELLED)
_IRREVERSIBLE = "This cannot be undone: there is no room to keep the earlier contents."


class StagedWrites:
    def __init__(
        self, entry: CallState, asker: ApprovalRequests, review: ChangePolicy, telling: ChangeReport
    ) -> None:
        self._entry, self._asker, self._review, self._telling = entry, asker, review, telling
        self._draft = review.case.scene.draft
        self._policy = review.case.scene.policy
        """The policy that last judged the changes."""

    def gather(self, pausing: PausedWrites | None) -> None:
        """Find what the program wrote directly, and take back what must not stay."""
        draft = self._draft
        if pausing is not None:
            pausing.finish()
        draft.close_writing()
        if pausing is None:
            return
        is_denied = pausing.refusal is not None and pausing.refusal[1].decider is Decider.POLICY
        back = [
            entry
            for entry in draft.written
            if entry.path in pausing.provisional
            or (is_denied and not pausing.places.is_direct(entry.path))
        ]
        with suppress(Conflict, OSError):
            draft.withdraw(back)

    def settle(self, outcome: Outcome, pausing: PausedWrites | None) -> CallOutcome:
        if pausing is not None and pausing.refusal is not None:
            what, why = pausing.refusal
            plan = self._review.case.plan
            after = plan.aftermath if plan and not self._draft.staged else ""
            lead = f"It was not let {what}, nor write any other new path."
            return _instead(outcome, why, f"{after} {lead}")
        policy = self._review.case.scene.policy
        try:
            self._drop_dates(is_stopped=outcome.error in _STOPPED)
            if not self._draft.staged or outcome.error in _STOPPED:
                return outcomes.of_outcome(outcome)
            asks_nothing = all(entry.is_quiet for entry in self._draft.staged)
            refused = None if asks_nothing else authorize(self._judge, partial(self._ask, outcome))
            if refused is None:
                self._entry.start_effects()
                self._draft.apply()
        except Conflict as conflict:
            refused = outcomes.in_conflict(conflict, policy)
        except GateError as error:
            refused = outcomes.failed(error)
        except OSError as error:
            refused = outcomes.not_written(error, policy)
        return outcomes.of_outcome(outcome) if refused is None else _instead(outcome, refused)

    def _drop_dates(self, *, is_stopped: bool) -> None:
        """A new date is applied with no card, but not against a deny rule."""
        draft = self._draft
        if not (dates := [entry.path for entry in draft.staged if entry.is_date]):
            return
        if is_stopped and len(dates) == len(draft.staged):
            draft.drop_dates(dates, "the call was stopped")
        elif denied := self._review.denied_dates(dates):
            draft.drop_dates(denied, DATE_DENIED)

    def _judge(self) -> Verdict:
        review, draft = self._review, self._draft
        policy = self._policy = review.policy()
        verdict = review.judge(actions_of(draft.staged, draft, policy), policy)
        review.note(verdict)
        return verdict

    def _ask(self, outcome: Outcome, verdict: Verdict) -> StepResult:
        policy = self._policy
        self._draft.check()  # Do not ask about changes that can no longer be applied.
        draft, showing = self._draft, self._telling.showing(self._draft.staged)
        warnings = () if all(map(draft.can_undo, draft.staged)) else (_IRREVERSIBLE,)
        changes = changes_of(draft.staged, policy)[:MAX_FINDINGS]
        preview = Preview(changes=changes, notes=(*warnings, *outcome.notes))
        question = self._review.question(
            QuestionKind.CHANGES, verdict, showing.diff.headline, preview
        )
        reply = self._asker.ask(question, policy, showing=showing)
        if isinstance(reply, CallOutcome):
            return reply
        self._review.leave.take_approval(question, verdict.findings, reply)
        return Next.JUDGE_AGAIN


def _instead(outcome: Outcome, refused: CallOutcome, lead: str = "") -> CallOutcome:
    """The program did run, so the usual words for a refusal would mislead."""
    reason = refused.reason or refused.outcome.text
    if refused.decider is Decider.USER:
        given = "" if reason == outcomes.NO_REASON else f" Their reason: {reason}"
        why = f"The user said no. Do not repeat it as it is.{given}"
    elif refused.decider is Decider.REVIEWER:
        why = outcomes.reviewers_no(reason)
    elif refused.decider is Decider.POLICY:
        why = f"Denied by policy. {reason} Do not try to get around this."
    else:
        why = reason
    text = "\n".join(filter(None, (outcome.text, f"{lead} {why}".strip())))
    return replace(
        refused, outcome=replace(outcome, text=text, error=refused.outcome.error, value=None)
    )
