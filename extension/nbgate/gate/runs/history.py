"""What a named run did in its earlier passes, and whether those results are still valid."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import NamedTuple

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.drafts.draft import Step
from nbgate.changes.entries import Entry, Form, Node, folders_above
from nbgate.changes.files.view import WorkspaceView
from nbgate.changes.reads import staleness
from nbgate.changes.reads.staleness import Changed, RunWrites
from nbgate.changes.standing import StandingChanges
from nbgate.core.draft import DraftFate
from nbgate.core.enums import Decider, Effect
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.reads import Fingerprint, Found, Read, ReadKind, ReadSet
from nbgate.core.record import CallSummary, Record
from nbgate.core.tool import ToolSource
from nbgate.gate.runs.python_settings import settings_in
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.builtins import traits_of
from nbgate.tools.notebooks.live_edit import KeptSplices
from nbgate.tools.notebooks.lost_edit import is_lost
from nbgate.tools.open_notebooks import OpenNotebooks

Slot = tuple[str, int]
"""Identifies a call across passes: its request's digest, and which repeat of that it is."""

_CLOCK_TICK_SECONDS = 0.01
"""A file's date can be this much earlier than its write."""


class PastRead(NamedTuple):
    """A read-only call of the current pass, to compare with the same call in an earlier one."""

    summary: str
    outcome: str
    outdated: set[str]
    """The keys of the earlier ones that found other data."""


class RunHistory:
    """The calls of a named run's earlier passes, and which of them this pass has matched."""

    def __init__(
        self,
        calls: Sequence[CallSummary],
        journal: Journal,
        policy: Policy,
        change_store: ChangeStore,
        view: Callable[[], WorkspaceView],
        cell_edits: KeptSplices,
        notebooks: OpenNotebooks,
    ) -> None:
        """`view` gives the files as the run sees them."""
        self.view, self._cell_edits, self._notebooks = view, cell_edits, notebooks
        self._calls, self._change_store = journal.calls, change_store
        self.recorded_reads = journal.files.reads
        self._folders, self._store = policy.folders, str(journal.folder)
        self._effects = [past for past in calls if past.effects_started]
        self._cancelled = [past for past in calls if past.status is Status.CANCELLED]
        self.slots: dict[Slot, list[CallSummary]] = {}
        self._found: dict[Slot, list[CallSummary]] = {}
        """The calls with an output digest. Forgotten ones count, as later calls relied on them."""
        for past in calls:
            if past.place.outcome:
                self._found.setdefault(past.slot, []).append(past)
            if not past.place.forgotten:
                self.slots.setdefault(past.slot, []).append(past)
        found = ((slot, _standing(calls)) for slot, calls in self.slots.items())
        self.standing = {slot: past for slot, past in found if past is not None}
        """For each slot, the one record that a replay goes by."""
        self.matched: set[Slot] = set()
        self.changes: dict[str, str] = {}
        """The summaries of the calls that had effects this time, by key."""
        self.settings = ""
        """A digest of the library settings that this pass's Python has made so far."""
        self._unsettled: dict[str, Slot] = {}
        self._change_sets: dict[str, list[Entry]] = {}
        self._replayed: list[tuple[CallSummary, str]] = []
        self._readings: dict[Slot, PastRead] = {}
        self._passed: set[Slot] = set()
        """The slots whose calls have ended in this pass."""
        self._reached: set[Slot] = set()
        """Those that have come up in it, though a card may have gone unanswered."""
        self.has_diverged = False
        """Whether this pass has gone another way than the earlier ones, or has another intent."""
        self._in_effect: dict[str, list[Entry]] = {}
        start = min((past.created_at for past in calls), default=datetime.now(UTC))
        self._commands = partial(journal.timelines.commands, str(policy.root), start)
        self._after_reviews: StandingChanges | None = None
        self._in_draft: dict[str, set[str]] = {}
        """By a review's key, the paths that it left out and that are in this pass's draft."""

    def record(self, past: CallSummary) -> Record:
        if (record := self._calls.get(past.key)) is None:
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
        self._reached.add(slot)
        self.has_diverged |= slot not in self.slots
        return slot

    def forgotten(self, slot: Slot) -> CallSummary | None:
        """The call of a slot that is to be made afresh, if its changes to files are still there."""
        calls = (x for x in reversed(self._effects) if x.slot == slot and x.place.forgotten)
        return next((x for x in calls if self.in_effect(x.key)), None)

    def is_out_of_order(self, past: CallSummary) -> bool:
        """Whether this call has come up between other effects than when it ran."""
        effects = (x for x in self._effects if x.run_id == past.run_id)
        return any((x.slot in self._reached) != (x.seq < past.seq) for x in effects)

    def pass_over_rejection(self, slot: Slot) -> CallSummary | None:
        """Have a slot stand by its last call that ran, since the rejection after it has lapsed."""
        past = _standing([x for x in self.slots[slot] if x.status is not Status.DENIED])
        if past is not None:
            self.standing[slot] = past
        return past

    def leave_unread(self, past: CallSummary, summary: str, basis: str) -> None:
        """A read would have found other data, and did not run. The effects after it must ask."""
        self._readings[past.slot] = PastRead(summary, basis, {x.key for x in self.slots[past.slot]})

    def leave_unsettled(self, slot: Slot) -> None:
        """Mark a call that was repeated but neither run nor reused, so a retry can match it."""
        self.matched.discard(slot)
        self._unsettled[slot[0]] = slot

    def take_replayed(self, slot: Slot, record: Record) -> None:
        past = self.standing[slot]
        self._passed.add(slot)
        if past.place.effect is not None:
            self.take_settings(record)
        if past.effects_started and not past.place.recovered:
            self._replayed.append((past, record.summary))
        elif not past.effects_started and past.place.outcome:
            self.saw(slot, record, past.place.outcome)

    def changes_since(self, past: CallSummary) -> dict[str, str]:
        """The changes that now precede a call, but were made in a later pass than the call was."""
        changes = {
            other.key: summary
            for other, summary in list(self._replayed)
            if other.seq > past.seq and other.run_id != past.run_id
        } | self.changes
        if not changes or _reaches_outside(self.reads(past)):
            return changes
        # Its reads show any other way in which they could matter.
        written = {entry.path for entry in self.made(past.key)}
        return {
            key: summary
            for key, summary in changes.items()
            if any(entry.path in written for entry in self.made(key))
        }

    def unmatched(self, tool: str) -> CallSummary | None:
        """The first call of a tool that must not happen twice, and has not come up again."""
        calls = (past for slot, past in self.standing.items() if slot not in self.matched)
        lasting = (
            x for x in calls if x.effects_started and x.place.effect is Effect.NON_IDEMPOTENT
        )
        return min((x for x in lasting if x.tool == tool), key=lambda x: x.seq, default=None)

    def saw(self, slot: Slot, record: Record, outcome: str) -> None:
        """Compare a read of this pass with those that the run's recorded effects followed."""
        effects = (past for past in self.standing.values() if past.effects_started)
        olds = {old.key: old for past in effects if (old := self._read_before(slot, past))}
        differing = (old for old in olds.values() if old.place.outcome != outcome)
        if outdated := {old.key for old in differing if self._has_other_data(old)}:
            self._readings[slot] = PastRead(record.summary, outcome, outdated)

    def take_settings(self, record: Record) -> None:
        """Note the seeds and the like that a step of this pass has set, run or replayed."""
        code = str(record.arguments.get("code")) if record.traits.keeps_variables else ""
        if found := settings_in(code, record.caller.cwd):
            self.settings = hashlib.sha256(ascii([self.settings, found]).encode()).hexdigest()[:32]

    def made_change(self, slot: Slot, record: Record) -> None:
        """Note a call that has had an effect in this pass."""
        self._passed.add(slot)
        self.changes[record.key] = record.summary

    def reads(self, past: CallSummary) -> ReadSet:
        """What a call read. If that was not recorded, as in 0.1.0, it may have been anything."""
        if (reads := self.recorded_reads(past.key)) is not None:
            return reads
        if past.place.effect is None or traits_of(past.tool).edits_file:
            return frozenset()
        since = Fingerprint(Found.FOLDER, ctime_ns=int(past.created_at.timestamp() * 1e9))
        trees = (Read(folder, ReadKind.TREE, since) for folder in self._folders)
        outside = (
            [Read(past.tool, ReadKind.OUTSIDE)] if _may_reach_outside(self.record(past)) else []
        )
        return frozenset((*trees, *outside))

    def stale(self, past: CallSummary) -> list[Changed]:
        """What a call read that has changed since, other than by the run's own later writes."""
        return staleness.changed(self.reads(past), self._own_writes(past), [self._store])

    def pending(self, past: CallSummary | None = None) -> list[CallSummary]:
        """The effects in force that this pass has yet to come to, from `past` on. Oldest first."""
        in_force, first, own = self._in_force(), 0, None
        if past:
            parts = list(self._parts(past))
            if len(self.in_effect(past.key)) < len(self.made(past.key)):
                # Its undo may have brought back what the same step made in an earlier pass.
                parts += (x for x in in_force if x.slot == past.slot and self.made(x.key))
            first, own = min(x.seq for x in parts), past.slot
        later = (x for x in in_force if x.seq >= first)
        return [x for x in later if x.slot == own or x.slot not in self._reached]

    def overtaken(self, past: CallSummary) -> dict[str, set[str]]:
        """What a call read or added to, and that it or a later step went on to change.

        The paths are given by the key of the step that changed them.
        """
        if not (pending := self.pending(past)):
            return {}
        reads = (
            read._replace(kind=ReadKind.CONTENT) if read.kind is ReadKind.EDITED else read
            for read in self.reads(past)
            if read.kind is not ReadKind.LOOKUPS
        )
        changes, found = staleness.changed(reads, self._writes_of(()), [self._store]), {}
        if not changes:
            return {}
        # A function's writes are known only by their time, which the step before it may share.
        tracked = self._writes_of(pending)
        unexplained = [change for change in changes if not tracked.left(change.path)]
        for step in pending:
            writes = self._writes_of([step])
            suspects = changes if self.made(step.key) else unexplained
            if paths := {change.path for change in suspects if writes.bear_on(change)}:
                found[step.key] = paths
        return found

    def read_too_early(self, key: str) -> list[str]:
        """The files that a call of this pass read, and that steps which are yet to come wrote."""
        if not (pending := self.pending()):
            return []
        writes, reads = self._writes_of(pending), self.recorded_reads(key) or ()
        opened = {os.path.realpath(read.path) for read in reads if read.kind is ReadKind.CONTENT}
        return sorted(path for path in opened if writes.wrote(path) and writes.left(path))

    def with_dependents(
        self, steps: Sequence[CallSummary], pending: Sequence[CallSummary]
    ) -> list[CallSummary]:
        """`steps`, and those of `pending` that would have to be undone before them."""
        keys, paths, found = {step.key for step in steps}, set[str](), []
        for step in pending:
            made = self.in_effect(step.key)
            places = (place for e in made for place in (e.path, *folders_above(e.path)))
            if step.key in keys or not paths.isdisjoint(places):
                found.append(step)
                paths.update(e.path for e in made if not (e.in_place and _is_folder(e)))
        return found

    def notice_undos(self) -> None:
        """Call this when an earlier call has been undone, or brought back."""
        self._in_effect, self._after_reviews = {}, None

    def notice_draft(self, steps: Sequence[Step]) -> None:
        """Call this when the draft may have taken up what an earlier review left out."""
        if new := [step for step in steps if step.was_left_out and step.key not in self._in_draft]:
            self._in_draft |= {step.key: {entry.path for entry in step.entries} for step in new}
            self.notice_undos()

    def was_left_out(self, past: CallSummary) -> bool:
        """Whether the review of a call's draft did not apply some of its changes."""
        return self._has_left_out and bool(self._standing_changes().left_out(past.key))

    def is_undone(self, past: CallSummary) -> bool:
        return bool(self.made(past.key)) and not self.in_effect(past.key)

    def has_undone_rows(self, past: CallSummary) -> bool:
        """Whether what a call wrote to a database server has been undone."""
        if not (past.effects_started and traits_of(past.tool).takes_source):
            return False
        change_set = self._change_store.change_set(past.key).load()
        return bool(change_set.undoable_rows) and not change_set.rows_in_effect()

    def has_undone_cell(self, past: CallSummary) -> bool:
        """Whether a call's edit of an open notebook has been undone."""
        return self._cell_edits.is_undone(past.key)

    def has_lost_cell(self, past: CallSummary) -> bool:
        """Whether a call's edit of an open notebook is gone from it, though it was not undone."""
        if not (own := self._cell_edits.in_effect(past.key)):
            return False
        steps = {x.seq: x.key for x in (*self.standing.values(), past) if x.tool == past.tool}
        edits = [edit for seq in sorted(steps) for edit in self._cell_edits.in_effect(steps[seq])]
        return any(is_lost(edit, edits, self._notebooks) for edit in own)

    def altered(self, past: CallSummary) -> Iterator[str]:
        """The files that a call wrote which are no longer as the run left them."""
        if not (parts := [part.key for part in self._parts(past) if self.made(part.key)]):
            return
        writes = self._writes_of(self._in_force())
        kept = {entry.path for key in parts for entry in self.in_effect(key)}
        paths = dict.fromkeys(entry.path for key in parts for entry in self.made(key))
        yield from (path for path in paths if path not in kept or not writes.left(path))

    def _parts(self, past: CallSummary) -> Iterator[CallSummary]:
        """A call, and if it is an `apply`, the calls that made the step's other changes."""
        yield past
        earlier = (x for x in reversed(self.slots.get(past.slot, ())) if x.seq < past.seq)
        for other in earlier if past.tool == "apply" else ():
            yield other
            if other.tool != "apply" and other.place.replay_of is None:
                return

    def new_data(self, past: CallSummary) -> Iterator[PastRead]:
        """The reads of this pass that found other data than when `past` ran."""
        for slot, reading in list(self._readings.items()):
            if (old := self._read_before(slot, past)) and old.key in reading.outdated:
                yield reading

    def _read_before(self, slot: Slot, past: CallSummary) -> CallSummary | None:
        return next((x for x in reversed(self._found.get(slot, ())) if x.seq < past.seq), None)

    def _has_other_data(self, old: CallSummary) -> bool:
        """An output may also differ by the time of day, a file's size or the run's own work."""
        if _reaches_outside(self.reads(old)):
            return True
        return any(
            each.read.kind is not ReadKind.STATUS
            or each.now.found is not each.read.fingerprint.found
            for each in self.stale(old)
        )

    def _own_writes(self, past: CallSummary) -> RunWrites:
        """The run's writes, less those of steps before `past` that have run again since it did."""
        effects = self._in_force()
        return self._writes_of(
            [x for x in effects if x.seq <= past.seq or x.slot not in self._passed]
        )

    def _writes_of(self, steps: Sequence[CallSummary]) -> RunWrites:
        unseen = (x for x in steps if not self.made(x.key))
        made = [self.in_effect(x.key) for x in steps]
        return RunWrites(made, list(map(_period, unseen)), self.view(), self._rolled_back)

    @cached_property
    def _rolled_back(self) -> dict[str, Node]:
        kept = (self._change_store.change_set(past.key).load().staged for past in self._cancelled)
        return {entry.path: entry.before for entries in kept for entry in entries if entry.before}

    def _in_force(self) -> list[CallSummary]:
        """The effects of earlier passes that have not been undone."""
        return [x for x in self._effects if not self.is_undone(x)]

    def in_effect(self, key: str) -> list[Entry]:
        """The changes that a call made, less those that were undone or left out of its draft."""
        if (entries := self._in_effect.get(key)) is None:
            if not self.made(key):
                entries = []
            elif self._has_left_out:
                entries = self._standing_changes().of(key)
            else:
                entries = self._change_store.change_set(key).load().in_effect()
            self._in_effect[key] = entries
        return entries

    @cached_property
    def _has_left_out(self) -> bool:
        """Whether any review has left changes out. If not, each change set alone can tell."""
        fates = (DraftFate.DISCARDED, DraftFate.PARTLY_APPLIED)
        return any(command.details.draft in fates for command in self._commands())

    def _standing_changes(self) -> StandingChanges:
        self._after_reviews = self._after_reviews or StandingChanges(
            self._change_store, self._commands(), counts_unreviewed=True, in_draft=self._in_draft
        )
        return self._after_reviews

    def made(self, key: str) -> list[Entry]:
        if key not in self._change_sets:
            self._change_sets[key] = self._change_store.change_set(key).load().seen_by_run
        return self._change_sets[key]


def _is_folder(entry: Entry) -> bool:
    return entry.after is not None and entry.after.form is Form.FOLDER


def _reaches_outside(reads: ReadSet) -> bool:
    return any(read.kind is ReadKind.OUTSIDE for read in reads)


def _may_reach_outside(record: Record) -> bool:
    """For a call whose reads were not recorded."""
    spec = record.spec
    if spec is None or spec.source is not ToolSource.BUILTIN:
        return True
    return record.connected or spec.group not in ("read", "write", "execute")


def _period(past: CallSummary) -> tuple[int, int]:
    """When a call's tool ran, in nanoseconds. The wait for a card before that is left out."""
    start = past.created_at.timestamp()
    end = past.ended_at or start
    if past.answered_by is not None and past.duration_ms is not None:
        start = max(start, end - past.duration_ms / 1000 - 1)
    return int((start - _CLOCK_TICK_SECONDS) * 1e9), int(end * 1e9)


def _standing(calls: list[CallSummary]) -> CallSummary | None:
    """Pick a slot's record. One with effects is superseded only by another such, or a success."""
    best = None
    for past in (past for past in calls if past.place.replay_of is None):
        is_answer = past.status is Status.DENIED and past.decider is Decider.USER
        has_run = past.status is Status.ERROR and past.place.effect and not past.place.cut_short
        is_minor = (is_answer or has_run) and not (best and best.effects_started)
        if past.effects_started or past.status is Status.OK or is_minor:
            best = past
    return best
