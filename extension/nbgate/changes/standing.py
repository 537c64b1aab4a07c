"""Work out which changes of a run are in the files, given its undos and its drafts' reviews.

A change set knows only whether it has been undone. That is not enough for a step of a draft: the
review may have left its changes out. The step may itself be an undo, made so that an earlier step
could run again, and if the review left that out, the earlier step's changes are still in the files.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Entry
from nbgate.core.draft import DraftFate
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record


class StandingChanges:
    """A snapshot. Make a new one after an undo or a review."""

    def __init__(
        self,
        store: ChangeStore,
        commands: Sequence[Record],
        *,
        counts_unreviewed: bool,
        in_draft: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`commands` are the workspace's reviews, undos and applies since the run began.

        With `counts_unreviewed`, a step stands until a review leaves it out. `in_draft` has, by a
        review's key, the paths that it left out and that the run's open draft has taken up again.
        """
        self._store, self._commands = store, commands
        self._counts_unreviewed, self._in_draft = counts_unreviewed, in_draft or {}
        self._change_sets: dict[str, ChangeSet] = {}
        self._reviews: dict[str, list[Record]] = defaultdict(list)
        """By the key of each step that they included, or of a review whose leftovers they did."""
        for review in commands:
            if review.details.draft not in (None, DraftFate.KEPT):
                for key in (*review.details.steps, *review.details.later_steps):
                    self._reviews[key].append(review)

    def of(self, key: str) -> list[Entry]:
        """The changes of a call that are in the files."""
        change_set = self._load(key)
        paths = _paths(change_set.in_effect())
        if len(paths) < len(change_set.seen_by_run):
            paths |= self._undone_in_vain(key)
        paths -= self.left_out(key)
        return [entry for entry in change_set.seen_by_run if entry.path in paths]

    def left_out(self, key: str) -> set[str]:
        """The paths that a call changed in a draft, and whose changes did not get past that."""
        own = _paths(self._load(key).drafted)
        if not (own and key in self._reviews):
            return set() if self._counts_unreviewed else own
        review = self._reviews[key][0]
        if not (applied := self._applied(review, key)):
            return own
        # A path that was not offered is one that the draft made and removed again. It follows
        # the rest, unless it could be among left-out changes that have expired.
        kept = self._load(review.key)
        is_known = kept.staged or review.details.draft is DraftFate.APPLIED
        return (own & _paths((*kept.made, *kept.staged)) if is_known else own) - applied

    def _applied(self, review: Record, step: str) -> set[str]:
        """The paths that a review applied for one of its steps, at once or afterwards."""
        change_set = self._load(review.key)
        paths = set() if step in review.details.later_steps else _paths(change_set.made)
        paths.update(self._in_draft.get(review.key, ()))
        for act in self._commands:
            is_its = act.tool == "apply" and act.arguments.get("call_id") == review.call_id
            if is_its and act.status is Status.OK:
                paths |= _paths(self._load(act.key).in_effect())
        for later in self._reviews.get(review.key, ()):
            applied = self._applied(later, review.key)
            paths |= applied & _paths(change_set.staged) if change_set.staged else applied
        return paths

    def _undone_in_vain(self, key: str) -> set[str]:
        """The paths of a call that were undone only in a draft, whose review left that out."""
        in_vain, undone = set[str](), set[str]()
        for undo in self._undos.get(key, ()):
            paths, left_out = _paths(self._load(undo).in_effect()), self.left_out(undo)
            in_vain |= paths & left_out
            undone |= paths - left_out
        if in_vain and not undone:
            return _paths(self._load(key).seen_by_run)
        return in_vain - undone

    @cached_property
    def _undos(self) -> dict[str, list[str]]:
        """By the key of each call that they undid."""
        found = defaultdict(list)
        for command in self._commands:
            for key in self._store.change_set(command.key).undoes:
                found[key].append(command.key)
        return found

    def _load(self, key: str) -> ChangeSet:
        if key not in self._change_sets:
            self._change_sets[key] = self._store.change_set(key).load()
        return self._change_sets[key]


def _paths(entries: Iterable[Entry]) -> set[str]:
    return {entry.path for entry in entries}
