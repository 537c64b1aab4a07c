"""Steps that are entered again after they, or later steps, have changed the files that they use."""

from pathlib import Path

import pytest

import nbgate
from nbgate._api import surface
from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from tests.runs.test_changed_inputs import METHODS, REUSE, shell, work

READ = ("read_file", {"path": "a.csv"})
GROW = shell("echo 3 >> a.csv")


@pytest.fixture(autouse=True)
def table(kernel):
    kernel.configure(mode="auto")
    kernel.put("a.csv", "x\n1\n2\n")


def as_model(*calls, **settings):
    with nbgate.run("job", **settings):
        return [exchange.invoke(CallRequest(*c, is_for_model=True), surface()) for c in calls]


@pytest.mark.parametrize(
    ("reading", "writing"),
    [
        (READ, shell("rm a.csv")),
        (("read_file", {"path": "b.csv"}), shell("cp a.csv b.csv")),
        (("search", {"pattern": "[0-9]"}), GROW),
        (("list_files", {}), shell("mkdir sub; mv a.csv sub")),
        (shell("grep 3 a.csv"), GROW),
        (shell("cat a.csv; seq 100000"), GROW),
        (shell("cat link"), GROW),
        (READ, ("scribble", {})),
    ],
    ids=["deleted", "missing", "search", "listing", "failed", "cut", "link", "function"],
)
def test_a_read_gives_what_it_found_before_the_run_changed_it(kernel, reading, writing):
    kernel.configure(mode="unrestricted")
    Path("link").symlink_to("a.csv")

    @nbgate.tool
    def scribble() -> int:
        return Path("a.csv").write_text("x\n9\n")

    first, _ = work(reading, writing)
    for _ in range(2):
        again, written = work(reading, writing)
        assert (again.status, again.text, again.replayed) == (first.status, first.text, True)
        assert (again.truncated, again.artifacts) == (first.truncated, first.artifacts)
        assert written.replayed


def test_a_query_gives_its_frame_again_and_a_read_after_the_write_is_live(kernel):
    query = ("sql", {"query": "FROM 'a.csv'"})
    work(query, GROW, query)
    before, _, after = work(query, GROW, query)
    assert (before.value["x"].tolist(), before.replayed) == ([1, 2], True)
    assert (after.value["x"].tolist(), after.replayed) == ([1, 2, 3], False)


def test_a_read_runs_again_once_the_later_write_is_undone(kernel):
    work(READ, GROW)
    nbgate.undo()
    kernel.put("a.csv", "x\n5\n")
    assert work(READ)[0].text == "x\n5\n"


def test_a_read_that_policy_now_denies_is_not_replayed(kernel):
    work(READ, GROW)
    kernel.configure('rule = [{decision = "deny", reads = "a.csv"}]', mode="auto")
    assert (work(READ)[0].status, work(READ)[0].replayed) == ("denied", False)
    kernel.configure(mode="ask")
    assert work(READ)[0].text == "x\n1\n2\n"


def test_a_read_asks_if_something_else_has_changed_too(kernel):
    kernel.put("b.csv", "7\n")
    steps = (shell("cat a.csv b.csv"), GROW)
    work(*steps)
    kernel.put("b.csv", "8\n")
    assert [r.decider for r in work(*steps)] == ["headless"] * 2
    with kernel.person(False, REUSE):
        assert work(steps[0])[0].decider == "user"
        assert [work(steps[0])[0].stdout for _ in range(2)] == ["x\n1\n2\n7\n"] * 2
    kernel.put("b.csv", "9\n")
    with kernel.person(True, True):
        assert [work(*steps)[0].stdout for _ in range(2)] == ["x\n1\n2\n9\n"] * 2
    assert "changed since: b.csv." in kernel.cards[0].reason
    assert "takes back what later steps did to a.csv" in kernel.cards[0].warnings[0]
    assert kernel.read("a.csv") == "x\n1\n2\n3\n"


def test_a_model_is_told_that_a_read_is_old_and_gets_the_file_if_it_asks_again(kernel):
    steps = (READ, GROW, READ, shell("echo 4 >> a.csv"))
    as_model(*steps)
    old, new = as_model(READ, READ)
    assert old.text.startswith("x\n1\n2\n\n[This is what it found before this run's later steps")
    assert new.text == "x\n1\n2\n3\n4\n"


@pytest.mark.parametrize(
    ("before", "settings"),
    [([shell("pwd")], {}), ([GROW], {}), ([], {"intent": "Now check the file"})],
    ids=["new call", "other order", "other intent"],
)
def test_a_model_that_has_gone_another_way_reads_the_file_as_it_is(kernel, before, settings):
    as_model(READ, GROW, shell("echo 4 >> a.csv"))
    assert as_model(*before, READ, **settings)[-1].text == "x\n1\n2\n3\n4\n"


def test_a_script_may_write_anew_what_it_read_from_the_journal(kernel):
    work(READ, ("write_file", {"path": "a.csv", "content": "one"}))
    assert work(READ, ("write_file", {"path": "a.csv", "content": "two"}))[1].ok


@METHODS
@pytest.mark.parametrize("start", ["", "0\n"])
def test_an_append_that_runs_again_is_taken_back_first(kernel, method, start):
    kernel.configure(f'changes.method = "{method}"', mode="auto")
    if start:
        kernel.put("all", start)
    steps = (shell("cat in >> all"), shell("echo end >> all"), shell("echo 1 > other"))
    for number in "123":
        kernel.put("in", f"{number}\n")
        with kernel.person(*([] if number == "1" else [True, True])):
            results = work(*steps)
        assert kernel.read("all") == f"{start}{number}\nend\n"
    assert [r.replayed for r in results] == [False, False, True]
    assert kernel.cards[0].warnings[:2] == (
        "Running it again first takes back its earlier changes to all.",
        "Running it again first takes back what later steps did to all. "
        "They will ask to run again: Run echo end >> all.",
    )
    assert nbgate.undo(run="job").ok
    assert (kernel.read("all"), kernel.read("other")) == (start or None, None)


def test_taking_back_a_folders_rename_does_not_carry_off_a_hidden_file(kernel):
    rule = '[[rule]]\ndecision = "deny"\nreads = ["new/mine.csv"]'
    kernel.configure(rule, mode="auto")
    kernel.put("old/b.csv", "b")
    step = shell("cat a.csv; mv old new")
    assert work(step)[0].ok
    kernel.put("new/mine.csv", "secret")
    kernel.put("a.csv", "x\n")
    with kernel.person(True, False):
        work(step)
    assert kernel.read("new/mine.csv") == "secret"
    assert "new/mine.csv is new in a folder" in kernel.cards[-1].warnings[0]


def test_a_step_that_runs_again_leaves_none_of_its_earlier_files(kernel):
    step = shell("mkdir out && for x in $(tail -n +2 a.csv); do echo $x > out/$x; done")
    work(step)
    kernel.put("a.csv", "x\n2\n3\n")
    with kernel.person(True):
        assert work(step)[0].ok
    assert sorted(path.name for path in Path("out").iterdir()) == ["2", "3"]


def test_an_edit_that_runs_again_is_made_once(kernel):
    edit = ("edit_file", {"path": "a.csv", "old": "2", "new": "2\n3"})
    steps = (READ, ("read_file", {"path": "why"}), edit)
    kernel.put("why", "one")
    work(*steps)
    kernel.put("why", "two")
    with kernel.person(True):
        assert [(r.ok, r.replayed) for r in work(*steps)][2] == (True, False)
    assert kernel.read("a.csv") == "x\n1\n2\n3\n"


def test_the_card_says_what_cannot_be_taken_back(kernel):
    step = shell("cat a.csv >> all")
    work(step)
    kernel.put("all", "x\n1\n2\nmine\n")
    with kernel.person(REUSE):
        work(step)
    assert kernel.cards[0].warnings[0] == (
        "What the run wrote to all cannot be taken back. all has changed since the run wrote it. "
        "Running it again starts from what is there now, so its work may be done twice."
    )


def test_a_write_while_the_card_waits_is_not_lost_and_asks_again(kernel, monkeypatch):
    step, answer = shell("cat a.csv >> all"), kernel.gate.answer
    work(step)
    kernel.put("a.csv", "x\n")
    monkeypatch.setattr(kernel.gate, "answer", lambda *a: (kernel.put("all", "mine\n"), answer(*a)))
    with kernel.person(True, False):
        work(step)
    assert "cannot be taken back" in kernel.cards[1].warnings[0]
    assert kernel.read("all") == "mine\n"


@pytest.mark.parametrize("failure", ["rejected", "error"])
def test_the_earlier_work_is_restored_if_running_again_comes_to_nothing(kernel, failure):
    steps = (shell("grep -q x a.csv && cat a.csv >> all"), shell("echo end >> all"))
    work(*steps)
    kernel.put("a.csv", "x\n" if failure == "rejected" else "y\n")
    kernel.configure(mode="ask")
    with kernel.person(*([True, False] if failure == "rejected" else [True])):
        assert not work(steps[0])[0].ok
    assert kernel.read("all") == "x\n1\n2\nend\n"
    kernel.put("a.csv", "x\n1\n2\n")
    assert [r.replayed for r in work(*steps)] == [True, True]


def test_a_call_that_is_made_afresh_on_request_is_taken_back_first(kernel):
    kernel.gate.forget(work(GROW)[0].call_id)
    (again,) = work(GROW)
    assert (again.ok, again.replayed, kernel.read("a.csv")) == (True, False, "x\n1\n2\n3\n")
    kernel.gate.forget(again.call_id)
    kernel.put("a.csv", "x\n1\n2\n3\nmine\n")
    with kernel.person(False):
        work(GROW)
    assert ("may be done twice" in kernel.cards[0].warnings[0], kernel.cards[0].reuse) == (True, "")
