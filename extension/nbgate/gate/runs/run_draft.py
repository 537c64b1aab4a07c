"""A run's draft in the gate: which questions it puts off, and who may use it when."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nbgate.changes.drafts.draft import Draft
from nbgate.core.action import ActionKind
from nbgate.core.cancellation import Cancellation
from nbgate.core.confirmation import Question
from nbgate.core.draft import DraftCard
from nbgate.core.enums import Decider, Decision, Risk
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.result import Result
from nbgate.core.verdict import Finding, Verdict
from nbgate.gate.runs.earlier_reviews import EarlierReviews

_DEFERRED = "Its changes wait for the review of the run's draft."
_UP_FRONT = (
    "Programs cannot get a private copy of the files here. If you approve, this task changes your "
    "real files as it goes, with no card for each change. At its end, one card lets you keep or "
    "take back each file."
)


def may_wait_for_review(finding: Finding) -> bool:
    """Whether only the mode asks about it, and it is a kind of write that a draft can hold."""
    asks = finding.decision is Decision.ASK and not finding.is_restricted_by_rule
    is_write = finding.action.kind in (ActionKind.WRITE, ActionKind.SQL)
    return asks and is_write and finding.risk is Risk.L1 and not finding.action.in_editor


class RunDraft:
    """Shares a draft between the calls of its run and its reviews. It is thread-safe.

    Calls may run side by side. A review waits for them, and they for it.
    """

    def __init__(self, draft: Draft, on_error: Callable[[OSError], None]) -> None:
        """`on_error` is told if the draft cannot be parked."""
        self.draft, self._on_error = draft, on_error
        self.may_write_directly: bool | None = None
        """Where programs are paused, the answer to the card up front. None until it is asked."""
        self.outcome: Result | None = None
        """Of the latest review that ended the draft."""
        self.earlier: EarlierReviews | None = None
        """Set in a named run."""
        self._changed = threading.Condition()
        self._calls, self._is_under_review, self._is_closed = 0, False, False

    def deferred(self, verdict: Verdict, key: str, *, sees_draft: bool) -> Verdict:
        """Allow the call `key` if all that it must ask can wait for the review."""
        can_wait = self.may_write_directly if self.draft.owner.is_direct else sees_draft
        asks = verdict.decision is Decision.ASK
        if not (asks and can_wait and self._can_wait(verdict.findings, verdict.plugin_asks)):
            return verdict
        self.draft.deferred.add(key)
        allowed = {"decision": Decision.ALLOW, "decider": Decider.DRAFT, "reason": _DEFERRED}
        findings = tuple(
            each.model_copy(update=allowed) if each.decision is Decision.ASK else each
            for each in verdict.findings
        )
        return verdict.model_copy(
            update={**allowed, "findings": findings, "permits": (), "wider": ()}
        )

    def up_front(self, question: Question) -> Question | None:
        """In place of the first question that could wait, the request to write directly."""
        is_open = self.draft.owner.is_direct and self.may_write_directly is None
        if not (is_open and self._can_wait(question.findings, question.plugin_asks)):
            return None
        if question.draft or question.missing or question.doubt:
            return None
        return question.model_copy(
            update={
                "summary": "Let this task write to your files directly",
                "reason": f"Its first change: {question.summary}",
                "warnings": (_UP_FRONT, *question.warnings),
                "draft": DraftCard(steps=(), shown=0, is_direct=True),
                "editable": False,
                "choices": (),
                "permits": (),
                "offers": (),
                "scopes": (),
            }
        )

    @contextmanager
    def calling(self, cancellation: Cancellation) -> Iterator[None]:
        with self._turn(lambda: not self._is_under_review, cancellation):
            self._calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._calls -= 1
                self._leave()

    @contextmanager
    def reviewing(self, cancellation: Cancellation) -> Iterator[None]:
        with self._turn(lambda: not (self._calls or self._is_under_review), cancellation):
            self._is_under_review = True
        try:
            yield
        finally:
            with self._changed:
                self._is_under_review = False
                self._leave()

    @property
    def is_under_review(self) -> bool:
        return self._is_under_review

    def close(self) -> None:
        """Leave the draft in the store, as soon as nothing uses it."""
        with self._changed:
            self._is_closed = True
            self._leave()

    def _can_wait(self, findings: Sequence[Finding], plugin_asks: Sequence[str]) -> bool:
        """Whether something asks, and nothing but the mode, about a write to the workspace."""
        asking = [each for each in findings if each.decision is not Decision.ALLOW]
        return bool(asking) and not plugin_asks and all(map(self._is_plain_write, asking))

    def _is_plain_write(self, finding: Finding) -> bool:
        if not may_wait_for_review(finding):
            return False
        if finding.action.kind is ActionKind.SQL:
            # A statement is L1 if it writes to files of the workspace that cannot be staged.
            return self.draft.owner.is_direct
        return self.draft.covers(finding.action.subject)

    @contextmanager
    def _turn(self, is_free: Callable[[], bool], cancellation: Cancellation) -> Iterator[None]:
        with cancellation.calling(self._wake), self._changed:
            self._changed.wait_for(lambda: is_free() or cancellation.cancelled)
            if not is_free():
                raise GateError(ErrorCode.CANCELLED, "It was cancelled before it started.")
            yield

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _leave(self) -> None:
        self._changed.notify_all()
        if self._is_closed and not (self._calls or self._is_under_review):
            try:
                self.draft.park()
            except OSError as error:
                self._on_error(error)
