"""Take the guide's pictures again, from its own cells: `scripts/test tests/browser/pictures.py`."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.docs.pages import PAGES, blocks
from tests.docs.test_guide import CLEAN
from tests.support.browser import Notebook, click
from tests.support.model import Model, calls, say
from tests.support.server import TOKEN
from tests.support.site import REPOSITORY

IMAGES = REPOSITORY / "docs/images"


def examples(chapter, language="python"):
    return [block.text for block in blocks(PAGES[chapter]) if block.language == language]


@pytest.fixture
def start(page, lab):
    def run_all(cells):
        page.set_viewport_size({"width": 1400, "height": 1500})
        notebook = Notebook(page, lab, cells)
        shutil.copytree(REPOSITORY / "notebooks/data", notebook.folder / "data")
        notebook.run_all()
        return notebook

    return run_all


def save(notebook, cell, name):
    notebook.page.locator(".jp-CodeCell").nth(cell).screenshot(path=IMAGES / name)


def test_a_card_in_a_cell_and_in_the_inbox(start, lab):
    notebook = start(examples("guide_try_it")[:3])
    notebook.card("11 rows removed")
    save(notebook, 2, "card.png")
    inbox = notebook.page.context.new_page()
    inbox.set_viewport_size({"width": 1000, "height": 600})
    inbox.goto(f"{lab.url}nbgate/?token={TOKEN}")
    expect(inbox.get_by_text("11 rows removed").first).to_be_visible()
    inbox.screenshot(path=IMAGES / "inbox.png")


def test_an_agent(start, lab):
    look = ("read_file", {"path": "penguins.csv", "limit": 3})
    answer = "I dropped the 2 birds with no body mass. `body_mass_g` now holds kilograms."
    with closing(Model()) as model:
        model.script(calls(look), calls(("python", {"code": CLEAN})), say(answer))
        lab.site.policy(f'[model]\nurl = "{model.url}"\nmodel = "scripted"')
        notebook = start(["%load_ext nbgate", *examples("guide_clean_a_file")[1:3]])
        notebook.card("2 rows removed")
        save(notebook, 2, "agent.png")


def test_private_columns(start, lab):
    lab.site.policy(examples("guide_protect_data", "toml")[1])
    notebook = start(["import nbgate", *examples("guide_protect_data")[2:]])
    expect(notebook.output(2)).to_contain_text("[private#")
    notebook.wait_for_kernel()
    save(notebook, 2, "private.png")


def test_a_cascade(start, lab, cluster):
    lab.site.policy(f'source.warehouse.url = "{cluster.url(cluster.new_database())}"')
    notebook = start(examples("guide_databases")[:3])
    click(notebook.card("CREATE TABLE"), "Approve")
    card = notebook.card("3 rows removed")
    expect(card.get_by_role("table")).to_have_count(2)
    notebook.page.mouse.move(0, 0)  # A card does not grow while the pointer is on its buttons.
    expect(card.get_by_role("button", name="Show all")).to_be_hidden()
    save(notebook, 2, "database.png")
