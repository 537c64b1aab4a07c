"""Values as Arrow tables for a query, and a query's result as a DataFrame."""

import sys
from typing import Any

import pyarrow as pa

_REFUSED = (pa.ArrowException, OverflowError, TypeError, ValueError)


def to_table(name: str, value: Any) -> pa.Table:
    """Raise `ValueError` for a value that has no rows."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series):
        value = value.to_frame(name if value.name is None else value.name)
    if pandas and isinstance(value, pandas.DataFrame):
        return _from_frame(value)
    if type(value).__module__.startswith("polars"):
        return (value.to_frame() if hasattr(value, "to_frame") else value).to_arrow()
    if isinstance(value, pa.Table | pa.RecordBatch):
        return pa.table(value)
    if isinstance(value, dict):
        return pa.table([_column(column) for column in value.values()], list(map(str, value)))
    if getattr(value, "ndim", None) == 2:
        return to_table(name, {f"column{n}": column for n, column in enumerate(value.T)})
    if isinstance(value, list | tuple) and value and all(isinstance(row, dict) for row in value):
        keys = dict.fromkeys(key for row in value for key in row)
        return to_table(name, {key: [row.get(key) for row in value] for key in keys})
    return pa.table([_column(value)], [name])


def _from_frame(frame: Any) -> pa.Table:
    """The levels of the index that have a name come first, as columns."""
    levels = [
        (name, frame.index.get_level_values(n))
        for n, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    named = [*levels, *frame.items()]
    return pa.table([_column(column) for _, column in named], [_label(name) for name, _ in named])


def _label(name: object) -> str:
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Mixed objects, periods and intervals become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | dict) or not hasattr(values, "__len__"):
        raise ValueError(f"a single {type(values).__name__} has no rows")
    try:
        column = pa.array(values, from_pandas=True)
        if not isinstance(column.type, pa.ExtensionType):
            return column
    except _REFUSED:
        pass
    return pa.array([None if _is_missing(item) else str(item) for item in values], pa.string())


def _is_missing(item: object) -> bool:
    if isinstance(item, float):
        return item != item
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def to_frame(table: pa.Table) -> object:
    """Integers and booleans with nulls get pandas' nullable dtypes, so that no digit is lost."""
    import pandas as pd

    def nullable(kind: pa.DataType) -> object:
        if pa.types.is_integer(kind):
            return pd.api.types.pandas_dtype(
                str(kind).replace("uint", "UInt").replace("int", "Int")
            )
        return pd.BooleanDtype() if pa.types.is_boolean(kind) else None

    def series(column: pa.ChunkedArray) -> object:
        mapper = nullable if column.null_count else None
        try:
            return column.to_pandas(date_as_object=False, types_mapper=mapper)
        except _REFUSED:
            return pd.Series(pd.arrays.ArrowExtensionArray(column))

    frame = pd.DataFrame(dict(enumerate(map(series, table.columns))), copy=True)
    frame.columns = table.column_names
    return frame
