"""Start a run's draft, go on with a stored one, and list those that wait for a review."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nbgate.changes.capture.layers import Layers
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.drafts.draft import Draft, DraftInUse
from nbgate.changes.drafts.stored import StoredDraft, drafts_in
from nbgate.changes.store import layout
from nbgate.core.call import Caller
from nbgate.core.draft import REVIEW, DraftFate, DraftInfo, DraftOwner
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.record import Record
from nbgate.core.run import ReviewTime
from nbgate.core.text import one_line
from nbgate.gate.runs.earlier_reviews import EarlierReviews
from nbgate.gate.runs.run_draft import RunDraft
from nbgate.gate.workspaces import Workspaces
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.policy.paths import within
from nbgate.sandbox import Sandboxes

_IN_USE = "That draft is open in another run or review. End that, or answer its card, first."


class Drafts:
    """The drafts of one store."""

    def __init__(
        self,
        journal: Journal,
        workspaces: Workspaces,
        sandboxes: Sandboxes,
        layers: Layers,
        log: logging.Logger,
    ) -> None:
        self._journal, self._workspaces, self._log = journal, workspaces, log
        self._sandboxes, self._layers = sandboxes, layers

    def start(self, run_id: str, name: str | None, caller: Caller, policy: Policy) -> RunDraft:
        """An empty draft."""
        folders = sorted(set(policy.folders))
        folders = [f for f in folders if not any(f != o and within(f, o) for o in folders)]
        staged = [folder for folder in folders if self._can_stage(folder, policy)]
        is_direct = not any(within(str(policy.root), folder) for folder in staged)
        return self._new(
            DraftOwner(
                run_id=run_id,
                name=name,
                workspace=str(policy.root),
                caller=caller,
                folders=tuple(folders if is_direct else staged),
                bypassed=policy.always_writable,
                is_direct=is_direct,
            )
        )

    def go_on(self, own: RunDraft, earlier: Collection[str]) -> None:
        """Have an empty draft go on from that of an `earlier` run, if one is unreviewed."""
        draft = own.draft
        for stored in self._stored(draft.owner.workspace) if earlier and not draft.has_news else ():
            fits = (stored.owner.is_direct, stored.owner.folders) == (
                draft.owner.is_direct,
                draft.owner.folders,
            )
            if fits and stored.owner.run_id in earlier:
                draft.clear()
                _take_over(draft, stored)
                return

    def enter_again(self, own: RunDraft, earlier: Collection[str], store: ChangeStore) -> None:
        """Prepare the draft of a named run for the replay of its `earlier` passes."""
        owner = own.draft.owner
        self.go_on(own, earlier)
        reviews = self._journal.calls.of_tool(REVIEW, owner.name or "", owner.workspace)
        own.earlier = EarlierReviews([each for each in reviews if each.run_id in earlier], store)

    def find(self, run: str | None, workspace: str | None) -> StoredDraft:
        """The draft of the run with this id or name, or else the latest whose run has ended."""
        for stored in self._stored(workspace):
            if run in (stored.owner.run_id, stored.owner.name) if run else stored.is_parked:
                return stored
        which = f"The run {one_line(run, 80)} has no draft" if run else "There is no draft here"
        raise GateError(ErrorCode.NOT_FOUND, f"{which} that waits for a review.")

    def reopen(self, stored: StoredDraft) -> RunDraft:
        """Close it after its review."""
        own = self._new(stored.owner)
        _take_over(own.draft, stored)
        return own

    def listed(self, workspace: str | None = None) -> list[DraftInfo]:
        found = []
        for stored in self._stored(workspace):
            with suppress(OSError):
                found.append(stored.info())
        return [info for info in found if info.steps]

    def recover(self) -> None:
        """Park the drafts that a dead gate had open."""
        self._stored(None)

    def add_cut_off(self, call: Record) -> None:
        """If a dead gate's call wrote real files in a run with a draft, have the review show it."""
        found = [each for each in self._stored(call.workspace) if each.owner.run_id == call.run_id]
        policy = self._workspaces.policy(call.caller)
        if found:
            draft = self._new(found[0].owner).draft
        elif self._journal.runs.settings(call.run_id).review is ReviewTime.END:
            draft = self.start(call.run_id, call.run_name, call.caller, policy).draft
        else:
            return
        if call.tool == REVIEW or not draft.owner.is_direct:
            return
        try:
            if found:
                draft.take_over(found[0].home)
            try:
                if all(step.key != call.key for step in draft.steps):
                    draft.deferred.add(call.key)
                    store = self._workspaces.change_store(policy, call.workspace)
                    store.change_set(call.key, draft).load().note_direct_step()
            finally:
                draft.park()
        except (DraftInUse, OSError) as error:  # The call can still be undone by itself.
            self._log.error("Call %s was not added to its run's draft: %r", call.call_id, error)

    def _stored(self, workspace: str | None) -> list[StoredDraft]:
        top = self._journal.folder / "changes"
        stores = (
            [self._workspaces.changes_of(workspace)] if workspace else layout.workspaces_in(top)
        )
        found = drafts_in(stores)
        left = (each for each in found if not each.is_parked or self._is_over(each))
        if [each for each in left if self._put_away(each)]:
            found = drafts_in(stores)
        return [each for each in found if not self._has_expired(each)]

    def _is_over(self, stored: StoredDraft) -> bool:
        """Whether a review has settled it, and its gate has not removed it."""
        review = self._journal.calls.get(key) if (key := stored.review) else None
        fate = review.result.details.draft if review and review.result else None
        return fate not in (None, DraftFate.KEPT)

    def _put_away(self, stored: StoredDraft) -> bool:
        """Park it, or remove it if it is over. False if its gate is alive, and has it open."""
        draft = self._new(stored.owner).draft
        try:
            draft.take_over(stored.home)
            if self._is_over(stored):
                draft.clear()
            else:
                draft.park()
        except DraftInUse:
            return False
        except OSError as error:
            self._not_parked(error)
        return True

    def _has_expired(self, stored: StoredDraft) -> bool:
        policy = self._workspaces.policy(stored.owner.caller)
        keep_seconds = self._workspaces.change_store(policy).keep_seconds
        return stored.is_parked and time.time() - stored.updated_at > keep_seconds

    def _new(self, owner: DraftOwner) -> RunDraft:
        store = self._workspaces.changes_of(owner.workspace)
        return RunDraft(Draft(store, owner, lambda: self._layers.folder), self._not_parked)

    def _not_parked(self, error: OSError) -> None:
        self._log.error("A draft could not be put away, which is tried again later: %s", error)

    def _can_stage(self, folder: str, policy: Policy) -> bool:
        try:
            sandbox = self._sandboxes.get(policy.sandbox.backend)
        except GateError:
            return False
        is_wanted = policy.changes.method == "auto" and sandbox.confined
        return is_wanted and sandbox.can_stage(Path(folder), self._layers.folder)


def _take_over(draft: Draft, stored: StoredDraft) -> None:
    try:
        draft.take_over(stored.home)
    except DraftInUse:
        raise GateError(ErrorCode.CONFLICT, _IN_USE) from None
    except OSError as error:
        message = f"The draft could not be opened: {error.strerror}."
        raise GateError(ErrorCode.STORE_UNAVAILABLE, message) from None
