"""What is said of a changed CSV file."""

import bz2
import gzip
import io
import lzma

import pandas as pd
import pytest
import zstandard

from nbgate.diffs.inside.engine import pairing, storage
from nbgate.tables.errors import Unreadable
from tests.diffs.diff_harness import PENGUINS
from tests.diffs.direct import SAME

FRAME = pd.read_csv(io.StringIO(PENGUINS))


@pytest.fixture
def said(compared):
    return lambda *sides: compared("a.csv", *sides).facts


SAVED = {
    "as it is": PENGUINS,
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "a BOM": PENGUINS.encode("utf-8-sig"),
    "UTF-16": PENGUINS.encode("utf-16"),
    "CRLF": PENGUINS.replace("\n", "\r\n"),
    "CR": PENGUINS.replace("\n", "\r"),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "a title": f"Penguins of Palmer\n\n{PENGUINS}",
    "a padded title": f"Penguins,,,,,,,\n,,,,,,,\n{PENGUINS}",
    "blank lines": PENGUINS.replace("2008\n", "2008\n\n"),
    "spaces": PENGUINS.replace(",", ", "),
    "gzip": gzip.compress(PENGUINS.encode()),
    "bzip2": bz2.compress(PENGUINS.encode()),
    "xz": lzma.compress(PENGUINS.encode()),
    "zstd": zstandard.compress(PENGUINS.encode()),
    "a last delimiter": PENGUINS.replace("\n", ",\n"),
    "empty rows": PENGUINS + ",,,,,,,\n" * 3,
}


@pytest.mark.parametrize("way", SAVED)
def test_a_shuffled_rewrite_by_pandas_shows_only_the_rows_that_it_dropped(said, way):
    found = said(SAVED[way], FRAME.dropna().sample(frac=1, random_state=0).to_csv(index=False))
    assert found[:2] == ["11 rows removed", "344 → 333 rows"]
    assert found[2] == "Of the removed rows, all have sex missing"
    assert not any("edited" in fact for fact in found)
    assert any(fact.endswith("body_mass_g 2 → 0, sex 11 → 0") for fact in found)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        *[("181", "181.0", True), ("NA", "", True), ("0.00001", "1e-05", True)],
        *[("-0.0", "0", True), ("0.30000000000000004", "3.0000000000000004e-1", True)],
        *[("007", "7", False), ("+49", "49", False), ("1", "true", False), ("a", "A", False)],
        *[("TRUE", "True", False), ("1e400", "2e400", False), ('"1,000"', "1", False)],
        ("9007199254740993", "9007199254740992.0", False),
        ("82544000000000707.52", "82544000000000707.53", False),
    ],
)
def test_only_a_new_value_is_an_edit_but_a_new_spelling_is_named(said, old, new, same):
    found = said(*(f"id,x\n1,{cell}\n2,3\n" for cell in (old, new)))
    assert (SAME in found, "1 row edited, in x (1)" in found) == (same, not same)
    assert ("Same values, written in another way: x (1 cell)" in found) == same


@pytest.mark.parametrize("rows", [1, 3_000])
def test_two_spellings_are_two_values_in_a_column_that_is_not_all_numbers(said, rows):
    rest = "".join(f"{n + 2},3\n" for n in range(rows)) + "0,beta\n"
    assert "1 row edited, in v (1)" in said(f"id,v\n1,1.10\n{rest}", f"id,v\n1,1.1\n{rest}")


def test_thousands_that_pandas_took_for_decimals_are_edits(compared):
    before = "art;stock;price\nA;1.200;2,50\nB;3.000;1,75\nC;950;3,10"
    after = pd.read_csv(io.StringIO(before), sep=";").to_csv(sep=";", index=False)
    found = compared("a.csv", before, after)
    assert "2 rows edited, in stock (2)" in found.facts
    assert "stock: ÷ 1,000, in 2 cells" in found.facts


def test_integers_that_gain_a_decimal_point_are_named(compared):
    before = FRAME.dropna()
    found = compared(
        "a.csv", *(f.to_csv(index=False) for f in (before, before.astype({"year": float})))
    )
    assert found.facts[1:] == [
        SAME,
        "Same values, written in another way: year (333 cells)",
        "1 column retyped: year (whole numbers → decimals)",
    ]
    assert dict(found.columns["year"].changes[0]) == {"was": "2009", "now": "2009.0", "count": 117}


def with_three_edits(frame):
    frame = frame.copy()
    frame.loc[[20, 200], "bill_length_mm"] = [99.9, 11.1]
    frame.loc[300, "island"] = "Biscoe"
    return frame


def test_rows_are_paired_with_no_key(compared):
    found = compared(
        "a.csv",
        FRAME.to_csv(index=False),
        with_three_edits(FRAME).drop([19, 100]).to_csv(index=False),
    )
    assert found.losses == ["2 rows removed"]
    assert "3 rows edited, in island (1), bill_length_mm (2)" in found.facts
    assert [(row.was[1:3], row.cells[1:3]) for row in found.samples["edited"].rows] == [
        ((None, "37.8"), ("Biscoe", "99.9")),
        ((None, "44.9"), ("Biscoe", "11.1")),
        (("Dream", None), ("Biscoe", "46.7")),
    ]


@pytest.mark.parametrize("large", [False, True])
def test_a_recoded_column_does_not_drown_three_edits(compared, monkeypatch, large):
    if large:
        monkeypatch.setattr(storage, "MEMORY_BYTES", 0)
        monkeypatch.setattr(storage, "_MAX_RUNS", 0)
        monkeypatch.setattr(storage, "_BLOCK_ROWS", 16)
        monkeypatch.setattr(storage, "_PART_ROWS", 32)
        monkeypatch.setattr(pairing, "_MAX_SCORED", 0)
    after = with_three_edits(FRAME).dropna()
    after = after.assign(sex=after.sex == "male").sample(frac=1, random_state=0)
    found = compared("a.csv", PENGUINS, after.to_csv(index=False))
    assert found.losses == ["11 rows removed"]
    assert "3 rows edited, in island (1), bill_length_mm (2)" in found.facts
    assert "sex: recoded, in 333 cells" in found.facts
    assert [tuple(dict(each).values()) for each in found.columns["sex"].changes] == [
        ("male", "True", 168),
        ("female", "False", 165),
    ]


def test_rows_are_compared_under_headers_that_are_only_spelt_anew(compared):
    before = FRAME.rename(columns=lambda name: name.replace("_", " ").title())
    after = with_three_edits(FRAME).dropna()
    found = compared("a.csv", before.to_csv(index=False), after.to_csv(index=False))
    assert found.losses == ["11 rows removed"]
    assert "3 rows edited, in island (1), bill_length_mm (2)" in found.facts
    assert any(fact.startswith("8 columns renamed: Species → species") for fact in found.facts)


CHANGES = {
    "one of three equal rows": ("a,b\n" + "x,1\n" * 3, "a,b\n" + "x,1\n" * 2, "1 row removed"),
    "appended": ("a,b\nx,1\n", "a,b\nx,1\ny,2\n", "1 → 2 rows"),
    "emptied": ("a,b\nx,1\n", "", "1 → 0 rows"),
    "only the header stays": ("a,b\nx,1\n", "a,b\n", "1 row removed"),
    "a quoted newline": ('a,b\n"x\ny,z",1\nw,2\n', "a,b\nw,2\n", "1 row removed"),
    "a quoted newline in the header": ('"a\nb",c\nx,1\ny,2\n', '"a\nb",c\ny,2\n', "2 → 1 row"),
    "short rows": ("a,b,c\nx,1\ny,2,3\n", "a,b,c\nx,1,\ny,2,3\n", SAME),
    "dropped": ("a,b\nx,1\n", "a\nx\n", "1 column dropped: b"),
    "an index": ("a,b\nx,1\n", ",a,b\n0,x,1\n", "1 column added: Unnamed: 0"),
    "renumbered": (",a\n0,x\n1,y\n2,z\n", ",a\n0,y\n1,z\n", "1 row removed"),
    "renumbered under a name": (
        "n,a\n1,x\n2,y\n3,z\n",
        "n,a\n1,y\n2,z\n",
        "n: numbered anew, in 2 cells",
    ),
    "swapped": ("id,a\n1,x\n2,y\n", "id,a\n1,y\n2,x\n", "2 rows edited, in a (2)"),
    "renamed": ("a,b\nx,1\n", "a,c\nx,1\n", "1 column renamed: b → c"),
    "retyped": ("a,b\nx,01\n", "a,b\nx,1\n", "1 column retyped: b (text → whole numbers)"),
    "blanked": ("a,b\nx,1\ny,2\n", "a,b\nx,\ny,2\n", "More missing values: b 0 → 1"),
    "Namibia": ("a,b\nDE,1\nNA,2\n", "a,b\nDE,1\n,2\n", "1 row edited, in a (1)"),
    "no key": (
        "a,b\nx,1\nx,2\n",
        "a,b\nx,3\nx,4\n",
        "2 rows edited, in b (2)",
    ),
    "a key that is not unique": (
        "id,b\n1,x\n1,y\n2,z\n",
        "id,b\n1,w\n2,z\n",
        "1 row edited, in b (1)",
    ),
    "no header": ("5.1,3,x\n4.9,2,y\n4.7,1,z\n", "4.9,2,y\n4.7,1,z\n", "3 → 2 rows"),
    "years as a header": ("a,2019,2020\nx,1,2\ny,3,4\n", "a,2019,2020\nx,1,2\n", "2 → 1 row"),
    "a code page": ("a;b\nZürich;1,50\n".encode("cp1252"), "a,b\nZürich,1.5\n", SAME),
    "a code page that fewer rows hide": (
        "a;b\nŁódź;1\nKraków żółć gęślą;2\nBrno è;3\n".encode("cp1250", "replace"),
        "a;b\nŁódź;1\n".encode("cp1250"),
        "2 rows removed",
    ),
    "other rows": ("a,b\nx,1\ny,2\n", "a,b\nz,3\n", "2 rows removed and 1 added, so 1 fewer"),
    "a new id": ("id,a\n1,x\n7,y\n", "id,a\n1,x\n8,z\n", "1 row removed and 1 added"),
    "all renamed": ("a,b\nx,1\n", "A,B\nx,1\n", "2 columns renamed: a → A, b → B"),
    "two names alike": ("id,a b,a_b\n1,x,y\n", "id,AB\n1,z\n", "2 columns dropped: a b, a_b"),
    "sorted": ("a,b\nx,2\ny,1\n", "a,b\ny,1\nx,2\n", "The rows are in a new order"),
    "a footnote": (PENGUINS, f"{PENGUINS}Source: Palmer\n", "1 row added"),
    "a title lost": (f"Title\n\n{PENGUINS}", PENGUINS, "The lines above the header are gone"),
    "a row wiped": ("a,b\nx,1\ny,2\n", "a,b\nx,1\n,\n", "1 row removed"),
    "the same text in another convention": (
        "a;b\n1.200;1,5\n7;2,5\n",
        "a,b\n1.200,1.5\n7,2.5\n",
        "1 row edited, in a (1)",
    ),
    "added": (None, PENGUINS, "344 rows, 8 columns"),
    "deleted": (f"Title\n{PENGUINS}\n", None, "344 rows, 8 columns"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_named(said, change):
    before, after, fact = CHANGES[change]
    assert fact in said(before, after)


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ("a,b\nx,1\ny,2\n", 'a,b\nx,"1\ny,2\n', "quotes do not pair up, from line 2"),
        (PENGUINS, PENGUINS + "x," * 8 + "x\n", "line 346 has 9 cells"),
        (PENGUINS, FRAME.to_csv(index=False, header=False), "only one version seems to have"),
        ("ann,x\nbob,y\ncy,z\n", "bob,y\ncy,z\n", "header is a row in the other"),
    ],
    ids=range(4),
)
def test_a_doubt_is_named_and_not_guessed_at(said, before, after, why):
    with pytest.raises(Unreadable, match=why):
        said(before, after)


def test_a_fault_far_down_is_read_past_with_no_row_lost_or_doubled(said):
    rows = "".join(f"{n},x,y\n" for n in range(150_000))
    assert said(f"a,b,c\n{rows}", f"a,b,c\n{rows}-1,x\n")[:2] == [
        "1 row added",
        "150,000 → 150,001 rows",
    ]


def test_a_collision_of_hashes_cannot_hide_a_change(said, monkeypatch):
    monkeypatch.setattr(pairing, "add_mixed", lambda total, codes, place: None)
    assert "1 row edited, in b (1)" in said("a,b\nx,1\ny,2\n", "a,b\nx,1\ny,3\n")


@pytest.mark.parametrize("ids", [(-2, -1, 0, 1), (-(2**63), 5, 10**15, 2**63 - 1)])
def test_ids_pair_rows_whether_they_lie_close_or_far_apart(compared, ids):
    before = pd.DataFrame({"id": ids, "a": [*"wxyz"], "b": [*"WXYZ"]})
    after = before.iloc[[3, 1, 0]].replace("x", "q")
    found = compared("a.csv", *(frame.to_csv(index=False) for frame in (before, after)))
    assert {"1 row removed", "1 row edited, in a (1)", "Rows are matched by id"} <= {*found.facts}
