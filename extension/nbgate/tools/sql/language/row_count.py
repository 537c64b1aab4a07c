"""Turn a write into a query that counts the rows that it would touch."""

from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError

from nbgate.tools.sql.language.statements import Statement, classify
from nbgate.tools.sql.language.syntax import as_read, piece


@dataclass(frozen=True)
class Count:
    """How to count the rows that a write would touch, and how to word that."""

    effect: str
    """Such as `delete`, to stand before the number."""
    place: str
    """Such as `from orders`, to stand after it."""
    how: str | int
    """A read that gives the number, or the number itself."""


def count_of(statement: Statement, dialect: str) -> Count | None:
    tree = statement.tree
    if tree is None or statement.reads or not statement.certain:
        return None
    found = None if tree.args.get("limit") or _is_join(tree, dialect) else _rows(tree.copy())
    if found is None:
        return None
    effect, word, target, rows = found
    place = f"{word} {exp.table_name(target) if isinstance(target, exp.Table) else target.name}"
    if isinstance(rows, int):
        return Count(effect, place, rows)
    if ctes := tree.args.get("with_"):
        rows.set("with_", ctes.copy())
    try:
        text = as_read(rows, dialect)
    except SqlglotError:
        return None
    is_read = classify(piece(text, dialect), dialect).reads
    return Count(effect, place, text) if is_read else None


def _is_join(tree: exp.Expr, dialect: str) -> bool:
    """MySQL can write any table of a join, or several, so one number and one name would mislead."""
    if dialect != "mysql" or not isinstance(tree, exp.Delete | exp.Update):
        return False
    return bool(tree.this.args.get("joins") or tree.args.get("using"))


def _rows(tree: exp.Expr) -> tuple[str, str, exp.Expr, exp.Select | int] | None:
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    body = tree.args.get("expression")
    if isinstance(tree, exp.Delete) and isinstance(target, exp.Table):
        return "delete", "from", target, _matching(tree, tree.args.get("using") or [])
    if isinstance(tree, exp.Update) and isinstance(target, exp.Table):
        others = tree.args.get("from_")
        return "update", "of", target, _matching(tree, [others.this] if others else [])
    if isinstance(tree, exp.Insert) and isinstance(body, exp.Values | exp.Query):
        clashes = tree.args.get("conflict") or tree.args.get("alternative")
        rows = len(body.expressions) if isinstance(body, exp.Values) else _all(body)
        return "insert or change up to" if clashes else "insert", "in", target, rows
    if isinstance(tree, exp.Create) and tree.kind == "TABLE" and isinstance(body, exp.Query):
        return "put", "in", target, _all(body)
    if isinstance(tree, exp.Copy) and not tree.args.get("kind") and tree.args.get("files"):
        return "write", "to", tree.args["files"][0], _all(target)
    emptied = isinstance(tree, exp.TruncateTable) or (
        isinstance(tree, exp.Drop) and tree.kind == "TABLE"
    )
    if emptied and len(tables := list(tree.find_all(exp.Table))) == 1:
        return "delete", "from", tables[0], _all(tables[0])
    return None


def _all(source: exp.Expr) -> exp.Select:
    if isinstance(source, exp.Query):
        source = source.unnest().subquery("counted")  # type: ignore[attr-defined]
    return exp.select(exp.Count(this=exp.Star())).from_(source.copy())


def _matching(tree: exp.Expr, others: list[exp.Expr]) -> exp.Select:
    """A row that several joined rows match is still touched once."""
    where = tree.args.get("where")
    if not others:
        return _all(tree.this).where(where.this if where else None)
    joined = exp.select("1").from_(others[0]).where(where.this if where else None)
    for other in others[1:]:
        joined.append("joins", exp.Join(this=other))
    return _all(tree.this).where(exp.Exists(this=joined))
