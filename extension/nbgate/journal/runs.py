"""What a run remembers from one call to the next."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.record import RunState
from nbgate.core.run import Replay, RunSettings
from nbgate.journal.database import Database
from nbgate.journal.prepared import Prepared
from nbgate.journal.tables import runs

_KNOWN = Prepared(sa.select(runs.c.run_id).where(runs.c.run_id == sa.bindparam("run")))
_FRESH = RunState()


class Lease(NamedTuple):
    """Who is using a run's name. Only one live process may do so at a time."""

    gate: str
    holder: str
    """The caller's id."""


def _check_remembered(
    connection: sa.Connection, same: sa.ColumnElement[bool], settings: RunSettings
) -> None:
    """Refuse to enter a pruned run, which would repeat its effects, unless replay is off."""
    pruned = same & runs.c.pruned_at.is_not(None)
    if settings.replay is Replay.NONE:
        connection.execute(runs.delete().where(pruned))
    elif last := connection.scalar(sa.select(runs.c.opened_at).where(pruned)):
        raise GateError(
            ErrorCode.CONFLICT,
            f"The run {settings.name} was last used on {last[:10]} and has been pruned, so nbgate "
            "no longer knows which effects it has had. To have them all again, enter it once "
            'with replay="none" (`--replay none`). For new work, use another name.',
        )


class RunStore:
    """Save and load the state of runs, and lease their names."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def state(self, run_id: str) -> RunState:
        with self._database.read() as connection:
            if _KNOWN.run(connection, {"run": run_id}) is None:
                return _FRESH
            row = connection.execute(runs.select().where(runs.c.run_id == run_id)).mappings().one()
        return RunState.model_validate(dict(row), extra="ignore")

    def open(
        self,
        run_id: str,
        settings: RunSettings,
        workspace: str,
        lease: Lease,
        is_live: Callable[[Lease], bool],
    ) -> Lease | None:
        """Take the name's lease. Returns that of another live process instead, if there is one."""
        same = (runs.c.name == settings.name) & (runs.c.workspace == workspace)
        with self._database.write() as connection:
            if settings.name is not None:
                _check_remembered(connection, same, settings)
                held = same & runs.c.holder.is_not(None)
                for row in connection.execute(sa.select(runs.c.gate, runs.c.holder).where(held)):
                    if (other := Lease(*row)) != lease and is_live(other):
                        return other
                connection.execute(runs.update().where(held).values(holder=None))
            fields = {"name": settings.name, "workspace": workspace, **lease._asdict()}
            connection.execute(
                runs.insert().values(
                    run_id=run_id,
                    settings=settings.model_dump(mode="json"),
                    opened_at=datetime.now(UTC).isoformat(timespec="microseconds"),
                    **fields,
                )
            )
        return None

    def close(self, run_id: str) -> None:
        self._set(run_id, holder=None)

    def since_start(self, name: str, workspace: str) -> list[str]:
        """The ids under which a name was entered since it last started over, oldest first."""
        query = sa.select(runs.c.run_id, runs.c.settings).order_by(runs.c.opened_at)
        ids: list[str] = []
        with self._database.read() as connection:
            for row in connection.execute(query.filter_by(name=name, workspace=workspace)):
                ids = [*(() if row.settings["replay"] == Replay.NONE else ids), row.run_id]
        return ids

    def settings(self, run_id: str) -> RunSettings:
        """Those with which a run was opened."""
        with self._database.read() as connection:
            stored = connection.scalar(sa.select(runs.c.settings).filter_by(run_id=run_id))
        return RunSettings.model_validate(stored or {}, extra="ignore")

    def stop(self, run_id: str, reason: str) -> None:
        self._set(run_id, stopped=reason)

    def taint(self, run_id: str) -> None:
        self._set(run_id, tainted=True)

    def refuse(self, run_id: str, name: str) -> None:
        self._set(run_id, refused=[*self.state(run_id).refused, name])

    def _set(self, run_id: str, **values: object) -> None:
        with self._database.write() as connection:
            update = runs.update().where(runs.c.run_id == run_id).values(values)
            if not connection.execute(update).rowcount:
                connection.execute(runs.insert().values(run_id=run_id, **values))
