"""Losses that edit no cell, or that a count of edited cells would not tell."""

import io
import sqlite3

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbgate.diffs.spreadsheet import inert
from tests.diffs.diff_harness import PENGUINS, losses
from tests.diffs.direct import SAME
from tests.diffs.test_workbooks import sheet
from tests.diffs.writers import WRITERS, database

BODY = [["id", "a", "b", "c"], [1, 2, 3, 4], [2, 3, 4, 5]]


def through_pandas(text):
    return pd.read_csv(io.StringIO(text)).to_csv(index=False)


def contrasts(found):
    """What is shown before and after, apart from the rows of tables."""
    samples = [sample for sample in found.report.samples if sample.number is None]
    return [(row.was[1], row.cells[1]) for sample in samples for row in sample.rows]


@pytest.mark.parametrize(("rate", "now"), [(None, "Rate"), (0.5, "Rate, 0.5")])
def test_a_cell_above_the_header_is_shown_with_its_old_value(compared, rate, now):
    found = compared("a.xlsx", *(sheet(["Rate", each], [], *BODY) for each in (0.19, rate)))
    assert found.losses == ["Sheet: The lines above the header changed"]
    assert contrasts(found) == [("Rate, 0.19", now)]
    assert SAME not in " ".join(found.facts)
    assert "0.19" not in " ".join(found.facts)


def test_a_line_above_the_header_of_a_csv_file_is_lost_only_if_it_goes(compared):
    short, long = (f"{title}\n\n{PENGUINS}" for title in ("Penguins", "Penguins\nRate 0.19"))
    lost, gained = compared("a.csv", long, short), compared("a.csv", short, long)
    assert (lost.losses, gained.losses) == (["The lines above the header changed"], [])
    assert (contrasts(lost), contrasts(gained)) == ([("Rate 0.19", "")], [("", "Rate 0.19")])
    assert SAME not in lost.facts + gained.facts


def test_the_parts_of_a_dataset_have_titles_and_metadata_too(differ):
    def parts(folder, suffix, *sides):
        return [differ.changed(f"{folder}/part-{n}.{suffix}", *sides) for n in range(2)]

    titled = parts("a", "csv", f"Rate 0.19\n\n{PENGUINS}", PENGUINS)
    tagged = parts("b", "parquet", parquet({"unit": "g"}), parquet({}))
    assert {each.name: losses(each) for each in differ.diff(*titled, *tagged).sections} == {
        "a/": ["The lines above the header are gone"],
        "b/": ["Metadata lost: unit"],
    }


@pytest.mark.parametrize(
    ("before", "loss"),
    [
        ("country,c\nNamibia,NA\nNorway,NO\nSweden,SE\n", "c: the text NA became empty, in 1 cell"),
        ("drug,c\na,None\nb,nuts\nc,\n", "c: the text None became empty, in 1 cell"),
        ("id,c\n1,250.10\n2,250.1\n3,250.00\n4,250.0\n", "c: 4 distinct texts became 2"),
        ("c,n\n1E5,1\n2E3,2\n", "c: codes like 1E5 became numbers, in 2 cells"),
    ],
    ids=["NA", "None", "merged", "wells"],
)
def test_text_that_pandas_cannot_give_back_is_a_loss(compared, before, loss):
    found = compared("a.csv", before, through_pandas(before))
    assert found.losses == [loss]
    assert SAME not in found.facts


def test_numbers_and_their_gaps_are_only_respelt(compared):
    before = "id,x\n1,NA\n2,\n3,2.50\n4,2.50\n5,1E+05\n6,7\n"
    found = compared("a.csv", before, through_pandas(before))
    assert (found.losses, SAME in found.facts) == ([], True)


def parquet(metadata, field=None):
    schema = pa.schema([pa.field("id", pa.int64(), metadata=field)], metadata)
    pq.write_table(pa.table({"id": [1, 2]}, schema), file := io.BytesIO())
    return file.getvalue()


def test_lost_metadata_is_a_loss_unless_it_names_the_writer(compared):
    before = parquet({"geo": "crs", "org.apache.spark.version": "3.5"}, {"unit": "g"})
    found = compared("a.parquet", before, parquet({"writer.model.name": "other"}))
    assert found.losses == ["Metadata lost: geo, unit of id"]
    assert contrasts(found) == [("crs", ""), ("g", "")]
    frame = pd.DataFrame({"id": [1, 2]})
    assert compared("a.parquet", frame.to_parquet(), parquet({})).facts[1:] == [SAME]


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        (lambda c: c.cat.remove_unused_categories(), ["size: 1 unused category lost"]),
        (lambda c: c.cat.as_unordered(), ["Categories no longer ordered: size"]),
        (lambda c: c.cat.reorder_categories([*"LMS"]), ["size: its categories are in a new order"]),
        (lambda c: c.cat.add_categories("XL"), []),
    ],
    ids=["unused", "unordered", "reordered", "added"],
)
def test_categories_are_compared(compared, name, edit, lost):
    frame = pd.DataFrame({"id": [1, 2], "size": pd.Categorical([*"SL"], [*"SML"], ordered=True)})
    versions = frame, frame.assign(size=edit(frame["size"]))
    assert compared(name, *map(WRITERS[name], versions)).losses == lost


def test_a_lost_attribute_of_a_frame_is_named(compared):
    before, after = pd.DataFrame({"id": [1]}), pd.DataFrame({"id": [1]})
    before.attrs, after.attrs = {"unit": "g", "site": "A"}, {"site": "A"}
    found = compared("a.parquet", before.to_parquet(), after.to_parquet())
    assert (found.losses, contrasts(found)) == (["Metadata lost: attrs.unit"], [('"g"', "")])


MOMENTS = pd.Series(
    pd.to_datetime(["2024-01-01 10:00:00.123456789", "2024-07-02 11:20:00.000900001"])
).dt.tz_localize("Europe/Oslo")


@pytest.mark.parametrize(
    ("edit", "pattern", "lost"),
    [
        (lambda t: t.dt.floor("us"), "cut to the microsecond", 1),
        (lambda t: t.dt.floor("ms"), "cut to the millisecond", 1),
        (lambda t: t.dt.round("ms"), "rounded to the millisecond", 1),
        (lambda t: t.dt.normalize(), "time of day dropped", 1),
        (lambda t: t - pd.Timedelta(5, "ns"), "shifted by 5 nanoseconds, earlier", 0),
        (lambda t: t + pd.Timedelta(1500, "ms"), "shifted by 1,500 milliseconds, later", 0),
        (lambda t: t.dt.tz_localize(None), "time zone dropped, with the clock times kept", 1),
    ],
    ids=range(7),
)
def test_times_are_compared_to_the_nanosecond_and_in_their_zone(compared, edit, pattern, lost):
    frames = (pd.DataFrame({"id": [1, 2], "t": t}) for t in (MOMENTS, edit(MOMENTS)))
    found = compared("a.parquet", *(frame.to_parquet() for frame in frames))
    assert (found.columns["t"].pattern, len(found.losses)) == (pattern, lost)


@pytest.mark.parametrize(
    ("end", "pattern", "lost"),
    [
        (" 10:00:00", "time zone dropped, with the clock times kept", ["Time zone lost: t"]),
        (" 08:00:00", "converted to UTC", ["Time zone lost: t"]),
        ("T08:00:00Z", "the same instants, in another time zone", []),
        ("T10:00:00Z", "the same clock times, in another time zone", []),
        ("T11:00:00+02:00", "shifted by 1 hour, later", []),
    ],
)
def test_the_time_zone_of_a_csv_column_is_named(compared, end, pattern, lost):
    sides = (f"id,t\n1,2024-01-01{e}\n2,2024-01-02{e}\n" for e in ("T10:00:00+02:00", end))
    found = compared("a.csv", *sides)
    assert (found.columns["t"].pattern, found.losses) == (pattern, lost)


@pytest.mark.parametrize("only_those", [False, True])
def test_two_names_that_are_swapped_are_not_two_overwritten_columns(compared, only_those):
    a, b = "bill_length_mm", "bill_depth_mm"
    frame = pd.read_csv(io.StringIO(PENGUINS))
    frame = frame[[a, b]] if only_those else frame
    versions = frame, frame.rename(columns={a: b, b: a})
    found = compared("a.csv", *map(WRITERS["a.csv"], versions))
    assert found.facts[1] == f"2 columns swapped names: {a} → {b}, {b} → {a}"
    assert (found.losses, found.columns) == ([], {})


ORDERS = (
    "CREATE TABLE o (id INTEGER PRIMARY KEY, v REAL NOT NULL CHECK (v > 0), s TEXT DEFAULT 'a,b')"
)


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_constraints_that_go_with_a_replaced_table_are_losses(compared, connect):
    before = database(connect, ORDERS, "INSERT INTO o VALUES (1, 2.5, 'x')")
    steps = "CREATE TABLE p AS SELECT * FROM o", "DROP TABLE o", "ALTER TABLE p RENAME TO o"
    found = compared("a.db", before, database(connect, *steps, start=before))
    (loss,) = found.losses
    assert loss.startswith("o: 4 constraints lost: ")
    assert {*loss.split(": ")[2].split(", ")} == {
        *("PRIMARY KEY (id)", "NOT NULL (v)", "CHECK (v)", "DEFAULT (s)")
    }
    assert any("NOT NULL" in was and "NOT NULL" not in now for was, now in contrasts(found))


@pytest.mark.parametrize(
    "steps",
    [
        ["ALTER TABLE o RENAME COLUMN v TO amount"],
        ["ALTER TABLE o ADD COLUMN w INT DEFAULT 1"],
        [
            "DROP TABLE o",
            'create table "o" ("id" integer, [v] real not null, -- (unique\n'
            "s text default 'a,b', constraint k primary key (id), check (V>0))",
            "INSERT INTO o VALUES (1, 2.5, 'x')",
        ],
    ],
    ids=["renamed", "added", "respelt"],
)
def test_constraints_that_stay_are_no_loss(compared, steps):
    row = "INSERT INTO o VALUES (1, 2.5, 'x')"
    before = database(sqlite3.connect, ORDERS, row)
    assert compared("a.db", before, database(sqlite3.connect, *steps, start=before)).losses == []


@pytest.mark.parametrize(
    ("step", "loss"),
    [
        ("DELETE FROM ft WHERE rowid = 1", "ft: 1 row removed"),
        ("DROP TABLE ft", "1 table dropped: ft (2 rows)"),
    ],
)
def test_a_full_text_table_stands_for_its_shadow_tables(compared, step, loss):
    steps = "CREATE VIRTUAL TABLE ft USING fts5(b)", "INSERT INTO ft VALUES ('hi'), ('yo')"
    before = database(sqlite3.connect, *steps)
    found = compared("a.db", before, database(sqlite3.connect, step, start=before))
    assert found.losses == [loss]
    assert found.samples["removed"].rows[0].cells == ("1", "hi")
    assert "ft_" not in " ".join(found.facts)
    other = database(sqlite3.connect, "CREATE TABLE t (x)", start=before)
    assert compared("a.db", before, other).facts == ["1 table added: t (0 rows)"]


def test_rows_that_a_database_moves_as_it_edits_them_are_in_no_new_order(compared):
    before = database(duckdb.connect, "CREATE TABLE t AS SELECT range id, [range] l FROM range(9)")
    after = database(duckdb.connect, "UPDATE t SET l = [] WHERE id < 2", start=before)
    found = compared("a.db", before, after)
    assert "t: 2 rows edited, in l (2)" in found.facts
    assert "order" not in " ".join(found.facts)


@pytest.mark.parametrize(
    "text", ["007", "1-2", "3/4", "12", "1E5", "MARCH1", "1 Jan", "5%", "9:30 pm", "TRUE", "=A1"]
)
def test_text_that_a_spreadsheet_would_convert_is_marked(text):
    assert inert(text, is_text=True) == f"'{text}"


def test_words_and_real_values_are_saved_bare():
    assert [inert(text, is_text=True) for text in ("Müller", "Room 7", "")] == [
        *("Müller", "Room 7", "")
    ]
    values = ["-1.5", "1e-05", "2,50", "2024-03-01 10:00:00", "true"]
    assert [inert(value, is_text=False) for value in values] == values
    assert inert("9007199254740993", is_text=False) == "'9007199254740993"
