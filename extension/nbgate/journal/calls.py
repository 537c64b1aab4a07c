"""Every call, with its arguments, verdict and result."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from enum import Enum
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.record import AuditKind, CallSummary, LogRow, Record
from nbgate.journal import audit, call_changes, confirmations
from nbgate.journal.backlog import Backlog
from nbgate.journal.column_types import JsonText
from nbgate.journal.database import Database
from nbgate.journal.prepared import Prepared
from nbgate.journal.rows import IS_OPEN, log_row, record_of
from nbgate.journal.tables import artifacts, calls
from nbgate.journal.wakeups import Wakeups

_PAGE = 200
_AUDITED = {"call_id", "run_id", "tool", "summary", "decider", "reason", "rule", "workspace"}
_JSON = {column.name for column in calls.c if isinstance(column.type, sa.JSON)}
_INSERT = Prepared(calls.insert().inline())
_OURS = (calls.c.key == sa.bindparam("which")) & (calls.c.gate == sa.bindparam("owner"))
_UPDATE = Prepared(calls.update().where(_OURS))
_TAKEN = "This gate was out of the store's reach for too long, and another has taken the call over."
_LATE = "Its call ended while the store was away."
_NEWEST_FIRST = calls.select().order_by(calls.c.seq.desc())


class CallStore:
    """Save and query the records of calls."""

    def __init__(self, database: Database, wakeups: Wakeups, folder: Path) -> None:
        self._database = database
        self._wakeups = wakeups
        store = hashlib.sha256(database.name.encode(errors="replace")).hexdigest()[:16]
        self.backlog = Backlog(folder / f"unsent-{store}", self._save_late)

    def save(self, record: Record, saved: Record | None, *, may_wait: bool = True) -> None:
        """Write what differs from `saved`, the same call as it was last written.

        If a final record cannot be written, this raises. With `may_wait` it is also queued.
        """
        was_running = saved is not None and saved.status is Status.RUNNING
        # A running call with no effects yet needs no fsync: the next write syncs it.
        is_idle = record.status is Status.RUNNING and not record.effects_started
        try:
            with self._database.write(synced=not is_idle) as connection:
                is_ours = _write(connection, record, saved, saved.gate if saved else None)
            if record.status.final and not is_ours:
                self._save_late(record, was_running)
        except GateError as error:
            if not (record.status.final and may_wait and self._database.was_opened):
                raise
            is_on_disk = self.backlog.keep(record, was_running)
            until = "" if is_on_disk else ", unless this gate ends first"
            message = f"{error} The result is kept, and is written when the store takes it{until}."
            raise GateError(error.code, message) from None
        if not (is_ours or record.status.final):
            raise GateError(ErrorCode.CONFLICT, _TAKEN)

    def _save_late(self, record: Record, was_running: bool) -> None:
        """Write a queued final record, whether or not the earlier writes succeeded. Idempotent."""
        query = sa.select(calls.c.gate, calls.c.status).where(calls.c.key == record.key)
        with self._wakeups.write() as connection:
            row = connection.execute(query).first()
            if row is not None:
                # Whoever took over a running call could only guess at how it ended.
                is_due = not Status(row.status).final if row.gate == record.gate else was_running
                if not is_due:
                    return
            _write(connection, record, None, row.gate if row else None)
            confirmations.withdraw(connection, record.key, _LATE)

    def audit_denial(self, record: Record) -> None:
        """Audit one action that was denied while its call kept running."""
        with self._database.write() as connection:
            _audit_denial(connection, record)

    def find(self, call_id: str, run_id: str | None = None) -> Record | None:
        """The call with this id in the given run, or else the latest in any."""
        query = _NEWEST_FIRST.where(calls.c.call_id == call_id).limit(1)
        if run_id is not None:
            query = query.where(calls.c.run_id == run_id)
        return next(iter(self._records(query)), None)

    def recent(
        self, limit: int, workspace: str | None = None, *, everyone: bool = False
    ) -> list[LogRow]:
        """The latest calls, newest first."""
        query = _NEWEST_FIRST.with_only_columns(*(calls.c[f] for f in LogRow.model_fields))
        if workspace is not None:
            query = query.where(calls.c.workspace == workspace)
        with self._database.read(everyone) as connection:
            rows = connection.execute(query.limit(limit)).mappings().all()
        return [log_row(row) for row in rows]

    def judged(self, workspace: str) -> Iterator[Record]:
        """A workspace's calls that reached a verdict, oldest first and without their results."""
        query = (
            sa.select(*(column for column in calls.c if column is not calls.c.result))
            .where(calls.c.workspace == workspace, calls.c.verdict.is_not(None))
            .order_by(calls.c.seq)
        )
        return self._paged(query, lambda last: calls.c.seq > last)

    def get(self, key: str) -> Record | None:
        return next(iter(self._records(calls.select().where(calls.c.key == key))), None)

    def seq(self, key: str) -> int:
        """A call's number, which grows with each call."""
        with self._database.read() as connection:
            return connection.scalar(sa.select(calls.c.seq).where(calls.c.key == key)) or 0

    def summaries(self, name: str, workspace: str) -> list[CallSummary]:
        """Every call that was made under a run's name, oldest first."""
        query = sa.select(*(calls.c[field] for field in CallSummary.model_fields)).order_by(
            calls.c.seq
        )
        query = query.filter_by(run_name=name, workspace=workspace).where(
            calls.c.place.is_not(None)
        )
        with self._database.read() as connection:
            rows = connection.execute(query).mappings()
            return [CallSummary.model_validate(dict(row), extra="ignore") for row in rows]

    def of_tool(self, tool: str, run_name: str, workspace: str) -> list[Record]:
        """The calls of one tool that were made under a run's name, newest first."""
        return self._records(
            _NEWEST_FIRST.filter_by(run_name=run_name, workspace=workspace, tool=tool)
        )

    def forget(self, summaries: Iterable[CallSummary]) -> None:
        with self._database.write() as connection:
            for summary in summaries:
                place = {**summary.place.model_dump(mode="json"), "forgotten": True}
                connection.execute(calls.update().filter_by(key=summary.key).values(place=place))

    def with_effects(self, workspace: str, run: str | None = None) -> Iterator[Record]:
        """The calls that may have changed something, newest first. `run` is a name or an id."""
        query = _NEWEST_FIRST.where(calls.c.workspace == workspace, calls.c.effects_started)
        if run is not None:
            query = query.where((calls.c.run_name == run) | (calls.c.run_id == run))
        return self._paged(query, lambda last: calls.c.seq < last)

    def _paged(
        self, query: sa.Select[Any], after: Callable[[int], sa.ColumnElement[bool]]
    ) -> Iterator[Record]:
        """Read a page at a time, so that the connection is free in between."""
        page = query
        while True:
            with self._database.read() as connection:
                rows = connection.execute(page.limit(_PAGE)).mappings().all()
            if not rows:
                return
            page = query.where(after(rows[-1]["seq"]))
            yield from map(record_of, rows)

    def busy_gates(self) -> list[str]:
        """The gates that have a call waiting or running."""
        with self._database.read() as connection:
            return list(connection.scalars(sa.select(calls.c.gate).where(IS_OPEN).distinct()))

    def unfinished(self, gate: str) -> list[Record]:
        return self._records(calls.select().where(IS_OPEN, calls.c.gate == gate))

    def take_over(self, record: Record, gate: str) -> Record | None:
        """Make `gate` the owner of an unfinished call. None if another gate got there first."""
        claim = calls.update().where(
            IS_OPEN, calls.c.key == record.key, calls.c.gate == record.gate
        )
        with self._database.write() as connection:
            won = connection.execute(claim.values(gate=gate)).rowcount
        return record.model_copy(update={"gate": gate}) if won else None

    def _records(self, query: sa.Executable) -> list[Record]:
        with self._database.read() as connection:
            return [record_of(row) for row in connection.execute(query).mappings()]


def applied_call(store: CallStore, record: Record) -> Record:
    """For an `apply`, or the replay of one, the call whose changes it applied. Else `record`."""
    seen = set()
    while record.key not in seen:
        seen.add(record.key)
        if record.place and record.place.replay_of:
            record = store.get(record.place.replay_of) or record
        elif record.tool == "apply" and record.verdict is None:
            # An apply that stands in for a step has that step's run.
            call_id = str(record.arguments.get("call_id"))
            run_id = record.arguments.get("run_id") or record.run_id
            record = store.find(call_id, run_id) or store.find(call_id) or record
    return record


def _write(
    connection: sa.Connection, record: Record, saved: Record | None, owner: str | None
) -> bool:
    """Insert the record, or update its row if the gate `owner` still owns it. False if not."""
    before = vars(saved) if saved else {}
    changed = {f: v for f, v in vars(record).items() if f not in before or v is not before[f]}
    changed.pop("user", None)
    values = {field: _stored(field, value) for field, value in changed.items()}
    values["status"] = record.status.value
    if record.status.final:
        values["ended_at"] = time.time()
    if owner is None:
        _INSERT.run(connection, {**values, "notebook": record.caller.notebook})
    elif not _UPDATE.count(connection, {**values, "which": record.key, "owner": owner}):
        return False
    if "result" in changed and record.result and record.result.artifacts:
        left = {artifact.sha256 for artifact in record.result.artifacts}
        own = {"call_key": record.key, "untrusted": record.result.trust != "trusted"}
        connection.execute(artifacts.insert(), [{**own, "sha256": name} for name in left])
    if "result" in changed:
        call_changes.index(connection, record)
    if record.status is Status.DENIED and not (record.place and record.place.replay_of):
        _audit_denial(connection, record)
    return True


def _stored(field: str, value: object) -> object:
    if field in _JSON and value is not None:
        return JsonText(to_json(value, inf_nan_mode="null").decode())
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    return value.value if isinstance(value, Enum) else value


def _audit_denial(connection: sa.Connection, record: Record) -> None:
    audit.append(connection, AuditKind.DENIAL, record.model_dump(mode="json", include=_AUDITED))
