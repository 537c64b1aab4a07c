"""A sandbox that waits for the next command must pass for one that was made for it."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from nbgate.policy.paths import stamp
from nbgate.sandbox.backends import SandboxBackend
from nbgate.sandbox.launcher.scratch import remove_tree
from nbgate.tools.programs import sandbox_pool
from tests.support.site import eventually, running
from tests.support.workspace_harness import WorkspaceHarness

CALL = 'python -Sc "import ctypes; ctypes.CDLL(None).{}"'
LOOK = """
ls -A /tmp /dev/shm "$HOME" "$TMPDIR" | grep -c left
tail -qn +2 /proc/sysvipc/* | wc -l
cut -d' ' -f19 /proc/1/stat; nice; ulimit -n; nproc; cat /proc/1/oom_score_adj
grep -h flags /proc/$$/fdinfo/[12]; cat /proc/[0-9]*/comm | grep -c sleep; umask
perl -e 'print fcntl(STDOUT, 1032, 0)'
"""
TRACES = {
    "a file in /tmp": "touch /tmp/left",
    "a file in its temporary folder": 'echo > "$TMPDIR/left"',
    "a folder at home": 'mkdir "$HOME/left"',
    "shared memory by name": "echo > /dev/shm/left",
    "shared memory by key": CALL.format("shmget(7, 4096, 0o1600)"),
    "a semaphore": CALL.format("semget(7, 1, 0o1600)"),
    "a message queue": CALL.format("msgget(7, 0o1600)"),
    "a process": "setsid sleep 31415 & sleep 0.05",
    "the first process's priority": CALL.format("setpriority(0, 1, 19)"),
    "its group's priority": CALL.format("setpriority(1, 0, 19)"),
    "its limits": 'python -Sc "import resource; resource.prlimit(1, 7, (99, 99))"',
    "its processors": 'python -Sc "import os; os.sched_setaffinity(1, [0])"',
    "its files in /proc": "echo 900 | tee /proc/1/oom_score_adj",
    "a connection": 'curl -s --noproxy "*" "$http_proxy"',
}


@pytest.fixture(params=["overlay", "pause-bubblewrap"])
def harness(request, shared_driver):
    return WorkspaceHarness(
        shared_driver, f"w{len(os.listdir(shared_driver.site.workspace))}", request.param
    )


def sandbox(harness):
    """Each has a temporary folder of its own."""
    return Path(harness.unasked('echo -n "$TMPDIR"').stdout)


def test_commands_that_leave_no_trace_share_a_sandbox(harness):
    harness.put("a.csv", "id\n1\n")
    first, fresh = sandbox(harness), harness.unasked(LOOK).stdout
    for command in (
        "ls -l . 2>/dev/null; wc -l < a.csv; whoami; exit 3",
        "cd /; umask 77; export KEPT=1; ulimit -n 50; sleep 0.01 & wait",
        "kill -STOP 1; kill -KILL 1; kill -KILL $$",
        'python -Sc "import os; os.set_blocking(1, False); os.set_blocking(2, False)"',
        'python -Sc "import fcntl; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 4096)"',
    ):
        harness.unasked(command)
        assert (sandbox(harness), harness.unasked(LOOK).stdout) == (first, fresh), command
    assert harness.unasked('echo "$PWD ${KEPT-}"').stdout == f"{harness.root} \n"


def test_any_trace_costs_the_sandbox(harness):
    fresh = harness.unasked(LOOK).stdout
    for trace, command in TRACES.items():
        before = sandbox(harness)
        harness.unasked(command)
        assert not before.exists(), trace
        assert harness.unasked(LOOK).stdout == fresh, trace
    assert not running("sleep\x0031415")


def test_exit_codes_and_output_are_each_commands_own(harness):
    ended = [
        harness.unasked(c) for c in ("echo a; echo b >&2; exit 7", "kill -TERM $$", "kill 0", ":")
    ]
    assert [(r.exit_code, r.stdout, r.stderr) for r in ended] == [
        *((7, "a\n", "b\n"), (143, "", ""), (143, "", ""), (0, "", ""))
    ]
    assert harness.unasked("yes", timeout=0.2).timeout
    assert harness.unasked("echo next").stdout == "next\n"


@pytest.mark.parametrize("before", ["cat data/a.txt new.txt; ls . data", "touch /tmp/x"])
def test_it_sees_the_files_as_they_are_at_the_call(harness, before):
    look = "cat data/a.txt new.txt; ls data"
    harness.put("data/a.txt", "old\n")
    harness.unasked(before)
    harness.put("new.txt", "new\n")
    harness.put("data/b.txt", "replaced\n").rename(harness.root / "data/a.txt")
    assert harness.unasked(look).stdout == "replaced\nnew\na.txt\n"
    shutil.rmtree(harness.root)
    harness.put("data/c.txt", "")
    assert harness.unasked(look).stdout == "c.txt\n"


def test_what_is_guarded_since_it_was_made_is_guarded_in_it(harness):
    def shown(name):
        return [harness.unasked(f"cat {name}").stdout for _ in range(3)]

    subprocess.run(["git", "init", "-q"], cwd=harness.root, check=True)
    harness.put("deep/notes.txt", "notes")
    assert shown("deep/notes.txt") == ["notes"] * 3
    harness.put("deep/.env", "secret")
    assert shown("deep/.env") == [""] * 3
    harness.put("deep/draft", "saved by rename").rename(harness.root / "deep/.env")
    assert shown("deep/.env") == [""] * 3
    (harness.root / "deep/.env").unlink()
    harness.put("deep/.env", "with the same inode, perhaps")
    assert shown("deep/.env") == [""] * 3
    subprocess.run(["git", "config", "user.name", "A"], cwd=harness.root, check=True)
    assert (
        harness.unasked("git config user.name; echo x | tee -a .git/config >/dev/null").stdout
        == "A\n"
    )
    assert "x" not in harness.read(".git/config").split()
    harness.rule("deny", "reads", f"{harness.root}/deep/*.txt")
    assert shown("deep/notes.txt") == [""] * 3


def test_one_that_died_while_it_waited_is_replaced(harness):
    first = sandbox(harness)
    harness.driver.gate.services.sandboxes.close()
    assert not first.exists()
    assert harness.unasked("echo alive").stdout == "alive\n"


def test_few_wait_and_not_for_long_and_none_outlasts_the_gate(driver, monkeypatch):
    monkeypatch.setattr(sandbox_pool, "MAX_SPARES", 2)
    desks = [WorkspaceHarness(driver, name, "overlay") for name in "abc"]
    oldest, *others = map(sandbox, desks)
    eventually(lambda: not oldest.exists())
    assert all(map(Path.exists, others))
    driver.restart()
    assert not any(map(Path.exists, others))
    assert not list(driver.site.store.glob("layers/*"))
    monkeypatch.setattr(sandbox_pool, "IDLE_SECONDS", 0.1)
    idle = sandbox(desks[0])
    eventually(lambda: not idle.exists())


def test_bounds_are_not_shared_between_tools_of_different_risk(driver):
    harness, rule = (
        WorkspaceHarness(driver, "w", "overlay"),
        '{decision = "deny", risk = ["L2"], reads = "%s"}',
    )
    private = harness.put("private.txt", "secret")
    harness.configure(f'tool.shell.risk = "L2"\nrule = [{rule % private}]', "unrestricted")
    look = "echo ran; cat $(echo private.txt)"
    assert harness.unasked(look).stdout == "ran\n"
    harness.put("so that the bounds are worked out again", "")
    for _ in range(3):
        time.sleep(0.1)  # Bounds are kept only once the folders' stamps have settled.
        assert harness.unasked("1", "python").text == "1"
    assert harness.unasked(look).stdout == "ran\n"


def test_a_file_that_was_away_while_it_was_made_is_hidden_in_it(harness, monkeypatch):
    secret, aside, stand_by = (
        harness.put(".env", "secret"),
        harness.root / "aside",
        SandboxBackend.stand_by,
    )

    def meanwhile(*arguments):
        secret.rename(aside)
        try:
            return stand_by(*arguments)
        finally:
            aside.rename(secret)

    with monkeypatch.context() as patch:
        patch.setattr(SandboxBackend, "stand_by", meanwhile)
        first = sandbox(harness)
    assert harness.unasked('cat .env; echo -n "$TMPDIR"').stdout == str(first)


def test_a_new_worktree_of_the_same_repository_is_read_only(driver):
    harness, main = WorkspaceHarness(driver, "w", "overlay"), driver.site.folder / "main"

    def git(*words):
        subprocess.run(["git", "-C", main, *words], check=True, capture_output=True)

    main.mkdir()
    git("init")
    git("-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-mA")
    git("branch", "other")
    git("worktree", "add", "--detach", harness.root)
    eventually(lambda: stamp(harness.root.stat()) and stamp((main / ".git").stat()))
    for _ in range(4):
        harness.unasked(":")
    git("worktree", "add", driver.site.folder / "other", "other")
    look = f"cd {main}/.git; for p in objects worktrees/other/HEAD; do [ -w $p ] && echo $p; done"
    assert harness.unasked(look).stdout == "objects\n"


def test_one_whose_own_folders_were_cleared_away_is_replaced(harness):
    own = sandbox(harness).parent
    # As the system's cleaner of /tmp would. It holds the masks of hidden paths, which have mode 0.
    eventually(lambda: remove_tree(str(own)) or not own.exists())
    assert harness.unasked("echo alive").stdout == "alive\n"
    layers = harness.site.store / "layers"
    eventually(lambda: shutil.rmtree(layers, ignore_errors=True) or not layers.exists())
    assert harness.unasked("echo alive").stdout == "alive\n"


def test_a_folder_that_is_always_writable_is_the_real_one_once_it_exists(driver):
    harness = WorkspaceHarness(driver, "w", "overlay")
    harness.configure(f'sandbox.write = ["{harness.root}/out"]')
    harness.unasked(":")
    real = harness.put("out/a", "").stat()
    assert harness.unasked("stat -c %d out").stdout == f"{real.st_dev}\n"
