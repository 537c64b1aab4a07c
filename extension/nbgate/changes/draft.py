"""One call's changes, in a folder of the store: those that wait, and those that were made."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nbgate.changes import direct, disk, manifest, marks
from nbgate.changes.applying import APPLIED, Transaction
from nbgate.changes.contents import Contents
from nbgate.changes.entries import Conflict, Entry, Node
from nbgate.changes.fitting import fitted
from nbgate.changes.looking import is_still, look
from nbgate.changes.upper import Found

if TYPE_CHECKING:
    from nbgate.changes.shelf import Shelf

KEPT, WRITTEN = "kept.json", "written.json"

_ATTEMPTS = 3


class Draft:
    """It touches the disk only once there is a change. Its methods raise `OSError`."""

    def __init__(self, shelf: "Shelf", key: str) -> None:
        self.shelf, self.key = shelf, key
        self.home: Path = shelf.folder / key
        self.contents = Contents(self.home)
        self.staged: list[Entry] = []
        """Changes that have not been applied."""
        self.applied: list[Entry] = []
        self.written: list[Entry] = []
        """Changes that a program made to the real files, once `close_writing` has found them."""
        self.earlier: dict[str, Node | None] = {}
        """What was at each path that the program has been let write."""
        self._room = shelf.budget

    def load(self) -> "Draft":
        self.staged = manifest.read(self.home / KEPT)
        self.applied = manifest.read(self.home / APPLIED)
        self.written = manifest.read(self.home / WRITTEN)
        return self

    @property
    def made(self) -> list[Entry]:
        return [*self.written, *self.applied]

    @property
    def is_in_effect(self) -> bool:
        """Whether it changed files, and has not been undone."""
        return not marks.is_undone(self.home) and bool(self.load().made)

    @property
    def undoes(self) -> list[str]:
        """The keys of the calls that this one undid."""
        return marks.undone_by(self.home)

    def mark_as_undoing(self, others: Sequence["Draft"]) -> None:
        if others:
            with suppress(OSError):
                marks.note_undoing(self.home, [other.key for other in others])

    def has_room(self, size: int) -> bool:
        return size <= self._room

    def can_undo(self, entry: Entry) -> bool:
        return not entry.loses_content or self.contents.has(entry.before)

    def stage(self, found: Iterable[Found], *, still: bool = False) -> None:
        """Add changes, with copies of both sides. `still` says that their sources cannot change."""
        take = self.contents.take if still else self.contents.copy
        entries = [
            replace(each.entry, after=take(each.source, each.entry.after))
            if each.source and each.entry.after
            else each.entry
            for each in found
        ]
        self.add(entries)

    def add(self, entries: Sequence[Entry]) -> None:
        """Add changes whose new contents are here already. A later one wins over an earlier."""
        if not entries:
            return
        if self.has_room(sum(e.before.size for e in entries if e.before and e.loses_content)):
            entries = list(map(self._with_earlier, entries))
        staged = list({entry.path: entry for entry in (*self.staged, *entries)}.values())
        self.contents.make()
        self.contents.sync()
        manifest.write(self.home / KEPT, staged)
        self.staged = staged

    def discard(self) -> None:
        """Forget what is staged."""
        if self.staged:
            self.staged = []
            (self.home / KEPT).unlink(missing_ok=True)
            self.tidy()
            self._room = self.shelf.budget - sum(n.size for n in self.earlier.values() if n)

    def apply(self) -> None:
        """Make what is staged real, or raise `Conflict` and keep it."""
        for attempt in range(_ATTEMPTS):
            entries = fitted(self.staged)
            self.shelf.check_unclaimed(entries, self.key)
            try:
                self.applied = Transaction.of(self.home, entries).run(
                    self.contents, self.shelf.turn
                )
            except Conflict:
                # Perhaps another call has only just made a folder that this one needs too.
                if attempt == _ATTEMPTS - 1:
                    raise
            else:
                break
        self.staged = []
        with suppress(OSError):
            (self.home / KEPT).unlink()

    def remember(self, paths: Iterable[str]) -> None:
        """Keep what is at these paths now, before a program writes them."""
        entries = [Entry(p, direct.content_at(p), None) for p in paths if p not in self.earlier]
        if not entries:
            return
        entries = [self._with_earlier(entry) for entry in entries]
        self.contents.sync()
        direct.log(self.contents.make(), entries)
        self.earlier |= {entry.path: entry.before for entry in entries}

    def has_lost(self, path: str) -> bool:
        """Whether a file was to be remembered, but no copy of it could be made."""
        return not self.can_undo(Entry(path, self.earlier.get(path), None))

    def close_writing(self) -> None:
        """Find what became of the paths that were remembered."""
        if not self.earlier:
            return
        self.written = direct.outcomes(self.earlier)
        manifest.write(self.home / WRITTEN, self.written)
        (self.home / direct.WRITING).unlink(missing_ok=True)

    def withdraw(self, entries: Sequence[Entry]) -> None:
        """Take back some of what was written, and stage it instead. Raises `Conflict`."""
        if not entries or not all(map(self.can_undo, entries)):
            return
        copies = (e.after and self.contents.copy(e.path, e.after) for e in entries)
        staged = [replace(entry, after=after) for entry, after in zip(entries, copies, strict=True)]
        back = fitted([Entry(entry.path, entry.after, entry.before) for entry in staged])
        Transaction.of(self.home, back).run(self.contents, self.shelf.turn)
        self.add(staged)
        paths = {entry.path for entry in entries}
        self.written = [entry for entry in self.written if entry.path not in paths]
        manifest.write(self.home / WRITTEN, self.written)
        (self.home / APPLIED).unlink()

    def recover(self) -> list[str]:
        """After a crash. Returns the paths that were half applied and could not be put back."""
        if not self.home.exists():
            return []
        with self.shelf.turn():
            stuck = Transaction.recover(self.home)
        self.load()
        self.earlier = direct.logged(self.home)
        self.close_writing()
        if self.applied:
            self.discard()
        return stuck

    def close(self) -> list[str]:
        """End the call. Returns a sentence on each thing that the store dropped to make room."""
        self.shelf.release(self.key)
        with suppress(OSError):
            if not (self.staged or self.made):
                disk.remove(self.home)
                return []
            self.tidy()
            return self.shelf.take_in(self)
        return []

    def tidy(self) -> None:
        """Drop the copies that neither an undo nor a later apply needs."""
        waiting = (node for entry in self.staged for node in (entry.before, entry.after))
        earlier = (*self.earlier.values(), *(entry.before for entry in self.made))
        with suppress(FileNotFoundError):
            self.contents.keep_only([*waiting, *earlier])

    def _with_earlier(self, entry: Entry) -> Entry:
        """If the file cannot be kept, the change stands as one that cannot be undone."""
        old = entry.before
        if old is None or not entry.loses_content or self.contents.has(old):
            return entry
        if not self.has_room(old.size):
            return entry
        try:
            kept = self.contents.copy(entry.path, old)
        except OSError:
            return entry
        self._room -= kept.size
        moved = not is_still(entry.path, look(entry.path), old) if not old.sha256 else old != kept
        return replace(entry, before=kept, raced=entry.raced or moved)
