"""`%%agent` does a whole task in a draft, and one card reviews it."""

import os
import runpy
import shutil
from contextlib import chdir, closing

from playwright.sync_api import expect

from tests.support.browser import Notebook, click, show_panel
from tests.support.model import Model, calls, say
from tests.support.site import REPOSITORY
from tests.support.trees import tree

TASK = runpy.run_path(str(REPOSITORY / "notebooks/cleaning_task.py"))
REQUEST = "%%agent\nClean survey/penguins.csv, sum it up by species, and tidy the folder."
ANSWER = "I dropped the 2 birds that were never weighed, and added their mass in kg."


def test_fifteen_steps_raise_one_card_from_which_a_file_is_left_out(page, lab):
    page.set_viewport_size({"width": 1280, "height": 800})
    with closing(Model()) as model:
        model.script(*map(calls, TASK["STEPS"]), say(ANSWER))
        names = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "OPENAI_MODEL": "scripted"}
        setup = f"%load_ext nbgate\nimport os; os.environ.update({names})"
        notebook = Notebook(page, lab, [setup, REQUEST])
        shutil.copytree(REPOSITORY / "notebooks/data", notebook.folder / "data")
        with chdir(notebook.folder):
            TASK["set_up"]()
        before = tree(notebook.folder / "survey")
        notebook.run_all()

        card = notebook.card("15 steps")
        expect(card).to_contain_text("2 rows removed")
        assert tree(notebook.folder / "survey") == before
        card.get_by_text("15 steps", exact=True).click()
        click(card, "Show the draft as of step 1")
        card = notebook.card("As of step 1 of 15")
        expect(card.get_by_role("checkbox", name="backup.csv")).to_be_checked()
        click(card, "Show the draft as of step 15")

        card = notebook.card("export_2007.csv")
        expect(card).to_contain_text("2 rows removed")
        expect(notebook.output(1)).not_to_contain_text("waiting for the model")
        files = card.get_by_role("list", name="Files").locator("> li")
        expect(files.nth(1)).to_contain_text("step 2, step 3, step 4")
        expect(files.get_by_role("checkbox")).to_have_count(4)
        for box in files.get_by_role("checkbox").all():
            expect(box).to_be_in_viewport(ratio=1)
        card.get_by_role("checkbox", name="export_2007.csv").uncheck()
        if picture := os.environ.get("NBGATE_SCREENSHOT"):
            page.set_viewport_size({"width": 1400, "height": 1000})  # For docs/images/draft.png.
            card.screenshot(path=picture)
        click(card, "Approve")
        expect(notebook.output(1)).to_contain_text("export_2007.csv were left out")
        notebook.wait_for_kernel()
        expect(notebook.output(1).get_by_role("button", name="Undo")).to_be_in_viewport()
        if picture:
            page.screenshot(path=f"{picture}.after.png")

    after = tree(notebook.folder / "survey")
    assert sorted(after) == ["README.md", "by_species.csv", "export_2007.csv", "penguins.csv"]
    assert after["export_2007.csv"] == before["export_2007.csv"]
    assert notebook.read("survey/penguins.csv").count("\n") == 343
    assert "Gentoo,123,5.08" in notebook.read("survey/by_species.csv")


def test_a_file_that_is_left_out_in_the_cell_stays_out_in_the_panel_and_after_a_reload(page, lab):
    with closing(Model()) as model:
        lab.site.policy(f'[model]\nurl = "{model.url}"\nmodel = "scripted"')
        model.script(calls(("shell", {"command": "echo a > a.txt; echo b > b.txt"})), say("Done."))
        notebook = Notebook(page, lab, ["%load_ext nbgate", "%%agent\nWrite two files."])
        notebook.run_all()
        notebook.card("Review the task")
        panel = show_panel(page)
        expect(panel.get_by_role("checkbox", name="a.txt")).to_be_checked()
        notebook.output(1).get_by_role("checkbox", name="a.txt").uncheck()
        expect(panel).to_contain_text("Approve applies 1 of 2.")
        expect(notebook.output(1)).to_contain_text("working…")
        page.evaluate("jupyterapp.shell.currentWidget.context.save()")

        page.reload()
        expect(notebook.output(1).get_by_role("checkbox", name="b.txt")).to_be_checked()
        click(show_panel(page), "Approve")
        expect(notebook.output(1)).to_contain_text("approved by you, in part")
        expect(notebook.output(1)).not_to_contain_text("working…")
    assert (notebook.read("a.txt"), notebook.read("b.txt")) == (None, "b\n")
