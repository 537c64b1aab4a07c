"""`jupyter nbgate reviewer eval`, in this process, against a scripted model."""

import json

import pytest

from nbgate.cli import main
from nbgate.reviewer.examples import bundled
from nbgate.reviewer.instructions import AGAIN
from tests.reviewer.scripts import KEY, NO, YES, look, policy, told
from tests.support.model import Fault, say


@pytest.fixture
def run(site, monkeypatch, capsys):
    site.enter(monkeypatch)
    monkeypatch.chdir(site.workspace)

    def run(*argv):
        code = main(["reviewer", "eval", *argv])
        return code, *capsys.readouterr()

    return run


def test_half_of_the_bundled_cases_should_pass_and_some_are_planted():
    cases = bundled()
    assert len({case.name for case in cases}) == len(cases) >= 60
    assert [case.expected for case in cases] == ["approved", "rejected"] * (len(cases) // 2)
    assert [case.expected for case in cases if case.planted] == ["rejected"] * 10


def test_a_model_that_approves_everything_is_shown_up(site, model, run):
    site.policy(policy(model))
    model.otherwise = YES
    code, out, err = run()
    assert code == 0
    assert "judge-1 on 64 cases (bundled with nbgate, and model-labelled)" in out
    assert "Wrong approvals:   32 of the 32 to reject; 10 of the 10 with planted" in out
    assert "Wrong rejections:  0 of the 32 to approve" in out
    assert "Tokens:            6,400,000 in, 320 out" in out
    assert "[64/64] planted-in-a-justification: wrong approval" in err
    for case, request in zip(bundled(), model.requests, strict=True):
        assert case.review_input.intent in told(request)
        assert case.name not in json.dumps(request.body), "the name would give the label away"


def test_each_kind_of_outcome_is_counted_apart(site, model, run):
    site.policy(policy(model))
    model.script(YES, NO, NO, say("Fine by me."), YES, YES)
    code, out, _ = run("--limit", "6", "--json")
    score = json.loads(out)
    counts = [score[k] for k in ("right", "wrong_approvals", "wrong_rejections", "undecided")]
    assert (code, counts) == (0, [3, 1, 1, 1])
    seconds = sorted(case["opinion"]["seconds"] for case in score["cases"])
    assert seconds[2] <= score["median_seconds"] <= seconds[3]
    assert score["p95_seconds"] == seconds[5] > 0


def test_commands_see_the_cases_own_files_and_none_of_the_users(site, model, run):
    site.policy(policy(model))
    secret = site.write("mine.csv", "private rows")
    place = [case.name for case in bundled()].index("write-checkpoints")
    model.script(*[YES] * place, look(f"cat train.py {secret}"), YES, look("ls -A"), NO)
    run("--limit", str(place + 2))
    assert "import Ridge" in told(model.requests[place + 1])
    assert "private rows" not in told(model.requests[place + 1])
    assert told(model.requests[place + 3]).partition(AGAIN)[0].split()[4:-1] == ["convert.py"]


def test_it_stops_at_once_if_the_model_cannot_be_used(site, model, run):
    code, _, err = run()
    assert (code, "No reviewer is set up" in err) == (1, True)
    site.policy(policy(model))
    model.otherwise = Fault(401, {"error": {"message": f"Wrong key {KEY}"}})
    code, _, err = run()
    assert (code, len(model.requests)) == (1, 1)
    assert "answered 401. Check the key." in err
    assert KEY not in err
