"""Parquet, notebooks, images and databases, each parsed in a real sandbox."""

import base64
import io
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import pandas as pd
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from nbgate.diffs.inside.parquet import compare_parquet
from tests.diffs.diff_harness import PENGUINS, facts, losses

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
        ([None, None], [True, None], 1),
        ([b"\xff", b"a"], [b"\xfe", b"a"], 1),
    ],
)
def test_parquet_values_are_compared_exactly_whatever_their_type(tmp_path, old, new, edited):
    for name, values in (("old", old), ("new", new)):
        pd.DataFrame({"id": [1, 2], "x": values}).to_parquet(tmp_path / name)
    found = compare_parquet(str(tmp_path / "old"), str(tmp_path / "new"))
    assert found.facts[1]["text"] == ("1 row edited, in x (1)" if edited else "No value changed")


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


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect], ids=["sqlite", "duckdb"])
def test_a_database_tells_its_tables_and_their_rows(differ, connect):
    def after(*statements):
        with closing(connect(str(differ.outside / "shop.db"))) as connection:
            for statement in statements:
                connection.execute(statement)
            connection.commit()
        return (differ.outside / "shop.db").read_bytes()

    old = after(
        'CREATE TABLE "a ""b" (x INT)',
        "CREATE TABLE t (x INT)",
        "INSERT INTO t VALUES (1), (2), (3)",
    )
    new = after('DROP TABLE "a ""b"', "CREATE TABLE u (x INT)", "DELETE FROM t WHERE x > 1")
    changed = differ.changed("shop.db", old, new)
    (section,) = differ.diff(changed).sections
    assert losses(section) == ['1 table dropped: a "b (0 rows)', "t: 2 fewer rows (3 → 1)"]
    assert "1 table added: u (0 rows)" in facts(section)
    logged = differ.diff(changed, differ.changed("shop.db-wal", None, b"\0\1"))
    assert "part of the database is in its log" in logged.brief()
