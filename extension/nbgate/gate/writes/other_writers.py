"""Keep a paused program's writes from harming the user's own processes in the same files.

It must not take an inode from under one of them, and an undo must not take back what they wrote.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nbgate.changes.apply.in_use import database_held, held, log_left
from nbgate.changes.capture.direct_writes import DirectWrites
from nbgate.changes.entries import Form, Node
from nbgate.changes.files.databases import commit_count, database_of, logs_with_data
from nbgate.changes.files.holders import Holder, Holders, may_be_written
from nbgate.changes.files.nofollow import is_same_file, look
from nbgate.gate.writes.syscall_effects import PathEffect
from nbgate.sandbox.writes import Operation, Write
from nbgate.tools.base import PausedPaths

_SHARED = "may also have been written by {} during that call, and an undo would take that back too"
_UNLINKING = (Operation.REMOVE, Operation.MOVE, Operation.EXCHANGE)


class OtherWriters:
    """Detects other processes that hold or write the files that a paused program writes."""

    def __init__(self, direct: DirectWrites, places: PausedPaths) -> None:
        self._direct, self._places, self._holders = direct, places, Holders()
        self._at_first: dict[str, set[Holder]] = {}
        """For each file that the program writes, the others that could when it began to."""
        self._commits: dict[str, int | None] = {}
        self._journals: Counter[str] = Counter()
        """For each SQLite database, how many transactions the program has begun at most."""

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
        """Call this for a write that goes ahead."""
        if write.operation not in (Operation.CHANGE, Operation.CREATE):
            return
        for effect in (effect for effect in effects if effect.path not in self._at_first):
            self._at_first[effect.path] = (
                self._able_to_write(effect.path) if effect.before else set()
            )
            self._commits[effect.path] = commit_count(effect.path) if effect.before else None
        if write.path.endswith("-journal"):
            self._journals[write.path.removesuffix("-journal")] += 1

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Detect edits that others make to the program's files while a card is open."""
        before = {path: look(path) for path in self._at_first if not may_be_written(path)}
        yield
        for path, node in before.items():
            if not _is_same(node, look(path)):
                self._direct.obstacles[path] = _SHARED.format("another process")
        self._holders.refresh()

    def finish(self) -> None:
        self._holders.refresh()
        for path, at_first in self._at_first.items():
            first, last = self._commits[path], commit_count(path)
            if first is not None and last is not None and self._journals[path]:
                others = [*at_first, Holder(0)] if last - first > self._journals[path] else []
            else:
                # A stream that is still at the same position has not been written.
                now = self._able_to_write(path)
                others = [*(at_first ^ now), *(each for each in now if not each.only_writes)]
            if others:
                self._direct.obstacles[path] = _SHARED.format(others[0].name)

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


def _is_same(one: Node | None, other: Node | None) -> bool:
    return is_same_file(one, other) if one and other else one is other
