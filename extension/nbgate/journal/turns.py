"""A model's turns in a named run, and the variables that its calls left."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.core.chat import TurnKey
from nbgate.core.model import JsonObject
from nbgate.journal.database import Database
from nbgate.journal.tables import artifacts, snapshots, turns


class KeptTurn(NamedTuple):
    """A model's stored reply, which a replay can use in place of a new request."""

    run_id: str
    whole: str
    said_at: datetime
    turn: JsonObject


class Turns:
    """Save and find model turns, and the snapshots of variables that `python` calls left."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def alike(self, key: TurnKey, run_ids: Collection[str]) -> list[KeptTurn]:
        """The turns of these runs whose request had the same outline hash, newest first."""
        query = turns.select().where(turns.c.outline == key.outline).order_by(turns.c.seq.desc())
        with self._database.read() as connection:
            return [
                KeptTurn(row.run_id, row.whole, datetime.fromisoformat(row.said_at), row.turn)
                for row in connection.execute(query)
                if row.run_id in run_ids
            ]

    def keep(self, run_id: str, key: TurnKey, said_at: datetime, turn: JsonObject) -> None:
        row = {"run_id": run_id, "said_at": said_at.isoformat(), "turn": turn, **key.model_dump()}
        with self._database.write() as connection:
            connection.execute(turns.insert().values(row))

    def keep_snapshot(self, call_key: str, sha256: str) -> None:
        row = {"call_key": call_key, "sha256": sha256}
        with self._database.write() as connection:
            connection.execute(snapshots.insert().values(row))
            connection.execute(artifacts.insert().values(**row, untrusted=True))

    def snapshot(self, call_key: str) -> str | None:
        with self._database.read() as connection:
            found = connection.scalar(sa.select(snapshots.c.sha256).filter_by(call_key=call_key))
        return None if found is None else str(found)
