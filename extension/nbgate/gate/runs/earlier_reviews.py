"""The reviews of a named run's earlier passes, which a replay gives again in their turn."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.drafts.draft import Draft, Step
from nbgate.changes.drafts.rebase import rebased
from nbgate.changes.entries import Conflict
from nbgate.core.draft import DraftFate
from nbgate.core.record import CallSummary, Record
from nbgate.core.result import Result


class EarlierReviews:
    """Follows a pass through the earlier steps, to know which review came after them."""

    def __init__(self, reviews: Sequence[Record], store: ChangeStore) -> None:
        self._store, ordered = store, sorted(reviews, key=lambda review: review.created_at)
        self._reviews = [
            review
            for number, review in enumerate(ordered, 1)
            if _has_ended_draft(review)
            # After such a rejection the model went on, and so must its replay.
            or (review.details.has_reason and _is_followed(review, ordered[number:]))
        ]
        self._reached: datetime | None = None
        self._shown: set[str] = set()

    def reach(self, step: CallSummary, draft: Draft) -> None:
        """Note that an earlier step has come up again.

        If its review left files out, the draft gets them back. The step would otherwise find that
        they are not as the run left them, and ask.
        """
        self._reached = step.created_at
        review = next(filter(_has_ended_draft, self._following()), None)
        if review and review.key not in self._shown and not draft.has_news:
            self._shown.add(review.key)
            with suppress(OSError, Conflict):
                self._show_left_out(review, draft)

    def replay_next(self, *, only_rejection: bool) -> Result | None:
        """The result of the review that followed the steps which have come up, if one did."""
        review = next(iter(self._following()), None)
        if review is None or review.result is None or (only_rejection and _has_ended_draft(review)):
            return None
        self._reached = None if _has_ended_draft(review) else review.created_at
        return review.result.model_copy(update={"replayed": True})

    def _following(self) -> list[Record]:
        reached = self._reached
        return [review for review in self._reviews if reached and review.created_at > reached]

    def _show_left_out(self, review: Record, draft: Draft) -> None:
        if self._store.has_expired(review.key):
            return
        kept = self._store.change_set(review.key).load()
        found = rebased(kept.staged, kept.contents, ())
        entries = fitted([e for e in found.entries if e.path not in found.conflicts], draft.view)
        if entries and all(draft.collects(entry.path) for entry in entries):
            draft.add(Step(review.key, entries, was_left_out=True), kept.contents)


def _has_ended_draft(review: Record) -> bool:
    return review.details.draft not in (None, DraftFate.KEPT)


def _is_followed(review: Record, later: Sequence[Record]) -> bool:
    return any(other.run_id == review.run_id for other in later)
