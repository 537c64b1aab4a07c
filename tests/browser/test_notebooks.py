"""The notebooks that users are shown first, run as a user would run them."""

import re
import shutil

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.browser import Notebook, click
from tests.support.site import REPOSITORY


def open_example(page, lab, name):
    source = nbformat.read(REPOSITORY / "notebooks" / name, as_version=4)
    notebook = Notebook(page, lab, source.cells)
    shutil.copytree(REPOSITORY / "notebooks/data", notebook.folder / "data")
    for module in REPOSITORY.glob("notebooks/*.py"):
        shutil.copy(module, notebook.folder)
    notebook.run_all()
    return notebook


def finished(notebook):
    """The text of all outputs, once every cell has run without an error."""
    ended = """() => {
        const { cells } = jupyterapp.shell.currentWidget.model.toJSON();
        const code = cells.filter((cell) => cell.cell_type == "code");
        const failed = code.some((cell) => cell.outputs.some((o) => o.output_type == "error"));
        return failed || code.at(-1).execution_count;
    }"""
    notebook.page.wait_for_function(ended, polling=200, timeout=150_000)
    notebook.wait_for_kernel()
    cells = [cell for cell in notebook.save().cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [output for output in outputs if output.output_type == "error"] == []
    assert all(cell.execution_count for cell in cells)
    return "\n".join(o.get("text") or o.data.get("text/plain", "") for o in outputs), outputs


def remember(card):
    card.get_by_label("Remember the answer").select_option("kernel")
    click(card, "Approve")


def test_the_quickstart(page, lab):
    notebook = open_example(page, lab, "quickstart.ipynb")
    lines_seen = """() => new Promise((resolve) => {
        const counts = new Set();
        new MutationObserver(() => {
            counts.add(document.querySelectorAll(".nbgate-running pre span").length);
            if (document.querySelectorAll(".nbgate-ok pre span").length == 9) resolve(counts.size);
        }).observe(document.body, {childList: true, subtree: true});
    })"""
    page.evaluate(f"void (window.steps = ({lines_seen})())")
    card = notebook.card("11 rows removed")
    assert page.evaluate("window.steps") > 2, "the output came all at once"
    expect(notebook.output(1)).to_contain_text("Adelie,Torgersen,39.1")
    expect(card).to_contain_text("344 → 333 rows")
    expect(card.get_by_role("heading").first).to_be_in_viewport()
    assert notebook.read("out/penguins.csv") == notebook.read("data/penguins.csv")
    click(card, "Approve")
    card = notebook.card("15 steps")
    card.get_by_role("checkbox", name="export_2007.csv").uncheck()
    click(card, "Approve")

    text, _ = finished(notebook)
    assert "['README.md', 'by_species.csv', 'export_2007.csv', 'penguins.csv']" in text
    assert "2009 Gentoo    44" in text
    assert re.findall(r"(\d+) penguins in the file", text) == ["344", "333", "344"]
    assert notebook.read("out/penguins.csv") == notebook.read("data/penguins.csv")
    assert "Adelie | Torgersen" not in text, "sample rows stay out of the saved notebook"
    assert "The field measurements are never changed." in text
    graph = page.get_by_role("list", name="Lineage")
    expect(graph.locator(".nbgate-node")).to_have_text(
        ["out/penguins.csv", "out/add_codes.py", "out/penguins.csv"]
    )
    expect(graph).to_contain_text("approved by you")
    assert notebook.read("data/penguins.csv").count("\n") == 345


def test_the_tour_of_policies(page, lab):
    notebook = open_example(page, lab, "policies.ipynb")
    remember(notebook.card("first draft"))
    for heading, field in (("Who should get", "to"), ("Which island", "answer")):
        card = notebook.card(heading)
        card.get_by_role("textbox", name=field, exact=True).fill("Biscoe")
        click(card, "Approve")
    click(notebook.card("compare the three species"), "Approve")

    text, _ = finished(notebook)
    for expected in (
        "its 2 examples hold",
        "is not trusted",
        "152 Adelie",
        "Outcome: deny",
        "remembered approval",
        "Sent 'Penguin counts' to Biscoe.",
        "wrties",
        "would have gone differently",
        "The plugin WholeFiles asks",
        "Outcome: ask, in mode ask. Ask mode asks before `read",
        "nbgate_calls_total",
        "entries are intact",
    ):
        assert expected in text
    assert notebook.read("out/notes.txt") == "No card in auto mode."


@pytest.mark.slow
def test_the_analysis_of_flights(page, lab):
    notebook = open_example(page, lab, "analysis.ipynb")
    click(notebook.card("delay_by_hour.csv"), "Approve")

    text, outputs = finished(notebook)
    assert "336,776 flights" in text
    assert "ExpressJet Airlines Inc." in text
    assert "The worst hour to leave: 19" in text
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 1
    assert "The source data is never changed." in text
    assert notebook.read("out/delay_by_hour.csv").startswith("hour,EWR,JFK,LGA")
    assert notebook.read("out/flights.csv").count("\n") == 336_777
