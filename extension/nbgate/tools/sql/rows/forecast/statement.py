"""The rows that one statement would change."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from nbgate.core.action import SqlClass
from nbgate.tools.sql.language.statements import WRITES, Statement
from nbgate.tools.sql.language.syntax import Unparsable, parse
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.forecast import inserts
from nbgate.tools.sql.rows.forecast.pending import PendingRows
from nbgate.tools.sql.rows.forecast.selection import Selector, Values, WriteTarget

_NO_ROWS = {"COMMENT", "GRANT", "REVOKE", "RENAME", "VACUUM", "REINDEX", "CHECKPOINT", "LOCK"}
_REWRITES = {
    *("DROP", "TYPE", "MODIFY", "CHANGE", "CONVERT", "TRUNCATE", "DETACH", "EXCHANGE", "DISCARD"),
    *("IGNORE", "ENGINE", "IMPORT"),
}
"""An ALTER with any of these words can lose values."""
_HOLD_NO_ROWS = ("VIEW", "INDEX", "FUNCTION", "PROCEDURE", "TRIGGER", "TYPE", "SEQUENCE")


def tree_of(statement: Statement, dialect: str) -> exp.Expr | None:
    """sqlglot does not parse REPLACE, which has the form of an INSERT."""
    if statement.piece.verb == "REPLACE":
        try:
            return parse(f"INSERT{statement.text[7:]}", dialect, statement.piece.spare_nodes)
        except Unparsable:
            return None
    return statement.tree


def written_tables(tree: exp.Expr | None) -> list[exp.Table]:
    """Every table that the statement may write by name, and in a join a few more."""
    found = []
    for write in tree.find_all(*WRITES, exp.TruncateTable, exp.Drop) if tree else ():
        parts = [write.this, *(write.args.get("using") or [] if _is_mysql_join(write) else [])]
        if isinstance(write, exp.TruncateTable | exp.Drop):
            parts = [write]
        found += [t for part in parts if part for t in part.find_all(exp.Table) if t.name]
    return found


def _is_mysql_join(write: exp.Expr) -> bool:
    """Whether the table after DELETE FROM is only a name for one after USING."""
    using = write.args.get("using") if isinstance(write, exp.Delete) else None
    tables = (table for part in using or () for table in part.find_all(exp.Table))
    return any(table.alias_or_name == write.this.alias_or_name for table in tables)


def emptied_tables(database: RowDatabase, tree: exp.Expr | None) -> list[ServerTable]:
    """The tables that lose all their rows to a TRUNCATE or a DROP."""
    if isinstance(tree, exp.Drop) and tree.kind in ("SCHEMA", "DATABASE"):
        if database.dialect == "postgres" and tree.kind == "DATABASE":
            raise RowsUnknown("they are in another database")
        names = [table.parts[-1] for table in tree.find_all(exp.Table)]
        places = [p for n in names if isinstance(n, exp.Identifier) for p in database.tables_in(n)]
        tables = [database.readable(*place) for place in places]
        places += [place for table in tables for place in database.descendants_of(table)]
        return [database.readable(*place) for place in dict.fromkeys(places)]
    truncates = isinstance(tree, exp.TruncateTable)
    if tree is None or not (truncates or (isinstance(tree, exp.Drop) and tree.kind == "TABLE")):
        return []
    places = []
    cascades = truncates and str(tree.args.get("option")).upper() == "CASCADE"
    for named in tree.find_all(exp.Table):
        if (table := database.find(named)) is None:
            continue
        descendants = [] if named.args.get("only") else database.descendants_of(table)
        for each in (table, *(database.readable(*place) for place in descendants)):
            own = [(each.namespace, each.name)]
            places += database.reach(each, every_key=True) if cascades else own
    return [database.readable(*place) for place in dict.fromkeys(places)]


class StatementForecast:
    """The constructor reads the server, and raises `RowsUnknown` or the driver's own error."""

    def __init__(
        self,
        database: RowDatabase,
        statement: Statement,
        tables: Mapping[str, str],
        *,
        keys_only: bool = False,
    ) -> None:
        """`tables` has the subquery for each local table's marker.

        With `keys_only`, an UPDATE gets only the new values that decide which rows it reaches.
        """
        self._database, self.rows = database, PendingRows(database)
        self.count: int | None = None
        """How many rows the statement itself selects, if one number tells that."""
        tree = tree_of(statement, database.dialect)
        if not statement.certain:
            raise RowsUnknown(statement.note)
        if tree and any(cte.this.find(*WRITES) for cte in tree.find_all(exp.CTE)):
            raise RowsUnknown("it changes rows in a WITH clause")
        if not isinstance(tree, WRITES):
            self._other(statement, tree)
            return
        self._selector = Selector(database, tree, tables)
        if isinstance(tree, exp.Insert):
            insert = inserts.InsertForecast(self._selector, self.rows, tree)
            self.count = insert.run(replaces=statement.piece.verb == "REPLACE")
        elif isinstance(tree, exp.Merge):
            self._merge(tree)
        elif isinstance(tree, exp.Update):
            others = tree.args.get("from_")
            target = self._updated(tree)
            values = self._selector.assigned(target.table, tree.expressions)
            if keys_only:
                keys = database.references_to((target.table.namespace, target.table.name))
                deciding = {*target.table.key, *(n for key in keys for n in key.parent_columns)}
                values = {name: value for name, value in values.items() if name in deciding}
            self._select(tree, target, values, [tree.this, *([others.this] if others else [])])
        else:
            using = tree.args.get("using") or []
            sources = using if _is_mysql_join(tree) else [tree.this, *using]
            (named, *more) = tree.args.get("tables") or [tree.this]
            if more or (_is_mysql_join(tree) and tree.this.args.get("joins")):
                raise RowsUnknown("it deletes from several tables")
            self._select(tree, self._among(sources, named.alias_or_name), None, sources)

    def _other(self, statement: Statement, tree: exp.Expr | None) -> None:
        verb, words = statement.piece.verb, statement.piece.words
        if tree and (tables := emptied_tables(self._database, tree)):
            if tree.args.get("partition"):
                raise RowsUnknown("it empties a partition")
            for table in tables:
                rows = self._database.rows(table)
                self.count = len(rows) if self.count is None else self.count
                if verb == "DROP":
                    self.rows.drop(table, rows)
                else:
                    self.rows.of(table).take(rows, None)
                    self.rows.of(table).events.add("TRUNCATE")
            return
        if isinstance(tree, exp.Drop):
            is_harmless = tree.kind in ("TABLE", "SCHEMA", "DATABASE") or (
                tree.kind in _HOLD_NO_ROWS and "CASCADE" not in words
            )
        elif verb == "ALTER":
            is_harmless = _REWRITES.isdisjoint(words)
        elif verb == "CREATE":
            is_harmless = words[1:3] != ["OR", "REPLACE"] or words[3:4] != ["TABLE"]
        else:
            is_harmless = verb in _NO_ROWS or isinstance(tree, exp.Query | exp.TruncateTable)
            is_harmless |= verb == "ANALYZE" and self._database.dialect == "postgres"
        if not is_harmless:
            kind = "DDL" if statement.sql is SqlClass.DDL else "statement"
            raise RowsUnknown(f"nbgate cannot tell what this {kind} does to them")

    def _updated(self, tree: exp.Update) -> WriteTarget:
        """MySQL can update any table of a join."""
        if not tree.this.args.get("joins"):
            return self._selector.target(tree.this)
        names = {each.this.table for each in tree.expressions if isinstance(each.this, exp.Column)}
        if len(names - {""}) > 1:
            raise RowsUnknown("it updates several tables")
        return self._among([tree.this], max(names, default="") or tree.this.alias_or_name)

    def _among(self, sources: Sequence[exp.Expr], name: str) -> WriteTarget:
        tables = (table for source in sources for table in source.find_all(exp.Table))
        return self._selector.target(next((t for t in tables if t.alias_or_name == name), None))

    def _select(
        self,
        tree: exp.Expr,
        target: WriteTarget,
        values: Values | None,
        sources: Sequence[exp.Expr],
    ) -> None:
        """An UPDATE, or with no `values` a DELETE."""
        deterministic, limit = self._selector.deterministic, tree.args.get("limit")
        where, order = tree.args.get("where"), tree.args.get("order")
        clauses = [f"WHERE ({deterministic(where.this) if where else 'TRUE'})"]
        clauses += [deterministic(order)] if order else []
        if limit and not limit.expression.is_int:
            raise RowsUnknown("its LIMIT is no plain number")
        tail = " ".join([f"FROM {', '.join(map(deterministic, sources))}", *clauses])
        most = int(limit.expression.name) if limit else None
        self.count = 0
        for table, old, new in self._selector.changed_by_table(target, values or {}, tail, most):
            if len(sources) > 1 or sources[0].args.get("joins"):
                old, new = _once_each(table, old, new)
            self.count += len(old)
            self._note(table, old, new, values)

    def _note(
        self, table: ServerTable, old: pa.Table, new: pa.Table, values: Values | None
    ) -> None:
        if values is None:
            self.rows.delete(table, old)
        else:
            self.rows.update(table, old, new, inserts.undecided_in(table, values))

    def _merge(self, tree: exp.Merge) -> None:
        selector = self._selector
        target = selector.target(tree.this)
        own, other, on = (
            selector.deterministic(tree.args[name]) for name in ("this", "using", "on")
        )
        # By whether a clause is for matched rows, and whether for those that the source lacks.
        tails = {
            (True, False): f"FROM {own}, {other} WHERE ({on})",
            (False, True): f"FROM {own} WHERE NOT EXISTS (SELECT 1 FROM {other} WHERE {on})",
            (False, False): f"FROM {other} WHERE NOT EXISTS (SELECT 1 FROM {own} WHERE {on})",
        }
        self.rows.of(target.table)
        for when in tree.args["whens"].expressions:
            kind = bool(when.args.get("matched")), bool(when.args.get("source"))
            condition, then = when.args.get("condition"), when.args["then"]
            test = selector.deterministic(condition) if condition else "TRUE"
            tail = f"{tails[kind]} AND ({test})"
            tails[kind] += f" AND ({test}) IS NOT TRUE"
            if isinstance(then, exp.Insert):
                self._merge_insert(target.table, then, tail)
            elif isinstance(then, exp.Update) or then.name.upper() == "DELETE":
                is_update = isinstance(then, exp.Update)
                values = selector.assigned(target.table, then.expressions) if is_update else None
                for table, old, new in selector.changed_by_table(target, values or {}, tail):
                    self._note(table, old, new, values)

    def _merge_insert(self, table: ServerTable, insert: exp.Insert, tail: str) -> None:
        selector, name_of = self._selector, self._database.column_name
        listed = insert.this.find_all(exp.Column, bfs=False) if insert.this else ()
        names = [name_of(table, column.this) for column in listed] or table.positions
        given = insert.expression
        nodes = given.expressions if isinstance(given, exp.Tuple) else [given] if given else []
        values = inserts.defaults_of(selector, table)
        for name, node in zip(names, nodes, strict=False):
            values[name] = selector.value(table, name, node)
        undecided = [name for name, value in values.items() if value is None]
        inserts.add_rows(self.rows, table, selector.proposed(table, values, tail), undecided)


def _once_each(table: ServerTable, old: pa.Table, new: pa.Table) -> tuple[pa.Table, pa.Table]:
    """A row that several joined rows match is written once. An outer join may match none."""
    if not table.key:
        raise RowsUnknown("a join can repeat them, and there is no key to tell")
    firsts = texts.distinct(old.filter(pc.invert(texts.any_null(old, table.key))), table.key)
    if len(firsts) == len(old):
        return old, new
    return firsts, new.take(texts.places_in(firsts, old, table.key))
