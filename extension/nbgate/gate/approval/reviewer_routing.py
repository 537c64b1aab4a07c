"""Decide which questions go to the reviewer model, and enforce the limits on its use."""

from contextlib import suppress

from nbgate import llm
from nbgate.core.call import Route, json_digest
from nbgate.core.check import Check, Health
from nbgate.core.confirmation import Answer, Confirmation, Question
from nbgate.core.enums import Mode
from nbgate.core.review import OVERRULE, Opinion, ReviewState
from nbgate.core.verdict import Verdict, by_mode_alone
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.approval.reviewer_task import ReviewerResources, ReviewerTask
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.policy import Policy
from nbgate.reviewer import NoReview, Setup

MAX_REJECTIONS = 3
"""Consecutive rejections allowed, so that an agent cannot reword a call until it passes."""
MAX_REVIEWS = 50
"""Reviews allowed for one call, whose program may ask for one host after another."""

_OVERRULED = "The user overruled the reviewer."


def has_reviewer(policy: Policy) -> bool:
    return policy.mode is Mode.AUTO and bool(policy.reviewer.address and policy.reviewer.model)


def warm_up(policy: Policy) -> None:
    """Load the reviewer's libraries while the first call runs, so that no review waits for them."""
    if has_reviewer(policy):
        with suppress(NoReview):
            llm.preload(Setup.of(policy.reviewer))


def checks(policy: Policy) -> list[Check]:
    """The reviewer's rows for `doctor`. Sends nothing to the model."""
    if policy.mode is not Mode.AUTO:
        return []
    try:
        detail = f"{Setup.of(policy.reviewer).model}. `jupyter nbgate reviewer eval` tries it."
    except NoReview as why:
        health = Health.FAILED if has_reviewer(policy) else Health.WARNING
        return [Check(name="reviewer", health=health, detail=str(why))]
    return [Check(name="reviewer", health=Health.OK, detail=detail)]


def notes(verdict: Verdict, policy: Policy) -> list[str]:
    """The reviewer's notes for `explain`."""
    is_reviewed = has_reviewer(policy) and by_mode_alone(verdict.findings, verdict.plugin_asks)
    return ["The reviewer would be asked before a person."] if is_reviewed else []


class ReviewerRouter:
    """Routes one call's questions to the reviewer, and remembers its rejections."""

    def __init__(self, resources: ReviewerResources, job: Job, state: CallState) -> None:
        self._resources, self._job, self._state = resources, job, state
        self._store = resources.journal.reviews
        self._count = 0
        self._proposal = ""
        """A digest of the last question sent to the reviewer, and of the changes that it showed."""

    def overruled(self, question: Question) -> Answer | None:
        """A person's approval, if they have overruled a rejection of this very question."""
        if not question.is_reviewable:
            return None
        record = self._state.scrubber.clean(self._state.record)
        spent = self._store.spend(self._fingerprint(question), record)
        return Answer(approved=True, reason=_OVERRULED, route=OVERRULE) if spent else None

    def refer(
        self, question: Question, policy: Policy, diff_task: DiffTask | None, attended: bool
    ) -> ReviewerTask | None:
        """None if the question is not the reviewer's."""
        if not question.is_reviewable:
            return None
        contents = [e.after and e.after.digest for e in diff_task.entries] if diff_task else []
        self._proposal = json_digest([self._fingerprint(question), contents])
        reviewer = ReviewerTask(
            self._resources, self._job, self._state, policy, diff_task, attended
        )
        try:
            reviewer.prepare(self._setup(policy), self._veto(), self._check_series)
        except NoReview as why:
            reason = self._state.scrubber.text(str(why))
            reviewer.opinion = Opinion(stand=ReviewState.UNDECIDED, reason=reason)
        return reviewer

    def store_review(self, confirmation: Confirmation, reviewer: ReviewerTask) -> None:
        state, handover = self._state, self._job.request.handover
        has_values = handover is not None and bool(handover.inputs or handover.outputs)
        arguments = state.record.arguments
        self._store.add(
            confirmation.confirmation_id,
            reviewer.opinion,
            call_key=state.record.key,
            series=self._series(),
            fingerprint=self._fingerprint(confirmation),
            repeatable=not has_values and state.scrubber.clean(arguments) is arguments,
        )

    def note_outcome(self, reviewer: ReviewerTask, *, approved: bool) -> None:
        """Keep a rejection for the rest of the run, or the agent could ask until approved."""
        vetoes = self._job.run.vetoes
        if approved:
            vetoes.pop(self._proposal, None)
        # An MCP client's run is its whole connection, which may serve many pieces of work.
        elif (
            reviewer.opinion.stand is ReviewState.REJECTED
            and self._job.request.route is not Route.MCP
        ):
            vetoes[self._proposal] = self._state.record.key, reviewer.opinion

    def _veto(self) -> Opinion | None:
        key, opinion = self._job.run.vetoes.get(self._proposal, ("", None))
        is_overruled = opinion and any(review.overruled for review in self._store.of_call(key))
        return None if is_overruled else opinion

    def _check_series(self) -> None:
        if self._store.all_rejected(self._series(), MAX_REJECTIONS):
            raise NoReview(
                f"The reviewer has rejected {MAX_REJECTIONS} calls in a row, so this one is for a "
                "person to decide."
            )

    def _setup(self, policy: Policy) -> Setup:
        setup = Setup.of(policy.reviewer)
        self._check_series()
        self._count += 1
        if self._count > MAX_REVIEWS:
            raise NoReview(f"This call has had {MAX_REVIEWS} reviews, so a person is to decide.")
        return setup

    def _series(self) -> str:
        """The key under which consecutive rejections are counted.

        Outside `nbgate.run` each cell or request is its own run, so the caller is used instead.
        """
        record = self._state.record
        who = [record.run_id] if self._job.run.explicit else [record.caller.id, record.agent]
        return json_digest([record.workspace, *who])

    def _fingerprint(self, question: Question) -> str:
        record, handover = self._state.record, self._job.request.handover
        actions = {(f.action.kind, f.action.subject, f.action.revision) for f in question.findings}
        return json_digest(
            [
                (question.kind, question.workspace, record.caller.cwd),
                (record.tool, record.arguments, handover and handover.inputs),
                sorted(actions, key=str),
                (question.basis, [(change.path, change.kind) for change in question.changes]),
            ]
        )
