import collections
import datetime as dt
import warnings
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_np
from polars.testing import assert_frame_equal, assert_series_equal

from tests.values.moving import assert_same, moved

quick = settings(max_examples=60, suppress_health_check=list(HealthCheck))

ZONES = st.sampled_from(
    [None, dt.UTC, ZoneInfo("Europe/Oslo"), dt.timezone(dt.timedelta(hours=-3))]
)
KEYS = st.none() | st.booleans() | st.integers() | st.text() | st.binary() | st.dates() | st.uuids()
SCALARS = st.one_of(
    KEYS,
    st.text(st.characters(categories=["Cs"]), max_size=1),
    st.floats(),
    st.complex_numbers(),
    st.decimals(),
    st.fractions(),
    st.datetimes(timezones=ZONES),
    st.times(timezones=ZONES),
    st.timedeltas(),
)
PLAIN = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.sets(KEYS),
        st.frozensets(KEYS),
        st.dictionaries(KEYS | st.tuples(KEYS, KEYS), inner),
    ),
    max_leaves=12,
)
DAYS = pd.date_range("2024-03-29", periods=4)
COLUMNS = {
    "int8": pd.Series([1, -2, 3, 4], dtype="int8"),
    "uint64": pd.Series([1, 2, 3, 2**64 - 1], dtype="uint64"),
    "float32": pd.Series([1.5, np.nan, np.inf, -0.0], dtype="float32"),
    "complex": pd.Series([1j, 2, 3, 4]),
    "bool": pd.Series([True, False, True, True]),
    "Int64": pd.Series([2**62 + 1, None, 3, 4], dtype="Int64"),
    "UInt8": pd.Series([1, None, 3, 4], dtype="UInt8"),
    "Float32": pd.Series([1.5, None, 3, 4], dtype="Float32"),
    "boolean": pd.Series([True, None, False, True], dtype="boolean"),
    "str": pd.Series(["a", None, "é", ""], dtype="str"),
    "string[python]": pd.Series(["a", None, "é", ""], dtype="string[python]"),
    "string[pyarrow]": pd.Series(["a", None, "é", ""], dtype="string[pyarrow]"),
    "text objects": pd.Series(["a", None, np.nan, "d"], dtype=object),
    "mixed objects": pd.Series([1, "two", 3.0, Decimal(4)], dtype=object),
    "pandas objects": pd.Series([pd.NA, pd.NaT, DAYS[0], pd.Period("2024Q1")], dtype=object),
    "dates": pd.Series(DAYS.date),
    "seconds": pd.Series([*DAYS[:3], pd.NaT]).dt.as_unit("s"),
    "zoned": pd.Series(DAYS.tz_localize("Europe/Oslo")).dt.as_unit("ns"),
    "offset": pd.Series(DAYS.tz_localize("+05:30")),
    "durations": pd.Series(DAYS - DAYS[1]),
    "periods": pd.Series(pd.PeriodIndex(["2024-01", None, "2024-03", "2024-04"], freq="M")),
    "intervals": pd.Series(pd.interval_range(0, 4, closed="left")),
    "categories": pd.Series(pd.Categorical(["b", None, "a", "b"], ["z", "b", "a"], ordered=True)),
    "bins": pd.Series(pd.cut([1, 5, 9, 2], 3)),
    "sparse": pd.Series(pd.arrays.SparseArray([0, 0, 7, 0])),
    "arrow": pd.Series([1, None, 3, 4], dtype="int16[pyarrow]"),
}
LABELS = st.sampled_from(["a", "b", 0, 1.5, ("x", 1), dt.date(2024, 1, 1)])


@st.composite
def frames(draw):
    rows = draw(st.lists(st.integers(0, 3), max_size=6))
    kinds = st.sampled_from(list(COLUMNS))
    columns = [COLUMNS[k].take(rows).reset_index(drop=True) for k in draw(st.lists(kinds))[:5]]
    frame = pd.DataFrame(dict(enumerate(columns)), index=range(len(rows)))
    frame.columns = pd.Index([draw(LABELS) for _ in columns], tupleize_cols=False)
    indexable = kinds.filter(lambda kind: kind not in ("sparse", "pandas objects"))
    levels = [COLUMNS[kind].take(rows) for kind in draw(st.lists(indexable, max_size=2))]
    if len(levels) == 1:
        frame.index = pd.Index(levels[0], dtype=levels[0].dtype, name=draw(LABELS))
    elif levels:
        frame.index = pd.MultiIndex.from_arrays(levels, names=[draw(LABELS), None])
    return frame


@quick
@given(PLAIN)
def test_plain_values_arrive_as_they_were_sent(value):
    assert_same(moved(value), value)


@quick
@given(st_np.arrays(st_np.nested_dtypes(max_leaves=3), st_np.array_shapes(min_dims=0, min_side=0)))
def test_arrays_of_any_dtype_and_layout_arrive_writable(array):
    for sent in (array, array.T, array[::2] if array.ndim else array):
        got = moved(sent)
        assert_same(got, sent)
        assert got.flags.writeable


@quick
@given(frames())
def test_frames_keep_their_index_labels_and_dtypes(frame):
    assert_same(moved(frame), frame)


@pytest.mark.parametrize("kind", [kind for kind in COLUMNS if kind != "sparse"])
def test_a_column_of_any_dtype_arrives_intact_and_can_be_changed(kind):
    sent = COLUMNS[kind].to_frame("x")
    got = moved(sent)
    assert_same(got, sent)
    got.iloc[0, 0] = sent.iloc[2, 0]
    assert repr(got.iloc[0, 0]) == repr(sent.iloc[2, 0])


@pytest.mark.parametrize(
    "value",
    [
        np.float32(1.5),
        np.datetime64("2024-01-01"),
        np.str_("a"),
        np.str_(""),
        np.array([[1, "a"], [None, (1, 2)]], dtype=object),
        np.array(["a", "bc"], dtype="T"),
        np.ma.masked_array([1, 2], [True, False]),
        pd.Timestamp("2024-10-27 02:30:00.000000001", tz="UTC").tz_convert("Europe/Oslo"),
        pd.Timedelta(1),
        pd.Interval(0, 1.5),
        pd.Series([1, 2, 3, 4], DAYS, name=("a", 1)),
        pd.Series([[1], {"a": (2,)}, np.int8(3)]),
        pd.Series(["a", None] * 10_000, dtype=object),
        pd.Series(["\ud800"] * 10_000, dtype=object),
        pd.array([1, None]),
        pd.RangeIndex(10, 0, -3, name="n"),
        pd.DataFrame(),
        pd.DataFrame(np.arange(6.0).reshape(3, 2), copy=False),
        pd.DataFrame({"k": [1, 1], "j": ["a", "b"], "v": 2.0}).pivot(index="k", columns="j"),
        [range(3), Path("a/b"), bytearray(b"x"), -(10**700)],
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_values_arrive_as_they_were_sent(value):
    assert_same(moved(value), value)


def test_a_frames_dtypes_and_a_dicts_keys_can_move():
    frame = pd.DataFrame({"a": [1], "b": ["x"], "c": [object()], "d": pd.Categorical(["y"])})
    assert moved(frame.dtypes).to_dict() == frame.dtypes.to_dict()
    assert moved({"a": 1}.keys()) == ["a"]


def test_a_subclass_arrives_as_the_class_that_it_is_built_on():
    point = collections.namedtuple("Point", "x y")(1, 2)
    assert_same(moved([point, collections.Counter("aa")]), [(1, 2), {"a": 2}])


def test_notes_on_a_frame_that_cannot_move_are_left_behind():
    frame = pd.DataFrame({"a": [1]})
    frame.attrs = {"unit": "g", "reader": print}
    assert moved(frame).attrs == {"unit": "g"}


def test_a_column_can_be_added_to_a_wide_frame_without_a_warning():
    got = moved(pd.DataFrame({n: [n if n % 2 else n / 2] for n in range(300)}))
    with warnings.catch_warnings(action="error"):
        got["new"] = 1
    assert got.shape == (1, 301)


def test_a_large_frame_can_be_changed_in_place():
    got = moved(pd.DataFrame({"x": np.ones(3_000_000)}))
    got.loc[5, "x"] = 3
    assert got.x.sum() == 3_000_002


def test_arrow_values_keep_their_types_and_metadata():
    table = pa.table(
        {"a": [[1], None], "b": pa.array(["x", "x"]).dictionary_encode(), "c": [{"d": 1}, None]}
    ).replace_schema_metadata({"unit": "g"})
    assert moved(table).equals(table, check_metadata=True)
    for value in (table.to_batches()[0], table["a"], table["b"].chunk(0), table.slice(0, 0)):
        assert moved(value).equals(value)


def test_polars_values_keep_their_dtypes():
    frame = pl.DataFrame(
        {
            "": [1, None],
            "category": pl.Series(["a", "b"], dtype=pl.Categorical),
            "enum": pl.Series(["a", None], dtype=pl.Enum(["z", "a"])),
            "when": pl.Series([dt.datetime(2024, 1, 1), None]).dt.replace_time_zone("Asia/Tokyo"),
            "nested": [[{"a": "x"}], []],
            "money": [Decimal("1.50"), None],
        }
    )
    assert_frame_equal(moved(frame), frame)
    assert_series_equal(moved(frame["enum"]), frame["enum"])
