"""The rows that an INSERT, an upsert or a REPLACE would add, edit and remove."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable
from nbgate.tools.sql.rows.forecast.pending import PendingRows
from nbgate.tools.sql.rows.forecast.selection import Selector, Values
from nbgate.tools.sql.rows.table_change import UNDECIDED

_GIVEN = "nbgate_given"


class InsertForecast:
    """Reads the rows that the statement gives as a relation, and joins that to the table."""

    def __init__(self, selector: Selector, pending: PendingRows, tree: exp.Insert) -> None:
        self._selector, self._pending, self._tree = selector, pending, tree
        self._database = selector.database
        self._named = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
        self._target = selector.target(self._named)
        self._table = self._target.table
        self._undecided: set[str] = set()
        self._values = self._given()

    def run(self, *, replaces: bool) -> int | None:
        """Returns the number of rows, unless some of them could clash with others."""
        table, conflict = self._table, self._tree.args.get("conflict")
        may_clash = bool(conflict or replaces or self._tree.args.get("ignore"))
        uniques = self._arbiters(conflict) if may_clash else []
        clashes = [self._clash(names) for names in uniques]
        source = f"{self._database.source(table)} AS {self._target.alias}"
        is_new = [f"NOT EXISTS (SELECT 1 FROM {source} WHERE {clash})" for clash in clashes]
        where = " AND ".join(["TRUE", *([] if replaces else is_new)])
        rows = self._selector.proposed(table, self._values, f"FROM {_GIVEN} WHERE {where}")
        edits = conflict.expressions if conflict else []
        for names in uniques:
            rows = _without_repeats(rows, names, may_repeat=not (edits or replaces))
        joined = f"FROM {_GIVEN} JOIN {source} ON {' OR '.join(clashes)}"
        if clashes and replaces:
            old, _ = self._selector.changed(self._target, {}, joined)
            self._pending.delete(table, texts.distinct(old, table.key or table.names))
        elif clashes and conflict and edits:
            self._update(conflict, joined)
        add_rows(self._pending, table, rows, self._undecided)
        return None if may_clash else len(rows)

    def _update(self, conflict: exp.Expr, joined: str) -> None:
        selector, table = self._selector, self._table
        values = selector.assigned(table, map(self._reading_given, conflict.expressions))
        if where := conflict.args.get("where"):
            joined += f" {selector.deterministic(self._reading_given(where))}"
        old, new = selector.changed(self._target, values, joined)
        if len(texts.distinct(old, table.key or table.names)) < len(old):
            raise RowsUnknown("it writes the same row more than once")
        self._pending.update(table, old, new, undecided_in(table, values))

    def _reading_given(self, node: exp.Expr) -> exp.Expr:
        """With `excluded.a`, `VALUES(a)` and MySQL's `alias.a` as columns of the given rows."""
        body = self._tree.args.get("expression")
        given = (isinstance(body, exp.Values) and body.alias.lower()) or "excluded"

        def replaced(part: exp.Expr) -> exp.Expr:
            if isinstance(part, exp.Column) and part.table.lower() == given:
                name = part.this
            elif isinstance(part, exp.Anonymous) and part.name.upper() == "VALUES":
                name = part.expressions[0].find(exp.Identifier)
            else:
                return part
            column = self._database.column_name(self._table, name)
            value = None if column in self._undecided else self._values.get(column)
            return exp.var(value) if value else exp.Rand()  # Any volatile function will do.

        return node.transform(replaced)

    def _arbiters(self, conflict: exp.Expr | None) -> list[Sequence[str]]:
        """The sets of columns in which a given row can clash with one of the table."""
        table, name_of = self._table, self._database.column_name
        found: list[Sequence[str]] = list(table.uniques.values())
        if conflict and (keys := conflict.args.get("conflict_keys")):
            columns = [key.this if isinstance(key, exp.Ordered) else key for key in keys]
            if not all(isinstance(column, exp.Column) for column in columns):
                raise RowsUnknown("its conflicts are found by an expression")
            found = [[name_of(table, column.this) for column in columns]]
        elif conflict and (constraint := conflict.args.get("constraint")):
            if (names := table.uniques.get(name_of(table, constraint))) is None:
                raise RowsUnknown(f"{constraint.name} is no plain unique constraint")
            found = [names]
        return [names for names in found if all(map(self._values.get, names))]

    def _clash(self, names: Sequence[str]) -> str:
        quote, alias = self._database.quote, self._target.alias
        return f"({' AND '.join(f'{alias}.{quote(n)} = {self._values[n]}' for n in names)})"

    def _given(self) -> Values:
        """Define the relation of the given rows. Returns each column's value in terms of that."""
        table, tree, body = self._table, self._tree, self._tree.args.get("expression")
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        alias = self._named.args.get("alias")
        listed = listed or (alias.args.get("columns") if alias else None) or []
        names = [self._database.column_name(table, each.find(exp.Identifier)) for each in listed]
        if isinstance(body, exp.Values) and body.expressions[0].expressions:
            names = names or list(table.positions[: len(body.expressions[0].expressions)])
            query = self._literal_rows(body, names)
        elif isinstance(body, exp.Query) and isinstance(body := body.unnest().copy(), exp.Query):
            width = None if body.is_star else len(body.selects)
            names = names or list(table.positions[:width])
            query = self._queried_rows(body, names)
        elif tree.args.get("default"):
            query = "SELECT 1"
        else:
            raise RowsUnknown("nbgate does not know this form of INSERT")
        places = ", ".join(f"nbgate_{n}" for n in range(len(names) or 1))
        self._selector.define(f"{_GIVEN} ({places}) AS ({query})")
        values = defaults_of(self._selector, table)
        for place, name in enumerate(names):
            if name in values:
                values[name] = self._database.cast(f"{_GIVEN}.nbgate_{place}", table.column(name))
        self._undecided |= {name for name, value in values.items() if value is None}
        return values

    def _literal_rows(self, body: exp.Values, names: Sequence[str]) -> str:
        def cell(name: str, node: exp.Expr) -> str:
            is_stored = name in self._table.names
            value = self._selector.value(self._table, name, node) if is_stored else "NULL"
            if value is None:
                self._undecided.add(name)
            return value or "NULL"

        rows = [", ".join(map(cell, names, row.expressions)) for row in body.expressions]
        is_mysql = self._database.dialect == "mysql"
        row = "ROW" if is_mysql and not getattr(self._database.engine, "is_mariadb", False) else ""
        return f"VALUES {', '.join(f'{row}({each})' for each in rows)}"

    def _queried_rows(self, body: exp.Query, names: Sequence[str]) -> str:
        if isinstance(body, exp.Select):
            for place, part in enumerate(list(body.selects)):
                # After a star, a column's place can be told only from the end.
                is_late = any(each.is_star for each in body.selects[:place])
                at = place - len(body.selects) if is_late else place
                if self._selector.is_volatile(part) and -len(names) <= at < len(names):
                    self._undecided.add(names[at])
                    part.replace(exp.alias_(exp.null(), part.alias or f"nbgate_{place}"))
        return self._selector.deterministic(body)


def defaults_of(selector: Selector, table: ServerTable) -> Values:
    cast = selector.database.cast
    return {each.name: each.default and cast(each.default, each) for each in table.columns}


def undecided_in(table: ServerTable, values: Values) -> set[str]:
    """The columns that an update with these values leaves to the server."""
    stamped = {each.name for each in table.columns if each.is_stamped and each.name not in values}
    return stamped | {name for name, value in values.items() if value is None}


def add_rows(
    pending: PendingRows, table: ServerTable, rows: pa.Table, undecided: Collection[str]
) -> None:
    """A serial column is undecided too where it is given NULL."""
    serials = [each.name for each in table.columns if each.is_serial and rows[each.name].null_count]
    names = {*undecided, *serials}.intersection(table.names)
    for name in names:
        rows = texts.with_column(rows, name, pc.fill_null(rows[name], UNDECIDED))
    pending.insert(table, rows, names)


def _without_repeats(rows: pa.Table, names: Sequence[str], *, may_repeat: bool) -> pa.Table:
    """Of the given rows that clash with each other, only the first goes in. NULL never clashes."""
    has_null = texts.any_null(rows, names)
    whole = rows.filter(pc.invert(has_null))
    firsts = texts.distinct(whole, names)
    if len(firsts) < len(whole) and not may_repeat:
        raise RowsUnknown("it writes the same row more than once")
    return rows if len(firsts) == len(whole) else texts.stacked([firsts, rows.filter(has_null)])
