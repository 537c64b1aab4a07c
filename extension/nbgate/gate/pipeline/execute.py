"""The third stage: run an authorized call, then judge and apply the changes that it made."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from nbgate.core.action import ActionKind
from nbgate.core.call import Handover
from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import ToolError
from nbgate.core.events import Started
from nbgate.core.tool import ToolSource
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.approval.runtime_permissions import RuntimePermissions
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job, Jobs
from nbgate.gate.call.outcomes import Next, StepResult
from nbgate.gate.call.output_capture import OutputCapture
from nbgate.gate.pipeline import access_retry
from nbgate.gate.pipeline.call_authorizer import AuthorizedCall
from nbgate.gate.pipeline.evaluate import Evaluator
from nbgate.gate.pipeline.tool_context import GateToolContext, ToolAborted
from nbgate.gate.registry.plugins import Plugins
from nbgate.gate.replay.keeper import CallKeeper
from nbgate.gate.writes.change_policy import ChangePolicy
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.gate.writes.staged import StagedWrites
from nbgate.journal import Journal
from nbgate.tools.base import Outcome, Plan, Stale
from nbgate.tools.watched_reads import watching
from nbgate.values import transfer

_MAX_STALE = 5
_UNCONFINED = (ToolSource.FUNCTION, ToolSource.MCP)


@dataclass
class Execution:
    """What the attempts to run a call have left for its result."""

    capture: OutputCapture | None = None
    """The last attempt's output. None if the tool never started."""
    refused_access: list[str] = field(default_factory=list)
    """The access that each earlier attempt was refused."""
    changed_inputs: list[str] = field(default_factory=list)
    """For each attempt that went out of date while its card waited, what had changed."""
    ran_program: bool = False


class Executor:
    """Runs one call's tool, more than once if its plan or inputs went stale or it lacked access."""

    def __init__(
        self,
        *,
        evaluator: Evaluator,
        plugins: Plugins,
        journal: Journal,
        jobs: Jobs,
        job: Job,
        state: CallState,
        approvals: ApprovalRequests,
        report: ChangeReport,
    ) -> None:
        self._evaluator, self._plugins = evaluator, plugins
        self._journal, self._jobs = journal, jobs
        self._job, self._state, self._approvals = job, state, approvals
        self._report = report
        self.execution = Execution()
        self._stale = 0

    def run(self, authorized: AuthorizedCall, inherited: Confirmation | None) -> StepResult:
        evaluation, plan = authorized.evaluation, authorized.plan
        state, capture = self._state, self._start(evaluation, plan)
        permissions = RuntimePermissions(
            self._journal.runs, self._jobs, self._job, state, self._approvals, evaluation
        )
        change_policy = ChangePolicy(self._plugins, state, evaluation, authorized.approval)
        keeper = CallKeeper(self._journal.snapshots, state) if state.record.run_name else None
        context = GateToolContext(
            self._job,
            state,
            self._approvals,
            permissions,
            change_policy,
            capture,
            inherited,
            keeper,
        )
        staged_writes = StagedWrites(
            state, self._approvals, change_policy, self._report, self._job.cancellation
        )
        started = permissions.clock()
        try:
            with self._watching(evaluation):
                outcome = plan.run(context)
        except ToolAborted as aborted:
            return aborted.end
        except Stale as stale:
            state.settle_effects(happened=False)
            self._stale += 1
            if self._stale < _MAX_STALE:
                return Next.JUDGE_AGAIN
            raise ToolError(
                str(stale) or "The file keeps changing, so nothing was written."
            ) from None
        finally:
            permissions.close()
            if not plan.is_brief:
                state.scrubber.refresh()  # The user may have saved a `.env` meanwhile.
            state.set_duration(permissions.clock() - started)
            # Every program gets a `PausedWrites`, even if all its folders are staged.
            self.execution.ran_program = context.paused is not None
            staged_writes.gather(context.paused)
        if outcome.had_no_effect:
            state.settle_effects(happened=False)
        # What a server's query has staged is reported as a program's changes are.
        self.execution.ran_program |= bool(evaluation.context.change_set.staged)
        state.taint.follow_reads(evaluation.context.policy)
        had_no_effect = not (state.record.effects_started or evaluation.context.change_set.written)
        had_no_effect = had_no_effect and not (context.paused and context.paused.refusal)
        if outcome.wants and had_no_effect and self._retry(evaluation, outcome):
            return Next.JUDGE_AGAIN
        outcome = _kept(outcome, evaluation.context.handover, keeper)
        end = staged_writes.settle(outcome, context.paused)
        if (changed := change_policy.inputs.run_afresh_for) and staged_writes.take_back():
            self.execution.changed_inputs.append(changed)
            return Next.START_OVER
        return end

    def _start(self, evaluation: Evaluation, plan: Plan) -> OutputCapture:
        state, spec = self._state, evaluation.context.policy.spec(evaluation.context.spec)
        if spec.untrusted:
            hosts = (action.subject for action in plan.actions if action.kind is ActionKind.HOST)
            state.taint.add(next(hosts, spec.name))
        has_effects = spec.effect.changes_things and not plan.tracked
        state.start(has_effects=has_effects or state.record.connected, is_brief=plan.is_brief)
        if self.execution.capture is not None:
            self.execution.capture.finish()
        if self.execution.refused_access:
            self._report.close()
            evaluation.context.change_set.discard()
        state.reads.start(evaluation)
        if state.privacy:
            state.privacy.exposure.note_inputs()
        if spec.untrusted or spec.traits.asks_person or spec.source in _UNCONFINED:
            state.reads.recorder.outside(spec.name)
        self.execution.capture = OutputCapture(
            self._job.feed,
            state.scrubber,
            self._journal.artifacts,
            holds=bool(state.privacy),
            gives_images=evaluation.context.policy.model.images,
        )
        self._job.feed.put(Started())
        return self.execution.capture

    def _watching(self, evaluation: Evaluation) -> AbstractContextManager[None]:
        """A tool that runs outside the sandbox is watched if its effect may be replayed."""
        context, record = evaluation.context, self._state.record
        if not (context.spec.source in _UNCONFINED and record.effects_started and record.run_name):
            return nullcontext()
        store = str(self._journal.folder)
        return watching(self._state.reads.recorder, context.policy.folders, [store])

    def _retry(self, evaluation: Evaluation, outcome: Outcome) -> bool:
        approvals, policy = self._approvals, evaluation.context.policy
        may_be_answered = approvals.earlier or approvals.can_ask(policy)
        if len(self.execution.refused_access) == access_retry.MAX_RETRIES or not may_be_answered:
            return False
        alone = not (approvals.earlier or approvals.has_person(policy))
        arguments = access_retry.widened(
            self._evaluator, self._state, evaluation, outcome, alone=alone
        )
        if arguments is not None:
            self.execution.refused_access.append(access_retry.refused(evaluation, outcome))
            self._state.set_arguments(arguments)
        return arguments is not None


def _kept(outcome: Outcome, handover: Handover, keeper: CallKeeper | None) -> Outcome:
    """Store the call's variables and value before any card waits, and say where the value is."""
    update: dict[str, object] = {}
    if handover.outputs_file and transfer.has_outputs(handover):
        update["has_value"] = True
        if keeper:
            keeper.keep_value(handover.outputs_file, handover.outputs)
    if keeper and (file := keeper.commit()):
        update["value_file"] = file
    return (
        replace(outcome, details=outcome.details.model_copy(update=update)) if update else outcome
    )
