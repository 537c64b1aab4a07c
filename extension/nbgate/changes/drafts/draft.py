"""One draft: its steps in the store, and the view of the files that they add up to.

Its folder lies among the change sets. `steps.jsonl` has a line for each step, and the folder holds
every content that a step wrote, so the draft can be applied as of any step. While no gate has it
open it also has a `kept.json`, by which the store budgets and expires it as an unapplied change.
"""

import fcntl
import json
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from nbgate.changes.drafts.net_change import net_change
from nbgate.changes.drafts.tree import DraftTree
from nbgate.changes.entries import Entry, InodeFate
from nbgate.changes.files import disk
from nbgate.changes.files.view import DISK, WorkspaceView
from nbgate.changes.store import layout, manifest, tally, undo_marks
from nbgate.changes.store.contents import Contents
from nbgate.changes.store.packing import pack
from nbgate.core.draft import DraftOwner

PREFIX = "draft-"
OWNER, STEPS, REVIEW = "owner.json", "steps.jsonl", "review.key"

_LOCK, _TREE = "open.lock", "tree.link"


@dataclass(frozen=True)
class Step:
    """The changes of one call. Their `before` is the draft as that call found it."""

    key: str
    entries: Sequence[Entry]
    needs_review: bool = True
    """False if policy, or a person, allowed the changes when they were made."""
    was_left_out: bool = False
    """Whether these are the changes that the review of the run's last pass did not apply."""


class DraftInUse(Exception):
    """Another run or review has the draft open."""


class Draft:
    """A draft that this gate has open. Nothing is stored until its first step.

    Methods raise `OSError`.
    """

    def __init__(self, store: Path, owner: DraftOwner, scratch: Callable[[], Path]) -> None:
        """`store` is the workspace's folder of change sets. `scratch` gives one for the tree."""
        self.owner, self._scratch = owner, scratch
        self.steps: list[Step] = []
        self.deferred: set[str] = set()
        """The keys of the calls that would have raised a card, but for this draft."""
        self.lock = threading.RLock()
        self._tree: DraftTree | None = None
        self._held: IO[bytes] | None = None
        self._move_to(store / f"{PREFIX}{secrets.token_hex(8)}")

    def covers(self, path: str) -> bool:
        return _within(path, self.owner.folders) and not _within(path, self.owner.bypassed)

    def collects(self, path: str) -> bool:
        """Whether a change at this path is kept from the real files."""
        return self.covers(path) and not self.owner.is_direct

    @property
    def view(self) -> WorkspaceView:
        with self.lock:
            if self.owner.is_direct or not self.steps:
                return DISK
            return self._whole_tree().view

    @property
    def has_news(self) -> bool:
        """Whether it has a step that no review has seen."""
        return any(not step.was_left_out for step in reversed(self.steps))

    def net(self, count: int | None = None) -> list[Entry]:
        """The change to the real files that the first `count` steps make. By default, all do."""
        return net_change(step.entries for step in self.steps[:count])

    def add(self, step: Step, contents: Contents) -> Step:
        """Store a step, whose new contents are in `contents`. Returns it as it was stored."""
        with self.lock:
            self._hold()
            entries = step.entries
            try:
                if not self.owner.is_direct:
                    for entry in (e for e in entries if e.way is not InodeFate.KEEP):
                        self.contents.borrow(contents, entry.after)
                    entries = self._whole_tree().put(entries, contents)
                    self.contents.sync()
                step = Step(step.key, entries, step.needs_review, step.was_left_out)
                self._append(step)
            except BaseException:
                self._drop_tree()  # It may hold a part of the step.
                raise
            self.steps.append(step)
        if any(entry.after and entry.after.size >= layout.MIN_PACKED for entry in entries):
            with suppress(OSError):
                pack(self.home)
        return step

    def take_over(self, home: Path) -> None:
        """Go on with a stored draft, in place of this empty one. Raises `DraftInUse`."""
        with self.lock:
            self._held = _locked(home)
            self._move_to(home)
            try:
                self.steps = read_steps(home, repair=True)
                self.contents.make()
                disk.write_whole(home / OWNER, _ascii(self.owner))
            except BaseException:
                self.steps = []
                self._release()
                raise
            (home / layout.UNAPPLIED).unlink(missing_ok=True)
            with suppress(OSError):
                disk.remove(os.readlink(home / _TREE))  # That of a gate which died.

    def note_review(self, key: str) -> None:
        """Name its review, so that a draft which a crash leaves after that can be told as over."""
        disk.write_whole(self.home / REVIEW, key)

    def park(self) -> None:
        """Close the draft, and leave it in the store to be reviewed later."""
        with self.lock:
            if not (self.has_news and (net := self.net())):
                self.clear()
                return
            try:
                manifest.write(self.home / layout.UNAPPLIED, () if self.owner.is_direct else net)
                tally.add(self.home.parent, pack(self.home))
                self.contents.finish()
            finally:
                self._release()

    def clear(self) -> None:
        """Forget all steps. The next one starts a new draft."""
        with self.lock:
            if self._held is not None:
                # This one step ends the draft, whatever a crash leaves of the rest.
                (self.home / OWNER).unlink(missing_ok=True)
                disk.sync([self.home])
                disk.remove(self.home)
            self._release()

    def _release(self) -> None:
        self._drop_tree()
        if self._held is not None:
            self._held.close()
        self.steps, self._held = [], None
        self._move_to(self.home.with_name(f"{PREFIX}{secrets.token_hex(8)}"))

    def _move_to(self, home: Path) -> None:
        self.home, self.contents = home, Contents(home)

    def _hold(self) -> None:
        if self._held is None:
            self._held = _locked(self.contents.make())
            (self.home / STEPS).touch(0o600)
            disk.write_whole(self.home / OWNER, _ascii(self.owner))
            disk.sync([self.home.parent])

    def _append(self, step: Step) -> None:
        fields = vars(step) | {"entries": list(map(manifest.encode, step.entries))}
        with open(self.home / STEPS, "ab", buffering=0) as file:
            start, line = file.tell(), memoryview(f"{json.dumps(fields)}\n".encode())
            try:
                while line:
                    line = line[file.write(line) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(start)
                raise

    def _whole_tree(self) -> DraftTree:
        if self._tree is None:
            # Linux refuses an overlay in which one read-only layer lies inside another.
            scratch = self._scratch()
            parent = None if _within(str(scratch), self.owner.folders) else scratch
            place = Path(tempfile.mkdtemp(prefix="nbgate-draft-", dir=parent)).resolve()
            try:
                (self.home / _TREE).unlink(missing_ok=True)
                (self.home / _TREE).symlink_to(place)
                tree = DraftTree(place, self.owner.folders)
                tree.put(self.net(), self.contents)
            except BaseException:
                disk.remove(place)
                raise
            self._tree = tree
        return self._tree

    def _drop_tree(self) -> None:
        tree, self._tree = self._tree, None
        if tree is not None:
            tree.remove()


def read_owner(home: Path) -> DraftOwner:
    return DraftOwner.model_validate(json.loads((home / OWNER).read_bytes()))


def read_steps(home: Path, *, repair: bool = False) -> list[Step]:
    """A last line that a crash cut short is left out, and with `repair` it is removed."""
    data = (home / STEPS).read_bytes()
    *lines, unfinished = data.split(b"\n")
    if unfinished and repair:
        os.truncate(home / STEPS, len(data) - len(unfinished))
    with manifest.parsing(home / STEPS):
        return [
            Step(**fields | {"entries": list(map(manifest.decode, fields["entries"]))})
            for fields in map(json.loads, lines)
        ]


def count_calls(steps: Sequence[Step], home: Path) -> int:
    """How many of the run's calls are among the steps of the draft in `home`.

    An undo that cleared the way for a step to run again counts only if there is nothing else.
    """
    new = [step for step in steps if not step.was_left_out]
    calls = sum(not undo_marks.undone_by(home.with_name(step.key)) for step in new)
    return calls or min(len(new), 1)


def _within(path: str, folders: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def _locked(home: Path) -> IO[bytes]:
    """The lock lasts until the file is closed, or its process dies."""
    file = (home / _LOCK).open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise DraftInUse from None
    except OSError:
        pass  # Some network file systems have no locks.
    return file


def _ascii(owner: DraftOwner) -> str:
    """JSON that can hold any file's name."""
    return json.dumps(owner.model_dump())
