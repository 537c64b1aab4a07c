"""Find the rows that a MySQL transaction changes, by reading them before and after each statement.

The server cannot say which those are. So the statement is forecast once more, this time with locks,
and the server's own counters tell whether anything more was written.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy.exc import DBAPIError
from sqlglot import exp

from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import Event, RowsUnknown, ServerTable
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.forecast.statement import StatementForecast, tree_of, written_tables
from nbgate.tools.sql.rows.forecast.whole_call import reach_of
from nbgate.tools.sql.rows.recorders import mysql_bulk_update
from nbgate.tools.sql.rows.recorders.mysql_bulk_update import BulkUpdate
from nbgate.tools.sql.rows.recorders.mysql_cascades import (
    HIDDEN_CASCADE,
    OTHER_TABLES,
    can_cascade,
    plans_hidden_table,
    rows_overwritten,
)
from nbgate.tools.sql.rows.recorders.mysql_triggers import (
    EVERY_EVENT,
    TriggerReach,
    serial_key,
    trigger_reach,
)
from nbgate.tools.sql.rows.recorders.mysql_undo_trial import may_orphan_hidden_rows
from nbgate.tools.sql.rows.table_change import UNDECIDED, TableChange

_WRITE_COUNTERS = (
    *("Com_insert", "Com_insert_select", "Com_update", "Com_update_multi"),
    *("Com_delete", "Com_delete_multi", "Com_replace", "Com_replace_select"),
)
"""They count statements, including those of triggers and functions."""
_TRIGGER_COUNTER = "Executed_triggers"
"""MariaDB has it. It includes the triggers that the login cannot see."""
_HIDDEN_ORPHANS = (
    "A table that this login cannot see may refer to the rows that undo would take away. With the "
    "rights REFERENCES on *.* and SELECT on that table, nbgate can check it."
)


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
    after: pa.Table | None = None
    """The same rows after the statement, if they have been read already."""


class MysqlRecorder:
    """A `Recorder` for tables that have transactions."""

    def __init__(self, database: MysqlRows, stack: ExitStack) -> None:
        """`stack` closes any second connection."""
        self._database, self._stack = database, stack
        self._bulk: BulkUpdate | None = None
        self._changes: dict[str, TableChange] = {}
        self._unknown: dict[str, str] = {}
        self._obstacle = ""
        self._watches: dict[str, _Watch] = {}
        self._triggers = TriggerReach()
        self._count: int | None = None
        self._counters: dict[str, int] = {}
        """As they were just before the statement."""
        self.skipped: set[str] = set()
        self.hidden_loss = ""

    def begin(self, emptied: Sequence[ServerTable] = ()) -> None:
        self._database.locks = True
        if emptied:
            with suppress(DBAPIError):  # The login may lack the right.
                names = (f"{self._database.name_of(table)} WRITE" for table in emptied)
                self._database.engine.query(f"LOCK TABLES {', '.join(names)}")
                self._database.engine.query("SAVEPOINT nbgate")

    def expect(self, changes: Mapping[str, TableChange]) -> None:
        pass

    def before(self, statement: Statement, tables: Mapping[str, str], *, sole_count: int) -> None:
        self._statement, self._count, self._watches = statement, None, {}
        is_large = sole_count >= mysql_bulk_update.MIN_ROWS
        if is_large and (table := mysql_bulk_update.simple_target(self._database, statement)):
            bulk = BulkUpdate(self._database, table, statement)
            self._bulk = bulk if bulk.start(self._stack) else None
        if self._bulk is None:
            self._watch_forecast(statement, tables)
        self._counters = self._read_counters()
        self._overwritten = rows_overwritten(self._database)

    def after(self, changed: int | None) -> None:
        overwritten = rows_overwritten(self._database) - self._overwritten
        grown = {name: n - self._counters[name] for name, n in self._read_counters().items()}
        if self._bulk:
            with self._noting_failure():
                self._watch_bulk(self._bulk, ran_triggers=grown.get(_TRIGGER_COUNTER) != 0)
        nested = sum(grown.get(name, 0) for name in _WRITE_COUNTERS) - 1
        if nested > 0 and not (self._triggers.is_complete and self._triggers.tables):
            self._unknown[OTHER_TABLES] = (
                "a trigger or a function writes where nbgate cannot follow"
            )
        # It can be fewer: a row that a cascade has already deleted is not counted.
        if self._count is not None and (changed or 0) > self._count:
            self._unknown[OTHER_TABLES] = "the statement wrote other rows than a read of it selects"
        changes = self._collect()
        if OTHER_TABLES not in self._unknown:
            with self._noting_failure():
                self._check_cascades(changes, overwritten)

    @contextmanager
    def restoring(self, changes: Sequence[TableChange]) -> Iterator[None]:
        self._watches = {}
        if may_orphan_hidden_rows(self._database, changes):
            self.hidden_loss = _HIDDEN_ORPHANS
        with self._noting_failure():
            fired = ((change.table, change.events) for change in changes)
            self._watch_all([], trigger_reach(self._database, fired))
            for change in changes:
                self._watch(change, change.before, is_forecast=False)
        if not self._triggers.is_complete:
            self._unknown[OTHER_TABLES] = "a trigger may write where nbgate cannot follow"
        yield
        self._collect()

    def finish(self) -> RowEffect:
        return RowEffect(self._changes, self._unknown, obstacle=self._obstacle)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except RowsUnknown as why:
            self._unknown[OTHER_TABLES] = str(why)

    def _watch_forecast(self, statement: Statement, tables: Mapping[str, str]) -> None:
        """Lock and read the rows that the statement is about to change."""
        database = self._database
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

    def _watch_bulk(self, bulk: BulkUpdate, *, ran_triggers: bool) -> None:
        table, old = bulk.table, bulk.old_rows()
        self._count = len(old)
        watch = _Watch(table, old, old.select(table.key), expected=TableChange.nothing(table))
        self._add(watch if ran_triggers else replace(watch, after=bulk.new_rows(old)))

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

    def _check_cascades(self, changes: Mapping[str, TableChange], overwritten: int) -> None:
        """`overwritten` is how far `rows_overwritten` grew during the statement."""
        database, statement = self._database, self._statement
        named = [] if statement.may_commit else written_tables(tree_of(statement, "mysql"))
        labels = changes.keys() & {table.label for table in map(database.find, named) if table}
        event: Event = "DELETE" if isinstance(statement.tree, exp.Delete) else "UPDATE"
        changes = dict(changes)
        if statement.piece.verb == "REPLACE":
            # It deletes a row, and so cascades, even if it puts back an equal one.
            event = "DELETE"
            for label in labels:
                watch = self._watches[label]
                if watch.keys is not None or database.engine.is_mariadb:
                    changes[label] = replace(TableChange.nothing(watch.table), removed=watch.before)
        starts = [(changes[label], event) for label in labels]
        for label in changes.keys() & self._triggers.whole.keys() - labels:
            starts += [(changes[label], kind) for kind in changes[label].events - {"INSERT"}]
        if database.engine.is_mariadb:
            is_suspect = any(
                can_cascade(database, change) and plans_hidden_table(database, change, kind)
                for change, kind in starts
            )
        else:
            is_suspect = overwritten > sum(len(change.before) for change in changes.values()) and (
                statement.piece.verb == "REPLACE"
                or any(can_cascade(database, change) for change, _ in starts)
            )
        if is_suspect and not database.sees_every_table:
            raise RowsUnknown(HIDDEN_CASCADE)

    def _collect(self) -> dict[str, TableChange]:
        """Add the latest statement's changes to the transaction's, and return them."""
        changes = {}
        for label, watch in self._watches.items():
            with self._noting_failure():
                change = TableChange.between(watch.table, watch.before, self._now(watch))
                changes[label], earlier = change, self._changes.get(label)
                self._changes[label] = earlier.then(change) if earlier else change
                if watch.expected and _sizes(watch.expected) != _sizes(change):
                    self._unknown[label] = "the statement wrote other rows than a read selects"
        return changes

    def _now(self, watch: _Watch) -> pa.Table:
        database, table = self._database, watch.table
        if watch.after is not None:
            return watch.after
        if watch.keys is None:
            return database.rows(table)
        rows = database.rows_with(table, table.key, watch.keys)
        if watch.above is not None:
            with database.without_locks():  # So that other sessions' new rows are left out.
                newest = database.rows(table, f"{database.quote(table.key[0])} > {watch.above}")
            rows = texts.stacked([rows, texts.not_in(newest, rows, table.key)])
        return rows

    def _highest(self, table: ServerTable) -> int:
        database = self._database
        query = f"SELECT MAX({database.quote(table.key[0])}) FROM {database.name_of(table)}"
        return int(database.engine.query(query)[0][0] or 0)

    def _read_counters(self) -> dict[str, int]:
        return self._database.counters((*_WRITE_COUNTERS, _TRIGGER_COUNTER))


def _sizes(change: TableChange) -> tuple[int, int]:
    return len(change.removed), len(change.added)
