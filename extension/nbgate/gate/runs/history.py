"""What a named run did in its earlier passes, and whether those results are still valid."""

import json
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Entry
from nbgate.changes.files.nofollow import is_still, look
from nbgate.core.enums import Decider, Effect
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.record import CallSummary, Record
from nbgate.core.result import NO_OUTPUT
from nbgate.journal.calls import CallStore
from nbgate.tools.files.list_files import EMPTY_FOLDER

Slot = tuple[str, int]
"""Identifies a call across passes: its request's digest, and which repeat of that it is."""

_PATHS = re.compile(r"[\w./-]+")
_QUOTED = re.compile(r"""(?=["']([^"'\n]+)["'])""")


class PastRead(NamedTuple):
    """A read-only call of the current pass, to compare with the same call in an earlier one."""

    summary: str
    outcome: str
    arguments: str
    text: str


class RunHistory:
    """The calls of a named run's earlier passes, and which of them this pass has matched."""

    def __init__(
        self, lines: Sequence[CallSummary], calls: CallStore, change_store: ChangeStore
    ) -> None:
        self._calls, self._change_store = calls, change_store
        self.slots: dict[Slot, list[CallSummary]] = {}
        self._found: dict[Slot, list[CallSummary]] = {}
        """The calls with an output digest. Forgotten ones count, as later calls relied on them."""
        for line in lines:
            if line.place.outcome:
                self._found.setdefault(line.slot, []).append(line)
            if not line.place.forgotten:
                self.slots.setdefault(line.slot, []).append(line)
        found = ((slot, _standing(lines)) for slot, lines in self.slots.items())
        self.standing = {slot: line for slot, line in found if line is not None}
        """For each slot, the one record that a replay goes by."""
        self.matched: set[Slot] = set()
        self.changes: dict[str, str] = {}
        """The summaries of the calls that had effects this time, by key."""
        self._unsettled: dict[str, Slot] = {}
        self._replayed: list[tuple[CallSummary, str]] = []
        self._readings: dict[Slot, PastRead] = {}
        self._explained: dict[str, bool] = {}

    def record(self, line: CallSummary) -> Record:
        if (record := self._calls.get(line.key)) is None:
            raise GateError(
                ErrorCode.STORE_UNAVAILABLE, "A record of this run is gone from the store."
            )
        return record

    def match(self, slot: Slot) -> Slot:
        """The slot that a call stands for. A retry takes that of the call which it retries."""
        own = self.standing.get(slot)
        if not (own and own.effects_started):
            slot = self._unsettled.pop(slot[0], slot)
        self.matched.add(slot)
        return slot

    def leave_unsettled(self, slot: Slot) -> None:
        """Mark a call that was repeated but neither run nor reused, so a retry can match it."""
        self.matched.discard(slot)
        self._unsettled[slot[0]] = slot

    def take_replayed(self, slot: Slot, record: Record) -> None:
        line = self.standing[slot]
        if line.effects_started and not line.place.recovered:
            self._replayed.append((line, record.summary))
        elif not line.effects_started and line.place.outcome and record.result:
            self.saw(slot, record, line.place.outcome, record.result.text)

    def changes_since(self, line: CallSummary) -> dict[str, str]:
        """The changes that now precede a call, but were made in a later pass than the call was."""
        return {
            other.key: summary
            for other, summary in list(self._replayed)
            if other.seq > line.seq and other.run_id != line.run_id
        } | self.changes

    def unmatched(self, tool: str) -> CallSummary | None:
        """The first call of a tool that must not happen twice, and has not come up again."""
        lines = (line for slot, line in self.standing.items() if slot not in self.matched)
        lasting = (
            x for x in lines if x.effects_started and x.place.effect is Effect.NON_IDEMPOTENT
        )
        return min((x for x in lasting if x.tool == tool), key=lambda x: x.seq, default=None)

    def saw(self, slot: Slot, record: Record, outcome: str, text: str) -> None:
        if slot in self._found:
            arguments = json.dumps(record.arguments, ensure_ascii=False)
            self._readings[slot] = PastRead(record.summary, outcome, arguments, text)

    def altered(self, line: CallSummary) -> Iterator[str]:
        """The files that a call wrote which are no longer as the run left them."""
        for entry in self._made.get(line.key, ()):
            if not self._is_as_left(entry.path):
                yield entry.path

    def new_data(self, line: CallSummary) -> Iterator[PastRead]:
        """The reads of this pass whose output differs from what it was when `line` ran."""
        for slot, reading in list(self._readings.items()):
            before = (x for x in reversed(self._found[slot]) if x.seq < line.seq)
            old = next(before, None)
            if old and old.place.outcome != reading.outcome:
                if old.key not in self._explained:
                    self._explained[old.key] = self._is_own_doing(old, reading)
                if not self._explained[old.key]:
                    yield reading

    @cached_property
    def _made(self) -> dict[str, list[Entry]]:
        lines = sorted(
            (x for x in self.standing.values() if x.effects_started), key=lambda x: x.seq
        )
        return {line.key: self._change_store.change_set(line.key).load().made for line in lines}

    @cached_property
    def _left(self) -> dict[str, Entry]:
        return {entry.path: entry for entries in self._made.values() for entry in entries}

    def _is_as_left(self, path: str) -> bool:
        with suppress(OSError):
            return is_still(path, look(path), self._left[path].after)
        return False

    def _is_own_doing(self, old: CallSummary, reading: PastRead) -> bool:
        """Whether a read differs only in files that the run itself went on to write.

        Which files a program read is not known, so this goes by the names in the call and its text.
        """
        later = (line for line in self.standing.values() if line.seq > old.seq)
        paths = {entry.path for line in later for entry in self._made.get(line.key, ())}
        names = {os.path.basename(path) for path in paths if self._is_as_left(path)}
        if not names:
            return False
        named = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, names))})(?![\w-]|\.\w)")
        record = self.record(old)
        if any(path not in self._left for path in _written_since(record)):
            return False
        if named.search(reading.arguments):
            return True
        texts = (record.result.text if record.result else "", reading.text)
        before, now = (
            [x for x in text.split("\n") if not (named.search(x) or x in (EMPTY_FOLDER, NO_OUTPUT))]
            for text in texts
        )
        return texts[0] != texts[1] and before == now


def _written_since(record: Record) -> Iterator[str]:
    """The files that a call's arguments name, and that have changed since it was made."""
    texts = [text for text in record.arguments.values() if isinstance(text, str)]
    words = {word for text in texts for word in (*_PATHS.findall(text), *_QUOTED.findall(text))}
    for word in words:
        with suppress(OSError, ValueError):
            status = os.stat(path := os.path.join(record.caller.cwd, word))
            if stat.S_ISREG(status.st_mode) and status.st_ctime > record.created_at.timestamp():
                yield os.path.realpath(path)


def _standing(lines: list[CallSummary]) -> CallSummary | None:
    """Pick a slot's record. One with effects is superseded only by another such, or a success."""
    best = None
    for line in (line for line in lines if line.place.replay_of is None):
        is_answer = line.status is Status.DENIED and line.decider is Decider.USER
        has_run = line.status is Status.ERROR and line.place.effect and not line.place.cut_short
        is_minor = (is_answer or has_run) and not (best and best.effects_started)
        if line.effects_started or line.status is Status.OK or is_minor:
            best = line
    return best
