"""Answer SHOW TABLES and DESCRIBE on any server, with SQLAlchemy's own catalogue queries."""

from collections.abc import Sequence

import pyarrow as pa
from sqlalchemy import Connection, Inspector, inspect
from sqlalchemy.exc import NoSuchTableError

from nbgate.tools.sql.engines.base import StatementResult

SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")


def listing(connection: Connection, name: Sequence[str]) -> StatementResult:
    """All tables if `name` is empty, and else the columns of the table that it names."""
    inspector = inspect(connection)
    if not name:
        return _result(("schema", "name", "kind"), _tables(inspector))
    table, schema = name[-1], ".".join(name[:-1]) or None
    try:
        columns = inspector.get_columns(table, schema)
    except NoSuchTableError:
        raise ValueError(f"There is no table {'.'.join(name)}. Try SHOW TABLES.") from None
    roles = {
        column: f"references {key['referred_table']}({referred})"
        for key in inspector.get_foreign_keys(table, schema)
        for column, referred in zip(
            key["constrained_columns"], key["referred_columns"], strict=False
        )
    }
    for column in inspector.get_pk_constraint(table, schema)["constrained_columns"]:
        roles[column] = ", ".join(filter(None, ("primary", roles.get(column))))
    rows = [
        (
            each["name"],
            each["type"].compile(connection.dialect) if not each["type"]._isnull else None,
            "YES" if each["nullable"] else "NO",
            each.get("default"),
            roles.get(each["name"]),
        )
        for each in columns
    ]
    return _result(("column_name", "column_type", "null", "default", "key"), rows)


def _tables(inspector: Inspector) -> list[tuple[str, ...]]:
    schemas = [name for name in inspector.get_schema_names() if name.lower() not in SYSTEM_SCHEMAS]
    kinds = {"table": inspector.get_table_names, "view": inspector.get_view_names}
    return [
        (schema, name, kind)
        for schema in sorted(schemas, key=lambda name: name != inspector.default_schema_name)
        for kind, names_in in kinds.items()
        for name in sorted(names_in(schema))
    ]


def _result(names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> StatementResult:
    columns = [pa.array([row[n] for row in rows], pa.string()) for n in range(len(names))]
    return StatementResult([columns] if rows else [], names, empty=[pa.string()] * len(names))
