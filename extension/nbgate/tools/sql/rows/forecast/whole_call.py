"""The rows that all of a call's statements would change."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp

from nbgate.core.text import one_line
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable, TooManyRows
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.forecast.pending import PendingTable
from nbgate.tools.sql.rows.forecast.statement import StatementForecast, tree_of, written_tables

_MAX_WHY = 200


@dataclass(frozen=True)
class Forecast:
    """Each statement is worked out on the rows as they are now, and then all are added up."""

    effect: RowEffect
    known: tuple[int, ...] = ()
    """The places of the writes whose rows could be worked out."""
    counts: dict[int, int] = field(default_factory=dict)
    """How many rows a statement itself selects, by its place."""
    tables: tuple[ServerTable, ...] = ()
    """All that it may write."""


def forecast(
    database: RowDatabase,
    statements: Sequence[Statement],
    tables: Mapping[str, str],
    explain: Callable[[Exception], str],
    only: Collection[int] | None = None,
) -> Forecast:
    """`tables` has the subquery for each local table. `explain` raises if the call is stopped."""
    pending: dict[str, PendingTable] = {}
    unknown: dict[str, str] = {}
    counts: dict[int, int] = {}
    known, reached = [], []
    obstacle = ""
    for place, statement in enumerate(statements):
        if statement.reads or (only is not None and place not in only):
            continue
        try:
            with database.attempt():
                found = StatementForecast(database, statement, tables)
        except Exception as error:  # Each driver has exceptions of its own.
            why = one_line(explain(error).partition("\n")[0], _MAX_WHY)
            reach = reach_of(database, statement)
            labels = [table.label for table in reach] or [name_of(statements, place)]
            unknown = dict.fromkeys(labels, why) | unknown
            reached += reach
            obstacle = (
                "it changes too many rows to keep" if isinstance(error, TooManyRows) else obstacle
            )
            continue
        known.append(place)
        counts |= {} if found.count is None else {place: found.count}
        for label, each in found.rows.tables.items():
            if pending.setdefault(label, each) is not each:
                pending[label].include(each)
    triggers = {table.label: [each.name for each in table.triggers] for table in reached}
    for label, each in pending.items():
        fired = [t.name for t in each.table.triggers if each.events.intersection(t.events)]
        triggers.setdefault(label, fired)
    effect = RowEffect(
        {label: each.change() for label, each in pending.items()}, unknown, triggers, obstacle
    )
    return Forecast(effect, tuple(known), counts, (*reached, *(p.table for p in pending.values())))


def without_rows(statements: Sequence[Statement], dialect: str, why: str) -> Forecast:
    """For when the server could not be read at all."""
    unknown = {}
    for place, statement in enumerate(statements):
        names = [table.name for table in written_tables(tree_of(statement, dialect))]
        for label in [] if statement.reads else names[:1] or [name_of(statements, place)]:
            unknown[label] = one_line(why, _MAX_WHY)
    return Forecast(RowEffect(unknown=unknown))


def reach_of(database: RowDatabase, statement: Statement) -> list[ServerTable]:
    """The tables that it names as targets, and those that a cascade could reach from them."""
    tree, places = tree_of(statement, database.dialect), []
    only_adds = isinstance(tree, exp.Insert) and statement.piece.verb == "INSERT"
    only_adds = only_adds and not (tree and (tree.args.get("conflict") or tree.args.get("with_")))
    for table in filter(None, map(database.find, written_tables(tree))):
        places.append((table.namespace, table.name))
        with suppress(RowsUnknown):
            every_key = isinstance(tree, exp.TruncateTable)
            places += [] if only_adds else database.reach(table, every_key=every_key)
    found = map(database.whole, filter(None, (database.table(*place) for place in places)))
    return list({table.label: table for table in found}.values())


def name_of(statements: Sequence[Statement], place: int) -> str:
    verb = statements[place].piece.verb
    return f"Statement {place + 1} ({verb})" if statements[1:] else f"This {verb}"
