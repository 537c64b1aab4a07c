"""Decide whether a call of a named run comes from the journal, runs, or must be asked about."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from nbgate.changes.files.nofollow import look
from nbgate.core.call import Handover
from nbgate.core.confirmation import Confirmation, QuestionKind, State
from nbgate.core.enums import Effect
from nbgate.core.lifecycle import Status
from nbgate.core.reads import ReadKind
from nbgate.core.record import CallSummary, Record
from nbgate.core.run import JOURNAL, Replay
from nbgate.core.text import one_line
from nbgate.gate.call import read_messages
from nbgate.gate.call.call_state import CallState
from nbgate.gate.replay.kept_values import KeptValues
from nbgate.gate.runs.history import RunHistory, Slot
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.journal.confirmations import ConfirmationStore
from nbgate.tools.builtins import traits_of
from nbgate.values import transfer

_MAX_NAMED = 3


@dataclass(frozen=True)
class ReplayMatch:
    """An earlier call that the current one may be a repeat of."""

    record: Record
    slot: Slot
    doubt: str = ""
    """Why a person must choose. If empty, its result is replayed."""
    basis: str = ""
    """Changes whenever the doubt is no longer the one that a person has answered."""
    cut_off: bool = False
    past: CallSummary | None = None
    """The earlier call's place in the history, if this is the very same call."""
    overtaken: tuple[str, ...] = ()
    """For a call that only read, what the run's later steps have changed of that."""

    @property
    def is_forgotten(self) -> bool:
        """Whether the person has already chosen to run it again, so that it cannot be reused."""
        return self.past is not None and self.past.place.forgotten


class ReplayMatcher:
    """Matches one call against the history of its run."""

    def __init__(
        self,
        confirmations: ConfirmationStore,
        run: ActiveRun,
        history: RunHistory,
        state: CallState,
        slot: Slot,
        values: KeptValues,
        *,
        is_from_model: bool,
    ):
        self._values, self._is_from_model = values, is_from_model
        self._confirmations, self._history = confirmations, history
        self._state, self._slot = state, slot
        self._replays_all = run.settings.replay is Replay.ALL

    def match(self, handover: Handover | None) -> ReplayMatch | None:
        history, state = self._history, self._state
        self._slot = history.match(self._slot)
        state.set_replay_slot(self._slot[1], _digest_of(handover), history.settings)
        past = history.standing.get(self._slot)
        if past is None and (old := history.forgotten(self._slot)):
            record = history.record(old)
            doubt = f"This call ran on {when(record)}, and you chose to have it made afresh."
            return ReplayMatch(record, self._slot, doubt, record.key, past=old)
        if past is None or traits_of(past.tool).ends_run:
            return None
        if past.effects_started:
            return self._of_effect(past)
        if traits_of(past.tool).asks_person and past.status is Status.OK:
            return ReplayMatch(history.record(past), self._slot)
        if past.status is Status.DENIED:
            if self._was_plain_rejection(past) and not any(self._doubts(past)):
                return ReplayMatch(history.record(past), self._slot)
            past = history.pass_over_rejection(self._slot)
        elif self._replays_all and not (
            self._has_other_inputs(past)
            or self._is_elsewhere(past)
            or any(self._values.doubts(history.record(past)))
        ):
            return ReplayMatch(history.record(past), self._slot)
        return self._of_read(past) if past else None

    def reworded(self) -> ReplayMatch | None:
        """A model rewords its arguments, so a call that looks new may be an old one."""
        own = self._history.standing.get(self._slot)
        past = (
            None
            if own and own.effects_started
            else self._history.unmatched(self._state.record.tool)
        )
        if past is None:
            return None
        record = self._history.record(past)
        doubt = (
            f"This may repeat a call that the run made on {when(record)}, which has been neither "
            f"reused nor run again: {record.tool} {_arguments(record)}."
        )
        return ReplayMatch(record, past.slot, doubt, record.key, _is_cut_off(past))

    def answers(self) -> list[Confirmation]:
        """The approvals that this same call got in earlier passes, and that are still valid."""
        store, standing = self._confirmations, self._history.standing.get(self._slot)
        found = []
        for past in self._history.slots.get(self._slot, ()):
            # An approval of an effect is used up once the effect has happened.
            is_spent = bool(standing and standing.effects_started and not _is_cut_off(standing))
            is_spent = is_spent or (past.effects_started and not _is_cut_off(past))
            may_have_asked = past.answered_by not in (None, JOURNAL) or not past.place.effect
            for asked in store.of_call(past.key) if may_have_asked else ():
                answer = asked.answer
                if answer and answer.approved and not answer.is_narrow:
                    is_choice = asked.kind is QuestionKind.REPLAY
                    if answer.reuse if is_choice else not is_spent:
                        found.append(asked)
        return found

    def left_waiting(self) -> Record | None:
        """The same call, if it ran to its end and its changes were never answered."""
        calls = self._history.slots.get(self._slot)
        past = calls[-1] if calls else None
        if past is None or past.status not in (Status.CANCELLED, Status.EXPIRED):
            return None
        asked = self._confirmations.of_call(past.key)
        was_waiting = (
            asked
            and asked[-1].kind is QuestionKind.CHANGES
            and asked[-1].state is not State.REJECTED
        )
        if not was_waiting or past.effects_started or any(self._doubts(past)):
            return None
        return self._history.record(past)

    def _of_effect(self, past: CallSummary) -> ReplayMatch | None:
        record = self._history.record(past)
        if _is_cut_off(past):
            self._state.reuse_idempotency_key(past.place.idempotency_key)
            if past.place.effect is not Effect.NON_IDEMPOTENT:
                return None
            doubt = (
                f"This call was cut off on {when(record)}, and may or may not have taken effect."
            )
            return ReplayMatch(
                record, self._slot, doubt + self._note_on_edit(record), record.key, True, past
            )
        return self._doubted(past, record, list(self._doubts(past)))

    def _of_read(self, past: CallSummary) -> ReplayMatch | None:
        """A read runs again, unless it would then see what the run's later steps have written."""
        history = self._history
        # A model that has gone another way wants the files as they are.
        has_new_purpose = self._is_from_model and (
            history.has_diverged or history.is_out_of_order(past)
        )
        if has_new_purpose or past.place.cut_short or not history.pending(past):
            return None
        if history.recorded_reads(past.key) is None or self._is_elsewhere(past):
            return None
        if not (paths := sorted(set[str]().union(*history.overtaken(past).values()))):
            return None
        record, doubts = history.record(past), list(self._doubts(past))
        if not self._is_from_model and self._values.lacks_value(record):
            doubts.append(("Its value was not kept.", "value"))
        if doubts:
            names = read_messages.names(paths, self._state.policy())
            doubts.append((f"The run's later steps have changed what it read: {names}.", ""))
        return replace(self._doubted(past, record, doubts), overtaken=tuple(paths))

    def _doubted(
        self, past: CallSummary, record: Record, doubts: list[tuple[str, object]]
    ) -> ReplayMatch:
        if not doubts:
            return ReplayMatch(record, self._slot, past=past)
        why = " ".join(text for text, _ in doubts)
        basis = hashlib.sha256(ascii([record.key, *(mark for _, mark in doubts)]).encode())
        doubt = f"This call ran on {when(record)}. {why}{self._note_on_edit(record)}"
        return ReplayMatch(record, self._slot, doubt, basis.hexdigest(), past=past)

    def _note_on_edit(self, record: Record) -> str:
        """Running it again does not bring back a person's edit, so the card must say so."""
        if record.arguments == self._state.scrubber.clean(self._state.record.arguments):
            return ""
        return f" It had other arguments then: {_arguments(record)}."

    def _lost_effects(self, past: CallSummary, paths: list[str]) -> Iterator[tuple[str, object]]:
        """As `_doubts`. `paths` are the files that it wrote which have been altered."""
        history = self._history
        if paths:
            names = read_messages.names(paths, self._state.policy())
            why = f"What it wrote is no longer as the run left it: {names}."
            if history.was_left_out(past):
                why += " A review left that out, and to reuse its result does not bring it back."
            elif history.is_undone(past):
                why += " It has been undone, and to reuse its result does not bring that back."
            yield why, _states(paths)
        if history.has_undone_rows(past):
            yield "Its rows have been undone, and to reuse its result does not redo them.", "rows"
        if history.has_undone_cell(past):
            yield "Its edit has been undone, and to reuse its result does not redo it.", "cell"
        elif history.has_lost_cell(past):
            why = "Its edit is no longer in the notebook, and to reuse its result does not redo it."
            yield why, "lost cell"

    def _doubts(self, past: CallSummary) -> Iterator[tuple[str, object]]:
        """Each reason not to replay, with a value that changes when the evidence for it does."""
        history, policy = self._history, self._state.policy()
        yield from self._lost_effects(past, paths := list(history.altered(past)))
        written = set(paths)
        stale = [each for each in history.stale(past) if each.path not in written]
        if self._replays_all:  # Even reads are then replayed, so a possible lookup is no reason.
            stale = [each for each in stale if each.read.kind is not ReadKind.LOOKUPS]
        if stale:
            yield read_messages.changed_since(stale, policy), read_messages.evidence(stale)
        if self._has_other_inputs(past):
            yield "It is now given other values.", self._state.place.inputs
        if self._is_elsewhere(past):
            yield "It was made from another folder.", self._state.record.caller.cwd
        is_python = traits_of(past.tool).keeps_variables
        if is_python and past.place.settings not in (None, history.settings):
            yield (
                "An earlier step now sets another seed, option or state of a module.",
                history.settings,
            )
        yield from self._values.doubts(history.record(past))
        if not past.effects_started and past.status is not Status.DENIED:
            return  # What a read finds does not depend on why it was made.
        if readings := list(history.new_data(past)):
            names = "; ".join(one_line(r.summary, 100) for r in islice(readings, _MAX_NAMED))
            yield f"The run has met new data since: {names}.", [r.outcome for r in readings]
        if changes := history.changes_since(past):
            latest = one_line(next(reversed(changes.values())), 100)
            yield f"The run has made a new change since: {latest}.", sorted(changes)
        if (
            past.status is Status.ERROR
            and past.effects_started
            and not self._is_known_failure(past)
        ):
            yield "It failed then, and may have done part of its work.", self._state.record.run_id

    def _has_other_inputs(self, past: CallSummary) -> bool:
        return past.place.inputs != self._state.place.inputs

    def _is_elsewhere(self, past: CallSummary) -> bool:
        """Its relative paths would then mean other files."""
        return self._history.record(past).caller.cwd != self._state.record.caller.cwd

    def _is_known_failure(self, past: CallSummary) -> bool:
        """The run went on from it, or its changes are all on record."""
        record = self._history.record(past)
        has_changes = record.result is not None and bool(record.result.changes)
        went_on = any(
            x.seq > past.seq and x.effects_started for x in self._history.standing.values()
        )
        return self._replays_all or has_changes or went_on

    def _was_plain_rejection(self, past: CallSummary) -> bool:
        """One that stopped the run is not replayed: entering the run again is to go on."""
        asked = self._confirmations.of_call(past.key)
        return not any(
            each.kind in (QuestionKind.CONSENT, QuestionKind.REPLAY)
            or (each.answer and each.answer.stop)
            for each in asked
        )


def when(record: Record) -> str:
    return record.created_at.astimezone().strftime("%Y-%m-%d %H:%M %Z")


def _arguments(record: Record) -> str:
    return one_line(json.dumps(record.arguments, ensure_ascii=False), 1_500)


def _is_cut_off(past: CallSummary) -> bool:
    is_over = past.status.final and past.status not in (Status.UNKNOWN, Status.CANCELLED)
    return past.place.cut_short or not is_over


def _states(paths: list[str]) -> list[object]:
    states: list[object] = []
    for path in paths:
        with suppress(OSError):
            states.append((path, (node := look(path)) and (node.size, node.mtime_ns)))
    return states


def _digest_of(handover: Handover | None) -> str:
    if handover is None or handover.inputs_file is None:
        return ""
    with transfer.inputs(handover) as descriptor:
        assert descriptor is not None
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return hashlib.file_digest(file, "sha256").hexdigest()
