"""The third stage: run an authorized call, then judge and apply the changes that it made."""

from dataclasses import dataclass, field

from nbgate.core.action import ActionKind
from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import ToolError
from nbgate.core.events import Started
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
from nbgate.gate.writes.change_policy import ChangePolicy
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.gate.writes.staged import StagedWrites
from nbgate.journal import Journal
from nbgate.tools.base import Outcome, Plan, Stale

_MAX_STALE = 5


@dataclass
class Execution:
    """What the attempts to run a call have left for its result."""

    capture: OutputCapture | None = None
    """The last attempt's output. None if the tool never started."""
    lacked: list[str] = field(default_factory=list)
    """The access that each earlier attempt was refused."""
    ran_program: bool = False


class Executor:
    """Runs one call's tool, more than once if its plan went stale or it lacked access."""

    def __init__(
        self,
        *,
        evaluator: Evaluator,
        plugins: Plugins,
        journal: Journal,
        jobs: Jobs,
        job: Job,
        entry: CallState,
        asker: ApprovalRequests,
        telling: ChangeReport,
    ) -> None:
        self._evaluator, self._plugins = evaluator, plugins
        self._journal, self._jobs = journal, jobs
        self._job, self._entry, self._asker = job, entry, asker
        self._telling = telling
        self.execution = Execution()
        self._stale = 0

    def run(self, authorized: AuthorizedCall, inherited: Confirmation | None) -> StepResult:
        case, plan = authorized.evaluation, authorized.plan
        entry, capture = self._entry, self._start(case, plan)
        access = RuntimePermissions(
            self._journal.runs, self._jobs, self._job, entry, self._asker, case
        )
        review = ChangePolicy(self._plugins, entry, case, authorized.approval)
        context = GateToolContext(self._job, entry, self._asker, access, review, capture, inherited)
        settling = StagedWrites(entry, self._asker, review, self._telling)
        started = access.clock()
        try:
            outcome = plan.run(context)
        except ToolAborted as aborted:
            return aborted.end
        except Stale:
            entry.settle_effects(happened=False)
            self._stale += 1
            if self._stale < _MAX_STALE:
                return Next.JUDGE_AGAIN
            raise ToolError("The file keeps changing, so nothing was written.") from None
        finally:
            access.close()
            entry.set_duration(access.clock() - started)
            self.execution.ran_program = context.pausing is not None
            settling.gather(context.pausing)
        is_clean = not (entry.record.effects_started or case.scene.draft.written)
        is_clean = is_clean and not (context.pausing and context.pausing.refusal)
        if outcome.wants and is_clean and self._retry(case, outcome):
            return Next.JUDGE_AGAIN
        return settling.settle(outcome, context.pausing)

    def _start(self, case: Evaluation, plan: Plan) -> OutputCapture:
        entry, spec = self._entry, case.scene.policy.spec(case.scene.spec)
        if spec.untrusted:
            hosts = (action.subject for action in plan.actions if action.kind is ActionKind.HOST)
            entry.taint(next(hosts, spec.name))
        has_effects = spec.effect.changes_things and not plan.tracked
        entry.start(has_effects=has_effects, is_brief=plan.is_brief)
        if self.execution.capture is not None:
            self.execution.capture.finish()
        if self.execution.lacked:
            self._telling.close()
            case.scene.draft.discard()
        self.execution.capture = OutputCapture(
            self._job.feed, entry.scrubber, self._journal.artifacts
        )
        self._job.feed.put(Started())
        return self.execution.capture

    def _retry(self, case: Evaluation, outcome: Outcome) -> bool:
        may_be_answered = self._asker.earlier or self._asker.can_ask(case.scene.policy)
        if len(self.execution.lacked) == access_retry.MAX_RETRIES or not may_be_answered:
            return False
        alone = not (self._asker.earlier or self._asker.has_person(case.scene.policy))
        arguments = access_retry.widened(self._evaluator, self._entry, case, outcome, alone=alone)
        if arguments is not None:
            self.execution.lacked.append(access_retry.refused(case, outcome))
            self._entry.set_arguments(arguments)
        return arguments is not None
