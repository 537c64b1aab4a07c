"""The change sets of one workspace, and the limits on how much of them is kept."""

import fcntl
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.changes import eviction
from nbgate.changes.capture.direct_writes import WRITING
from nbgate.changes.change_set import KEPT, ChangeSet
from nbgate.changes.drafts.draft import Draft
from nbgate.changes.entries import Conflict, Entry, Form
from nbgate.changes.folder_moves import paths_in
from nbgate.changes.late_files import IsGuarded, always_guarded
from nbgate.changes.store import blocks, layout, loss_messages, overwrites, space, tally, unapplied
from nbgate.changes.store.packing import pack
from nbgate.changes.store.usage import CallUsage

_SWEEP_SECONDS = 3600
_SLACK = 20
"""The budgets are checked whenever a twentieth of one, or of the free space, has been added."""

_claims: dict[str, str] = {}
_claiming = threading.Lock()
_turn = threading.Lock()


@dataclass(frozen=True)
class ChangeStore:
    """One workspace's change sets on disk. It opens them and enforces the storage budgets."""

    folder: Path
    """The workspace's own folder in the store."""
    budget: int
    """The bytes of earlier contents that are kept for undo."""
    keep_seconds: float
    """How long changes that were not applied are kept."""
    unapplied_budget: int = sys.maxsize
    """The bytes that those changes may take."""
    root: str = ""
    """The workspace, from which messages name files."""
    is_guarded: IsGuarded = always_guarded

    def change_set(self, key: str, draft: Draft | None = None) -> ChangeSet:
        return ChangeSet(self, key, draft)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lock the store, so that only one thread of one gate applies changes at a time."""
        with _turn, (self.folder.parent / "lock").open("a") as lock:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def claim(self, paths: Iterable[str], key: str) -> None:
        """Keep this gate's other calls from paths that a running program may write."""
        with _claiming:
            wanted = dict.fromkeys(paths, key)
            _check(wanted, key)
            _claims.update(wanted)

    def release(self, key: str) -> None:
        with _claiming:
            for path in [path for path, holder in _claims.items() if holder == key]:
                del _claims[path]

    def check_unclaimed(self, entries: Iterable[Entry], key: str) -> None:
        claimable = (
            e for e in entries if e.listing or not (e.after and e.after.form is Form.FOLDER)
        )
        _check(paths_in(claimable), key)

    def take_in(self, change_set: ChangeSet) -> list[str]:
        """Compress a finished call's contents. Returns a message for each thing evicted to fit."""
        with suppress(OSError):
            overwrites.mark(change_set.contents, change_set.made)
        # A server's rows are compressed already, and share no blocks.
        rows = (node for entry in change_set.undoable_rows for node in (entry.before, entry.after))
        try:
            added = pack(change_set.home, skipped={node.digest for node in rows if node})
        finally:
            change_set.contents.finish()
        swept = self.sweep(change_set) if self._is_due(added) else []
        return [*loss_messages.postponed(self.folder), *swept]

    def sweep(self, ending: ChangeSet | None = None) -> list[str]:
        """Drop what is past its time or past a budget, and say what that loses.

        If the unapplied changes of the call that is `ending` go, its `staged` is emptied.
        """
        tally.reset(self.folder)
        self._expire()
        said, room = [], self.unapplied_budget * (1 - 1 / _SLACK)
        # A step that fails must not stop the next, or hide what the last one dropped.
        with suppress(OSError):
            excess = unapplied.past_budget(unapplied.calls_in([self.folder]), room)
            said += self._drop(excess, loss_messages.OVER_BUDGET, ending)
        with suppress(OSError):
            said += self._yield_disk(unapplied.past_disk_share(self.folder.parent), ending)
        with suppress(OSError):
            said += self._evict(ending.key if ending else "")
        return said

    def make_room(self) -> None:
        """Before a call, drop unapplied changes if the disk is nearly full."""
        top = self.folder.parent
        with suppress(OSError):
            if space.free(top) < unapplied.NEARLY_FULL:
                self.give_up(unapplied.past_disk_share(top))

    def give_up(self, excess: unapplied.Excess) -> None:
        """Drop `excess` outside any call. A workspace's next call that changes files reports it."""
        for sentence in self._yield_disk(excess):
            loss_messages.postpone(self.folder, sentence)

    def take_in_set_aside(self, uppers: Sequence[Path]) -> list[str]:
        """As `take_in`, for the folders that `OverlayView.set_aside` returns."""
        top = self.folder.parent
        try:
            ran_out = space.free(top) < space.HEADROOM
            excess = unapplied.past_disk_share(top, ran_out=ran_out)
            said = self._yield_disk(excess)
        except OSError:
            return []
        largest_first = list(excess.files)[::-1]
        own = [str(f.relative_to(u)) for f in largest_first for u in uppers if f.is_relative_to(u)]
        return [loss_messages.of_set_aside(own), *said] if own else said

    def has_expired(self, key: str) -> bool:
        try:
            return time.time() - (self.folder / key / KEPT).stat().st_mtime > self.keep_seconds
        except FileNotFoundError:
            return False

    def _is_due(self, added: int) -> bool:
        try:
            tally.add(self.folder, added)
        except OSError:
            return True
        least = min(self.budget, self.unapplied_budget, space.free(self.folder))
        return tally.exceeds(self.folder, least / _SLACK, min(_SWEEP_SECONDS, self.keep_seconds))

    def _expire(self) -> None:
        expired = [home for home in layout.folders_in(self.folder) if self.has_expired(home.name)]
        for home in expired:
            with suppress(OSError):
                change_set = self.change_set(home.name).load()
                change_set.discard()
                change_set.contents.finish()
        if expired:
            self._collect()

    def _evict(self, key: str) -> list[str]:
        busy = {KEPT, WRITING, layout.RUNNING}
        calls = [
            c for c in map(CallUsage, layout.folders_in(self.folder)) if busy.isdisjoint(c.files)
        ]
        for call in calls:
            call.drop_unpacked(before=time.time() - _SWEEP_SECONDS)
        spare = self.budget / _SLACK
        room = self.budget - spare
        # This upper bound spares most sweeps the reading of every recipe.
        if sum(call.size for call in calls) + sum(blocks.sizes(self.folder).values()) <= room:
            return []
        lost = eviction.evict(calls, self.change_set, room, spare, key)
        self._collect()
        return [loss_messages.of_undo(lost, self.root)] if lost else []

    def _yield_disk(self, excess: unapplied.Excess, ending: ChangeSet | None = None) -> list[str]:
        """Drop `excess`. Returns only this workspace's messages, so no other's file names leak."""
        for file in excess.files:
            with suppress(OSError):
                file.unlink()
        said = []
        for folder in {call.home.parent for call in excess.calls}:
            calls = [call for call in excess.calls if call.home.parent == folder]
            if folder == self.folder:
                said = self._drop(calls, loss_messages.DISK_IS_SHORT, ending)
            else:
                other = replace(self, folder=folder, root="")
                for sentence in other._drop(calls, loss_messages.DISK_IS_SHORT):
                    loss_messages.postpone(folder, sentence)
        return said

    def _drop(
        self, calls: Sequence[CallUsage], remedy: str, ending: ChangeSet | None = None
    ) -> list[str]:
        """Discard their unapplied changes."""
        said, earlier = [], []
        for call in calls:
            with suppress(OSError):
                key = call.home.name
                change_set = ending if ending and ending.key == key else self.change_set(key).load()
                entries = change_set.staged
                change_set.discard()
                if change_set is not ending:
                    earlier += entries
                elif entries:
                    said.append(loss_messages.of_own_unapplied(entries, self.root, remedy))
        if calls:
            self._collect()
        if earlier:
            said.append(loss_messages.of_earlier_unapplied(earlier, self.root, remedy))
        return said

    def _collect(self) -> None:
        with suppress(OSError):  # What was dropped must still be told.
            blocks.collect(self.folder)


def _check(paths: Iterable[str], key: str) -> None:
    if taken := next((path for path in paths if _claims.get(path, key) != key), None):
        raise Conflict(taken, "is being written by another call")
