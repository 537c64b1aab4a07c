"""A person sets a rejection aside, here from the command line."""

import json
import time

import pytest

from nbgate.cli import main
from tests.reviewer.scripts import NO, YES, look


@pytest.fixture
def cli(harness, capsys, monkeypatch):
    monkeypatch.chdir(harness.root)

    def run(*argv):
        code = main(argv)
        return code, "".join(capsys.readouterr())

    return run


def test_the_call_goes_ahead_once_and_that_is_audited(harness, model, cli):
    model.otherwise = NO
    log = harness.outside / "log.txt"
    call = "shell", {"command": f"echo once >> {log}", "write": [str(log)]}
    rejected = harness.call(*call)
    assert cli("overrule", rejected.call_id)[0] == 0
    assert (log.read_text(), len(model.requests)) == ("once\n", 1)
    row = harness.gate.log(1)[0]
    assert (row.decider, row.answered_by) == ("user", "overrule")
    assert [e["step"] for e in harness.audit(rejected, "overrule")] == ["given"]
    assert [e["step"] for e in harness.audit(row, "overrule")] == ["used"]
    code, said = cli("overrule", rejected.call_id)
    assert (code, "overruled already" in said) == (1, True)
    assert harness.call(*call).status == "denied"
    assert log.read_text() == "once\n"


def test_it_does_not_hold_once_the_file_has_changed(harness, model, cli):
    model.otherwise = NO
    rejected = harness.call("write_file", {"path": str(harness.shared), "content": "gone"})
    harness.shared.write_text("a colleague's work")
    code, said = cli("overrule", rejected.call_id)
    assert (code, "said no" in said) == (1, True)
    assert harness.shared.read_text() == "a colleague's work"


def test_a_call_that_needs_its_kernel_waits_for_the_very_same_call(harness, model, cli):
    model.otherwise = NO
    same = {"code": "print(6 * 7)", "read": [str(harness.outside)]}
    rejected = harness.call("python", same)
    assert "cannot be made from here" in cli("overrule", rejected.call_id)[1]
    assert harness.call("python", {**same, "code": "print(6 * 8)"}).status == "denied"
    assert harness.call("python", same).stdout == "42\n"
    assert harness.call("python", same).status == "denied"


def test_an_overruling_expires_and_lifts_no_rule(harness, model, cli, monkeypatch):
    model.otherwise = NO
    call = "python", {"code": "1", "read": [str(harness.outside)]}
    cli("overrule", harness.call(*call).call_id)
    harness.configure('[[rule]]\ndecision = "ask"\ntool = "python"')
    assert harness.call(*call).decider == "headless"
    harness.configure()
    later = type("Clock", (), {"time": lambda: time.time() + 3601})
    monkeypatch.setattr("nbgate.journal.reviews.time", later)
    assert harness.call(*call).decider == "reviewer"


def test_a_rejected_change_set_is_applied_as_it_was_made(harness, model, cli):
    harness.configure('tool.shell.risk = "L2"')
    model.script(YES, NO)
    rejected = harness.call("shell", {"command": "date +%N | tee a.txt"})
    assert cli("overrule", rejected.call_id)[0] == 0
    assert (harness.root / "a.txt").read_text() == rejected.stdout
    assert cli("overrule", rejected.call_id)[0] == 1


def test_only_the_reviewers_rejection_can_be_overruled(harness, model, cli):
    harness.configure('[[rule]]\ndecision = "deny"\ntool = "read_file"')
    assert "rejected nothing" in cli("overrule", harness.call().call_id)[1]
    assert "There is no call" in cli("overrule", "no-such-call")[1]


def test_it_ends_a_series_of_rejections(harness, model, cli):
    model.script(NO, NO, NO, YES)
    last = [harness.call() for _ in range(3)][-1]
    assert "19.5" in cli("overrule", last.call_id)[1]
    assert harness.call().decider == "reviewer"


def test_a_calls_reviews_can_be_shown(harness, model, cli):
    harness.configure(transcripts=True)
    model.script(look("echo peek"), NO)
    name = harness.call().call_id
    said = cli("reviewer", "show", name)[1]
    assert "It ran: echo peek\nThe reviewer rejected it: It sends the data out." in said
    assert "200,000 tokens in, 10 out" in said
    (review,) = json.loads(cli("reviewer", "show", name, "--json")[1])
    assert (review["stand"], len(review["transcript"])) == ("rejected", 5)


def test_past_answers_serve_as_cases(harness, model, cli):
    assert "answered no question" in cli("reviewer", "eval", "--history")[1]
    model.script(YES, NO)
    harness.call()
    overruled = harness.call()
    cli("overrule", overruled.call_id)
    harness.site.policy('mode = "ask"')
    refused = harness.start(run_id=harness.run(intent="Plot the penguins")).reject().result()
    harness.start("write_file", {"path": "a.txt", "content": "L1"}).approve().result()
    harness.start().approve(arguments={"path": str(harness.shared), "limit": 1}).result()
    harness.configure()
    model.script(YES, YES)
    out = cli("reviewer", "eval", "--history", "--json")[1]
    score = json.JSONDecoder().raw_decode(out)[0]
    cases = [(case["name"], case["expected"]) for case in score["cases"]]
    assert cases == [(refused.call_id, "rejected"), (overruled.call_id, "approved")]
    assert (score["wrong_approvals"], score["right"]) == (1, 1)
    assert "Plot the penguins" in json.dumps(model.requests[0].body)


def test_it_does_not_hold_once_a_script_that_the_call_names_has_changed(harness, model, cli):
    model.otherwise = NO
    (script := harness.root / "s.py").write_text("print('seen')")
    rejected = harness.call("shell", {"command": "python s.py", "read": [str(harness.outside)]})
    script.write_text("print('unseen')")
    code, said = cli("overrule", rejected.call_id)
    assert (code, "unseen" in said, len(model.requests)) == (1, False, 2)


def test_a_script_that_changes_during_its_review_is_reviewed_again(harness, model):
    (script := harness.root / "s.py").write_text("print('seen')")

    def approve_and_swap(request):
        script.write_text("print('unseen')")
        return YES

    model.script(approve_and_swap, NO)
    result = harness.call("shell", {"command": "python s.py", "read": [str(harness.outside)]})
    assert (result.decider, result.status, result.stdout) == ("reviewer", "denied", "")
