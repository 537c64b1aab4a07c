"""One pruning pass over the store."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

from nbgate.changes.apply.transaction import APPLIED
from nbgate.changes.capture.direct_writes import WRITING
from nbgate.changes.change_set import WRITTEN
from nbgate.changes.files import disk
from nbgate.changes.store import layout
from nbgate.core.lifecycle import Status
from nbgate.gate.retention import stray_files
from nbgate.gate.retention.disk_space import Reclaimer
from nbgate.gate.retention.report import Pruned
from nbgate.gate.retention.undoable import UndoableCalls
from nbgate.gate.services import Services
from nbgate.journal import Journal
from nbgate.journal.pruning import PrunableRows, StoredCall, StoredRun, stamp
from nbgate.tools.mcp.specs import SEPARATOR

DAY = 86_400
_STRAY_SECONDS = 90 * DAY
"""A file that this database has never heard of may belong to another, so it gets this long."""
_BATCH = 200


def prune(
    services: Services,
    seconds: float,
    *,
    dry_run: bool = False,
    named_runs: bool = False,
    unapplied: bool = False,
    stop: threading.Event | None = None,
) -> Pruned:
    """Remove what is older than `seconds` and is no longer needed.

    `named_runs` also removes named runs whose effects would be replayed. `unapplied` also removes
    every change that was not applied, however new.
    """
    report = Pruned(dry_run, seconds / DAY)
    # First, since on a full disk the database cannot be written until this has made room.
    reclaimer = Reclaimer(services.folder / "changes", report)
    reclaimer.prune_unapplied(time.time() - seconds, everything=unapplied)
    reclaimer.prune_blocks()
    # On connections of its own, which no call has to wait for.
    with closing(Journal(services.folder, services.store_url)) as journal:
        _Pruner(services, journal, report, reclaimer, named_runs, stop or threading.Event()).run()
        return report


class _Pruner:
    def __init__(
        self,
        services: Services,
        journal: Journal,
        report: Pruned,
        reclaimer: Reclaimer,
        named_runs: bool,
        stop: threading.Event,
    ) -> None:
        self._services, self._report, self._stop = services, report, stop
        self._rows, self._reclaimer = PrunableRows(journal.database), reclaimer
        self._undoable = UndoableCalls(services, journal, reclaimer.dropped)
        self._named_runs, self._deletes = named_runs, not report.dry_run
        self._now = time.time()
        self._before = self._now - report.older_than_days * DAY
        self._stray_before = min(self._before, self._now - _STRAY_SECONDS)
        self._recent_since = max(self._before, self._now - DAY)
        self._cutoff = stamp(self._before)
        self._gone: set[str] = set()

    def run(self) -> None:
        rows, report = self._rows, self._report
        runs, known = rows.runs(), rows.artifacts() | rows.released()
        self._prune_caches(runs)
        self._prune_runs(runs)
        self._prune_artifacts(known)
        self._prune_stray_changes()
        self._reclaimer.prune_blocks(self._gone)
        if self._deletes and any(report.removed.values()):
            rows.audit({"before": self._cutoff, **report.removed})
        while self._deletes and not self._stop.is_set() and (size := rows.shrink()):
            report.freed_bytes += size

    def _prune_runs(self, runs: Sequence[StoredRun]) -> None:
        to_delete: list[StoredCall] = []
        ids: list[str] = []
        for run, calls in self._chosen(runs):
            if self._stop.is_set():
                return
            for start in range(0, len(calls) or 1, _BATCH):
                to_delete += calls[start : start + _BATCH]
                ids.append(run.run_id)
                if max(len(to_delete), len(ids)) >= _BATCH:
                    self._delete(to_delete, ids)
                    to_delete, ids = [], []
        if ids:
            self._delete(to_delete, ids)

    def _chosen(self, runs: Sequence[StoredRun]) -> Iterator[tuple[StoredRun, list[StoredCall]]]:
        names: dict[object, list[StoredRun]] = defaultdict(list)
        for run in sorted(runs, key=lambda run: run.opened_at):
            names[(run.name, run.workspace) if run.name else run.run_id].append(run)
        for entries in names.values():
            old = {e.run_id: self._rows.calls(e.run_id) for e in entries if self._is_idle(e)}
            held = {c.key: why for cs in old.values() for c in cs if (why := self._why_held(c))}
            for run in self._prunable_passes(entries, old, bool(held)):
                calls = old.pop(run.run_id)
                free = [call for call in calls if call.key not in held]
                self._report.removed["runs"] += len(free) == len(calls)
                if free or not calls:
                    yield run, free
            rest = (c.key for calls in old.values() for c in calls if c.key not in held)
            self._report.kept.update([*held.values(), *("named_run" for _ in rest)])

    def _prunable_passes(
        self, entries: list[StoredRun], old: dict[str, list[StoredCall]], is_held: bool
    ) -> list[StoredRun]:
        """What a named run has done since it last started over stays whole, or goes whole."""
        if entries[0].name is not None:
            start = max((n for n, run in enumerate(entries) if run.starts_over), default=0)
            calls = (call for run in entries[start:] for call in old.get(run.run_id, ()))
            remembers = any(call.effects_started or call.confirmations for call in calls)
            goes = len(old) == len(entries) and not is_held and (self._named_runs or not remembers)
            if not goes or (self._deletes and not self._rows.unname(entries, mark=remembers)):
                entries = entries[:start]
        return [run for run in entries if run.run_id in old]

    def _is_idle(self, run: StoredRun) -> bool:
        """Whether a run is over. One that may go on must keep its lease, taint and stop flag."""
        gate = run.lease.gate if run.lease else run.gate
        may_go_on = run.lease or (run.is_marked and not run.opened_at)
        is_alive = self._services.journal.presence.is_alive
        return run.latest < self._cutoff and not (may_go_on and is_alive(gate))

    def _why_held(self, call: StoredCall) -> str | None:
        status = Status(call.status)
        # One that ended during this pass may have changes that the pass has not seen.
        if status is Status.UNKNOWN or not status.final or (call.ended_at or 0) >= self._before:
            return "unsettled"
        return "on_offer" if self._undoable.holds(call) else None

    def _delete(self, to_delete: list[StoredCall], run_ids: list[str]) -> None:
        for call in to_delete:
            self._remove("change_sets", self._undoable.home(call))
        if self._deletes:
            self._rows.delete(to_delete, set(run_ids), self._cutoff)
        self._gone.update(call.key for call in to_delete)
        self._report.removed["calls"] += len(to_delete)
        self._report.removed["confirmations"] += sum(call.confirmations for call in to_delete)

    def _prune_artifacts(self, known: set[str]) -> None:
        # A call's artifacts get their rows only as it ends, so the open calls are read first.
        here = {gate.name for gate in stray_files.listed(self._services.folder / "gates")}
        starts = (start for gate, start in self._rows.open_calls() if gate in here)
        floor = min((datetime.fromisoformat(s).timestamp() - 60 for s in starts), default=self._now)
        used = self._rows.artifacts(without=() if self._deletes else self._gone)
        for file in stray_files.listed(self._services.journal.artifacts.folder):
            unknown = self._recent_since if file.name.startswith(".") else self._stray_before
            moment = min(floor, self._now if file.name in known else unknown)
            if file.name not in used and stray_files.is_older(file, moment):
                size = stray_files.size_of(file)
                if not self._deletes or stray_files.remove_unless_renewed(file, moment):
                    self._report.removed["artifacts"] += 1
                    self._report.freed_bytes += size

    def _prune_stray_changes(self) -> None:
        """Remove the change sets of calls that died before they were journaled."""
        for store_folder in layout.workspaces_in(self._services.folder / "changes"):
            for home in layout.folders_in(store_folder):
                if home.name not in self._gone:
                    has_run = any((home / name).exists() for name in (APPLIED, WRITTEN, WRITING))
                    is_old = not has_run and stray_files.is_older(home, self._stray_before)
                    if is_old and not self._rows.has_call(home.name):
                        self._remove("change_sets", home)
                        self._gone.add(home.name)

    def _prune_caches(self, runs: Sequence[StoredRun]) -> None:
        services, recent_since = self._services, stamp(self._recent_since)
        in_use = {run.workspace for run in runs if run.latest >= recent_since}
        owners: dict[Path, str] = {}
        for workspace, tool in self._rows.tools():
            owners[services.workspaces.cache_of(workspace)] = workspace
            if SEPARATOR in tool:
                server = tool.partition(SEPARATOR)[0]
                owners[services.workspaces.cache_of(workspace, server)] = workspace
        for cache in stray_files.listed(services.workspaces.caches):
            if (owner := owners.get(cache)) is None:
                is_left = stray_files.is_older(cache, self._stray_before)
            else:
                is_left = owner not in in_use and not os.path.lexists(owner)
            if is_left:
                self._remove("caches", cache)

    def _remove(self, kind: str, path: Path) -> None:
        if os.path.lexists(path):
            self._report.removed[kind] += 1
            self._report.freed_bytes += stray_files.size_of(path)
            if self._deletes:
                disk.remove(path)
