"""Take one call through the stages: intake, authorize, execute, finalize."""

import json
from contextlib import nullcontext

from nbgate.core.confirmation import Confirmation, QuestionKind
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.gate.approval import reviewer_routing
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.pipeline import intake
from nbgate.gate.pipeline.approvals import approval_requests
from nbgate.gate.pipeline.call_authorizer import CallAuthorizer
from nbgate.gate.pipeline.call_in_run import CallInRun
from nbgate.gate.pipeline.draft_reviews import DraftReviews
from nbgate.gate.pipeline.evaluate import Evaluator
from nbgate.gate.pipeline.execute import Executor
from nbgate.gate.pipeline.finalize import Finalizer
from nbgate.gate.pipeline.share import ShareStage
from nbgate.gate.replay.kept_values import KeptValues
from nbgate.gate.replay.stage import ReplayStage
from nbgate.gate.services import Services
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.policy import Policy


class Pipeline:
    """Builds the stages for one call, and passes each stage's result to the next."""

    def __init__(
        self, services: Services, job: Job, state: CallState, inherited: Confirmation | None = None
    ) -> None:
        """`inherited` is the question that the call had open when its last gate stopped."""
        self._job, self._state, self._inherited = job, state, inherited
        self._runs, self._plugins = services.journal.runs, services.plugins
        journal = services.journal
        evaluator = Evaluator(services.catalog, services.contexts, services.plugins)
        step = self._step = CallInRun(services.catalog, job, state)
        approvals = self._approvals = approval_requests(services, job, state)
        kept = KeptValues(journal, services.contexts, state, job.request.handover)
        replay = self._replay = ReplayStage(
            services.recorder, job, state, step.slot, approvals, kept
        )
        report = self._report = ChangeReport()
        reviews = self._reviews = DraftReviews(services, job)
        self._authorizer = CallAuthorizer(
            evaluator=evaluator,
            workspaces=services.workspaces,
            plugins=services.plugins,
            runs=journal.runs,
            job=job,
            state=state,
            step=step,
            replay=replay,
            approvals=approvals,
            report=report,
            reviews=reviews,
        )
        self._executor = Executor(
            evaluator=evaluator,
            plugins=services.plugins,
            journal=journal,
            jobs=services.jobs,
            job=job,
            state=state,
            approvals=approvals,
            report=report,
        )
        share = ShareStage(services.contexts, job, state, approvals)
        self._finalizer = Finalizer(
            services.plugins, job.feed, state, step, replay, report, share, reviews
        )

    def run(self) -> None:
        try:
            end = self._run_stages()
        except GateError as error:
            end = outcomes.failed(error)
        except ToolError as error:
            end = outcomes.not_done(str(error), ErrorCode.TOOL_FAILED)
        except Exception:
            self._state.log_exception("Internal error")
            started = self._executor.execution.capture is not None
            end = outcomes.broke(self._job.call_id, started=started)
        if end.is_suspended:
            self._report.close()
        elif end.replays is not None:
            self._finalizer.replay(end.replays, self._authorizer.change_set)
        else:
            self._finalizer.finish(end, self._executor.execution, edited=self._authorizer.edited)

    def _run_stages(self) -> CallOutcome:
        state, events = self._state, self._job.feed
        policy = intake.load_policy(state, events)
        reviewer_routing.warm_up(policy)
        result = self._resume(self._inherited) if self._inherited else self._receive()
        while isinstance(result, Next):
            if result is Next.START_OVER:
                self._authorizer.change_set = None
            if result is not Next.PROCEED:
                policy = intake.load_policy(state, events)
                if stopped := intake.check_run(state, self._runs):
                    return stopped
            result = self._attempt(policy)
        return result

    def _receive(self) -> StepResult:
        state, step = self._state, self._step
        intake.take_arguments(state, intake.arguments_of(self._job.request), self._plugins)
        refused = intake.check_run(state, self._runs) or step.refusal() or step.check_offered()
        if refused:
            return refused
        self._reviews.reach(step.slot)
        return self._replay.begin()

    def _resume(self, confirmation: Confirmation) -> StepResult:
        if self._state.scrubber.has_marks(json.dumps(confirmation.arguments)):
            self._job.cancel("The server restarted, and the arguments held a secret not stored.")
        elif confirmation.kind in (QuestionKind.QUESTION, QuestionKind.CONSENT):
            return Next.JUDGE_AGAIN  # The tool runs again, and gets this question when it asks.
        self._inherited = None
        return self._authorizer.take_reply(
            confirmation.question, self._approvals.wait(confirmation)
        )

    def _attempt(self, policy: Policy) -> StepResult:
        authorized = self._authorizer.authorize(policy, self._executor.execution.refused_access)
        if isinstance(authorized, CallOutcome):
            return authorized
        draft = self._job.run.draft
        with draft.calling(self._job.cancellation) if draft else nullcontext():
            try:
                return self._executor.run(authorized, self._inherited)
            finally:
                authorized.evaluation.context.change_set.note_direct_step()
