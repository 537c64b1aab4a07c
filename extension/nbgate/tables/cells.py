"""Make an Arrow column of cells that each have a type of their own, as in a sheet or in SQLite."""

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta

import pyarrow as pa

_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.string(),
    frozenset({str}): pa.string(),
    frozenset({bytes}): pa.binary(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({date}): pa.date32(),
    frozenset({datetime}): pa.timestamp("us"),
    frozenset({time}): pa.time64("us"),
    frozenset({timedelta}): pa.duration("us"),
}
OTHER_VALUE = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?|true|false|\\x.*|'.*'|\d{4}-\d\d-\d\d.*")


def type_for(kinds: Collection[type]) -> pa.DataType | None:
    """The type that holds cells of these kinds. None if they are mixed."""
    return _TYPES.get(frozenset(kinds) - {type(None)})


def text_of(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


def mixed_column(values: Sequence[object], *, exact: bool) -> pa.Array:
    """As text. With `exact`, a string that would pass for another kind of value is in quotes."""

    def text(value: object) -> str:
        misleads = exact and isinstance(value, str) and OTHER_VALUE.fullmatch(value)
        return f"'{value}'" if misleads else text_of(value)

    return pa.array([None if value is None else text(value) for value in values], pa.string())
