"""A model's turns in a named run."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from nbgate.core.chat import TurnKey
from nbgate.core.model import JsonObject
from nbgate.journal.database import Database
from nbgate.journal.tables import turns


class KeptTurn(NamedTuple):
    """A model's stored reply, which a replay can use in place of a new request."""

    run_id: str
    whole: str
    said_at: datetime
    turn: JsonObject


class Turns:
    """Save and find model turns."""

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
