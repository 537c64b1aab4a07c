"""The pipeline's last stage: record how a call ended, and tell its run and its caller."""

from nbgate.changes.change_set import ChangeSet
from nbgate.core.enums import Risk
from nbgate.core.events import Decided, Finished
from nbgate.core.messages import edit_of
from nbgate.core.review import REVIEWER
from nbgate.gate.call.call_state import CallState, text_of
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.pipeline.execute import Executor
from nbgate.gate.runs import replay_outcomes
from nbgate.gate.runs.replay_matching import ReplayMatch
from nbgate.gate.runs.replay_stage import ReplayStage
from nbgate.gate.runs.run_step import RunStep
from nbgate.gate.services import Services


class Finalizer:
    def __init__(
        self,
        services: Services,
        job: Job,
        entry: CallState,
        step: RunStep,
        recall: ReplayStage,
        attempts: Executor,
    ) -> None:
        self._services, self._job, self._entry = services, job, entry
        self._step, self._recall, self._attempts = step, recall, attempts
        self._telling = attempts.telling

    def finish(self, end: CallOutcome, *, edited: bool) -> None:
        entry, attempts, telling, remarks = self._entry, self._attempts, self._telling, []
        capture = attempts.capture
        if capture is not None:
            capture.finish()
        if edited:
            remarks.append(edit_of(entry.scrubber.clean(entry.record.arguments)))
        if attempts.lacked:
            who = "reviewer" if entry.record.answered_by == REVIEWER else "user"
            remarks.append(
                f"A first run was not let {', nor '.join(attempts.lacked)}, so the {who} was asked "
                "to let it run again with that access."
            )
        end = telling.told(entry, end, ran=attempts.ran_program)
        self._recall.conclude()
        warning = self._step.conclude(end, telling.case, text_of(end, capture))
        result = entry.finish(end, capture, " ".join(remarks), warning)
        self._services.plugins.observe(entry.call, result, entry.report)
        screen, lines = (capture.screen.text(), capture.screen.lines) if capture else ("", 0)
        self._job.feed.put(telling.finished(entry, result, screen, lines))

    def replay(self, match: ReplayMatch, draft: ChangeSet | None) -> None:
        self._telling.close()
        if draft is not None:
            draft.discard()
            draft.close()
        result = replay_outcomes.replay(match, self._entry)
        self._step.take_replayed(match.record)
        self._recall.take_replayed(match)
        self._services.plugins.observe(self._entry.call, result, self._entry.report)
        back = f"To make this call afresh: %tool run --forget {result.call_id}" * (not result.ok)
        self._job.feed.put(
            Decided(summary=match.record.summary, risk=match.record.risk_level or Risk.L0)
        )
        self._job.feed.put(Finished(result=result, ran_at=match.record.created_at, way_back=back))
