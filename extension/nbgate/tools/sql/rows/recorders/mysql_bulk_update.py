"""Read the rows of a large, simple UPDATE on MariaDB with less waiting than the general way.

The writer only locks the rows. A second connection then reads their old values while the UPDATE
runs: it does not see the writer's changes, and the locks keep out everybody else's. Afterwards,
only the columns that the statement can have changed are read again.
"""

import re
import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pyarrow as pa
from sqlalchemy.exc import DBAPIError
from sqlglot import exp

from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.language.syntax import as_read
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerColumn, ServerTable
from nbgate.tools.sql.rows.databases.mysql import MysqlRows

MIN_ROWS = 10_000
"""For fewer, the second connection costs more time than it saves."""

_CLAUSES = {"this", "expressions", "where"}
_OPERATORS = (exp.Binary, exp.Unary, exp.Between, exp.In, exp.Tuple, exp.Where)
_OPERANDS = (exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean)


def simple_target(database: MysqlRows, statement: Statement) -> ServerTable | None:
    """The table of an UPDATE that sets off no known cascade or trigger. None for all else.

    Its condition must depend on the row alone, so that both connections select the same rows.
    """
    tree = statement.tree
    if not (isinstance(tree, exp.Update) and statement.certain and database.engine.is_mariadb):
        return None
    named, where = tree.this, tree.args.get("where")
    has_other_clauses = any(value for name, value in tree.args.items() if name not in _CLAUSES)
    if has_other_clauses or not isinstance(named, exp.Table) or named.args.get("joins"):
        return None
    table = database.find(named)
    if not (table and table.key and table.is_transactional) or table.unreadable or table.triggers:
        return None
    nodes, assigned = list(where.walk()) if where else [], [each.this for each in tree.expressions]
    if not all(isinstance(node, (*_OPERATORS, *_OPERANDS)) for node in nodes):
        return None
    if not all(isinstance(node, exp.Column) for node in assigned):
        return None
    tested = {database.column_name(table, n.this) for n in nodes if isinstance(n, exp.Column)}
    try:
        references = database.references_to((table.namespace, table.name))
    except RowsUnknown:
        return None
    keys = {*table.key, *(name for key in references for name in key.parent_columns)}
    sets_key = any(database.column_name(table, column.this) in keys for column in assigned)
    return table if tested.issubset(table.names) and not sets_key else None


class BulkUpdate:
    """The two versions of the rows of one statement that has a `simple_target`.

    The statement must be the first of its transaction to read or write rows.
    """

    def __init__(self, writer: MysqlRows, table: ServerTable, statement: Statement) -> None:
        assert statement.tree is not None
        self.table, self._writer, self._text = table, writer, statement.text
        where = statement.tree.args.get("where")
        condition = as_read(where.this, "mysql") if where else "TRUE"
        self._tail = f"FROM {as_read(statement.tree.this, 'mysql')} WHERE ({condition})"

    def start(self, stack: ExitStack) -> bool:
        """Lock the rows and begin to read them. False if there is no usable second connection."""
        engine, token = self._writer.engine, f"nbgate_{secrets.token_hex(16)}"
        try:
            engine.query(f"SELECT GET_LOCK('{token}', 0)")
        except DBAPIError:  # A Galera cluster may refuse it.
            return False
        connection = stack.enter_context(ExitStack())  # It must outlast the pool's thread.
        pool = stack.enter_context(ThreadPoolExecutor(1, "nbgate-sql"))
        connecting = pool.submit(self._connect, connection, token)
        ((self._locked,),) = engine.query(f"SELECT COUNT(*) {self._tail} FOR UPDATE")
        reader = connecting.result()
        engine.query(f"DO RELEASE_LOCK('{token}')")
        if reader is None:
            return False
        self._old = pool.submit(reader.fetch, reader.cells(self.table), self._tail)
        stack.callback(_interrupt, reader, self._old)
        return True

    def old_rows(self) -> pa.Table:
        rows = pa.table(self._old.result(), self.table.names)
        if len(rows) != self._locked:
            raise RowsUnknown("a second connection found other rows than were locked")
        return rows

    def new_rows(self, old: pa.Table) -> pa.Table | None:
        """After the statement, if it ran no trigger. None if a row has lost its key."""
        table, key = self.table, self.table.key
        columns = tuple(c for c in table.columns if c.name in key or self._may_set(c))
        # This is the transaction's first read with no locks, so its snapshot is up to date.
        with self._writer.without_locks():
            narrow = table.model_copy(update={"columns": columns})
            found = self._writer.rows_with(narrow, key, old.select(key))
        if not found.select(key).equals(old.select(key)):
            places = texts.places_in(old, found, key)
            if places.null_count:
                return None
            found = found.take(places)
        for name in found.column_names:
            old = texts.with_column(old, name, found[name])
        return old

    def _may_set(self, column: ServerColumn) -> bool:
        """This goes by the raw text, so it holds even where the server parses that differently."""
        is_named = re.search(re.escape(column.name), self._text, re.IGNORECASE)
        is_plain_name = re.fullmatch(r"\w+", column.name, re.ASCII)
        return bool(is_named or column.is_stamped or not is_plain_name)

    def _connect(self, stack: ExitStack, token: str) -> MysqlRows | None:
        with suppress(DBAPIError):
            engine = stack.enter_context(self._writer.engine.second())
            # A proxy could send it to a replica, which lags and does not have the writer's lock.
            if engine.query(f"SELECT IS_USED_LOCK('{token}')")[0][0] is not None:
                # Open the table now. Later, DDL that queues behind the writer could block that.
                engine.query(
                    "SET STATEMENT lock_wait_timeout = 0 FOR "
                    f"SELECT 1 FROM {self._writer.name_of(self.table)} LIMIT 0"
                )
                return MysqlRows(engine)
        return None


def _interrupt(reader: MysqlRows, reading: Future[list[pa.ChunkedArray]]) -> None:
    """A write that has failed or was stopped need not wait for its old rows."""
    if not reading.done():
        with suppress(DBAPIError):
            reader.engine.interrupt()
