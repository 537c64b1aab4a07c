"""All the changed rows of a real call's table: on its card, and in the inbox afterwards."""

import csv
import io
from contextlib import closing

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.diffs.diff_harness import PENGUINS
from tests.support.browser import click
from tests.support.server import TOKEN, Server
from tests.support.site import eventually

FRAME = pd.read_csv(io.StringIO(PENGUINS), dtype=str, keep_default_na=False)


def cleaned():
    frame = FRAME[FRAME.island != "Dream"].copy()
    frame["body_mass_g"] = [
        mass if mass == "NA" else int(mass) / 1000 for mass in frame.body_mass_g
    ]
    frame.loc[1, "sex"], frame.loc[2, "sex"] = "=cmd|' /c calc'!A1", "-1.5"
    return frame.to_csv(index=False)


@pytest.fixture
def waiting(site):
    site.write("penguins.csv", PENGUINS)
    site.write("cleaned.txt", cleaned())
    with closing(Server(site)) as server:
        server.invoke("shell", {"command": "cp cleaned.txt penguins.csv"})
        yield server, server.waiting()[0]


def saved(page, figure):
    with page.expect_download() as download:
        click(figure, "Save as CSV")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_every_row_can_be_paged_filtered_and_saved(fresh_page, waiting):
    page, (server, asked) = fresh_page, waiting
    page.goto(f"{server.url}nbgate/confirmations/{asked['confirmation_id']}?token={TOKEN}")
    expect(page.get_by_role("list", name="Changed columns")).to_contain_text("218 cells, ÷ 1,000")
    expect(page.get_by_role("img", name="body_mass_g, from 2.85 to 6300")).to_be_visible()
    removed, edited = page.locator("figure").all()
    expect(removed).to_contain_text("All have island = Dream")

    click(removed, "Browse all 124")
    expect(removed).to_contain_text("1 to 10 of 124 removed rows")
    changes = page.get_by_role("group", name="What changes")
    assert changes.evaluate("box => box.scrollHeight <= box.clientHeight + 1")
    expect(page.get_by_role("button", name="Show all")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(removed).to_contain_text("11 to 20 of 124 removed rows")
    removed.get_by_label("Column", exact=True).select_option("species")
    removed.get_by_role("searchbox").fill("chin")
    removed.get_by_role("searchbox").press("Enter")
    expect(removed).to_contain_text("1 to 10 of 68 matching, among 124 removed rows")
    rows = saved(page, removed)
    chinstraps = FRAME[FRAME.species == "Chinstrap"]
    assert rows == [{"row": str(n + 1), **row} for n, row in chinstraps.to_dict("index").items()]

    click(edited, "Browse all 218")
    for start in range(1, 202, 10):
        expect(edited).to_contain_text(f"{start} to {start + 9} of 218 edited rows")
        click(edited, "Next")
    expect(edited.get_by_role("row")).to_have_count(1 + 8)
    edited.get_by_label("Column", exact=True).select_option("sex")
    expect(edited).to_contain_text("1 to 2 of 2 matching, among 218 edited rows")
    assert [(row["sex (before)"], row["sex"]) for row in saved(page, edited)] == [
        ("female", "'=cmd|' /c calc'!A1"),
        ("female", "'-1.5"),
    ]
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()

    click(page, "Approve")
    eventually(lambda: server.site.read("penguins.csv") == cleaned())
    (call,) = server.request("GET", "nbgate/api/tools/calls").json["calls"]
    page.goto(f"{server.url}nbgate/?view=history&call={call['key']}")
    click(page, "Browse all 124")
    expect(page.get_by_text("1 to 10 of 124 removed rows")).to_be_visible()
    server.site.write("penguins.csv", "a,b\n")
    click(page, "Browse all 218")
    expect(page.get_by_text("The rows cannot be listed")).to_contain_text("has changed since")
