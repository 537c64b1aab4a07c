"""Find the rows that a PostgreSQL transaction has changed, whatever changed them.

Its statistics say which tables it wrote, and how often. Its new rows have its id as `xmin`. The old
ones have it as `xmax`, and a second connection still sees them, since it shares the first one's
snapshot.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy.exc import DBAPIError

from nbgate.tables.quoting import literal
from nbgate.tools.formatting import counted
from nbgate.tools.sql.engines.postgres import PostgresEngine
from nbgate.tools.sql.engines.table_literals import postgres_array
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable
from nbgate.tools.sql.rows.databases.postgres import PostgresRows
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.forecast.statement import emptied_tables
from nbgate.tools.sql.rows.table_change import TableChange

_ROOT = """
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root({0}), {0}) AND c.relpersistence <> 't'
    JOIN pg_namespace n ON n.oid = c.relnamespace"""
_WRITTEN = f"""
    SELECT n.nspname, c.relname, sum(n_tup_ins), sum(n_tup_upd), sum(n_tup_del)
    FROM pg_stat_xact_user_tables s {_ROOT.format("s.relid")}
    WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 GROUP BY 1, 2"""
_ALTERED = f"""
    SELECT DISTINCT n.nspname, c.relname FROM pg_locks l {_ROOT.format("l.relation")}
    WHERE l.pid = pg_backend_pid() AND l.mode = 'AccessExclusiveLock' AND c.relkind IN ('r', 'p')"""
_FOREIGN = """
    SELECT c.relname FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.mode = 'RowExclusiveLock' AND c.relkind = 'f'"""
_IS_NEW = "age(xmin) BETWEEN -100000000 AND 0"
"""Subtransactions get later ids. Others' later ids are not visible to this snapshot."""
_PLACE = "\0place"
_MAX_EXPECTED = 200_000


class _Writes(NamedTuple):
    """How many row versions the transaction has written. A row can count several times."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0


class PostgresRecorder:
    """A `Recorder` that needs only the right to read the tables."""

    def __init__(self, database: PostgresRows, stack: ExitStack) -> None:
        """`stack` closes the second connection."""
        self._writer, self._stack = database, stack
        assert isinstance(database.engine, PostgresEngine)
        self._engine = database.engine
        self._reader: PostgresRows | None = None
        self._expected: Mapping[str, TableChange] = {}
        self._emptied: dict[str, tuple[ServerTable, pa.Table]] = {}
        self._unknown: dict[str, str] = {}
        self._has_ddl = False
        self.skipped: set[str] = set()
        self.hidden_loss = ""

    def begin(self, emptied: Sequence[ServerTable] = ()) -> None:
        names = ", ".join(map(self._writer.source, emptied))
        self._engine.begin_repeatable(f"LOCK {names}" if names else "")
        ((self._snapshot, number, self._counts),) = self._engine.query(
            "SELECT pg_export_snapshot(), txid_current(), current_setting('track_counts')::bool"
        )
        self._own = f"xmax = '{number % 2**32}'"
        self._earlier = self._written()  # A pooler's connection may have counted others' writes.

    def expect(self, changes: Mapping[str, TableChange]) -> None:
        self._expected = changes

    def before(self, statement: Statement, tables: Mapping[str, str], *, sole_count: int) -> None:
        if statement.piece.verb != "TRUNCATE":
            self._has_ddl |= statement.may_commit
            return
        self._engine.release()
        try:
            with self._writer.attempt():
                for table in map(self._writer.whole, emptied_tables(self._writer, statement.tree)):
                    if table.label not in self._emptied:
                        self._emptied[table.label] = table, self._at_start(table)
        except RowsUnknown as why:
            self._unknown["This TRUNCATE"] = str(why)

    def after(self, changed: int | None) -> None:
        pass

    @contextmanager
    def restoring(self, changes: Sequence[TableChange]) -> Iterator[None]:
        self._expected = {change.table.label: change for change in changes} | dict(self._expected)
        yield

    def finish(self) -> RowEffect:
        self._engine.query("SET CONSTRAINTS ALL IMMEDIATE")  # Deferred triggers write too.
        changes, unknown = {}, dict(self._unknown)
        if not self._counts:
            return RowEffect(unknown={"This server": "its setting track_counts is off"})
        unknown |= {name: "it is a foreign table" for (name,) in self._engine.query(_FOREIGN)}
        altered = {(schema, name) for schema, name in self._engine.query(_ALTERED)}
        written = self._written()
        for place in sorted(written.keys() | altered):
            now, then = written.get(place, _Writes()), self._earlier.get(place, _Writes())
            writes, table = _Writes(*map(int.__sub__, now, then)), self._writer.table(*place)
            if table is None or not (any(writes) or place in altered):
                continue
            try:
                with self._writer.attempt():
                    if table.label in self._emptied and not self._has_ddl:
                        before = self._emptied[table.label][1]
                        change = TableChange.between(table, before, self._writer.rows(table))
                        changes[table.label] = change
                    elif place not in altered:
                        changes[table.label] = self._change(table, writes)
                    elif self._has_ddl:
                        self.skipped.add(table.label)
                    else:
                        raise RowsUnknown("it was emptied or altered")
            except RowsUnknown as why:
                done = zip(writes, ("inserted", "updated", "deleted"), strict=True)
                counts = [f"{counted(n, 'row')} {verb}" for n, verb in done if n > 0]
                unknown[table.label] = f"{why} ({', '.join(counts)})" if counts else str(why)
                if writes.updated or writes.deleted or place in altered:
                    self.hidden_loss = (
                        f"Rows of {table.label} would be changed too, and cannot be checked: "
                        f"{unknown[table.label]}."
                    )
        return RowEffect(changes, unknown)

    def _at_start(self, table: ServerTable) -> pa.Table:
        """All its rows as they were before the transaction, which may have written some."""
        place, rows = (table.namespace, table.name), self._writer.rows(table)
        if self._has_ddl or self._written().get(place) == self._earlier.get(place):
            return rows
        raise RowsUnknown(f"{table.label} is both written and emptied")

    def _written(self) -> dict[tuple[str, str], _Writes]:
        found = self._engine.query(_WRITTEN)
        return {(schema, name): _Writes(*map(int, counts)) for schema, name, *counts in found}

    def _change(self, table: ServerTable, writes: _Writes) -> TableChange:
        """Look where the rows are expected. If the statistics count more, scan the table."""
        if table.unreadable:
            raise RowsUnknown(table.unreadable)
        hint = self._hint(table)
        before = after = texts.no_rows(table.names)
        gone, made = writes.updated + writes.deleted, writes.inserted + writes.updated
        with ThreadPoolExecutor(1, "nbgate-sql") as pool:
            replaced = self._replaced(pool, table, f"{self._own} AND ({hint})") if gone else None
            if made:
                after = self._writer.rows(table, f"{_IS_NEW} AND ({hint})")
                if len(after) != made and hint != "TRUE":
                    after = self._writer.rows(table, _IS_NEW)
        if replaced and len(before := replaced.result()) != gone:
            before = self._replaced_anywhere(table)
        return TableChange.between(table, before, after)

    def _hint(self, table: ServerTable) -> str:
        """A condition that an index can answer, for a table that is too large to scan lightly."""
        expected = self._expected.get(table.label)
        if not (table.is_large and table.key and expected and not expected.is_empty):
            return "TRUE"
        is_open = expected.open_added.intersection(table.key)
        keys = (expected.before if is_open else expected.touched).select(table.key)
        if len(keys) > _MAX_EXPECTED:
            return "TRUE"
        hints = [self._writer.range_of(table, keys) or next(self._writer.matching(table, keys))]
        if is_open and len(table.key) == 1 and table.column(table.key[0]).is_serial:
            key = self._writer.quote(table.key[0])
            query = f"SELECT max({key}) FROM {self._writer.source(table)}"
            newest = f"{key} > {int(self._second().engine.query(query)[0][0] or 0)}"
            hints = [*hints, newest] if len(keys) else [newest]
        return " OR ".join(hints)

    def _replaced(self, pool: Executor, table: ServerTable, where: str) -> Future[pa.Table]:
        """The old rows that match, less those that the writer has only locked and still sees.

        The second connection reads them in the pool, while the writer reads the new ones.
        """
        # In this order: a lock that someone else then shares no longer has the writer's id.
        alive = self._places(self._writer, table, f"{where} AND NOT {_IS_NEW}")
        reader = self._second()

        def read() -> pa.Table:
            if not len(alive):
                return reader.rows(table, where)
            cells = [*reader.cells(table), "concat(tableoid, ctid)"]
            found = reader.fetch(cells, f"FROM {reader.source(table)} WHERE {where}")
            rows = pa.table(found, [*table.names, _PLACE])
            return texts.not_in(rows, alive, [_PLACE]).select(table.names)

        return pool.submit(read)

    def _replaced_anywhere(self, table: ServerTable) -> pa.Table:
        """A subtransaction, or a lock shared with others, leaves another id in `xmax`."""
        reader = self._second()
        marked = self._places(reader, table, "xmax <> '0'")
        gone = texts.not_in(marked, self._places(self._writer, table, _at(marked)), [_PLACE])
        exactly = (
            f"concat(tableoid, ctid) IN (SELECT unnest({postgres_array(gone[_PLACE])}::text[]))"
        )
        return reader.rows(table, f"{_at(gone)} AND {exactly}")

    def _places(self, database: PostgresRows, table: ServerTable, where: str) -> pa.Table:
        tail = f"FROM {database.source(table)} WHERE {where}"
        return pa.table(database.fetch(["concat(tableoid, ctid)"], tail), [_PLACE])

    def _second(self) -> PostgresRows:
        if self._reader is None:
            try:
                engine = self._stack.enter_context(self._engine.second())
                engine.begin_repeatable(f"SET TRANSACTION SNAPSHOT {literal(self._snapshot)}")
            except DBAPIError:
                raise RowsUnknown("the server gave no second connection to read them") from None
            # DDL that queues behind the writer would block the reader, and so the writer, for good.
            engine.query("SET LOCAL lock_timeout = '2s'")
            self._reader = PostgresRows(engine)
            self._reader.prepare_restore(self._writer.settings())
        return self._reader


def _at(places: pa.Table) -> str:
    tids = pc.replace_substring_regex(places[_PLACE], r"^\d+", "")
    return f"ctid = ANY({postgres_array(tids)}::tid[])"
