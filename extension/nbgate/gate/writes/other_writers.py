"""Keep a paused program's writes from harming the user's own processes in the same files.

It must not take an inode from under one of them, and an undo must not take back what they wrote.
"""

from collections.abc import Sequence
from contextlib import suppress

from nbgate.changes.apply.in_use import database_held, held, log_left
from nbgate.changes.capture.direct_writes import DirectWrites
from nbgate.changes.capture.own_writes import SHARED
from nbgate.changes.entries import Form
from nbgate.changes.files import git_index
from nbgate.changes.files.databases import database_of, logs_with_data
from nbgate.changes.files.holders import Holder, Holders, may_be_written
from nbgate.gate.writes.own_commits import OwnCommits
from nbgate.gate.writes.syscall_effects import MAKES, PathEffect, effects_of
from nbgate.sandbox.writes import Operation, Write
from nbgate.tools.base import PausedPaths

_UNLINKING = (Operation.REMOVE, Operation.MOVE, Operation.EXCHANGE)


class OtherWriters:
    """Detects other processes that hold or write the files that a paused program writes."""

    def __init__(self, direct: DirectWrites, places: PausedPaths) -> None:
        self._direct, self._places, self._holders = direct, places, Holders()
        self._at_first: dict[str, set[Holder]] = {}
        """For each file that the program writes, the others that could when it began to."""
        self._commits = OwnCommits()

    def check(self, write: Write, effects: Sequence[PathEffect]) -> None:
        """Raise `Conflict` if the write would harm another process. Direct folders are exempt."""
        if write.operation in (Operation.MODE, Operation.METADATA):
            return
        paths, unlinks = {effect.path for effect in effects}, write.operation in _UNLINKING
        for effect in (effect for effect in effects if not self._places.is_direct(effect.path)):
            is_file = effect.before is not None and effect.before.form is Form.FILE
            if not unlinks and effect.path in self._at_first:
                continue
            if is_file:
                self._check_database(effect)
            if is_file and unlinks and not effect.keeps and (writers := self._others(effect.path)):
                raise held(effect.path, writers[0])
            # Only an engine changes a main file in step with its log.
            is_raw = not write.locked and write.operation is not Operation.REMOVE
            if is_raw and effect.path in (write.path, write.target) and (is_file or write.target):
                for log in set(logs_with_data(effect.path)) - paths:
                    raise log_left(log)

    def check_removal(self, write: Write) -> None:
        """For the files that SQLite makes just to read, through which connections share locks."""
        if write.operation is Operation.REMOVE and (writers := self._others(write.path)):
            raise held(write.path, writers[0])

    def are_appending(self, path: str) -> bool:
        """Whether a process of the user's has the file open for appending."""
        return any(each.appends for each in self._others(path))

    def note(self, write: Write, effects: Sequence[PathEffect]) -> None:
        """Call this for a write that a verdict has let through."""
        if write.operation not in (Operation.CHANGE, Operation.CREATE):
            return
        for effect in (effect for effect in effects if effect.path not in self._at_first):
            self._at_first[effect.path] = (
                self._able_to_write(effect.path) if effect.before else set()
            )

    def going_ahead(self, write: Write) -> None:
        """Call this last, for every write that goes ahead, with or without a verdict."""
        direct, own, path = self._direct, self._direct.own, write.path
        if known := [each for each in (path, write.target) if each and each in direct.earlier]:
            own.sync()
        for each in known:
            direct.check(each)
        self._commits.note(write)
        if write.target is not None and not direct.is_whole_move(path):
            for effect in sorted(effects_of(write), key=lambda effect: effect.after is not None):
                own.note_exists(effect.path, effect.after is not None)
            if git_index.is_index(write.target):
                own.note_index(write.target, git_index.digest_of(path))
        elif write.operation in MAKES or write.operation is Operation.REMOVE:
            own.note_exists(path, write.operation in MAKES)
        if direct.earlier:
            own.save()

    def refresh(self) -> None:
        """Call this after a wait."""
        self._holders.refresh()

    def finish(self) -> None:
        """Note the processes that still have a file open, which no close has given away."""
        if not self._direct.earlier:
            return
        own = self._direct.own
        self._holders.refresh()
        for path, at_first in self._at_first.items():
            if node := self._commits.if_all_own(path):
                own.note_cleared(path, node)
                continue
            # A stream that is still at the same position has not been written.
            now = self._able_to_write(path)
            if others := [*(at_first ^ now), *(each for each in now if not each.only_writes)]:
                own.note_doubt(path, SHARED.format(others[0].name))
        with suppress(OSError):  # `DirectWrites.outcomes` tries again.
            own.sync()

    def _check_database(self, effect: PathEffect) -> None:
        if database := database_of(effect.path):
            users = (each for each in self._holders.of(database) if not each.is_sandboxed)
            if user := next(users, None):
                raise database_held(database, user)

    def _others(self, path: str) -> list[Holder]:
        return [each for each in self._holders.writers(path) if not each.is_sandboxed]

    def _able_to_write(self, path: str) -> set[Holder]:
        """A mapping may only read."""
        return set(self._others(path)) if may_be_written(path) else set()
