"""Search and count past calls, however many there are.

One narrow index holds every column that is searched, so no search reads a call that it does not
return. It is read a window at a time, since calls that run meanwhile share the connection.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field, ValidationError

from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.model import Frozen
from nbgate.core.record import Record
from nbgate.journal.database import Database
from nbgate.journal.rows import UNREADABLE, record_of
from nbgate.journal.tables import calls

RECENT = 100_000
"""How many of the latest calls the choices of a filter are taken from."""
MAX_CHOICES = 500

_FIRST_WINDOW, _WIDEST_WINDOW = 1_000, 20_000
_CHOSEN = ("notebook", "run_name", "tool", "user")

_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class Filter(Frozen):
    """The conditions of a search. A call must meet all that are set."""

    notebook: _Text | None = None
    run: _Text | None = None
    """A run's name or id."""
    tool: _Text | None = None
    status: Status | None = None
    decider: Decider | None = None
    user: _Text | None = None


class HistoryRow(Frozen):
    """A call without its arguments and result, which can be large.

    Its words stay as they are stored. In a team's store another user wrote them, and one odd row
    must not keep an auditor from the rest.
    """

    seq: int
    key: str
    call_id: str
    run_id: str
    run_name: str | None
    tool: str
    summary: str
    status: str
    decider: str | None
    rule: str | None
    risk_level: str | None
    created_at: str
    duration_ms: float | None
    workspace: str
    notebook: str | None
    agent: str | None
    user: str | None


class Page(Frozen):
    """One page of search results."""

    calls: list[HistoryRow]
    """Newest first."""
    older: int | None
    newer: int | None
    """What to give as `before` and as `after` for the neighbouring pages, if there are any."""


class Tally(Frozen):
    """The count of calls with one status in 15 minutes, a step that fits every time zone."""

    start: datetime
    status: str
    count: int


class CallHistory:
    """Page through and count past calls. An auditor sees every user's."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def page(
        self, where: Filter, limit: int, *, before: int | None = None, after: int | None = None
    ) -> Page:
        if after is not None:
            found = self._find(where, limit + 1, self._windows(above=after))
            before = found[-1] if len(found) > limit else None
        found = self._find(where, limit + 1, self._windows(below=before))
        shown = found[:limit]
        query = sa.select(*(calls.c[field] for field in HistoryRow.model_fields))
        rows = self._rows(query.where(calls.c.seq.in_(shown)).order_by(calls.c.seq.desc()))
        return Page(
            calls=[HistoryRow.model_validate(row._asdict()) for row in rows],
            older=shown[-1] if len(found) > limit else None,
            newer=None if before is None else before - 1,
        )

    def tally(self, where: Filter, since: datetime) -> list[Tally]:
        created, first = calls.c.created_at, since.astimezone(UTC).isoformat()
        minute = sa.func.substr(created, sa.literal_column("1"), sa.literal_column("16"))
        query = sa.select(minute, _unindexed("status"), sa.func.count())
        query = query.where(created >= first, *_conditions(where)).group_by(sa.text("1, 2"))
        counts: Counter[tuple[datetime, str]] = Counter()
        for window, _ in self._windows():
            for text, status, count in self._rows(query.where(window)):
                with suppress(ValueError):
                    moment = datetime.fromisoformat(text).replace(tzinfo=UTC)
                    counts[moment.replace(minute=moment.minute // 15 * 15), status] += count
            latest = self._rows(sa.select(sa.func.max(created)).where(window))[0][0]
            if latest is not None and latest < first:
                break
        return [Tally(start=t, status=s, count=n) for (t, s), n in sorted(counts.items())]

    def choices(self) -> dict[str, list[str]]:
        """The notebooks, names of runs, tools and users of recent calls, the latest first."""
        found: dict[str, dict[str, None]] = {name: {} for name in _CHOSEN}
        columns, seen = [_unindexed(name) for name in _CHOSEN], 0
        query = sa.select(*columns, sa.func.count()).group_by(sa.text("1, 2, 3, 4"))
        query = query.order_by(sa.func.max(calls.c.seq).desc())
        for window, _ in self._windows():
            for *values, count in self._rows(query.where(window)):
                seen += count
                for name, value in zip(_CHOSEN, values, strict=True):
                    if value and len(found[name]) < MAX_CHOICES:
                        found[name][value] = None
            if seen >= RECENT:
                break
        return {name: list(values) for name, values in found.items()}

    def workspaces(self) -> list[str]:
        """The workspaces of the user's own calls, found by a skip scan of the index."""
        query, found = sa.select(sa.func.min(calls.c.workspace)), [""]
        while True:
            with self._database.read() as connection:
                following = connection.scalar(query.where(calls.c.workspace > found[-1]))
            if following is None:
                return found[1:]
            found.append(following)

    def get(self, key: str) -> Record | None:
        """The oldest call with this key, since another user of a team could reuse the key."""
        rows = self._rows(calls.select().where(calls.c.key == key).order_by(calls.c.seq))
        try:
            return record_of(rows[0]._asdict()) if rows else None
        except ValidationError:
            raise GateError(ErrorCode.CONFLICT, UNREADABLE) from None

    def newest(self) -> int:
        return int(self._rows(sa.select(sa.func.max(calls.c.seq)))[0][0] or 0)

    def _find(self, where: Filter, limit: int, windows: Iterator[tuple[Any, Any]]) -> list[int]:
        query = sa.select(calls.c.seq).where(*_conditions(where))
        found: list[int] = []
        for window, order in windows:
            rows = self._rows(query.where(window).order_by(order).limit(limit - len(found)))
            found += [row.seq for row in rows]
            if len(found) == limit:
                break
        return found

    def _windows(
        self, *, below: int | None = None, above: int | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """Growing ranges of calls, each with its order: newest first, or upwards from `above`."""
        seq, size = calls.c.seq, _FIRST_WINDOW
        low, high = self._rows(sa.select(sa.func.min(seq)))[0][0] or 1, self.newest()
        low = low if above is None else max(low, above + 1)
        high = high if below is None else min(high, below - 1)
        while low <= high:
            if above is None:
                yield seq.between(high - size + 1, high), seq.desc()
                high -= size
            else:
                yield seq.between(low, low + size - 1), seq.asc()
                low += size
            size = min(size * 4, _WIDEST_WINDOW)

    def _rows(self, query: sa.Executable) -> Sequence[Any]:
        with self._database.read(everyone=True) as connection:
            return connection.execute(query).all()


def _unindexed(name: str) -> sa.ColumnElement[Any]:
    """Stop the query planner from using this column's own index, which would read whole rows."""
    return calls.c[name].concat(sa.literal_column("''"))


def _conditions(where: Filter) -> Iterator[sa.ColumnElement[bool]]:
    for name, value in where.model_dump(mode="json", exclude_none=True).items():
        if name == "run":
            yield (_unindexed("run_name") == value) | (_unindexed("run_id") == value)
        else:
            yield _unindexed(name) == value
