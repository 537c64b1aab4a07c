"""The review of a draft, as `%%agent`, `%tool` and `nbgate.run` raise it in a kernel."""

import pytest

from tests.agents.test_magic import harness, python, shared_harness  # noqa: F401
from tests.support.model import Fault, calls, say
from tests.support.site import eventually


@pytest.fixture
def lab(harness):  # noqa: F811
    for path in harness.site.workspace.glob("*.txt"):
        path.unlink()
    return harness


def write(name, text="x"):
    return calls(("write_file", {"path": name, "content": text}))


def files(lab):
    return {path.name: path.read_text() for path in lab.site.workspace.glob("*.txt")}


def test_a_reason_goes_to_the_model_and_a_replay_repeats_none_of_it(lab):
    request = "%%agent --run again --out n\nCount."
    lab.model.script(
        python("n = 1; print(n, file=open('n.txt', 'a'))"),
        write("spare.txt"),
        say("One."),
        python("n += 1; print(n, file=open('n.txt', 'a'))"),
        say("Two."),
    )
    cell, asked = lab.start(request)
    lab.server.answer(asked, "reject", reason="Count on.")
    (asked,) = lab.server.waiting(1)
    assert ("Count on." in lab.said[-3], len(asked["draft"]["steps"]), files(lab)) == (True, 3, {})
    lab.answer(cell, asked, only=["n.txt"])
    lab.model.script(say("Noted."))
    lab.fine("--run again", "And?")
    assert "spare.txt were left out" in lab.said[-1]

    lab.restart()
    lab.model.script()
    lab.fine("--run again --out n", "Count.")
    lab.fine("--run again", "And?")
    assert (lab.value("n"), files(lab), lab.model.requests) == (2, {"n.txt": "1\n2\n"}, [])
    lab.model.script(calls(("list_files", {"pattern": "*.txt"})), say("One file."))
    lab.fine("--run again", "List.")
    assert "spare.txt" not in lab.said[-1]


def test_a_correction_is_given_again_when_the_steps_before_it_run_again(lab):
    def run_cell():
        cell, asked = lab.start("%%agent --run thirds --out n\nDivide.")
        while asked["tool"] != "review":
            lab.server.answer(asked, "approve")
            (asked,) = lab.server.waiting(1)
        lab.answer(cell, asked)
        return cell, asked

    divide = python("n = float(open('n.txt').read()) / 3\nopen('n.txt', 'w').write(str(n))")
    round_it = python("n = round(float(open('n.txt').read()), 1)\nopen('n.txt', 'w').write(str(n))")
    lab.site.write("n.txt", "10")
    lab.model.script(divide, say("Divided."), round_it, say("Rounded."))
    cell, asked = lab.start("%%agent --run thirds --out n\nDivide.")
    lab.server.answer(asked, "reject", reason="ROUND to one decimal")
    lab.answer(cell, *lab.server.waiting(1))

    for number, third in (("10", "3.3"), ("20", "6.7")):
        lab.restart()
        lab.site.write("n.txt", number)
        lab.model.script()
        lab.model.otherwise = lambda request: [say("Divided."), round_it, say("Rounded.")][
            (len(request.body["messages"]) - 4) // 2
        ]
        cell, review = run_cell()
        lab.model.otherwise = None
        assert (review["tool"], len(review["draft"]["steps"])) == ("review", 2)
        assert (files(lab), review["warnings"]) == ({"n.txt": third}, [])
        assert "given again: ROUND to one decimal" in cell.text
    assert str(lab.said).count("ROUND to one decimal") == 1

    lab.restart()
    lab.model.script()
    lab.fine("--run thirds --out n", "Divide.")
    assert (lab.value("n"), lab.model.requests) == (6.7, [])
    lab.model.script(say("Nothing to do."))
    assert "given again" not in lab.fine("--run thirds", "Another request.").text


def test_a_request_that_changes_nothing_shows_no_review(lab):
    lab.model.script(calls(("list_files", {})), say("No files."))
    shown = lab.fine("--new").text
    assert ("No files." in shown, "draft" in shown) == (True, False)


def test_the_next_cell_goes_on_in_the_draft_of_one_that_failed(lab):
    lab.model.script(write("a.txt"), Fault(400))
    error = lab.agent("--new")[1]
    assert ("answered 400" in error, "kept in its draft" in error) == (True, True)
    lab.model.script(calls(("shell", {"command": "cp a.txt b.txt"})), say("Copied."))
    lab.answer(*lab.start("%%agent\nGo on."))
    assert files(lab) == {"a.txt": "x", "b.txt": "x"}


def test_with_nobody_there_the_cell_fails_and_the_inbox_can_raise_the_card(lab):
    lab.model.script(write("a.txt"), say("Done."))
    assert "Nobody is there" in lab.agent("--new")[1]
    (draft,) = lab.server.request("GET", "nbgate/api/tools/drafts").json
    route = f"nbgate/api/tools/drafts/{draft['run_id']}/review"
    raised = lab.server.request("POST", route)
    assert (raised.status, lab.server.request("POST", route).status) == (202, 409)
    assert lab.server.answer(raised.json, "approve").status == 200
    eventually(lambda: files(lab) == {"a.txt": "x"})


def test_a_run_across_cells_is_reviewed_on_request_and_at_its_end(lab):
    lab.run("%tool run cells --review end\n%tool invoke write_file path=a.txt content=1")
    lab.answer(*lab.start("%tool review"))
    lab.run("%tool invoke write_file path=b.txt content=2")
    assert files(lab) == {"a.txt": "1"}
    lab.answer(*lab.start("%tool run --end"), "reject", discard=True)
    assert files(lab) == {"a.txt": "1"}


def test_a_block_has_its_outcome_and_an_exception_keeps_its_draft(lab):
    block = """import nbgate
with nbgate.run(review="end") as run:
    nbgate.invoke("write_file", {"path": "a.txt", "content": "1"})
    """
    assert lab.error(f"{block}1 / 0").startswith("ZeroDivisionError")
    assert (lab.value("run.outcome"), files(lab)) == (None, {})
    lab.answer(*lab.start("%tool review"))
    lab.answer(*lab.start(block.replace("a.txt", "b.txt")))
    assert lab.value("[change.path for change in run.outcome.changes]") == ["b.txt"]
    lab.run("nbgate.undo(run.outcome.call_id)")
    assert files(lab) == {"a.txt": "1"}
