import subprocess

import pytest

import nbgate

REUSE = {"reuse": True}


@pytest.fixture
def sent(kernel):
    sent = []

    @nbgate.tool
    def send(to: str, ctx) -> dict:
        sent.append((to, ctx.idempotency_key))
        return {"number": len(sent)}

    return sent


def work(*calls, **settings):
    with nbgate.run("job", **settings):
        return [nbgate.invoke(*call) for call in calls]


def shell(command):
    return ("shell", {"command": command})


def read(path):
    return ("read_file", {"path": path})


SEND = ("send", {"to": "a@example.org"})
JOB = [
    ("list_files", {}),
    shell("ls; wc -l a.csv"),
    read("a.csv"),
    shell("echo 3 >> a.csv; echo grown"),
    ("write_file", {"path": "out/note.txt", "content": "one"}),
    ("edit_file", {"path": "out/note.txt", "old": "one", "new": "two"}),
    SEND,
    SEND,
    ("ask_user", {"question": "Which year?"}),
]


@pytest.mark.parametrize("method", ["auto", "pause"])
def test_entered_again_it_gives_the_same_results_and_repeats_no_effect(kernel, sent, method):
    kernel.configure(f'changes.method = "{method}"')
    kernel.put("a.csv", "x\n1\n2\n")
    with kernel.person(*[True] * 5, {"arguments": {"answer": "2024"}}):
        first = work(*JOB)
    for _ in range(2):
        again = work(*JOB)
        assert [r.status for r in again] == ["ok"] * 9, [r.text for r in again]
        assert [r.replayed for r in again] == [True] * 9
        assert [(r.text, r.value) for r in again] == [(r.text, r.value) for r in first]
    assert (kernel.read("a.csv"), kernel.read("out/note.txt")) == ("x\n1\n2\n3\n", "two")
    assert len(sent) == 2
    assert sent[0][1] != sent[1][1]
    assert nbgate.undo(again[5].call_id).ok
    assert kernel.read("out/note.txt") == "one"


def test_all_gives_every_recorded_step_and_none_starts_over(kernel, sent):
    kernel.configure(mode="unrestricted")
    kernel.put("a", "old")
    work(read("a"), SEND)
    kernel.put("a", "new")
    assert [r.text for r in work(read("a"), SEND, replay="all")] == ["old", '{"number": 1}']
    assert [r.replayed for r in work(read("a"), SEND, replay="none")] == [False, False]
    assert (work(read("a"), SEND)[1].value, len(sent)) == ({"number": 2}, 2)


def test_a_name_means_nothing_in_another_workspace_and_no_name_is_never_replayed(
    kernel, sent, monkeypatch
):
    kernel.configure(mode="unrestricted")
    work(SEND)
    for _ in range(2):
        with nbgate.run():
            nbgate.invoke(*SEND)
    (other := kernel.root.with_name("elsewhere")).mkdir()
    monkeypatch.setattr(nbgate._origin, "folder", str(other))
    assert (work(SEND)[0].replayed, len(sent)) == (False, 4)


def test_a_file_that_is_not_as_the_run_left_it_asks_and_a_reuse_is_asked_once(kernel):
    kernel.configure(mode="unrestricted")
    step = shell("echo 1 >> log")
    work(step)
    kernel.put("log", "mine\n")
    (unattended,) = work(step)
    assert (unattended.decider, kernel.read("log")) == ("headless", "mine\n")
    with kernel.person(REUSE):
        assert work(step)[0].replayed
        assert work(step)[0].replayed
    assert (kernel.cards[0].kind, kernel.cards[0].reuse) == ("replay", "Reuse its result")
    assert kernel.cards[0].risk_level == "L1"
    assert "no longer as the run left it: log" in kernel.cards[0].reason
    kernel.put("log", "mine again\n")
    with kernel.person(True):
        assert not work(step)[0].replayed
        assert work(step)[0].replayed
    assert kernel.read("log") == "mine again\n1\n"


@pytest.mark.parametrize("reading", [read("in.csv"), shell("wc -l in.csv"), shell("cat < in.csv")])
def test_new_data_asks_before_a_recorded_effect_until_a_person_has_chosen(kernel, sent, reading):
    kernel.configure(mode="unrestricted")
    kernel.put("in.csv", "1\n")
    calls = (reading, shell("cp in.csv out.csv"), SEND)
    work(*calls)
    assert [r.replayed for r in work(*calls)] == [False, True, True]
    kernel.put("in.csv", "1\n2\n")
    for _ in range(2):
        assert [r.decider for r in work(*calls)] == ["policy", "headless", "headless"]
    with kernel.person(True, True):
        work(*calls)
        assert [r.replayed for r in work(*calls)] == [False, True, True]
    assert "met new data" in kernel.cards[0].reason
    assert "made a new change since: Run cp in.csv out.csv" in kernel.cards[1].reason
    assert (kernel.read("out.csv"), len(sent)) == ("1\n2\n", 2)
    assert sent[0][1] != sent[1][1]


@pytest.mark.parametrize("name", ["in.csv", "'my data.csv'"])
def test_a_read_of_the_runs_own_file_and_of_a_changed_one_is_new_data(kernel, name):
    kernel.configure(mode="unrestricted")
    kernel.put(name.strip("'"), "1\n")
    kernel.put("out.csv", "0\n")
    calls = (shell(f"cat {name} out.csv"), shell(f"cp {name} out.csv"))
    work(*calls)
    assert work(*calls)[1].replayed
    kernel.put(name.strip("'"), "1\n2\n")
    assert work(*calls)[1].decider == "headless"


@pytest.mark.parametrize("listing", [("list_files", {"path": "out"}), shell("ls out")])
def test_a_folder_that_was_empty_is_new_data_only_with_a_strangers_file(kernel, listing):
    kernel.configure(mode="unrestricted")
    assert nbgate.invoke(*shell("mkdir out")).ok
    calls = (listing, shell("echo 1 > out/a.csv"))
    work(*calls)
    assert work(*calls)[1].replayed
    kernel.put("out/b.csv", "2\n")
    assert work(*calls)[1].decider == "headless"


def test_saving_a_notebook_is_no_new_data_to_a_listing(kernel):
    kernel.configure(mode="unrestricted")
    kernel.put("job.ipynb", "{}")
    calls = (("list_files", {}), shell("echo 1 > a.csv"))
    work(*calls)
    kernel.put("job.ipynb", '{"cells": []}')
    assert work(*calls)[1].replayed


def test_other_inputs_ask(kernel):
    kernel.configure(mode="auto")

    def once(x):
        with nbgate.run("job"):
            code = "y = x; open('x', 'a').write(str(x))"
            return nbgate.invoke("python", {"code": code}, inputs={"x": x})

    assert once([1]).ok
    assert once([1]).replayed
    assert "It is now given other values." in once([2]).text
    assert kernel.read("x") == "[1]"


def test_the_same_call_from_another_folder_asks(kernel, monkeypatch):
    kernel.configure(mode="auto")
    work(shell("mkdir -p sub; echo 1 > a"))
    monkeypatch.chdir("sub")
    assert "from another folder" in work(shell("mkdir -p sub; echo 1 > a"))[0].text


def test_a_reworded_call_asks_despite_the_mode_and_shows_the_earlier_one(kernel, sent):
    kernel.configure(mode="unrestricted")
    work(SEND)
    reworded = ("send", {"to": "A@example.org"})
    assert work(reworded)[0].decider == "headless"
    with kernel.person(REUSE):
        assert [r.value for _ in range(2) for r in work(reworded)] == [{"number": 1}] * 2
    assert '{"to": "a@example.org"}' in kernel.cards[0].reason
    assert [r.decider for r in work(SEND, ("send", {"to": "b@example.org"}))] == ["policy"] * 2
    with kernel.person(True):
        assert work(("send", {"to": "c@example.org"}))[0].ok
    assert [to[0] for to, _ in sent] == ["a", "b", "c"]


@pytest.mark.parametrize("method", ["auto", "pause"])
def test_a_reworded_command_asks_only_if_it_changes_something(kernel, method):
    kernel.configure(f'changes.method = "{method}"', mode="unrestricted")
    work(shell("echo 1 >> log"))
    looked, again = work(shell("cat log"), shell("echo '1' >> log"))
    assert (looked.ok, again.decider, kernel.read("log")) == (True, "headless", "1\n")
    assert "echo 1 >> log" in again.reason
    with kernel.person(True):
        assert work(shell("echo '1' >> log"))[0].ok


def test_a_rejection_is_replayed_until_it_is_forgotten_but_a_stop_is_not(kernel, sent):
    other = ("send", {"to": "b@example.org"})
    with kernel.person({"approved": False, "reason": "No."}, {"approved": False, "stop": True}):
        work(SEND, other)
    with kernel.person(False):
        replayed, asked = work(SEND, other)
    assert (replayed.replayed, replayed.reason, asked.replayed) == (True, "No.", False)
    kernel.gate.forget(replayed.call_id)
    with kernel.person(True):
        assert work(SEND)[0].ok


def test_a_read_that_was_approved_runs_live_with_no_second_card(kernel):
    far = kernel.site.folder / "far.txt"
    far.write_text("old")
    calls = (read(str(far)), shell(f"cat {far}"))
    with kernel.person(True, True):
        work(*calls)
    far.write_text("new")
    assert [(r.decider, r.replayed, "new" in r.text) for r in work(*calls)] == [
        ("user", False, True)
    ] * 2
    assert kernel.log()[-1].answered_by == "journal"


def test_changes_whose_card_was_never_answered_are_picked_up_without_a_second_run(kernel):
    kernel.configure("approval.timeout_seconds = 0.05", waits=True)
    (expired,) = work(shell("date +%N | tee a"))
    kernel.configure()
    with kernel.person(True):
        (picked,) = work(shell("date +%N | tee a"))
    assert (expired.status, picked.status) == ("expired", "ok")
    assert kernel.read("a") == picked.stdout == expired.stdout


def cut_off(kernel, **keywords):
    """Register a tool, and have its first call interrupted after it has done its work."""
    keys = []

    def charge(amount: int, ctx):
        keys.append(ctx.idempotency_key)
        if len(keys) == 1:
            raise KeyboardInterrupt

    nbgate.tool(charge, **keywords)
    with kernel.person(True), pytest.raises(KeyboardInterrupt):
        work(CHARGE)
    return keys


CHARGE = ("charge", {"amount": 5})


def test_a_call_that_was_cut_off_is_unknown_until_a_person_chooses(kernel):
    keys = cut_off(kernel)
    kernel.configure(mode="unrestricted")
    assert [work(CHARGE, replay=r)[0].status for r in ("effects", "all")] == ["unknown"] * 2
    with kernel.person(False, REUSE):
        assert work(CHARGE)[0].status == "unknown"
        assumed, later = work(CHARGE)[0], work(CHARGE)[0]
    assert (kernel.cards[0].reuse, assumed.status, len(keys)) == ("Assume that it ran", "ok", 1)
    assert "its output was lost. Check the state" in assumed.text
    assert (later.replayed, later.text) == (True, assumed.text)


def test_running_it_again_takes_one_card_and_keeps_its_key(kernel):
    keys = cut_off(kernel)
    with kernel.person(True):
        assert [work(CHARGE)[0].replayed for _ in range(2)] == [False, True]
    assert keys == [keys[0]] * 2


def test_an_idempotent_write_that_was_cut_off_runs_again_unasked(kernel):
    keys = cut_off(kernel, effect="idempotent_write")
    assert (work(CHARGE)[0].status, keys) == ("ok", [keys[0]] * 2)


def failing(amount):
    raise ConnectionError


async def slowly(**arguments):
    return "done" if arguments == {"amount": 5} else None


@pytest.mark.parametrize(
    ("probe", "status", "calls"),
    [
        (lambda amount, ctx: bool(amount and ctx.idempotency_key), "ok", 1),
        (slowly, "ok", 1),
        (lambda: False, "ok", 2),
        (lambda: "not done", "ok", 2),
        (lambda: None, "unknown", 1),
        (list, "unknown", 1),
        (failing, "unknown", 1),
    ],
)
def test_a_tools_probe_says_whether_it_took_effect(kernel, probe, status, calls):
    keys = cut_off(kernel, reconcile=probe)
    assert (work(CHARGE)[0].status, len(keys)) == (status, calls)


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_a_commit_that_was_cut_off_is_made_exactly_once(kernel, hook):
    def git(script):
        return subprocess.run(script, shell=True, check=True, capture_output=True).stdout

    git("git init -q; git config user.name A; git config user.email a@example.org; echo 1 > a")
    kernel.put(f".git/hooks/{hook}", "#!/bin/sh\nsleep 60\n").chmod(0o755)
    kernel.configure("sandbox.timeout_seconds = 4", mode="auto")
    commit = ("git_commit", {"message": "Add a", "paths": ["a"]})
    assert work(commit)[0].timeout
    (kernel.root / ".git/hooks" / hook).unlink()
    kernel.configure(mode="auto")
    (result,) = work(commit)
    assert (result.status, git("git log --format=%s")) == ("ok", b"Add a\n")
    assert ("took effect" in result.text) == (hook == "post-commit")


def test_a_failure_is_asked_about_unless_the_run_went_on_from_it(kernel, sent):
    kernel.configure(mode="unrestricted")
    nbgate.tool(failing)
    fail = ("failing", {"amount": 1})
    work(fail)
    assert "It failed then" in work(fail)[0].text
    with kernel.person(REUSE):
        work(fail, SEND)
    assert [(r.status, r.replayed) for r in work(fail, SEND)] == [("error", True), ("ok", True)]


def test_undo_restores_a_named_run_across_its_entries(kernel):
    kernel.configure(mode="auto")
    work(shell("echo 1 > a"))
    work(shell("echo 1 > a"), shell("echo 2 >> a; echo 3 > b"))
    assert nbgate.undo(run="job").ok
    assert list(kernel.root.iterdir()) == []


def test_trying_again_does_not_get_a_model_past_a_call_that_is_unknown(kernel):
    keys = cut_off(kernel)
    kernel.configure(mode="unrestricted")
    results = work(CHARGE, CHARGE, ("charge", {"amount": 6}))
    assert ([r.status for r in results], len(keys)) == (["unknown", "unknown", "denied"], 1)
    with kernel.person(False, True):
        assert [r.status for r in work(CHARGE, CHARGE)] == ["unknown", "ok"]
    assert (work(CHARGE)[0].replayed, keys) == (True, [keys[0]] * 2)


def test_trying_again_does_not_get_a_model_past_a_doubt(kernel):
    kernel.configure(mode="unrestricted")
    write = ("write_file", {"path": "a", "content": "the run's"})
    work(write)
    kernel.put("a", "mine")
    assert ([r.status for r in work(write, write)], kernel.read("a")) == (["denied"] * 2, "mine")


@pytest.mark.parametrize("first", [shell("echo 1 >> log"), ("ask_user", {"question": "Which?"})])
def test_what_was_done_afresh_in_one_entry_still_raises_a_doubt_in_the_next(kernel, sent, first):
    kernel.configure(mode="unrestricted")
    answers = [[{"arguments": {"answer": a}}] * (first[0] == "ask_user") for a in "xy"]
    with kernel.person(*answers[0]):
        kernel.gate.forget(work(first, SEND)[0].call_id)
    with kernel.person(*answers[1]):
        work(first)
    assert [(r.status, r.replayed) for r in work(first, SEND)] == [("ok", True), ("denied", False)]
    with kernel.person(REUSE):
        assert [work(first, SEND)[1].replayed for _ in range(2)] == [True, True]


def test_a_function_is_not_blamed_for_a_file_written_just_before_it(kernel, sent, monkeypatch):
    monkeypatch.setattr("nbgate.gate.runs.history._CLOCK_TICK_SECONDS", 60)
    kernel.configure(mode="unrestricted")
    append = shell("echo 1 >> log")
    kernel.gate.forget(work(append, SEND)[0].call_id)
    assert (work(append)[0].status, kernel.read("log")) == ("ok", "1\n")


def test_a_read_from_the_journal_does_not_let_an_edit_overwrite_newer_work(kernel):
    kernel.configure(mode="unrestricted")
    for name in "abc":
        kernel.put(name, "old")
    edit = ("edit_file", {"path": "c", "old": "old", "new": "edited"})
    work(*map(read, "abc"), edit)
    kernel.put("a", "mine")
    writes = [("write_file", {"path": name, "content": "new"}) for name in "abc"]
    results = work(*map(read, "abc"), edit, *writes, replay="all")
    assert "has changed since this run read it" in results[4].text
    assert [kernel.read(name) for name in "abc"] == ["mine", "new", "new"]


def test_the_card_says_when_the_earlier_call_had_been_edited(kernel, sent):
    kernel.put("a", "old")
    with kernel.person({"arguments": {"to": "b@example.org"}}):
        work(read("a"), SEND)
    kernel.put("a", "new")
    with kernel.person(REUSE):
        work(read("a"), SEND)
    assert 'other arguments then: {"to": "b@example.org"}' in kernel.cards[0].reason
