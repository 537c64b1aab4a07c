"""Read the rows that a statement selects, beside the values that it would give them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from nbgate.tables.quoting import literal
from nbgate.tools.sql.language.syntax import as_read
from nbgate.tools.sql.language.uploads import expanded
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.table_change import UNDECIDED

Values = dict[str, str | None]
"""SQL for the new value of each column. None if that is only decided as the row is written."""

_CHANCE = r"rand(om\w*)?\(|\w*uuid\w*\(|gen_(random|salt)\w*\(|nextval\(|setval\(|next value for"
_CLOCK = (
    r"(now|sysdate|timeofday|curtime|\w+_timestamp|utc_time)\(\d?\)|current_time|localtime"
    r"|(txid_current|pg_current_xact_id|last_insert_id|lastval|currval)\("
)
_RANDOM = re.compile(rf"\b({_CHANCE})|tablesample", re.IGNORECASE)
_VOLATILE = re.compile(rf"\b({_CHANCE}|{_CLOCK})", re.IGNORECASE)
_OWN = "nbgate_own"
_STRING = re.compile(r"'[^']*'")


@dataclass(frozen=True)
class WriteTarget:
    """The table that a statement writes, and what the statement calls it."""

    table: ServerTable
    alias: str
    with_descendants: bool = False
    """Whether the statement also writes the tables that inherit from it, if there are any."""


class Selector:
    """Builds and runs the queries for one statement."""

    def __init__(self, database: RowDatabase, tree: exp.Expr, tables: Mapping[str, str]) -> None:
        """`tables` has the subquery for each local table's marker."""
        self.database, self._tables = database, tables
        ctes = tree.args.get("with_")
        self._lead = "WITH RECURSIVE" if ctes and ctes.args.get("recursive") else "WITH"
        self._ctes = [self.deterministic(each) for each in ctes.expressions] if ctes else []

    def sql(self, node: exp.Expr) -> str:
        try:
            return as_read(node, self.database.dialect)
        except SqlglotError:
            raise RowsUnknown("a part of it cannot be turned into a read") from None

    def deterministic(self, node: exp.Expr) -> str:
        """As `sql`, for a part that decides which rows are written, so must not be random."""
        if _RANDOM.search(_STRING.sub("", text := self.sql(node))):
            raise RowsUnknown("it picks or numbers them anew on each run")
        return text

    def is_volatile(self, node: exp.Expr) -> bool:
        return bool(_VOLATILE.search(_STRING.sub("", self.sql(node))))

    def target(self, named: exp.Expr | None) -> WriteTarget:
        if not isinstance(named, exp.Table) or not isinstance(named.this, exp.Identifier):
            raise RowsUnknown("its target is no plain table")
        if (table := self.database.find(named)) is None:
            raise RowsUnknown(f"there is no table {named.name} yet")
        if table.unreadable:
            raise RowsUnknown(table.unreadable)
        alias = named.args.get("alias")
        called = self.sql(alias.this if alias and alias.this else named.this)
        return WriteTarget(table, called, with_descendants=not named.args.get("only"))

    def define(self, cte: str) -> None:
        self._ctes.append(cte)

    def value(self, table: ServerTable, name: str, node: exp.Expr) -> str | None:
        """SQL for what a column gets from this expression, as in `Values`."""
        column, text = table.column(name), self.sql(node)
        if text.upper() == "DEFAULT":
            return column.default and self.database.cast(column.default, column)
        return None if self.is_volatile(node) else self.database.cast(text, column)

    def assigned(self, table: ServerTable, assignments: Iterable[exp.Expr]) -> Values:
        values: Values = {}
        earlier: dict[str, exp.Expr] = {}
        for column, node in _pairs(assignments):
            name = self.database.column_name(table, column.this)
            if node is not None and self.database.dialect == "mysql":
                # There, an assignment sees the values that those before it gave.
                node = earlier[name.lower()] = _with_values(node, earlier, column.table)
            values[name] = None if node is None else self.value(table, name, node)
        return values

    def changed(
        self, target: WriteTarget, values: Values, tail: str, limit: int | None = None
    ) -> tuple[pa.Table, pa.Table]:
        """The target's rows in `SELECT ... tail`, and the same rows with these values."""
        cells = self.database.cells(target.table, target.alias)
        return self._changed(target.table, cells, values, tail, limit)

    def changed_by_table(
        self, target: WriteTarget, values: Values, tail: str, limit: int | None = None
    ) -> Iterator[tuple[ServerTable, pa.Table, pa.Table]]:
        """As `changed`, with each inheriting table apart. On PostgreSQL, `tail` ends in WHERE."""
        database, parent, alias = self.database, target.table, target.alias
        descendants = database.descendants_of(parent) if target.with_descendants else []
        if not descendants:
            yield parent, *self.changed(target, values, tail, limit)
            return
        for table in (parent, *(database.readable(*place) for place in descendants)):
            # The parent shows only its own columns of a descendant's row.
            row = f"FROM {database.source(table)} AS {_OWN} WHERE {_OWN}.ctid = {alias}.ctid"
            cells = [
                inherited if name in parent.names else f"(SELECT {own} {row})"
                for name, inherited, own in zip(
                    table.names,
                    database.cells(table, alias),
                    database.cells(table, _OWN),
                    strict=True,
                )
            ]
            within = f"{alias}.tableoid = {literal(database.name_of(table))}::regclass"
            old, new = self._changed(table, cells, values, f"{tail} AND {within}", limit)
            if len(old) or table is parent:
                yield table, old, new

    def _changed(
        self, table: ServerTable, cells: list[str], values: Values, tail: str, limit: int | None
    ) -> tuple[pa.Table, pa.Table]:
        columns = self._fetch([*cells, *self._cells(table, values).values()], tail, limit)
        old = new = pa.table(columns[: len(table.names)], table.names)
        fetched = iter(columns[len(table.names) :])
        for name, value in values.items():
            cell = texts.filled(UNDECIDED, len(old)) if value is None else next(fetched)
            new = texts.with_column(new, name, cell)
        return old, new

    def proposed(self, table: ServerTable, values: Values, tail: str) -> pa.Table:
        """New rows, one for each of `SELECT ... tail`. An undecided cell is NULL."""
        cells = self._cells(table, values)
        return pa.table(self._fetch([cells.get(n, "NULL") for n in table.names], tail), table.names)

    def _cells(self, table: ServerTable, values: Values) -> dict[str, str]:
        as_text = self.database.as_text
        return {name: as_text(sql, table.column(name)) for name, sql in values.items() if sql}

    def _fetch(self, cells: list[str], tail: str, limit: int | None = None) -> list[pa.Array]:
        head = f"{self._lead} {', '.join(self._ctes)}" if self._ctes else ""
        head, tail, *cells = (expanded(text, self._tables) for text in (head, tail, *cells))
        return self.database.fetch(cells, tail, head, limit=limit)


def _pairs(assignments: Iterable[exp.Expr]) -> Iterator[tuple[exp.Column, exp.Expr | None]]:
    """Each column that is set, and to what. None where that is no expression of its own."""
    for each in assignments:
        left, right = each.this, each.expression
        lefts = left.expressions if isinstance(left, exp.Tuple) else [left]
        rights = [right]
        if isinstance(left, exp.Tuple):
            rights = right.expressions if isinstance(right, exp.Tuple) else [None] * len(lefts)
        if len(lefts) != len(rights) or not all(isinstance(one, exp.Column) for one in lefts):
            raise RowsUnknown("it sets a part of a column")
        yield from zip(lefts, rights, strict=True)


def _with_values(node: exp.Expr, values: Mapping[str, exp.Expr], table: str) -> exp.Expr:
    def replaced(part: exp.Expr) -> exp.Expr:
        is_own = isinstance(part, exp.Column) and part.table in ("", table)
        if is_own and part.name.lower() in values and not part.find_ancestor(exp.Select):
            return exp.paren(values[part.name.lower()])
        return part

    return node.transform(replaced)
