"""One card for a draft's net change, and what each answer does."""

import subprocess

import pytest

from nbgate.core.call import Route
from nbgate.core.confirmation import QuestionKind
from nbgate.core.draft import DraftFate
from nbgate.core.enums import Decider
from nbgate.core.errors import GateError
from nbgate.core.events import NeedsConfirmation
from tests.drafts.draft_harness import boxes

ROWS = "id,v\n" + "".join(f"{n},{n * 2}\n" for n in range(50))


@pytest.fixture
def three(task):
    """A draft of three steps."""
    task.put("t.csv", ROWS)
    task.open().sh("echo 1 > a; echo x > temp", "head -4 t.csv > temp; mv temp t.csv", "cp a b")
    return task


def test_the_card_shows_the_net_change_with_losses_first_and_one_undo_takes_it_back(three):
    first, review = three.tree(), three.end()
    card = review.asked()
    assert card.kind is QuestionKind.DRAFT
    assert [section.name for section in card.shown.sections] == ["t.csv", "a", "b"]
    notes = {name: box.note for name, box in boxes(card).items()}
    assert notes == {"t.csv": "step 2", "a": "step 1", "b": "step 3"}
    assert [step.tool for step in card.draft.steps] == ["shell"] * 3
    result = review.answer(True).result()
    assert (result.status, result.details.draft) == ("ok", DraftFate.APPLIED)
    assert three.files() == {"a": "1\n", "b": "1\n", "t.csv": "id,v\n0,0\n1,2\n2,4\n"}
    assert three.drafts() == []
    assert three.own("undo").ok
    assert three.tree() == first


def test_what_is_left_out_or_discarded_can_be_applied_later(three):
    part = three.end().approve(only=("a", "b")).result()
    assert part.details.draft is DraftFate.PARTLY_APPLIED
    assert three.files() == {"a": "1\n", "b": "1\n", "t.csv": ROWS}
    assert three.sh("wc -l < t.csv; rm a").stdout == "51\n"
    discarded = three.end().reject(discard=True).result()
    assert (discarded.status, discarded.details.draft) == ("denied", DraftFate.DISCARDED)
    assert (three.drafts(), three.sh("cat a").stdout) == ([], "1\n")
    assert all(three.own("apply", call_id=each.call_id).ok for each in (part, discarded))
    assert three.files() == {"b": "1\n", "t.csv": "id,v\n0,0\n1,2\n2,4\n"}


def test_after_a_rejection_the_draft_goes_on(three):
    result = three.end().reject(reason="Keep the rows.").result()
    assert (result.decider, result.details.draft) == (Decider.USER, DraftFate.KEPT)
    assert "Keep the rows." in result.text
    assert not three.own("apply", call_id=result.call_id).ok
    three.ok("write_file", path="t.csv", content=ROWS)
    review = three.end()
    assert sorted(boxes(review.asked())) == ["a", "b"]
    assert review.answer(True).result().ok


def test_the_card_can_show_any_step_and_apply_up_to_it(three):
    review = three.end()
    review.asked()
    with pytest.raises(GateError, match="from 1 to 3"):
        review.answer(False, show_step=4)
    card = review.answer(False, show_step=1).asked()
    assert (card.draft.shown, sorted(boxes(card))) == (1, ["a", "temp"])
    result = review.answer(True).result()
    assert three.files() == {"a": "1\n", "temp": "x\n", "t.csv": ROWS}
    assert result.text.startswith(
        "The changes as of step 1 were applied. Steps 2 to 3 were left out.\n"
    )
    assert "as they were" not in result.text
    assert three.own("apply", call_id=result.call_id).ok
    assert three.files() == {"a": "1\n", "b": "1\n", "t.csv": "id,v\n0,0\n1,2\n2,4\n"}


def test_an_unticked_file_is_named_apart_from_the_later_steps(three):
    review = three.end()
    review.asked()
    review.answer(False, show_step=2).asked()
    assert review.answer(True, only=("a",)).result().text.splitlines()[0] == (
        "The changes as of step 2 were applied, except those to t.csv. Step 3 was left out."
    )


def test_each_script_among_the_steps_has_a_title_of_its_own(task):
    task.put("t.csv", ROWS)
    task.open().ok("python", code="text = open('t.csv').read()\nopen('u', 'w').write(text)")
    for work in ("# Shout\ntext = text.upper()", "text = text[:9]"):
        task.ok("python", code=f"import os\n{work}\nopen('v', 'w').write(text)")
    review = task.end()
    first, second, third = (step.summary for step in review.asked().draft.steps)
    assert first == "Python: read t.csv; wrote u"
    assert second.endswith("wrote v · Shout")
    assert third.endswith("wrote v · text = text[:9] …")
    review.answer(False, discard=True).result()


def test_a_simulation_lists_only_the_steps_that_would_go_differently(three):
    def differing(more):
        file = three.site.write("candidate.toml", f'mode = "ask"\n{more}')
        calls = three.driver.gate.admin.simulate(three.caller, file)
        return [(c.tool, c.before, c.after) for c in calls if c.before is not c.after]

    three.ok("write_file", path="c", content="1")
    three.ok("python", code="open('d', 'w').write('1')")
    three.ok("sql", query="COPY (SELECT 1) TO 'e.csv'")
    three.end().approve().result()
    assert differing("") == []
    rule = 'rule = [{{decision = "{}", writes = "**/b"}}]'
    assert differing(rule.format("ask")) == [("shell", "allow", "ask")]
    assert differing(rule.format("deny")) == [("shell", "allow", "deny"), ("review", "ask", "deny")]


@pytest.mark.parametrize("name", ["t.csv", "a"])
def test_a_file_that_the_user_changed_is_left_out_unless_it_is_chosen(three, name):
    three.put(name, "id,v\n7,mine\n")
    review = three.end()
    card = review.asked()
    assert {path for path, box in boxes(card).items() if box.warning and not box.ticked} == {name}
    assert review.answer(True).result().ok
    assert (three.read(name), three.read("b")) == ("id,v\n7,mine\n", "1\n")


def test_choosing_it_overwrites_only_the_version_that_was_shown(three):
    review = three.end()
    review.asked()
    three.put("t.csv", "id,v\n7,first\n")
    card = review.answer(True).asked()
    assert "first" in card.shown.text(samples=True)
    three.put("t.csv", "id,v\n7,second\n")
    card = review.answer(True, only=("t.csv", "a")).asked()
    assert ("second" in card.shown.text(samples=True), three.files().keys()) == (True, {"t.csv"})
    assert {path for path, box in boxes(card).items() if box.ticked} == {"a"}
    result = review.answer(True, only=("t.csv",)).result()
    assert three.files() == {"t.csv": "id,v\n0,0\n1,2\n2,4\n"}
    assert three.undo(result).ok
    assert three.read("t.csv") == "id,v\n7,second\n"


def test_a_renamed_folder_does_not_carry_off_a_guarded_file_that_came_later(task):
    task.put("raw/a.txt", "a")
    task.rule("deny", "reads", "**/raw/late.csv")
    task.open().sh("mv raw moved")
    review = task.end()
    review.asked()
    late = task.put("raw/late.csv", "secret")
    card = review.answer(True).asked()
    assert "raw/late.csv is new in a folder" in " ".join(card.warnings)
    assert task.files().keys() == {"raw/a.txt", "raw/late.csv"}
    late.unlink()
    assert review.answer(True).result().ok
    assert task.files() == {"moved/a.txt": "a"}


def test_a_file_that_is_open_for_writing_holds_up_no_other(three):
    with open(three.root / "t.csv", "r+"):
        review = three.end()
        assert "open for writing" in boxes(review.asked())["t.csv"].warning
        assert review.answer(True).result().ok
    assert (three.read("t.csv"), three.read("b")) == (ROWS, "1\n")


def test_a_file_that_is_both_changed_and_open_is_marked_as_both(three):
    with open(three.root / "t.csv", "a") as file:
        print("9,mine", file=file, flush=True)
        review = three.end()
        warning = boxes(review.asked())["t.csv"].warning
        assert "open for writing" in warning
        assert "changed outside the draft" in warning
        assert review.answer(True).result().ok


def test_an_input_that_changes_under_the_card_is_named_and_asked_about(task):
    task.put("raw", "1")
    review = task.open().sh("cat raw raw > out") and task.end()
    assert review.asked().warnings == ()
    task.put("raw", "22")
    assert "raw has changed since step 1 read it" in review.answer(True).asked().warnings[-1]
    assert task.files() == {"raw": "22"}
    assert review.answer(True).result().ok


@pytest.mark.parametrize(
    ("mode", "rule", "asks"),
    [
        ("auto", "", False),
        ("ask", 'writes = "*"', False),
        ("ask", 'command = "cp"', False),
        ("ask", 'writes = "b"', True),
        ("ask", 'tool = "python"', True),
    ],
)
def test_nobody_is_asked_if_the_mode_and_rules_allow_it_all(task, mode, rule, asks):
    task.put("a", "1")
    task.configure(rule and f'[[rule]]\ndecision = "allow"\n{rule}', mode)
    task.open().sh("cp a b", "cp b c")
    assert task.files().keys() == {"a"}
    result = task.end(Route.NOBODY).result()
    assert (result.ok, len(task.files()), len(task.drafts())) == (
        (False, 1, 1) if asks else (True, 3, 0)
    )


def test_a_rule_that_came_later_still_denies(three):
    three.rule("deny", "writes", "t.csv")
    review = three.end()
    assert not boxes(review.asked())["t.csv"].ticked
    review.answer(True, only=("t.csv", "a")).asked()
    assert review.answer(True).result().ok
    assert three.files() == {"a": "1\n", "t.csv": ROWS}


def test_steps_that_cancel_out_ask_nothing(task):
    task.open().sh("mkdir d; echo 1 > d/a", "mv d e", "rm -r e")
    assert task.end(Route.NOBODY).result().details.draft is DraftFate.EMPTY
    assert (task.tree(), task.drafts()) == ({}, [])


def test_a_renamed_folder_is_applied_as_a_rename(task):
    inode = task.put("d/a", "1").stat().st_ino
    task.open().sh("mv d e", "echo 2 > e/b", "mv e f")
    assert task.end().approve().result().ok
    assert task.files() == {"f/a": "1", "f/b": "2\n"}
    assert (task.root / "f/a").stat().st_ino == inode


def test_finish_raises_the_review_and_fails_if_that_is_rejected(three):
    refused = three.begin("finish", summary="Done.").reject(reason="Not b.").result()
    assert (refused.status, "Not b." in refused.text) == ("denied", True)
    three.sh("rm b")
    assert three.begin("finish", summary="Done.").approve().result().ok
    assert three.files().keys() == {"a", "t.csv"}
    assert three.end(Route.NOBODY).result().details.draft is DraftFate.APPLIED


@pytest.mark.parametrize("only", [None, ("a",)])
def test_a_commit_raises_the_review_first_and_runs_only_on_the_whole_of_it(task, only):
    task.configure(mode="auto")
    setup = "git init -q; git config user.name A; git config user.email a@example.org"
    subprocess.run(setup, shell=True, cwd=task.root, check=True)
    task.rule("allow", "tool", "git_commit")
    task.open().sh("echo 1 > a; echo 2 > b")
    commit = task.begin("git_commit", message="Add", paths=["a", "b"])
    assert commit.asked().kind is QuestionKind.DRAFT
    result = commit.answer(True, only=only).result()
    assert len(commit.of_kind(NeedsConfirmation)) == 1
    files = subprocess.check_output(["git", "ls-files"], cwd=task.root, text=True)
    assert (result.ok, files) == ((True, "a\nb\n") if only is None else (False, ""))


def test_undo_says_where_the_changes_of_a_step_are(task):
    task.configure(mode="auto")
    task.unasked("echo 1 > earlier")
    step = task.open().sh("echo 1 > a")
    for result in (task.undo(step), task.own("undo")):
        assert (result.ok, "draft" in result.text) == (False, True)
    task.review().reject(discard=True).result()
    assert task.own("undo").ok
    assert task.files() == {}


def test_lineage_leads_through_the_steps_and_names_who_approved(task):
    task.put("raw", "1")
    task.open().sh("cp raw mid", "cat mid mid > out; rm mid", "echo 2 > raw")
    task.end().approve(only=("out",)).result()
    out = task.driver.gate.admin.lineage(task.caller, "out")
    assert (out.writer.code, out.writer.approval) == (
        "cat mid mid > out; rm mid",
        "approved by you",
    )
    (mid,) = out.writer.sources
    assert (mid.writer.code, [each.path for each in mid.writer.sources]) == ("cp raw mid", ["raw"])
    assert not out.out_of_date
    assert task.driver.gate.admin.lineage(task.caller, "raw").writer is None


def test_lineage_says_what_never_left_the_draft(task):
    task.put("raw", "1")
    task.open().sh("echo 2 > raw", "cp raw out")
    lineage = task.driver.gate.admin.lineage
    assert lineage(task.caller, "out").note == "written only in a draft, and not applied"
    review = task.end()
    review.asked()
    result = review.answer(True, only=("out",)).result()
    assert "left out" in lineage(task.caller, "out").writer.sources[0].writer.notes[0]
    assert task.own("apply", call_id=result.call_id).ok
    assert lineage(task.caller, "out").writer.sources[0].writer.notes == ()
