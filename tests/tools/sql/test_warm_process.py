"""The process that `sql` keeps for a caller's reads gives what a new one would."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from nbgate.tools.sql import engine_process
from nbgate.tools.sql.engines import sqlite
from nbgate.tools.sql.job import SqlJob
from tests.drafts.draft_harness import DraftHarness
from tests.privacy.canaries import CUSTOMERS_CSV, leaks, private_table, told
from tests.support.site import eventually

ENDLESS = "SELECT sum(i) FROM range(10_000_000_000_000) t(i)"


class Desk(DraftHarness):
    def sql(self, query, **more):
        return (
            self.call("sql", query=query, **more)
            if self.run_id
            else self.unasked(query, "sql", **more)
        )

    def rows(self, query, **more):
        result = self.sql(query, **more)
        assert result.ok, result.text
        return result.value["rows"]


@pytest.fixture
def started(monkeypatch):
    """Each process that `sql` has started."""
    found, start = [], engine_process.EngineProcess.__init__

    def noted(engine, *arguments):
        start(engine, *arguments)
        found.append(engine.process)

    monkeypatch.setattr(engine_process.EngineProcess, "__init__", noted)
    return found


@pytest.fixture
def desk(request, shared_driver, started):
    name = f"w{len(list(shared_driver.site.workspace.iterdir()))}"
    yield Desk(shared_driver, name, getattr(request, "param", "overlay"))
    shared_driver.gate.detach(name)


on_both = pytest.mark.parametrize("desk", ["overlay", "overlay-landlock"], indirect=True)


@on_both
def test_it_reads_files_as_they_are_now_and_each_call_has_its_own_reads(desk, started):
    file, _ = desk.put("d/a.csv", "v\n10\n"), desk.put("b.csv", "v\n1\n")
    assert desk.rows("FROM 'd/a.csv'") == [[10]]
    was = file.stat()
    file.write_text("v\nab\n")
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert desk.rows("FROM 'd/a.csv'") == [["ab"]]
    shutil.rmtree(file.parent)
    assert not desk.sql("FROM 'd/a.csv'").ok
    for n in (1, 2):
        desk.put(f"d/{n}.csv", f"v\n{n}\n")
        duckdb.sql(f"COPY (SELECT {n} AS v) TO '{desk.root}/p.parquet'")
        assert desk.rows("SELECT max(v) FROM 'd/*.csv' UNION ALL FROM 'p.parquet'") == [[n], [n]]
    for name in ("b.csv", "b.csv", "p.parquet", "p.parquet"):
        assert desk.sql(f"FROM '{name}'").reads == [name]
    assert len(started) == 1


@on_both
def test_it_sees_each_step_of_a_draft_and_nothing_of_it_afterwards(desk, started):
    desk.configure('source.db.url = "sqlite:///t.db"')
    desk.put("a.csv", "v\n1\n")
    desk.open()
    with closing(sqlite3.connect(desk.root / "t.db", isolation_level=None)) as own:
        own.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
        for n in (2, 3, 4):
            desk.ok("write_file", path=f"{n}.csv", content=f"v\n{n}\n")
            desk.put("a.csv", f"v\n{n * 10}\n")
            own.execute("INSERT INTO t VALUES (1)")
            assert desk.rows("SELECT count(*), max(v) FROM '*.csv'") == [[n, n * 10]]
            assert desk.rows("SELECT count(*) FROM t", source="db") == [[n - 1]]
    desk.sh("rm 2.csv")
    assert desk.rows("SELECT min(v) FROM '*.csv'") == [[3]]
    assert len(started) == 2
    review = desk.end()
    review.asked()
    review.answer(False, discard=True).result()
    desk.open().ok("write_file", path="9.csv", content="v\n9\n")
    assert desk.rows("FROM '*.csv' ORDER BY 1") == [[9], [40]]
    desk.run_id = None
    assert desk.rows("FROM '*.csv'") == [[40]]


@on_both
@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_it_holds_no_lock_so_the_user_can_write_between_calls(desk, started, kind):
    desk.configure(f'source.db.url = "{kind}:///t.db"')
    module = "sqlite3" if kind == "sqlite" else kind

    def write(statement):
        code = (
            f"import {module}; c = {module}.connect('t.db'); c.execute({statement!r}); c.commit()"
        )
        code += "; c.close()"
        subprocess.run([sys.executable, "-c", code], cwd=desk.root, check=True)

    write("CREATE TABLE t AS SELECT 'x' AS n")
    assert desk.rows("SELECT count(*) FROM t", source="db") == [[1]]
    failing = {"sqlite": "json(n)", "duckdb": "n::INT"}[kind]
    assert not desk.sql(f"SELECT {failing} FROM t", source="db").ok
    write("INSERT INTO t VALUES ('y')")
    assert desk.rows("SELECT count(*) FROM t", source="db") == [[2]]
    assert len(started) == 1
    (desk.root / "t.db").rename(desk.root / "old.db")
    write("CREATE TABLE t AS SELECT 'z' AS n")
    assert desk.rows("SELECT n FROM t", source="db") == [["z"]]


def test_a_database_that_the_user_has_open_is_read_anew_and_no_copy_stays(desk, started):
    with duckdb.connect(desk.root / "t.duckdb") as own:
        own.execute("CREATE TABLE t (n INT)")
        for n in (1, 2):
            own.execute("INSERT INTO t VALUES (1)")
            assert desk.rows("SELECT count(*) FROM 't.duckdb'") == [[n]]
            assert not list(Path(started[-1].scratch.tmp).rglob("t.duckdb*"))
    assert desk.rows("SELECT count(*) FROM 't.duckdb'") == [[2]]
    duckdb.connect(desk.root / "t.duckdb").execute("DROP TABLE t").close()
    assert len(started) == 1


def test_no_table_setting_or_file_of_one_call_reaches_the_next(desk, started):
    desk.configure(mode="unrestricted")
    listed = "SELECT count(*) FROM glob(['~/*', '~/.*'])"
    seen = (
        f"SELECT (SELECT count(*) FROM duckdb_tables()), current_setting('null_order'), ({listed})"
    )
    logs = "FROM enable_logging(storage_path = '~/{}', storage_buffer_size = 0)"
    first = desk.rows(seen)
    for query in (
        "CREATE TABLE t AS SELECT 1; FROM t",
        "SET GLOBAL null_order = 'nulls_first'",
        *(f"FROM query($${logs.format(name)}$$); SELECT 1" for name in ("log.csv", ".log.csv")),
    ):
        assert desk.sql(query).ok
        assert desk.rows(seen) == first, query
    assert len(started) == 5


@on_both
def test_it_obeys_a_new_policy_and_hides_a_new_secret(desk, started):
    everything = "SELECT content FROM read_text('**') ORDER BY 1"
    desk.put("d/a.txt", "open")
    assert desk.rows(everything) == [["open"]]
    secret = desk.put(".env", "KEY=canary")
    assert "canary" not in desk.sql(everything).model_dump_json()
    desk.put("new", "KEY=canary").replace(secret)
    assert "canary" not in desk.sql(everything).model_dump_json()
    secret.unlink()
    assert desk.rows(everything) == [["open"]]
    desk.rule("deny", "reads", f"{desk.root}/d/**")
    assert '"open"' not in desk.sql(everything).model_dump_json()


def test_a_read_that_was_approved_for_one_call_is_not_open_to_the_next(desk):
    desk.put("d/a.csv", "v\ncanary\n")
    desk.put("b.csv", "v\n1\n")
    desk.rule("ask", "reads", f"{desk.root}/d/*.csv")
    unnamed = "FROM 'b.csv'; SELECT content FROM read_text('d/' || 'a.csv')"
    for _ in range(3):
        assert desk.approved("FROM 'd/a.csv'", "sql").value["rows"] == [["canary"]]
    assert "canary" not in desk.sql(unnamed).model_dump_json()
    assert "canary" not in desk.sql("SELECT content FROM read_text('**')").model_dump_json()


def test_columns_that_become_private_are_masked_in_every_later_call(desk, started):
    desk.put("data/customers/all.csv", CUSTOMERS_CSV)
    query = "FROM 'data/*/a*.csv'"
    assert leaks(told(desk.sql(query)))
    desk.configure(private_table(paths=f"{desk.root}/data/customers/**"))
    for _ in range(2):
        result = desk.sql(query)
        assert (leaks(told(result)), "Oslo" in result.text) == ([], True)
    assert len(started) == 1


@pytest.mark.parametrize("how", ["timeout", "cancelled"])
def test_a_timeout_or_an_interrupt_ends_it(desk, started, how):
    assert desk.rows("SELECT 1") == [[1]]
    if how == "timeout":
        desk.configure("sandbox.timeout_seconds = 1")
    desk.put("a.csv", "v\n1\n")
    pending = desk.start(f"FROM 'a.csv'; {ENDLESS}", "sql")
    if how == "cancelled":
        eventually(lambda: started[0].reads.so_far())
        pending.job.cancel("Enough.")
    assert pending.result().error_code == how
    assert [process.has_ended for process in started] == [True]
    desk.configure()
    assert desk.rows("SELECT 2") == [[2]]


def test_one_that_has_died_is_replaced_and_none_outlasts_its_caller(desk, started):
    assert desk.rows("SELECT 1") == [[1]]
    started[0].kill()
    eventually(lambda: started[0].has_ended)
    assert desk.rows("SELECT 2") == [[2]]
    assert not started[1].has_ended
    desk.driver.gate.detach(desk.name)
    assert not os.path.exists(started[1].scratch.path)


def test_a_large_sqlite_file_that_changes_while_it_is_read_gives_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_ALWAYS_COPIED", 0)
    path = str(tmp_path / "t.db")
    with closing(sqlite3.connect(path)) as own:
        own.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
    engine = sqlite.SqliteEngine(SqlJob((), 1, 1, 1), path)
    with closing(sqlite3.connect(path)) as own:
        own.executescript("INSERT INTO t VALUES (zeroblob(10000))")
    with pytest.raises(ValueError, match="changed while it was read"):
        engine.close()
