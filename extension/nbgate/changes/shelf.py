"""The change sets of one workspace, and the limits on how much of them is kept."""

import fcntl
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nbgate.changes.applying import APPLIED
from nbgate.changes.direct import WRITING
from nbgate.changes.draft import KEPT, WRITTEN, Draft
from nbgate.changes.entries import Conflict, Entry, Form

_SWEEP_SECONDS = 3600
_SLACK = 20
"""The budget is checked whenever a twentieth of it has been added."""

_claims: dict[str, str] = {}
_claiming = threading.Lock()
_turn = threading.Lock()


@dataclass(frozen=True)
class Shelf:
    folder: Path
    """Beside those of the other workspaces."""
    budget: int
    """The bytes of earlier contents that are kept for undo."""
    keep_seconds: float
    """How long changes that were not applied are kept."""

    def draft(self, key: str) -> Draft:
        return Draft(self, key)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """No other gate of this store applies anything meanwhile."""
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
        _check((e.path for e in entries if not (e.after and e.after.form is Form.FOLDER)), key)

    def take_in(self, draft: Draft) -> list[str]:
        self.note(draft.contents.added)
        return []

    def note(self, added: int) -> None:
        """Count what a call has stored, and sweep if that is due."""
        tally = self.folder / "unswept"
        with tally.open("a+b") as file:
            file.write(b"%d %d\n" % (time.time(), added))
            file.seek(0)
            lines = [line.split() for line in file]
        try:
            age, total = time.time() - int(lines[0][0]), sum(int(size) for _, size in lines)
            is_due = (
                abs(age) > min(_SWEEP_SECONDS, self.keep_seconds) or total > self.budget / _SLACK
            )
        except (ValueError, IndexError):  # A crash or a full disk has cut a line short.
            is_due = True
        if is_due:
            tally.unlink(missing_ok=True)
            self.sweep()

    def sweep(self) -> None:
        """Drop unapplied changes past their time, and the oldest contents past the budget."""
        undoable = []
        for home in filter(Path.is_dir, self.folder.iterdir()):
            with suppress(OSError):
                if self.has_expired(home.name):
                    self.draft(home.name).load().discard()
                if when := _made_at(home):
                    undoable.append((when, home))
        room = self.budget * (1 - 1 / _SLACK)
        for age, (_, home) in enumerate(sorted(undoable, reverse=True)):
            with suppress(OSError), os.scandir(home) as files:
                room -= sum(file.stat().st_size for file in files if "." not in file.name)
                if room < 0 and age:
                    self.draft(home.name).contents.keep_only(())

    def has_expired(self, key: str) -> bool:
        try:
            return time.time() - (self.folder / key / KEPT).stat().st_mtime > self.keep_seconds
        except FileNotFoundError:
            return False


def _check(paths: Iterable[str], key: str) -> None:
    if taken := next((path for path in paths if _claims.get(path, key) != key), None):
        raise Conflict(taken, "is being written by another call")


def _made_at(home: Path) -> float:
    """0 unless all that it holds is for undo."""
    names = set(os.listdir(home))
    if names & {KEPT, WRITING}:
        return 0
    return max(((home / name).stat().st_mtime for name in names & {APPLIED, WRITTEN}), default=0)
