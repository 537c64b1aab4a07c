"""What an approval covers: the files as the call read them, and what its card listed."""

import pytest

from nbgate.core.confirmation import QuestionKind
from nbgate.core.enums import Scope


def changed_while_waiting(place, text="sort in > out", tool="shell"):
    place.put("in", "old\n")
    pending = place.start(text, tool)
    pending.asked()
    place.put("in", "new\n")
    pending.answer(True)
    card = pending.asked()
    assert (card.kind, place.read("out")) == (QuestionKind.OUTDATED, None)
    assert "changed while the card was open: in." in card.reason
    return pending


COPY = "text = open('in').read()\nwith open('out', 'w') as f: f.write(text)"


@pytest.mark.parametrize("call", [("x=$(cat in); echo $x > out", "shell"), (COPY, "python")])
def test_an_input_that_changes_while_the_card_waits_can_be_run_afresh(any_harness, call):
    result = changed_while_waiting(any_harness, *call).answer(True).approve().result()
    assert (result.status, any_harness.read("out")) == ("ok", "new\n")
    assert "run afresh, as these changed while it waited: in." in result.text
    assert any_harness.undo(result).ok
    assert any_harness.read("out") is None


@pytest.mark.parametrize(("answer", "out"), [({"reuse": True}, "old\n"), (None, None)])
def test_it_can_also_be_taken_as_it_is_or_rejected(harness, answer, out):
    pending = changed_while_waiting(harness, "x=$(cat in); echo $x > out")
    result = pending.answer(answer is not None, **(answer or {})).result()
    assert (result.ok, harness.read("out")) == (answer is not None, out)


def test_running_afresh_first_takes_back_what_a_paused_program_had_written(paused):
    paused.put("log", "0\n")
    paused.rule("allow", "writes", "log")
    pending = changed_while_waiting(paused, "x=$(cat in); echo $x >> log; echo $x > out")
    assert pending.answer(True).approve().result().ok
    assert (paused.read("log"), paused.read("out")) == ("0\nnew\n", "new\n")


def test_another_file_or_the_same_content_asks_nothing_more(harness):
    harness.put("in", "old\n")
    pending = harness.start("x=$(cat in); echo $x > out")
    pending.asked()
    harness.put("in", "old\n")
    harness.put("other", "")
    assert pending.answer(True).result().ok


def test_an_approval_before_the_run_is_for_the_script_as_it_was(overlay):
    overlay.rule("ask", "command", "python")
    overlay.put("sub/s.py", "print('seen')")
    pending = overlay.start("cd sub && python -m s")
    pending.asked()
    overlay.put("sub/s.py", "print('unseen')")
    assert "A script that it names changed" in pending.answer(True).asked().warnings[0]
    assert pending.answer(False).result().stdout == ""


@pytest.mark.parametrize(
    "command",
    [
        "rm log.txt",
        "echo 3 >> log.txt; rm log.txt",
        "mv log.txt $TMPDIR",
        "ln -sf elsewhere log.txt",
        "chmod 777 log.txt",
    ],
)
def test_a_grant_to_write_allows_nothing_else(harness, command):
    harness.put("log.txt", "0\n")
    assert harness.start("echo 1 >> log.txt").approve(remember=Scope.KERNEL).result().ok
    assert harness.unasked("echo 2 >> log.txt").decider == "grant"
    assert harness.unasked(command).decider == "headless"
    assert harness.read("log.txt").startswith("0\n1\n2\n")


def test_a_grant_to_delete_says_so_and_allows_no_write(harness):
    harness.put("old.txt", "0\n")
    pending = harness.start("rm old.txt")
    assert [permit.label for permit in pending.asked().permits] == ["delete or rename old.txt"]
    assert pending.answer(True, remember=Scope.KERNEL).result().ok
    harness.put("old.txt", "1\n")
    assert harness.unasked("echo 2 > old.txt").decider == "headless"
    assert harness.unasked("rm old.txt").decider == "grant"
