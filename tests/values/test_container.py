import contextlib
import json
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.values import container
from nbgate.values.codec import Unmovable, Unreadable
from tests.values.moving import moved


def written(values):
    with tempfile.TemporaryFile() as file:
        container.write(file, values)
        file.seek(0)
        return file.read()


def read(data, how=container.read):
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.flush()
        return how(file)


def forged(node, block=b"", blocks=1):
    head = written({}).partition(b"\n")[0] + b"\n"
    index = json.dumps([[[len(head), len(head + block)]] * blocks, {"x": node}]).encode()
    return head + block + index + len(index).to_bytes(8, "little")


def stream(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ({"model": object()}, "the type object is not plain data. Turn it into"),
        (pd.Series([print]), "builtin_function_or_method"),
        (pl.LazyFrame({"a": [1]}), "Call .collect()"),
        (pl.Series([object()], dtype=pl.Object), "a column of type Object"),
        (np.zeros(1, [("a", object)]), "Turn it into a DataFrame"),
        (looped(), "holds itself"),
    ],
    ids=range(6),
)
def test_what_cannot_move_is_named_with_the_way_out(value, why):
    with pytest.raises(Unmovable, match="`thing` cannot be moved") as caught:
        written({"fine": 1, "thing": value})
    assert why in str(caught.value)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x80\x04K\x01.",
        forged(["os.system", "true"]),
        forged(["plain.pickle", 0]),
        forged(["plain.zone", "../../outside"]),
        forged(["numpy.array", "|O", [1], False, 0], bytes(8)),
        forged(["numpy.array", "<i8", [2], False, 0], bytes(8)),
        forged(["plain.list", [["plain.bytes", 0], ["plain.bytes", 0]]], b"twice"),
        forged(["plain.bytes", 1], b"shared", blocks=2),
        forged(["pandas.categories", ["plain.list", [5]], ["plain.list", ["a"]], False]),
        forged(["pandas.index", ["pandas.periods", 8, "period[M]"], None, None]),
        forged(["pandas.periods", ["numpy.array", "<i8", [], False, 0], "period[M]"], bytes(8)),
        forged(
            ["pandas.categories", ["plain.range", 0, 3, 1], ["pandas.range", 0, 3, 1, 0], False]
        ),
        forged(["pandas.text", ["pyarrow.chunks", 0]], stream(pa.table({"a": pa.nulls(3)}))),
        forged(["pyarrow.table", 0], stream(pa.table({"a": [{"~": 1}]})).replace(b"~", b"\x97")),
        forged(["numpy.array", "<M8[0s]", [1], False, 0], bytes(8)),
        forged(["polars.frame", 0, ["a"]], stream(pa.table({"a": pa.nulls(1, pa.decimal256(70))}))),
        forged(
            ["pyarrow.table", 0],
            stream(pa.table({"a": ["abc"]})).replace(b"\3\0\0\0abc", b"\0\0\0\1abc"),
        ),
    ],
    ids=range(18),
)
def test_a_forged_file_is_refused(data):
    with pytest.raises(Unreadable, match="cannot be read"):
        read(data)


class Noted(pa.ExtensionType):
    built = 0

    def __init__(self):
        super().__init__(pa.int64(), "example.noted")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        cls.built += 1
        return cls()


@pytest.mark.parametrize("nested", [False, True])
def test_the_code_of_an_arrow_extension_type_is_never_run(nested):
    column = pa.ExtensionArray.from_storage(Noted(), pa.array([1]))
    table = pa.table({"a": pa.StructArray.from_arrays([column], ["b"]) if nested else column})
    with contextlib.ExitStack() as stack:
        pa.register_extension_type(Noted())
        stack.callback(pa.unregister_extension_type, "example.noted")
        data, before = forged(["pyarrow.table", 0], stream(table)), Noted.built
        with pytest.raises(Unreadable, match="extension type"):
            read(data)
        assert Noted.built == before
        assert moved(table)["a"].to_pylist() == ([{"b": 1}] if nested else [1])


def test_pandas_metadata_on_an_arrow_table_is_dropped():
    table = pa.Table.from_pandas(pd.DataFrame({"a": [1]}))
    assert read(forged(["pyarrow.table", 0], stream(table)))["x"].schema.pandas_metadata is None


SAMPLE = written({"x": pd.DataFrame({"a": ["x", None], "b": pd.Categorical([1, 2]), "c": 1.5})})


@settings(max_examples=300)
@given(st.integers(0, len(SAMPLE) - 1), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_gives_sound_values(at, byte):
    try:
        values = read(SAMPLE[:at] + bytes([byte]) + SAMPLE[at + 1 :])
    except Unreadable:
        return
    assert repr(values).startswith("{")


def test_values_with_rows_are_read_as_arrow_tables():
    frame = pd.DataFrame(
        {0: [1, "a"], "month": pd.period_range("2024-01", periods=2, freq="M")},
        pd.Index([5, 6], name="id"),
    )
    values = {
        "frame": frame,
        "series": pd.Series([1.5, np.nan]),
        "polars": pl.DataFrame({"a": [1]}),
        "matrix": np.eye(1, 2),
        "rows": [{"a": 1}, {"b": "x"}],
        "ids": [1, 2],
        "labelled": pd.DataFrame({"a": [1]}, ["mean"]),
        "filtered": pd.DataFrame({"a": [1]}, [7]),
    }
    tables = read(written(values), container.read_tables)
    assert {name: table.to_pydict() for name, table in tables.items()} == {
        "frame": {"id": [5, 6], "0": ["1", "a"], "month": ["2024-01", "2024-02"]},
        "series": {"series": [1.5, None]},
        "polars": {"a": [1]},
        "matrix": {"column0": [1.0], "column1": [0.0]},
        "rows": {"a": [1, None], "b": [None, "x"]},
        "ids": {"ids": [1, 2]},
        "labelled": {"index": ["mean"], "a": [1]},
        "filtered": {"a": [1]},
    }
    with pytest.raises(Unreadable, match="`n` is not a table"):
        read(written({"n": 1}), container.read_tables)


def test_intervals_without_months_become_durations_and_lists_keep_their_digits():
    interval = pa.month_day_nano_interval()
    spans, months = (pa.array([(n, 1, -1000), None], interval) for n in (0, 1))
    with tempfile.TemporaryFile() as file:
        container.write_table(file, pa.table([spans, months, [[2**62 + 1, None], []]], list("abc")))
        frame = container.read(file)["table"]
    assert frame.a.tolist() == [pd.Timedelta(days=1, microseconds=-1), pd.NaT]
    assert frame.b[0].months == 1
    assert list(frame.c[0]) == [2**62 + 1, None]


def test_the_result_of_a_query_is_read_as_a_writable_frame_that_loses_no_digit():
    table = pa.table([[2**62 + 1, None], [1.5, 2.5], [True, None]], ["a", "a", "b"])
    with tempfile.TemporaryFile() as file:
        container.write_table(file, table)
        frame = container.read(file)["table"]
    frame.iloc[0, 1] = 9
    assert list(frame.columns) == ["a", "a", "b"]
    assert list(map(str, frame.dtypes)) == ["Int64", "float64", "boolean"]
    assert frame.iloc[0].tolist() == [2**62 + 1, 9, True]
