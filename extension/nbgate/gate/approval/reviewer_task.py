"""Run one review while a person may also answer. The first answer settles the question."""

import logging
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from nbgate.core.call import Route
from nbgate.core.cancellation import Cancellation
from nbgate.core.confirmation import Answer, Confirmation, State
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import Reviewed
from nbgate.core.review import REVIEWER, Opinion, ReviewState
from nbgate.core.tool import ToolSource
from nbgate.gate.approval.confirmations import Confirmations
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.job import Job
from nbgate.gate.registry.catalog import Catalog
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.reviewer import NoReview, ReviewerCommands, ReviewInput, ReviewLoop, Setup
from nbgate.sandbox import Sandboxes
from nbgate.tools.programs.staging import showing_draft

_POLL_SECONDS = 0.1
_JOIN_SECONDS = 5
_INTERNAL_ERROR = "nbgate had an internal error, which is in its log."
_SETTLED_FIRST = "The question was settled before it had decided."


@dataclass(frozen=True)
class ReviewerResources:
    """The parts of a gate that a review uses."""

    journal: Journal
    confirmations: Confirmations
    sandboxes: Sandboxes
    catalog: Catalog
    log: logging.Logger


class ReviewerTask:
    """One review, on its own thread. Leaving it as a context manager stops the review."""

    def __init__(
        self,
        resources: ReviewerResources,
        job: Job,
        state: CallState,
        policy: Policy,
        diff_task: DiffTask | None,
        attended: bool,
    ) -> None:
        """`attended` says whether a person can be asked."""
        self._resources, self._job, self._state, self._policy = resources, job, state, policy
        self._diff_task, self._attended = diff_task, attended
        self.opinion = Opinion()
        self.is_withdrawn = False
        """Whether the question was taken back, as the reviewer failed and nobody is there."""
        self._scrubber = state.scrubber
        self._setup: Setup | None = None
        self._veto: Opinion | None = None
        self._check: Callable[[], None] = lambda: None
        self._stop = Cancellation()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        """Close the model's connection and kill any command, then wait for the review's record."""
        self._stop.cancel(self._job.cancellation.reason or _SETTLED_FIRST)
        if self._thread is not None:
            self._thread.join(_JOIN_SECONDS)

    @property
    def is_possible(self) -> bool:
        return self._setup is not None

    @property
    def cause(self) -> str:
        """Why the question is left to a person, if it is."""
        return self.opinion.lines()[-1] if self.opinion.stand is ReviewState.UNDECIDED else ""

    def prepare(self, setup: Setup, veto: Opinion | None, check: Callable[[], None]) -> None:
        """`veto` is an earlier rejection of the same question. `check` raises past the limits."""
        self._setup, self._veto, self._check = setup, veto, check
        self._scrubber = self._state.scrubber.plus("reviewer.key", setup.secrets)
        self.opinion = Opinion(model=self._scrubber.text(setup.model))

    def start(self, confirmation: Confirmation, announce: Callable[[Opinion], None]) -> None:
        """Start the review.

        A card is shown at once, but a text prompt cannot be withdrawn, so waits.
        """
        at_once = self._job.request.route is Route.CARD or not self.is_possible
        self._emit_opinion(confirmation)
        if at_once:
            announce(self.opinion)

        def work() -> None:
            self._review_or_give_up(confirmation)
            self._emit_opinion(confirmation)
            if at_once or self._stop.cancelled or not self.cause:
                return
            if self._attended:
                announce(self.opinion)
            else:
                self._withdraw(confirmation)

        if self.is_possible:
            self._thread = threading.Thread(target=work, name="nbgate-review", daemon=True)
            self._thread.start()

    def _review_or_give_up(self, confirmation: Confirmation) -> None:
        try:
            self._review(confirmation)
        except Exception as error:
            trace = self._scrubber.text(traceback.format_exc())
            self._resources.log.error("A review failed, in call %s\n%s", self._job.call_id, trace)
            why = error.message if isinstance(error, GateError) else _INTERNAL_ERROR
            self.opinion = self.opinion.ended(ReviewState.UNDECIDED, self._scrubber.text(why))
            with suppress(GateError):
                self._resources.journal.reviews.save(confirmation.confirmation_id, self.opinion)

    def _withdraw(self, confirmation: Confirmation) -> None:
        self.is_withdrawn = True
        journal, cause = self._resources.journal, self.cause
        journal.backlog.attempt(
            lambda: journal.confirmations.close(confirmation, State.CANCELLED, cause)
        )

    def _review(self, confirmation: Confirmation) -> None:
        resources, record, setup = self._resources, self._state.record, self._setup
        assert setup is not None
        name, store = confirmation.confirmation_id, resources.journal.reviews

        def report(opinion: Opinion) -> None:
            self.opinion = opinion
            store.save(name, opinion)
            self._emit_opinion(confirmation)

        commands = ReviewerCommands.of(resources.sandboxes, self._policy, record.call, record.spec)
        if commands and (privacy := self._state.privacy):
            hidden = tuple(privacy.hidden_from_reviewer())
            commands = replace(commands, private=hidden, mask=privacy.masked)
        if commands and (context := self._state.plan_context) and context.view.tree:
            commands = replace(commands, on_view=partial(showing_draft, context))
        loop = ReviewLoop(setup, commands, self._scrubber.text, self._stop, report)
        if self._veto is not None:
            opinion = self.opinion.ended(ReviewState.REJECTED, self._veto.reason)
        else:
            opinion = self._checked(loop.run(lambda: self._review_input(confirmation, loop)))
        transcript = self._scrubber.clean(loop.transcript) if setup.transcripts else None
        # On disk before it can take effect.
        store.save(name, opinion, transcript)
        if opinion.stand.decides and not self._answer(confirmation, opinion):
            opinion = opinion.ended(ReviewState.STOPPED, self._stop.reason or _SETTLED_FIRST)
            store.save(name, opinion, transcript)
        self.opinion = opinion

    def _checked(self, opinion: Opinion) -> Opinion:
        """Withhold an approval if concurrent reviews have reached the limit on rejections."""
        try:
            if opinion.stand is ReviewState.APPROVED:
                self._check()
        except NoReview as why:
            return opinion.ended(ReviewState.UNDECIDED, str(why))
        return opinion

    def _review_input(self, asked: Confirmation, loop: ReviewLoop) -> ReviewInput:
        if self._diff_task is not None:
            while not (diff := self._diff_task.wait(_POLL_SECONDS)).complete:
                if self._stop.cancelled or loop.seconds_left <= 0:
                    raise NoReview("The summary of the changes was not ready in time.")
            diff = self._scrubber.clean(diff)  # Masks depend on the file, so go by section.
            asked = asked.model_copy(update={"shown": diff, "diff": diff.text(samples=False)})
        record, description = self._state.record, ""
        if record.spec is not None and record.spec.source is not ToolSource.BUILTIN:
            tool = self._resources.catalog.find(record.call, self._policy)
            description = self._policy.spec(tool.spec).description
        intent = self._job.run.settings.intent or ""
        given = self._scrubber.clean((asked.question, intent, record.caller.cwd, description))
        review_input, privacy = ReviewInput.of(*given), self._state.privacy
        if privacy and asked.kind.after_start and privacy.needs_person():
            raise NoReview("The call has read private data, which only a person may see.")
        return ReviewInput(**privacy.masked(vars(review_input))) if privacy else review_input

    def _answer(self, confirmation: Confirmation, opinion: Opinion) -> bool:
        approved = opinion.stand is ReviewState.APPROVED
        answer = Answer(approved=approved, reason=opinion.reason, route=REVIEWER, by=opinion.model)
        try:
            self._resources.confirmations.answer(confirmation, answer, self._scrubber)
        except GateError as error:
            if error.code is not ErrorCode.CONFLICT:
                raise
            return False
        return True

    def _emit_opinion(self, confirmation: Confirmation) -> None:
        event = Reviewed(confirmation_id=confirmation.confirmation_id, opinion=self.opinion)
        self._job.feed.put(event)
