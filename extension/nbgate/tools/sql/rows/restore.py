"""Undo writes to a server: put back the rows that they changed, in one transaction."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa
from sqlalchemy.exc import IntegrityError

from nbgate.changes.change_set import ChangeSet
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.text import one_line
from nbgate.policy import Policy
from nbgate.tools.formatting import counted, listed
from nbgate.tools.sql.job import SqlJob, SqlReport
from nbgate.tools.sql.private_columns import without_values
from nbgate.tools.sql.rows import storage, texts, transaction
from nbgate.tools.sql.rows.catalog import ServerTable
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.recorders.base import Recorder
from nbgate.tools.sql.rows.table_change import TableChange
from nbgate.tools.sql.session import ServerSession
from nbgate.tools.sql.source import ServerSource, server_named

_PASSES = 3
"""Triggers fire again, and may redo what a pass has restored, such as a running total."""
_MAX_NAMED = 10


class _Refusal(Exception):
    """Some rows stand in the way. `why` follows their table's name and number."""

    def __init__(self, table: ServerTable, rows: pa.Table | None, why: str) -> None:
        self.table, self.rows, self.why = table, rows, why


class RowRestore:
    """The net change of some calls, oldest first, which `run` takes back."""

    def __init__(self, policy: Policy, done: Sequence[ChangeSet]) -> None:
        """Raises `ToolError` if they cannot be undone together."""
        self._policy = policy
        self._changes: dict[str, TableChange] = {}
        self._notes: list[str] = []
        self._refusal: _Refusal | None = None
        self._hidden_loss = ""
        names = {each.rows.source for each in done if each.rows}
        if len(names) > 1:
            raise ToolError(
                f"These calls changed rows on {listed(sorted(names))}, and no one transaction can "
                "restore them all. Undo each call by its id."
            )
        self._source: ServerSource = server_named(policy, names.pop())
        for change_set in done:
            self._include(change_set)

    def run(self, into: ChangeSet, cancellation: Cancellation) -> list[str]:
        """What it does is kept `into` the undo's own change set. Returns lines for the result."""
        job = SqlJob((), self._policy.sandbox.timeout_seconds, 0, 0, writes=True)
        session = ServerSession(self._source, job)
        report = session.watch(lambda session: self._work(session, into), cancellation)
        report = transaction.settled(report, self._source, into)
        if why := self._worded(self._refusal) if self._refusal else self._hidden_loss:
            raise GateError(ErrorCode.CONFLICT, f"{why} Nothing was changed.")
        if report.error is not None:
            why = "It was stopped." if report.stopped else report.error
            why = without_values(why) if self._is_private("") else why
            left = "Nothing was changed."
            if report.in_doubt or report.left_behind.doubtful:
                left = "They may or may not have been restored. Check before you repeat it."
            raise ToolError(f"The rows on {self._source.name} could not be restored: {why}\n{left}")
        tables = into.rows.tables if into.rows else ()
        lines = [f"{t.name}: {'. '.join(fact.text for fact in t.facts)}." for t in tables]
        return [f"Restored on {self._source.name}:", *lines, *self._notes, *report.notes]

    def _include(self, change_set: ChangeSet) -> None:
        assert change_set.rows is not None
        about = storage.about(change_set.rows)
        if not isinstance(about, storage.Commit) or about.server != self._source.identity:
            raise ToolError(f"The source {self._source.name} is now another database than it was.")
        self._settings = about.settings
        try:
            effect = storage.effect_of(change_set, change_set.rows)
        except OSError as error:
            raise ToolError(
                f"The earlier rows are no longer kept ({error.strerror}). The store keeps as many "
                "as fit into `undo_mb` under `[changes]`."
            ) from None
        for label, change in effect.changes.items():
            earlier = self._changes.get(label, TableChange.nothing(change.table))
            if _shape(earlier.table) != _shape(change.table):
                raise ToolError(f"The columns of {label} changed between these calls.")
            self._changes[label] = earlier.then(change)

    def _work(self, session: ServerSession, into: ChangeSet) -> SqlReport:
        database = transaction.database_of(session)
        with ExitStack() as stack:
            recorder = transaction.recorder_of(database, stack)
            recorder.begin()
            database.prepare_restore(self._settings)
            try:
                wanted = [self._wanted(database, each) for each in self._changes.values()]
                self._restore(database, recorder, wanted, session.check)
                effect = recorder.finish()
                _check_no_other_rows(list(effect.changes.values()), wanted)
                if recorder.hidden_loss:
                    self._hidden_loss = recorder.hidden_loss
                    return SqlReport(error=recorder.hidden_loss)
            except _Refusal as refusal:
                self._refusal = refusal
                return SqlReport(error=refusal.why)
            transaction.commit(session, database, into, effect)
        return SqlReport()

    def _wanted(self, database: RowDatabase, done: TableChange) -> TableChange:
        """The change that undoes `done`, if its rows are still as it left them."""
        table = database.table(done.table.namespace, done.table.name)
        if table is None or _shape(table) != _shape(done.table):
            raise _Refusal(done.table, None, "has been dropped or given other columns since")
        wanted = replace(done.inverse(), table=table)
        moved = TableChange.between(table, done.after, _present(database, wanted))
        if not moved.is_empty:
            raise _Refusal(table, moved.touched, "changed since")
        return wanted

    def _restore(
        self,
        database: RowDatabase,
        recorder: Recorder,
        wanted: Sequence[TableChange],
        check: Callable[[], None],
    ) -> None:
        left = [each for each in wanted if not each.is_empty]
        for _ in range(_PASSES):
            check()
            if not left or (self._notes and all(map(_is_only_stamped, left))):
                break
            with recorder.restoring(left):
                _write(database, left)
            now = ((each, _present(database, each)) for each in wanted)
            changes = (TableChange.between(each.table, rows, each.after) for each, rows in now)
            left = [each for each in changes if not each.is_empty]
            self._notes = [
                f"A trigger set {listed(list(each.edits))} anew in {each.table.label}."
                for each in filter(_is_only_stamped, left)
            ]
        for each in left:
            if not _is_only_stamped(each):
                raise _Refusal(each.table, each.touched, "would be changed again by a trigger")
        for table, rows in database.orphans(wanted):
            raise _Refusal(table, rows, "would refer to a row that is not there")

    def _worded(self, refusal: _Refusal) -> str:
        table, rows = refusal.table, refusal.rows
        if rows is None:
            return f"The table {table.label} {refusal.why}."
        said = f"{counted(len(rows), 'row')} of {table.label} {refusal.why}"
        key = table.key or table.names[:3]
        if any(map(self._is_private, key)):
            return f"{said}. Their keys are private."
        some = rows[:_MAX_NAMED].select(key).to_pylist()
        names = [", ".join(f"{k} = {one_line(str(v), 60)}" for k, v in row.items()) for row in some]
        more = f"; and {len(rows) - len(names):,} more" if len(rows) > len(names) else ""
        return f"{said}: {'; '.join(names)}{more}."

    def _is_private(self, column: str) -> bool:
        """The empty name stands for any column."""
        rules = (rule for rule in self._policy.private if self._source.name in rule.sources)
        return any(not (column and rule.table.columns) or column in rule.columns for rule in rules)


def _shape(table: ServerTable) -> object:
    return table.key, [(column.name, column.type) for column in table.columns]


def _present(database: RowDatabase, change: TableChange) -> pa.Table:
    table = change.table
    return database.rows_with(table, table.key, change.touched.select(table.key))


def _write(database: RowDatabase, changes: Sequence[TableChange]) -> None:
    try:
        with database.attempt():
            database.write(changes)
    except IntegrityError:
        database.write([_without_clashes(each) for each in changes], in_order=True)


def _without_clashes(change: TableChange) -> TableChange:
    """Rows that take each other's unique values in a ring are all replaced."""
    none = change.old[:0]
    replaced = TableChange(change.table, change.before, none, none, change.after)
    return change.in_clash_free_order() or replaced


def _is_only_stamped(left: TableChange) -> bool:
    is_edit = not (len(left.removed) or len(left.added))
    return is_edit and all(left.table.column(name).is_time for name in left.edits)


def _check_no_other_rows(real: Sequence[TableChange], wanted: Sequence[TableChange]) -> None:
    """A cascade or a trigger must not reach rows that the calls did not write."""
    own = {change.table.label: change.touched for change in wanted}
    for change in real:
        table, rows = change.table, change.before
        others = texts.not_in(rows, own[table.label], table.key) if table.label in own else rows
        if len(others):
            raise _Refusal(table, others, "would be changed too, by a cascade or a trigger")
