"""Put one call's questions to the reviewer or a person, and act on the answer."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from nbgate.changes.entries import Entry
from nbgate.core.call import Route, new_id
from nbgate.core.cancellation import Cancellation
from nbgate.core.confirmation import Answer, Confirmation, Question, QuestionKind, State
from nbgate.core.diff import MAX_CELL, MAX_FACT, Diff
from nbgate.core.enums import Decider, Scope
from nbgate.core.errors import GateError
from nbgate.core.events import NeedsConfirmation, Seen, Settled
from nbgate.core.governance import Grant
from nbgate.core.review import Opinion
from nbgate.core.run import JOURNAL
from nbgate.gate.approval.confirmations import Confirmations
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.approval.questions import Approval
from nbgate.gate.approval.reviewer_routing import ReviewerRouter, has_reviewer
from nbgate.gate.approval.reviewer_task import ReviewerTask
from nbgate.gate.approval.webhook import Webhook
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job, Jobs
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.runs import restrictions
from nbgate.journal import Journal
from nbgate.masking.walk import FieldChange, map_text, no_field
from nbgate.policy import Policy

_CARD_SECONDS, _TEXT_SECONDS = 0.25, 5
"""How long a card, and any other kind of question, waits for its diff to be complete."""
Q = TypeVar("Q", bound=Question)


class ApprovalRequests:
    """Asks one call's questions, waits for the answers, and stores the grants that they give."""

    def __init__(
        self,
        *,
        journal: Journal,
        confirmations: Confirmations,
        webhook: Webhook,
        jobs: Jobs,
        pages: str | None,
        router: ReviewerRouter,
        job: Job,
        state: CallState,
    ) -> None:
        """`pages` is the URL path under which a Jupyter server serves cards, if one does."""
        self._journal, self._store = journal, journal.confirmations
        self._confirmations, self._webhook, self._pages = confirmations, webhook, pages
        self._jobs, self._router = jobs, router
        self._job, self._state = job, state
        self.earlier: list[Confirmation] = []
        """The approvals that this same call got in earlier passes of its named run."""
        self.answer: Answer | None = None
        """What was answered to the latest question, if anything was."""

    def can_ask(self, policy: Policy) -> bool:
        """Whether anybody could answer anything, the reviewer included."""
        return self.has_person(policy) or has_reviewer(policy)

    def has_person(self, policy: Policy) -> bool:
        return self._job.request.route is not Route.NOBODY or policy.approval.headless == "wait"

    def ask(
        self,
        question: Question,
        policy: Policy,
        until: Cancellation | None = None,
        diff_task: DiffTask | None = None,
    ) -> Answer | CallOutcome:
        """Return the approval, or else how the call ends.

        `until` replaces the job's cancellation.
        """
        draft, self.answer = self._job.run.draft, None
        up_front = draft.up_front(question) if draft else None
        reply = self._ask(up_front or question, policy, until, diff_task)
        if draft and up_front and self.answer:
            draft.may_write_directly = isinstance(reply, Answer)
            if draft.may_write_directly:
                # That card promised a review, also of this first change.
                draft.draft.deferred.add(self._state.record.key)
        return reply

    def _ask(
        self,
        question: Question,
        policy: Policy,
        until: Cancellation | None,
        diff_task: DiffTask | None,
    ) -> Answer | CallOutcome:
        entries = diff_task.entries if diff_task else ()
        if not question.draft and (known := self._earlier_answer(question, entries)):
            return known
        question = self._with_taint_warning(question, policy)
        if overruled := self._router.overruled(question):
            return self._take_answer(question, overruled)
        reviewer = self._router.refer(question, policy, diff_task, self.has_person(policy))
        if not (self.has_person(policy) or (reviewer and reviewer.is_possible)):
            if question.kind is QuestionKind.CONSENT:
                self._stop_run("Nobody was there to give the permission that this run asked for.")
            return outcomes.nobody_there(question, reviewer.cause if reviewer else "")
        confirmation_id = new_id()
        if diff_task is not None:
            # Only a card can take in a summary that comes later.
            seconds: float = _TEXT_SECONDS
            if self._job.request.route is Route.CARD:
                seconds = 0 if diff_task.has_counts else _CARD_SECONDS
            question = self._with_diff(confirmation_id, question, diff_task.wait(seconds))
        now = datetime.now(UTC)
        confirmation = Confirmation(
            **dict(question),
            confirmation_id=confirmation_id,
            call_id=self._state.record.call_id,
            route=self._job.request.route,
            script=self._job.request.caller.script,
            kernel=self._job.kernel,
            cell=self._job.request.caller.cell,
            created_at=now,
            expires_at=now + timedelta(seconds=policy.approval.timeout_seconds),
        )
        self._state.wait_for_answer()
        if reviewer is not None:
            self._router.store_review(confirmation, reviewer)
        self._store.add(confirmation, self._state.record.key)
        if diff_task is not None:
            diff_task.follow(confirmation.shown, lambda diff: self._revise(confirmation, diff))
        if self._job.turn is not None:
            self._job.turn.asked = True
        reply = self.wait(confirmation, until, reviewer, policy)
        if reviewer is not None:
            self._router.note_outcome(reviewer, approved=isinstance(reply, Answer))
        if isinstance(reply, CallOutcome) and reply.decider is Decider.USER:
            self._job.run.rejections.add(question, entries, reply.given_reason)
        return reply

    def wait(
        self,
        confirmation: Confirmation,
        until: Cancellation | None = None,
        reviewer: ReviewerTask | None = None,
        policy: Policy | None = None,
    ) -> Answer | CallOutcome:
        """Wait for the answer. `policy` names the webhook to notify; a resumed wait passes none."""
        job = self._job
        cancellation = until or job.cancellation
        announce = partial(self._announce, confirmation, policy)
        with job.run.waiting(), reviewer or nullcontext():
            self._confirmations.wait(
                confirmation,
                cancellation,
                announce=partial(reviewer.start, confirmation, announce) if reviewer else announce,
                on_seen=lambda: job.feed.put(Seen()),
            )
        job.prompts.clear()
        if job.suspended and not confirmation.kind.after_start:
            return outcomes.suspended()
        interruption = cancellation.reason
        state = State.CANCELLED if interruption else State.EXPIRED
        self._store.close(confirmation, state, interruption or "")
        if confirmation.kind is QuestionKind.SHARE:
            # The store had the output only so that any process could show the card.
            self._store.revise(confirmation.model_copy(update={"output": "", "pictures": ()}))
        settled = self._confirmations.get(confirmation.confirmation_id)
        self.answer = settled.answer
        job.feed.put(Settled(confirmation=settled))
        if reviewer and reviewer.is_withdrawn and settled.answer is None and not interruption:
            return outcomes.nobody_there(confirmation, reviewer.cause)
        if interruption or settled.state is State.CANCELLED:
            return outcomes.cancelled(interruption or settled.ending)
        if settled.answer is None:
            return outcomes.expired(settled)
        return self._take_answer(settled, settled.answer)

    def _earlier_answer(
        self, question: Question, entries: Sequence[Entry]
    ) -> Answer | CallOutcome | None:
        """The answer, if a person has given it already."""
        # An MCP client's run is its whole connection, which may serve many pieces of work.
        if self._job.request.route is not Route.MCP:
            reason = self._job.run.rejections.find(question, entries)
            if reason is not None:
                return outcomes.rejected_before(reason)
        for asked in reversed(self.earlier):
            if asked.answer and Approval(asked.question).answers(question):
                self.earlier.remove(asked)
                scope = Scope.RUN if asked.answer.remember in (Scope.RUN, Scope.KERNEL) else None
                answer = asked.answer.model_copy(update={"route": JOURNAL, "remember": scope})
                return self._take_answer(asked.model_copy(update=dict(question)), answer)
        return None

    def _with_taint_warning(self, question: Question, policy: Policy) -> Question:
        is_tainted = self._state.record.tainted and policy.approval.ask_when_tainted
        warning = (
            restrictions.taint_warning(self._job.run, question.findings) if is_tainted else None
        )
        if warning is None:
            return question
        # A tainted run ignores longer grants, so none is offered.
        scopes = tuple(scope for scope in question.scopes if scope is Scope.RUN)
        return question.model_copy(
            update={"warnings": (warning, *question.warnings), "scopes": scopes}
        )

    def _with_diff(self, confirmation_id: str, question: Q, diff: Diff) -> Q:
        scrubber = self._state.scrubber
        shown = _masked(diff, scrubber.text, scrubber.field)
        if privacy := self._state.privacy:
            real_diffs = self._confirmations.real_diffs
            # A summary can come after its card has closed.
            if confirmation_id in real_diffs or not isinstance(question, Confirmation):
                real_diffs[confirmation_id] = shown
            if privacy.hides_rows():
                bare = (s.model_copy(update={"samples": (), "columns": ()}) for s in shown.sections)
                shown = shown.model_copy(update={"sections": tuple(bare)})
            shown = _masked(privacy.masked_diff(shown), privacy.mask_for(shown))
        return question.model_copy(update={"shown": shown, "diff": shown.text(samples=False)})

    def _revise(self, confirmation: Confirmation, diff: Diff) -> None:
        with suppress(GateError):
            self._store.revise(self._with_diff(confirmation.confirmation_id, confirmation, diff))

    def _announce(
        self, confirmation: Confirmation, policy: Policy | None, review: Opinion | None = None
    ) -> None:
        if policy is not None:
            self._webhook.announce(confirmation, policy.approval)
        confirmation = confirmation.model_copy(update={"review": review})
        token, pages = None, self._pages
        if self._job.request.route is Route.PROMPT:
            token = secrets.token_urlsafe()
            self._job.prompts[token] = confirmation.confirmation_id
        by_card = pages is not None and self._job.request.route is Route.CARD
        page = f"{pages}{confirmation.confirmation_id}" if by_card else None
        self._job.feed.put(NeedsConfirmation(confirmation=confirmation, page=page, token=token))

    def _take_answer(self, confirmation: Question, answer: Answer) -> Answer | CallOutcome:
        self._state.set_answer_route(answer.route)
        if answer.is_narrow:
            self._state.set_decision(answer.decider, answer.reason)
            return answer if answer.approved else outcomes.rejected_by_reviewer(answer.reason)
        if not answer.approved:
            stop = answer.stop or confirmation.kind is QuestionKind.CONSENT
            if stop:
                self._stop_run(f"The user stopped this run. {answer.reason}".strip())
            return outcomes.rejected(answer.reason, stop)
        self._state.set_decision(Decider.USER, answer.grounds)
        if self._state.forced_ask_reason in confirmation.plugin_asks:
            self._state.forced_ask_reason = None
        if answer.arguments is None:
            self._remember(confirmation, answer)
        return answer

    def _stop_run(self, reason: str) -> None:
        run_id = self._job.request.run_id
        self._journal.runs.stop(run_id, self._state.scrubber.text(reason))
        for job in self._jobs.where(lambda job: job.request.run_id == run_id):
            if job is not self._job:
                job.cancel(reason)

    def _remember(self, confirmation: Question, answer: Answer) -> None:
        request = self._job.request
        holders = {
            Scope.RUN: request.run_id,
            Scope.KERNEL: request.caller.id,
            Scope.WORKSPACE: confirmation.workspace,
        }
        outlives_gate = request.route is Route.HTTP
        for permit in confirmation.permits_for(answer.reach):
            scope = answer.remember or (Scope.RUN if permit.kind.once_a_run else None)
            if scope is None:
                continue
            grant = Grant(
                grant_id=new_id(),
                permit=permit,
                scope=scope,
                holder=holders[scope],
                workspace=confirmation.workspace,
                created_at=datetime.now(UTC),
                gate=None if outlives_gate or scope is Scope.WORKSPACE else self._state.record.gate,
            )
            self._journal.governance.set_grant(grant.grant_id, grant, answer.route)


def _masked(diff: Diff, mask: Callable[[str], str], field: FieldChange = no_field) -> Diff:
    """A mask can be longer than its value, and a cell or a fact that is too long would not load."""

    def fitted(text: str) -> str:
        masked = mask(text)
        most = next((size for size in (MAX_CELL, MAX_FACT) if len(text) <= size), len(masked))
        return masked if len(masked) <= most or "\n" in text else masked[: most - 1] + "…"

    return map_text(diff, fitted, change_field=field)
