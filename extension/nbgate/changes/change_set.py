"""One call's changes, in a folder of the store: those that wait, and those that were made."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from operator import is_
from pathlib import Path
from typing import Protocol

from nbgate.changes.apply.carried import places_after
from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.apply.in_use import check_unused
from nbgate.changes.apply.repositories import is_in_objects
from nbgate.changes.apply.transaction import APPLIED, Transaction
from nbgate.changes.backups import Backups
from nbgate.changes.capture.direct_writes import DirectWrites
from nbgate.changes.capture.upper import Found
from nbgate.changes.drafts.draft import Draft, Step
from nbgate.changes.drafts.stored import stored_step
from nbgate.changes.entries import Conflict, Entry, Form
from nbgate.changes.files import disk
from nbgate.changes.files.databases import unchanged_parts
from nbgate.changes.files.nofollow import look
from nbgate.changes.files.view import DISK, WorkspaceView
from nbgate.changes.folder_moves import paths_in, per_file
from nbgate.changes.late_files import IsGuarded, relisted, with_late_files
from nbgate.changes.needed_contents import drop_unneeded, movable, sides_of
from nbgate.changes.store import kept_rows, layout, manifest, undo_marks
from nbgate.changes.store.contents import Contents
from nbgate.changes.store.kept_rows import KeptRows
from nbgate.core import progress

KEPT, WRITTEN, DRAFTED = layout.UNAPPLIED, "written.json", "drafted.json"

_ATTEMPTS = 3


class Store(Protocol):
    """What a change set needs of the `ChangeStore` that holds it."""

    @property
    def folder(self) -> Path: ...

    @property
    def budget(self) -> int: ...

    @property
    def is_guarded(self) -> IsGuarded: ...

    def change_set(self, key: str) -> "ChangeSet": ...

    def turn(self) -> AbstractContextManager[None]: ...

    def claim(self, paths: Iterable[str], key: str) -> None: ...

    def release(self, key: str) -> None: ...

    def check_unclaimed(self, entries: Iterable[Entry], key: str) -> None: ...

    def take_in(self, change_set: "ChangeSet") -> list[str]: ...


class ChangeSet:
    """One call's file changes, with the contents needed to apply and undo them.

    Nothing is written to the store until there is a change. Methods raise `OSError`.

    A renamed folder may have a listing in place of entries (see `folder_moves`) in `applied`,
    in `written`, and in `staged` while the call runs. It never has in `made`.
    """

    def __init__(self, store: Store, key: str, draft: Draft | None = None) -> None:
        """With a `draft`, the changes that it covers go there and not to the real files."""
        self.store, self.key, self.draft = store, key, draft
        self.home: Path = store.folder / key
        self.contents = Contents(self.home)
        self.is_guarded = store.is_guarded
        """Set it anew if the changes are judged by a later policy than the store's."""
        self.staged: list[Entry] = []
        """Changes that have not been applied."""
        self.left_out: frozenset[str] = frozenset()
        """The paths of those that a person did not choose. They stay staged after `apply`."""
        self.applied: list[Entry] = []
        self.drafted: list[Entry] = []
        """Changes that went into a draft. Its review has a change set of its own."""
        self.written: list[Entry] = []
        """Changes that a program made to the real files, once `close_writing` has found them."""
        self.rows: KeptRows | None = None
        """What it would change, or has changed, on a database server."""
        self._backups = Backups(self.contents, store.budget)
        self.direct = DirectWrites(self.contents, self._backups)
        self.undated: dict[str, str] = {}
        """The paths whose new date was dropped, each with why."""
        self.spared: list[str] = []
        """The folders that were to be removed, but hold files that have come since."""
        self.readers: list[Callable[[], object]] = []
        """Each waits for a diff that reads the real files, before they are checked or changed."""
        self._made: tuple[list[Entry], list[Entry]] = [], []
        """The entries from which `made` was last worked out, and the result."""

    def load(self) -> "ChangeSet":
        self.staged = per_file(manifest.read(self.home / KEPT))
        self.applied = manifest.read(self.home / APPLIED)
        self.drafted = manifest.read(self.home / DRAFTED)
        self.written = manifest.read(self.home / WRITTEN)
        self.load_rows()
        return self

    def load_rows(self) -> KeptRows | None:
        self.rows = kept_rows.read(self.home)
        return self.rows

    def keep_rows(self, rows: KeptRows | None) -> None:
        """Their contents must be here already. None forgets them."""
        if rows is None:
            (self.home / kept_rows.ROWS).unlink(missing_ok=True)
        else:
            self.contents.make()
            self.contents.sync()
            kept_rows.write(self.home, rows)
        self.rows = rows

    @property
    def made_rows(self) -> KeptRows | None:
        return self.rows if self.rows and not self.rows.is_proposal else None

    @property
    def changed_tables(self) -> tuple[str, ...]:
        """The names of a server's tables whose rows it is known to have changed."""
        return tuple(entry.path for entry in self.made_rows.entries) if self.made_rows else ()

    @property
    def undoable_rows(self) -> list[Entry]:
        """A server's tables whose rows it changed and kept for undo, as if they were files."""
        rows = self.made_rows
        return rows.entries if rows and not rows.obstacle else []

    def rows_in_effect(self) -> list[Entry]:
        """The same, unless they have been undone."""
        if not self.undoable_rows or undo_marks.is_undone(self.home):
            return []
        return [] if kept_rows.AS_PATH in undo_marks.undone_part(self.home) else self.undoable_rows

    @property
    def view(self) -> WorkspaceView:
        """The files as the call sees them."""
        return self.draft.view if self.draft else DISK

    @property
    def seen_by_run(self) -> list[Entry]:
        """The changes that the run's later calls find, in the real files or in its draft."""
        return [*self.made, *self.drafted]

    def builds_on_draft(self, path: str) -> bool:
        """Whether earlier steps of the draft changed this path, or anything below it."""
        steps = self.draft.steps if self.draft and self.draft.collects(path) else ()
        entries = (entry for step in steps if step.key != self.key for entry in step.entries)
        return any(f"{entry.path}/".startswith(f"{path}/") for entry in entries)

    def is_drafted(self, path: str) -> bool:
        """Whether a change at this path would go into a draft."""
        return self.draft is not None and self.draft.collects(path)

    @property
    def made(self) -> list[Entry]:
        stored = [*self.written, *self.applied]
        if len(stored) != len(self._made[0]) or not all(map(is_, stored, self._made[0])):
            self._made = stored, per_file(stored)
        return list(self._made[1])

    @property
    def chosen(self) -> list[Entry]:
        """The staged changes that `apply` would make."""
        return [entry for entry in self.staged if entry.path not in self.left_out]

    def choose(self, entries: Iterable[Entry]) -> None:
        """Have `check` and `apply` take only these staged changes. `subset` gives a sound part."""
        self.left_out = frozenset(paths_in(self.staged)).difference(paths_in(entries))
        self._save(self.staged)

    def in_effect(self) -> list[Entry]:
        """The changes that it made, or drafted, less those that have been undone."""
        if undo_marks.is_undone(self.home):
            return []
        undone = undo_marks.undone_part(self.home)
        return [entry for entry in self.seen_by_run if entry.path not in undone]

    @property
    def is_undone(self) -> bool:
        return undo_marks.is_undone(self.home)

    @property
    def is_in_effect(self) -> bool:
        """Whether it changed files or rows, and has not been wholly undone."""
        return not self.is_undone and bool(self.load().made or self.undoable_rows)

    @property
    def undoes(self) -> list[str]:
        """The keys of the calls that this one undid."""
        return undo_marks.undone_by(self.home)

    def mark_as_undoing(
        self, undone: Mapping[str, Sequence[Entry]], rows: Collection[str] = ()
    ) -> None:
        """`undone` has the changes that this call took back, by the key of their own call.

        `rows` has the keys of the calls whose rows it took back.
        """

        @cache
        def paths_of(key: str) -> set[str]:
            other = self.store.change_set(key).load()
            of_rows = {kept_rows.AS_PATH} if other.undoable_rows else set()
            return {entry.path for entry in other.seen_by_run} | of_rows

        paths = {key: {entry.path for entry in entries} for key, entries in undone.items()}
        paths |= {key: {*paths.get(key, ()), kept_rows.AS_PATH} for key in rows}
        with suppress(OSError):
            undo_marks.note_undoing(self.home, paths, paths_of)

    def has_room(self, size: int) -> bool:
        return size <= self._backups.room

    def can_undo(self, entry: Entry) -> bool:
        return self._backups.can_undo(entry)

    def earlier_file(self, entry: Entry) -> Path | None:
        return self._backups.earlier_file(entry)

    def stage(self, found: Iterable[Found], *, sources_frozen: bool = False) -> None:
        """Add changes, with copies of both sides. Frozen sources are hard-linked instead."""
        take = self.contents.take if sources_frozen else self.contents.copy
        entries = [
            replace(each.entry, after=take(each.source, each.entry.after))
            if each.source and each.entry.after
            else each.entry
            for each in progress.each(list(found), "files read")
        ]
        self.add(entries)

    def add(self, entries: Sequence[Entry]) -> None:
        """Add changes whose new contents are here already. A later one wins over an earlier."""
        if not entries:
            return
        view, backups = self.view, self._backups
        if self.staged or self.draft:  # These go by path.
            self.staged, entries = per_file(self.staged), per_file(entries)
        entries = backups.with_all_earlier(entries, view, self.is_drafted)
        staged = {e.path: e for e in (*self.staged, *backups.with_renamed(entries, view))}
        self._save([*staged.values(), *unchanged_parts(list(staged.values()), view)])

    def replace_staged(self, entries: Sequence[Entry]) -> None:
        """Stage these in place of all that is staged. Their contents must be here already."""
        if entries:
            self._save(list(entries))

    def drop_dates(self, paths: Collection[str], why: str) -> None:
        self.undated |= dict.fromkeys(paths, why)
        if kept := [entry for entry in self.staged if entry.path not in paths]:
            self._save(kept)
        else:
            self.discard()

    def check(self, *, by_stamp: bool = False) -> None:
        """Raise `Conflict` if what is chosen could not be applied now. See `fitted`."""
        self._wait_for_readers()
        for_draft, for_disk = self._split()
        fitted(for_draft, self.view)
        # `by_stamp` comes ahead of a full check, which will look for late files.
        entries = fitted(for_disk, by_stamp=True) if by_stamp else self._fitted_now(for_disk)
        check_unused(entries, self.contents)

    def discard(self) -> None:
        """Forget what is staged."""
        if self.staged:
            self.staged, self.left_out = [], frozenset()
            (self.home / KEPT).unlink(missing_ok=True)
            self.tidy()
            self._backups.room = self.store.budget - sum(n.size for n in self.direct.copies)

    def apply(self, *, is_compared: bool = False) -> None:
        """Make what is chosen real, or a step of the draft. Or raise `Conflict` and keep it.

        `is_compared` says that no diff will read the new contents, so they may leave the store.
        """
        self._wait_for_readers()
        for_draft, for_disk = self._split()
        if self.draft and for_draft:
            self._add_to(self.draft, for_draft)
            drafted = {entry.path for entry in for_draft}
            self.staged = [entry for entry in self.staged if entry.path not in drafted]
            with progress.interruptible(False):  # A part is done, so the rest must follow.
                self._apply_to_disk(for_disk, is_compared)
        else:
            self._apply_to_disk(for_disk, is_compared)
        with suppress(OSError):
            self._keep_left_out()

    def note_direct_step(self) -> None:
        """If the run writes directly, have its review offer to take back what this call made."""
        draft = self.draft
        if (
            draft
            and draft.owner.is_direct
            and (made := [e for e in self.made if draft.covers(e.path)])
        ):
            with suppress(OSError):  # The call can still be undone by itself.
                draft.add(Step(self.key, made, self.key in draft.deferred), self.contents)

    def _wait_for_readers(self) -> None:
        while self.readers:
            self.readers.pop()()

    def _split(self) -> tuple[list[Entry], list[Entry]]:
        """The chosen changes that go into the draft, and the others."""
        chosen = self.chosen
        return (
            [entry for entry in chosen if self.is_drafted(entry.path)],
            [entry for entry in chosen if not self.is_drafted(entry.path)],
        )

    def _add_to(self, draft: Draft, entries: Sequence[Entry]) -> None:
        with draft.lock:
            # Who has the real files open does not matter yet. The review checks that.
            if not (entries := fitted(entries, draft.view)):
                return
            step = Step(self.key, entries, self.key in draft.deferred)
            with progress.interruptible(False):
                self.drafted = list(draft.add(step, self.contents).entries)
        with suppress(OSError):  # A replay then asks about the call.
            manifest.write(self.home / DRAFTED, self.drafted)

    def _fitted_now(self, chosen: Sequence[Entry], *, by_stamp: bool = False) -> list[Entry]:
        """As `fitted`, with all that each renamed folder would take along now."""
        entries = fitted(relisted(chosen, self.is_guarded), by_stamp=by_stamp)
        return with_late_files(entries, self.is_guarded)

    def _apply_to_disk(self, chosen: Sequence[Entry], is_compared: bool) -> None:
        if not chosen:
            return
        for attempt in range(_ATTEMPTS):
            entries = self._fitted_now(chosen, by_stamp=True)  # The transaction checks in full.
            in_use = chain(sides_of((*self.staged, *self.seen_by_run)), self.direct.copies)
            spent = movable(self.contents, entries, in_use, is_compared=is_compared)
            self.store.check_unclaimed(entries, self.key)
            try:
                self.applied = self._run(entries, spent) if entries else []
            except Conflict as conflict:
                # Perhaps another call has only just made a folder that this one needs too.
                if conflict.is_final or attempt == _ATTEMPTS - 1:
                    raise
            else:
                break
        # A folder that is not removed may move instead, along with the one above it.
        done = {(entry.path, entry.moved_to) for entry in entries}
        skipped = [entry for entry in chosen if (entry.path, entry.moved_to) not in done]
        self.undated |= {e.path: "it has been written since" for e in skipped if e.is_date}
        self.note_spared(skipped)

    def note_spared(self, skipped: Iterable[Entry]) -> None:
        """After `apply`, note the folders that these left-out entries would have removed."""
        going = (e for e in skipped if e.before and e.before.form is Form.FOLDER and not e.after)
        # git's objects are kept on purpose, where later work may need them.
        if paths := [e.path for e in going if not (e.moved_to or is_in_objects(e.path))]:
            self.spared = sorted({*self.spared, *filter(look, places_after(paths, self.applied))})

    def remember(self, paths: Iterable[str], *, copy: bool = True) -> None:
        """Note what is at these paths, before a program writes them. A rename needs no `copy`."""
        self.direct.remember(paths, copy=copy)

    def close_writing(self) -> None:
        """Find what became of the paths that were remembered."""
        if not self.direct.earlier:
            return
        self.written = self._backups.with_renamed(self.direct.outcomes(), None)
        manifest.write(self.home / WRITTEN, self.written)
        self.direct.forget_log()
        self._backups.add_deltas(self.written)

    def withdraw(self, entries: Sequence[Entry]) -> None:
        """Take back some of what was written, and stage it instead. Raises `Conflict`."""
        if not entries or not all(self.can_undo(e) and not e.obstacle for e in entries):
            return
        staged = [
            replace(entry, after=self.contents.copy(entry.path, entry.after))
            if entry.after and not (entry.origin or entry.in_place)
            else entry
            for entry in entries
        ]
        fitted([entry.inverse() for entry in entries])  # A copy may hold somebody's later write.
        self._run(fitted([entry.inverse() for entry in staged]))
        self.add(staged)
        paths = {entry.path for entry in entries}
        self.written = [entry for entry in self.written if entry.path not in paths]
        manifest.write(self.home / WRITTEN, self.written)
        (self.home / APPLIED).unlink()

    def recover(self) -> list[str]:
        """After a crash. Returns the paths that were half applied and could not be put back."""
        if not self.home.exists():
            return []
        with self.store.turn():
            stuck = Transaction.recover(self.home)
        self.load()
        self.direct.load()
        self.close_writing()
        if self.staged and (step := stored_step(self.store.folder, self.key)):
            self.drafted = list(step.entries)
            manifest.write(self.home / DRAFTED, self.drafted)
            self.discard()
        if self.applied and self.staged:
            self.left_out = frozenset(manifest.read_whole(self.home / KEPT).get("left_out", ()))
            self._keep_left_out()
            self.tidy()
        return stuck

    def close(self) -> list[str]:
        """End the call. Returns a sentence on each thing that the store dropped to make room."""
        self.store.release(self.key)
        with suppress(OSError):
            if not (self.staged or self.seen_by_run or self.made_rows):
                disk.remove(self.home)
                return []
            self.tidy()
            return self.store.take_in(self)
        return []

    def tidy(self) -> None:
        """Drop the copies that neither an undo nor a later apply needs."""
        pending = () if (self.home / WRITTEN).exists() else self.direct.copies
        others = [*sides_of((*self.staged, *self.undoable_rows)), *pending]
        drop_unneeded(self.contents, self.seen_by_run, others)

    def _run(self, entries: Sequence[Entry], spent: Collection[str] = ()) -> list[Entry]:
        transaction = Transaction.of(self.home, entries, self.contents)
        return transaction.run(self.contents, self.store.turn, spent)

    def _save(self, staged: list[Entry]) -> None:
        self.contents.make()
        self.contents.sync()
        manifest.write(self.home / KEPT, staged, left_out=sorted(self.left_out))
        self.staged = staged

    def _keep_left_out(self) -> None:
        self.staged = [entry for entry in self.staged if entry.path in self.left_out]
        if self.staged:
            self._save(self.staged)
        else:
            (self.home / KEPT).unlink(missing_ok=True)
