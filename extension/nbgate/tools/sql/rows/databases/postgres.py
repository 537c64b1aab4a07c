"""PostgreSQL's catalogue and rows. It needs no right but to read and write the tables."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from sqlglot import exp

from nbgate.tables.quoting import literal, quoted
from nbgate.tools.sql.engines.server import TextBatches
from nbgate.tools.sql.engines.table_literals import postgres_array
from nbgate.tools.sql.rows.catalog import Event, ForeignKey, ServerColumn, ServerTable, Trigger
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.table_change import TableChange

_LARGE_BYTES = 64 * 2**20
_SETTINGS = ("TimeZone", "DateStyle", "IntervalStyle", "bytea_output", "lc_monetary")
_WAIT_SECONDS = 5
_CONSTANT = re.compile(r"('(?:[^']|'')*'|\(?-?[\d.]+\)?|true|false|NULL)(::[\w .\"\[\](),]+)?")
_EVENTS: dict[Event, int] = {"INSERT": 4, "DELETE": 8, "UPDATE": 16, "TRUNCATE": 32}
_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
_KINDS = {"v": "it is a view", "m": "it is a materialized view", "f": "it is a foreign table"}
_RIGHTS: tuple[Event, ...] = ("INSERT", "UPDATE", "DELETE")
_RELATIONS = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_NAMES = """ARRAY(SELECT a.attname::text FROM unnest({1}) WITH ORDINALITY k(number, place)
    JOIN pg_attribute a ON a.attrelid = {0} AND a.attnum = k.number ORDER BY k.place)"""

_TABLE = f"""
    SELECT c.oid, c.relkind::text, pg_table_is_visible(c.oid),
        c.relpages::bigint * current_setting('block_size')::int,
        has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
        row_security_active(c.oid), has_any_column_privilege(c.oid, 'INSERT'),
        has_any_column_privilege(c.oid, 'UPDATE'), has_table_privilege(c.oid, 'DELETE'),
        (SELECT ARRAY[rn.nspname::text, r.relname::text] FROM pg_class r
            JOIN pg_namespace rn ON rn.oid = r.relnamespace
            WHERE c.relispartition AND r.oid = pg_partition_root(c.oid))
    FROM {_RELATIONS} WHERE n.nspname = {{}} AND c.relname = {{}}"""
_TABLES_IN = f"""
    SELECT n.nspname, c.relname FROM {_RELATIONS} WHERE c.relkind IN ('r', 'p') AND n.nspname = {{}}
        AND NOT EXISTS (SELECT FROM pg_partition_ancestors(c.oid) a
            JOIN pg_class p ON p.oid = a.relid WHERE p.oid <> c.oid AND p.relnamespace = n.oid)"""
"""A partition is left out where a table of the same schema already has its rows."""
_DESCENDANTS = f"""
    WITH RECURSIVE descendants (id) AS (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass({{}})
        UNION SELECT inhrelid FROM pg_inherits JOIN descendants ON inhparent = id)
    SELECT n.nspname, c.relname FROM {_RELATIONS} JOIN descendants ON id = c.oid
    WHERE NOT c.relispartition ORDER BY 1, 2"""
_COLUMNS = """
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), t.typname,
        coalesce(pg_get_expr(d.adbin, d.adrelid), t.typdefault, 'NULL'),
        a.attidentity <> '', a.attgenerated <> '', a.attnotnull
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
    WHERE a.attrelid = {} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_UNIQUES = f"""
    SELECT c.relname, {_NAMES.format("i.indrelid", "(i.indkey::int2[])[:i.indnkeyatts - 1]")}
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = {{}} AND i.indisunique AND i.indisvalid
        AND i.indpred IS NULL AND i.indexprs IS NULL
    ORDER BY i.indisprimary DESC, c.relname"""
_TRIGGERS = """
    SELECT tgname, bit_or(tgtype) FROM pg_trigger
    WHERE tgrelid IN (SELECT {0}::oid UNION SELECT relid::oid FROM pg_partition_tree({0}::oid))
        AND NOT tgisinternal AND tgenabled IN ('O', 'A') GROUP BY tgname ORDER BY tgname"""
_REFERENCES = f"""
    SELECT n.nspname, c.relname, {_NAMES.format("f.conrelid", "f.conkey")},
        {_NAMES.format("f.confrelid", "f.confkey")}, f.confdeltype::text, f.confupdtype::text
    FROM {_RELATIONS} JOIN pg_constraint f ON f.conrelid = c.oid
    WHERE f.contype = 'f' AND f.conparentid = 0 AND f.confrelid IN (
        SELECT unnest(p.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(p.oid)))
        FROM pg_class p JOIN pg_namespace pn ON pn.oid = p.relnamespace
        WHERE pn.nspname = {{}} AND p.relname = {{}})
    ORDER BY f.conname"""
"""A key that refers to a partitioned table refers to each of its partitions."""


class PostgresRows(RowDatabase):
    """A `RowDatabase` for PostgreSQL 12 and later."""

    dialect = "postgres"

    def find(self, named: exp.Table) -> ServerTable | None:
        name = literal(".".join(quoted(_folded(part)) for part in named.parts))
        found = self.engine.query(
            f"SELECT n.nspname, c.relname FROM {_RELATIONS} WHERE c.oid = to_regclass({name})"
        )
        return self.table(*found[0]) if found else None

    def tables_in(self, namespace: exp.Identifier) -> list[tuple[str, str]]:
        found = self.engine.query(_TABLES_IN.format(literal(_folded(namespace))))
        return [(schema, name) for schema, name in found]

    def descendants_of(self, table: ServerTable) -> list[tuple[str, str]]:
        found = self.engine.query(_DESCENDANTS.format(literal(self.name_of(table))))
        return [(schema, name) for schema, name in found]

    def references_to(self, parent: tuple[str, str]) -> list[ForeignKey]:
        found = self.engine.query(_REFERENCES.format(*map(literal, parent)))
        return [
            ForeignKey(
                child=(schema, name),
                columns=columns,
                parent=parent,
                parent_columns=parent_columns,
                on_delete=_ACTIONS[on_delete],
                on_update=_ACTIONS[on_update],
            )
            for schema, name, columns, parent_columns, on_delete, on_update in found
        ]

    def column_name(self, table: ServerTable, name: exp.Identifier) -> str:
        return _folded(name)

    def quote(self, name: str) -> str:
        return quoted(name)

    def source(self, table: ServerTable) -> str:
        return ("" if table.is_partitioned else "ONLY ") + self.name_of(table)

    def cast(self, value: str, column: ServerColumn) -> str:
        return f"CAST({value} AS {column.type})"

    def as_text(self, value: str, column: ServerColumn) -> str:
        return f"CAST({value} AS text)"

    def matching(self, table: ServerTable, values: pa.Table) -> Iterator[str]:
        yield f"({', '.join(map(quoted, values.column_names))}) IN ({self._typed(table, values)})"

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.engine.query("SAVEPOINT nbgate_rows")
        try:
            yield
        except Exception:
            self.engine.query("ROLLBACK TO nbgate_rows; RELEASE nbgate_rows")
            raise
        self.engine.query("RELEASE nbgate_rows")

    def settings(self) -> dict[str, str]:
        asked = ", ".join(f"current_setting('{name}')" for name in _SETTINGS)
        return dict(zip(_SETTINGS, self.engine.query(f"SELECT {asked}")[0], strict=True))

    def prepare_restore(self, settings: dict[str, str]) -> None:
        calls = (f"set_config({literal(k)}, {literal(v)}, true)" for k, v in settings.items())
        self.engine.query(f"SELECT {', '.join(calls)}")

    def write(self, changes: Sequence[TableChange], *, in_order: bool = False) -> None:
        """As one statement, since foreign keys are only checked, and only cascade, at its end."""
        if in_order:  # This leaves a loop over the given rows, with a lookup for each.
            ways = ("hashjoin", "mergejoin", "seqscan")
            self.engine.query("; ".join(f"SET LOCAL enable_{way} = off" for way in ways))
        steps = [
            *(self._delete(each) for each in changes if len(each.removed)),
            *(self._update(each) for each in changes if len(each.new)),
            *(self._insert(each) for each in changes if len(each.added)),
        ]
        parts = ", ".join(f"nbgate_{n} AS ({step} RETURNING 1)" for n, step in enumerate(steps))
        # Counting them in turn makes them run in turn, so a unique value is freed before its use.
        counts = " UNION ALL ".join(f"SELECT count(*) FROM nbgate_{n}" for n in range(len(steps)))
        self.engine.query(f"WITH {parts} {counts}")

    def orphans(self, changes: Sequence[TableChange]) -> Iterator[tuple[ServerTable, pa.Table]]:
        """None, since the server's own checks stay on."""
        return iter(())

    def transaction_id(self) -> str:
        return str(self.engine.query("SELECT txid_current()")[0][0])

    def has_committed(self, transaction_id: str) -> bool | None:
        deadline = time.monotonic() + _WAIT_SECONDS
        query = f"SELECT txid_status({int(transaction_id)})"
        while (status := self.engine.query(query)[0][0]) == "in progress":
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        return {"committed": True, "aborted": False}.get(status)

    def _select(self, head: str, cells: Sequence[str], tail: str) -> TextBatches:
        """It locks nothing. A repeatable read fails if it writes a row that has changed since."""
        return self.engine.texts(f"{head} SELECT {', '.join(cells)} {tail}", len(cells))

    def _typed(self, table: ServerTable, rows: pa.Table) -> str:
        """A query that gives these rows, with the types and the names of their columns."""
        names = rows.column_names
        casts = (f"{self.cast(quoted(n), table.column(n))} AS {quoted(n)}" for n in names)
        arrays = ", ".join(f"CAST({postgres_array(each)} AS text[])" for each in rows.columns)
        given = f"unnest({arrays}) AS given({', '.join(map(quoted, names))})"
        return f"SELECT {', '.join(casts)} FROM {given}"

    def _delete(self, change: TableChange) -> str:
        (where,) = self.matching(change.table, change.removed.select(change.table.key))
        return f"DELETE FROM {self.source(change.table)} WHERE {where}"

    def _update(self, change: TableChange) -> str:
        table = change.table
        given = self._typed(table, change.new.select([*table.key, *change.edits]))
        values = ", ".join(f"{name} = given.{name}" for name in map(quoted, change.edits))
        same = " AND ".join(f"target.{name} = given.{name}" for name in map(quoted, table.key))
        target = f"{self.source(table)} AS target"
        return f"UPDATE {target} SET {values} FROM ({given}) AS given WHERE {same}"

    def _insert(self, change: TableChange) -> str:
        table = change.table
        into = f"{self.name_of(table)} ({', '.join(map(quoted, table.names))})"
        return f"INSERT INTO {into} OVERRIDING SYSTEM VALUE {self._typed(table, change.added)}"

    def _describe(self, namespace: str, name: str) -> ServerTable | None:
        query = self.engine.query
        if not (found := query(_TABLE.format(literal(namespace), literal(name)))):
            return None
        number, kind, is_visible, size, may_read, has_row_security, *rights, root = found[0]
        described = query(_COLUMNS.format(number))
        columns = tuple(
            ServerColumn(
                name=column,
                type=full_type,
                kind=bare,
                default=default if _CONSTANT.fullmatch(default) and not is_identity else None,
                is_serial=is_identity or default.startswith("nextval("),
            )
            for column, full_type, bare, default, is_identity, is_generated, _ in described
            if not is_generated
        )
        required = {row[0] for row in described if row[-1]} & {each.name for each in columns}
        uniques = {index: tuple(names) for index, names in query(_UNIQUES.format(number))}
        unreadable = _KINDS.get(kind, "")
        if not may_read or has_row_security:
            unreadable = "this login may not read all its rows"
        return ServerTable(
            namespace=namespace,
            name=name,
            label=name if is_visible else f"{namespace}.{name}",
            columns=columns,
            positions=tuple(row[0] for row in described),
            uniques=uniques,
            key=next((names for names in uniques.values() if required.issuperset(names)), ()),
            triggers=tuple(
                Trigger(name=trigger, events=tuple(e for e, bit in _EVENTS.items() if bits & bit))
                for trigger, bits in query(_TRIGGERS.format(number))
            ),
            unreadable=unreadable if columns else "it has no plain column",
            denied=tuple(event for event, has in zip(_RIGHTS, rights, strict=True) if not has),
            is_partitioned=kind == "p",
            root=(root[0], root[1]) if root else None,
            is_large=kind == "p" or size > _LARGE_BYTES,
        )


def _folded(name: exp.Expr) -> str:
    return name.name if name.args.get("quoted") else name.name.lower()
