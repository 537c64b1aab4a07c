"""Find out whether an undo would orphan rows of a table that the login cannot see.

Rows are restored with no foreign key checks. So the values that go away are first taken away on
trial, with the checks on, and that is rolled back. The server then refuses, or it cascades.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy.exc import IntegrityError

from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import Event, ForeignKey
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.recorders.mysql_cascades import (
    SESSION_ROWS,
    can_cascade,
    plans_hidden_table,
    rows_overwritten,
)
from nbgate.tools.sql.rows.table_change import TableChange

_Place = tuple[str, str]


def may_orphan_hidden_rows(database: MysqlRows, changes: Sequence[TableChange]) -> bool:
    """It can also be true where a visible table would have orphans."""
    if not any(can_cascade(database, each) for each in changes) or database.sees_every_table:
        return False
    by_place = {(each.table.namespace, each.table.name): each for each in changes}
    keys = [key for key in database.visible_keys if {key.child, key.parent} <= by_place.keys()]
    detaching, steps = [], list(_removals(by_place, keys))
    for place, change in by_place.items():
        # These columns go first and unchecked, so that no row of the undo holds back another.
        referring = {name for key in keys if key.child == place for name in key.columns}
        detaching.append(_edits_of(change, referring))
        edits = _edits_of(change, set(change.edits) - referring)
        steps += [edits] if can_cascade(database, edits) else []
    if not steps:
        return False
    try:
        overwritten = _on_trial(database, detaching, steps, checks=True)
    except IntegrityError:
        return True
    if database.engine.is_mariadb:
        kinds: dict[tuple[str, Event], TableChange] = {
            (step.table.label, event): step for step in steps for event in step.events
        }
        return any(plans_hidden_table(database, step, kind[1]) for kind, step in kinds.items())
    own = sum(len(step.before) for step in steps)
    # Triggers add to the count too, but they also do so with the checks off.
    return overwritten > own and overwritten > _on_trial(database, detaching, steps, checks=False)


def _on_trial(
    database: MysqlRows,
    detaching: Sequence[TableChange],
    steps: Sequence[TableChange],
    *,
    checks: bool,
) -> int:
    """How many rows MySQL deletes and updates for the steps. With no checks, a lower bound."""

    def counts() -> tuple[int, int]:
        return rows_overwritten(database), sum(database.counters(SESSION_ROWS).values())

    query = database.engine.query
    query("SAVEPOINT nbgate_trial")
    try:
        database.write(detaching)
        query(f"SET foreign_key_checks = {int(checks)}")
        earlier = counts()
        for step in steps:
            database.write([step])
        overwritten, own = (now - then for now, then in zip(counts(), earlier, strict=True))
        return overwritten if checks else min(overwritten, own)
    finally:
        query("SET foreign_key_checks = 0")
        query("ROLLBACK TO nbgate_trial")  # After a deadlock, this fails too.


def _removals(
    changes: dict[_Place, TableChange], keys: Sequence[ForeignKey]
) -> Iterator[TableChange]:
    """A row goes after those that refer to it. The rows of a cycle go last, in any order."""
    left = {place: change.removed for place, change in changes.items()}
    while any(map(len, left.values())):
        ready = dict(left)
        for key in keys:
            ready[key.parent] = _not_referred(ready[key.parent], left[key.child], key)
        for place, rows in (ready if any(map(len, ready.values())) else dict(left)).items():
            if len(rows):
                table = changes[place].table
                left[place] = texts.not_in(left[place], rows, table.key)
                yield replace(TableChange.nothing(table), removed=rows)


def _not_referred(parents: pa.Table, children: pa.Table, key: ForeignKey) -> pa.Table:
    names = list(key.parent_columns)
    if not ({*names} <= {*parents.column_names} and {*key.columns} <= {*children.column_names}):
        return parents  # Generated columns are not kept.
    values = children.select(key.columns).drop_null().rename_columns(names)
    return texts.not_in(parents, values, names)


def _edits_of(change: TableChange, names: set[str]) -> TableChange:
    """Just its edits of these columns, in an order in which unique values do not clash."""
    table, new = change.table, change.old
    for name in names.intersection(change.edits):
        new = texts.with_column(new, name, change.new[name])
    edits = TableChange.between(table, change.old, new)
    if ordered := edits.in_clash_free_order():
        return ordered
    # Rows that swap their values among themselves take none away.
    uniques = [each for each in table.uniques.values() if not edits.edits.keys().isdisjoint(each)]
    is_gone = reduce(pc.or_, (texts.places_in(edits.old, new, each).is_null() for each in uniques))
    return replace(edits, old=edits.old.filter(is_gone), new=edits.new.filter(is_gone))
