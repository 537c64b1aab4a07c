"""The catalogue and the rows of MySQL and MariaDB."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import pyarrow as pa
from sqlalchemy.exc import DBAPIError
from sqlglot import exp

from nbgate.tools.sql.engines.listing import SYSTEM_SCHEMAS
from nbgate.tools.sql.engines.mysql import MysqlEngine
from nbgate.tools.sql.engines.server import TextBatches
from nbgate.tools.sql.engines.table_literals import backquoted
from nbgate.tools.sql.rows import texts
from nbgate.tools.sql.rows.catalog import (
    ForeignKey,
    RowsUnknown,
    ServerColumn,
    ServerTable,
    Trigger,
)
from nbgate.tools.sql.rows.databases import mysql_values
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.databases.mysql_values import string, value_literal
from nbgate.tools.sql.rows.table_change import TableChange

_CHUNK_ROWS, _CHUNK_CHARACTERS = 900, 500_000
"""Of one statement. From 1,000 values on, MariaDB no longer looks a list up in an index."""
_LITERAL_ROWS = 2_000
_LARGE_ROWS = 200_000
_DENIED, _TOO_LONG = 1142, 1301
_CONSTANT = re.compile(r"'(?:[^']|'')*'|b'[01]+'|-?[\d.]+|NULL")
_SERVER_WIDE = re.compile(r"GRANT [A-Z_, ]*\b(?:ALL PRIVILEGES|REFERENCES)\b[A-Z_, ]* ON \*\.\* ")
_DEFINED_KEY = re.compile(
    r"^ *CONSTRAINT (?P<name>.+?) FOREIGN KEY .*\)"
    r"(?: ON DELETE (?P<delete>[A-Z ]+?))?(?: ON UPDATE (?P<update>[A-Z ]+))?,?$",
    re.MULTILINE,
)
_OF_TABLE = "table_schema = {} AND table_name = {}"

_TABLE = f"""
    SELECT t.table_schema, t.table_name, t.table_type, e.transactions, t.table_rows, DATABASE()
    FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
    WHERE {_OF_TABLE}"""
_COLUMNS = f"""
    SELECT column_name, column_type, data_type, column_default, lower(extra), collation_name,
        privileges, is_nullable
    FROM information_schema.columns WHERE {_OF_TABLE} ORDER BY ordinal_position"""
_UNIQUES = f"""
    SELECT index_name, column_name FROM information_schema.statistics
    WHERE {_OF_TABLE} AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', 1, seq_in_index"""
_INDEXED = f"SELECT DISTINCT column_name FROM information_schema.statistics WHERE {_OF_TABLE}"
_TRIGGERS = """
    SELECT trigger_name, event_manipulation, action_statement FROM information_schema.triggers
    WHERE event_object_schema = {} AND event_object_table = {} ORDER BY 1"""
_KEY_COLUMNS = f"""
    SELECT table_schema, table_name, constraint_name, referenced_table_schema,
        referenced_table_name, column_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE referenced_table_name IS NOT NULL
        AND table_schema NOT IN ({", ".join(map(string, SYSTEM_SCHEMAS))})
    ORDER BY ordinal_position"""
_KEY_RULES = """
    SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints
    WHERE constraint_schema = {} AND table_name = {}"""


class MysqlRows(RowDatabase):
    """A `RowDatabase` for MySQL 8 and MariaDB 10.6 and later."""

    dialect = "mysql"
    engine: MysqlEngine

    def find(self, named: exp.Table) -> ServerTable | None:
        return self.table(named.db or self.default_namespace, named.name)

    @cached_property
    def default_namespace(self) -> str:
        return self.engine.query("SELECT DATABASE()")[0][0] or ""

    def tables_in(self, namespace: exp.Identifier) -> list[tuple[str, str]]:
        found = self.engine.query(
            "SELECT table_schema, table_name FROM information_schema.tables "
            f"WHERE table_schema = {string(namespace.name)} AND table_type <> 'VIEW'"
        )
        return [(schema, name) for schema, name in found]

    def references_to(self, parent: tuple[str, str]) -> list[ForeignKey]:
        found = []
        for name, key in self._references:
            if key.parent == parent:
                rules = self.engine.query(_KEY_RULES.format(*map(string, key.child)))
                actions = next((row[1:] for row in rules if row[0] == name), None)
                actions = actions or self._actions_in_definition(key.child, name)
                update = {"on_delete": actions[0], "on_update": actions[1]}
                found.append(key.model_copy(update=update))
        return found

    def _actions_in_definition(self, child: tuple[str, str], name: str) -> tuple[str, str]:
        """MariaDB's catalogue shows a key's actions only to a login with rights on the database."""
        with suppress(DBAPIError):
            table = ".".join(map(self.quote, child))
            for found in _DEFINED_KEY.finditer(
                self.engine.query(f"SHOW CREATE TABLE {table}")[0][1]
            ):
                if found["name"] in (name, self.quote(name), f'"{name}"'):
                    return found["delete"] or "RESTRICT", found["update"] or "RESTRICT"
        raise RowsUnknown(
            f"this login cannot see what {child[1]} does on a change. It needs the right "
            f"REFERENCES on the database {child[0]}"
        )

    @property
    def visible_keys(self) -> list[ForeignKey]:
        """Without their actions."""
        return [key for _, key in self._references]

    @cached_property
    def sees_every_table(self) -> bool:
        """Whether the login has a right on the whole server that shows it all foreign keys."""
        grants = [grant for (grant,) in self.engine.query("SHOW GRANTS")]
        has_exception = any(grant.startswith(("REVOKE", "DENY")) for grant in grants)
        return any(map(_SERVER_WIDE.match, grants)) and not has_exception

    @cached_property
    def has_native_cascades(self) -> bool:
        """Whether InnoDB runs cascades itself. MySQL 9.6 moved them to the SQL layer."""
        found = self.engine.query("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'")
        return not found or found[0][1] == "ON"

    def indexed_columns(self, table: ServerTable) -> list[str]:
        found = self.engine.query(_INDEXED.format(string(table.namespace), string(table.name)))
        return [name for (name,) in found]

    def counters(self, names: Iterable[str]) -> dict[str, int]:
        """Those of these status variables that the server has, for this session."""
        query = f"SHOW SESSION STATUS WHERE variable_name IN ({', '.join(map(string, names))})"
        return {name: int(value) for name, value in self.engine.query(query)}

    @contextmanager
    def without_locks(self) -> Iterator[None]:
        """Reads see the transaction's own changes, and otherwise the snapshot of its first read."""
        locks, self.locks = self.locks, False
        try:
            yield
        finally:
            self.locks = locks

    def column_name(self, table: ServerTable, name: exp.Identifier) -> str:
        names = (*table.names, *table.positions)
        return next((each for each in names if each.lower() == name.name.lower()), name.name)

    def quote(self, name: str) -> str:
        return backquoted(name)

    def cast(self, value: str, column: ServerColumn) -> str:
        return mysql_values.cast(value, column)

    def as_text(self, value: str, column: ServerColumn) -> str:
        return mysql_values.as_text(value, column)

    def matching(self, table: ServerTable, values: pa.Table) -> Iterator[str]:
        names = ", ".join(map(backquoted, values.column_names))
        for chunk in _chunks(f"({row})" for row in _literal_rows(table, values)):
            yield f"({names}) IN ({', '.join(chunk)})"

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.engine.query("SAVEPOINT nbgate_rows")
        try:
            yield
        except Exception:
            self.engine.query("ROLLBACK TO nbgate_rows")  # After a deadlock, this fails too.
            raise

    def settings(self) -> dict[str, str]:
        return {}

    def prepare_restore(self, settings: dict[str, str]) -> None:
        """With no foreign key checks, rows can go back in any order. `orphans` makes up for it."""
        self.engine.query(
            "SET time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', "
            "foreign_key_checks = 0"
        )

    def write(self, changes: Sequence[TableChange], *, in_order: bool = False) -> None:
        for statements in (self._deletes, self._updates, self._inserts):
            for change in changes:
                for statement in statements(change):
                    self.engine.query(statement)

    def orphans(self, changes: Sequence[TableChange]) -> Iterator[tuple[ServerTable, pa.Table]]:
        for change in changes:
            place = change.table.namespace, change.table.name
            for _, key in self._references:
                if key.parent == place:
                    yield from self._orphans(key, _moved(change.inverse(), key.parent_columns))
                if key.child == place:
                    yield from self._orphans(key, _moved(change, key.columns))

    def transaction_id(self) -> str:
        return ""

    def has_committed(self, transaction_id: str) -> bool | None:
        return None

    def _select(self, head: str, cells: Sequence[str], tail: str) -> TextBatches:
        lock = " FOR UPDATE" if self.locks else ""
        try:
            yield from self.engine.text_cells(head, cells, tail + lock)
        except Exception as error:  # Each driver has exceptions of its own.
            if not lock or error.args[:1] != (_DENIED,):
                raise
            # MySQL grants only a shared lock on a table that the login may just read.
            yield from self.engine.text_cells(head, cells, f"{tail} LOCK IN SHARE MODE")
        if any(code == _TOO_LONG for _, code, _ in self.engine.query("SHOW WARNINGS")):
            raise RowsUnknown("one is longer than the server's max_allowed_packet")

    def _orphans(self, key: ForeignKey, values: pa.Table) -> Iterator[tuple[ServerTable, pa.Table]]:
        if not len(values):
            return
        child, parent = self.readable(*key.child), self.readable(*key.parent)
        pairs = zip(key.columns, key.parent_columns, strict=True)
        same = " AND ".join(
            f"parent.{backquoted(theirs)} = {self.name_of(child)}.{backquoted(own)}"
            for own, theirs in pairs
        )
        exists = f"SELECT 1 FROM {self.name_of(parent)} AS parent WHERE {same} LOCK IN SHARE MODE"
        for where in self.matching(child, values.rename_columns(list(key.columns))):
            if len(rows := self.rows(child, f"{where} AND NOT EXISTS ({exists})")):
                yield child, rows

    def _deletes(self, change: TableChange) -> Iterator[str]:
        for where in self.matching(change.table, change.removed.select(change.table.key)):
            yield f"DELETE FROM {self.name_of(change.table)} WHERE {where}"

    def _updates(self, change: TableChange) -> Iterator[str]:
        """ON UPDATE CURRENT_TIMESTAMP columns are always assigned, or they would get the time."""
        table = change.table
        names = [c.name for c in table.columns if c.name in change.edits or c.is_stamped]
        given = [*table.key, *(name for name in names if name not in table.key)]
        quoted = list(map(backquoted, given))
        values = ", ".join(f"target.{n} = given.{n}" for n in quoted[len(table.key) :])
        same = " AND ".join(
            f"target.{backquoted(n)} = {self.cast(f'given.{backquoted(n)}', table.column(n))}"
            for n in table.key
        )
        header = f"SELECT {', '.join(f'NULL AS {name}' for name in quoted)} FROM DUAL WHERE FALSE"
        for chunk in _chunks(_literal_rows(table, change.new.select(given))):
            rows = " UNION ALL SELECT ".join([header, *chunk])
            joined = f"({rows}) AS given STRAIGHT_JOIN {self.name_of(table)} AS target ON {same}"
            yield f"UPDATE {joined} SET {values}"

    def _inserts(self, change: TableChange) -> Iterator[str]:
        table = change.table
        into = f"{self.name_of(table)} ({', '.join(map(backquoted, table.names))})"
        for chunk in _chunks(f"({row})" for row in _literal_rows(table, change.added)):
            yield f"INSERT INTO {into} VALUES {', '.join(chunk)}"

    @cached_property
    def _references(self) -> list[tuple[str, ForeignKey]]:
        """Every foreign key that the login can see, with its name but without its actions."""
        pairs = defaultdict(list)
        for *key, column, parent_column in self.engine.query(_KEY_COLUMNS):
            pairs[tuple(key)].append((column, parent_column))
        return [
            (
                name,
                ForeignKey(
                    child=(schema, table),
                    columns=tuple(own for own, _ in columns),
                    parent=(parent_schema, parent),
                    parent_columns=tuple(theirs for _, theirs in columns),
                    on_delete="",
                    on_update="",
                ),
            )
            for (schema, table, name, parent_schema, parent), columns in sorted(pairs.items())
        ]

    def _describe(self, namespace: str, name: str) -> ServerTable | None:
        query, given = self.engine.query, (string(namespace), string(name))
        if not (found := query(_TABLE.format(*given))):
            return None
        namespace, name, kind, transactions, size, current = found[0]
        described = query(_COLUMNS.format(*given))
        stored = [row for row in described if not re.search(r"(?<!_)generated", row[4])]
        columns = tuple(self._column(*row[:6]) for row in stored)
        uniques = defaultdict(list)
        for index, column in query(_UNIQUES.format(*given)):
            uniques[index].append(column)
        plain = {index: tuple(names) for index, names in uniques.items() if all(names)}
        required = {row[0] for row in stored if row[-1] == "NO"}
        unreadable = "it is a view" if kind == "VIEW" else ""
        if not all("select" in row[-2] for row in described):
            unreadable = "this login may not read all its columns"
        return ServerTable(
            namespace=namespace,
            name=name,
            label=name if namespace == current else f"{namespace}.{name}",
            columns=columns,
            positions=tuple(row[0] for row in described if "invisible" not in row[4]),
            uniques=plain,
            key=next((names for names in plain.values() if required.issuperset(names)), ()),
            triggers=tuple(
                Trigger(name=trigger, events=(event,), body=body or "")
                for trigger, event, body in query(_TRIGGERS.format(*given))
            ),
            unreadable=unreadable,
            denied=tuple(
                event
                for event in ("INSERT", "UPDATE")
                if not any(event.lower() in row[-2] for row in described)
            ),
            is_transactional=transactions == "YES" or kind == "VIEW",
            is_large=(size or 0) > _LARGE_ROWS,
        )

    def _column(
        self,
        name: str,
        full: str,
        kind: str,
        default: str | None,
        extra: str,
        collation: str | None,
    ) -> ServerColumn:
        is_serial = "auto_increment" in extra
        if default is None:
            default = "NULL"
        elif not self.engine.is_mariadb:  # MySQL gives a constant with no quotes.
            is_coded = kind in ("bit", "binary", "varbinary")  # These are like b'1' and 0x61.
            default = "" if "default_generated" in extra or is_coded else string(default)
        return ServerColumn(
            name=name,
            type=full,
            kind=kind,
            default=default if _CONSTANT.fullmatch(default) and not is_serial else None,
            is_serial=is_serial,
            is_stamped="on update" in extra,
            collation=collation or "",
        )


def _moved(change: TableChange, names: Sequence[str]) -> pa.Table:
    """The values that a change gives to these columns."""
    edited = change.new.filter(texts.any_differs(change.old, change.new, names))
    values = texts.stacked([edited, change.added]).select(names).drop_null()
    return texts.distinct(values, names)


def _literal_rows(table: ServerTable, rows: pa.Table) -> Iterator[str]:
    columns = list(map(table.column, rows.column_names))
    for batch in rows.to_batches(_LITERAL_ROWS):
        for row in zip(*(each.to_pylist() for each in batch.columns), strict=True):
            yield ", ".join(map(value_literal, row, columns))


def _chunks(parts: Iterable[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for part in parts:
        chunk.append(part)
        if (size := size + len(part)) > _CHUNK_CHARACTERS or len(chunk) == _CHUNK_ROWS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
