"""Workbooks, pandas' indexes and odd paths, through a real gate."""

import re
import unicodedata
import zipfile
from datetime import date, datetime

import pandas as pd
import pytest
from openpyxl import Workbook

LOSSES = pd.DataFrame({"lr": [0.1, 0.01], "loss": [2, 1]})


def save(frame, path):
    path.parent.mkdir(exist_ok=True)
    {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".parquet": lambda: frame.to_parquet(path),
        ".feather": lambda: frame.to_feather(path),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
    }[path.suffix]()


def test_a_path_names_that_file_and_adds_no_column(harness):
    names = [
        f"{stem}.{end}" for stem in ("lr=0.1/d", "r[1]*") for end in ("csv", "parquet", "jsonl")
    ]
    for name in names:
        save(LOSSES, harness.site.workspace / name)
        save(LOSSES * 5, harness.site.workspace / name.replace("[1]*", "1x").replace("/d", "/e"))
    query = " UNION ALL ".join(f"FROM '{name}'" for name in names)
    assert harness.rows(query) == [[0.1, 2], [0.01, 1]] * len(names)


def test_a_name_is_found_however_its_accents_are_stored(harness):
    harness.site.write(unicodedata.normalize("NFD", "Büro/Umsätze.csv"), "a,b\n1,2\n")
    assert harness.rows("FROM 'Büro/Umsätze.csv'") == [[1, 2]]
    assert harness.driver.call("read_file", {"path": "Büro/Umsätze.csv"}).text == "a,b\n1,2\n"
    harness.site.write("a\xa0b.csv", "a\n")
    text = harness.driver.call("read_file", {"path": "a b.csv"}).text
    assert "has U+00A0 NO-BREAK SPACE where you gave U+0020 SPACE" in text
    assert "has U+00A0 NO-BREAK SPACE" in harness.call("FROM 'a b.csv'").text


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_an_index_that_pandas_stored_as_a_range_is_a_column(harness, name):
    save(LOSSES.set_axis(pd.RangeIndex(10, 30, 10, name="step")), harness.site.workspace / name)
    assert harness.rows(f"SELECT step, loss FROM '{name}'") == [[10, 2], [20, 1]]


def test_json_dates_are_not_guessed(harness):
    harness.site.write(
        "a.jsonl", '{"a": "07-10-14", "b": "2024-01-31", "c": "07-10-14 18:37:00"}\n'
    )
    assert harness.rows("SELECT a, typeof(b), c FROM 'a.jsonl'") == [
        ["07-10-14", "DATE", "07-10-14 18:37:00"]
    ]


@pytest.fixture
def book(harness):
    book = Workbook()
    book.active.title = "Orders"
    for row in (["Orders of 2024"], [], ["id", "day", "zip"], [1, date(2024, 1, 31), "01234"]):
        book.active.append(row)
    book.active.append([2, date(2024, 2, 1), 56789])
    times = book.create_sheet("It's late")
    times.append(["at"])
    times.append([datetime(2024, 1, 31, 23, 30)])
    book.save(harness.site.workspace / "a.xlsx")


def test_a_workbook_is_read_by_sheet_and_its_dates_are_dates(harness, book):
    result = harness.call("SELECT id, month(day), zip FROM 'a.xlsx'")
    assert result.value["rows"] == [[1, 1, "01234"], [2, 2, "56789"]]
    assert "its first sheet, of 'Orders', 'It''s late'; from row 3 on" in result.text
    assert "without 'Orders of 2024'; zip as text" in result.text
    query = """SELECT hour("at") FROM read_xlsx('a.xlsx', sheet = 'It''s late')"""
    assert harness.rows(query) == [[23]]
    assert "Its sheets are 'Orders'" in harness.call("FROM read_xlsx('a.xlsx', sheet = 'x')").text


def sheet(harness, rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(harness.site.workspace / "a.xlsx")


def test_a_short_header_in_a_sheet_costs_no_row(harness):
    rows = [["Ann", "Oslo", "x"], ["Bo", "Rome", "y"]]
    sheet(harness, [["name"], *rows])
    result = harness.call("FROM 'a.xlsx'")
    assert result.value["rows"] == rows
    assert "row 1 as the header, though it leaves columns unnamed" in result.text


def test_cells_that_would_mislead_a_query_are_pointed_out(harness):
    rows = [["Ann ", "9", "31/01/2024", 1], ["Bo", "10,5", "01/02/2024", 2]]
    sheet(harness, [["name", "size", "day", "n"], *rows, ["Total", None, None, 3]])
    result = harness.call("FROM 'a.xlsx'")
    assert result.value["rows"][:2] == rows
    assert "name with the spaces around" in result.text
    assert "size as text, as stored, which does not sort by number" in result.text
    assert "day as text, as stored, though it holds dates" in result.text
    assert "looks like a total" in result.text


@pytest.mark.parametrize("stored", [b"", b"0"], ids=["as openpyxl", "as XlsxWriter"])
def test_a_formula_with_no_stored_result_is_shown_and_named(harness, stored):
    sheet(harness, [["id", "twice"], [1, "=A2*2"], [2, "=A3*2"]])
    path = harness.site.workspace / "a.xlsx"
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%s</v>" % stored, content))
    result = harness.call("FROM 'a.xlsx'")
    assert result.value["rows"] == [[1, "=A2*2"], [2, "=A3*2"]]
    shown = harness.driver.call("read_file", {"path": "a.xlsx"}).text
    assert "2,=A3*2" in shown
    assert all("the formulas in B2, B3 as text" in text for text in (result.text, shown))


def test_read_file_shows_a_workbook_in_parts(harness, book):
    def read(name="a.xlsx", **more):
        return harness.driver.call("read_file", {"path": name, **more}).text

    assert read(offset=5).startswith(
        '1,2024-01-31,01234\n2,2024-02-01,56789\n## Sheet "It\'s late"'
    )
    assert "Lines 1-2 of 9. Continue with offset=3" in read(limit=2)
    (harness.site.workspace / "b.xlsx").write_bytes(b"PK\3\4" + bytes(100))
    assert "Cannot read b.xlsx: it is damaged" in read("b.xlsx")
