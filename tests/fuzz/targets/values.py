"""What a sandbox sends as values is refused, or is plain data that can be shown and sent on.

The input is a file's index, a line end and its blocks.
"""

import datetime as dt
import os
import tempfile
import warnings
import zoneinfo
from contextlib import contextmanager, suppress
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from nbgate.values import container, frames, plain
from nbgate.values.codec import Unreadable

_LENGTH = 8
_VALUES = [
    {"a": [1, 2.5, None, "é"], (1, 2): {b"x", 10**700}, "c": [1j, range(3), Decimal("1.5")]},
    [dt.datetime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo("UTC")), dt.timedelta(1), Fraction(1, 3)],
    [np.eye(2, dtype="f4").T, np.array(["ab"]), np.array([1, "a"], object), np.int8(1)],
    [np.zeros(1, [("a", "i2"), ("b", "M8[D]")]), np.ma.masked_equal([1, 2], 2)],
    pd.DataFrame({"a": pd.array([1, None]), "b": pd.Categorical(["x", "y"])}, [5, 6]),
    pd.Series([1.0, 0], pd.MultiIndex.from_tuples([(1, 2), (1, 3)]), "Sparse[float]"),
    [pd.date_range("2024", periods=2, tz="UTC"), pd.period_range("2024", periods=2, freq="M")],
    [pd.interval_range(0, 2), pd.NA, pd.DataFrame(np.ones((2, 2)))],
    pd.DataFrame({"a": pd.array(["x"], "string[pyarrow]"), "b": pd.array(["y"], "string[python]")}),
    [pd.Timestamp(0), pd.Interval(0, 1), pd.array([1], "int8[pyarrow]"), pd.Int8Dtype()],
    pl.Series("a", [[1], []]),
    pa.table({"a": ["x", None], "b": [[1], []], "c": pa.array(["u", "u"]).dictionary_encode()}),
]


def _seed(value):
    with tempfile.TemporaryFile() as file:
        container.write(file, {"a": value})
        file.seek(0)
        data = file.read()
    start = len(data) - _LENGTH - int.from_bytes(data[-_LENGTH:], "little")
    return data[start:-_LENGTH] + b"\n" + data[:start]


SEEDS = list(map(_seed, _VALUES))
WORDS = [
    *(*plain.DECODERS, *frames.DECODERS, "numpy.array", "numpy.scalar", "pyarrow.array"),
    *(
        '"|O"',
        '"<U1"',
        '"V0"',
        "[0s]",
        "null",
        "true",
        "[]",
        "-1",
        "0",
        "7",
        "1e99",
        "9" * 18,
        '"a",',
    ),
]


@contextmanager
def target(folder):
    with open(folder / "values", "w+b") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield lambda data: check(file.fileno(), data)


def check(file, data):
    index, _, blocks = data.partition(b"\n")
    os.ftruncate(file, 0)
    os.pwrite(file, blocks + index + len(index).to_bytes(_LENGTH, "little"), 0)
    try:
        values = container.read(file)
    except Unreadable as error:
        assert len(str(error)) < 500  # noqa: PT017
        return False
    # A date can lie past what Python prints, but nothing may crash.
    with suppress(Exception, pl.exceptions.PanicException):
        repr(values)
    container.write(file, values)
    again = container.read(file)
    assert list(map(type, again.values())) == list(map(type, values.values()))
    return True
