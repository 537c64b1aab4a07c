"""Gather the rows that statements would change, and follow foreign keys from them."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import NO_CASCADE, Event, ForeignKey, RowsUnknown, ServerTable
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.table_change import UNDECIDED, TableChange

_Step = tuple[ServerTable, pa.Table, pa.Table | None]
"""A table, some of its rows, and what they become. None if they are deleted."""


class PendingTable:
    """The rows of one table that would change. Each starts from what the server holds now."""

    def __init__(self, table: ServerTable) -> None:
        self.table = table
        self.old = self.new = self.inserted = texts.no_rows(table.names)
        self.stays = pa.chunked_array([], pa.bool_())
        self.open_edited: set[str] = set()
        self.open_added: set[str] = set()
        self.events: set[Event] = set()
        """The kinds of write that happen to it, which decide the triggers that fire."""
        self.is_dropped = False

    def take(self, old: pa.Table, new: pa.Table | None) -> pa.Table:
        """Note that rows change, or with no `new` go. Returns those that were not gone already."""
        stays = pa.chunked_array([pa.repeat(new is not None, len(old))])
        own = self.table.names  # A partition can have its columns in another order.
        old, new = old.select(own), None if new is None else new.select(own)
        new, names, living = old if new is None else new, self._identity, old
        if len(self.old):
            living = texts.not_in(old, self.old.filter(pc.invert(self.stays)), names)
            places = texts.places_in(self.old, old, names)
            was, now = old.take(places), new.take(places)
            for name in self.table.names:
                cells = pc.if_else(texts.differs(was[name], now[name]), now[name], self.new[name])
                self.new = texts.with_column(self.new, name, cells)
            self.stays = pc.and_(self.stays, stays.take(places).fill_null(True))
            is_fresh = texts.places_in(old, self.old, names).is_null()
            old, new, stays = old.filter(is_fresh), new.filter(is_fresh), stays.filter(is_fresh)
        self.old, self.new = texts.stacked([self.old, old]), texts.stacked([self.new, new])
        self.stays = pa.chunked_array([*self.stays.chunks, *stays.chunks], pa.bool_())
        return living

    def include(self, other: "PendingTable") -> None:
        """Add what another statement would do."""
        self.take(other.old.filter(other.stays), other.new.filter(other.stays))
        self.take(other.old.filter(pc.invert(other.stays)), None)
        self.inserted = texts.stacked([self.inserted, other.inserted])
        self.open_edited |= other.open_edited
        self.open_added |= other.open_added
        self.events |= other.events
        self.is_dropped |= other.is_dropped

    def change(self) -> TableChange:
        new, table = self.new, self.table
        for name in self.open_edited.intersection(c.name for c in table.columns if c.is_stamped):
            is_stamped = pc.and_not(
                texts.any_differs(self.old, new, table.names),
                texts.differs(self.old[name], new[name]),
            )
            new = texts.with_column(new, name, pc.if_else(is_stamped, UNDECIDED, new[name]))
        staying = new if pc.all(self.stays).as_py() else new.filter(self.stays)
        after = texts.stacked([staying, self.inserted])
        change = TableChange.between(table, self.old, after[:0] if self.is_dropped else after)
        # A row that is deleted and inserted again counts as edited.
        is_replaced = len(self.inserted) > len(change.added)
        edited = self.open_edited | (self.open_added if is_replaced else set())
        return replace(change.opened(edited, self.open_added), is_dropped=self.is_dropped)

    @property
    def _identity(self) -> Sequence[str]:
        return self.table.key or self.table.names


class PendingRows:
    """What one statement would do, to every table that it reaches."""

    def __init__(self, database: RowDatabase) -> None:
        self._database = database
        self._references: dict[str, list[ForeignKey]] = {}
        self.tables: dict[str, PendingTable] = {}

    def of(self, table: ServerTable) -> PendingTable:
        table = self._database.whole(table)
        return self.tables.setdefault(table.label, PendingTable(table))

    def drop(self, table: ServerTable, rows: pa.Table) -> None:
        """A dropped partition is shown under its own name, since its root stays."""
        pending = self.tables.setdefault(table.label, PendingTable(table))
        pending.take(rows, None)
        pending.is_dropped = True

    def insert(self, table: ServerTable, rows: pa.Table, undecided: Collection[str]) -> None:
        pending = self.of(table)
        pending.inserted = texts.stacked([pending.inserted, rows.select(pending.table.names)])
        pending.open_added.update(undecided)
        pending.events.add("INSERT")

    def delete(self, table: ServerTable, rows: pa.Table) -> None:
        self.of(table).events.add("DELETE")
        self._cascade((table, rows, None))

    def update(
        self, table: ServerTable, old: pa.Table, new: pa.Table, undecided: Collection[str]
    ) -> None:
        self.of(table).open_edited.update(undecided)
        self.of(table).events.add("UPDATE")
        self._cascade((table, old, new))

    def _cascade(self, first: _Step) -> None:
        steps = deque([first])
        while steps:
            table, old, new = steps.popleft()
            living = self.of(table).take(old, new)
            if table.label not in self._references:
                keys = self._database.references_to((table.namespace, table.name))
                self._references[table.label] = [key for key in keys if key.cascades]
            for key in self._references[table.label]:
                steps.extend(self._follow(table, key, living if new is None else old, new))

    def _follow(
        self, parent: ServerTable, key: ForeignKey, old: pa.Table, new: pa.Table | None
    ) -> Iterator[_Step]:
        action = key.on_delete if new is None else key.on_update
        names = [parent.column(name).name for name in key.parent_columns]
        if new is not None:
            moves = texts.any_differs(old, new, names)
            old, new = old.filter(moves), new.filter(moves)
        if action in NO_CASCADE or not len(old):
            return
        child = self._database.readable(*key.child)
        rows = self._database.rows_with(child, key.columns, old.select(names))
        if not len(rows):
            return
        is_deleted = new is None and action == "CASCADE"
        if self._database.dialect == "postgres":  # In MySQL, a cascade fires no trigger.
            self.of(child).events.add("DELETE" if is_deleted else "UPDATE")
        if is_deleted:
            yield child, rows, None
            return
        if new is not None and action == "CASCADE":
            given = rows.select(key.columns).rename_columns(names)
            places = texts.places_in(given, old, names)
            if places.null_count or self.of(parent).open_edited.intersection(names):
                raise RowsUnknown(f"it is not known which new keys {child.label} gets")
            values = new.select(names).take(places).columns
        else:
            values = [texts.filled(self._reset(child, n, action), len(rows)) for n in key.columns]
        edited = rows
        for name, cells in zip(key.columns, values, strict=True):
            edited = texts.with_column(edited, name, cells)
        yield child, rows, edited

    def _reset(self, child: ServerTable, name: str, action: str) -> str | None:
        database, column = self._database, child.column(name)
        if action == "SET NULL":
            return None
        if column.default is None:
            raise RowsUnknown(f"the default of {child.label}.{name} is no constant")
        cell = database.as_text(database.cast(column.default, column), column)
        value: str | None = database.fetch([cell], "")[0][0].as_py()
        return value
