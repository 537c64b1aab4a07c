"""A named run with a draft is entered again after its input has changed."""

import pytest

from nbgate.core.confirmation import QuestionKind
from nbgate.core.events import Finished
from nbgate.core.protocol import ExportRun
from tests.drafts.draft_harness import boxes

STEPS = ("cat raw >> log; mkdir scratch", "cat log >> copy; rmdir scratch")


def approve_all(pending):
    """Returns the cards that it has approved."""
    cards = []
    while pending.asks():
        cards.append(pending.approve().confirmation)
    assert pending.result().ok, pending.result().text
    return cards


def enter(task, raw, steps=STEPS):
    task.put("raw", raw)
    task.open("tidy")
    return [card for step in steps for card in approve_all(task.begin("shell", command=step))]


def made_from(raw):
    return {"log": raw, "copy": raw}


def outputs(task):
    return {name: text for name, text in task.files().items() if name != "raw"}


def test_the_review_shows_the_change_from_the_approved_files_and_a_discard_keeps_those(any_task):
    enter(any_task, "1\n")
    any_task.end().approve().result()
    enter(any_task, "2\n")
    review = any_task.end()
    assert [change.kind for change in review.asked().changes] == ["modified"] * 2
    review.answer(False, discard=True).result()
    assert outputs(any_task) == made_from("1\n")
    enter(any_task, "3\n")
    last = any_task.end().approve().result()
    assert outputs(any_task) == made_from("3\n")
    assert any_task.undo(last).ok
    assert outputs(any_task) == made_from("1\n")
    enter(any_task, "4\n")
    any_task.end().approve().result()
    assert outputs(any_task) == made_from("4\n")


@pytest.mark.parametrize("undone", ["all", "one file", "and brought back"])
def test_no_step_is_doubled_after_the_second_review_is_undone(any_task, undone):
    for raw in ("1\n", "2\n"):
        enter(any_task, raw)
        result = any_task.end().approve().result()
    paths = ["copy"] if undone == "one file" else []
    undo = any_task.own("undo", call_id=result.call_id, paths=paths)
    assert any_task.read("copy") == "1\n"
    if undone == "and brought back":
        assert any_task.undo(undo).ok
        assert enter(any_task, "2\n") == []
    cards = enter(any_task, "3\n")
    assert not [warning for card in cards for warning in card.warnings if "twice" in warning]
    any_task.end().approve().result()
    assert outputs(any_task) == made_from("3\n")


@pytest.mark.parametrize("discard", [True, False])
def test_steps_that_ran_again_in_an_unreviewed_draft_are_taken_back_whole(any_task, discard):
    any_task.put("log", "0\n")
    enter(any_task, "1\n")
    enter(any_task, "2\n")
    review = any_task.end()
    assert review.asked().warnings == ()
    result = review.answer(not discard, discard=discard).result()
    if not discard:
        assert outputs(any_task) == made_from("0\n2\n")
        assert any_task.undo(result).ok
    assert outputs(any_task) == {"log": "0\n"}
    enter(any_task, "3\n")
    any_task.end().approve().result()
    assert outputs(any_task) == made_from("0\n3\n")


def test_a_step_that_fails_when_it_runs_again_leaves_nothing_to_review(any_task):
    step = "grep -q 1 raw && cat raw >> log"
    enter(any_task, "1\n", [step])
    any_task.end().approve().result()
    any_task.put("raw", "2\n")
    again = any_task.open("tidy").begin("shell", command=step)
    assert again.asked().kind is QuestionKind.REPLAY
    assert not again.answer(True).result().ok
    assert any_task.end().result().ok
    assert (outputs(any_task), any_task.drafts()) == ({"log": "1\n"}, [])


def test_the_note_and_the_lineage_know_what_was_taken_back(task):
    task.put("log", "0" * 2**21)
    for raw in ("1\n", "2\n"):
        task.put("raw", raw)
        step = task.open("tidy").begin("shell", command="wc -l log | cat - raw > n; cat n >> log")
        approve_all(step)
        review = task.end()
        assert set(boxes(review.asked())) == {"log", "n"}
        review.answer(True).result()
    assert "earlier changes to log, n were taken back" in step.of_kind(Finished)[0].undo_hint
    found = task.driver.gate.admin.lineage(task.caller, "log")
    assert found.note == ""


def test_outputs_that_the_user_once_deleted_raise_no_warning_later(task):
    for raw in ("1\n", "2\n", "3\n"):
        cards = enter(task, raw, ["cat raw >> log"])
        assert not [warning for card in cards for warning in card.warnings if "twice" in warning]
        task.end().approve().result()
        assert task.read("log") == raw
        if raw == "1\n":
            (task.root / "log").unlink()


def exported_steps(task):
    query = ExportRun(caller=task.caller, name="tidy", folder=str(task.root))
    export = task.driver.gate.admin.export(query)
    assert export.cautions == 0
    return [cell.source.splitlines()[-1] for cell in export.cells[2:]]


@pytest.mark.parametrize("second", ["applied", "undone", "discarded", "unreviewed"])
def test_an_export_has_each_step_once_whatever_became_of_the_second_pass(any_task, second):
    enter(any_task, "1\n")
    any_task.end().approve().result()
    enter(any_task, "2\n")
    if second != "unreviewed":
        review = any_task.end()
        review.asked()
        result = review.answer(second != "discarded", discard=second == "discarded").result()
    if second == "undone":
        assert any_task.undo(result).ok
    assert exported_steps(any_task) == [f"work.shell({step!r})" for step in STEPS]


def test_the_card_does_not_count_a_take_back_as_a_step(task):
    steps = ("cat raw >> log", "cat log >> copy")
    enter(task, "1\n", steps)
    task.end().approve().result()
    enter(task, "2\n", steps)
    review = task.end()
    card = review.asked()
    assert ([step.tool for step in card.draft.steps], card.draft.shown) == (["shell"] * 2, 2)
    assert [boxes(card)[name].note for name in ("log", "copy")] == ["step 1", "step 2"]
    assert ("2 steps" in card.summary, task.drafts()[0].steps) == (True, 2)
    card = review.answer(False, show_step=1).asked()
    assert card.draft.shown == 1
    review.answer(True).result()
    assert outputs(task) == {"log": "2\n", "copy": "1\n"}


@pytest.mark.parametrize("first", ["applied", "discarded"])
def test_a_pass_with_no_draft_goes_by_the_files_that_a_discard_left(task, first):
    task.put("log", "0\n")
    for raw, discard in (("1\n", first == "discarded"), ("2\n", True)):
        enter(task, raw)
        review = task.end()
        review.asked()
        review.answer(not discard, discard=discard).result()
    task.put("raw", "3\n")
    task.open("tidy", review="each")
    cards = [card for step in STEPS for card in approve_all(task.begin("shell", command=step))]
    warnings = " ".join(warning for card in cards for warning in card.warnings)
    assert ("twice" in warnings, "takes back" in warnings) == (False, first == "applied")
    assert outputs(task) == made_from("0\n3\n")


def test_a_file_whose_change_was_discarded_raises_no_warning_once_the_user_edits_it(task):
    task.put("log", "0\n")
    enter(task, "1\n")
    review = task.end()
    review.asked()
    review.answer(False, discard=True).result()
    task.put("log", "mine\n")
    cards = enter(task, "2\n")
    assert not [warning for card in cards for warning in card.warnings if "twice" in warning]
    task.end().approve().result()
    assert outputs(task) == made_from("mine\n2\n")


def test_the_card_names_the_steps_and_corrections_that_were_not_repeated(task):
    enter(task, "1\n", ["cat raw >> log"])
    task.end().reject(reason="Sign it").result()
    task.sh("echo signed >> log")
    task.end().approve().result()
    enter(task, "2\n", ["cat raw >> log"])
    review = task.end()
    assert review.asked().warnings == (
        "Earlier steps were taken back, and this draft does not repeat them: "
        'Run echo signed >> log. Check that it still does what you asked for then: "Sign it".',
    )
    review.answer(False).result()
    approve_all(task.begin("shell", command="echo signed >> log"))
    review = task.end()
    assert review.asked().warnings == ()
    assert review.answer(True).result().ok
