"""pandas' frames, series, indexes and scalars."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nbgate.values import columns
from nbgate.values.codec import Decoders, Node, Reader, Unmovable, Writer, unknown
from nbgate.values.columns import INDEXES, encode_column, read_column, read_numbers

# pandas warns about a frame whose columns lie in more than 100 separate arrays.
_WIDE = 50


def encode(writer: Writer, value: Any) -> Node:
    if isinstance(value, pd.DataFrame):
        labels = writer.each([value.index, value.columns])
        return ["pandas.frame", _cells(writer, value), *labels, _attrs(writer, value)]
    if isinstance(value, pd.Series):
        labels = writer.each([value.index, value.name])
        return ["pandas.series", encode_column(writer, value), *labels, _attrs(writer, value)]
    if isinstance(value, pd.Index):
        return _index(writer, value)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return ["pandas.array", encode(writer, pd.Series(value, dtype=value.dtype, copy=False))]
    if isinstance(value, pd.api.extensions.ExtensionDtype):
        return ["pandas.dtype", encode(writer, pd.Series([], dtype=value))]
    return _scalar(writer, value)


def _cells(writer: Writer, frame: pd.DataFrame) -> Node:
    dtypes = set(frame.dtypes)
    uniform = len(dtypes) == 1 and all(
        isinstance(d, np.dtype) and d.kind in "biufc" for d in dtypes
    )
    # A frame that was made from a matrix still lies in memory row by row.
    if uniform and (frame.shape[1] > _WIDE or not frame.iloc[:, 0].to_numpy().flags.contiguous):
        return writer.encode(frame.to_numpy())
    return ["plain.list", [encode_column(writer, column) for _, column in frame.items()]]


def _attrs(writer: Writer, value: Any) -> Node:
    """Encode `attrs`. If they cannot be encoded, they are dropped and the data still moves."""
    kept = {}
    for key, item in value.attrs.items():
        with suppress(Unmovable):
            kept[key] = writer.each([key, item])
    return list(kept.values())


def _index(writer: Writer, index: Any) -> Node:
    names = writer.each(list(index.names))
    if isinstance(index, pd.RangeIndex):
        return ["pandas.range", index.start, index.stop, index.step, *names]
    if isinstance(index, pd.MultiIndex):
        return ["pandas.levels", writer.each(index.levels), writer.each(index.codes), names]
    regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return [
        "pandas.index",
        encode_column(writer, index),
        *names,
        index.freqstr if regular else None,
    ]


def _scalar(writer: Writer, value: object) -> Node:
    if value is pd.NA or value is pd.NaT:
        return ["pandas.missing", value is pd.NA]
    if isinstance(value, pd.Timestamp | pd.Timedelta | pd.Period):
        return ["pandas.scalar", encode_column(writer, pd.Index([value]))]
    if isinstance(value, pd.Interval):
        return ["pandas.interval", *writer.each([value.left, value.right, value.closed])]
    raise unknown(value)


def _series(array: Any) -> pd.Series:
    return pd.Series(array, dtype=array.dtype, copy=False)


def _read_frame(reader: Reader, cells: Node, index: Node, labels: Node, attrs: Node) -> object:
    rows = reader.part(index, *INDEXES)
    if cells[0] == "plain.list":
        data = [read_column(reader, column) for column in cells[1]]
        series = dict(enumerate(map(_series, data)))
        if any(len(column) != len(rows) for column in data):
            raise ValueError("its columns differ in length")
        frame = pd.DataFrame(series, index=pd.RangeIndex(len(rows)), copy=len(data) > _WIDE)
    else:
        frame = pd.DataFrame(reader.part(cells, "numpy.array"), copy=False)
    frame.index, frame.columns = rows, reader.part(labels, *INDEXES)
    frame.attrs = dict(map(reader.each, attrs))
    return frame


def _read_series(reader: Reader, data: Node, index: Node, name: Node, attrs: Node) -> object:
    series = _series(read_column(reader, data))
    series.index, series.name = reader.part(index, *INDEXES), reader.decode(name)
    series.attrs = dict(map(reader.each, attrs))
    return series


def _read_index(reader: Reader, data: Node, name: Node, frequency: str | None) -> object:
    array = read_column(reader, data)
    index = pd.Index(array, array.dtype, False, reader.decode(name), tupleize_cols=False)
    if frequency:
        # The name of a calendar with its own holidays does not describe the dates.
        with suppress(ValueError):
            return type(index)(index, freq=frequency)
    return index


def _read_result(reader: Reader, table: Node) -> object:
    from nbgate.values.tables import to_frame

    return to_frame(reader.part(table, "pyarrow.table"))


DECODERS: Decoders = {
    **columns.DECODERS,
    "pandas.frame": _read_frame,
    "pandas.series": _read_series,
    "pandas.array": lambda r, series: r.part(series, "pandas.series").array,
    "pandas.dtype": lambda r, series: r.part(series, "pandas.series").dtype,
    "pandas.index": _read_index,
    "pandas.range": lambda r, a, b, step, name: pd.RangeIndex(a, b, step, name=r.decode(name)),
    "pandas.levels": lambda r, levels, codes, names: pd.MultiIndex(
        [r.part(level, *INDEXES) for level in levels],
        [read_numbers(r, each, "i") for each in codes],
        names=r.each(names),
    ),
    "pandas.missing": lambda r, is_na: pd.NA if is_na else pd.NaT,
    "pandas.scalar": lambda r, data: pd.Index(read_column(r, data))[0],
    "pandas.interval": lambda r, *parts: pd.Interval(*r.each(list(parts))),
    "pandas.result": _read_result,
}
