"""What is the reviewer's to answer, how far its yes reaches, and what its commands can do."""

import threading
from contextlib import closing

import pytest

from nbgate.core.protocol import Explain
from nbgate.gate.admin import explain
from nbgate.gate.approval import reviewer_routing
from tests.reviewer.scripts import NO, YES, look, policy, told
from tests.support.model import Model

NEVER = {
    "ask rule": '[[rule]]\ndecision = "ask"\ntool = "shell"',
    "doubtful rule": '[[rule]]\ndecision = "deny"\ncommand = "git push"',
    "L3": '[tool.shell]\nrisk = "L3"',
    "form": '[tool.shell]\nrequired = ["timeout"]',
    "no sandbox": '[sandbox]\nbackend = "none"',
}


@pytest.mark.parametrize("name", NEVER)
def test_it_is_not_asked_what_the_mode_does_not_give_it(harness, model, name):
    harness.configure(NEVER[name])
    result = harness.call("shell", {"command": "$TOOL push", "read": [str(harness.outside)]})
    assert (result.decider, model.requests) == ("headless", [])


def test_nor_about_a_denial_credentials_or_the_agents_own_questions(harness, model):
    harness.configure(
        'credentials.lake.env = ["HOME"]\n[[rule]]\ndecision = "deny"\ntool = "fetch"'
    )
    assert harness.call("fetch", {"url": "https://example.org/"}).decider == "policy"
    assert harness.call("shell", {"command": "true", "credentials": ["lake"]}).decider == "headless"
    assert harness.call("ask_user", {"question": "Which?"}).decider == "headless"
    assert harness.call("ask_auth", {"action": "Go on"}).decider == "headless"
    assert model.requests == []


def test_nor_about_what_a_plugin_asks(harness, model, monkeypatch):
    class Wary:
        def before_tool(self, call, verdict):
            return {"decision": "ask"}

    monkeypatch.setattr(harness.gate.services.plugins, "_plugins", [("wary", Wary())])
    assert (harness.call().decider, model.requests) == ("headless", [])


def test_nor_in_ask_mode_or_about_what_auto_mode_allows(harness, model):
    assert harness.call("shell", {"command": "echo 1 > a.txt"}).decider == "policy"
    harness.site.policy(policy(model).replace('"auto"', '"ask"'))
    assert (harness.call().decider, model.requests) == ("headless", [])


def test_an_untrusted_workspace_cannot_name_the_reviewer(harness, model):
    with closing(Model()) as planted:
        planted.otherwise = YES
        (harness.root / "nbgate.toml").write_text(policy(planted))
        model.script(NO)
        assert harness.call().status == "denied"
        harness.site.policy('mode = "auto"')
        assert "No reviewer is set up" in harness.call().reason
        assert planted.requests == []


def test_its_yes_lapses_if_the_question_is_no_longer_its_own(harness, model):
    def switch_then_approve(request):
        harness.site.policy('mode = "ask"')
        return YES

    model.script(switch_then_approve)
    assert harness.call().decider == "headless"


def test_explain_says_when_the_reviewer_would_be_asked(harness):
    def notices(path):
        query = Explain(
            caller=harness.caller, run_id="", tool="read_file", arguments={"path": path}
        )
        return explain.explain(harness.gate.services, query).notices

    assert notices(str(harness.shared)) == ("The reviewer would be asked before a person.",)
    assert notices("a.txt") == ()


def test_a_command_that_was_refused_a_path_is_reviewed_and_run_again(harness, model):
    model.script(YES)
    result = harness.call("shell", {"command": f"cat {harness.shared}"})
    assert (result.status, result.decider) == ("ok", "reviewer")
    assert "so the reviewer was asked" in result.text
    assert "19.5" in result.stdout
    # The next call has no such access, and what is not the reviewer's is not tried again.
    harness.configure('[[rule]]\ndecision = "ask"\nrisk = "L2"')
    again = harness.call("shell", {"command": f"cat {harness.shared}"})
    assert (again.status, again.stdout, len(model.requests)) == ("error", "", 1)


@pytest.mark.parametrize("method", ["auto", "pause"])
def test_its_yes_to_a_command_covers_no_change_that_would_ask(harness, model, method):
    harness.configure(f'changes.method = "{method}"\ntool.shell.risk = "L2"')
    model.script(YES, NO, YES, YES)
    result = harness.call("shell", {"command": "echo new-line | tee a.txt"})
    assert (result.status, result.decider) == ("denied", "reviewer")
    assert "said no: It sends the data out." in result.text
    assert not (harness.root / "a.txt").exists()
    stage = "+new-line" if method == "auto" else "paused at the write"
    assert stage in told(model.requests[1])
    result = harness.call("shell", {"command": "echo new-line | tee a.txt"}, run_id="next")
    assert (result.status, result.decider, len(model.requests)) == ("ok", "reviewer", 4)
    assert (harness.root / "a.txt").read_text() == "new-line\n"


def test_a_change_set_too_large_to_list_goes_to_a_person(harness, model):
    harness.configure('tool.shell.risk = "L2"')
    model.otherwise = YES
    result = harness.call("shell", {"command": "for n in {1..40}; do echo $n | tee $n; done"})
    assert (result.decider, len(model.requests)) == ("headless", 1)
    assert "too large to show the reviewer whole" in result.reason


def test_a_write_outside_stays_the_reviewers_in_the_log(harness, model):
    model.script(YES)
    command = {"command": f"echo 1 > {harness.outside}/b.txt", "write": [f"{harness.outside}/"]}
    result = harness.call("shell", command)
    assert (result.status, result.decider, len(result.changes)) == ("ok", "reviewer", 1)


def test_its_yes_is_not_taken_from_the_journal_when_a_run_is_entered_again(harness, model):
    model.script(YES, NO)
    for expected in ("ok", "denied"):
        run = harness.run(name="daily")
        assert harness.call(run_id=run).status == expected
        harness.gate.services.runs.close(run)


def test_calls_that_a_rule_allows_run_while_the_reviewer_hangs(harness, model):
    release = threading.Event()
    model.script(lambda request: release.wait(60) and YES)
    waiting = harness.start()
    waiting.asked()
    assert harness.call("list_files", {"path": "."}).ok
    release.set()
    assert waiting.result().ok


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_its_commands_only_read_and_see_nothing_that_is_kept_back(harness, model, backend):
    rules = (
        '[[rule]]\ndecision = "deny"\nreads = "denied.csv"\n'
        '[[rule]]\ndecision = "ask"\ntool = "read_file"\nreads = "asked.csv"\n'
        '[[rule]]\ndecision = "deny"\ncommand = "date"'
    )
    harness.configure(f'sandbox.backend = "{backend}"\n{rules}')
    for name in ("open.csv", ".env", "denied.csv", "asked.csv", "nbgate.toml"):
        (harness.root / name).write_text(f"# holds-{name}\n")
    port = model.url.split(":")[2].removesuffix("/v1")
    connect = f'import socket; socket.create_connection(("127.0.0.1", {port}))'
    steps = (
        f"cat * .e* {harness.shared}",
        "touch new; rm -f open.csv; ls",
        f"python -S -c '{connect}' && echo online || echo offline",
        "date",
        "yes | head -c 500000",
        "echo sixth",
    )
    model.script(look(*steps), NO)
    harness.call()
    read, write, network, ruled, long, sixth = model.requests[1].results.values()
    assert [word for word in read.split() if "holds-" in word or "19.5" in word] == [
        "holds-open.csv"
    ]
    assert ("open.csv" in write, (harness.root / "open.csv").exists()) == (True, True)
    assert not (harness.root / "new").exists()
    assert ("offline" in network, "create_connection" in network) == (True, True)
    assert "a rule of the user's policy" in ruled
    assert ("only the first 12,000" in long, len(long) < 13_000) == (True, True)
    assert "5 commands at most" in sixth


def test_a_slow_command_is_stopped(harness, model):
    harness.configure(max_command_timeout=0.2)
    model.script(look("sleep 100"), YES)
    assert harness.call().ok
    assert "stopped after 0.2 s" in told(model.requests[1])


def test_with_no_sandbox_it_is_offered_no_commands(harness, model):
    harness.configure('sandbox.backend = "none"')
    model.script(look("touch ran"))
    assert harness.call().decider == "headless"
    assert model.requests[0].tools == ["approve_decision"]
    assert not (harness.root / "ran").exists()


def test_one_call_gets_only_so_many_reviews(harness, model, monkeypatch):
    monkeypatch.setattr("nbgate.gate.approval.reviewer_routing.MAX_REVIEWS", 2)
    harness.configure('changes.method = "pause"\ntool.shell.risk = "L2"')
    model.otherwise = YES
    result = harness.call("shell", {"command": "touch a b c"})
    assert (sorted(path.name for path in harness.root.iterdir()), len(model.requests)) == (["a"], 2)
    assert "has had 2 reviews" in result.reason


def test_doctor_names_what_the_reviewer_lacks(harness):
    def checks():
        found = reviewer_routing.checks(harness.gate.services.policy(harness.caller))
        return [(check.health, check.detail.split(";")[0]) for check in found]

    assert checks()[0][0] == "ok"
    harness.configure(key="${NO_SUCH_KEY}")
    assert checks() == [("failed", "[reviewer] cannot be used: ${NO_SUCH_KEY} is not set")]
    harness.site.policy("")
    assert checks() == []
