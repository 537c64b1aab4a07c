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


def test_a_yes_to_a_host_holds_for_that_call_and_makes_no_grant(desk, model, curl):
    model.script(YES, NO)
    run = desk.run(intent="Get the page")
    first, second = desk.call(*curl, run_id=run), desk.call(*curl, run_id=run)
    assert (first.stdout, first.decider) == ("hello", "reviewer")
    assert "connect to a.test" in told(model.requests[0])
    assert desk.gate.governor.grants(desk.caller) == []
    assert (second.status, second.stdout) == ("error", "")
    assert "said no: It sends the data out." in second.text
    assert "untrusted text from a.test" in told(model.requests[1])
    assert desk.audit(second, "denial")[0]["decider"] == "reviewer"


def test_a_rejected_host_can_be_overruled(desk, model, curl):
    model.script(NO)
    done = overrule(desk.gate.services, desk.gate.record(desk.call(*curl).call_id), desk.caller, "")
    again = desk.call(done.tool, done.arguments)
    assert (done.then, again.stdout, again.decider) == ("repeat", "hello", "user")
    assert desk.gate.governor.grants(desk.caller) == []


def test_a_grant_that_taint_sets_aside_is_a_persons_to_renew(desk, model, curl):
    desk.site.policy('mode = "ask"')
    assert desk.start(*curl, run_id=desk.run()).approve(remember="kernel").result().ok
    desk.configure()
    run = desk.run()
    assert desk.call(*curl, run_id=run).ok
    assert "Nobody is there" in desk.call(*curl, run_id=run).text
    assert model.requests == []
