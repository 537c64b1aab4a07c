"""Decide whether a call is replayed, asked about or run, at each point of the pipeline."""

from dataclasses import replace

from nbgate.core.confirmation import Answer, Question
from nbgate.core.enums import Decider, Effect, Risk
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.result import Result
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes, read_messages
from nbgate.gate.call.call_state import CallState, Recorder
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.replay import replay_outcomes
from nbgate.gate.replay.kept_values import KeptValues
from nbgate.gate.replay.matching import ReplayMatch, ReplayMatcher
from nbgate.gate.replay.rewind import Rewinder, RewindPlan
from nbgate.gate.runs.history import Slot
from nbgate.tools.base import Plan

_LASTING = (
    "What it did then, other than to files that nbgate tracked, cannot be taken back. "
    "Running it again may do that twice."
)


class ReplayStage:
    """Matches one call against its named run's history. Without a history it does nothing."""

    def __init__(
        self,
        recorder: Recorder,
        job: Job,
        state: CallState,
        slot: Slot,
        approvals: ApprovalRequests,
        values: KeptValues,
    ):
        self._values = values
        self._job, self._state, self._approvals = job, state, approvals
        self._history = job.run.history
        confirmations, history = recorder.journal.confirmations, self._history
        self._is_from_model = is_from_model = job.request.from_model or bool(job.request.agent)
        self._matcher = history and ReplayMatcher(
            confirmations, job.run, history, state, slot, values, is_from_model=is_from_model
        )
        self._rewinder = Rewinder(recorder, job, state, history) if history else None
        self._rewind = RewindPlan()
        """What the open question has said that an approval takes back."""
        self._once_allowed: ReplayMatch | None = None
        """A read to replay if policy, which has changed since, still allows it."""
        self._same: ReplayMatch | None = None
        """The same call in an earlier pass."""
        self._reworded: ReplayMatch | None = None
        """Failing that, an earlier call of the same tool that this one may repeat."""
        self._is_probed = False
        self._waiting: Record | None = None
        """The same call in an earlier pass, if its changes were never answered."""

    def begin(self) -> StepResult:
        """End the call with an earlier result, if nothing need be asked or run."""
        if not self._matcher:
            return Next.PROCEED
        match = self._same = self._matcher.match(self._job.request.handover)
        if match and not match.doubt:
            is_same_policy = match.record.policy_version == self._state.record.policy_version
            if is_same_policy or not match.overtaken:
                return outcomes.replayed(match.record)
            self._once_allowed, self._same = match, None
        elif match and match.is_forgotten and self._rewinds_unasked(match):
            match = self._same = None
        self._approvals.earlier = self._matcher.answers()
        if match is None:
            self._waiting = self._matcher.left_waiting()
            self._reworded = self._matcher.reworded()
            self._state.forced_ask_reason = self._reworded.doubt if self._reworded else None
        return Next.PROCEED

    def _rewinds_unasked(self, match: ReplayMatch) -> bool:
        """Take back a forgotten call's changes. A card must warn of any that cannot be."""
        assert self._rewinder is not None
        assert match.past is not None
        plan = self._rewinder.plan(match.past)
        return not plan.stuck and self._rewinder.carry_out(plan)

    def has_effect(self, evaluation: Evaluation) -> bool:
        """Whether the call is known, before it runs, to have an effect that must not recur."""
        effect = evaluation.context.policy.spec(evaluation.context.spec).effect
        plan = evaluation.plan
        is_open = plan is not None and plan.tracked and evaluation.context.spec.traits.runs_code
        only_reads = plan is not None and plan.tracked and evaluation.verdict.risk is Risk.L0
        return effect is Effect.NON_IDEMPOTENT and not (is_open or only_reads)

    def probe(self, evaluation: Evaluation) -> StepResult:
        """If the earlier call was interrupted, ask its tool once whether it took effect."""
        match = self._same
        if match and match.cut_off and not self._is_probed:
            self._is_probed = True
            took_effect = replay_outcomes.probe(match, evaluation, self._job)
            if took_effect:
                return self._taken_as_done(match, evaluation, assumed=False)
            if took_effect is False:
                self._same = None
        return Next.PROCEED

    def question(self, evaluation: Evaluation) -> Question | None:
        """The choice between running the call and reusing the earlier one, if there is one."""
        match, state = self._same, self._state
        if match is None:
            if self._reworded and state.forced_ask_reason and self.has_effect(evaluation):
                return replay_outcomes.question(self._reworded, evaluation, state)
            return None
        assert self._history is not None
        assert self._rewinder is not None
        assert match.past is not None
        record = match.record
        self._rewind = self._rewinder.plan(match.past)
        warnings = self._rewinder.warnings(self._rewind, match.past)
        is_lasting = record.connected or not self._history.made(record.key)
        is_repeat = record.effects_started and match.past.place.effect is Effect.NON_IDEMPOTENT
        if is_lasting and is_repeat and not match.cut_off:
            warnings.append(_LASTING)
        with_preview = not self._has_no_diff_yet(evaluation)
        return replay_outcomes.question(
            match, evaluation, state, warnings, with_preview=with_preview
        )

    def _has_no_diff_yet(self, evaluation: Evaluation) -> bool:
        """Whether an edit's diff is known only once the earlier edit has been taken back."""
        return bool(self._rewind.steps) and evaluation.context.spec.traits.edits_file

    def take_answer(
        self, evaluation: Evaluation, reply: Answer | CallOutcome
    ) -> Answer | CallOutcome | None:
        """Act on the answer to `question`. None means that the call must be judged anew."""
        match = self._same or self._reworded
        assert match is not None
        assert self._history is not None
        if isinstance(reply, CallOutcome):
            is_dropped = reply.status is Status.CANCELLED or reply.is_suspended
            is_open = match.cut_off and match is self._same and not is_dropped
            return replay_outcomes.still_unknown(match, reply) if is_open else reply
        if reply.reuse:
            self._history.matched.add(match.slot)
            if match.cut_off:
                return self._taken_as_done(match, evaluation, assumed=True)
            return outcomes.replayed(match.record)
        assert self._rewinder is not None
        if not self._rewinder.carry_out(self._rewind):
            return None  # The card is no longer true, so it is shown again.
        self._same = None
        if self._has_no_diff_yet(evaluation) and reply.arguments is None:
            evaluation.context.change_set.discard()
            return None
        return reply

    def once_allowed(self) -> CallOutcome | None:
        """The replay of a read that was waiting for policy's verdict, if this is one."""
        if (match := self._once_allowed) is None:
            return None
        self._same = match
        return outcomes.replayed(match.record)

    def plan(self, evaluation: Evaluation, plan: Plan) -> Plan:
        """Swap in an earlier pass's unanswered changes, if they still apply."""
        record, self._waiting = self._waiting, None
        if record is None or evaluation.context.handover.outputs:
            return plan
        picked = replay_outcomes.ResumedPlan(plan, evaluation.context, record, self._values)
        return picked if picked.is_possible() else plan

    def replay(self) -> Result:
        """End the call with the result, variables and value of the call that it has matched."""
        match = self._same or self._reworded
        assert match is not None
        remark = ""
        if self._is_from_model and (note := self.replay_note()):
            remark = f"[{note} Repeat the call to see the files as they are now.]"
        return replay_outcomes.replay(match, self._state, self._values, remark)

    def replay_note(self) -> str:
        """Why a call that only read was replayed."""
        if not (self._same and self._same.overtaken):
            return ""
        names = read_messages.names(self._same.overtaken, self._state.policy())
        return self._state.scrubber.text(
            f"This is what it found before this run's later steps changed {names}."
        )

    def shows_own_past(self) -> bool:
        """Whether a script's read is replayed, and only its own run has changed the file since."""
        match = self._same
        return bool(match and match.overtaken and not (match.doubt or self._is_from_model))

    def release_replaced(self) -> None:
        """Give up the snapshot of the call that this one, having succeeded, now stands for."""
        record = self._state.record
        if self._history and record.result and record.result.ok:
            past = self._history.standing.get((record.request_digest, self._state.place.occurrence))
            if past and (record.traits.keeps_variables or record.result.details.has_value):
                self._values.release(past.key)

    def settle_rewind(self, end: CallOutcome, evaluation: Evaluation | None) -> str:
        """Restore what was taken back if the call came to nothing. Returns a remark for a model."""
        if not self._rewinder:
            return ""
        has_changes = evaluation is not None and bool(evaluation.context.change_set.seen_by_run)
        if end.status is not Status.OK and not has_changes:
            self._rewinder.put_back()
        return self._state.scrubber.text(self._rewinder.note) if self._is_from_model else ""

    def notes(self) -> list[str]:
        """For the person: what was taken back, and what the call saw of later steps' work."""
        if not (self._history and self._rewinder):
            return []
        notes = [self._rewinder.note] if self._rewinder.note else []
        if paths := self._history.read_too_early(self._state.record.key):
            names = read_messages.names(paths, self._state.policy())
            notes.append(f"It read {names} as this run's later steps left it.")
        return self._state.scrubber.clean(notes)

    def take_replayed(self) -> None:
        match = self._same or self._reworded
        assert match is not None
        assert self._history is not None
        self._history.take_replayed(match.slot, match.record)

    def conclude(self) -> None:
        """If nobody answered the replay question, have it asked on the model's next try too."""
        history, match = self._history, self._same
        if not (history and match) or self._state.place.recovered:
            return
        if match.past and match.overtaken:
            history.leave_unread(match.past, match.record.summary, match.basis)
        else:
            history.leave_unsettled(match.slot)

    def _taken_as_done(
        self, match: ReplayMatch, evaluation: Evaluation, *, assumed: bool
    ) -> CallOutcome:
        """End the call as a stand-in for the earlier one, which was interrupted."""
        evaluation.context.change_set.discard()
        self._state.take_as_done()
        end = replay_outcomes.taken_as_done(match, self._values, assumed=assumed)
        if assumed:
            return end
        return replace(end, decider=Decider.POLICY, reason="It had taken effect already.")
