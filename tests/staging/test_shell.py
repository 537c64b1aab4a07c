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


def git(desk, script):
    setup = "git init -q; git config user.name A; git config user.email a@example.org"
    subprocess.run(f"{setup}; {script}", shell=True, cwd=desk.root, check=True)


def kinds(result):
    return {change.path: change.kind for change in result.changes}


@pytest.mark.parametrize("mode", ["ask", "readonly"])
def test_what_changes_nothing_asks_nothing(any_desk, mode):
    desk = any_desk
    desk.configure(mode=mode)
    desk.put("a.csv", ROWS)
    desk.put("mine.py", "x = 7")
    with closing(sqlite3.connect(desk.root / "d.db")) as database:
        database.executescript("CREATE TABLE t(x); INSERT INTO t VALUES (42)")
    git(desk, "git add .; git commit -qm first; touch -d 2020-01-01 a.csv")
    before = tree(desk.root)
    reads = (
        "import mine, sqlite3; print(mine.x, *sqlite3.connect('d.db').execute('SELECT * FROM t'))"
    )
    result = desk.unasked(
        f'rm -f no; touch -c a.csv; git status -s; git diff; python -c "{reads}"; echo 1 >/tmp/x'
    )
    assert (result.status, result.stdout, result.changes) == ("ok", "7 (42,)\n", [])
    # A paused git does refresh the dates in its real index.
    index = {".git/index": None} if desk.pauses else {}
    assert tree(desk.root) | index == before | index


def test_a_file_that_is_rewritten_with_the_same_bytes_only_gets_a_new_date(desk):
    os.utime(file := desk.put("a.csv", ROWS), (1000, 1000))
    result = desk.unasked("sed -i s/absent/x/ a.csv")
    assert (result.text, result.changes, os.listdir(desk.root)) == ("Exit code 0.", [], ["a.csv"])
    assert file.stat().st_mtime > 1000
    assert (desk.undo(result).status, file.stat().st_mtime) == ("ok", 1000)


def test_a_change_waits_for_its_card_runs_once_and_can_be_undone_and_redone(any_desk):
    desk = any_desk
    desk.put("a.csv", ROWS)
    pending = desk.start(DROPS)
    asked = pending.asked()
    assert (asked.kind, asked.risk_level, desk.read("a.csv")) == (desk.kind, "L1", ROWS)
    assert [(change.path, change.kind) for change in asked.changes] == [("a.csv", "modified")]
    result = pending.answer(True).result()
    assert (result.status, result.decider, result.stdout) == ("ok", "user", "done\n")
    assert (desk.read("a.csv"), kinds(result)) == ("id,mass\n1,10\n3,30\n", {"a.csv": "modified"})
    assert "Applied:\na.csv: modified" in result.text
    assert "1 row removed" in result.text
    assert "-2," in result.diff
    undone = desk.undo(result)
    assert (undone.ok, desk.read("a.csv")) == (True, ROWS)
    assert desk.undo(undone).ok
    assert desk.read("a.csv") == "id,mass\n1,10\n3,30\n"


def test_approval_applies_the_very_bytes_that_were_shown(overlay):
    pending = overlay.start("date +%N | tee now.txt")
    shown = pending.asked().diff
    result = pending.answer(True).result()
    assert overlay.read("now.txt") == result.stdout
    assert f"+{result.stdout}" in shown


def test_a_rejection_changes_nothing_and_the_model_is_told_so(desk):
    desk.put("a.csv", ROWS)
    result = desk.start(DROPS).reject(reason="Those rows matter.").result()
    assert (result.status, result.decider, result.changes) == ("denied", "user", [])
    assert (desk.read("a.csv"), result.stdout) == (ROWS, "done\n")
    assert "Those rows matter." in result.text
    assert "othing ran" not in result.text
    assert ("not let change a.csv" if desk.pauses else "NOT applied") in result.text


def test_if_one_change_is_denied_none_is_applied_and_the_rest_can_be_picked(desk):
    desk.rule("deny", "writes", "raw/**", mode="auto")
    desk.put("raw/a.csv", ROWS)
    before = tree(desk.root)
    result = desk.unasked("echo 1 | tee out.txt; echo x | tee raw/a.csv")
    assert (result.status, result.decider, tree(desk.root)) == ("denied", "policy", before)
    assert "write raw/a.csv" in result.reason
    assert "can still apply what policy allows for 7 days" in result.text
    if not desk.pauses:
        assert desk.own("apply", call_id=result.call_id).status == "denied"
        assert tree(desk.root) == before
    assert desk.own("apply", call_id=result.call_id, paths=["out.txt"]).ok
    assert (desk.read("out.txt"), desk.read("raw/a.csv")) == ("1\n", ROWS)


@pytest.mark.parametrize("command", ["mv data moved", "rm -r data", "ln data/raw/a b; echo > b"])
def test_a_deny_rule_holds_against_a_change_by_another_name(desk, command):
    desk.rule("deny", "writes", "data/raw/**", mode="unrestricted")
    desk.put("data/raw/a", ROWS)
    desk.unasked(command.replace("echo > b", "echo x | tee b"))
    assert desk.read("data/raw/a") == ROWS


def test_readonly_mode_denies_a_change(desk):
    desk.configure(mode="readonly")
    result = desk.unasked("echo x > a")
    assert (result.status, result.decider, os.listdir(desk.root)) == ("denied", "policy", [])


def test_an_allow_rule_covers_changes_only_if_every_command_is_allowed(desk):
    desk.rule("allow", "command", "cp")
    desk.put("a", "1")
    result = desk.unasked("cp a b && cp a c")
    assert (result.decider, kinds(result)) == ("policy", {"b": "added", "c": "added"})
    for command in ("cp a d && true", "cp a d > e", "cp a pandas.py"):
        assert desk.unasked(command).decider == "headless"
    assert sorted(os.listdir(desk.root)) == ["a", "b", "c"]


def test_an_ask_rule_on_a_command_asks_first_and_only_once(desk):
    desk.rule("ask", "command", "rm")
    desk.put("a", "1")
    pending = desk.start("echo ran; rm a")
    assert pending.asked().kind is QuestionKind.APPROVAL
    result = pending.answer(True).result()
    assert (kinds(result), desk.undo(result).ok, desk.read("a")) == ({"a": "deleted"}, True, "1")


def test_an_ask_rule_on_a_path_asks_about_a_write_that_the_text_hides(desk):
    desk.rule("ask", "writes", "final/**", mode="unrestricted")
    desk.put("final/a", "1")
    pending = desk.start("echo 2 | tee ok final/a")
    asked = pending.asked()
    assert (asked.rule.decision, asked.permits, desk.read("final/a")) == ("ask", (), "1")
    assert pending.answer(True).result().ok
    assert (desk.read("ok"), desk.read("final/a")) == ("2\n", "2\n")


def test_a_module_that_the_kernel_would_import_asks_in_auto_mode(desk):
    desk.configure(mode="auto")
    pending = desk.start("touch ok.txt; touch sitecustomize.py")
    assert (pending.asked().risk_level, desk.read("sitecustomize.py")) == ("L3", None)
    assert pending.answer(False).result().status == "denied"


def test_a_remembered_answer_covers_that_path_from_then_on(desk):
    assert desk.start("echo 1 > a").approve(remember="workspace").result().ok
    assert desk.unasked("date | tee a").decider == "grant"
    assert desk.unasked("echo 1 > b").decider == "headless"


def test_a_file_that_changes_while_the_card_waits_is_not_overwritten(desk):
    desk.put("a", "old")
    pending = desk.start("echo agent > a")
    pending.asked()
    desk.put("a", "the user's")
    result = pending.answer(True).result()
    assert (result.error_code, desk.read("a")) == ("conflict", "the user's")
    assert "a has changed since the call began" in result.text


def test_a_file_that_changes_while_the_program_runs_is_not_overwritten(desk):
    desk.configure(mode="auto")
    desk.put("a", "old")
    os.mkfifo(signal := desk.site.folder / f"{desk.name}-go")
    desk.configure(f'sandbox.read = "{signal}"', mode="auto")
    pending = desk.start(f"x=$(cat a); cat {signal}; echo $x agent > a")
    with signal.open("w"):
        desk.put("a", "the user's")
    assert (pending.result().error_code, desk.read("a")) == ("conflict", "the user's")


def test_of_two_calls_on_one_file_only_one_wins(desk):
    desk.put("a", "")
    first, second = desk.start("echo 1 >> a"), desk.start("echo 1 >> a")
    first.asked(), second.asked()
    assert second.answer(True).result().ok
    assert first.answer(True).result().error_code == "conflict"
    assert desk.read("a") == "1\n"


def test_a_database_that_is_open_elsewhere_is_not_replaced(desk):
    desk.configure(mode="auto")
    desk.put("other", "x")
    with closing(sqlite3.connect(desk.root / "d.db")) as database:
        database.executescript("CREATE TABLE t(x)")
        result = desk.unasked("mv other d.db")
        assert f"d.db is a database that process {os.getpid()}" in result.text
        assert database.execute("SELECT * FROM t").fetchall() == []
    assert desk.read("other") == "x"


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


def test_a_folder_that_is_asked_for_is_written_as_the_job_goes(any_desk):
    desk = any_desk
    wait = "until [ -e ckpt/go ]; do sleep 0.02; done"
    pending = desk.start(f"echo 1 > ckpt/a; {wait}; echo 2 > log", write=["ckpt/"])
    assert pending.asked().kind is QuestionKind.APPROVAL
    pending.answer(True)
    eventually(lambda: desk.read("ckpt/a") == "1\n")
    desk.put("ckpt/go", "")
    assert (pending.asked().kind, desk.read("log")) == (desk.kind, None)
    result = pending.answer(True).result()
    assert kinds(result) == {"ckpt/a": "added", "log": "added"}
    assert desk.undo(result).ok
    assert sorted(tree(desk.root)) == ["ckpt", "ckpt/go"]


def test_a_change_too_large_to_keep_is_l3_and_says_so(desk):
    desk.configure(mode="auto", changes=", undo_mb = 1")
    (desk.root / "big").write_bytes(bytes(2**20 + 1))
    for pending in (desk.start("x", "write_file", path="big"), desk.start("rm big")):
        asked = pending.asked()
        assert (asked.risk_level, "cannot be undone" in asked.reason) == ("L3", True)
        result = pending.answer(asked.tool == "shell").result()
    assert (result.ok, os.listdir(desk.root)) == (True, [])
    assert "its earlier content is not kept" in desk.undo(result).text


def test_undo_restores_an_ignored_file_and_leaves_the_index_alone(desk):
    desk.put("a.csv", ROWS)
    git(desk, "echo '*.csv' > .gitignore; git add .; git commit -qm first")
    before = tree(desk.root)
    result = desk.approved("python -c \"open('a.csv', 'w').close()\"; git status -s")
    assert (desk.read("a.csv"), desk.undo(result).ok, tree(desk.root)) == ("", True, before)


def test_a_new_repository_and_a_commit_are_changes_like_any_other(desk):
    desk.put("a", "1")
    git(desk, "git add .; git commit -qm first; echo 2 > a")
    before = tree(desk.root)
    result = desk.approved("git commit -qam second && git clone -q --no-local . copy")
    assert (result.status, desk.read("copy/a")) == ("ok", "2\n"), result.text
    undone = desk.undo(result)
    assert (undone.ok, tree(desk.root)) == (True, before), undone.text


def test_undo_refuses_naming_the_file_that_has_changed_since(desk):
    result = desk.approved("echo 1 > a; echo 1 > b")
    desk.put("b", "mine")
    refused = desk.undo(result)
    assert refused.text == "b has changed since that call. Nothing was changed."
    assert (desk.read("a"), desk.read("b")) == ("1\n", "mine")


def test_undo_walks_back_call_by_call_or_restores_a_whole_run(desk):
    desk.configure(mode="auto")
    desk.put("a", "0")
    before = tree(desk.root)
    for step in ("chmod +x a", "echo 1 > a; mkdir d", "mv a d/b", "ls", "ln -s d/b a"):
        assert desk.unasked(step, run_id=desk.name).ok
    assert desk.unasked("2", "write_file", path="d/b", run_id=desk.name).ok
    assert [kinds(desk.own("undo")) for _ in range(2)] == [{"d/b": "modified"}, {"a": "deleted"}]
    whole = desk.own("undo", run=desk.name)
    assert (whole.ok, tree(desk.root)) == (True, before), whole.text
    assert "has no change to undo" in desk.own("undo", run=desk.name).text
    assert (desk.undo(whole).ok, desk.read("d/b")) == (True, "1\n")
    assert kinds(desk.own("undo")) == {"a": "added", "d/b": "deleted"}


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


def test_a_temporary_file_that_outlasts_its_program_is_asked_about(desk):
    result = desk.unasked("mktemp -p . keptXXXX")
    assert (result.decider, os.listdir(desk.root)) == ("headless", [])


def test_names_that_are_not_text_are_applied_and_undone(desk):
    result = desk.approved(r"echo 1 > $'\xff\n<b>'")
    assert os.listdir(os.fsencode(desk.root)) == [b"\xff\n<b>"]
    assert (desk.undo(result).ok, os.listdir(desk.root)) == (True, [])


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


def test_a_change_whose_earlier_content_cannot_be_stored_is_l3(desk, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    desk.configure(mode="auto")
    desk.put("a", "precious")
    monkeypatch.setattr(Contents, "copy", full)
    pending = desk.start("rm a")
    asked = pending.asked()
    assert (asked.risk_level, "cannot be undone" in asked.reason) == ("L3", True)
    assert (pending.answer(False).result().status, desk.read("a")) == ("denied", "precious")


def test_a_file_is_not_changed_unasked_through_a_hard_link_that_it_has(desk):
    desk.rule("deny", "writes", "raw/**", mode="auto")
    os.link(desk.put("raw/a", ROWS), desk.root / "b")
    result = desk.unasked("echo x | tee b")
    assert (result.decider, desk.read("raw/a"), desk.read("b")) == ("policy", ROWS, ROWS)


def test_a_copy_that_takes_a_files_place_while_it_is_still_open_is_a_change(desk):
    desk.put("a", "same").chmod(0o600)
    script = (
        "import os, tempfile; fd, name = tempfile.mkstemp(dir='.'); os.write(fd, b'same');"
        "os.replace(name, 'a'); os.write(fd, b' no more')"
    )
    result = desk.unasked(f'python -c "{script}"')
    assert (result.decider, desk.read("a"), os.listdir(desk.root)) == ("headless", "same", ["a"])


@pytest.mark.parametrize("command", ["echo 1 | tee a a.wal", "mv a a.wal"])
def test_a_name_like_that_of_a_databases_log_meets_deny_rules_too(desk, command):
    desk.rule("deny", "writes", "*.wal", mode="auto")
    desk.put("a", "1")
    assert (desk.unasked(command).status, os.listdir(desk.root)) == ("denied", ["a"])


def test_a_folder_with_a_cache_in_it_can_be_copied(desk):
    desk.put("lib/__pycache__/a.pyc", "x"), desk.put("lib/a.py", "x")
    before = tree(desk.root)
    result = desk.approved("cp -r lib copy")
    assert (result.status, desk.read("copy/a.py")) == ("ok", "x"), result.text
    assert (desk.undo(result).ok, tree(desk.root)) == (True, before)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_program_is_not_taken_for_another_holder_of_its_own_database(desk, journal):
    with closing(sqlite3.connect(desk.root / "d.db")) as database:
        database.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t(x)")
    before = tree(desk.root)
    code = "import sqlite3; c = sqlite3.connect('d.db'); c.execute('DROP TABLE t'); c.close()"
    result = desk.approved(f'python -c "{code}"')
    assert (result.status, kinds(result)) == ("ok", {"d.db": "modified"}), result.text
    assert (desk.undo(result).ok, tree(desk.root)) == (True, before)


def test_an_included_folder_is_staged_like_the_rest(desk):
    share = desk.site.folder / f"share-{desk.name}"
    (share / "raw").mkdir(parents=True)
    for name in ("a.csv", "raw/a.csv"):
        (share / name).write_text(ROWS)
    (desk.root / "data").symlink_to(share)
    rule = '[[rule]]\ndecision = "deny"\nwrites = "data/raw/**"'
    desk.configure(f'workspace.include = ["data"]\n{rule}')
    before = tree(share)
    for name in ("data", share):
        assert desk.unasked(f"echo x | tee {name}/raw/a.csv").decider == "policy"
    pending = desk.start(f"cd data; {DROPS}")
    asked = pending.asked()
    assert (asked.kind, asked.risk_level, tree(share)) == (desk.kind, "L1", before)
    result = pending.answer(True).result()
    assert (kinds(result), "1 row removed" in result.text) == ({"data/a.csv": "modified"}, True)
    assert (desk.undo(result).ok, tree(share)) == (True, before)


def test_read_only_files_and_folders_are_made_removed_and_restored(desk):
    desk.configure(mode="auto")
    desk.put("shut/a", "1").chmod(0o444)
    (desk.root / "shut").chmod(0o555)
    before = tree(desk.root)
    result = desk.unasked("cp -rp shut copy; chmod u+w shut; rm -f shut/a; chmod u-w shut")
    after = {"shut": before["shut"], "copy": before["shut"], "copy/a": before["shut/a"]}
    assert (result.status, tree(desk.root)) == ("ok", after), result.text
    assert (desk.undo(result).status, tree(desk.root)) == ("ok", before)


def test_explain_says_that_changes_are_judged_later(desk):
    query = Explain(caller=desk.caller, run_id="", tool="shell", arguments={"command": "rm a"})
    found = explain.explain(desk.driver.gate.services, query)
    assert found.verdict.decision == "allow"
    assert ("paused at each write" if desk.pauses else "judged after the run") in found.notices[0]


def test_a_new_file_of_a_file_tool_is_not_said_to_be_executable(overlay):
    pending = overlay.start("x", "write_file", path="a.txt")
    assert "Executable" not in pending.asked().diff
    assert "Executable" not in pending.answer(True).result().diff


def test_the_doctor_says_whether_the_workspace_is_staged_or_paused_and_why(desk):
    services = desk.driver.gate.services
    (check,) = tracking_checks.checks(
        services.policy(desk.caller), services.sandboxes, services.layers
    )
    way = "paused at each write, because policy sets" if desk.pauses else "staged"
    assert check.detail.startswith(f"{desk.root}: {way}")
    assert obstacle(Path("/dev"), desk.root).endswith(("is mounted inside it", "not your own"))
