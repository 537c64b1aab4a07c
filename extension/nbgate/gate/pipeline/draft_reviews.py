"""Raise the review of a draft: on the user's command, or ahead of a call that cannot see it."""

from contextlib import ExitStack

from nbgate.core.call import new_id
from nbgate.core.draft import REVIEW, DraftFate
from nbgate.core.enums import Decider, Risk
from nbgate.core.errors import GateError
from nbgate.core.events import Decided, Finished, Started
from nbgate.core.messages import told_to_model
from nbgate.core.result import Result
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.drafts import messages
from nbgate.gate.drafts.review import DraftReview, ReviewResources
from nbgate.gate.pipeline.approvals import approval_requests
from nbgate.gate.runs.history import Slot
from nbgate.gate.runs.run_draft import RunDraft
from nbgate.gate.services import Services
from nbgate.tools.base import Outcome


class DraftReviews:
    """The reviews that one job raises."""

    def __init__(self, services: Services, job: Job) -> None:
        self._services, self._job = services, job
        self.remarks: list[str] = []
        """What the model must be told of the draft, with the result of the job's own call."""
        self.notes: list[str] = []
        """For the person, how to undo what a review has applied."""

    def on_command(self, state: CallState) -> None:
        """Run the user's `review`. With `if_needed`, nobody is asked about what policy allows."""
        job, arguments = self._job, self._job.request.arguments
        with ExitStack() as stack:
            try:
                run_draft = self._named(str(arguments.get("run") or ""), state, stack)
                if arguments.get("if_needed") and (earlier := self._replayed(run_draft)):
                    finished = Finished(result=earlier)
                else:
                    finished = self._run(
                        run_draft, state, always_ask=not arguments.get("if_needed")
                    )
            except GateError as error:
                finished = Finished(result=state.finish(outcomes.failed(error)))
        job.feed.put(Decided(summary=state.record.summary or "Review the draft", risk=Risk.L1))
        job.feed.put(finished)

    def before(self, evaluation: Evaluation) -> StepResult:
        """Review the draft first, if the call ends the task or acts where the draft is unseen."""
        run_draft, plan = self._job.run.draft, evaluation.plan
        if run_draft is None or plan is None:
            return Next.PROCEED
        spec = evaluation.context.policy.spec(evaluation.context.spec)
        if spec.traits.ends_run and (earlier := self._replayed(run_draft)):
            return self._after(earlier, ends_run=True)
        if not run_draft.draft.has_news:
            return Next.PROCEED
        if not spec.traits.ends_run:
            if plan.sees_draft or run_draft.draft.owner.is_direct:
                return Next.PROCEED
            if plan.only_reads or not spec.effect.changes_things:
                self.remarks = [messages.UNSEEN]
                return Next.PROCEED
        request = self._job.request.model_copy(update={"tool": REVIEW, "arguments": {}})
        state = CallState.begin(self._services.recorder, request, new_id(), self._job.run)
        finished = self._run(run_draft, state, always_ask=False)
        self.notes = [f"The draft was reviewed first. {finished.undo_hint}".strip()]
        self._job.feed.put(Started())
        return self._after(finished.result, ends_run=spec.traits.ends_run)

    def reach(self, slot: Slot) -> None:
        """Call this before a call is matched with its run's history."""
        run_draft, history = self._job.run.draft, self._job.run.history
        past = history.standing.get(slot) if history else None
        if run_draft and run_draft.earlier and past and past.effects_started:
            run_draft.earlier.reach(past, run_draft.draft)
        if run_draft and history:
            history.notice_draft(run_draft.draft.steps)

    def _after(self, review: Result, *, ends_run: bool) -> StepResult:
        """A call that counts on the draft runs only if all of that was applied."""
        fate, said = review.details.draft, told_to_model(review)
        if fate in (DraftFate.APPLIED, DraftFate.EMPTY) or (
            ends_run and fate is not DraftFate.KEPT
        ):
            self.remarks = [said]
            return Next.JUDGE_AGAIN
        return _not_run(review, f"{messages.NOT_FINISHED if ends_run else messages.NOT_RUN} {said}")

    def _replayed(self, run_draft: RunDraft) -> Result | None:
        """The answer that this point of the run got before, if nothing new has happened."""
        history = self._job.run.history
        if run_draft.earlier is None or history is None or history.changes:
            return None
        result = run_draft.earlier.replay_next(only_rejection=run_draft.draft.has_news)
        if result and result.details.draft is not DraftFate.KEPT:
            run_draft.outcome = result
        return result

    def _named(self, run: str, state: CallState, stack: ExitStack) -> RunDraft:
        """By default the draft of the caller's run, or else the latest one in its workspace."""
        services, request = self._services, self._job.request
        run_draft = services.runs.open_draft(run or request.run_id)
        if run_draft is not None and (
            run_draft.draft.has_news or request.arguments.get("if_needed")
        ):
            return run_draft
        policy = services.policy(request.caller)
        state.use_policy(policy)
        stored = services.drafts.find(run, str(policy.root))
        if run_draft := services.runs.open_draft(stored.owner.run_id):
            return run_draft
        run_draft = services.drafts.reopen(stored)
        stack.callback(run_draft.close)
        return run_draft

    def _run(self, run_draft: RunDraft, state: CallState, *, always_ask: bool) -> Finished:
        services, job = self._services, self._job
        resources = ReviewResources(
            services.journal, services.workspaces, services.contexts, services.plugins
        )
        approvals = approval_requests(services, job, state)
        return DraftReview(resources, run_draft, job, state, approvals).run(always_ask=always_ask)


def _not_run(review: Result, text: str) -> CallOutcome:
    if review.ok:
        return outcomes.refused(text, Decider.USER)
    outcome = Outcome(text, review.error_code)
    return CallOutcome(review.status, outcome, review.decider, review.reason or text)
