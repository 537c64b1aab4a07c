"""Detect a cascade into a table that the login cannot see.

The catalogue hides such a foreign key, and no session counter includes a cascade's rows. But to
plan a write, MariaDB opens every table that a cascade could reach, and it does count those.
"""

from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from nbgate.tools.sql.rows.catalog import NO_CASCADE, Event, ServerTable
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.table_change import TableChange

_OPEN_COUNTERS = ("Table_open_cache_hits", "Table_open_cache_misses")


def may_reach_hidden_table(database: MysqlRows, change: TableChange, event: Event) -> bool:
    """Whether this change, made by a DELETE or an UPDATE, may have cascaded out of sight."""
    table = change.table
    if not database.engine.is_mariadb:
        return False
    statement = f"DELETE FROM {database.name_of(table)}"
    if event == "UPDATE":
        # A foreign key refers to indexed columns. A row with a new key counts as removed.
        edited = table.names if len(change.removed) else list(change.edits)
        unedited = set(table.names).difference(edited)
        if not edited or unedited.issuperset(database.indexed_columns(table)):
            return False
        statement = f"UPDATE {database.name_of(table)} SET {database.quote(edited[0])} = NULL"
    children = _visible_children(database, table, event)
    described = filter(None, (table, *(database.table(*place) for place in children)))
    if any(event in trigger.events for each in described for trigger in each.triggers):
        return False  # The tables that triggers use are counted too, and their number is unknown.
    with suppress(DBAPIError):  # The login may lack the right, for a table that it only joined.
        # The first plan after a change of schema also opens the server's own statistics.
        return all(_tables_opened(database, statement) > 1 + len(children) for _ in range(2))
    return False


def _visible_children(
    database: MysqlRows, table: ServerTable, event: Event
) -> set[tuple[str, str]]:
    """The tables that the event cascades to, at any depth. The table itself can be one."""
    found, parents = set(), [(table.namespace, table.name)]
    for parent in parents:
        for key in database.references_to(parent):
            action = key.on_delete if event == "DELETE" else key.on_update
            if action not in NO_CASCADE and key.child not in found:
                found.add(key.child)
                parents.append(key.child)
    return found


def _tables_opened(database: MysqlRows, statement: str) -> int:
    earlier = sum(database.counters(_OPEN_COUNTERS).values())
    database.engine.query(f"EXPLAIN {statement} WHERE FALSE")
    return sum(database.counters(_OPEN_COUNTERS).values()) - earlier
