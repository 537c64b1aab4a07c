"""What a run remembers from one call to the next."""

import sqlalchemy as sa

from nbgate.core.record import RunState
from nbgate.journal.database import Database
from nbgate.journal.prepared import Prepared
from nbgate.journal.tables import runs

_KNOWN = Prepared(sa.select(runs.c.run_id).where(runs.c.run_id == sa.bindparam("run")))
_FRESH = RunState()


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def state(self, run_id: str) -> RunState:
        with self._database.read() as connection:
            if _KNOWN.run(connection, {"run": run_id}) is None:
                return _FRESH
            row = connection.execute(runs.select().where(runs.c.run_id == run_id)).mappings().one()
        return RunState.model_validate(dict(row), extra="ignore")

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
