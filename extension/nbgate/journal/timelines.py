"""Load a run's calls and waits, for timelines and exports."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.core.draft import REVIEW
from nbgate.core.record import Record
from nbgate.core.review import REVIEWER
from nbgate.core.timeline import Wait
from nbgate.journal.database import Database
from nbgate.journal.rows import record_of
from nbgate.journal.tables import calls, confirmations

_UNDO_AND_APPLY = ("undo", "apply")


class Past(NamedTuple):
    """A stored call, and when it ended."""

    record: Record
    ended_at: datetime | None


class Timelines:
    """Read-only queries about one run."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def latest(self, workspace: str, name: str | None = None) -> str | None:
        """The id of the run that made the last call. `name` may be an id too."""
        query = sa.select(calls.c.run_id).where(calls.c.workspace == workspace)
        if name is None:
            query = query.where(calls.c.place.is_not(None) | calls.c.tool.not_in(_UNDO_AND_APPLY))
        else:
            query = query.where((calls.c.run_name == name) | (calls.c.run_id == name))
        with self._database.read() as connection:
            found: str | None = connection.scalar(query.order_by(calls.c.seq.desc()).limit(1))
        return found

    def calls(self, run_id: str) -> list[Past]:
        """A run's calls in the order of their steps. Concurrent calls are stored out of order."""
        keyed, step = [], 0
        for past in self._past(calls.c.run_id == run_id):
            step = past.record.place.step if past.record.place else step
            keyed.append((step, past))
        return [past for _, past in sorted(keyed, key=lambda pair: pair[0])]

    def commands(self, workspace: str, since: datetime) -> list[Record]:
        """The reviews of drafts, and the undos and applies that had an effect. Oldest first."""
        # A caller's function may have one of these names, but it then has a spec.
        is_own = (
            calls.c.tool.in_(_UNDO_AND_APPLY) & calls.c.spec.is_(None) & calls.c.effects_started
        )
        is_recent = calls.c.created_at >= since.astimezone(UTC).isoformat(timespec="microseconds")
        wanted = (is_own | (calls.c.tool == REVIEW)) & is_recent & (calls.c.workspace == workspace)
        return [past.record for past in self._past(wanted)]

    def waits(self, run_id: str) -> dict[str, list[Wait]]:
        """The time spent waiting for answers, by the key of each call that asked."""
        query = confirmations.select().join(calls, calls.c.key == confirmations.c.call_key)
        query = query.where(calls.c.run_id == run_id).order_by(confirmations.c.seq)
        found, now = defaultdict(list), datetime.now(UTC).timestamp()
        with self._database.read() as connection:
            for row in connection.execute(query):
                wait = Wait(
                    start=row.body["created_at"],
                    end=datetime.fromtimestamp(min(row.settled_at or now, row.deadline), UTC),
                    for_reviewer=bool(row.answer) and row.answer.get("route") == REVIEWER,
                )
                found[row.call_key].append(wait)
        return found

    def _past(self, condition: sa.ColumnElement[bool]) -> list[Past]:
        query = calls.select().where(condition).order_by(calls.c.created_at)
        with self._database.read() as connection:
            return [
                Past(
                    record_of(row),
                    row["ended_at"] and datetime.fromtimestamp(row["ended_at"], UTC),
                )
                for row in connection.execute(query).mappings()
            ]
