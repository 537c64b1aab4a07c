"""Search and count past calls, however many there are.

Each filter's own index first gives the range of calls in which it has matches, so a filter that
nothing matches ends the search at once. That range is then read from one narrow index with every
column that is searched, a window at a time, since calls that run meanwhile share the connection.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

import sqlalchemy as sa
from pydantic import Field, ValidationError, field_validator

from nbgate.core.call import Caller
from nbgate.core.enums import Decider
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.model import Frozen
from nbgate.core.record import Record
from nbgate.journal import code_search, combinations
from nbgate.journal.call_changes import ROWS, spellings
from nbgate.journal.database import Database
from nbgate.journal.rows import IS_OPEN, UNREADABLE, record_of
from nbgate.journal.tables import call_changes, calls

RECENT = 100_000
"""How many of the latest calls the choices of a filter are taken from."""
MAX_CHOICES = 500
MAX_FILES = 5
"""How many of a call's changed files a row names."""

_FIRST_WINDOW, _WIDEST_WINDOW = 1_000, 20_000
_CHOSEN = ("notebook", "run_name", "tool", "user")
_COLUMNS = {"notebook", "tool", "status", "decider", "user"}
_RECENT_CHANGES = 5_000
_FIRST_FILES = (
    sa.select(call_changes.c.path, call_changes.c.kind)
    .where(call_changes.c.call_seq == sa.bindparam("seq"))
    .limit(MAX_FILES)
)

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
    path: _Text | None = Field(None, max_length=10_000)
    """The absolute path of a file that the call changed."""
    changed: bool | None = None
    """Whether it changed any file, or any rows on a server."""
    search: _Text | None = Field(None, max_length=1_000)
    """Words of its command, code or query."""

    @field_validator("search")
    @classmethod
    def _has_a_word(cls, search: str | None) -> str | None:
        if search is not None and not code_search.words_of(search):
            raise ValueError("must have a letter or a digit, since only words are searched")
        return search


class ChangedFile(Frozen):
    """A path that a call changed, from its workspace's root or else absolute."""

    path: str
    kind: str
    """`rows` if `path` is the name of a table on a database server."""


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
    script: str | None = None
    """The script or unattended notebook that made it."""
    files: tuple[ChangedFile, ...] = ()
    """The first few that it changed."""
    file_count: int = 0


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


class _Window(NamedTuple):
    """A range of calls by `seq`, with both ends."""

    low: int
    high: int


class CallHistory:
    """Page through and count past calls. An auditor sees every user's."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def page(
        self, where: Filter, limit: int, *, before: int | None = None, after: int | None = None
    ) -> Page:
        low, high = self._range(where)
        if after is not None:
            found = self._find(where, limit + 1, max(low, after + 1), high, upwards=True)
            before = found[-1] if len(found) > limit else None
        found = self._find(where, limit + 1, low, high if before is None else min(high, before - 1))
        shown = found[:limit]
        return Page(
            calls=self._listed(calls.c.seq.in_(shown)) if shown else [],
            older=shown[-1] if len(found) > limit else None,
            newer=None if before is None else before - 1,
        )

    def rows(self, keys: Collection[str]) -> list[HistoryRow]:
        """The rows of these calls, newest first."""
        return self._listed(calls.c.key.in_(keys)) if keys else []

    def tally(self, where: Filter, since: datetime) -> list[Tally]:
        created, first = calls.c.created_at, since.astimezone(UTC).isoformat()
        minute = sa.func.substr(created, sa.literal_column("1"), sa.literal_column("16"))
        query = sa.select(minute, _unindexed("status"), sa.func.count())
        query = query.where(created >= first).group_by(sa.text("1, 2"))
        counts: Counter[tuple[datetime, str]] = Counter()
        for window in _windows(*self._range(where)):
            for text, status, count in self._rows(query.where(*self._conditions(where, window))):
                with suppress(ValueError):
                    moment = datetime.fromisoformat(text).replace(tzinfo=UTC)
                    counts[moment.replace(minute=moment.minute // 15 * 15), status] += count
            newest = sa.select(sa.func.max(created)).where(calls.c.seq.between(*window))
            latest = self._rows(newest)[0][0]
            if latest is not None and latest < first:
                break
        return [Tally(start=t, status=s, count=n) for (t, s), n in sorted(counts.items())]

    def choices(self) -> dict[str, list[str]]:
        """The notebooks, runs, tools, users and changed paths of recent calls, latest first."""
        found: dict[str, dict[str, None]] = {name: {} for name in _CHOSEN}
        columns, seen = [_unindexed(name) for name in _CHOSEN], 0
        query = sa.select(*columns, sa.func.count()).group_by(sa.text("1, 2, 3, 4"))
        query = query.order_by(sa.func.max(calls.c.seq).desc())
        for window in _windows(*self._range(Filter())):
            for *values, count in self._rows(query.where(calls.c.seq.between(*window))):
                seen += count
                for name, value in zip(_CHOSEN, values, strict=True):
                    if value and len(found[name]) < MAX_CHOICES:
                        found[name][value] = None
            if seen >= RECENT:
                break
        paths = sa.select(call_changes.c.path).where(call_changes.c.kind != ROWS)
        paths = paths.order_by(call_changes.c.call_seq.desc())
        found["path"] = dict.fromkeys(row.path for row in self._rows(paths.limit(_RECENT_CHANGES)))
        return {name: list(values)[:MAX_CHOICES] for name, values in found.items()}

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

    def open_calls(self) -> list[tuple[str, str]]:
        """The key and the status of each call that waits or runs."""
        query = sa.select(calls.c.key, calls.c.status).where(IS_OPEN)
        return sorted((row.key, row.status) for row in self._rows(query))

    def changed_paths(self, keys: Collection[str]) -> set[str]:
        """The absolute paths that these calls changed."""
        query = sa.select(call_changes.c.path).where(call_changes.c.call_key.in_(keys))
        return {row.path for row in self._rows(query)} if keys else set()

    def _listed(self, condition: sa.ColumnElement[bool]) -> list[HistoryRow]:
        columns: list[sa.ColumnElement[Any]]
        columns = [calls.c[field] for field in HistoryRow.model_fields if field in calls.c]
        count = sa.select(sa.func.count()).where(call_changes.c.call_seq == calls.c.seq)
        columns.append(sa.cast(calls.c.caller, sa.Text).label("script"))
        query = sa.select(*columns, count.scalar_subquery().label("file_count")).where(condition)
        return [
            HistoryRow(
                **row._asdict() | {"script": _script_of(row.script)},
                files=self._files(row) if row.file_count else (),
            )
            for row in self._rows(query.order_by(calls.c.seq.desc()))
        ]

    def _files(self, call: Any) -> tuple[ChangedFile, ...]:
        rows = self._rows(_FIRST_FILES, {"seq": call.seq})
        root = f"{call.workspace}/"
        return tuple(ChangedFile(path=path.removeprefix(root), kind=kind) for path, kind in rows)

    def _find(
        self, where: Filter, limit: int, low: int, high: int, *, upwards: bool = False
    ) -> list[int]:
        query = sa.select(calls.c.seq).order_by(calls.c.seq if upwards else calls.c.seq.desc())
        found: list[int] = []
        for window in _windows(low, high, upwards=upwards):
            matching = query.where(*self._conditions(where, window))
            found += [row.seq for row in self._rows(matching.limit(limit - len(found)))]
            if len(found) == limit:
                break
        return found

    def _range(self, where: Filter) -> _Window:
        """The calls outside of which some filter has no match."""
        given = where.model_dump(mode="json", include=_COLUMNS, exclude_none=True)
        together = combinations.having(given, changed=bool(where.changed or where.path))
        if given and self._database.file and not self._rows(together):
            return _Window(1, 0)
        low, high = 1, 2**63
        # The last one bounds the range, whatever another user of a team has put into an index.
        for alternatives in (*self._lookups(where), [sa.select(calls.c.seq)]):
            ends = [end for each in alternatives for end in _ends(each)]
            found = [seq for seq in self._rows(sa.select(*ends))[0] if seq is not None]
            if not found:
                return _Window(1, 0)
            low, high = max(low, min(found)), min(high, max(found))
        return _Window(low, high)

    def _lookups(self, where: Filter) -> list[list[sa.Select[Any]]]:
        """For each filter, the indexed queries that together give the `seq` of its matches."""
        seq, changing = sa.select(calls.c.seq), sa.select(call_changes.c.call_seq)
        given = where.model_dump(mode="json", include=_COLUMNS - {"user"}, exclude_none=True)
        found = [[seq.where(calls.c[name] == value)] for name, value in given.items()]
        if where.run is not None:
            found.append([seq.where(calls.c[n] == where.run) for n in ("run_name", "run_id")])
        if where.path is not None:
            found.append([changing.filter_by(path=path) for path in spellings(where.path)])
        if where.changed:
            found.append([changing])
        if where.search is not None and self._database.file:
            found += [[query] for query in code_search.indexed(where.search)]
        return found

    def _conditions(self, where: Filter, window: _Window) -> Iterator[sa.ColumnElement[bool]]:
        def among(query: sa.Select[Any]) -> sa.ColumnElement[bool]:
            return calls.c.seq.in_(query.where(query.selected_columns[0].between(*window)))

        yield calls.c.seq.between(*window)
        given = where.model_dump(mode="json", include=_COLUMNS, exclude_none=True)
        yield from (_unindexed(name) == value for name, value in given.items())
        if where.run is not None:
            yield (_unindexed("run_name") == where.run) | (_unindexed("run_id") == where.run)
        changing = sa.select(call_changes.c.call_seq)
        if where.path is not None:
            yield among(changing.where(call_changes.c.path.in_(spellings(where.path))))
        if where.changed is not None:
            yield among(changing) if where.changed else ~among(changing)
        if where.search is not None and self._database.file:
            yield among(code_search.indexed(where.search)[-1])
        elif where.search is not None:
            yield code_search.scanned(where.search)

    def _rows(self, query: sa.Executable, values: dict[str, int] | None = None) -> Sequence[Any]:
        with self._database.read(everyone=True) as connection:
            return connection.execute(query, values).all()


def _unindexed(name: str) -> sa.ColumnElement[Any]:
    """Stop the query planner from using this column's own index, which would read whole rows."""
    return calls.c[name].concat(sa.literal_column("''"))


def _ends(query: sa.Select[Any]) -> Iterator[sa.ScalarSelect[Any]]:
    """The lowest and the highest value that a query of one column gives."""
    column = query.selected_columns[0]
    return (query.order_by(order).limit(1).scalar_subquery() for order in (column, column.desc()))


def _script_of(caller: str) -> str | None:
    with suppress(ValidationError):
        return Caller.model_validate_json(caller).script
    return None


def _windows(low: int, high: int, *, upwards: bool = False) -> Iterator[_Window]:
    """Growing ranges that cover the calls from `low` to `high`, by default the newest first."""
    size = _FIRST_WINDOW
    while low <= high:
        if upwards:
            yield _Window(low, min(high, low + size - 1))
            low += size
        else:
            yield _Window(max(low, high - size + 1), high)
            high -= size
        size = min(size * 4, _WIDEST_WINDOW)
