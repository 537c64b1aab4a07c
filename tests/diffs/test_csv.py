"""What is said of a changed CSV file. These call the worker's code directly, on both engines."""

import gzip
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.diffs.inside import columnar, columnar_csv
from nbgate.diffs.inside.delimited import compare_delimited
from nbgate.diffs.inside.engine import PlainEngine
from nbgate.diffs.inside.finding import Unsure
from nbgate.diffs.inside.source import CsvSource
from nbgate.diffs.inside.tables import compare_tables
from tests.diffs.diff_harness import PENGUINS

FRAME = pd.read_csv(io.StringIO(PENGUINS))
SAME = "No value changed"


def written(folder, *contents):
    paths = [None if each is None else str(folder / str(n)) for n, each in enumerate(contents)]
    for path, content in zip(paths, contents, strict=True):
        if path:
            Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return paths


def texts(found):
    return [fact["text"] for fact in found.facts]


@pytest.fixture(params=[10**9, 0], ids=["small", "large"])
def said(request, tmp_path):
    return lambda *sides: texts(compare_delimited(*written(tmp_path, *sides), request.param))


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
}


@pytest.mark.parametrize("way", SAVED)
def test_a_shuffled_rewrite_by_pandas_shows_only_the_rows_that_it_dropped(said, way):
    found = said(SAVED[way], FRAME.dropna().sample(frac=1, random_state=0).to_csv(index=False))
    assert found[:2] == ["11 rows removed", "344 → 333 rows"]
    assert found[2].endswith("body_mass_g 2 → 0, sex 11 → 0")


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        *[("181", "181.0", True), ("NA", "", True), ("0.00001", "1e-05", True)],
        *[("TRUE", "True", True), ('"a\r\nb"', '"a\nb"', True), ("-0.0", "0", True)],
        *[("007", "7", False), ("+49", "49", False), ("1", "true", False), ("a", "A", False)],
        ("9007199254740993", "9007199254740992.0", False),
        ('"1,000"', "1", False),
    ],
)
def test_only_a_new_value_is_a_change(said, old, new, same):
    found = said(*(f"id,x\n1,{cell}\n2,3\n" for cell in (old, new)))
    assert (SAME in found, "1 row edited, in x (1)" in found) == (same, not same)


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
        "n only numbers the rows, so it is not compared",
    ),
    "swapped": ("id,a\n1,x\n2,y\n", "id,a\n1,y\n2,x\n", "2 rows edited, in a (2)"),
    "renamed": ("a,b\nx,1\n", "a,c\nx,1\n", "1 column renamed: b → c"),
    "retyped": ("a,b\nx,01\n", "a,b\nx,1\n", "1 column retyped: b (text → whole numbers)"),
    "blanked": ("a,b\nx,1\ny,2\n", "a,b\nx,\ny,2\n", "More missing values: b 0 → 1"),
    "Namibia": ("a,b\nDE,1\nNA,2\n", "a,b\nDE,1\n,2\n", "Words such as NA became empty cells in a"),
    "no key": (
        "a,b\nx,1\nx,2\n",
        "a,b\nx,3\nx,4\n",
        "2 rows removed and 2 added, differing only in b",
    ),
    "a key that is not unique": (
        "id,b\n1,x\n1,y\n2,z\n",
        "id,b\n1,w\n2,z\n",
        "2 rows removed and 1 added, so 1 fewer",
    ),
    "no header": ("5.1,3,x\n4.9,2,y\n4.7,1,z\n", "4.9,2,y\n4.7,1,z\n", "3 → 2 rows"),
    "years as a header": ("a,2019,2020\nx,1,2\ny,3,4\n", "a,2019,2020\nx,1,2\n", "2 → 1 row"),
    "a code page": ("a;b\nZürich;1,50\n".encode("cp1252"), "a,b\nZürich,1.5\n", SAME),
    "a code page that fewer rows hide": (
        "a;b\nŁódź;1\nKraków żółć gęślą;2\nBrno è;3\n".encode("cp1250", "replace"),
        "a;b\nŁódź;1\n".encode("cp1250"),
        "2 rows removed",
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
        ("a,b\nx,1\ny,2\n", 'a,b\nx,"1\ny,2\n', "quotes do not pair up"),
        (PENGUINS, f"{PENGUINS}Source: Palmer\n", "line 346 has 1 cell, and the header has 8"),
        (PENGUINS, PENGUINS + "x," * 8 + "x\n", "line 346 has 9 cells"),
        (PENGUINS, FRAME.to_csv(index=False, header=False), "only one version seems to have"),
        ("ann,x\nbob,y\ncy,z\n", "bob,y\ncy,z\n", "header is a row in the other"),
    ],
    ids=range(5),
)
def test_a_doubt_is_named_and_not_guessed_at(said, before, after, why):
    with pytest.raises(Unsure, match=why):
        said(before, after)


NUMBERS = ["0", "-0.0", "1", "1.0", "1.50", "1.5", "15e-1", ".5", "2.", "", "NA", "nan", "1,5"]
ODDITIES = ["007", "-07", "+1", " 1", "inf", "NAN", "1e400", "9007199254740993", "1.000,5", "0x1"]
WORDS = ["TRUE", "true", "False", "x", "é", 'a"b', "a,b", "a;b", "a\nb", "a\r\nb", " ", "1\n"]
CELLS = st.sampled_from(NUMBERS + ODDITIES + WORDS)
ROW = st.tuples(
    st.integers(0, 9).map(str), st.sampled_from(NUMBERS * 4 + ODDITIES), CELLS, st.just("k")
)


def table(rows, delimiter):
    def cell(text):
        return '"' + text.replace('"', '""') + '"' if set(text) & {*',;"\n'} else text

    lines = [("id", "a", "b", "c"), *rows]
    return "".join(delimiter.join(map(cell, line)) + "\n" for line in lines)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(ROW, min_size=1, max_size=6), st.lists(ROW, max_size=3), st.data(), st.booleans())
@pytest.mark.slow
def test_the_engines_agree(folder, rows, fresh, data, comma):
    kept = data.draw(st.lists(st.sampled_from(rows), max_size=6))
    sides = (table(each, ";" if comma else ",") for each in (rows, kept + fresh))
    sources = [CsvSource(path) for path in written(folder, *sides)]
    plain = compare_tables(*(source.sheet() for source in sources), PlainEngine(comma))
    arrays = compare_tables(*columnar_csv.read(sources), columnar_csv.engine(comma))
    assert vars(arrays) == vars(plain)


@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(ROW, st.booleans(), st.integers(1, 30)), min_size=1), st.booleans())
def test_comparing_lines_agrees_with_comparing_values(folder, rows, backwards):
    long = [row for row, _, times in rows for _ in range(times)]
    short = [row for row, stays, times in rows for _ in range(times if stays else times // 2)]
    paths = written(folder, table(long, ","), table(short, ","))[:: -1 if backwards else 1]
    by_lines, by_values = (texts(compare_delimited(*paths, small)) for small in (0, 10**9))
    assert by_lines[:2] == by_values[:2]


def test_lines_that_only_went_need_no_engine(tmp_path, monkeypatch):
    monkeypatch.delattr(columnar_csv, "read")
    after = "".join(line for line in PENGUINS.splitlines(keepends=True) if ",NA," not in line)
    found = compare_delimited(*written(tmp_path, PENGUINS, after), 0)
    assert texts(found)[:2] == ["11 rows removed", "344 → 333 rows"]
    assert texts(found)[2].endswith("body_mass_g by 2, sex by 11")
    assert found.samples[0]["rows"][1]["cells"][2] == "34.1"


def test_rows_whose_hashes_collide_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_factor", lambda: 0)
    found = compare_delimited(*written(tmp_path, "a,b\nx,1\ny,2\nz,3\n", "a,b\nz,3\nw,4\n"), 0)
    assert texts(found)[0] == "2 rows removed and 1 added, so 1 fewer"
    assert [row["cells"][0] for row in found.samples[0]["rows"]] == ["x", "y"]
