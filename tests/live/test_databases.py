"""A database is one unit with its logs, and reading a live one is consistent and no change."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from nbgate.changes.files import databases
from nbgate.core.events import Output
from nbgate.sandbox.launcher.staging import databases as copying
from tests.support.site import eventually
from tests.support.trees import tree
from tests.support.user import bash

KINDS = ["wal", "delete", "duck"]
NAME = "app.data"
"""No usual suffix, since a database is known by its content."""


def connecting(kind, name=NAME, read_only=False):
    if kind == "duck":
        return f"import duckdb; c = duckdb.connect({name!r}, read_only={read_only})"
    address = f"file:{name}?mode={'ro' if read_only else 'rwc'}"
    options = "uri=True, isolation_level=None, timeout=60"
    return f"import sqlite3; c = sqlite3.connect({address!r}, {options})"


def create(user, kind, rows=1, name=NAME):
    user.do(connecting(kind, name))
    if kind != "duck":
        user.do(f"c.execute('PRAGMA journal_mode = {kind}')")
    user.do("c.execute('CREATE TABLE t(x INTEGER)')")
    for row in range(rows):
        user.do(inserting(row))
    user.do("c.close()")


def inserting(row):
    return f"c.execute('INSERT INTO t VALUES ({row})');"


def rows(harness, kind, name=NAME):
    path = str(harness.root / name)
    with closing(duckdb.connect(path) if kind == "duck" else sqlite3.connect(path)) as database:
        if kind != "duck":
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [x for (x,) in database.execute("SELECT x FROM t ORDER BY x").fetchall()]


def in_shell(harness, code, after=""):
    return harness.unasked(f"python - {after} <<'END'\n{code}\nEND")


COUNT = "print(c.execute('SELECT count(*) FROM t').fetchone()[0])"


def test_the_keeper_and_the_gate_know_the_same_logs():
    assert (*copying.SQLITE_LOGS, *copying.DUCKDB_LOGS) == databases.LOGS


@pytest.mark.parametrize("kind", ["wal", "duck"])
def test_an_undo_does_not_put_an_old_main_file_under_the_users_log(harness, user, kind):
    create(user, kind, 3)
    result = in_shell(
        harness, f"{connecting(kind)}; c.execute('DELETE FROM t'); c.execute('VACUUM'); c.close()"
    )
    assert result.ok, result.text
    user.do(f"{connecting(kind)}; {inserting(7)}")
    user.crash()
    assert (harness.undo(result).error_code, rows(harness, kind)) == ("conflict", [7])


@pytest.mark.parametrize("kind", ["wal", "duck"])
def test_nor_does_an_approval(staged, user, kind):
    create(user, kind, 3)
    staged.configure(mode="ask")
    code = f"{connecting(kind)}; c.execute('DELETE FROM t'); c.execute('VACUUM'); c.close()"
    pending = staged.start(code, "python")
    pending.asked()
    user.do(f"{connecting(kind)}; {inserting(7)}")
    user.crash()
    result = pending.answer(True).result()
    assert (result.error_code, rows(staged, kind)) == ("conflict", [0, 1, 2, 7])


@pytest.mark.parametrize("kind", ["wal", "duck"])
def test_a_change_in_the_log_alone_does_not_land_on_another_main_file(staged, user, kind):
    create(user, kind)
    staged.configure(mode="ask")
    result = in_shell(staged, f"{connecting(kind)}; {inserting(5)} import os; os._exit(0)")
    user.do(f"{connecting(kind)}; {inserting(7)} c.close()")
    assert staged.own("apply", call_id=result.call_id).error_code == "conflict"
    assert rows(staged, kind) == [0, 7]


@pytest.mark.parametrize("kind", ["wal", "duck"])
def test_a_change_to_a_database_with_a_leftover_log_keeps_its_commits(harness, user, kind):
    create(user, kind)
    user.do(f"{connecting(kind)}; {inserting(7)}")
    user.crash()
    result = in_shell(harness, f"{connecting(kind)}; {inserting(8)} c.close()")
    assert result.ok, result.text
    copy = harness.site.folder / f"copy-{harness.name}"
    bash(harness.root, f"cp -r . {copy}")
    assert rows(harness, kind, copy / NAME) == [0, 7, 8]
    undone = harness.undo(result)
    assert (undone.status, rows(harness, kind)) == ("ok", [0, 7]), undone.text


@pytest.mark.parametrize("kind", ["wal", "duck"])
@pytest.mark.parametrize("command", [f"mv other {NAME}", f"cp other {NAME}", f"mv {NAME} moved"])
def test_a_main_file_is_not_parted_from_its_leftover_log(harness, user, kind, command):
    create(user, kind, 2, "other"), create(user, kind)
    user.do(f"{connecting(kind)}; {inserting(7)}")
    user.crash()
    result = harness.unasked(command)
    assert (result.error_code, rows(harness, kind)) == ("conflict", [0, 7]), result.text


@pytest.mark.parametrize("kind", KINDS)
def test_a_rebuilt_database_does_not_replace_one_that_the_user_commits_to(harness, user, kind):
    create(user, kind, 2, "rebuilt"), create(user, kind)
    harness.configure(mode="ask")
    pending = harness.start(f"mv rebuilt {NAME}")
    pending.asked()
    user.do(f"{connecting(kind)}; {inserting(7)} c.close()")
    assert pending.answer(True).result().error_code == "conflict"
    assert (rows(harness, kind), rows(harness, kind, "rebuilt")) == ([0, 7], [0, 1])


def test_nor_if_the_commit_comes_while_the_program_runs(harness, user):
    create(user, "delete", 2, "rebuilt"), create(user, "delete")
    user.do(
        f"""
stop, count = threading.Event(), [0]
def write():
    while not stop.wait(0.02):
        {connecting("delete")}; {inserting(7)} c.close(); count[0] += 1
thread = threading.Thread(target=write); thread.start()
"""
    )
    result = harness.unasked(f"sleep 0.5; mv rebuilt {NAME}; sleep 0.5")
    count = user.do("stop.set(); thread.join(); reply = count[0]")
    assert (result.error_code, rows(harness, "delete")) == ("conflict", [0] + [7] * count)
    assert rows(harness, "delete", "rebuilt") == [0, 1]


MOVING = """
import random
c.execute('CREATE TABLE accounts(id INTEGER PRIMARY KEY, amount INTEGER, filler TEXT)')
c.execute('WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 29999) '
          "INSERT INTO accounts SELECT i, 0, printf('%1000d', i) FROM n")
c.close()
stop, failures = threading.Event(), []
def move():
    {connecting}
    c.execute('PRAGMA wal_autocheckpoint = 20')
    while not stop.wait(0.005):
        c.execute('BEGIN IMMEDIATE')
        for change in (5, -5):
            values = change, random.randrange(30000)
            c.execute('UPDATE accounts SET amount = amount + ? WHERE id = ?', values)
        c.execute('COMMIT')
    failures.append(None)
thread = threading.Thread(target=move); thread.start()
"""


@pytest.mark.parametrize("kind", ["wal", "delete"])
def test_a_database_that_is_being_written_is_read_in_one_state(harness, user, kind):
    harness.configure(f'[source.app]\nurl = "sqlite:///{NAME}"', mode="ask")
    create(user, kind)
    user.do(f"{connecting(kind)}\n" + MOVING.format(connecting=connecting(kind)))
    query = "SELECT sum(amount), count(*) FROM accounts"
    for read_only in (False, True) * 2:
        code = f"{connecting(kind, read_only=read_only)}; print(*c.execute({query!r})); c.close()"
        for result in (in_shell(harness, code), harness.unasked(code, "python")):
            assert (result.status, result.stdout) == ("ok", "(0, 30000)\n"), result.text
        assert harness.unasked(query, "sql", source="app").value["rows"] == [[0, 30000]]
    assert user.do("stop.set(); thread.join(); reply = failures") == [None]


@pytest.mark.parametrize("is_alive", [True, False], ids=["open", "killed"])
@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("kind", ["wal", "duck"])
def test_reading_commits_that_are_still_in_the_log_changes_nothing(
    harness, user, kind, read_only, is_alive
):
    create(user, kind)
    user.do(f"{connecting(kind)}; {inserting(1)} {inserting(2)}")
    if not is_alive:
        user.crash()
    before = tree(harness.root) | {f"{NAME}-shm": None}
    result = in_shell(
        harness, f"{connecting(kind, read_only=read_only)}; {COUNT}; c.close()", "> n.txt"
    )
    if kind == "duck" and harness.pauses and is_alive:
        assert "Conflicting lock" in result.text  # As in a direct run.
        return
    assert (result.status, harness.read("n.txt")) == ("ok", "3\n"), result.text
    if kind == "duck" and harness.pauses and not read_only:
        # With the real files, DuckDB folds a leftover log in, as in a direct run.
        assert (harness.undo(result).status, rows(harness, kind)) == ("ok", [0, 1, 2])
        return
    assert [change.path for change in result.changes] == ["n.txt"]
    assert tree(harness.root) | {f"{NAME}-shm": None, "n.txt": None} == before | {"n.txt": None}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET x = 2 WHERE x = 1",
        "CREATE VIEW v AS SELECT 1",
        "CREATE MACRO m() AS 1",
        "CREATE INDEX i ON t(x)",
        "COMMENT ON COLUMN t.x IS ''new''".replace("''", "$$"),
        "SELECT nextval($$s$$)",
    ],
)
def test_any_change_to_a_duckdb_file_is_told_from_the_folding_of_its_log(staged, user, statement):
    create(user, "duck")
    user.do(f"{connecting('duck')}; {inserting(1)} c.execute('CREATE SEQUENCE s')")
    user.crash()
    result = in_shell(
        staged, f"{connecting('duck')}; c.execute({statement!r}).fetchall(); c.close()"
    )
    assert (result.status, result.changes[0].path) == ("ok", NAME), result.text


@pytest.mark.parametrize(
    ("query", "source"),
    [("SELECT count(*) FROM t", "app"), ("SELECT count(*) FROM read_duckdb('app.duckdb')", None)],
)
def test_sql_reads_a_duckdb_file_that_the_user_has_open(harness, user, query, source):
    harness.configure('[source.app]\nurl = "duckdb:///app.duckdb"')
    create(user, "duck", name="app.duckdb")
    user.do(f"{connecting('duck', 'app.duckdb')}; {inserting(1)}")
    result = harness.unasked(query, "sql", **({"source": source} if source else {}))
    assert (result.status, result.value and result.value["rows"]) == ("ok", [[2]]), result.text
    user.do(f"{inserting(2)} c.close()")
    assert rows(harness, "duck", "app.duckdb") == [0, 1, 2]


def test_a_database_that_cannot_be_copied_and_changes_meanwhile_fails_the_call(staged, user):
    create(user, "delete")
    user.do(f"{connecting('delete')}; c.execute('CREATE TABLE big AS SELECT zeroblob(300000000)')")
    code = f"{connecting('delete', read_only=True)}; {COUNT}"
    assert in_shell(staged, code).text == "1\nExit code 0."
    pending = staged.start(f"{code}; import time; time.sleep(1)", "python")
    eventually(lambda: pending.of_kind(Output))  # With a journal beside it, it would be copied.
    while not pending.has_ended:
        user.do(f"{inserting(1)} time.sleep(0.05)")
    assert f"{NAME} was changed by another process while this call read it" in pending.result().text


def counted(harness):
    """What a kept connection says, reconnecting once if it is told to."""
    result = harness.unasked(COUNT, "python")
    assert result.ok or "Reconnect" in result.text, result.text
    return int(result.stdout) if result.ok else None


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_connection_sees_the_users_commits_or_says_to_reconnect(
    harness, user, kind, read_only
):
    create(user, kind)
    assert (
        harness.unasked(f"x = 5; {connecting(kind, read_only=read_only)}; {COUNT}", "python").text
        == "1"
    )
    assert (counted(harness), counted(harness)) == (1, 1)
    if kind == "duck" and harness.pauses:
        return  # Its lock keeps the user out, as that of any other process would.
    user.do(f"{connecting(kind)}; {inserting(1)}")
    assert counted(harness) in (2, None)
    again = harness.unasked(f"{connecting(kind, read_only=read_only)}; {COUNT}; x", "python")
    assert (again.status, again.stdout, again.changes) == ("ok", "2\n5\n", []), again.text
    user.do(f"{inserting(2)} c.close()")
    assert rows(harness, kind) == [0, 1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_connection_forgets_a_rejected_change(harness, user, kind):
    create(user, kind, 3)
    harness.configure(mode="ask")
    assert harness.unasked(f"{connecting(kind)}; {COUNT}", "python").ok
    assert (
        harness.start("c.execute('DELETE FROM t');", "python").reject().result().status == "denied"
    )
    assert counted(harness) in (3, None)
    harness.configure(mode="auto")
    result = harness.unasked(inserting(9), "python")
    harness.driver.gate.detach(harness.name)
    assert rows(harness, kind) == [0, 1, 2] + [9] * result.ok


@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_connection_does_not_write_an_old_state_over_a_new_one(staged, user, kind):
    create(user, kind)
    assert staged.unasked(f"{connecting(kind)}; {COUNT}", "python").ok
    user.do(f"{connecting(kind)}; {inserting(1)} c.close()")
    stale = staged.unasked(inserting(2), "python")
    assert (stale.status, "Reconnect" in stale.text) == ("error", True)
    assert staged.unasked(f"{connecting(kind)}; {inserting(2)}", "python").ok
    assert rows(staged, kind) == [0, 1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_an_insert_through_a_kept_connection_lands_once_and_can_be_undone(harness, user, kind):
    create(user, kind)
    assert harness.unasked(f"{connecting(kind)}; {COUNT}", "python").ok
    result = harness.unasked(inserting(1), "python")
    assert [(change.path, change.kind) for change in result.changes] == [(NAME, "modified")], (
        result.text
    )
    assert harness.unasked("c.close()", "python").text == "(no output)"
    assert rows(harness, kind) == [0, 1]
    assert (harness.undo(result).status, rows(harness, kind)) == ("ok", [0])


def test_two_connections_that_do_not_see_each_other_are_a_conflict(staged, user):
    create(user, "delete")
    assert staged.unasked(f"{connecting('delete')}; {COUNT}; old = c", "python").ok
    code = f"{connecting('delete')}; {inserting(1)} c = old; {inserting(2)}"
    assert (staged.unasked(code, "python").error_code, rows(staged, "delete")) == ("conflict", [0])


def test_a_transaction_that_is_left_open_is_rolled_back_and_the_model_is_told(harness, user):
    create(user, "delete")
    result = harness.unasked(
        f"{connecting('delete')}; c.execute('BEGIN'); {inserting(1)}", "python"
    )
    assert f"What was not committed to {NAME} was rolled back" in result.text
    assert (sorted(tree(harness.root)), rows(harness, "delete")) == ([NAME], [0])


def test_a_connection_that_cannot_be_closed_restarts_python(staged, user):
    create(user, "delete")
    assert staged.unasked(f"import os; fd = os.open({NAME!r}, os.O_RDWR)", "python").ok
    user.do(f"{connecting('delete')}; {inserting(1)} c.close()")
    result = staged.unasked("os.pwrite(fd, b'x', 0)", "python")
    assert "Python restarted, because it could not close its outdated connection" in result.text
    assert (result.ok, rows(staged, "delete")) == (False, [0, 1])


def test_a_kept_connection_that_misses_a_change_of_the_same_call_is_named(staged, user):
    create(user, "delete")
    assert staged.unasked(f"{connecting('delete')}; {COUNT}; old = c", "python").ok
    result = staged.unasked(f"{connecting('delete')}; {inserting(1)} c = old; {COUNT}", "python")
    assert (result.status, "did NOT see this call's change" in result.text) == ("ok", True), (
        result.text
    )
    assert (counted(staged), rows(staged, "delete")) == (None, [0, 1])


def test_an_undo_of_sql_on_a_database_that_was_shared_takes_back_only_that(harness, user):
    harness.configure(f'[source.app]\nurl = "sqlite:///{NAME}"', mode="unrestricted")
    create(user, "delete", 2)
    user.do(connecting("delete"))
    result = harness.unasked("DELETE FROM t WHERE x = 0", "sql", source="app")
    assert f"process {user.pid}" in harness.undo(result).text
    user.do("c.close()")
    assert (harness.undo(result).status, rows(harness, "delete")) == ("ok", [0, 1])


def test_the_agents_own_idle_connection_neither_blocks_an_undo_nor_outlives_it(harness, user):
    create(user, "delete", 3)
    result = harness.unasked(f"{connecting('delete')}; c.execute('DELETE FROM t');", "python")
    undone = harness.undo(result)
    assert (undone.status, rows(harness, "delete")) == ("ok", [0, 1, 2]), undone.text
    assert counted(harness) is None


def test_an_engine_that_python_keeps_reconnects_by_itself(harness, user):
    create(user, "wal")
    assert harness.unasked(
        f"import sqlalchemy as s; e = s.create_engine('sqlite:///{NAME}')", "python"
    ).ok
    for row in (1, 2, 3):
        code = f"with e.begin() as c: c.exec_driver_sql('INSERT INTO t VALUES ({row})')"
        result = harness.unasked(code, "python")
        assert (result.status, result.text.count("Reconnect")) == ("ok", 0), result.text
    assert rows(harness, "wal") == [0, 1, 2, 3]
