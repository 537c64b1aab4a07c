"""Decide whether a call is replayed, asked about or run, at each point of the pipeline."""

from dataclasses import replace

from nbgate.core.confirmation import Answer, Question
from nbgate.core.enums import Decider, Effect, Risk
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.result import Result
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes, read_messages
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.replay import replay_outcomes
from nbgate.gate.replay.kept_values import KeptValues
from nbgate.gate.replay.matching import Replayer, ReplayMatch
from nbgate.gate.runs.history import Slot
from nbgate.journal.confirmations import ConfirmationStore
from nbgate.tools.base import Plan


class ReplayStage:
    """Matches one call against its named run's history. Without a history it does nothing."""

    def __init__(
        self,
        confirmations: ConfirmationStore,
        job: Job,
        state: CallState,
        slot: Slot,
        approvals: ApprovalRequests,
        values: KeptValues,
    ):
        self._values = values
        self._job, self._state, self._approvals, self._history = (
            job,
            state,
            approvals,
            job.run.history,
        )
        self._replayer = self._history and Replayer(
            confirmations, job.run, self._history, state, slot, values
        )
        self._doubted: ReplayMatch | None = None
        self._reworded: ReplayMatch | None = None
        self._is_probed = False
        self._waiting: Record | None = None

    def begin(self) -> StepResult:
        """End the call with an earlier result, if nothing need be asked or run."""
        if not self._replayer:
            return Next.PROCEED
        self._doubted = self._replayer.match(self._job.request.handover)
        if self._doubted and not self._doubted.doubt:
            return outcomes.replayed(self._doubted.record)
        self._approvals.earlier = self._replayer.answers()
        if self._doubted is None:
            self._waiting = self._replayer.left_waiting()
            self._reworded = self._replayer.reworded()
            self._state.forced_ask_reason = self._reworded.doubt if self._reworded else None
        return Next.PROCEED

    def has_effect(self, evaluation: Evaluation) -> bool:
        """Whether the call is known, before it runs, to have an effect that must not recur."""
        effect, plan = (
            evaluation.context.policy.spec(evaluation.context.spec).effect,
            evaluation.plan,
        )
        is_open = plan is not None and plan.tracked and evaluation.context.spec.traits.runs_code
        is_idle = plan is not None and plan.tracked and evaluation.verdict.risk is Risk.L0
        return effect is Effect.NON_IDEMPOTENT and not (is_open or is_idle)

    def probe(self, evaluation: Evaluation) -> StepResult:
        """If the earlier call was interrupted, ask its tool once whether it took effect."""
        match = self._doubted
        if match and match.cut_off and not self._is_probed:
            self._is_probed = True
            took_effect = replay_outcomes.probe(match, evaluation, self._job)
            if took_effect:
                return self._taken_as_done(match, evaluation, assumed=False)
            if took_effect is False:
                self._doubted = None
        return Next.PROCEED

    def question(self, evaluation: Evaluation) -> Question | None:
        """The choice between running the call and reusing the earlier one, if there is one."""
        match = self._doubted
        if (
            match is None
            and self._reworded
            and self._state.forced_ask_reason
            and self.has_effect(evaluation)
        ):
            return replay_outcomes.question(self._reworded, evaluation, self._state, reworded=True)
        return (
            replay_outcomes.question(match, evaluation, self._state, reworded=False)
            if match
            else None
        )

    def take_answer(
        self, evaluation: Evaluation, reply: Answer | CallOutcome
    ) -> Answer | CallOutcome:
        """Act on the answer to `question`."""
        match = self._doubted or self._reworded
        assert match is not None
        assert self._history is not None
        if isinstance(reply, CallOutcome):
            is_dropped = reply.status is Status.CANCELLED or reply.is_suspended
            is_open = match.cut_off and match is self._doubted and not is_dropped
            return replay_outcomes.still_unknown(match, reply) if is_open else reply
        if reply.reuse:
            self._history.matched.add(match.slot)
            if match.cut_off:
                return self._taken_as_done(match, evaluation, assumed=True)
            return outcomes.replayed(match.record)
        self._doubted = None
        return reply

    def plan(self, evaluation: Evaluation, plan: Plan) -> Plan:
        """Swap in an earlier pass's unanswered changes, if they still apply."""
        record, self._waiting = self._waiting, None
        if record is None or evaluation.context.handover.outputs:
            return plan
        picked = replay_outcomes.ResumedPlan(plan, evaluation.context, record, self._values)
        return picked if picked.is_possible() else plan

    def replay(self, earlier: Record) -> Result:
        """End the call with the result, variables and value of `earlier`."""
        match = self._doubted or self._reworded
        assert match is not None
        is_doubted = bool(match.doubt)
        return replay_outcomes.replay(earlier, self._state, self._values, is_doubted=is_doubted)

    def release_replaced(self) -> None:
        """Give up the snapshot of the call that this one, having succeeded, now stands for."""
        record = self._state.record
        if self._history and record.result and record.result.ok:
            line = self._history.standing.get((record.request_digest, self._state.place.occurrence))
            if line and (record.traits.keeps_variables or record.result.details.has_value):
                self._values.release(line.key)

    def overtaken_note(self) -> str:
        """For the person, if a read that has run again saw what later steps of the run wrote."""
        record = self._state.record
        if not self._history or record.effects_started or record.traits.keeps_variables:
            return ""
        line = self._history.standing.get((record.request_digest, self._state.place.occurrence))
        if line is None or not (paths := self._history.overtaken(line)):
            return ""
        names = read_messages.names(paths, self._state.policy())
        return self._state.scrubber.text(f"It read {names} as this run's later steps left it.")

    def take_replayed(self) -> None:
        match = self._doubted or self._reworded
        assert match is not None
        assert self._history is not None
        self._history.take_replayed(match.slot, match.record)

    def conclude(self) -> None:
        """If nobody answered the replay question, have it asked on the model's next try too."""
        if self._history and self._doubted and not self._state.place.recovered:
            self._history.leave_unsettled(self._doubted.slot)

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
