"""Apply a run's limits to one of its calls, and update the run when the call ends."""

import time

from nbgate.core.call import Route
from nbgate.core.enums import Decider, Effect
from nbgate.core.errors import ErrorCode
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.review import REVIEWER
from nbgate.core.run import FINISH
from nbgate.core.text import duration
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.pipeline.stale_edit_guard import StaleEditGuard
from nbgate.gate.registry.catalog import Catalog
from nbgate.gate.runs import loop_detection
from nbgate.tools.builtins import traits_of
from nbgate.tools.formatting import counted, short

_TICK = 0.005


class CallInRun:
    """One call as a step of its run: budget, offered tools, order in a batch, and loop checks."""

    def __init__(self, catalog: Catalog, job: Job, state: CallState) -> None:
        self._catalog, self._job, self._state = catalog, job, state
        self.run, request = job.run, job.request
        self.turn = job.turn = job.turn or self.run.take_turn(state.record.request_digest)
        self.slot = (state.record.request_digest, self.turn.occurrence)
        is_from_model = request.agent is not None or request.batch is not None
        # An MCP client's run is its whole connection, which may serve many pieces of work.
        self._detects_loops = self.run.explicit or (
            is_from_model and request.route is not Route.MCP
        )
        self.edit_guard = StaleEditGuard(self.run)
        state.join_run(self.turn)

    def refusal(self) -> CallOutcome | None:
        """The refusal, if the run or batch has ended or is over its budget."""
        run, batch, settings = self.run, self.turn.batch, self.run.settings
        if self._job.request.withdrawn or (batch is not None and batch.interrupted):
            return outcomes.cancelled("Its batch was interrupted.")
        if batch is not None and batch.finished:
            return outcomes.cancelled(f"It came after `{FINISH}`.", Decider.POLICY)
        if run.over and self._detects_loops:
            return outcomes.cancelled(f"{run.over} Make no more calls in it.", Decider.POLICY)
        if traits_of(self._state.record.tool).ends_run:
            return None
        if settings.max_calls is not None and self.turn.step > settings.max_calls:
            return outcomes.over_budget(counted(settings.max_calls, "call"))
        if settings.max_seconds is not None and run.seconds > settings.max_seconds:
            return outcomes.over_budget(duration(settings.max_seconds))
        return None

    def check_offered(self) -> CallOutcome | None:
        """Refuse a tool that the run does not offer.

        This precedes validation, to reveal no schema.
        """
        spec = self._job.request.spec
        if spec is None:
            return self._check_listed()
        if self.run.offers(spec):
            return None
        listed = self._check_listed()
        if listed and listed.decider:
            return listed
        return outcomes.out_of_bounds(f"This run has no tool `{spec.name}`.")

    def _check_listed(self) -> CallOutcome | None:
        settings, record = self.run.settings, self._state.record
        if settings.tools is None and settings.kinds is None and settings.network:
            return None
        catalog, policy = self._catalog, self._state.policy()
        tools = catalog.configured(record.caller, policy, connect=False) | catalog.of(
            record.caller.id
        )
        is_remote = record.tool not in tools and catalog.may_offer(record.caller, record.tool)
        tool = catalog.find(record.call, policy) if is_remote else tools.get(record.tool)
        if tool is not None and self.run.offers(tool.spec):
            return None
        offered = ", ".join(name for name, each in tools.items() if self.run.offers(each.spec))
        why = f"This run has no tool `{short(record.tool)}`. Its tools are: {offered}."
        return (
            outcomes.out_of_bounds(why) if tool else outcomes.not_done(why, ErrorCode.UNKNOWN_TOOL)
        )

    def wait_for_previous(self, *, to_ask: bool) -> bool:
        """Calls that are sent together ask, and run, in order. True if this one had to wait."""
        previous, waited = self.turn.previous, False
        while previous and not self._job.cancellation.cancelled:
            if previous.done or (to_ask and previous.asked):
                previous = previous.previous
            else:
                waited = True
                time.sleep(_TICK)
        return waited

    def begin(self, evaluation: Evaluation, effect: Effect) -> None:
        self._state.set_effect(effect)
        self.edit_guard.begin(evaluation)

    def conclude(self, end: CallOutcome, evaluation: Evaluation | None, text: str) -> str:
        """Record the call's outcome in its run. Returns any warning for the model."""
        state, run = self._state, self.run
        has_run = state.place.effect is not None and not state.place.recovered
        if has_run and evaluation and self._only_read(evaluation):
            state.settle_effects(happened=False)
            state.set_effect(Effect.READ)
        cut_short = end.status is Status.CANCELLED or end.outcome.error is ErrorCode.TIMEOUT
        outcome = self.edit_guard.outcome(text)
        state.set_outcome_digest(outcome if has_run and not cut_short else "", cut_short=cut_short)
        self.edit_guard.conclude(end.status, evaluation)
        if has_run and self.turn.batch and self._was_interrupted(end):
            self.turn.batch.interrupted = True
        record = state.record
        if record.effects_started or (has_run and record.traits.keeps_variables):
            run.rejections.move_on(record.arguments)
        if run.history and has_run:
            run.history.take_settings(record)
        if run.history and has_run and record.effects_started:
            run.history.made_change((record.request_digest, state.place.occurrence), record)
        elif run.history and has_run and not cut_short:
            run.history.saw(self.slot, record, outcome)
        if record.traits.ends_run and end.status is Status.OK:
            self._finish()
        return self._watch_for_loop(end, outcome) if self._detects_loops else ""

    def take_replayed(self, earlier: Record, *, is_current: bool) -> None:
        """Update the run as if the replayed call had just been made.

        `is_current` means that an edit may go by what it read, though the file has moved on.
        """
        self.edit_guard.take_replayed(earlier, is_current=is_current)
        if earlier.result and earlier.result.trust == "untrusted":
            self._state.taint.add(earlier.tool)
        elif self.run.history and (reads := self.run.history.recorded_reads(earlier.key)):
            self._state.taint.follow_reads(self._state.policy(), reads)

    def _only_read(self, evaluation: Evaluation) -> bool:
        is_tracked = evaluation.plan is not None and evaluation.plan.tracked
        return is_tracked and not (
            evaluation.context.change_set.seen_by_run or self._state.record.connected
        )

    def _was_interrupted(self, end: CallOutcome) -> bool:
        """Whether the caller interrupted a function, as opposed to the gate cancelling it."""
        is_own = end.decider is None and not self._job.cancellation.cancelled
        return is_own and end.status is Status.CANCELLED and end.reason is None

    def _finish(self) -> None:
        if self.turn.batch is not None:
            self.turn.batch.finished = True
        if self.run.explicit:
            self.run.over = f"This run has ended with `{FINISH}`."

    def _watch_for_loop(self, end: CallOutcome, outcome: str) -> str:
        record = self._state.record
        if end.status is Status.CANCELLED:
            return ""
        is_slow = (record.duration_ms or 0) >= loop_detection.PATIENT_SECONDS * 1000
        was_answered = record.answered_by not in (None, REVIEWER)
        count = self.run.loops.count(
            (record.request_digest, end.status, outcome),
            self.turn.batch.turns[0].step if self.turn.batch else None,
            progress=is_slow or bool(end.outcome.changes) or was_answered,
        )
        if count >= loop_detection.STOP_AT:
            self.run.over = "This run was stopped, because it kept repeating a call."
        return loop_detection.warning(count)
