"""Save and restore data that no variable holds: own modules' globals, and DuckDB's tables."""

import contextlib
import importlib
import sys
import types
from collections.abc import Iterable
from typing import Any

from . import pickling
from .own_modules import digest_of, is_own
from .variables import CODE_TYPES

_MAX_CELLS = 50_000_000
_IN_MEMORY = "WHERE database_name IN ('memory', 'temp') AND NOT internal"
_REMOVED = None
"""In place of the data: restoring removes it, so that later code fails and is not wrong."""


def saved(packages: Iterable[str], *, with_data: bool) -> dict[str, Any]:
    """The state of these packages, for `restore`."""
    state: dict[str, Any] = {}
    for package in packages:
        if package == "duckdb" and package in sys.modules:
            state[package] = _tables() if with_data else _REMOVED
        elif is_own(package):
            for name, module in sys.modules.copy().items():
                if name.partition(".")[0] == package and (
                    file := getattr(module, "__file__", None)
                ):
                    values = _data_in(module)
                    state[name] = (
                        digest_of(file),
                        list(values),
                        values if with_data else {},
                    )
    return state


def restore(state: dict[str, Any]) -> None:
    for name, data in state.items():
        module = importlib.import_module(name)
        if name == "duckdb":
            _restore_tables(module, data)
        elif digest_of(module.__file__ or "") == data[0]:
            _restore_globals(vars(module), *data[1:])


def _data_in(module: types.ModuleType) -> dict[str, Any]:
    found = {}
    for name, value in list(vars(module).items()):
        is_sentinel = type(value) is object  # A copy would not be the one that its functions hold.
        if not (name.startswith("__") or isinstance(value, CODE_TYPES) or is_sentinel):
            with contextlib.suppress(Exception):  # Such as a connection, which an import makes.
                pickling.dump([value])
                found[name] = value
    return found


def _restore_globals(now: dict[str, Any], names: list[str], values: dict[str, Any]) -> None:
    for name in names:
        old = now.get(name)
        if name not in values:
            now.pop(name, None)
        # Another module may have imported this very container.
        elif type(old) is type(values[name]) and isinstance(old, list):
            old[:] = values[name]
        elif type(old) is type(values[name]) and isinstance(old, dict | set):
            old.clear()
            old.update(values[name])
        else:
            now[name] = values[name]


def _listed(duckdb: Any, what: str) -> list[tuple[Any, ...]]:
    """The quoted name, definition and number of cells of each table or view, oldest first."""
    name = f"""format('"{{}}"."{{}}"', schema_name, replace({what}_name, '"', '""'))"""
    cells = "estimated_size * column_count" if what == "table" else "0"
    query = f"SELECT {name}, sql, {cells} FROM duckdb_{what}s() {_IN_MEMORY} ORDER BY {what}_oid"
    return list(duckdb.sql(query).fetchall())


def _tables() -> list[tuple[str, str, Any]] | None:
    duckdb = sys.modules["duckdb"]
    with contextlib.suppress(Exception):
        tables = _listed(duckdb, "table")
        if sum(cells for *_, cells in tables) <= _MAX_CELLS:
            data = [(n, sql, duckdb.sql(f"FROM {n}").to_arrow_table()) for n, sql, _ in tables]
            return data + [(name, sql, None) for name, sql, _ in _listed(duckdb, "view") if sql]
    return _REMOVED


def _restore_tables(duckdb: Any, tables: list[tuple[str, str, Any]] | None) -> None:
    for what in ("view", "table"):
        for name, sql, _ in reversed(_listed(duckdb, what)):
            if sql:  # A view with none is of a DataFrame.
                duckdb.execute(f"DROP {what} {name}")
    for name, definition, rows in tables or ():
        try:
            duckdb.execute(definition)
            if rows is not None:
                duckdb.register("nbgate_rows", rows)
                duckdb.execute(f"INSERT INTO {name} FROM nbgate_rows")
                duckdb.unregister("nbgate_rows")
        except duckdb.Error:
            with contextlib.suppress(duckdb.Error):
                duckdb.execute(f"DROP TABLE IF EXISTS {name}")
