"""The arrays behind pandas' columns and indexes.

Each is taken apart into NumPy or Arrow arrays, and put together again by a public constructor
that checks its parts. Arrow's own conversion is not used: it loses dtypes, refuses mixed objects,
and trusts the metadata that comes with the data.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbgate.values.coding import Decoders, Node, Reader, Unmovable, Writer

_MASKED = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}
# Below this, JSON is quicker than loading Arrow.
_MANY = 10_000


def encode_column(writer: Writer, column: Any) -> Node:
    """`column` is a Series or an Index."""
    dtype, array = column.dtype, column.array
    if isinstance(dtype, np.dtype):
        return _numpy(writer, np.asarray(array))
    if isinstance(dtype, pd.StringDtype):
        return ["pandas.strings", _strings(writer, array), dtype.storage, dtype.na_value is pd.NA]
    if isinstance(dtype, pd.ArrowDtype):
        return ["pandas.arrow", writer.encode(array.__arrow_array__())]
    if isinstance(dtype, pd.CategoricalDtype):
        return ["pandas.categories", *writer.each([array.codes, dtype.categories, dtype.ordered])]
    if isinstance(dtype, pd.DatetimeTZDtype):
        return ["pandas.zoned", *writer.each([np.asarray(array.tz_convert(None)), dtype.tz])]
    if isinstance(dtype, pd.PeriodDtype):
        return ["pandas.periods", writer.encode(array.asi8), dtype.name]
    if isinstance(dtype, pd.IntervalDtype):
        return ["pandas.intervals", *writer.each([array.left, array.right, array.closed])]
    if isinstance(dtype, pd.SparseDtype):
        return ["pandas.sparse", *writer.each([array.to_dense(), dtype.fill_value])]
    if type(array) in _MASKED.values():
        data = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return ["pandas.masked", *writer.each([data, array.isna()])]
    raise Unmovable(f"it has a column of dtype {dtype}. Convert that with .astype()")


def _numpy(writer: Writer, array: Any) -> Node:
    if array.dtype == object and len(array) >= _MANY and set(map(type, array)) <= {str, type(None)}:
        with suppress(ImportError, UnicodeEncodeError):
            import pyarrow as pa

            return ["pandas.text", writer.encode(pa.chunked_array([array], pa.large_string()))]
    return writer.encode(array)


def _strings(writer: Writer, array: Any) -> Node:
    if array.dtype.storage == "python":
        return _numpy(writer, array.to_numpy(object, na_value=None))
    return writer.encode(array.__arrow_array__())


def _read_strings(reader: Reader, data: Node, storage: str, uses_na: bool) -> object:
    # Before pandas 2.3, the name of the storage said what stands for a missing string.
    is_implied = uses_na or storage == "pyarrow_numpy"
    dtype = pd.StringDtype(storage) if is_implied else pd.StringDtype(storage, np.nan)
    if storage == "python":
        return pd.array(reader.decode(data), dtype)
    return dtype.__from_arrow__(reader.decode(data))


def _read_masked(reader: Reader, data: Node, mask: Node) -> object:
    values = reader.decode(data)
    return _MASKED[values.dtype.kind](values, reader.decode(mask))


def _read_zoned(reader: Reader, data: Node, zone: Node) -> object:
    return pd.DatetimeIndex(reader.decode(data), tz="UTC").tz_convert(reader.decode(zone)).array


DECODERS: Decoders = {
    "pandas.text": lambda r, data: r.decode(data).to_numpy().copy(),
    "pandas.strings": _read_strings,
    "pandas.arrow": lambda r, data: pd.arrays.ArrowExtensionArray(r.decode(data)),
    "pandas.categories": lambda r, *parts: pd.Categorical.from_codes(*r.each(list(parts))),
    "pandas.zoned": _read_zoned,
    "pandas.periods": lambda r, data, name: pd.arrays.PeriodArray(
        r.decode(data), dtype=pd.PeriodDtype(name)
    ),
    "pandas.intervals": lambda r, *parts: pd.arrays.IntervalArray.from_arrays(*r.each(list(parts))),
    "pandas.sparse": lambda r, data, fill: pd.arrays.SparseArray(
        r.decode(data), fill_value=r.decode(fill)
    ),
    "pandas.masked": _read_masked,
}
