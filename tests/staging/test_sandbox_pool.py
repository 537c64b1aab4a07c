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
def desk(request, shared_driver):
    return WorkspaceHarness(
        shared_driver, f"w{len(os.listdir(shared_driver.site.workspace))}", request.param
    )


def sandbox(desk):
    """Each has a temporary folder of its own."""
    return Path(desk.unasked('echo -n "$TMPDIR"').stdout)


def test_commands_that_leave_no_trace_share_a_sandbox(desk):
    desk.put("a.csv", "id\n1\n")
    first, fresh = sandbox(desk), desk.unasked(LOOK).stdout
    for command in (
        "ls -l . 2>/dev/null; wc -l < a.csv; whoami; exit 3",
        "cd /; umask 77; export KEPT=1; ulimit -n 50; sleep 0.01 & wait",
        "kill -STOP 1; kill -KILL 1; kill -KILL $$",
        'python -Sc "import os; os.set_blocking(1, False); os.set_blocking(2, False)"',
        'python -Sc "import fcntl; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 4096)"',
    ):
        desk.unasked(command)
        assert (sandbox(desk), desk.unasked(LOOK).stdout) == (first, fresh), command
    assert desk.unasked('echo "$PWD ${KEPT-}"').stdout == f"{desk.root} \n"


def test_any_trace_costs_the_sandbox(desk):
    fresh = desk.unasked(LOOK).stdout
    for trace, command in TRACES.items():
        before = sandbox(desk)
        desk.unasked(command)
        assert not before.exists(), trace
        assert desk.unasked(LOOK).stdout == fresh, trace
    assert not running("sleep\x0031415")


def test_exit_codes_and_output_are_each_commands_own(desk):
    ended = [
        desk.unasked(c) for c in ("echo a; echo b >&2; exit 7", "kill -TERM $$", "kill 0", ":")
    ]
    assert [(r.exit_code, r.stdout, r.stderr) for r in ended] == [
        *((7, "a\n", "b\n"), (143, "", ""), (143, "", ""), (0, "", ""))
    ]
    assert desk.unasked("yes", timeout=0.2).timeout
    assert desk.unasked("echo next").stdout == "next\n"


@pytest.mark.parametrize("before", ["cat data/a.txt new.txt; ls . data", "touch /tmp/x"])
def test_it_sees_the_files_as_they_are_at_the_call(desk, before):
    look = "cat data/a.txt new.txt; ls data"
    desk.put("data/a.txt", "old\n")
    desk.unasked(before)
    desk.put("new.txt", "new\n")
    desk.put("data/b.txt", "replaced\n").rename(desk.root / "data/a.txt")
    assert desk.unasked(look).stdout == "replaced\nnew\na.txt\n"
    shutil.rmtree(desk.root)
    desk.put("data/c.txt", "")
    assert desk.unasked(look).stdout == "c.txt\n"


def test_what_is_guarded_since_it_was_made_is_guarded_in_it(desk):
    def shown(name):
        return [desk.unasked(f"cat {name}").stdout for _ in range(3)]

    subprocess.run(["git", "init", "-q"], cwd=desk.root, check=True)
    desk.put("deep/notes.txt", "notes")
    assert shown("deep/notes.txt") == ["notes"] * 3
    desk.put("deep/.env", "secret")
    assert shown("deep/.env") == [""] * 3
    desk.put("deep/draft", "saved by rename").rename(desk.root / "deep/.env")
    assert shown("deep/.env") == [""] * 3
    (desk.root / "deep/.env").unlink()
    desk.put("deep/.env", "with the same inode, perhaps")
    assert shown("deep/.env") == [""] * 3
    subprocess.run(["git", "config", "user.name", "A"], cwd=desk.root, check=True)
    assert (
        desk.unasked("git config user.name; echo x | tee -a .git/config >/dev/null").stdout == "A\n"
    )
    assert "x" not in desk.read(".git/config").split()
    desk.rule("deny", "reads", f"{desk.root}/deep/*.txt")
    assert shown("deep/notes.txt") == [""] * 3


def test_one_that_died_while_it_waited_is_replaced(desk):
    first = sandbox(desk)
    desk.driver.gate.services.sandboxes.close()
    assert not first.exists()
    assert desk.unasked("echo alive").stdout == "alive\n"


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
    desk, rule = (
        WorkspaceHarness(driver, "w", "overlay"),
        '{decision = "deny", risk = ["L2"], reads = "%s"}',
    )
    private = desk.put("private.txt", "secret")
    desk.configure(f'tool.shell.risk = "L2"\nrule = [{rule % private}]', "unrestricted")
    look = "echo ran; cat $(echo private.txt)"
    assert desk.unasked(look).stdout == "ran\n"
    desk.put("so that the bounds are worked out again", "")
    for _ in range(3):
        time.sleep(0.1)  # Bounds are kept only once the folders' stamps have settled.
        assert desk.unasked("1", "python").text == "1"
    assert desk.unasked(look).stdout == "ran\n"


def test_a_file_that_was_away_while_it_was_made_is_hidden_in_it(desk, monkeypatch):
    secret, aside, stand_by = (
        desk.put(".env", "secret"),
        desk.root / "aside",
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
        first = sandbox(desk)
    assert desk.unasked('cat .env; echo -n "$TMPDIR"').stdout == str(first)


def test_a_new_worktree_of_the_same_repository_is_read_only(driver):
    desk, main = WorkspaceHarness(driver, "w", "overlay"), driver.site.folder / "main"

    def git(*words):
        subprocess.run(["git", "-C", main, *words], check=True, capture_output=True)

    main.mkdir()
    git("init")
    git("-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-mA")
    git("branch", "other")
    git("worktree", "add", "--detach", desk.root)
    eventually(lambda: stamp(desk.root.stat()) and stamp((main / ".git").stat()))
    for _ in range(4):
        desk.unasked(":")
    git("worktree", "add", driver.site.folder / "other", "other")
    look = f"cd {main}/.git; for p in objects worktrees/other/HEAD; do [ -w $p ] && echo $p; done"
    assert desk.unasked(look).stdout == "objects\n"


def test_one_whose_own_folders_were_cleared_away_is_replaced(desk):
    own = sandbox(desk).parent
    # As the system's cleaner of /tmp would. It holds the masks of hidden paths, which have mode 0.
    eventually(lambda: remove_tree(str(own)) or not own.exists())
    assert desk.unasked("echo alive").stdout == "alive\n"
    layers = desk.site.store / "layers"
    eventually(lambda: shutil.rmtree(layers, ignore_errors=True) or not layers.exists())
    assert desk.unasked("echo alive").stdout == "alive\n"


def test_a_folder_that_is_always_writable_is_the_real_one_once_it_exists(driver):
    desk = WorkspaceHarness(driver, "w", "overlay")
    desk.configure(f'sandbox.write = ["{desk.root}/out"]')
    desk.unasked(":")
    real = desk.put("out/a", "").stat()
    assert desk.unasked("stat -c %d out").stdout == f"{real.st_dev}\n"
