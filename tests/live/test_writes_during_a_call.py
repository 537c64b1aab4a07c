"""The user writes a file that a running program writes directly. No undo takes that back."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.site import eventually
from tests.support.user import bash

ACTS = {
    "append": "with open('out/log', 'a') as f: f.write('user\\n')",
    "rewrite": "with open('out/log', 'r+') as f: f.write('OLD')",
    "save": "open('out/new', 'w').write('user\\n'); os.replace('out/new', 'out/log')",
    "truncate": "os.truncate('out/log', 2)",
    "delete": "os.remove('out/log')",
}
WAIT = "echo waiting > out/waiting; until [ -e out/go ]; do sleep 0.02; done"
COMMITTING = "import sqlite3; db = sqlite3.connect('out/app.db', isolation_level=None)"


def during(harness, act, before, after="", tool="shell"):
    """Run `before`, let the user act, and run `after`, in one call that writes out/ directly."""
    wait = WAIT if tool == "shell" else f"import os; os.system({WAIT!r})"
    more = {} if harness.pauses else {"write": ["out/"]}
    harness.configure(mode="unrestricted")
    pending = harness.start("\n".join((before, wait, after)), tool, **more)
    eventually(lambda: harness.read("out/waiting") or pending.job.done.is_set())
    act()
    harness.put("out/go", "")
    result = pending.result()
    assert result.ok, result.text
    return result


def assert_refused(harness, result, name="out/log"):
    left = (path := harness.root / name).exists() and path.read_bytes()
    undone = harness.undo(result)
    assert undone.error_code == "conflict", undone.text
    assert f"{name} may also have been written by" in undone.text
    assert (path.exists() and path.read_bytes()) == left


@pytest.fixture(autouse=True)
def _log(harness):
    harness.put("out/log", "old\n")


@pytest.mark.parametrize("after", ["", "echo again >> out/log"], ids=["last", "between"])
@pytest.mark.parametrize("act", ACTS)
def test_a_write_after_the_programs_own(harness, user, act, after):
    result = during(harness, lambda: user.do(ACTS[act]), "echo agent >> out/log", after)
    assert_refused(harness, result)


@pytest.mark.parametrize(
    ("tool", "before", "after"),
    [
        ("shell", "exec 3>> out/log; echo agent >&3", ""),
        ("shell", "exec 3>> out/log; echo agent >&3", "echo again >&3"),
        ("python", "f = open('out/log', 'a'); print('agent', file=f, flush=True)", "f.close()"),
        ("python", "f = open('out/log', 'w'); print('agent', file=f, flush=True)", ""),
    ],
)
def test_a_write_while_the_program_has_the_file_open(harness, user, tool, before, after):
    result = during(harness, lambda: user.do(ACTS["append"]), before, after, tool)
    assert_refused(harness, result)


@pytest.mark.parametrize(
    ("tool", "before", "after"),
    [
        ("shell", "exec 3>> out/log; echo agent >&3", ""),
        ("python", "f = open('out/log', 'r+b', 0); f.write(b'agent')", "f.write(b'x'); f.close()"),
    ],
)
def test_a_truncate_by_path_while_the_program_has_it_open(harness, user, tool, before, after):
    result = during(harness, lambda: user.do(ACTS["truncate"]), before, after, tool)
    assert_refused(harness, result)


@pytest.mark.parametrize(
    ("before", "act", "after", "name"),
    [
        ("echo agent >> out/log", "append", "touch out/log", "out/log"),
        ("echo agent >> out/log", "append", "sed -i s/agent/AGENT/ out/log", "out/log"),
        ("echo agent >> out/log", "append", "rm out/log", "out/log"),
        ("echo agent >> out/log", "append", "mv out/log out/b", "out/b"),
        ("rm out/log", "append", "", "out/log"),
        ("mv out/log out/a; mv out/a out/log", "save", "", "out/log"),
    ],
)
def test_whatever_else_the_program_does_to_the_file(harness, user, before, act, after, name):
    assert_refused(harness, during(harness, lambda: user.do(ACTS[act]), before, after), name)


def test_a_new_file_that_the_user_adds_to_is_not_deleted(harness):
    act = lambda: bash(harness.root, "echo user >> out/a")  # noqa: E731
    result = during(harness, act, "echo agent > out/a", "mv out/a out/b")
    assert_refused(harness, result, "out/b")


def test_a_write_is_noticed_among_more_files_than_stay_watched(harness, user):
    before = "exec 3>> out/log; echo agent >&3"
    after = "for n in {1..1200}; do : > out/$n; done; sleep 0.3"
    assert_refused(harness, during(harness, lambda: user.do(ACTS["append"]), before, after))


@pytest.mark.parametrize("after", ["", "mv out/made out/moved"])
def test_the_users_file_in_the_programs_folder_stays(harness, after):
    act = lambda: harness.put("out/made/mine", "user")  # noqa: E731
    result = during(harness, act, "mkdir out/made; echo agent > out/made/a", after)
    undone = harness.undo(result)
    left = [path.read_text() for path in harness.root.glob("out/m*/*")]
    assert left == ["user"] or (undone.error_code == "conflict" and "user" in left), undone.text
    assert undone.ok or after


def test_the_users_file_under_a_name_that_the_program_gave_up_stays(harness):
    act = lambda: harness.put("out/a", "user")  # noqa: E731
    result = during(harness, act, "echo agent | tee out/a >> out/log; rm out/a")
    assert harness.undo(result).ok
    assert (harness.read("out/log"), harness.read("out/a")) == ("old\n", "user")


def test_a_file_that_was_saved_over_one_whose_mode_was_set_stays(harness, user):
    assert harness.undo(during(harness, lambda: user.do(ACTS["save"]), "chmod 600 out/log")).ok
    assert harness.read("out/log") == "user\n"


def test_a_line_in_a_file_that_was_only_renamed_goes_back_with_it(harness):
    act = lambda: bash(harness.root, "echo user >> out/b")  # noqa: E731
    assert harness.undo(during(harness, act, "mv out/log out/b")).ok
    assert harness.read("out/log") == "old\nuser\n"


def rows(harness):
    with closing(sqlite3.connect(harness.root / "out/app.db")) as database:
        return [x for (x,) in database.execute("SELECT x FROM t")]


def _database(user, mode):
    user.do(f"{COMMITTING}\ndb.executescript('PRAGMA journal_mode = {mode}; CREATE TABLE t(x)')")
    user.do("db.close()")
    return (
        f"{COMMITTING}\ndb.execute('PRAGMA journal_mode = {mode}')\n"
        "db.executescript('INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (9); ROLLBACK')"
    )


@pytest.mark.parametrize("mode", ["delete", "truncate", "wal"])
def test_a_commit_by_the_user(harness, user, mode):
    commit = f"{COMMITTING}; db.execute('INSERT INTO t VALUES (2)'); db.close()"
    result = during(harness, lambda: user.do(commit), _database(user, mode), "db.close()", "python")
    assert (harness.undo(result).error_code, rows(harness)) == ("conflict", [1, 2])


def test_a_commit_that_is_still_in_the_log_of_a_user_who_was_killed(harness, user):
    def commit():
        user.do(f"{COMMITTING}; db.execute('INSERT INTO t VALUES (2)')")
        user.crash()

    result = during(harness, commit, f"{_database(user, 'wal')}; db.close()", tool="python")
    assert (harness.undo(result).error_code, rows(harness)) == ("conflict", [1, 2])


def test_a_query_by_the_user_is_no_commit(harness, user):
    query = f"{COMMITTING}; db.execute('SELECT * FROM t').fetchall(); db.close()"
    after = "db.execute('INSERT INTO t VALUES (3)'); db.close()"
    result = during(harness, lambda: user.do(query), _database(user, "delete"), after, "python")
    assert (harness.undo(result).status, rows(harness)) == ("ok", [])


def test_an_index_that_the_user_only_refreshed_is_no_write(harness):
    bash(harness.root / "out", "git init -q; git add log; git commit -qm a; echo b > b")
    act = lambda: bash(harness.root / "out", "touch -d 2020-01-01 log; git status")  # noqa: E731
    undone = harness.undo(during(harness, act, "git -C out add b"))
    assert (undone.status, bash(harness.root / "out", "git ls-files")) == ("ok", "log\n")


@pytest.mark.parametrize("harness", ["pause", "pause-bubblewrap"], indirect=True)
def test_a_denied_call_is_not_taken_back_over_the_users_line(harness, user):
    harness.rule("deny", "writes", "secret", mode="unrestricted")
    pending = harness.start(f"echo agent >> out/log; {WAIT}; echo 1 > $(echo secret)")
    eventually(lambda: harness.read("out/waiting") or pending.job.done.is_set())
    user.do(ACTS["append"])
    harness.put("out/go", "")
    result = pending.result()
    assert (result.status, harness.read("out/log")) == ("denied", "old\nagent\nuser\n")
    assert "out/log" in [change.path for change in result.changes]


ALONE = """
cd out
for n in {1..40}; do echo $n >> log; cat log > /dev/null; done
seq 40 | xargs -P 8 -I{} sh -c 'echo {} >> log'
exec 3>> log 4>> log 5>&3; echo a >&3; echo b >&4; (echo c >&5) & wait
mkdir d; mv log d/; echo d >&4; exec 3>&- 4>&- 5>&-
ln d/log link; echo e >> link; ln -s link soft; touch -h -d 2020-01-01 soft link; mkfifo pipe
cp -p link copy; truncate -s 3 copy; sed -i s/o/O/ copy; flock copy sh -c 'echo f >> copy'
(umask 577; echo g > unreadable); chmod 600 unreadable; mv d e
python -c "
import fcntl, mmap, os
os.truncate('copy', 2); os.mknod('node')
with open('copy', 'r+b') as f:
    fcntl.lockf(f, fcntl.LOCK_EX); m = mmap.mmap(f.fileno(), 0)
m[:1] = b'x'
with open('cut', 'wb', 0) as f:
    f.write(b'abcdef'); f.truncate(4); os.truncate('cut', 3); f.truncate(2)
    open('cut', 'w').close()
files = [open(f'f{n}', 'w') for n in range(100)]
os._exit(0)"
"""


def test_a_program_that_nobody_disturbed_is_undone(harness):
    result = during(harness, lambda: harness.read("out/log"), f"(set -e\n{ALONE}) || exit")
    undone = harness.undo(result)
    assert undone.ok, undone.text
    assert {path.name for path in (harness.root / "out").iterdir()} <= {"go", "log", "pipe"}
    assert harness.read("out/log") == "old\n"
