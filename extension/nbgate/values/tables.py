"""Values as Arrow tables for a query, and a query's result as a DataFrame."""

import sys
from typing import Any

import pyarrow as pa

_REFUSED = (pa.ArrowException, OverflowError, TypeError, ValueError)
_MAX_DAYS = 10**8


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
    """The index comes first, as columns, unless it is only row numbers without a name."""
    index, levels = frame.index, []
    for n, name in enumerate(index.names):
        values, single = index.get_level_values(n), index.nlevels == 1
        if name is None and single and (values.dtype.kind in "iu" or values.empty):
            continue
        label = name if name is not None else "index" if single else f"level_{n}"
        if label not in frame.columns:
            levels.append((label, values))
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
        if pa.types.is_float16(column.type):
            return column.cast(pa.float32())  # DuckDB has no such type.
        if not isinstance(column.type, pa.ExtensionType):
            return column
    except _REFUSED:
        pass
    return pa.array([None if _is_missing(item) else str(item) for item in values], pa.string())


def _is_missing(item: object) -> bool:
    if isinstance(item, float):
        return item != item
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _durations(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Intervals without months are lengths of time, with which pandas can calculate."""
    if not pa.types.is_interval(column.type) or not len(column):
        return column
    import numpy as np

    array = column.combine_chunks()
    absent = array.is_null().to_numpy(zero_copy_only=False)
    parts = np.frombuffer(array.buffers()[1], "i4,i4,i8", len(array), 16 * array.offset)
    months, days, nanoseconds = (np.where(absent, 0, parts[f"f{n}"]) for n in range(3))
    if months.any() or (abs(days) > _MAX_DAYS).any():
        return column
    micro = days.astype("i8") * 86_400 * 10**6 + nanoseconds // 1000
    return pa.chunked_array([pa.array(micro, pa.duration("us"), mask=absent)])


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
            return _durations(column).to_pandas(
                date_as_object=False, integer_object_nulls=True, types_mapper=mapper
            )
        except _REFUSED:
            return pd.Series(pd.arrays.ArrowExtensionArray(column))

    frame = pd.DataFrame(dict(enumerate(map(series, table.columns))), copy=True)
    frame.columns = table.column_names
    return frame
