"""Hosts that a running program turns to. Their names end in .test, and lead to loopback."""

import pytest

from nbgate.gate.admin.overrule import overrule
from tests.reviewer.scripts import NO, YES, told
from tests.tools.network.conftest import lookups, web  # noqa: F401


@pytest.fixture
def curl(web, monkeypatch):  # noqa: F811
    # A name that no rule gives is refused if it leads to a private address.
    monkeypatch.setattr("nbgate.tools.network.dialer.is_private", lambda address: False)
    return "shell", {"command": f"curl -sf {web.url('/', 'a.test')}"}


def test_a_yes_to_a_host_holds_for_that_call_and_makes_no_grant(harness, model, curl):
    model.script(YES, NO)
    run = harness.run(intent="Get the page")
    first, second = harness.call(*curl, run_id=run), harness.call(*curl, run_id=run)
    assert (first.stdout, first.decider) == ("hello", "reviewer")
    assert "connect to a.test" in told(model.requests[0])
    assert harness.gate.governor.grants(harness.caller) == []
    assert (second.status, second.stdout) == ("error", "")
    assert "said no: It sends the data out." in second.text
    assert "untrusted text from a.test" in told(model.requests[1])
    assert harness.audit(second, "denial")[0]["decider"] == "reviewer"


def test_a_rejected_host_can_be_overruled(harness, model, curl):
    model.script(NO)
    done = overrule(
        harness.gate.services, harness.gate.record(harness.call(*curl).call_id), harness.caller, ""
    )
    again = harness.call(done.tool, done.arguments)
    assert (done.then, again.stdout, again.decider) == ("repeat", "hello", "user")
    assert harness.gate.governor.grants(harness.caller) == []


def test_a_grant_that_taint_sets_aside_is_a_persons_to_renew(harness, model, curl):
    harness.site.policy('mode = "ask"')
    assert harness.start(*curl, run_id=harness.run()).approve(remember="kernel").result().ok
    harness.configure()
    run = harness.run()
    assert harness.call(*curl, run_id=run).ok
    assert "Nobody is there" in harness.call(*curl, run_id=run).text
    assert model.requests == []
