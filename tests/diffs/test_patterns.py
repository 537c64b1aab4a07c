"""What is said of an edited column, and of the removed rows."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.diffs.diff_harness import PENGUINS
from tests.diffs.writers import WRITERS

FRAME = pd.read_csv(io.StringIO(PENGUINS))
RANDOM = np.random.default_rng(0)
ORDERS = pd.DataFrame(
    {
        "order": [f"o{n}" for n in range(40)],
        "price": RANDOM.integers(100, 99_999, 40) / 1000,
        "at": pd.Timestamp("2024-03-01 10:30") + pd.to_timedelta(RANDOM.integers(0, 11, 40), "D"),
        "city": RANDOM.choice(["Oslo ", " Zürich", "Lima "], 40),
        "zip": [f"0{n:04}" for n in RANDOM.integers(1, 9_999, 40)],
        "ratio": np.exp(9 * np.sin(np.arange(1, 41))),
    }
)
EDITS = {
    "\u00d7 100": ("price", lambda x: x * 100),
    "÷ 1,000": ("price", lambda x: x / 1000),
    "+ 0.5": ("price", lambda x: x + 0.5),
    "sign flipped": ("price", lambda x: -x),
    "rounded to 1 decimal": ("price", lambda x: x.round(1)),
    "rounded to 10s": ("price", lambda x: x.round(-1)),
    "cut to whole numbers": ("price", lambda x: x.astype(int)),
    "rounded to 32-bit floats": ("ratio", lambda x: x.astype("float32")),
    "text added": ("price", lambda x: x.astype(str) + " kr"),
    "rescaled": ("price", lambda x: (x - x.mean()) / x.std()),
    "capped at both ends": ("price", lambda x: x.clip(20.123, 70.456)),
    "the same values, moved to other rows": ("price", lambda x: np.sort(x)),
    "became missing": ("price", lambda x: x.where(x < 50)),
    "set to one value": ("price", lambda x: 0.0),
    "shifted by 1 hour, later": ("at", lambda x: x + pd.Timedelta(hours=1)),
    "time of day dropped": ("at", lambda x: x.dt.normalize()),
    "day and month swapped": ("at", lambda x: pd.to_datetime(x.dt.strftime("%Y-%d-%m %H:%M"))),
    "spaces trimmed": ("city", lambda x: x.str.strip()),
    "made upper case": ("city", lambda x: x.str.upper()),
    "recoded": ("city", lambda x: x.astype("category").cat.codes),
    "leading zeros lost": ("zip", lambda x: x.astype(int)),
    "overwritten": ("price", lambda x: x * RANDOM.random(len(x))),
}
REVERSIBLE = (
    *("\u00d7 100", "÷ 1,000", "+ 0.5", "sign flipped", "rescaled", "shifted by 1 hour, later"),
    *("day and month swapped", "spaces trimmed", "made upper case", "recoded", "text added"),
)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("pattern", EDITS)
def test_a_pattern_is_named(compared, name, pattern):
    column, edit = EDITS[pattern]
    found = compared(
        name, *map(WRITERS[name], (ORDERS, ORDERS.assign(**{column: edit(ORDERS[column])})))
    )
    assert [(each.name, each.pattern) for each in found.report.columns] == [(column, pattern)]
    assert bool(found.losses) == (pattern not in REVERSIBLE)


def test_dates_in_another_spelling_are_not_overwritten(compared):
    found = compared(
        "a.csv", "a,b\nx,01/02/2024\ny,03/04/2024\n", "a,b\nx,2024-01-02\ny,2024-03-04\n"
    )
    assert (found.columns["b"].pattern, found.losses) == ("dates read as %m/%d/%Y, now ISO", [])


@pytest.mark.parametrize("now", ["2024-{0}-{0} 1{1}:4{1}:00", "199{1}-{0}-{0} 10:00:00"])
def test_a_day_that_equals_its_month_is_no_sign_of_a_swap(compared, now):
    def table(time):
        return "id,t\n" + "".join(f"{n},{time.format(f'0{n}', n * n % 7)}\n" for n in (3, 5, 7, 8))

    found = compared("a.csv", table("2024-{0}-{0} 10:00:00"), table(now))
    assert (found.columns["t"].pattern, bool(found.losses)) == ("overwritten", True)


@pytest.mark.parametrize(
    ("now", "pattern"), [("£{}é", "text added"), ("Â£{}", "characters outside ASCII changed")]
)
def test_a_letter_that_is_added_is_told_from_a_wrong_encoding(compared, now, pattern):
    versions = ("id,v\n" + "".join(f"{n},{v.format(n)}\n" for n in range(4)) for v in ("£{}", now))
    assert compared("a.csv", *versions).columns["v"].pattern == pattern


def test_a_number_that_gains_digits_is_no_text_that_was_added(compared):
    found = compared("a.csv", "id,n\na,14\nb,108\nc,777\n", "id,n\na,1014\nb,2108\nc,5777\n")
    assert (found.columns["n"].pattern, bool(found.losses)) == ("overwritten", True)


def test_rows_are_not_said_to_be_matched_by_a_column_that_changed_in_all(compared):
    before = ORDERS[["ratio", "order", "zip"]]
    versions = map(WRITERS["a.csv"], (before, before.assign(ratio=before.ratio * 100)))
    found = compared("a.csv", *versions)
    assert found.columns["ratio"].cells == 40
    assert "matched by" not in repr(found.report)


def test_one_cell_that_breaks_a_pattern_rules_it_out(compared):
    before = pd.DataFrame({"id": range(5_000), "x": np.arange(5_000) + 1.5})
    after = before.assign(x=before.x * 100)
    after.loc[4_321, "x"] = 7
    assert (
        compared("a.csv", *map(WRITERS["a.csv"], (before, after))).columns["x"].pattern
        == "overwritten"
    )


def test_a_table_in_which_every_column_is_scaled_reads_as_edited(compared):
    before = pd.DataFrame(RANDOM.random((20, 3)), columns=list("xyz"))
    assert (
        "20 rows edited, in x (20), y (20), z (20)"
        in compared("a.csv", *map(WRITERS["a.csv"], (before, before * 3))).facts
    )
    other = pd.DataFrame(RANDOM.random((20, 3)), columns=list("xyz"))
    assert compared("a.csv", *map(WRITERS["a.csv"], (before, other))).losses == [
        "20 rows removed and 20 added"
    ]


def test_the_histogram_and_the_commonest_changes_count_every_cell(compared):
    after = FRAME.assign(body_mass_g=FRAME.body_mass_g + 1_000)
    column = compared("a.csv", *map(WRITERS["a.csv"], (FRAME, after))).columns["body_mass_g"]
    histogram = column.histogram
    assert (histogram.low, histogram.high) == ("2700", "7300")
    for counts, frame in ((histogram.before, FRAME), (histogram.after, after)):
        assert list(counts) == list(np.histogram(frame.body_mass_g.dropna(), 16, (2_700, 7_300))[0])
    assert dict(column.changes[0]) == {"was": "3800.0", "now": "4800.0", "count": 12}


COMMON = {
    "all have sex missing": (FRAME, FRAME.dropna(), ()),
    "all have bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g missing": (
        FRAME,
        FRAME.dropna(subset="body_mass_g"),
        (),
    ),
    "all have the same island": (
        FRAME,
        FRAME[FRAME.island != "Dream"],
        ("All have island = Dream",),
    ),
    "they have the lowest body_mass_g": (
        FRAME,
        FRAME[~(FRAME.body_mass_g <= 3_000)],
        ("All have body_mass_g ≤ 3000.0",),
    ),
    "they are the last rows": (ORDERS, ORDERS[:30], ()),
    "each repeats a row that stays": (pd.concat([FRAME[:9], FRAME]), FRAME, ()),
    "each has a missing value": (
        gaps := ORDERS.assign(
            price=ORDERS.price.mask(ORDERS.index % 9 == 1),
            zip=ORDERS.zip.mask(ORDERS.index % 9 == 4),
        ),
        gaps.dropna(),
        (),
    ),
    None: (FRAME, FRAME.sample(300, random_state=0), ()),
}


@pytest.mark.parametrize("trait", COMMON)
def test_what_the_removed_rows_have_in_common(compared, trait):
    *frames, remarks = COMMON[trait]
    found = compared("a.csv", *map(WRITERS["a.csv"], frames))
    said = [fact.removeprefix("Of the removed rows, ") for fact in found.facts if "Of the" in fact]
    assert said == ([trait] if trait else [])
    assert found.samples["removed"].remarks == remarks


def test_all_rows_can_be_listed_and_narrowed(compared):
    after = FRAME.assign(
        year=FRAME.year.mask(FRAME.index < 250, 1), sex=FRAME.sex.mask(FRAME.index == 300, "?")
    )
    found = compared("a.csv", *map(WRITERS["a.csv"], (FRAME, after[FRAME.island != "Torgersen"])))
    page = found.rows("removed", start=50)
    assert (page["total"], [row["number"] for row in page["rows"]]) == (52, [131, 132])
    assert found.rows("removed", column=6, text="FEM")["total"] == 24
    edited = found.rows("edited")
    assert (edited["total"], edited["columns"][:3]) == (199, ["species", "sex", "year"])
    (row,) = found.rows("edited", column=1)["rows"]
    assert (row["was"][1], row["cells"][1]) == ("female", "?")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_large_table_with_no_key_is_paired_in_place_only_if_no_row_moved(
    compared, monkeypatch, name, is_shuffled
):
    monkeypatch.setattr("nbgate.diffs.inside.engine.pairing._MANY_ROWS", 0)
    rng = np.random.default_rng(0)
    before = pd.DataFrame({column: rng.integers(0, 200, 2_000) for column in "abcd"})
    before["x"] = rng.random(2_000)
    after = before.round(2).sample(frac=1, random_state=0) if is_shuffled else before.round(2)
    facts = compared(
        name, *(WRITERS[name](f.reset_index(drop=True)) for f in (before, after))
    ).facts
    assert "x: rounded to 2 decimals, in 2,000 cells" in facts
    assert "2,000 rows edited, in x (2,000)" in facts
    assert ("The rows are in a new order" in facts) == is_shuffled
