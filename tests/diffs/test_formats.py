"""Parquet, Feather, JSON, arrays, notebooks and images."""

import base64
import io
import json
import pickle
from decimal import Decimal

import nbformat
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tests.diffs.diff_harness import PENGUINS, facts, losses
from tests.diffs.direct import SAME
from tests.diffs.writers import WRITERS

FRAME = pd.read_csv(io.StringIO(PENGUINS))


def test_parquet_tells_rows_columns_and_declared_types(differ):
    after = FRAME.dropna().drop(columns="island").astype({"year": float, "sex": "category"})
    before = FRAME.to_parquet()
    gone, changed = differ.diff(
        differ.changed("a.parquet", before, after.to_parquet(index=False)),
        differ.changed("b.parquet", before, None),
    ).sections
    assert losses(changed) == ["11 rows removed", "1 column dropped: island"]
    assert "2 columns retyped: sex (string → category), year (int64 → double)" in facts(changed)
    assert losses(gone) == ["344 rows, 8 columns"]
    assert gone.samples[0].rows[0].cells[:3] == ("Adelie", "Torgersen", "39.1")


TIMES = pd.to_datetime(["2024-01-01 10:00:00.000000001", "2024-01-02 10:00:00.000000000"])


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        (["007", "8"], [7, 8], 1),
        (["NA", "a"], [None, "a"], 1),
        ([2**53 + 1, 1], [float(2**53), 1.0], 1),
        ([[1, 2], [3]], [[1, 2], [4]], 1),
        ([{"a": 1}, None], [{"a": 1}, None], 0),
        (TIMES, TIMES.as_unit("us"), 1),
        (TIMES.floor("s"), TIMES.as_unit("ms"), 0),
        ([Decimal("1.50"), None], [Decimal("1.5"), None], 0),
        (TIMES.tz_localize("UTC"), TIMES.tz_localize("UTC").floor("us"), 1),
        (TIMES - TIMES[1], (TIMES - TIMES[1]).as_unit("s"), 1),
        ([["a, b"], []], [["a", "b"], []], 1),
        ([2**64 - 1, 1], [-1, 1], 1),
        ([None, None], [True, None], 1),
        ([b"\xff", b"a"], [b"\xfe", b"a"], 1),
    ],
)
def test_parquet_values_are_compared_exactly_whatever_their_type(compared, old, new, edited):
    sides = (pd.DataFrame({"id": [1, 2], "x": values}).to_parquet() for values in (old, new))
    assert compared("a.parquet", *sides).facts[1] == ("1 row edited, in x (1)" if edited else SAME)


def notebook(*cells):
    made = [
        {"cell_type": "code", "id": name, "source": [source], "outputs": [{"text": "secret"}] * n}
        for name, source, n in cells
    ]
    return json.dumps({"cells": made, "metadata": {}, "nbformat": 4}, indent=1)


def test_a_notebook_is_compared_by_cell_and_its_outputs_only_counted(differ):
    before = notebook(("a", "load()", 1), ("b", "check()", 1), ("c", "x = 1", 0))
    after = notebook(("a", "load()", 0), ("c", "x = 2", 0), ("d", "plot()", 1))
    diff = differ.diff(differ.changed("n.ipynb", before, after))
    assert facts(diff.sections[0]) == [
        *("1 cell removed", "1 cell edited", "1 cell added"),
        *("The outputs of 1 cell changed", "2 → 1 output"),
    ]
    assert diff.text(samples=False).endswith(
        "@@ cell 2, code, removed @@\n-check()\n"
        "@@ cell 2, code, edited @@\n-x = 1\n+x = 2\n"
        "@@ cell 3, code, added @@\n+plot()\n"
    )
    assert "secret" not in diff.model_dump_json()


def test_images_are_drawn_again_small_and_none_of_their_bytes_pass(differ):
    info = PngInfo()
    info.add_text("comment", "smuggled")
    Image.new("RGB", (2000, 1000), "red").save(old := io.BytesIO(), "JPEG")
    Image.new("I;16", (30, 20), 4000).save(new := io.BytesIO(), "PNG", pnginfo=info)
    fake, real = differ.diff(
        differ.changed("fake.png", None, b"\x89PNG\r\n\x1a\n<script>"),
        differ.changed("plot.png", old.getvalue(), new.getvalue()),
    ).sections[::-1]
    assert facts(real)[0] == "2,000 \u00d7 1,000 pixels → 30 \u00d7 20 pixels"
    drawn = [base64.b64decode(each.png) for each in real.thumbnails]
    assert [Image.open(io.BytesIO(each)).size for each in drawn] == [(640, 320), (30, 20)]
    assert b"smuggled" not in drawn[1]
    assert not fake.thumbnails
    assert "it is damaged, or not what its name says" in facts(fake)[-1]


def test_a_notebook_that_is_only_saved_again_has_no_change(compared):
    output = {"output_type": "stream", "name": "stdout", "text": "1\n"}
    shown = {"output_type": "display_data", "data": {"text/plain": "a\nb"}, "metadata": {}}
    cell = nbformat.v4.new_code_cell("print(1)", outputs=nbformat.from_dict([output, shown]))
    made = nbformat.v4.new_notebook(cells=[cell])
    found = compared("n.ipynb", json.dumps(made), nbformat.writes(made))
    assert found.facts == ["No cell's source changed"]


def parquet(**options):
    def write(**columns):
        pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
        return buffer.getvalue()

    return write


def test_the_name_of_a_lists_item_is_no_change(compared):
    write = parquet(use_compliant_nested_type=False)
    lists = [
        pa.array([[1], []], pa.list_(pa.field(name, pa.int64()))) for name in ("array", "item")
    ]
    assert compared("a.parquet", *(write(x=each) for each in lists)).facts[1:] == [SAME]


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("us", "Europe/Oslo")], ids=str)
def test_a_time_past_pythons_range_is_compared(compared, kind):
    far = 400_000_000_000 * (1_000 if kind.unit == "ms" else 1_000_000)
    sides = (parquet()(id=[1, 2], at=pa.array([0, far + n], kind)) for n in (0, 1))
    found = compared("a.parquet", *sides)
    assert "1 row edited, in at (1)" in found.facts
    assert found.columns["at"].changes[0].was.startswith("14645-")


def test_a_feather_file_that_is_cut_short(compared):
    found = compared("a.feather", *map(WRITERS["a.feather"], (FRAME, FRAME[:3])))
    assert found.losses == ["341 rows removed"]


@pytest.mark.parametrize("index", [None, pd.RangeIndex(1, 345, name="n")], ids=["default", "named"])
def test_an_index_is_kept_however_pandas_stores_it(compared, index):
    frame = FRAME if index is None else FRAME.set_axis(index)
    found = compared("a.parquet", frame.to_parquet(), frame.dropna().to_parquet())
    assert found.losses == ["11 rows removed"]
    assert not any("column" in fact or "edited" in fact for fact in found.facts)
    lost = compared("a.parquet", frame.to_parquet(), frame.to_parquet(index=False)).losses
    assert lost == ([] if index is None else ["1 column dropped: n"])


def test_a_format_is_known_by_its_content(compared):
    found = compared("a.csv", FRAME.to_csv(index=False), FRAME[1:].to_parquet(index=False))
    assert found.facts[:2] == ["Its format is now Parquet, no longer CSV", "1 row removed"]
    assert not found.columns
    found = compared("export.xls", FRAME.to_csv(sep="\t"), FRAME[1:].to_csv(sep="\t"))
    assert found.losses == ["1 row removed"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1", '"1"'),
        ("null", '""'),
        ("true", '"true"'),
        ('{"a":1}', '{"a":2}'),
        ("9007199254740993", "9007199254740992"),
        ('"2024-01-01T10:00:00+01:00"', '"2024-01-01T09:00:00Z"'),
    ],
)
def test_json_values_are_compared_as_they_are_written(compared, old, new):
    sides = (f'{{"id": 1, "a/b": {cell}}}\n{{"id": 2, "a/b": 0.5}}\n' for cell in (old, new))
    assert "1 row edited, in a/b (1)" in compared("a.jsonl", *sides).facts


def npy(array, save=np.save):
    save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


GRID = np.where(np.arange(24) == 5, np.nan, np.arange(24) + 1.0).reshape(6, 4)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (np.asfortranarray(GRID), [SAME]),
        (GRID.astype("float32"), ["Type float64 → float32"]),
        (
            np.where(GRID > 21, GRID * 2, GRID),
            ["3 of 24 cells changed", "value: \u00d7 2, in 3 cells"],
        ),
        (GRID[[0, 1, 3, 4, 5]], ["Shape 6 \u00d7 4 → 5 \u00d7 4", "1 row removed", "6 → 5 rows"]),
        (
            GRID.reshape(4, 6),
            ["Shape 6 \u00d7 4 → 4 \u00d7 6", "The same values, in the same order"],
        ),
        (
            GRID.T,
            [
                "Shape 6 \u00d7 4 → 4 \u00d7 6",
                "Not compared: its cells, since the shapes do not line up",
            ],
        ),
    ],
    ids=range(6),
)
def test_an_array_by_shape_type_and_cells(compared, after, said):
    assert compared("a.npy", npy(GRID), npy(after)).facts == said


def test_arrays_in_an_archive_go_by_name(compared):
    before = npy(GRID, lambda file, array: np.savez_compressed(file, x=array, y=array[0]))
    found = compared("a.npz", before, npy(GRID, lambda file, array: np.savez(file, x=-array)))
    assert found.losses == ["1 array removed: y (4, float64)"]
    assert "x: 23 of 24 cells changed" in found.facts


def test_a_pickle_is_never_opened_and_that_is_listed_with_the_losses(differ):
    objects = [npy(np.array([{"a": n}])) for n in (1, 2)]
    diff = differ.diff(
        differ.changed("a.npy", *objects),
        differ.changed("b.pkl", pickle.dumps(FRAME), pickle.dumps(FRAME[:3])),
        differ.changed("c.xlsx", WRITERS["a.xlsx"](FRAME[:3]), b"PK\3\4 cut short"),
    )
    assert {section.name: losses(section) for section in diff.sections} == {
        "a.npy": ["Not compared: it holds pickled objects, which are never opened"],
        "b.pkl": ["Not compared: it is a Python pickle"],
        "c.xlsx": ["Not compared: it is damaged, protected by a password, or no workbook"],
    }
