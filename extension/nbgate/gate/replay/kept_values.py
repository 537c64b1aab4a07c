"""Give back the variables and the value of an earlier call, in place of running it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from nbgate.core.call import Handover
from nbgate.core.errors import GateError
from nbgate.core.record import Record
from nbgate.core.result import ResultDetails
from nbgate.core.snapshot import Snapshot
from nbgate.core.text import one_line
from nbgate.gate.call.call_state import CallState
from nbgate.gate.registry.plan_contexts import PlanContexts
from nbgate.journal import Journal
from nbgate.journal.calls import applied_call
from nbgate.tools.formatting import listed

if TYPE_CHECKING:
    from nbgate.tools.python.variables.ledger import Ledger
    from nbgate.tools.python.variables.ledgers import Ledgers


class KeptValues:
    """Relates the snapshots of earlier calls to the current call and its caller's worker."""

    def __init__(
        self,
        journal: Journal,
        contexts: PlanContexts,
        state: CallState,
        handover: Handover | None,
    ) -> None:
        self._store, self._calls = journal.snapshots, journal.calls
        self._files, self._runs = journal.files, journal.runs
        self._contexts, self._state = contexts, state
        self._handover = handover or Handover()
        self._found: dict[str, Snapshot] = {}

    def doubts(self, earlier: Record) -> Iterator[tuple[str, object]]:
        """Each reason not to replay a `python` call, with a mark of the evidence for it."""
        earlier = applied_call(self._calls, earlier)
        if not _ran_code(earlier):
            return
        snapshot, outputs = self._snapshot(earlier), self._handover.outputs
        if snapshot.variables and (
            others := self._ledger().differing(snapshot.variables, self._handover)
        ):
            why = "The variables that it uses now come from other code or data"
            yield f"{why}: {_listed(others)}.", others
        if others := self._differing_files(snapshot):
            why = "The temporary files that it uses now come from other code or data"
            yield f"{why}: {listed(list(others))}.", others
        missing = [name for name in outputs if name not in snapshot.outputs]
        if missing and earlier.result and earlier.result.ok:
            yield f"The journal does not have its outputs: {_listed(missing)}.", missing

    def lacks_value(self, earlier: Record) -> bool:
        """Whether a call returned a value that its replay could not give back."""
        return earlier.details.has_value and not self._snapshot(earlier).value

    def give_back(self, earlier: Record, *, is_doubted: bool) -> tuple[str, ResultDetails]:
        """Restore what `earlier` left. Returns a note on what is lost, and details for the result.

        `is_doubted` means that a person chose to reuse it although something had changed.
        """
        earlier = applied_call(self._calls, earlier)
        has_value = earlier.details.has_value
        if not (has_value or _ran_code(earlier)):
            return "", ResultDetails()
        snapshot, note = self._snapshot(earlier), ""
        value = snapshot.value and self._store.path(snapshot.value, is_old=snapshot.is_old)
        update: dict[str, object] = {"has_value": has_value, "value_file": str(value or "")}
        if _ran_code(earlier):
            ledger = self._ledger()
            if snapshot.variables:
                restored = ledger.restore(
                    snapshot.variables.with_reads_decoded(),
                    self._handover,
                    self._store.path,
                    is_doubted=is_doubted,
                )
            else:
                old_values = value if value and snapshot.is_old else None
                restored = ledger.forget(earlier, self._handover, old_values)
            note = "\n".join(
                filter(None, (restored.note, self._restore_files(earlier, is_doubted)))
            )
            update |= {"code_skipped": True, "restored": restored.names, "stale": restored.stale}
        return note, ResultDetails.model_validate(update)

    def inherit(self, earlier: Record) -> None:
        """For a call that takes the place of `earlier` in later replays."""
        snapshot = self._snapshot(earlier)
        with suppress(GateError, OSError):
            if not snapshot.is_empty:
                self._store.attach(self._state.record.key, snapshot)

    def release(self, call_key: str) -> None:
        with suppress(GateError):
            self._store.release(call_key)

    def _differing_files(self, snapshot: Snapshot) -> dict[str, str]:
        if snapshot.temporary is None:
            return {}
        record = self._state.record
        passes = set(self._runs.since_start(record.run_name or "", record.workspace))
        return self._ledgers().temporary.differing(snapshot.temporary, passes - {record.run_id})

    def _restore_files(self, earlier: Record, is_doubted: bool) -> str:
        if (files := self._snapshot(earlier).temporary) is None:
            return ""
        reads, known = self._files.reads(earlier.key) or frozenset(), self._ledgers().temporary
        run_id = self._state.record.run_id
        return known.restore(files, reads, self._store.path, run_id, is_doubted=is_doubted)

    def _snapshot(self, record: Record) -> Snapshot:
        if record.key not in self._found:
            self._found[record.key] = self._store.find(record.key) or Snapshot()
        return self._found[record.key]

    def _ledger(self) -> "Ledger":
        return self._ledgers().of(self._handover)

    def _ledgers(self) -> "Ledgers":
        # Imported here, since many gates never run Python.
        from nbgate.tools.python.worker_slot import slot_of

        caller, policy = self._state.record.caller, self._state.policy()
        slot = slot_of(self._contexts.resources_of(caller, policy), caller.id, policy.root)
        return slot.ledgers


def _listed(names: Iterable[str]) -> str:
    return listed([one_line(name, 40) for name in names])


def _ran_code(record: Record) -> bool:
    return record.traits.keeps_variables and bool(record.place and record.place.effect)
