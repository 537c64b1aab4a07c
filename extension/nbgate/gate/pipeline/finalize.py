"""The last stage: record how a call ended, and tell its run and its caller."""

from nbgate.changes.change_set import ChangeSet
from nbgate.core.enums import Risk
from nbgate.core.events import Decided, Finished
from nbgate.core.messages import edit_of
from nbgate.core.record import Record
from nbgate.core.review import REVIEWER
from nbgate.gate.call.call_result import text_of
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.event_stream import EventStream
from nbgate.gate.call.outcomes import CallOutcome, with_details
from nbgate.gate.pipeline.call_in_run import CallInRun
from nbgate.gate.pipeline.draft_reviews import DraftReviews
from nbgate.gate.pipeline.execute import Execution
from nbgate.gate.pipeline.share import ShareStage
from nbgate.gate.registry.plugins import Plugins
from nbgate.gate.replay.stage import ReplayStage
from nbgate.gate.writes.change_report import ChangeReport


class Finalizer:
    """Turns a call's outcome into its result, journals that, and sends it to the caller."""

    def __init__(
        self,
        plugins: Plugins,
        events: EventStream,
        state: CallState,
        step: CallInRun,
        replay: ReplayStage,
        report: ChangeReport,
        share: ShareStage,
        reviews: DraftReviews,
    ) -> None:
        self._share, self._reviews = share, reviews
        self._plugins, self._events, self._state = plugins, events, state
        self._step, self._replay, self._report = step, replay, report

    def finish(self, end: CallOutcome, execution: Execution, *, edited: bool) -> None:
        state, report, remarks = self._state, self._report, list(self._reviews.remarks)
        capture = execution.capture
        if capture is not None:
            capture.finish()
        if edited:
            remarks.append(edit_of(state.scrubber.clean(state.record.arguments)))
        if execution.refused_access:
            who = "reviewer" if state.record.answered_by == REVIEWER else "user"
            remarks.append(
                f"A first run was not allowed to {', nor to '.join(execution.refused_access)}, "
                f"so the {who} was asked to let it run again with that access."
            )
        if execution.changed_inputs:
            changed = execution.changed_inputs[-1]
            remarks.append(f"It was run afresh, as these changed while it waited: {changed}.")
        if capture is None and report.evaluation is not None:
            state.reads.never_started(report.evaluation)
        if rewound := self._replay.settle_rewind(end, report.evaluation):
            remarks.append(rewound)
        state.save_reads()
        end = report.describe(state, end, ran=execution.ran_program)
        if capture is not None and state.privacy:
            end = self._share.run(end, capture, state.privacy)
        self._replay.conclude()
        warning = self._step.conclude(end, report.evaluation, text_of(end, capture))
        if edited or warning:
            end = with_details(end, edited=edited, loop_warning=warning)
        result = state.finish(end, capture, " ".join(remarks), warning)
        self._replay.release_replaced()
        self._plugins.observe(state.call, result, state.log_exception)
        screen, lines = (capture.screen.text(), capture.screen.lines) if capture else ("", 0)
        finished = report.finished(state, result, screen, lines)
        if notes := [*self._reviews.notes, *self._replay.notes()]:
            hint = "\n".join(filter(None, (*notes, finished.undo_hint)))
            finished = finished.model_copy(update={"undo_hint": hint})
        self._events.put(finished)

    def replay(self, earlier: Record, change_set: ChangeSet | None) -> None:
        """End the call with the result of `earlier`, and drop anything that it staged."""
        self._report.close()
        if change_set is not None:
            change_set.discard()
            change_set.close()
        self._share.before_replay(earlier)
        result = self._replay.replay()
        self._step.take_replayed(earlier, is_current=self._replay.shows_own_past())
        self._replay.take_replayed()
        self._plugins.observe(self._state.call, result, self._state.log_exception)
        back = f"To make this call afresh: %tool run --forget {result.call_id}"
        back = "\n".join(filter(None, (self._replay.replay_note(), back)))
        self._events.put(Decided(summary=earlier.summary, risk=earlier.risk_level or Risk.L0))
        self._events.put(Finished(result=result, ran_at=earlier.created_at, undo_hint=back))
