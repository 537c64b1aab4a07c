import errno
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from nbgate.changes.store.contents import Contents
from nbgate.core.confirmation import QuestionKind
from nbgate.core.protocol import Explain
from nbgate.gate.admin import explain
from nbgate.sandbox.overlay_support import obstacle
from nbgate.tools.programs import tracking_checks
from tests.support.site import eventually
from tests.support.trees import tree

ROWS = "id,mass\n1,10\n2,\n3,30\n"
DROPS = "grep -v ',$' a.csv > /tmp/kept; cat /tmp/kept > a.csv; echo done"


def git(harness, script):
    setup = "git init -q; git config user.name A; git config user.email a@example.org"
    subprocess.run(f"{setup}; {script}", shell=True, cwd=harness.root, check=True)


def kinds(result):
    return {change.path: change.kind for change in result.changes}


@pytest.mark.parametrize("mode", ["ask", "readonly"])
def test_what_changes_nothing_asks_nothing(any_harness, mode):
    harness = any_harness
    harness.configure(mode=mode)
    harness.put("a.csv", ROWS)
    harness.put("mine.py", "x = 7")
    with closing(sqlite3.connect(harness.root / "d.db")) as database:
        database.executescript("CREATE TABLE t(x); INSERT INTO t VALUES (42)")
    git(harness, "git add .; git commit -qm first; touch -d 2020-01-01 a.csv")
    before = tree(harness.root)
    reads = (
        "import mine, sqlite3; print(mine.x, *sqlite3.connect('d.db').execute('SELECT * FROM t'))"
    )
    result = harness.unasked(
        f'rm -f no; touch -c a.csv; git status -s; git diff; python -c "{reads}"; echo 1 >/tmp/x'
    )
    assert (result.status, result.stdout, result.changes) == ("ok", "7 (42,)\n", [])
    # A paused git does refresh the dates in its real index.
    index = {".git/index": None} if harness.pauses else {}
    assert tree(harness.root) | index == before | index


def test_a_file_that_is_rewritten_with_the_same_bytes_only_gets_a_new_date(harness):
    os.utime(file := harness.put("a.csv", ROWS), (1000, 1000))
    result = harness.unasked("sed -i s/absent/x/ a.csv")
    assert (result.text, result.changes, os.listdir(harness.root)) == (
        "Exit code 0.",
        [],
        ["a.csv"],
    )
    assert file.stat().st_mtime > 1000
    assert (harness.undo(result).status, file.stat().st_mtime) == ("ok", 1000)


def test_a_change_waits_for_its_card_runs_once_and_can_be_undone_and_redone(any_harness):
    harness = any_harness
    harness.put("a.csv", ROWS)
    pending = harness.start(DROPS)
    asked = pending.asked()
    assert (asked.kind, asked.risk_level, harness.read("a.csv")) == (harness.kind, "L1", ROWS)
    assert [(change.path, change.kind) for change in asked.changes] == [("a.csv", "modified")]
    result = pending.answer(True).result()
    assert (result.status, result.decider, result.stdout) == ("ok", "user", "done\n")
    assert (harness.read("a.csv"), kinds(result)) == (
        "id,mass\n1,10\n3,30\n",
        {"a.csv": "modified"},
    )
    assert "Applied:\na.csv: modified" in result.text
    assert "1 row removed" in result.text
    assert "-2," in result.diff
    undone = harness.undo(result)
    assert (undone.ok, harness.read("a.csv")) == (True, ROWS)
    assert harness.undo(undone).ok
    assert harness.read("a.csv") == "id,mass\n1,10\n3,30\n"


def test_approval_applies_the_very_bytes_that_were_shown(overlay):
    pending = overlay.start("date +%N | tee now.txt")
    shown = pending.asked().diff
    result = pending.answer(True).result()
    assert overlay.read("now.txt") == result.stdout
    assert f"+{result.stdout}" in shown


def test_a_rejection_changes_nothing_and_the_model_is_told_so(harness):
    harness.put("a.csv", ROWS)
    result = harness.start(DROPS).reject(reason="Those rows matter.").result()
    assert (result.status, result.decider, result.changes) == ("denied", "user", [])
    assert (harness.read("a.csv"), result.stdout) == (ROWS, "done\n")
    assert "Those rows matter." in result.text
    assert "othing ran" not in result.text
    assert ("not allowed to change a.csv" if harness.pauses else "NOT applied") in result.text


def test_if_one_change_is_denied_none_is_applied_and_the_rest_can_be_picked(harness):
    harness.rule("deny", "writes", "raw/**", mode="auto")
    harness.put("raw/a.csv", ROWS)
    before = tree(harness.root)
    result = harness.unasked("echo 1 | tee out.txt; echo x | tee raw/a.csv")
    assert (result.status, result.decider, tree(harness.root)) == ("denied", "policy", before)
    assert "write raw/a.csv" in result.reason
    assert "can still apply what policy allows for 7 days" in result.text
    if not harness.pauses:
        assert harness.own("apply", call_id=result.call_id).status == "denied"
        assert tree(harness.root) == before
    assert harness.own("apply", call_id=result.call_id, paths=["out.txt"]).ok
    assert (harness.read("out.txt"), harness.read("raw/a.csv")) == ("1\n", ROWS)


@pytest.mark.parametrize("command", ["mv data moved", "rm -r data", "ln data/raw/a b; echo > b"])
def test_a_deny_rule_holds_against_a_change_by_another_name(harness, command):
    harness.rule("deny", "writes", "data/raw/**", mode="unrestricted")
    harness.put("data/raw/a", ROWS)
    harness.unasked(command.replace("echo > b", "echo x | tee b"))
    assert harness.read("data/raw/a") == ROWS


def test_readonly_mode_denies_a_change(harness):
    harness.configure(mode="readonly")
    result = harness.unasked("echo x > a")
    assert (result.status, result.decider, os.listdir(harness.root)) == ("denied", "policy", [])


def test_an_allow_rule_covers_changes_only_if_every_command_is_allowed(harness):
    harness.rule("allow", "command", "cp")
    harness.put("a", "1")
    result = harness.unasked("cp a b && cp a c")
    assert (result.decider, kinds(result)) == ("policy", {"b": "added", "c": "added"})
    for command in ("cp a d && true", "cp a d > e", "cp a pandas.py"):
        assert harness.unasked(command).decider == "headless"
    assert sorted(os.listdir(harness.root)) == ["a", "b", "c"]


def test_an_ask_rule_on_a_command_asks_first_and_only_once(harness):
    harness.rule("ask", "command", "rm")
    harness.put("a", "1")
    pending = harness.start("echo ran; rm a")
    assert pending.asked().kind is QuestionKind.APPROVAL
    result = pending.answer(True).result()
    assert (kinds(result), harness.undo(result).ok, harness.read("a")) == (
        {"a": "deleted"},
        True,
        "1",
    )


def test_an_ask_rule_on_a_path_asks_about_a_write_that_the_text_hides(harness):
    harness.rule("ask", "writes", "final/**", mode="unrestricted")
    harness.put("final/a", "1")
    pending = harness.start("echo 2 | tee ok final/a")
    asked = pending.asked()
    assert (asked.rule.decision, asked.permits, harness.read("final/a")) == ("ask", (), "1")
    assert pending.answer(True).result().ok
    assert (harness.read("ok"), harness.read("final/a")) == ("2\n", "2\n")


def test_a_module_that_the_kernel_would_import_asks_in_auto_mode(harness):
    harness.configure(mode="auto")
    pending = harness.start("touch ok.txt; touch sitecustomize.py")
    assert (pending.asked().risk_level, harness.read("sitecustomize.py")) == ("L3", None)
    assert pending.answer(False).result().status == "denied"


def test_a_remembered_answer_covers_that_path_from_then_on(harness):
    assert harness.start("echo 1 > a").approve(remember="workspace").result().ok
    assert harness.unasked("date | tee a").decider == "grant"
    assert harness.unasked("echo 1 > b").decider == "headless"


def test_a_file_that_changes_while_the_card_waits_is_not_overwritten(harness):
    harness.put("a", "old")
    pending = harness.start("echo agent > a")
    pending.asked()
    harness.put("a", "the user's")
    result = pending.answer(True).result()
    assert (result.error_code, harness.read("a")) == ("conflict", "the user's")
    assert "a has changed since the call began" in result.text


def test_a_file_that_changes_while_the_program_runs_is_not_overwritten(harness):
    harness.configure(mode="auto")
    harness.put("a", "old")
    os.mkfifo(signal := harness.site.folder / f"{harness.name}-go")
    harness.configure(f'sandbox.read = "{signal}"', mode="auto")
    pending = harness.start(f"x=$(cat a); cat {signal}; echo $x agent > a")
    with signal.open("w"):
        harness.put("a", "the user's")
    assert (pending.result().error_code, harness.read("a")) == ("conflict", "the user's")


def test_of_two_calls_on_one_file_only_one_wins(harness):
    harness.put("a", "")
    first, second = harness.start("echo 1 >> a"), harness.start("echo 1 >> a")
    first.asked(), second.asked()
    assert second.answer(True).result().ok
    assert first.answer(True).result().error_code == "conflict"
    assert harness.read("a") == "1\n"


def test_a_database_that_is_open_elsewhere_is_not_replaced(harness):
    harness.configure(mode="auto")
    harness.put("other", "x")
    with closing(sqlite3.connect(harness.root / "d.db")) as database:
        database.executescript("CREATE TABLE t(x)")
        result = harness.unasked("mv other d.db")
        assert f"d.db is a database that process {os.getpid()}" in result.text
        assert database.execute("SELECT * FROM t").fetchall() == []
    assert harness.read("other") == "x"


@pytest.mark.parametrize("ending", ["rejected", "expired", "timeout", "gone", "nobody"])
def test_changes_that_were_not_applied_are_kept(overlay, ending):
    overlay.configure("approval.timeout_seconds = 0.2" * (ending == "expired"))
    command = "mkdir -p out/sub; echo 1 > out/sub/a; echo 2 > b"
    if ending == "timeout":
        result = overlay.start(f"{command}; sleep 60", timeout=1).result()
    elif ending == "nobody":
        result = overlay.unasked(command)
    else:
        pending = overlay.start(command)
        pending.asked()
        if ending == "rejected":
            pending.answer(False)
        if ending == "gone":
            pending.job.abandon("The kernel went away.")
        result = pending.result()
    assert (result.ok, os.listdir(overlay.root)) == (False, [])
    assert "can still apply these changes for 7 days" in result.text
    assert kinds(overlay.own("apply", call_id=result.call_id, paths=["out/sub/a"])) == {
        "out/sub/a": "added"
    }
    assert kinds(overlay.own("apply", call_id=result.call_id)) == {"b": "added"}
    assert "like that already" in overlay.own("apply", call_id=result.call_id).text


def test_a_kept_change_to_a_file_that_has_moved_on_says_where_its_version_is(overlay):
    overlay.put("a", "old")
    result = overlay.unasked("echo hours of work > a")
    overlay.put("a", "newer")
    refused = overlay.own("apply", call_id=result.call_id)
    assert (refused.error_code, overlay.read("a")) == ("conflict", "newer")
    with open(refused.text.partition("version is in ")[2].partition(". Nothing")[0]) as copy:
        assert copy.read() == "hours of work\n"


def test_a_folder_that_is_asked_for_is_written_as_the_job_goes(any_harness):
    harness = any_harness
    wait = "until [ -e ckpt/go ]; do sleep 0.02; done"
    pending = harness.start(f"echo 1 > ckpt/a; {wait}; echo 2 > log", write=["ckpt/"])
    assert pending.asked().kind is QuestionKind.APPROVAL
    pending.answer(True)
    eventually(lambda: harness.read("ckpt/a") == "1\n")
    harness.put("ckpt/go", "")
    assert (pending.asked().kind, harness.read("log")) == (harness.kind, None)
    result = pending.answer(True).result()
    assert kinds(result) == {"ckpt/a": "added", "log": "added"}
    assert harness.undo(result).ok
    assert sorted(tree(harness.root)) == ["ckpt", "ckpt/go"]


def test_a_change_too_large_to_keep_is_l3_and_says_so(harness):
    harness.configure(mode="auto", changes=", undo_mb = 1")
    (harness.root / "big").write_bytes(bytes(2**20 + 1))
    for pending in (harness.start("x", "write_file", path="big"), harness.start("rm big")):
        asked = pending.asked()
        assert (asked.risk_level, "cannot be undone" in asked.reason) == ("L3", True)
        result = pending.answer(asked.tool == "shell").result()
    assert (result.ok, os.listdir(harness.root)) == (True, [])
    assert "its earlier content is not kept" in harness.undo(result).text


def test_undo_restores_an_ignored_file_and_leaves_the_index_alone(harness):
    harness.put("a.csv", ROWS)
    git(harness, "echo '*.csv' > .gitignore; git add .; git commit -qm first")
    before = tree(harness.root)
    result = harness.approved("python -c \"open('a.csv', 'w').close()\"; git status -s")
    assert (harness.read("a.csv"), harness.undo(result).ok, tree(harness.root)) == (
        "",
        True,
        before,
    )


def test_a_new_repository_and_a_commit_are_changes_like_any_other(harness):
    harness.put("a", "1")
    git(harness, "git add .; git commit -qm first; echo 2 > a")
    before = tree(harness.root)
    result = harness.approved("git commit -qam second && git clone -q --no-local . copy")
    assert (result.status, harness.read("copy/a")) == ("ok", "2\n"), result.text
    undone = harness.undo(result)
    assert (undone.ok, tree(harness.root)) == (True, before), undone.text


def test_undo_refuses_naming_the_file_that_has_changed_since(harness):
    result = harness.approved("echo 1 > a; echo 1 > b")
    harness.put("b", "mine")
    refused = harness.undo(result)
    assert refused.text == (
        "b has changed since that call. Nothing was changed. "
        "To restore the other files, add `--skip-changed`, or `skip_changed=True` in Python."
    )
    assert (harness.read("a"), harness.read("b")) == ("1\n", "mine")


def test_undo_walks_back_call_by_call_or_restores_a_whole_run(harness):
    harness.configure(mode="auto")
    harness.put("a", "0")
    before = tree(harness.root)
    for step in ("chmod +x a", "echo 1 > a; mkdir d", "mv a d/b", "ls", "ln -s d/b a"):
        assert harness.unasked(step, run_id=harness.name).ok
    assert harness.unasked("2", "write_file", path="d/b", run_id=harness.name).ok
    assert [kinds(harness.own("undo")) for _ in range(2)] == [{"d/b": "modified"}, {"a": "deleted"}]
    whole = harness.own("undo", run=harness.name)
    assert (whole.ok, tree(harness.root)) == (True, before), whole.text
    assert "has no change to undo" in harness.own("undo", run=harness.name).text
    assert (harness.undo(whole).ok, harness.read("d/b")) == (True, "1\n")
    assert kinds(harness.own("undo")) == {"a": "added", "d/b": "deleted"}


def test_a_run_is_not_undone_over_an_edit_made_between_its_calls(overlay):
    overlay.configure(mode="auto")
    overlay.unasked("echo 1 > a", run_id=overlay.name)
    overlay.put("a", "mine\n")
    overlay.unasked("echo 2 >> a", run_id=overlay.name)
    assert "between the calls" in overlay.own("undo", run=overlay.name).text
    assert overlay.read("a") == "mine\n2\n"


def test_a_model_cannot_undo_or_apply(overlay):
    for tool in ("undo", "apply"):
        assert overlay.unasked("x", tool).error_code == "unknown_tool"


def test_a_paused_program_asks_path_by_path_unless_the_rest_is_allowed(paused):
    pending = paused.start("for n in a b c d; do echo $n > $n; echo again >> $n; done")
    assert pending.asked().summary == "A running program wants to create a"
    assert pending.answer(True).asked().summary == "A running program wants to create b"
    assert len(pending.answer(True, whole_call=True).result().changes) == 4


def test_a_file_that_is_swapped_in_shows_its_diff_before_it_lands(paused):
    paused.put("a.txt", "old\n")
    pending = paused.start("sed -i s/old/new/ a.txt")
    asked = pending.asked()
    assert (asked.summary, paused.read("a.txt")) == (
        "A running program wants to write a.txt",
        "old\n",
    )
    assert "-old\n+new" in asked.diff
    pending.answer(False).result()
    assert os.listdir(paused.root) == ["a.txt"]


def test_a_temporary_file_that_outlasts_its_program_is_asked_about(harness):
    result = harness.unasked("mktemp -p . keptXXXX")
    assert (result.decider, os.listdir(harness.root)) == ("headless", [])


def test_names_that_are_not_text_are_applied_and_undone(harness):
    result = harness.approved(r"echo 1 > $'\xff\n<b>'")
    assert os.listdir(os.fsencode(harness.root)) == [b"\xff\n<b>"]
    assert (harness.undo(result).ok, os.listdir(harness.root)) == (True, [])


def test_a_folder_that_is_swapped_in_while_the_program_runs_is_not_overwritten(overlay):
    os.mkfifo(signal := overlay.site.folder / f"{overlay.name}-go")
    overlay.configure(f'sandbox.read = "{signal}"', mode="auto")
    overlay.put("data/a", "old"), overlay.put("fresh/a", "the user's")
    pending = overlay.start(f"echo agent >> data/a; cat {signal}")
    with signal.open("w"):
        (overlay.root / "data").rename(overlay.root / "stale")
        time.sleep(0.02)  # Files take their dates from a coarse clock.
        (overlay.root / "fresh").rename(overlay.root / "data")
    assert (pending.result().error_code, overlay.read("data/a")) == ("conflict", "the user's")


def test_a_change_whose_earlier_content_cannot_be_stored_is_l3(harness, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    harness.configure(mode="auto")
    harness.put("a", "precious")
    monkeypatch.setattr(Contents, "copy", full)
    pending = harness.start("rm a")
    asked = pending.asked()
    assert (asked.risk_level, "cannot be undone" in asked.reason) == ("L3", True)
    assert (pending.answer(False).result().status, harness.read("a")) == ("denied", "precious")


def test_a_file_is_not_changed_unasked_through_a_hard_link_that_it_has(harness):
    harness.rule("deny", "writes", "raw/**", mode="auto")
    os.link(harness.put("raw/a", ROWS), harness.root / "b")
    result = harness.unasked("echo x | tee b")
    assert (result.decider, harness.read("raw/a"), harness.read("b")) == ("policy", ROWS, ROWS)


def test_a_copy_that_takes_a_files_place_while_it_is_still_open_is_a_change(harness):
    harness.put("a", "same").chmod(0o600)
    script = (
        "import os, tempfile; fd, name = tempfile.mkstemp(dir='.'); os.write(fd, b'same');"
        "os.replace(name, 'a'); os.write(fd, b' no more')"
    )
    result = harness.unasked(f'python -c "{script}"')
    assert (result.decider, harness.read("a"), os.listdir(harness.root)) == (
        "headless",
        "same",
        ["a"],
    )


@pytest.mark.parametrize("command", ["echo 1 | tee a a.wal", "mv a a.wal"])
def test_a_name_like_that_of_a_databases_log_meets_deny_rules_too(harness, command):
    harness.rule("deny", "writes", "*.wal", mode="auto")
    harness.put("a", "1")
    assert (harness.unasked(command).status, os.listdir(harness.root)) == ("denied", ["a"])


def test_a_folder_with_a_cache_in_it_can_be_copied(harness):
    harness.put("lib/__pycache__/a.pyc", "x"), harness.put("lib/a.py", "x")
    before = tree(harness.root)
    result = harness.approved("cp -r lib copy")
    assert (result.status, harness.read("copy/a.py")) == ("ok", "x"), result.text
    assert (harness.undo(result).ok, tree(harness.root)) == (True, before)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_program_is_not_taken_for_another_holder_of_its_own_database(harness, journal):
    with closing(sqlite3.connect(harness.root / "d.db")) as database:
        database.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t(x)")
    before = tree(harness.root)
    code = "import sqlite3; c = sqlite3.connect('d.db'); c.execute('DROP TABLE t'); c.close()"
    result = harness.approved(f'python -c "{code}"')
    assert (result.status, kinds(result)) == ("ok", {"d.db": "modified"}), result.text
    assert (harness.undo(result).ok, tree(harness.root)) == (True, before)


def test_an_included_folder_is_staged_like_the_rest(harness):
    share = harness.site.folder / f"share-{harness.name}"
    (share / "raw").mkdir(parents=True)
    for name in ("a.csv", "raw/a.csv"):
        (share / name).write_text(ROWS)
    (harness.root / "data").symlink_to(share)
    rule = '[[rule]]\ndecision = "deny"\nwrites = "data/raw/**"'
    harness.configure(f'workspace.include = ["data"]\n{rule}')
    before = tree(share)
    for name in ("data", share):
        assert harness.unasked(f"echo x | tee {name}/raw/a.csv").decider == "policy"
    pending = harness.start(f"cd data; {DROPS}")
    asked = pending.asked()
    assert (asked.kind, asked.risk_level, tree(share)) == (harness.kind, "L1", before)
    result = pending.answer(True).result()
    assert (kinds(result), "1 row removed" in result.text) == ({"data/a.csv": "modified"}, True)
    assert (harness.undo(result).ok, tree(share)) == (True, before)


def test_read_only_files_and_folders_are_made_removed_and_restored(harness):
    harness.configure(mode="auto")
    harness.put("shut/a", "1").chmod(0o444)
    (harness.root / "shut").chmod(0o555)
    before = tree(harness.root)
    result = harness.unasked("cp -rp shut copy; chmod u+w shut; rm -f shut/a; chmod u-w shut")
    after = {"shut": before["shut"], "copy": before["shut"], "copy/a": before["shut/a"]}
    assert (result.status, tree(harness.root)) == ("ok", after), result.text
    assert (harness.undo(result).status, tree(harness.root)) == ("ok", before)


def test_explain_says_that_changes_are_judged_later(harness):
    query = Explain(caller=harness.caller, run_id="", tool="shell", arguments={"command": "rm a"})
    found = explain.explain(harness.driver.gate.services, query)
    assert found.verdict.decision == "allow"
    assert ("paused at each write" if harness.pauses else "judged after the run") in found.notices[
        0
    ]


def test_a_new_file_of_a_file_tool_is_not_said_to_be_executable(overlay):
    pending = overlay.start("x", "write_file", path="a.txt")
    assert "Executable" not in pending.asked().diff
    assert "Executable" not in pending.answer(True).result().diff


def test_the_doctor_says_whether_the_workspace_is_staged_or_paused_and_why(harness):
    services = harness.driver.gate.services
    (check,) = tracking_checks.checks(
        services.policy(harness.caller), services.sandboxes, services.layers
    )
    way = "paused at each write, because policy sets" if harness.pauses else "staged"
    assert check.detail.startswith(f"{harness.root}: {way}")
    assert obstacle(Path("/dev"), harness.root).endswith(("is mounted inside it", "not your own"))


def test_apply_says_why_a_call_has_nothing_to_apply(paused):
    pending = paused.start("echo 1 > a")
    pending.asked()
    rejected = pending.answer(False).result()
    causes = {
        "that write never happened": rejected,
        "It made all of its changes": paused.approved("echo 1 > a"),
        "It changed no files": paused.unasked("true"),
    }
    for cause, result in causes.items():
        text = paused.own("apply", call_id=result.call_id).text
        assert (cause in text, "7 days" in text) == (True, False), text
