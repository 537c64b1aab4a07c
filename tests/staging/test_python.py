import os
import sqlite3
import time
from contextlib import closing

import pytest


def test_the_worker_keeps_its_variables_and_sees_the_latest_files(any_harness):
    harness = any_harness
    harness.put("d/a", "1")
    look = "seen.append((sorted(os.listdir('d')), open('d/a').read()))"
    assert harness.unasked(f"import os; seen = []; os.path.exists('d/b'); {look}", "python").ok
    harness.put("d/new", "2").rename(harness.root / "d/a")
    harness.put("d/b", "")
    assert harness.unasked(f"{look}; seen", "python").text == "[(['a'], '1'), (['a', 'b'], '2')]"


def test_the_code_runs_once_whether_its_write_is_approved_or_not(any_harness):
    harness, step = any_harness, "x /= 100; open('x.txt', 'w').write(str(x))"
    harness.unasked("x = 30000", "python")
    assert (harness.approved(step, "python").ok, harness.read("x.txt")) == (True, "300.0")
    rejected = harness.start(step, "python").reject().result()
    assert (rejected.status, "variables have changed" in rejected.text) == ("denied", True)
    assert harness.unasked("x, open('x.txt').read()", "python").text == "(3.0, '300.0')"


WRITERS = {
    "file": ("f = open('a', 'a'); f.write('1'); f.flush()", "f.write('2'); f.flush()"),
    "buffer": ("f = open('a', 'a'); f.write('1')", "f.write('2')"),
    "mapping": (
        "import mmap; f = open('a', 'w+b', 0); f.write(b'1 '); m = mmap.mmap(f.fileno(), 0)",
        "m[1:] = b'2'",
    ),
    "child": (
        "import multiprocessing as m; open('a', 'w').write('1')\n"
        "def add(_): open('a', 'a').write('2')\npool = m.get_context('fork').Pool(1)",
        "pool.map(add, [0])",
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_through_what_an_earlier_call_opened_is_asked_about_or_fails(harness, writer):
    first, second = WRITERS[writer]
    assert harness.approved(first, "python").ok
    before = harness.read("a")
    result = harness.unasked(second, "python")
    assert (result.ok, harness.read("a")) == (False, before), result.text
    if not harness.pauses:
        assert harness.own("apply", call_id=result.call_id).ok
        assert harness.read("a") == "12"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_connection_that_is_kept_open_reads_and_never_loses_a_write(harness, journal):
    def rows():
        with closing(sqlite3.connect(harness.root / "d.db")) as database:
            return [x for (x,) in database.execute("SELECT x FROM t")]

    with closing(sqlite3.connect(harness.root / "d.db")) as database:
        database.executescript(
            f"PRAGMA journal_mode = {journal}; CREATE TABLE t(x); INSERT INTO t VALUES (1)"
        )
    count = "c.execute('SELECT count(*) FROM t').fetchall()"
    for code in (f"import sqlite3; c = sqlite3.connect('d.db'); {count}", count):
        result = harness.unasked(code, "python")
        assert (result.status, result.text) == ("ok", "[(1,)]")
    harness.configure(mode="auto")
    result = harness.unasked("c.execute('INSERT INTO t VALUES (2)'); c.commit()", "python")
    harness.driver.gate.detach(harness.name)
    assert rows() == ([1, 2] if result.ok else [1]), result.text


def test_a_thread_that_outlives_its_call_cannot_write_unasked(harness):
    code = "import threading; threading.Timer(2, lambda: open('late', 'w').close()).start()"
    assert harness.unasked(code, "python").ok
    time.sleep(2.1)
    assert os.listdir(harness.root) == []
    result = harness.unasked("import time; time.sleep(0.3)", "python")
    assert (result.decider, os.listdir(harness.root)) == ("headless", [])


def test_what_a_worker_wrote_before_it_died_is_still_judged(harness):
    result = harness.approved("import os; open('a', 'w').write('1'); os._exit(3)", "python")
    assert (result.exit_code, harness.read("a"), len(result.changes)) == (3, "1", 1)
