"""The plugin in JupyterLab and Notebook 7: its panel, its counts, and lost cards."""

import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import WRITE, Notebook, click, show_panel
from tests.support.site import eventually

APPS = ["lab", "notebook"]


def audit(page, selector):
    results = Axe().run(page, context=selector)
    assert results.violations_count == 0, results.generate_report()


def saved(notebook):
    return json.dumps(notebook.save().cells[0].outputs, ensure_ascii=False)


@pytest.mark.parametrize("app", APPS)
@pytest.mark.every_variant
def test_the_panel_answers_undoes_and_switches_the_mode_at_250_px(page, lab, app):
    notebook = Notebook(page, lab, [f"{WRITE}print(write('a.txt').decider)"], app)
    notebook.run_all()
    notebook.card("a.txt")
    expect(page.get_by_role("button", name="1 waiting")).to_be_visible()
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    panel = show_panel(page)
    panel.evaluate("(node) => node.style.setProperty('max-width', '250px')")
    card = panel.locator(".nbgate-card")
    expect(card).to_contain_text(f"From {notebook.name}")
    expect(panel.get_by_label("Mode in work.ipynb")).to_have_value("ask")
    edge = panel.bounding_box()
    for control in panel.locator("button:visible, select:visible, input:visible").all():
        box = control.bounding_box()
        assert edge["x"] <= box["x"] <= box["x"] + box["width"] <= edge["x"] + 250
    audit(page, "#nbgate-panel")

    click(card, "Approve")
    expect(card.get_by_role("status")).to_have_text("Approved. It changed a.txt.")
    expect(page.get_by_role("button", name="1 waiting")).to_be_hidden()
    undo = panel.get_by_role("button", name="Undo: Write a.txt").first
    expect(undo).to_be_visible()
    if app == "lab":
        notebook.use_theme("Dark")
        audit(page, "#nbgate-panel")
        notebook.use_theme("Light")
    expect(card.get_by_role("button", name="Undo")).to_be_visible()
    undo.press("Enter")
    expect(panel.get_by_role("listitem").filter(has_text="Write a.txt").first).to_contain_text(
        "Undone"
    )
    assert notebook.read("a.txt") is None
    expect(card).to_contain_text("Undone since.")
    expect(notebook.output(0).get_by_role("status")).to_have_text("Undone.")
    for place in (card, notebook.output(0)):
        expect(place.get_by_role("button", name="Undo")).to_have_count(0)

    panel.get_by_label("Mode in").select_option("auto")
    expect(panel).to_contain_text("changes that can be undone, go ahead")
    notebook.run_all()
    expect(notebook.output(0)).to_contain_text("policy")
    click(notebook.output(0), "Undo")
    expect(notebook.output(0)).to_contain_text("Undone.")
    assert notebook.read("a.txt") is None
    latest = lab.api("GET", "tools/calls?tool=undo").json["calls"][0]
    assert lab.api("POST", f"tools/calls/{latest['call_id']}/undo", {}).status == 200
    assert notebook.read("a.txt") == "x"
    # Undone again, or the next test would find this call's Undo in the panel before its own.
    click(notebook.output(0), "Undo")
    expect(notebook.output(0)).to_contain_text("Undone.")
    click(panel, "Reset to Ask")
    expect(panel.get_by_label("Mode in")).to_have_value("ask")
    panel.evaluate("(node) => node.style.removeProperty('max-width')")


@pytest.mark.parametrize("app", APPS)
@pytest.mark.every_variant
def test_a_card_comes_back_after_a_reload_and_the_cell_then_shows_the_outcome(page, lab, app):
    notebook = Notebook(page, lab, [f"{WRITE}write('unsaved.txt'); write('saved.txt')"], app)
    notebook.run_all()
    notebook.card("unsaved.txt")
    page.reload()
    click(notebook.output(0).locator(".nbgate-card"), "Approve")
    expect(notebook.output(0)).to_contain_text("Write unsaved.txt approved by you")
    click(notebook.card("Write saved.txt"), "Reject")
    expect(notebook.output(0)).to_contain_text("Write saved.txt rejected by you")
    expect(page.locator(".nbgate-card")).to_have_count(0)
    assert "✓ Write unsaved.txt · approved by you" in saved(notebook)
    assert (notebook.read("unsaved.txt"), notebook.read("saved.txt")) == ("x", None)


def test_a_saved_cell_gets_its_outcome_when_the_answer_is_given_by_its_link(page, lab):
    notebook = Notebook(page, lab, [f"{WRITE}write('linked.txt')"])
    notebook.run_all()
    notebook.card("linked.txt")
    assert "waiting for you" not in saved(notebook), "the file may never be saved again"
    page.reload()
    notebook.card("linked.txt")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="open it on its own page").click()
    click(opened.value, "Approve")
    expect(notebook.output(0)).to_contain_text("Write linked.txt approved by you")
    expect(notebook.output(0).locator(".nbgate-row")).to_have_count(1)
    assert not re.search("asked you|Waiting|widget-view", saved(notebook))


@pytest.mark.parametrize("command", ["notebook:run-all-cells", "notebook:clear-all-cell-outputs"])
def test_a_card_comes_back_after_a_second_run_all_or_cleared_outputs(page, lab, command):
    notebook = Notebook(page, lab, [f"{WRITE}import os\nos.path.exists('a.txt') or write('a.txt')"])
    notebook.run_all()
    notebook.card("a.txt")
    notebook.command(command)
    click(notebook.output(0).locator(".nbgate-restored"), "Approve")
    expect(notebook.output(0)).to_contain_text("Write a.txt approved by you")
    notebook.wait_for_kernel()
    expect(page.locator(".nbgate-card")).to_have_count(0)
    assert notebook.read("a.txt") == "x"


def test_a_card_out_of_sight_marks_its_tab_and_raises_a_notification_that_leads_to_it(page, lab):
    notebook = Notebook(page, lab, [f"{WRITE}write('hidden.txt')"])
    notebook.run_all()
    card = notebook.card("hidden.txt")
    notebook.command("launcher:create")
    expect(card).to_be_hidden()
    expect(page.locator(".lm-TabBar-tab.nbgate-waits")).to_have_text("work.ipynb")
    expect(page.locator(".lm-TabBar-tab[data-nbgate-count='1']")).to_be_visible()
    toast = page.locator(".Toastify__toast").filter(has_text="work.ipynb waits for your answer")
    click(toast, "Show")
    expect(card).to_be_in_viewport()
    click(card, "Reject")
    expect(page.locator(".nbgate-waits, [data-nbgate-count]")).to_have_count(0)

    content = "".join(f"line {n}\n" for n in range(300))
    lab.invoke("write_file", {"path": f"{notebook.folder.name}/long.txt", "content": content})
    click(page.locator(".Toastify__toast").filter(has_text="long.txt"), "Show")
    click(page.locator("#nbgate-panel"), "Open in a tab")
    tab = page.locator(".nbgate-tab")
    expect(tab.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)
    click(tab, "Approve")
    click(tab, "Undo")
    expect(tab.get_by_role("status")).to_contain_text("Undone")
    assert notebook.read("long.txt") is None


def test_a_files_menu_and_the_palette_lead_to_history_which_leads_back(page, lab):
    lab.site.policy('mode = "auto"')
    code = "import nbgate; nbgate.invoke('shell', {'command': 'sort in.csv > out.csv'});"
    notebook = Notebook(page, lab, [code])
    (notebook.folder / "in.csv").write_text("b\na\n")
    notebook.run_all()
    eventually(lambda: notebook.read("out.csv"))
    notebook.command("filebrowser:go-to-path", path=f"{notebook.folder.name}/out.csv")
    page.locator(".jp-DirListing-item").filter(has_text="out.csv").click(button="right")
    page.get_by_role("menuitem", name="Show History and Lineage").click()
    tab = page.locator(".nbgate-tab")
    expect(tab.get_by_role("list", name="Lineage").locator("code")).to_have_text(
        ["out.csv", "in.csv"]
    )
    expect(tab.locator("tbody tr")).to_have_count(1)
    audit(page, ".nbgate-tab")
    tab.get_by_role("link", name=notebook.name).click()
    expect(notebook.output(0)).to_be_visible()

    notebook.command("apputils:activate-command-palette")
    page.locator(".lm-CommandPalette-input").fill("Show the Policy in Force")
    page.locator(".lm-CommandPalette-item[data-command='nbgate:policy']").click()
    expect(tab.locator(".facts:visible")).to_contain_text("auto")


def test_an_open_draft_is_listed_and_reviewed_in_the_panel_and_the_inbox(page, lab):
    cells = [f"%load_ext nbgate\n%tool run tidy --review end\n{WRITE}write('one'); write('two');"]
    notebook = Notebook(page, lab, cells)
    notebook.run_all()
    panel = show_panel(page)
    drafts = panel.get_by_role("list", name="Drafts")
    expect(drafts).to_contain_text("2 steps · 2 files · still open")
    changed = f"tools/calls?path={notebook.folder.name}/one"
    assert lab.api("GET", changed).json["calls"] == [], "no real file has changed"
    audit(page, "#nbgate-panel")
    click(drafts, "Review: tidy")
    expect(panel.get_by_role("button", name="Approve")).to_be_visible()
    expect(drafts).to_be_hidden()
    click(panel, "Reject")
    expect(drafts).to_be_visible()

    inbox = page.context.new_page()
    inbox.goto(f"{lab.url}nbgate/")
    click(inbox, "Review: tidy")
    click(inbox, "Approve")
    expect(inbox.locator(".nbgate-card")).to_contain_text("It changed one, two.")
    expect(inbox.get_by_role("list", name="Drafts")).to_be_hidden()
    assert len(lab.api("GET", changed).json["calls"]) == 1
    click(inbox, "Undo")
    expect(inbox.locator(".nbgate-card")).to_contain_text("Undone since.")
    assert notebook.read("one") is None


def test_without_the_plugin_a_card_works_and_no_dead_button_shows(fresh_page, lab):
    config = lab.site.config / "labconfig/page_config.json"
    usual = config.read_text()
    config.write_text(json.dumps({**json.loads(usual), "disabledExtensions": {"nbgate": True}}))
    try:
        notebook = Notebook(fresh_page, lab, [f"{WRITE}write('a.txt');"])
    finally:
        config.write_text(usual)
    notebook.run_all()
    click(notebook.card("a.txt"), "Approve")
    expect(notebook.output(0)).to_contain_text("To undo: %tool undo")
    expect(notebook.output(0).get_by_role("button")).to_have_count(0)
    assert not fresh_page.evaluate("jupyterapp.commands.hasCommand('nbgate:open')")
    assert notebook.read("a.txt") == "x"


def test_slow_work_shows_in_the_cell_and_the_panel_and_can_be_stopped(page, lab):
    lab.site.policy('mode = "auto"')
    code = "import nbgate\nnbgate.invoke('shell', {'command': 'echo x > slow.txt'});"
    notebook = Notebook(page, lab, [code])
    with lab.site.changes_held_up():
        notebook.run_all()
        expect(notebook.output(0).locator(".nbgate-facts")).to_have_text("applying")
        notebook.command("notebook:interrupt-kernel")
        expect(notebook.output(0)).to_contain_text("interrupted, but still applying")
    expect(notebook.output(0)).to_contain_text("interrupted before it changed the files")
    assert notebook.read("slow.txt") is None

    notebook.run_all()
    expect(notebook.output(0)).to_contain_text("To undo")
    row = show_panel(page).get_by_role("listitem").filter(has_text="slow.txt").first
    with lab.site.changes_held_up():
        row.get_by_role("button", name="Undo").click()
        expect(row.locator(".nbgate-progress")).to_have_text("undoing Stop")
        click(row, "Stop")
        expect(row).to_contain_text("interrupted, but still undoing")
    expect(row).to_contain_text("It was interrupted. Nothing was changed.")
    assert notebook.read("slow.txt") == "x\n"
