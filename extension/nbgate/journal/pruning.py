"""Find old rows and delete them, in transactions so short that live gates do not notice."""

import sqlite3
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.core.model import JsonObject
from nbgate.core.record import AuditKind
from nbgate.core.run import Replay
from nbgate.journal import audit
from nbgate.journal.database import Database
from nbgate.journal.rows import IS_OPEN
from nbgate.journal.runs import Lease
from nbgate.journal.snapshots import PREFIX
from nbgate.journal.tables import artifacts, calls, confirmations, metadata, runs, snapshots

OF_A_CALL = tuple(table for table in metadata.tables.values() if "call_key" in table.c)
OF_A_RUN = tuple(t for t in metadata.tables.values() if "run_id" in t.c and t is not calls)
"""A row of these goes when its call goes, or the last call of its run."""

_RELEASED = artifacts.c.sha256.startswith(PREFIX) & artifacts.c.call_key.not_in(
    sa.select(snapshots.c.call_key)
)
_PAGES = 256
_PAUSE_SECONDS = 0.02
"""Between transactions, since a process that waits for SQLite's lock only polls for it."""


@dataclass(frozen=True)
class StoredRun:
    """What pruning needs to know of a run to decide whether it may go."""

    run_id: str
    workspace: str
    latest: str
    """When it was last entered or called."""
    gate: str
    name: str | None = None
    opened_at: str = ""
    starts_over: bool = False
    lease: Lease | None = None
    is_marked: bool = False
    """Whether it is stopped or tainted, or a person has refused it something."""


class StoredCall(NamedTuple):
    """What pruning needs to know of a call to decide whether it may go."""

    key: str
    run_id: str
    workspace: str
    status: str
    created_at: str
    ended_at: float | None
    effects_started: bool
    confirmations: int


def stamp(seconds: float) -> str:
    """A Unix time in the ISO format that the tables use."""
    return datetime.fromtimestamp(max(seconds, 0), UTC).isoformat(timespec="microseconds")


class PrunableRows:
    """The queries and deletions that pruning runs on the store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def runs(self) -> list[StoredRun]:
        newest = (sa.func.max(calls.c[name]) for name in ("workspace", "created_at", "gate"))
        called = self._all(sa.select(calls.c.run_id, *newest).group_by(calls.c.run_id))
        found = {row.run_id: StoredRun(*row) for row in called}
        for row in self._all(runs.select().where(runs.c.pruned_at.is_(None))):
            run = found.get(row.run_id)
            if run is None and row.opened_at is None:
                continue  # Its first call is about to be written.
            run = run or StoredRun(row.run_id, row.workspace, "", row.gate)
            found[row.run_id] = replace(
                run,
                name=row.name,
                workspace=row.workspace or run.workspace,
                opened_at=row.opened_at or "",
                latest=max(run.latest, row.opened_at or ""),
                starts_over=bool(row.settings) and row.settings["replay"] == Replay.NONE,
                lease=Lease(row.gate, row.holder) if row.holder else None,
                is_marked=bool(row.stopped or row.tainted or row.refused),
            )
        return list(found.values())

    def calls(self, run_id: str) -> list[StoredCall]:
        asked = sa.select(sa.func.count()).where(confirmations.c.call_key == calls.c.key)
        query = sa.select(*(calls.c[f] for f in StoredCall._fields[:-1]), asked.scalar_subquery())
        return [StoredCall(*row) for row in self._all(query.where(calls.c.run_id == run_id))]

    def has_call(self, key: str) -> bool:
        return bool(self._all(sa.select(calls.c.seq).where(calls.c.key == key)))

    def open_calls(self) -> list[tuple[str, str]]:
        """The gate and the start of each call that waits or runs."""
        query = sa.select(calls.c.gate, calls.c.created_at).where(IS_OPEN)
        return [(row.gate, row.created_at) for row in self._all(query)]

    def tools(self) -> list[tuple[str, str]]:
        """Each workspace, with each tool that was called in it."""
        query = sa.select(calls.c.workspace, calls.c.tool).distinct()
        return [(row.workspace, row.tool) for row in self._all(query)]

    def artifacts(self, without: Collection[str] = ()) -> set[str]:
        """The hashes of the artifacts still needed once the calls in `without` are gone."""
        rows = self._all(sa.select(artifacts.c.sha256, artifacts.c.call_key).where(~_RELEASED))
        return {row.sha256 for row in rows if row.call_key not in without}

    def released(self) -> set[str]:
        """The files of the snapshots that a later call has replaced."""
        return {row.sha256 for row in self._all(sa.select(artifacts.c.sha256).where(_RELEASED))}

    def unname(self, entries: Sequence[StoredRun], *, mark: bool) -> bool:
        """Detach a run's history from its name, atomically. False if it was entered meanwhile.

        With `mark`, a row stays behind that keeps it from being entered unawares.
        """
        last, ids = entries[-1], {entry.run_id for entry in entries}
        same = (runs.c.name == last.name) & (runs.c.workspace == last.workspace)
        with self._database.write() as connection:
            if set(connection.scalars(sa.select(runs.c.run_id).where(same))) != ids:
                return False
            connection.execute(runs.delete().where(same))
            if mark:
                row = {"name": last.name, "workspace": last.workspace, "opened_at": last.latest}
                row |= {"run_id": f"pruned-{last.run_id}", "pruned_at": stamp(time.time())}
                connection.execute(runs.insert().values(row))
        return True

    def delete(
        self, old_calls: Sequence[StoredCall], run_ids: Collection[str], cutoff: str
    ) -> None:
        """Delete these calls, and the runs that this leaves empty, unless a run was used again."""
        having = sa.select(calls.c.run_id).where(calls.c.run_id.in_(run_ids)).distinct()
        with self._database.write() as connection:
            used_again = set(connection.scalars(having.where(calls.c.created_at >= cutoff)))
            keys = [call.key for call in old_calls if call.run_id not in used_again]
            for table in OF_A_CALL:
                connection.execute(table.delete().where(table.c.call_key.in_(keys)))
            connection.execute(calls.delete().where(calls.c.key.in_(keys)))
            empty = set(run_ids).difference(connection.scalars(having))
            for table in OF_A_RUN:
                connection.execute(table.delete().where(table.c.run_id.in_(empty)))
        time.sleep(_PAUSE_SECONDS)

    def audit(self, data: JsonObject) -> None:
        with self._database.write() as connection:
            audit.append(connection, AuditKind.PRUNE, data)

    def shrink(self) -> int:
        """Give some of SQLite's free pages back to the file system. Returns their bytes.

        VACUUM would lock every call out until it was done. PostgreSQL vacuums by itself.
        """
        if self._database.file is None:
            return 0
        with self._database.read() as connection:
            driver = connection.connection.driver_connection
            assert isinstance(driver, sqlite3.Connection)
            free = driver.execute("PRAGMA freelist_count").fetchall()[0][0]
            driver.executescript(f"PRAGMA incremental_vacuum({_PAGES}); PRAGMA wal_checkpoint")
            freed = free - driver.execute("PRAGMA freelist_count").fetchall()[0][0]
            size: int = max(freed, 0) * driver.execute("PRAGMA page_size").fetchall()[0][0]
        time.sleep(_PAUSE_SECONDS if size else 0)
        return size

    def _all(self, query: sa.Executable) -> Sequence[sa.Row]:  # type: ignore[type-arg]
        with self._database.read() as connection:
            return connection.execute(query).all()
