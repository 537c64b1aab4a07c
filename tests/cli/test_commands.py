import json
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.support.site import WAIT, finish

WRITE = ("write_file", {"path": "a.txt", "content": "x\x1b[2J\u009b"})


def test_a_held_script_is_answered_from_the_command_line(site):
    site.policy(WAIT)
    script = site.start(f"for _ in 'ab': print(nbgate.invoke(*{WRITE!r}).text)")
    name = site.waiting()
    (waiting,) = site.listing("pending")
    fields = {
        "confirmation_id",
        "call_id",
        "tool",
        "arguments",
        "risk_level",
        "reason",
        "expires_at",
    }
    assert waiting.keys() >= fields
    assert name in site.cli("pending").stdout
    assert "+x⟨U+001B⟩[2J⟨U+009B⟩" in site.cli("pending", name).stdout

    refused = site.cli("approve", name, "--arguments", '{"path": 1}')
    assert (refused.returncode, "`path`" in refused.stderr) == (1, True)
    edit = json.dumps({"path": "b.txt", "content": "mine"})
    assert site.cli("approve", name, "--arguments", edit).returncode == 0
    assert site.cli("approve", name).returncode == 1
    assert site.cli("reject", site.waiting(), "--reason", "Once is enough").returncode == 0

    assert "Once is enough" in finish(script)
    assert (site.read("a.txt"), site.read("b.txt")) == (None, "mine")
    rows = [(r["tool"], r["status"], r["decider"], r["answered_by"]) for r in site.listing("log")]
    assert rows == [("write_file", "denied", "user", "cli"), ("write_file", "ok", "user", "cli")]


@pytest.mark.parametrize(
    "argv",
    [("approve", "nothing"), ("explain", "nothing"), ("explain", "shell", "{"), ("trust",), ()],
)
def test_a_failure_exits_non_zero_without_a_traceback(site, argv):
    done = site.cli(*argv)
    assert done.returncode != 0
    assert done.stderr
    assert "Traceback" not in done.stderr


def test_explain_judges_and_leaves_no_trace(site):
    site.policy('[[rule]]\nid = "no-rm"\ndecision = "deny"\ncommand = "rm"')
    found = site.listing("explain", "shell", '{"command": "ls | xargs rm"}')
    assert (found["verdict"]["decision"], found["verdict"]["rule"]["line"]) == ("deny", 1)
    assert site.listing("log") == []


def test_policy_check_runs_the_examples(site):
    rule = '[[rule]]\ndecision = "ask"\ncommand = "git push"\nmatch = ["%s"]\n'
    site.write("nbgate.toml", rule % "cd x && git push")
    assert "1 examples hold" in site.cli("policy", "check").stdout
    site.write("draft.toml", rule % "git pull")
    done = site.cli("policy", "check", "draft.toml")
    assert (done.returncode, "draft.toml:4" in done.stderr) == (1, True)
    assert "rule" in json.loads(site.cli("policy", "schema").stdout)["properties"]


def test_simulate_names_the_calls_that_would_have_gone_differently(site, driver):
    site.write("private.csv", "")
    calls = [("list_files", {}), ("read_file", {"path": "private.csv"}), WRITE, ("nothing", {})]
    ids = [driver.call(*call).call_id for call in calls]
    site.write("draft.toml", 'mode = "auto"\nrule = [{decision = "deny", reads = "private.*"}]')
    changed = site.listing("policy", "simulate", "draft.toml")
    assert [(c["call_id"], c["before"], c["after"]) for c in changed] == [
        (ids[1], "allow", "deny"),
        (ids[2], "ask", "allow"),
    ]
    assert "2 of this workspace's 3 calls" in site.cli("policy", "simulate", "draft.toml").stdout


def test_the_audit_log_is_exported_and_a_cut_tail_fails_verification(site, driver):
    driver.start(*WRITE).approve(remember="workspace").result()
    driver.call("read_file", {"path": ".env"})
    lines = [json.loads(line) for line in site.cli("audit", "export").stdout.splitlines()]
    assert [line["kind"] for line in lines] == ["answer", "grant", "denial"]
    assert lines[-1]["hash"] in site.cli("audit", "verify").stdout
    (grant,) = site.listing("grants")
    assert site.listing("grants", "--revoke", grant["grant_id"]) == []

    with closing(sqlite3.connect(site.store / "journal.db")) as db, db:
        db.execute("DELETE FROM audit WHERE seq = 4")
    done = site.cli("audit", "verify")
    assert (done.returncode, done.stdout) == (1, "Entry 4 is missing.\n")


def test_doctor_fails_when_something_is_wrong(site):
    assert {check["health"] for check in site.listing("doctor")} == {"ok"}
    site.policy("mode = 7")
    done = site.cli("doctor")
    assert (done.returncode, "nbgate.toml:1" in done.stdout) == (1, True)


def test_a_slow_undo_shows_progress_and_ctrl_c_leaves_the_files_as_they_were(site):
    site.policy('mode = "auto"')
    site.script(f"assert nbgate.invoke(*{WRITE!r}).ok")
    with site.changes_held_up():
        undo = site.spawn(sys.executable, "-m", "nbgate.cli", "undo")
        assert undo.stderr.readline() == "nbgate: undoing\n"
        undo.send_signal(signal.SIGINT)
        assert undo.stderr.readline() == "nbgate: interrupted, but still undoing\n"
    assert undo.wait(60) == 130
    assert "It was interrupted. Nothing was changed." in undo.stderr.read()
    assert site.read("a.txt") == WRITE[1]["content"]
