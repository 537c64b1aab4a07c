"""What a write does to one table: the rows that it removes, edits and adds."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import pyarrow as pa
import pyarrow.compute as pc

from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import Event, ServerTable

UNDECIDED = "(set by the server)"
"""What a forecast has in a cell whose value is only decided as the row is written."""


@dataclass(frozen=True)
class TableChange:
    """`old` and `new` are the two versions of the edited rows, in the same order."""

    table: ServerTable
    removed: pa.Table
    old: pa.Table
    new: pa.Table
    added: pa.Table
    open_edited: frozenset[str] = frozenset()
    open_added: frozenset[str] = frozenset()
    """The open columns of the edited and of the added rows. Their new values can differ from run
    to run, as a time or a serial id does, so they are not compared with the card."""
    is_dropped: bool = False

    @classmethod
    def between(cls, table: ServerTable, before: pa.Table, after: pa.Table) -> "TableChange":
        """Rows are paired by the key. Without one, an edit is a removal and an addition."""
        none = before[:0]
        if not (table.key and len(before) and len(after)):
            removed, added = texts.without_each(before, after), texts.without_each(after, before)
            return cls(table, removed, none, none, added)
        if all(before[name].equals(after[name]) for name in table.key):
            removed, old, new, added = none, before, after, none
        else:
            places = texts.places_in(before, after, table.key)
            removed, old = before.filter(places.is_null()), before.filter(places.is_valid())
            new = after.take(places.drop_null())
            added = none if len(new) == len(after) else texts.not_in(after, before, table.key)
        is_edited = texts.any_differs(old, new, table.names)
        if not pc.all(is_edited).as_py():
            old, new = old.filter(is_edited), new.filter(is_edited)
        return cls(table, removed, old, new, added)

    @classmethod
    def nothing(cls, table: ServerTable) -> "TableChange":
        none = texts.no_rows(table.names)
        return cls(table, none, none, none, none)

    @property
    def before(self) -> pa.Table:
        return texts.stacked([self.removed, self.old])

    @property
    def after(self) -> pa.Table:
        return texts.stacked([self.new, self.added])

    @property
    def touched(self) -> pa.Table:
        """One version of each row that it removes, edits or adds."""
        return texts.stacked([self.removed, self.old, self.added])

    @property
    def is_empty(self) -> bool:
        return not (len(self.touched) or self.is_dropped)

    @property
    def events(self) -> set[Event]:
        kinds: dict[Event, pa.Table] = {
            "DELETE": self.removed,
            "UPDATE": self.old,
            "INSERT": self.added,
        }
        return {event for event, rows in kinds.items() if len(rows)}

    @cached_property
    def edits(self) -> dict[str, int]:
        """How many cells are edited, for each column that has any."""
        names = (name for name in self.table.names if not self.old[name].equals(self.new[name]))
        return {n: pc.sum(texts.differs(self.old[n], self.new[n])).as_py() for n in names}

    def inverse(self) -> "TableChange":
        return TableChange(self.table, self.added, self.new, self.old, self.removed)

    def then(self, later: "TableChange") -> "TableChange":
        """The net change of this one and a later one."""
        if self.is_empty or later.is_empty:
            return later if self.is_empty else self
        before = texts.stacked([self.before, later.before])
        after = texts.stacked([self.after, later.after])
        if key := self.table.key:
            before = texts.stacked([self.before, texts.not_in(later.before, self.after, key)])
            after = texts.stacked([texts.not_in(self.after, later.before, key), later.after])
        return TableChange.between(self.table, before, after)

    def opened(self, edited: Collection[str], added: Collection[str]) -> "TableChange":
        """With more open columns. A row with a new key counts as added, so it gets both kinds."""
        open_edited = self.open_edited | set(edited)
        open_added = self.open_added | open_edited | set(added)
        return replace(self, open_edited=open_edited, open_added=open_added)

    def ordered_like(self, other: "TableChange") -> "TableChange":
        """With its edited rows in the other's order, if they have the same keys.

        The two are then quick to compare.
        """
        key = self.table.key
        if not key or key != other.table.key or len(self.old) != len(other.old):
            return self
        if all(self.old[name].equals(other.old[name]) for name in key):
            return self
        places = texts.places_in(other.old, self.old, key)
        if pc.count_distinct(places).as_py() < len(self.old):
            return self
        return replace(self, old=self.old.take(places), new=self.new.take(places))

    def in_clash_free_order(self) -> "TableChange | None":
        """A row takes a unique value after the row that has it. None if rows form a ring."""
        waits_for: dict[int, set[int]] = {row: set() for row in range(len(self.old))}
        for names in self.table.uniques.values():
            if not self.edits.keys().isdisjoint(names):
                holders = texts.places_in(self.new, self.old, names).to_pylist()
                has_null = texts.any_null(self.new, names).to_pylist()
                for row, holder in enumerate(holders):
                    if holder not in (None, row) and not has_null[row]:
                        waits_for[row].add(holder)
        try:
            order = pa.array(TopologicalSorter(waits_for).static_order(), pa.int64())
        except CycleError:
            return None
        return replace(self, old=self.old.take(order), new=self.new.take(order))

    def matches(self, real: "TableChange") -> bool:
        """Whether a real change equals this one, ignoring the open columns.

        In edited rows, the columns that neither change edits are ignored too.
        """
        if not self.is_of_same_rows(real):
            return False
        key, names = self.table.key, self.table.names
        settled = [name for name in self.edits | real.edits if name not in self.open_edited]
        return texts.are_same(self.new, real.new, [*key, *settled]) and texts.are_same(
            self.added, real.added, [name for name in names if name not in self.open_added]
        )

    def is_of_same_rows(self, other: "TableChange") -> bool:
        """Whether the two remove and overwrite the same values, and add as many rows."""
        return (
            self.table.names == other.table.names
            and (self.is_dropped, len(self.added)) == (other.is_dropped, len(other.added))
            and texts.are_same(self.removed, other.removed, self.table.names)
            and texts.are_same(self.old, other.old, [*self.table.key, *(self.edits | other.edits)])
        )

    def unlike(self, other: "TableChange") -> tuple[set[str], set[str]]:
        """For a change of the same rows, the columns with other new values: edited, and added."""
        names, key = self.table.names, self.table.key
        edited = self.edits | other.edits
        return (
            {name for name in edited if not texts.are_same(self.new, other.new, [*key, name])},
            {name for name in names if not texts.are_same(self.added, other.added, [name])},
        )
