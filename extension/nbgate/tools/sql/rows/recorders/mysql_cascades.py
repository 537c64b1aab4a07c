"""Detect a cascade into a table that the login cannot see, whose foreign key the catalogue hides.

MySQL counts a cascade's rows among those that it has written. MariaDB does not. But to plan a
write, it opens every table that a cascade or a trigger could reach, and it does count those.
"""

from collections.abc import Iterator

from sqlalchemy.exc import DBAPIError

from nbgate.tools.sql.rows.catalog import NO_CASCADE, Event, ServerTable
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.recorders.mysql_triggers import tables_used
from nbgate.tools.sql.rows.table_change import TableChange

OTHER_TABLES = "Other tables"
HIDDEN_CASCADE = "a cascade or a trigger may reach a table that this login cannot see"
SESSION_ROWS = ("Handler_delete", "Handler_update")
"""The rows that this session's statements and triggers have deleted and updated."""

_SERVER_ROWS = ("Innodb_rows_deleted", "Innodb_rows_updated")
_OPEN_COUNTERS = ("Table_open_cache_hits", "Table_open_cache_misses")


def can_cascade(database: MysqlRows, change: TableChange) -> bool:
    """A foreign key refers to indexed columns. A row with a new key counts as removed."""
    if len(change.removed) or not change.edits:
        return bool(len(change.removed))
    unedited = set(change.table.names).difference(change.edits)
    return not unedited.issuperset(database.indexed_columns(change.table))


def rows_overwritten(database: MysqlRows) -> int:
    """MySQL's running count of deleted and updated rows, with those of cascades.

    Where InnoDB runs the cascades, as before 9.6, it includes the rows of other sessions.
    """
    if database.engine.is_mariadb:
        return 0
    names = _SERVER_ROWS if database.has_native_cascades else SESSION_ROWS
    return sum(database.counters(names).values())


def plans_hidden_table(database: MysqlRows, change: TableChange, event: Event) -> bool:
    """Whether MariaDB would open an unknown table for this change, as a DELETE or an UPDATE."""
    table = change.table
    statement = f"DELETE FROM {database.name_of(table)}"
    if event == "UPDATE":
        column = database.quote(next(iter(change.edits), (*table.key, *table.names)[0]))
        statement = f"UPDATE {database.name_of(table)} SET {column} = NULL"
    known = sum(1 for _ in _known_openings(database, table, event))
    try:
        # The first plan after a change of schema also opens the server's own statistics.
        return all(_tables_opened(database, statement) > known for _ in range(2))
    except DBAPIError:  # The login may lack the right, as for a table that only a trigger writes.
        return True


def _known_openings(database: MysqlRows, table: ServerTable, event: Event) -> Iterator[object]:
    """One item for each table that the plan is sure to open.

    Those are the table, each table that a cascade reaches, and each table in each trigger.
    """
    yield table
    children, triggers = set(), set()
    writes: list[tuple[ServerTable, Event | None]] = [(table, event)]
    for written, kind in writes:
        for trigger in written.triggers:
            if kind in trigger.events and (written.label, trigger.name) not in triggers:
                triggers.add((written.label, trigger.name))
                used = tables_used(database, written, trigger)
                yield from {each.label for each, _ in used}
                writes += used
        if kind not in ("DELETE", "UPDATE"):
            continue
        for key in database.references_to((written.namespace, written.name)):
            action = key.on_delete if kind == "DELETE" else key.on_update
            if action not in NO_CASCADE and key.child not in children:
                children.add(key.child)
                yield key.child
                writes += [(child, kind)] if (child := database.table(*key.child)) else []


def _tables_opened(database: MysqlRows, statement: str) -> int:
    earlier = sum(database.counters(_OPEN_COUNTERS).values())
    database.engine.query(f"EXPLAIN {statement} WHERE FALSE")
    return sum(database.counters(_OPEN_COUNTERS).values()) - earlier
