"""What previews, the check at the commit and undo need of a server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from nbgate.tools.formatting import size_of
from nbgate.tools.sql.engines.server import ServerEngine, TextBatches
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import (
    ForeignKey,
    RowsUnknown,
    ServerColumn,
    ServerTable,
    TooManyRows,
)
from nbgate.tools.sql.rows.table_change import TableChange

MAX_ROWS = 1_000_000
MAX_BYTES = 256 * 2**20
"""Of the changed rows of one table, as text."""

INTEGERS = re.compile(r"int[248]?|(tiny|small|medium|big)int")
_SPARSEST_RANGE = 3
"""Many integer keys are looked up as a range, if that has at most this many numbers for each."""
_MANY_KEYS = 1_000


class RowDatabase(ABC):
    """Reads a server's catalogue, and its rows as exact text, inside one transaction."""

    dialect: ClassVar[str]

    def __init__(self, engine: ServerEngine) -> None:
        self.engine = engine
        self.locks = False
        """Whether the rows that are read are locked against other writers."""
        self._tables: dict[tuple[str, str], ServerTable | None] = {}

    def table(self, namespace: str, name: str) -> ServerTable | None:
        if (namespace, name) not in self._tables:
            self._tables[namespace, name] = self._describe(namespace, name)
        return self._tables[namespace, name]

    def readable(self, namespace: str, name: str) -> ServerTable:
        table = self.table(namespace, name)
        if table is None or table.unreadable:
            why = table.unreadable if table else "this login cannot see it"
            raise RowsUnknown(f"{name} cannot be read, since {why}")
        return table

    def whole(self, table: ServerTable) -> ServerTable:
        """The table under which its changes are shown and recorded: for a partition, its root."""
        root = self.table(*table.root) if table.root else None
        return root if root and not root.unreadable and {*root.names} == {*table.names} else table

    def descendants_of(self, table: ServerTable) -> list[tuple[str, str]]:
        """The tables that inherit from it, at any depth. Partitions are not among them."""
        return []

    def fetch(
        self, cells: Sequence[str], tail: str, head: str = "", *, limit: int | None = None
    ) -> list[pa.ChunkedArray]:
        """The columns of `head SELECT cells tail`. Each cell is from `as_text`, or NULL."""
        most = MAX_ROWS + 1 if limit is None else min(limit, MAX_ROWS + 1)
        kept, rows, size = [], 0, 0
        with closing(self._select(head, cells, f"{tail} LIMIT {most}")) as batches:
            for batch in batches:
                kept.append(batch)
                rows, size = rows + len(batch[0]), size + sum(each.nbytes for each in batch)
                if size > MAX_BYTES:
                    raise TooManyRows(f"they take over {size_of(MAX_BYTES)}")
        if rows > MAX_ROWS:
            raise TooManyRows(f"there are over {MAX_ROWS:,} of them")
        return [pa.chunked_array([b[n] for b in kept], pa.string()) for n in range(len(cells))]

    def cells(self, table: ServerTable, alias: str = "") -> list[str]:
        lead = f"{alias}." if alias else ""
        return [self.as_text(lead + self.quote(each.name), each) for each in table.columns]

    def rows(self, table: ServerTable, where: str = "TRUE") -> pa.Table:
        tail = f"FROM {self.source(table)} WHERE {where}"
        return pa.table(self.fetch(self.cells(table), tail), table.names)

    def rows_with(self, table: ServerTable, names: Sequence[str], values: pa.Table) -> pa.Table:
        """The rows that have, in these columns, one of the rows of `values`."""
        values = values.rename_columns(list(names)).drop_null()
        if span := self.range_of(table, values):
            found = self.rows(table, span)
            if found.select(names).equals(values):
                return found
            return found.filter(texts.places_in(found, values, names).is_valid())
        conditions = self.matching(table, texts.distinct(values, names)) if len(values) else ()
        parts = [self.rows(table, where) for where in conditions]
        return texts.stacked([texts.no_rows(table.names), *parts])

    def range_of(self, table: ServerTable, values: pa.Table) -> str | None:
        """A condition for little more than these rows, if they are many and close together."""
        name, *others = values.column_names
        is_key = table.key == (name,) and INTEGERS.fullmatch(table.column(name).kind)
        if is_key and not others and len(values) >= _MANY_KEYS:
            with suppress(pa.ArrowInvalid):
                low, high = pc.min_max(values[name].cast(pa.int64())).as_py().values()
                if high - low < min(_SPARSEST_RANGE * len(values), MAX_ROWS):
                    return f"{self.quote(name)} BETWEEN {low} AND {high}"
        return None

    def reach(self, table: ServerTable, *, every_key: bool = False) -> list[tuple[str, str]]:
        """The table and all that a cascade can reach from it, or with `every_key` any reference."""
        found = [(table.namespace, table.name)]
        for parent in found:
            for key in self.references_to(parent):
                if (every_key or key.cascades) and key.child not in found:
                    found.append(key.child)
        return found

    def name_of(self, table: ServerTable) -> str:
        return f"{self.quote(table.namespace)}.{self.quote(table.name)}"

    def source(self, table: ServerTable) -> str:
        """What follows FROM, for just this table's rows."""
        return self.name_of(table)

    @abstractmethod
    def find(self, named: exp.Table) -> ServerTable | None:
        """The table that a statement means by this name."""

    @abstractmethod
    def tables_in(self, namespace: exp.Identifier) -> list[tuple[str, str]]: ...

    @abstractmethod
    def references_to(self, parent: tuple[str, str]) -> list[ForeignKey]: ...

    @abstractmethod
    def column_name(self, table: ServerTable, name: exp.Identifier) -> str:
        """As the catalogue spells it."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def cast(self, value: str, column: ServerColumn) -> str:
        """An expression for what the column would hold, if it were given `value`."""

    @abstractmethod
    def as_text(self, value: str, column: ServerColumn) -> str:
        """A cell for `fetch`, which gives a text from which the value can be restored exactly."""

    @abstractmethod
    def matching(self, table: ServerTable, values: pa.Table) -> Iterator[str]:
        """Conditions that together select the rows with these values, by their columns' names."""

    @abstractmethod
    def attempt(self) -> AbstractContextManager[None]:
        """If the block raises, what it did is undone and the transaction can go on."""

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """The session's settings that affect how values are printed."""

    @abstractmethod
    def prepare_restore(self, settings: dict[str, str]) -> None: ...

    @abstractmethod
    def write(self, changes: Sequence[TableChange], *, in_order: bool = False) -> None:
        """Make these changes, in any order of foreign keys. `in_order` keeps the edits' order."""

    @abstractmethod
    def orphans(self, changes: Sequence[TableChange]) -> Iterator[tuple[ServerTable, pa.Table]]:
        """After `write`, any rows that now refer to a row that is not there."""

    @abstractmethod
    def transaction_id(self) -> str:
        """Empty if the server cannot later say what became of the transaction."""

    @abstractmethod
    def has_committed(self, transaction_id: str) -> bool | None: ...

    @abstractmethod
    def _describe(self, namespace: str, name: str) -> ServerTable | None: ...

    @abstractmethod
    def _select(self, head: str, cells: Sequence[str], tail: str) -> TextBatches: ...
