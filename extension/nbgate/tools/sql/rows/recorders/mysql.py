"""Find the rows that a MySQL transaction changes, by reading them before and after each statement.

The server cannot say which those are. So the statement is forecast once more, this time with locks,
and the server's own counters tell whether anything more was written.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy.exc import DBAPIError

from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.forecast.statement import StatementForecast
from nbgate.tools.sql.rows.forecast.whole_call import reach_of
from nbgate.tools.sql.rows.recorders.mysql_triggers import (
    EVERY_EVENT,
    TriggerReach,
    serial_key,
    trigger_reach,
)
from nbgate.tools.sql.rows.table_change import UNDECIDED, TableChange

_WRITE_COUNTERS = (
    "SHOW SESSION STATUS WHERE variable_name IN ('Com_insert', 'Com_insert_select', 'Com_update', "
    "'Com_update_multi', 'Com_delete', 'Com_delete_multi', 'Com_replace', 'Com_replace_select')"
)
_ELSEWHERE = "Other tables"


@dataclass(frozen=True)
class _Watch:
    """The rows of one table that a statement may change."""

    table: ServerTable
    before: pa.Table
    keys: pa.Table | None = None
    """None for all its rows."""
    above: int | None = None
    """If new rows get serial keys, the highest before that."""
    expected: TableChange | None = None


class MysqlRecorder:
    """A `Recorder` for tables that have transactions."""

    def __init__(self, database: MysqlRows) -> None:
        self._database = database
        self._changes: dict[str, TableChange] = {}
        self._unknown: dict[str, str] = {}
        self._obstacle = ""
        self._watches: dict[str, _Watch] = {}
        self._triggers = TriggerReach()
        self._count: int | None = None
        self._writes = 0
        self.skipped: set[str] = set()

    def begin(self, emptied: Sequence[ServerTable] = ()) -> None:
        self._database.locks = True
        if emptied:
            with suppress(DBAPIError):  # The login may lack the right.
                names = (f"{self._database.name_of(table)} WRITE" for table in emptied)
                self._database.engine.query(f"LOCK TABLES {', '.join(names)}")
                self._database.engine.query("SAVEPOINT nbgate")

    def expect(self, changes: Mapping[str, TableChange]) -> None:
        pass

    def before(self, statement: Statement, tables: Mapping[str, str]) -> None:
        database, self._count, self._watches = self._database, None, {}
        try:
            with database.attempt():
                found = StatementForecast(database, statement, tables, keys_only=True)
        except Exception:
            database.engine.query("RELEASE SAVEPOINT nbgate_rows")  # Raises after a deadlock.
            whole = reach_of(database, statement)
            with self._noting_failure():
                self._watch_all(whole, trigger_reach(database, ((t, EVERY_EVENT) for t in whole)))
        else:
            self._count, pending = found.count, found.rows.tables.values()
            with self._noting_failure():
                self._watch_all([], trigger_reach(database, ((p.table, p.events) for p in pending)))
                for each in pending:
                    self._watch(each.change(), each.old)
        self._writes = self._count_writes()

    def after(self, changed: int | None) -> None:
        nested = self._count_writes() - self._writes - 1
        if nested > 0 and not (self._triggers.is_complete and self._triggers.tables):
            self._unknown[_ELSEWHERE] = "a trigger or a function writes where nbgate cannot follow"
        # It can be fewer: a row that a cascade has already deleted is not counted.
        if self._count is not None and (changed or 0) > self._count:
            self._unknown[_ELSEWHERE] = "the statement wrote other rows than a read of it selects"
        self._collect()

    @contextmanager
    def restoring(self, changes: Sequence[TableChange]) -> Iterator[None]:
        self._watches = {}
        with self._noting_failure():
            fired = ((change.table, change.events) for change in changes)
            self._watch_all([], trigger_reach(self._database, fired))
            for change in changes:
                self._watch(change, change.before, is_forecast=False)
        if not self._triggers.is_complete:
            self._unknown[_ELSEWHERE] = "a trigger may write where nbgate cannot follow"
        yield
        self._collect()

    def finish(self) -> RowEffect:
        return RowEffect(self._changes, self._unknown, obstacle=self._obstacle)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except RowsUnknown as why:
            self._unknown[_ELSEWHERE] = str(why)

    def _watch_all(self, tables: Sequence[ServerTable], triggers: TriggerReach) -> None:
        self._triggers = triggers
        for table in triggers.appended.values():
            none = texts.no_rows(table.names)
            self._add(_Watch(table, none, none.select(table.key), self._highest(table)))
        for table in (*tables, *triggers.whole.values()):
            table = self._database.readable(table.namespace, table.name)
            self._watch_whole(table)

    def _watch_whole(self, table: ServerTable) -> None:
        if table.is_large:
            raise RowsUnknown(f"all of {table.label} would have to be compared, and it is large")
        self._add(_Watch(table, self._database.rows(table)))

    def _watch(self, expected: TableChange, old: pa.Table, *, is_forecast: bool = True) -> None:
        """`old` also has the rows that are selected, but should stay as they are."""
        table, earlier = expected.table, self._watches.get(expected.table.label)
        if earlier and earlier.keys is None:
            return
        is_open = len(expected.added) and expected.open_added.intersection(table.key)
        if not table.key or (is_open and not serial_key(table)):
            self._watch_whole(table)
            return
        added = expected.added.select(table.key)
        if is_open:
            added = added.filter(pc.not_equal(added[0], UNDECIDED))
        if is_forecast and len(added):
            # Another row may hold such a key, and a row's real key may differ from its forecast.
            holders = self._database.rows_with(table, table.key, added)
            old = texts.stacked([old, texts.not_in(holders, old, table.key)])
        keys = texts.stacked([old.select(table.key), added])
        above = self._highest(table) if is_open or earlier else None
        self._add(
            _Watch(table, old, keys, above, expected if is_forecast and not earlier else None)
        )

    def _add(self, watch: _Watch) -> None:
        self._watches[watch.table.label] = watch
        if not watch.table.is_transactional:
            self._obstacle = f"{watch.table.label} has no transactions"

    def _collect(self) -> None:
        for label, watch in self._watches.items():
            with self._noting_failure():
                change = TableChange.between(watch.table, watch.before, self._now(watch))
                earlier = self._changes.get(label)
                self._changes[label] = earlier.then(change) if earlier else change
                if watch.expected and _sizes(watch.expected) != _sizes(change):
                    self._unknown[label] = "the statement wrote other rows than a read selects"

    def _now(self, watch: _Watch) -> pa.Table:
        database, table = self._database, watch.table
        if watch.keys is None:
            return database.rows(table)
        rows = database.rows_with(table, table.key, watch.keys)
        if watch.above is not None:
            with self._in_snapshot():
                newest = database.rows(table, f"{database.quote(table.key[0])} > {watch.above}")
            rows = texts.stacked([rows, texts.not_in(newest, rows, table.key)])
        return rows

    def _highest(self, table: ServerTable) -> int:
        database = self._database
        query = f"SELECT MAX({database.quote(table.key[0])}) FROM {database.name_of(table)}"
        return int(database.engine.query(query)[0][0] or 0)

    @contextmanager
    def _in_snapshot(self) -> Iterator[None]:
        """A read with no locks sees this transaction's new rows, and nobody else's."""
        self._database.locks = False
        try:
            yield
        finally:
            self._database.locks = True

    def _count_writes(self) -> int:
        """The statements that have written, those of triggers and functions among them."""
        return sum(int(value) for _, value in self._database.engine.query(_WRITE_COUNTERS))


def _sizes(change: TableChange) -> tuple[int, int]:
    return len(change.removed), len(change.added)
