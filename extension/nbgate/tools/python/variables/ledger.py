"""Where each variable of one namespace came from, counting the calls that were replayed."""

import hashlib
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nbgate.core.call import Handover
from nbgate.core.protocol import Briefed
from nbgate.core.reads import ReadSet
from nbgate.core.record import Record
from nbgate.core.snapshot import Provenance, VariableSnapshot
from nbgate.core.text import one_line
from nbgate.tools.formatting import listed
from nbgate.tools.python.inside.names import StepNames
from nbgate.tools.python.variables.instructions import (
    CellChange,
    Forget,
    GroupToLoad,
    Instruction,
    Restore,
)
from nbgate.tools.python.variables.report import StepReport

MAX_CELLS = 100
"""How many of a conversation's latest cells can take their variables back."""

_MAX_NAMED = 10


class StepSource(NamedTuple):
    """What a call's results come from, besides the variables that it used."""

    code: str
    cwd: str
    inputs: str
    """A digest of the values that the caller gave."""
    takes_inputs: bool
    """False for an agent, whose values count only in the calls that use them."""
    is_repeatable: bool
    """False if it took data from a host."""
    reads: ReadSet
    """Its own, and all that it inherited."""
    files: tuple[str, ...] = ()
    """The origins of the temporary files that it used."""


class Restored(NamedTuple):
    """How a replay has left the variables."""

    note: str
    """For the model: those that could not be restored."""
    names: tuple[str, ...]
    """Those that were set or removed."""
    stale: tuple[str, ...] = ()
    """Those that now have another value than when the call ended."""


class _State(NamedTuple):
    known: dict[str, Provenance]
    lost: frozenset[str]
    """Those of `known` that the worker does not have."""
    conversation: str


class Ledger:
    """The gate's view of one namespace, as it is once the worker has followed `pending`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._known: dict[str, Provenance] = {}
        self._lost: set[str] = set()
        self._untracked = Provenance(origin=_unique())
        """Stands for any variable that was set by a call which left no report."""
        self._conversation = ""
        self._cells: dict[str, _State] = {}
        self._pending: list[Instruction] = []

    def enter(self, briefed: Briefed) -> None:
        """Go to the cell that makes a call. The cells that are no longer before it are undone."""
        with self._lock:
            if undone := [cell for cell in self._cells if cell not in briefed.cells]:
                known, lost, self._conversation = self._cells[undone[0]]
                self._known, self._lost = dict(known), set(lost)
                self._cells = {c: state for c, state in self._cells.items() if c not in undone}
                self._pending.append(CellChange("rewind", undone[0]))
            if briefed.cells and (cell := briefed.cells[-1]) not in self._cells:
                self._mark(cell)
            if briefed.conversation != self._conversation:
                self._known, self._lost, self._conversation = {}, set(), briefed.conversation
                self._pending.append(CellChange("clear"))

    def take_pending(self) -> list[Instruction]:
        with self._lock:
            pending, self._pending = self._pending, []
            return pending

    def put_back(self, instructions: list[Instruction]) -> None:
        """Queue again the instructions that the worker did not carry out."""
        with self._lock:
            self._pending[:0] = instructions

    def lose_worker(self) -> None:
        """Only what is still to be restored outlasts a worker."""
        with self._lock:
            coming = [each.names for each in self._pending if isinstance(each, Restore)]
            kept = set[str]().union(*coming)
            self._untracked = Provenance(origin=_unique())
            self._known = {name: known for name, known in self._known.items() if name in kept}
            self._cells = {
                cell: state._replace(lost=frozenset(state.known))
                for cell, state in self._cells.items()
            }

    def inherited_reads(self, report: StepReport | None) -> ReadSet:
        """The reads that a call inherits from the variables it used: all, if it has no report."""
        with self._lock:
            if report is None:
                used = [self._untracked, *self._known.values()]
            else:
                used = [self._provenance(name) for name in report.used if name not in report.given]
        return frozenset().union(*{known.reads for known in used})

    def origin_of(self, report: StepReport | None, source: StepSource) -> str:
        """A digest of the code and inputs behind all that a call made. Ask before `record`."""
        if report is None or not source.is_repeatable:
            return _unique()
        with self._lock:
            used = [
                (
                    name,
                    _digest(source.inputs)
                    if name in report.given
                    else self._provenance(name).origin,
                )
                for name in report.used
            ]
        code = source.code, source.cwd, source.takes_inputs and source.inputs
        return _digest(code, True, used, *source.files)

    def record(self, report: StepReport | None, source: StepSource) -> VariableSnapshot | None:
        """Record a call that ran. Returns what it did, without the pickles."""
        with self._lock:
            if report is None:
                self._untracked = Provenance(origin=_unique(), reads=source.reads)
                self._known = dict.fromkeys(self._known, self._untracked)
                return None
            for name in report.given:
                fingerprint = report.before.get(name, report.after.get(name))
                self._known[name] = Provenance(
                    origin=_digest(source.inputs), fingerprint=fingerprint
                )
            used = {
                name: self._provenance(name, fingerprint)
                for name, fingerprint in report.before.items()
            }
            aliased = {name: self._provenance(name).origin for name in _aliased(report)}
            origin = self.origin_of(report, source)
            origins = {name: report.standalone.get(name, origin) for name in report.bound}
            origins |= {
                name: _digest(origin, self._provenance(name).origin) for name in report.mutated
            }
            for name in (*report.mutated, *report.unsure):
                self._known[name] = _with_reads(self._provenance(name), source.reads)
            for name, made in origins.items():
                reads = self._known[name].reads if name in report.mutated else source.reads
                self._known[name] = Provenance(
                    origin=made,
                    fingerprint=report.after.get(name),
                    reads=frozenset() if name in report.standalone else reads,
                )
            for name in report.deleted:
                self._known.pop(name, None)
            left = {
                name: self._provenance(name, fingerprint)
                for name, fingerprint in report.after.items()
            }
            self._known |= left
            self._lost -= left.keys()
            return VariableSnapshot(
                used=used,
                left=left,
                unsure=tuple(set(report.unsure) - set(report.used)),
                aliased=aliased,
                changed=tuple(origins),
                mutated=report.mutated,
                deleted=report.deleted,
            )

    def differing(self, step: VariableSnapshot, handover: Handover) -> dict[str, str]:
        """The variables of a call that now come from elsewhere, each with a mark of its state.

        Other data from the same code and files is left to the check of the call's reads.
        """
        with self._lock:
            names = self._known.keys() & {*step.used, *step.aliased} - _given(handover)
            return {
                name: now.fingerprint or now.origin
                for name in sorted(names)
                if _differs(now := self._known[name], name, step)
            }

    def restore(
        self,
        step: VariableSnapshot,
        handover: Handover,
        path_of: Callable[[str], Path],
        *,
        is_doubted: bool,
    ) -> Restored:
        """Queue the instructions that restore the variables to how a call left them.

        One that it only read is left alone if the call `is_doubted`, since it may be newer. One
        that it did not touch is set only to the value that it has, so that aliases stay aliases.
        """
        with self._lock:
            given, groups = _given(handover), []
            for group in step.groups:
                names = set(group.names)
                present = names & self._known.keys()
                same = {n for n in present - given if self._known[n].has_value_of(step.left[n])}
                wanted = (names & set(step.changed)) | (names - present - given)
                # A class is not replaced needlessly, as its instances would keep the earlier one.
                if not (is_doubted or group.has_class):
                    wanted |= (names & step.used.keys()) - same
                if wanted or same & self._lost:
                    files = tuple(map(path_of, group.blobs))
                    load = GroupToLoad(
                        group.names, frozenset(wanted | same), files, group.has_class
                    )
                    groups.append(load)
                    self._known |= {name: step.left[name] for name in wanted}
            reasons = {n: f"a replayed call changed it, and {why}" for n, why in step.lost.items()}
            remove = dict.fromkeys(step.deleted, "") | reasons
            restore = Restore(
                groups, remove, tuple(map(path_of, step.setup)), step.mutated, tuple(step.left)
            )
            self._queue(restore)
            self._known = {n: known for n, known in self._known.items() if n not in step.deleted}
            self._known |= {name: step.left[name] for name in step.lost if name in step.left}
            self._lost = (self._lost - restore.names) | step.lost.keys()
            return Restored(_lost_note(step), tuple(sorted(restore.names)), self._stale(step))

    def forget(self, earlier: Record, handover: Handover, old_values: Path | None) -> Restored:
        """For a call with no snapshot. `old_values` is what nbgate 0.1.0 kept of its variables."""
        code = str(earlier.arguments.get("code", ""))
        inputs = () if isinstance(handover, Briefed) else earlier.inputs
        names = StepNames(code, inputs)
        touched = sorted({*names.writes, *(names.reads.keys() & _given(handover))})
        with self._lock:
            self._pending.append(Forget(code, inputs, (old_values,) if old_values else ()))
            for name in self._known.keys() & names.reads.keys():
                self._known[name] = self._known[name].model_copy(update={"fingerprint": None})
            self._known |= dict.fromkeys(touched, Provenance(origin=_digest(earlier.key)))
            self._lost |= self._known.keys()
        which = f", such as {listed(touched, _MAX_NAMED, quote=_quoted)}" if touched else ""
        note = (
            "[Replayed from the journal, which does not have this call's variables. All that it "
            f"could have set or changed are now removed{which}.]"
        )
        return Restored("" if old_values else note, tuple(touched))

    def _mark(self, cell: str) -> None:
        self._cells[cell] = _State(dict(self._known), frozenset(self._lost), self._conversation)
        keep = list(self._cells)[-MAX_CELLS:]
        for old in list(self._cells)[:-MAX_CELLS]:
            self._cells[old] = _State({}, frozenset(), self._cells[old].conversation)
        self._pending.append(CellChange("mark", cell, keep))

    def _queue(self, restore: Restore) -> None:
        for earlier in reversed(self._pending):
            if not isinstance(earlier, Restore):
                break
            earlier.skip_replaced_by(restore)
        self._pending.append(restore)

    def _provenance(self, name: str, fingerprint: str | None = None) -> Provenance:
        """A restored value may pickle differently, so it keeps the fingerprint that it had."""
        known = self._known.get(name, self._untracked)
        if known.fingerprint is None and fingerprint is not None:
            return known.model_copy(update={"fingerprint": fingerprint})
        return known

    def _stale(self, step: VariableSnapshot) -> tuple[str, ...]:
        def is_stale(now: Provenance, then: Provenance) -> bool:
            return now is not then and not now.has_value_of(then)

        known = self._known
        return tuple(n for n, then in step.left.items() if n in known and is_stale(known[n], then))


def _aliased(report: StepReport) -> set[str]:
    changed = {*report.bound, *report.mutated}
    groups = (set(group.names) - {"_"} for group in (report.saved.groups if report.saved else ()))
    shared = (names for names in groups if len(names) > 1 and names & changed)
    return set[str]().union(*shared).difference(report.bound)


def _differs(now: Provenance, name: str, step: VariableSnapshot) -> bool:
    if now.origin != step.aliased.get(name, now.origin):
        return True  # Even with the same value, it may no longer be the same object.
    if name not in step.used or now.has_value_of(step.used[name]):
        return False
    return now.origin != step.used[name].origin or (name in step.unsure and bool(now.fingerprint))


def _with_reads(known: Provenance, reads: ReadSet) -> Provenance:
    return known.model_copy(
        update={"reads": reads if known.reads <= reads else known.reads | reads}
    )


def _given(handover: Handover) -> set[str]:
    return set(handover.given) if isinstance(handover, Briefed) else set()


def _lost_note(step: VariableSnapshot) -> str:
    lost = [name for name in sorted(step.lost) if name != "_"]
    said = [f"{_quoted(n)}, because {one_line(step.lost[n], 250)}" for n in lost]
    text = listed(said, _MAX_NAMED, quote=str, separator="; ")
    return f"[Replayed from the journal. These variables are now removed: {text}.]" if lost else ""


def _quoted(name: str) -> str:
    return f"`{one_line(name, 40)}`"


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _unique() -> str:
    return secrets.token_hex(16)
