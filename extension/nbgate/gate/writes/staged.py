"""What follows a program's end: judge its staged changes, ask about them, and apply them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from nbgate.changes.entries import Conflict
from nbgate.changes.folder_moves import per_file
from nbgate.core import progress
from nbgate.core.cancellation import Cancellation
from nbgate.core.confirmation import Answer, Question, QuestionKind
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.messages import IN_PART
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.approval.diff_task import RESULT_SECONDS
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.writes.change_policy import DATE_DENIED, MAX_FINDINGS, ChangePolicy
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.gate.writes.chosen_files import approved_entries
from nbgate.gate.writes.losses import Losses
from nbgate.gate.writes.paused import PausedWrites
from nbgate.tools.base import Outcome, Preview
from nbgate.tools.change_actions import changes_of

MANY_FILES = 500

_STOPPED = (ErrorCode.TIMEOUT, ErrorCode.CANCELLED)
IRREVERSIBLE = "This cannot be undone: there is no room to keep the earlier contents."


class StagedWrites:
    """Decides the fate of one attempt's changes, once its tool has returned."""

    def __init__(
        self,
        state: CallState,
        approvals: ApprovalRequests,
        change_policy: ChangePolicy,
        report: ChangeReport,
        until: Cancellation,
    ) -> None:
        self._state, self._approvals = state, approvals
        self._change_policy, self._report = change_policy, report
        self._change_set = change_policy.evaluation.context.change_set
        self._losses = Losses(change_policy.evaluation.context, until)
        self._policy = change_policy.evaluation.context.policy
        """The policy that last judged the changes."""

    def gather(self, paused: PausedWrites | None) -> None:
        """Collect what the program wrote directly, and revert temporary files and denied writes."""
        change_set = self._change_set
        if paused is not None:
            paused.finish()
        with progress.step("finding what it wrote"):
            change_set.close_writing()
        if paused is None:
            return
        is_denied = paused.refusal is not None and paused.refusal[1].decider is Decider.POLICY
        back = [
            entry
            for entry in change_set.written
            if (entry.path in paused.provisional and not entry.obstacle)
            or (is_denied and not paused.places.is_direct(entry.path))
        ]
        with suppress(Conflict, OSError), progress.step("taking back its writes"):
            change_set.withdraw(back)

    def take_back(self) -> bool:
        """Undo all that the attempt did to files, so that the call can run afresh."""
        change_set = self._change_set
        with suppress(Conflict, OSError):
            change_set.withdraw(change_set.written)
        if change_set.written:
            return False
        self._report.close()
        change_set.discard()
        change_set.close()
        return True

    def settle(self, outcome: Outcome, paused: PausedWrites | None) -> CallOutcome:
        """Authorize and apply the staged changes, and return how the call ends."""
        if paused is not None and paused.refusal is not None:
            what, why = paused.refusal
            plan = self._change_policy.evaluation.plan
            after = plan.aftermath if plan and not self._change_set.staged else ""
            lead = f"It was not allowed to {what}, nor to write any other new path."
            end = _instead(outcome, why, f"{after} {lead}")
            return outcomes.with_details(end, write_refused=not self._change_set.staged)
        policy = self._change_policy.evaluation.context.policy
        try:
            self._drop_mtime_changes(is_stopped=outcome.error in _STOPPED)
            if not self._change_set.staged or outcome.error in _STOPPED:
                return outcomes.of_outcome(outcome)
            asks_nothing = all(entry.is_mtime_only for entry in self._change_set.staged)
            refused = None if asks_nothing else authorize(self._judge, partial(self._ask, outcome))
            if refused is None:
                self._apply()
        except Conflict as conflict:
            refused = outcomes.in_conflict(conflict, policy)
        except GateError as error:
            refused = outcomes.failed(error)
        except OSError as error:
            refused = outcomes.not_written(error, policy)
        if refused is not None:
            return _instead(outcome, refused)
        if not self._change_set.left_out:
            return outcomes.of_outcome(outcome)
        outcome = replace(outcome, text="\n".join(filter(None, (outcome.text, IN_PART))))
        return outcomes.with_details(outcomes.of_outcome(outcome), in_part=True)

    def _apply(self) -> None:
        state = self._state
        had_effects = state.record.effects_started
        # With the diff made first, the staged files themselves can be moved into place.
        is_compared = len(self._change_set.staged) >= MANY_FILES
        if is_compared:
            with progress.step("comparing"):
                self._report.diff_task(self._change_set.chosen).close(RESULT_SECONDS)
        with progress.step("applying"):
            state.reads.with_digests()  # While the files are as the call read them.
            self._change_set.is_guarded = self._policy.folder_renames.is_guarded
            state.start_effects()
            try:
                with progress.interruptible():
                    self._change_set.apply(is_compared=is_compared)
            except progress.Interrupted:
                state.settle_effects(happened=had_effects)
                raise

    def _drop_mtime_changes(self, *, is_stopped: bool) -> None:
        """Drop the mtime-only changes that policy denies, or that are all a stopped call made."""
        change_set = self._change_set
        if not (dates := [entry.path for entry in change_set.staged if entry.is_date]):
            return
        if is_stopped and len(dates) == len(change_set.staged):
            change_set.drop_dates(dates, "the call was stopped")
        elif denied := self._change_policy.denied_dates(dates):
            change_set.drop_dates(denied, DATE_DENIED)

    def _judge(self) -> Verdict:
        change_policy, change_set = self._change_policy, self._change_set
        policy = self._policy = change_policy.policy()
        entries = change_set.chosen
        with progress.step("judging"):
            entries = per_file(entries) if change_policy.needs_every_path else entries
            verdict = change_policy.judge(self._losses.actions(entries, policy), policy)
        change_policy.note(verdict)
        return verdict

    def _ask(self, outcome: Outcome, verdict: Verdict) -> StepResult:
        policy = self._policy
        change_set = self._change_set
        with progress.step("comparing"), progress.interruptible():
            change_set.check(by_stamp=True)  # Do not ask about what can no longer be applied.
            diff_task = self._report.diff_task(change_set.chosen)
        warnings = () if all(map(change_set.can_undo, change_set.chosen)) else (IRREVERSIBLE,)
        changes = changes_of(change_set.chosen, policy, MAX_FINDINGS)
        preview = Preview(changes=changes, notes=(*warnings, *outcome.notes))
        question = self._change_policy.question(
            QuestionKind.CHANGES, verdict, diff_task.diff.headline, preview
        )
        choices = self._state.scrubber.clean(diff_task.choices())
        question = question.model_copy(update={"choices": choices})
        reply = self._change_policy.inputs.ask(question, self._put)
        if isinstance(reply, CallOutcome):
            return reply
        self._change_policy.coverage.take_approval(question, verdict.findings, reply)
        return Next.JUDGE_AGAIN

    def _put(self, question: Question) -> Answer | CallOutcome:
        """Ask about the changes that are chosen so far. An approval may narrow them."""
        change_set = self._change_set
        diff_task = self._report.diff_task(change_set.chosen)
        if change_set.left_out and question.kind is QuestionKind.OUTDATED:
            update = {
                "summary": f"Out of date: {diff_task.diff.headline}",
                "changes": changes_of(change_set.chosen, self._policy, MAX_FINDINGS),
            }
            question = question.model_copy(update=self._state.scrubber.clean(update))
        reply = self._approvals.ask(question, self._policy, diff_task=diff_task)
        if isinstance(reply, Answer) and reply.only is not None:
            if not (entries := approved_entries(change_set.chosen, reply.only, self._policy)):
                message = "None of the chosen paths is among the changes."
                return outcomes.not_done(message, ErrorCode.INVALID_ARGUMENTS)
            change_set.choose(entries)
        return reply


def _instead(outcome: Outcome, refused: CallOutcome, lead: str = "") -> CallOutcome:
    """Reword a refusal for a program that did run, since the usual text says that nothing ran."""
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
