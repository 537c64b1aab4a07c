"""An agent that works in the open notebook: its variables, its plots and its cells."""

import json
import re
import socket
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import Notebook, click, show_panel
from tests.support.model import Model, calls, say
from tests.support.site import eventually

START = """
    %load_ext nbgate
    import nbgate, pandas as pd
    df = pd.DataFrame({"carrier": ["AA", "AA", "UA"], "delay": [2, 4, 9]})
"""
PLOT = '{name}.groupby("carrier").delay.mean().plot.bar({options});'
CELLS = "jupyterapp.shell.currentWidget.content.model.sharedModel.cells"


@pytest.fixture
def model(lab):
    with closing(Model()) as made:
        lab.site.policy(f'[model]\nurl = "{made.url}"\nmodel = "scripted"')
        yield made


def sources(page):
    return page.evaluate(f"{CELLS}.map((cell) => cell.getSource())")


def type_in(page, number, text):
    page.locator(".jp-Cell .cm-content").nth(number).click()
    page.keyboard.press("Control+End")
    page.keyboard.insert_text(text)


def run_cell(notebook, number):
    notebook.page.evaluate(f"jupyterapp.shell.currentWidget.content.activeCellIndex = {number}")
    notebook.command("notebook:run-cell")


def plotter(request):
    """It knows the frame and its own cell only from what it is told, and acts on what it sees."""
    messages = request.body["messages"]
    name = re.search(r"- (\w+): DataFrame", messages[1]["content"])[1]
    own = re.search(r"this request is its cell \d+ \(id ([\w-]+)\)", messages[1]["content"])[1]
    mended = PLOT.format(name=name, options='ylabel="minutes"')
    steps = [
        calls(("use_variables", {"names": [name]})),
        calls(("python", {"code": PLOT.format(name=name, options="")})),
        calls(("python", {"code": mended})),
        calls(("edit_notebook", {"cell": own, "action": "insert", "source": mended})),
        say("| carrier | delay |\n|---|--:|\n| UA | **9** |"),
    ]
    step = sum(message["role"] == "assistant" for message in messages)
    pictures = json.dumps(messages).count("data:image/png;base64,")
    return steps[step] if pictures == min(max(step - 1, 0), 2) else say("I cannot see my plot.")


def test_it_finds_the_frame_mends_its_plot_and_adds_a_cell_beside_unsaved_edits(page, lab, model):
    model.otherwise = plotter
    notebook = Notebook(page, lab, [START, "%%agent\nPlot the mean delay, as a cell.", "x = 1"])
    notebook.command("docmanager:toggle-autosave")
    saved = notebook.file.read_bytes()
    type_in(page, 0, "\n# not saved")
    notebook.run_all()
    click(notebook.card("Copy df from the notebook"), "Approve")
    card = notebook.card("Insert a cell in work.ipynb")
    expect(card).to_contain_text('ylabel="minutes"')
    type_in(page, 2, "2")
    click(card, "Approve")
    expect(notebook.output(1).locator(".nbgate-answer td strong")).to_have_text("9")
    notebook.command("docmanager:toggle-autosave")

    first, _, added, last = sources(page)
    assert (first.endswith("# not saved"), last) == (True, "x = 12")
    assert added == PLOT.format(name="df", options='ylabel="minutes"')
    assert "# not saved" in model.requests[0].body["messages"][1]["content"]
    assert notebook.file.read_bytes() == saved
    expect(page.locator(".nbgate-agents-cell")).to_have_count(1)
    expect(notebook.output(1).locator("img")).to_have_count(2)
    cell = notebook.save().cells[2]
    assert (cell.execution_count, cell.metadata.nbgate.agent) == (None, "notebook")
    expect(page.locator(".jp-Dialog")).to_have_count(0)

    notebook.output(1).get_by_role("button", name="Insert as a cell").first.click()
    expect(page.locator(".nbgate-agents-cell")).to_have_count(2)
    assert sources(page)[2] == PLOT.format(name="df", options="")


def test_edits_of_a_renamed_notebook_are_undone_with_outputs_unless_the_user_has_typed(page, lab):
    lab.site.policy('mode = "auto"')
    edits = """
        with nbgate.run("cells"):
            nbgate.invoke("edit_notebook", {"cell": 2, "source": "replaced"})
            nbgate.invoke("write_file", {"path": "a.txt", "content": "a"})
            nbgate.invoke("edit_notebook", {"cell": 5, "action": "insert", "source": "added"})
    """
    notebook = Notebook(page, lab, [START, "6 * 7", edits, "%tool undo", "%tool undo --run cells"])
    page.evaluate("jupyterapp.shell.currentWidget.context.rename('renamed.ipynb')")
    before = sources(page)
    for number in range(2):
        run_cell(notebook, number)
    expect(notebook.output(1)).to_contain_text("42")
    run_cell(notebook, 2)
    expect(page.locator(".nbgate-agents-cell")).to_have_count(2)
    assert sources(page) == [before[0], "replaced", *before[2:], "added"]

    type_in(page, 5, "!")
    run_cell(notebook, 3)
    expect(notebook.output(3)).to_contain_text("has other text in that cell now")
    page.evaluate(f"{CELLS}[5].setSource('added')")
    run_cell(notebook, 4)
    expect(notebook.output(1)).to_contain_text("42")
    assert (sources(page), notebook.read("a.txt")) == (before, None)


def test_an_edit_of_an_open_notebook_shows_as_undone_everywhere_and_is_not_replayed(page, lab):
    lab.site.policy('mode = "auto"')
    edits = """
        import nbgate
        with nbgate.run("twice"):
            nbgate.invoke("edit_notebook", {"cell": 3, "action": "insert", "source": "one"})
            nbgate.invoke("write_file", {"path": "a.txt", "content": "a"})
            nbgate.invoke("edit_notebook", {"cell": 4, "action": "insert", "source": "two"})
    """
    undos = ["undone = nbgate.undo(run='twice')", "nbgate.undo(undone.call_id);"]
    notebook = Notebook(page, lab, [edits, *undos])
    cells, agents = page.locator(".jp-Cell"), page.locator(".nbgate-agents-cell")
    for number, added in ((0, ["one", "two"]), (1, []), (2, ["one", "two"])):
        run_cell(notebook, number)
        expect(agents).to_have_count(len(added))
        assert (sources(page)[3:], notebook.read("a.txt")) == (added, "a" if added else None)

    panel = show_panel(page)
    latest = panel.get_by_role("listitem").filter(has_text="Insert a cell").first
    click(latest, "Undo: Insert a cell in work.ipynb")
    expect(cells).to_have_count(4)
    rows = lab.api("GET", f"tools/calls?path={notebook.name}").json["calls"]
    assert [row["since"] for row in rows] == ["undone", None]
    outcomes = [lab.request("GET", f"nbgate/inbox/outcomes/{row['key']}").json for row in rows]
    assert [outcome["can_undo"] for outcome in outcomes] == [False, True]

    run_cell(notebook, 0)
    expect(notebook.output(0)).to_contain_text("Its edit has been undone")
    click(notebook.output(0), "Approve")
    expect(cells).to_have_count(5)
    assert sources(page)[3:] == ["one", "two"]


def test_an_edit_that_was_never_saved_is_not_replayed_as_done(page, lab):
    lab.site.policy('mode = "auto"')
    edits = """
        import nbgate
        with nbgate.run("unsaved"):
            results = [
                nbgate.invoke("edit_notebook", {"cell": 2, "source": "first"}),
                nbgate.invoke("edit_notebook", {"cell": 2, "source": "second"}),
                nbgate.invoke("edit_notebook", {"cell": 3, "action": "delete"}),
                nbgate.invoke("edit_notebook", {"cell": 2, "action": "insert", "source": "new"}),
            ]
        print(sum(result.replayed for result in results), "from the journal")
    """
    notebook = Notebook(page, lab, [edits, "old", "unwanted"])
    for replayed in (0, 4):
        run_cell(notebook, 0)
        expect(notebook.output(0)).to_contain_text(f"{replayed} from the journal")
    page.evaluate("jupyterapp.shell.currentWidget.context.revert()")
    assert sources(page)[1:] == ["old", "unwanted"]

    run_cell(notebook, 0)
    for before in (["old", "unwanted"], ["first", "unwanted"], ["second", "unwanted"], ["second"]):
        eventually(lambda before=before: sources(page)[1:] == before)
        card = notebook.card("Its edit is no longer in the notebook")
        click(card.filter(has=page.locator("fieldset:enabled")), "Approve")
    expect(notebook.output(0)).to_contain_text("0 from the journal")
    assert sources(page)[1:] == ["second", "new"]

    type_in(page, 2, " and mine")
    run_cell(notebook, 0)
    expect(notebook.output(0)).to_contain_text("4 from the journal")


def test_a_cell_that_run_all_has_queued_is_not_edited_until_it_has_run(page, lab):
    edits = """
        import nbgate
        for edit in ({"source": "print('new')"}, {"action": "delete"}):
            print(nbgate.invoke("edit_notebook", {"cell": 2, **edit}).text)
    """
    notebook = Notebook(page, lab, [edits, "print('old')"])
    notebook.run_all()
    expect(notebook.output(1)).to_have_text("old")
    expect(notebook.output(0)).to_contain_text("would run its old code")
    assert sources(page)[1:] == ["print('old')"]

    run_cell(notebook, 0)
    card = notebook.card("Replace cell 2")
    run_cell(notebook, 1)  # It waits behind the card's cell.
    click(card, "Approve")
    expect(notebook.output(0)).to_contain_text("would run its old code")
    expect(page.locator(".jp-InputPrompt").nth(1)).to_have_text("[4]:")
    assert sources(page)[1:] == ["print('old')"]


def test_a_bare_undo_finds_a_cell_edit_behind_a_draft_that_was_discarded(page, lab):
    code = """
        import nbgate
        with nbgate.run(review="end"):
            nbgate.invoke("edit_notebook", {"cell": 1, "action": "insert", "source": "added"})
            nbgate.invoke("write_file", {"path": "a.txt", "content": "a"})
        print(nbgate.undo().text)
    """
    notebook = Notebook(page, lab, [code])
    run_cell(notebook, 0)
    click(notebook.card("Insert a cell"), "Approve")
    review = notebook.card("a.txt")
    assert sources(page)[1:] == ["added"], "no draft holds it"
    click(review, "Discard")
    expect(notebook.output(0)).to_contain_text("Undone in the open notebook: Insert a cell")
    assert len(sources(page)) == 1


def test_a_gate_outside_the_server_reads_and_edits_the_open_notebook_too(page, lab):
    """A script has a gate of its own, as `jupyter nbgate mcp` and the command line have."""
    lab.site.policy('mode = "auto"')
    notebook = Notebook(page, lab, ["x = 1"])
    type_in(page, 0, "23")
    edit = """
        print(nbgate.invoke("read_notebook", {"path": "work.ipynb"}).text)
        edit = {"path": "work.ipynb", "cell": 1, "action": "insert", "source": "added"}
        print(nbgate.invoke("edit_notebook", edit).call_id)
    """
    said = lab.site.script(edit, cwd=notebook.folder)
    assert ("x = 123" in said, sources(page)) == (True, ["x = 123", "added"])
    assert "added" not in notebook.file.read_text()
    lab.site.script(f"assert nbgate.undo({said.split()[-1]!r}).ok", cwd=notebook.folder)
    assert sources(page) == ["x = 123"]

    [file] = (lab.site.store / "editors").iterdir()
    note = json.loads(file.read_text())
    for token, is_answered in ((note["token"], True), ("a guess", False)):
        with socket.socket(socket.AF_UNIX) as relay:
            relay.connect(note["socket"])
            asked = {"token": token, "path": note["paths"][0], "request": {"op": "read"}}
            relay.sendall(f"{json.dumps(asked)}\n".encode())
            assert (b"x = 123" in relay.recv(10_000)) == is_answered

    notebook.save()
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    eventually(lambda: not file.exists())
    lab.site.script(edit, cwd=notebook.folder)
    assert "added" in notebook.file.read_text()


def test_plotly_and_altair_figures_are_drawn(page, lab):
    code = """
        %%tool invoke python --in df
        import altair as alt, plotly.express as px
        px.bar(df, x="carrier", y="delay").show()
        display(alt.Chart("https://example.org/rows.csv").mark_bar())
        alt.Chart(df).mark_bar().encode(x="carrier", y="delay")
    """
    notebook = Notebook(page, lab, [START, code])
    notebook.run_all()
    expect(notebook.output(1).locator(".js-plotly-plot .bars .point")).to_have_count(3)
    expect(notebook.output(1).locator(".vega-embed :is(canvas, svg.marks)")).to_have_count(1)
    expect(notebook.output(1)).to_contain_text("could load something from elsewhere")
