"""The second stage: judge a whole call before it runs, and ask whatever must be asked.

After every answer the call is validated and judged again, so that what runs was judged as it is
now: with the person's edits, the current policy and the current files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbgate.changes.change_set import ChangeSet
from nbgate.core.confirmation import Answer, Question
from nbgate.core.enums import Decision
from nbgate.core.events import Decided
from nbgate.core.verdict import Verdict
from nbgate.gate.approval import questions
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.approval.questions import Approval
from nbgate.gate.approval.requests import ApprovalRequests
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.pipeline import intake
from nbgate.gate.pipeline.call_in_run import CallInRun
from nbgate.gate.pipeline.draft_reviews import DraftReviews
from nbgate.gate.pipeline.evaluate import Evaluator
from nbgate.gate.registry.plugins import Plugins, check_usable
from nbgate.gate.replay.stage import ReplayStage
from nbgate.gate.workspaces import Workspaces
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.journal.runs import RunStore
from nbgate.policy import Policy
from nbgate.tools.base import Plan
from nbgate.tools.change_actions import changes_of


@dataclass(frozen=True)
class AuthorizedCall:
    """A call that may run now."""

    evaluation: Evaluation
    plan: Plan
    approval: Approval | None
    """None if policy allowed it without asking."""


class CallAuthorizer:
    """Decides whether one call may run, and remembers its approval from one attempt to the next."""

    def __init__(
        self,
        *,
        evaluator: Evaluator,
        workspaces: Workspaces,
        plugins: Plugins,
        runs: RunStore,
        job: Job,
        state: CallState,
        step: CallInRun,
        replay: ReplayStage,
        approvals: ApprovalRequests,
        report: ChangeReport,
        reviews: DraftReviews,
    ) -> None:
        self._reviews = reviews
        self._evaluator, self._workspaces = evaluator, workspaces
        self._plugins, self._runs = plugins, runs
        self._job, self._state = job, state
        self._step, self._replay, self._approvals, self._report = step, replay, approvals, report
        self._approval: Approval | None = None
        self.change_set: ChangeSet | None = None
        """Where the call's changes are staged, once it has been evaluated."""
        self.edited = False
        """Whether a person changed the arguments."""

    def authorize(
        self, policy: Policy, refused_access: Sequence[str]
    ) -> AuthorizedCall | CallOutcome:
        """`refused_access` is the access that each earlier attempt at the call was refused."""
        evaluation: Evaluation

        def judge() -> Verdict:
            nonlocal evaluation
            evaluation = self._evaluate(policy)
            return evaluation.verdict

        def ask(_: Verdict) -> StepResult:
            nonlocal policy
            result = self._ask(evaluation, refused_access)
            if result is not Next.JUDGE_AGAIN:
                return result
            policy = intake.load_policy(self._state, self._job.feed)
            return intake.check_run(self._state, self._runs) or result

        if refused := authorize(judge, ask, ask_if_allowed=True):
            return refused
        if not self.edited and (replayed := self._replay.once_allowed()):
            return replayed
        assert evaluation.plan is not None, "a call with missing arguments always asks"
        self._step.begin(evaluation, policy.spec(evaluation.context.spec).effect)
        return AuthorizedCall(
            evaluation, self._replay.plan(evaluation, evaluation.plan), self._approval
        )

    def take_reply(self, question: Question, reply: Answer | CallOutcome) -> StepResult:
        """Keep an approval, with any edits to the arguments."""
        if isinstance(reply, CallOutcome):
            return reply
        self._approval = Approval(question, edited=reply.arguments is not None, by=reply)
        if reply.arguments is not None:
            self.edited = True
            real, shown = self._state.record.arguments, question.arguments
            # A field that was left alone keeps its real value, though the card showed it scrubbed.
            given = {
                k: real[k] if (k, v) in shown.items() else v for k, v in reply.arguments.items()
            }
            arguments = {**real, **given} if question.missing else given
            intake.take_arguments(self._state, arguments, self._plugins)
        return Next.JUDGE_AGAIN

    def _ask(self, evaluation: Evaluation, refused_access: Sequence[str]) -> StepResult:
        """Ask the call's open question, if it has one. The calls of a batch take turns."""
        step, replay = self._step, self._replay
        if step.wait_for_previous(to_ask=True):
            return Next.JUDGE_AGAIN
        if evaluation.plan and isinstance(done := replay.probe(evaluation), CallOutcome):
            return done
        if (reviewed := self._reviews.before(evaluation)) is not Next.PROCEED:
            return reviewed
        choice = replay.question(evaluation) if evaluation.plan else None
        if choice is None:
            step.edit_guard.check(evaluation)
        question = choice or self._open_question(evaluation, refused_access)
        if self._job.cancellation.reason:
            return outcomes.cancelled(self._job.cancellation.reason)
        if question is not None:
            staged = evaluation.context.change_set.staged
            diff_task = self._report.diff_task(staged) if staged and not refused_access else None
            if (rows := evaluation.context.change_set.rows) and rows.tables and question.basis:
                diff_task = self._report.rows_task()
            reply = self._approvals.ask(question, evaluation.context.policy, diff_task=diff_task)
            if diff_task and diff_task.has_counts:
                diff_task.cancel()  # Only the card shows its samples, and it would slow the write.
            taken = replay.take_answer(evaluation, reply) if choice else reply
            return Next.JUDGE_AGAIN if taken is None else self.take_reply(question, taken)
        if step.wait_for_previous(to_ask=False):
            return Next.JUDGE_AGAIN
        if step.turn.previous and (end := step.refusal()):
            return end  # The calls before it may have ended the batch, or spent the budget.
        return Next.PROCEED

    def _evaluate(self, policy: Policy) -> Evaluation:
        state, handover = self._state, self._job.request.handover
        check_usable(self._plugins, policy)
        draft = self._job.run.draft.draft if self._job.run.draft else None
        if self.change_set is None:
            store = self._workspaces.change_store(policy)
            self.change_set = store.change_set(state.record.key, draft)
        evaluation = self._evaluator.evaluate(
            state.call, policy, state.log_exception, handover, self.change_set
        )
        state.privacy_guard.use(evaluation.context, self._job.cancellation)
        state.plan_context = evaluation.context
        has_effect = bool(state.forced_ask_reason) and self._replay.has_effect(evaluation)
        verdict = state.tightened(
            evaluation.verdict, policy, evaluation.context.spec, has_effect=has_effect
        )
        verdict = state.deferred(verdict, evaluation.plan)
        self._report.evaluation = evaluation = (
            evaluation if verdict is evaluation.verdict else replace(evaluation, verdict=verdict)
        )
        self._record_verdict(evaluation)
        return evaluation

    def _record_verdict(self, evaluation: Evaluation) -> None:
        verdict, state = evaluation.verdict, self._state
        state.describe(evaluation.summary, evaluation.context.spec)
        state.set_verdict(verdict)
        if self._approval is None:
            allowed = verdict.decision is Decision.ALLOW
            state.set_decision(verdict.decider if allowed else None, verdict.reason)
        self._job.feed.put(
            Decided(summary=state.scrubber.text(evaluation.summary), risk=verdict.risk)
        )

    def _open_question(
        self, evaluation: Evaluation, refused_access: Sequence[str]
    ) -> Question | None:
        """What a person must still be asked, if anything."""
        approval = self._approval
        asks = evaluation.verdict.decision is Decision.ASK or bool(evaluation.missing)
        if not asks and approval is None:
            return None
        preview, staged = evaluation.preview(), evaluation.context.change_set.staged
        if refused_access:
            again = questions.RUN_AGAIN.format(refused_access[-1])
            preview = replace(preview, notes=(again, *preview.notes))
        elif staged:
            preview = replace(preview, changes=changes_of(staged, evaluation.context.policy))
        question = questions.about(
            evaluation, preview, self._job.request.route, self._state.scrubber
        )
        if approval is None or evaluation.missing:
            return question
        if evaluation.context.change_set.rows and question.basis != approval.shown.basis:
            why = () if approval.edited else (questions.ROWS_CHANGED,)
            return question.model_copy(update={"warnings": (*why, *question.warnings)})
        if approval.file_changed(question):
            runs_code = evaluation.context.spec.traits.runs_code
            change = questions.SCRIPT_CHANGED if runs_code else questions.FILE_CHANGED
            warnings = (change, *question.warnings)
            return question.model_copy(update={"warnings": warnings})
        if asks and not approval.covers(question):
            return question
        self._approval = Approval(question, by=approval.by)
        return None
