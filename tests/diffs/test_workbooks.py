"""Workbooks: sheets, formulas, charts and macros."""

import io
import re
import zipfile
from datetime import date

import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment

from tests.diffs.direct import SAME
from tests.diffs.writers import WRITERS


def saved(book):
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def rezipped(content, edit=lambda name, part: part, **more):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
        for name, part in more.items():
            new.writestr(f"xl/{name}.bin", part)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def budget():
    """As a spreadsheet program saves it, with the result of each formula."""
    book = Workbook()
    sales = book.active
    sales.title = "Sales"
    sales.append(["item", "day", "price", "twice"])
    for n in range(2, 12):
        sales.append([f"item {n}", date(2024, 1, n), n, f"=C{n}*2"])
    sales["A2"].comment = Comment("Check this", "Ann")
    chart = BarChart()
    chart.add_data(Reference(sales, 3, 1, 3, 11))
    sales.add_chart(chart, "G2")
    for name, rows in (("Costs", 5), ("Staff", 3), ("Notes", 1)):
        sheet = book.create_sheet(name)
        for row in [[f"{name} name", "value"], *([f"x{n}", n + 10] for n in range(rows))]:
            sheet.append(row)
    book["Costs"]["B6"] = "=C7*2"

    def calculated(name, part):
        result = lambda found: b"<f>C%s*2</f><v>%d</v>" % (found[1], int(found[1]) * 2)  # noqa: E731
        return re.sub(rb"<f>C(\d+)\*2</f><v ?/?>(</v>)?", result, part)

    return rezipped(saved(book), calculated, vbaProject=b"macros")


def test_to_excel_over_a_workbook_names_all_that_is_lost(compared, budget):
    frame = pd.read_excel(io.BytesIO(budget), engine="openpyxl")
    frame[frame.price != 5].to_excel(after := io.BytesIO(), index=False)
    found = compared("a.xlsm", budget, after.getvalue())
    assert found.losses == [
        "3 sheets removed: Costs (5 rows), Staff (3 rows), Notes (1 row)",
        "11 formulas lost, in Sales (10), Costs (1)",
        "Its macros are lost",
        "1 chart lost",
        "1 comment lost",
        "Sheet1: 1 row removed",
    ]
    assert "1 sheet renamed: Sales → Sheet1" in found.facts
    assert not found.columns
    assert found.report.samples[0].rows[0].cells == ("item 5", "2024-01-05", "5", "10")


def test_one_cell_edited_by_openpyxl_is_one_edit_though_no_result_is_stored(compared, budget):
    book = load_workbook(io.BytesIO(budget))
    book["Sales"]["B3"], book["Sales"]["D4"] = date(2030, 1, 1), "=C4*3"
    found = compared("a.xlsx", budget, saved(book))
    assert "Sales: 2 rows edited, in day (1), twice (1)" in found.facts
    assert dict(found.columns["day"].changes[0]) == {
        "was": "2024-01-03",
        "now": "2030-01-01",
        "count": 1,
    }
    assert dict(found.columns["twice"].changes[0]) == {"was": "8", "now": "=C4*3", "count": 1}
    assert "1 formula changed, in Sales (1)" in found.facts
    assert any(fact.startswith("11 formulas with no stored result") for fact in found.facts)


def sheet(*rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return saved(book)


@pytest.mark.parametrize(
    ("before", "after", "fact"),
    [
        (
            [["a", "b"], ["x", 1], ["y", "n/a"]],
            [["a", "b"], ["x", "1"], ["y", "n/a"]],
            "1 row edited, in b (1)",
        ),
        (
            [["a", "b"], ["x", 1], ["y", 2]],
            [["a", "b"], ["x", True], ["y", 2]],
            "1 row edited, in b (1)",
        ),
        (
            [["Plan 1"], [], ["a", "b"], ["x", 1]],
            [["Plan 2"], [], ["a", "b"], ["x", 1]],
            "The lines above the header changed",
        ),
        ([["a", "b"], ["x", 1], ["y", 2]], [["x", 1.5], ["y", 2]], "1 row removed"),
        ([["a", "b"], ["x", 1]], [], "1 row removed"),
    ],
    ids=range(5),
)
def test_a_sheet_need_not_be_tidy(compared, before, after, fact):
    assert f"Sheet: {fact}" in compared("a.xlsx", sheet(*before), sheet(*after)).facts


def test_the_same_values_are_no_change_but_older_formats_admit_what_is_not_read(compared):
    frame = pd.DataFrame({"a": ["x", "y"], "b": [1, 2]})
    assert compared("a.xlsx", *[WRITERS["a.xlsx"](frame)] * 2).facts == [SAME]
    assert compared("a.ods", *[WRITERS["a.ods"](frame)] * 2).losses == [
        "Not compared: formulas, charts and macros, since only values are read in this format"
    ]
