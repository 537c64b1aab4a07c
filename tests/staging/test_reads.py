"""What a call is known to have read, on both backends, staged and paused."""

import os
import sqlite3
from contextlib import closing

import pytest

from nbgate.changes.reads import staleness
from nbgate.core.reads import ReadKind
from nbgate.sandbox.launcher.read_log import MAX_IN_FOLDER


@pytest.fixture
def place(any_harness):
    any_harness.configure(mode="auto")
    for name in ("a.csv", "data/b.csv", "data/c.csv", "other.csv"):
        any_harness.put(name, "x\n1\n")
    return any_harness


def read_set(place, result):
    assert result.ok, result.text
    journal = place.driver.gate.services.journal
    return journal.files.reads(journal.calls.find(result.call_id).key)


def changed(place, reads):
    """What has changed, apart from the call's own output."""
    names = (os.path.relpath(each.path, place.root) for each in staleness.changed(reads))
    return [name for name in names if name != "out"]


def test_scripts_modules_and_children_count_and_its_own_output_does_not(place):
    place.put("lib.py", "NAME = 'a.csv'")
    place.put("s.py", "import lib, os\nopen(lib.NAME).read()\nos.system('cd data; cat b.csv')")
    place.put("go.sh", "#!/bin/sh\npython s.py").chmod(0o755)
    os.system(f"cd {place.root} && python3 -c 'import py_compile; py_compile.compile(\"lib.py\")'")
    result = place.unasked("./go.sh > out; wc -l out")
    assert result.reads == ["a.csv", "data/b.csv", "go.sh", "lib.py", "s.py"]
    reads = read_set(place, result)
    place.put("other.csv", "changed")
    place.put("new.py", "")
    place.put("a.csv", "x\n1\n")
    assert changed(place, reads) == []
    place.put("lib.py", "NAME = 'b.csv'")
    assert changed(place, reads) == ["lib.py"]


def test_a_glob_a_missing_file_and_a_missing_module_count(place):
    code = (
        "import importlib.metadata as m; m.version('pip')\ntry: import local\nexcept ImportError: 0"
    )
    place.put("s.py", code)
    reads = read_set(place, place.unasked("cat data/*.csv > out; test -f flag; python s.py"))
    place.put("data/.ipynb_checkpoints/b-checkpoint.csv", "")
    place.put("notes.txt", "")
    assert changed(place, reads) == []
    for name in ("data/d.csv", "flag", "local.py"):
        place.put(name, "")
    assert changed(place, reads) == ["data/d.csv", "flag", "local.py"]


def test_links_are_followed_again_and_a_programs_own_links_count(place):
    (place.root / "latest").symlink_to("a.csv")
    place.put("v2.csv", "x\n2\n")
    command = 'ln -s "$PWD/data" $TMPDIR/d; cat latest $TMPDIR/d/b.csv data/../other.csv > out'
    reads = read_set(place, place.unasked(command))
    (place.root / "latest").unlink()
    (place.root / "latest").symlink_to("v2.csv")
    place.put("data/b.csv", "new")
    place.put("other.csv", "new")
    assert changed(place, reads) == ["data/b.csv", "latest", "other.csv"]


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("mv a.csv x; cat x", ["a.csv"]),
        ("mv a.csv x; cat x; mv x a.csv", ["a.csv"]),
        ("ln a.csv x; cat x; rm x", ["a.csv"]),
        ("mv a.csv x; sort x > a.csv", ["a.csv"]),
        ("mv a.csv data/x; mv data moved; cat moved/x moved/b.csv", ["a.csv", "data/b.csv"]),
        ("mv a.csv t; mv t x; mv other.csv t; mv t y; cat x", ["a.csv"]),
        ("mv a.csv x; cat 0<> x", ["a.csv"]),
        ("mv a.csv x", []),
        ("echo 1 > t; mv t x; cat x", []),
    ],
)
def test_a_file_counts_under_any_name_that_the_program_gave_it(place, command, read):
    reads = read_set(place, place.unasked(f"{command}; echo > out"))
    opened = [each for each in reads if each.kind is ReadKind.CONTENT]
    assert sorted(os.path.relpath(each.path, place.root) for each in opened) == read
    assert all(each.fingerprint.size == 4 for each in opened)


def test_a_change_that_keeps_size_and_date_counts(place):
    reads = read_set(place, place.unasked("cp a.csv out"))
    before = (place.root / "a.csv").stat()
    os.utime(place.put("a.csv", "x\n2\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed(place, reads) == ["a.csv"]


def test_each_call_has_only_its_own_reads(place):
    assert [place.unasked(f"cat {n}").reads for n in ("a.csv", "other.csv", "a.csv")] == [
        ["a.csv"],
        ["other.csv"],
        ["a.csv"],
    ]
    names = ("a.csv", "data/b.csv", "a.csv")
    assert [place.unasked(f"open('{n}').close()", "python").reads for n in names] == [
        [name] for name in names
    ]


def test_a_query_reads_its_files_and_its_globs(place):
    result = place.unasked("COPY (FROM 'data/*.csv') TO 'out' (FORMAT csv)", "sql")
    assert result.reads == ["data/b.csv", "data/c.csv"]
    reads = read_set(place, result)
    place.put("a.csv", "")
    place.put("data/d.csv", "x\n3\n")
    assert changed(place, reads) == ["data/d.csv"]


def test_a_commit_to_a_live_databases_log_counts_and_a_reader_does_not(place):
    with closing(sqlite3.connect(place.root / "d.db", isolation_level=None)) as user:
        user.executescript(
            "PRAGMA journal_mode=wal; CREATE TABLE t(x); PRAGMA wal_checkpoint(TRUNCATE)"
        )
        code = (
            "from sqlite3 import *; connect('file:d.db?mode=ro', uri=1).execute('SELECT x FROM t')"
        )
        reads = read_set(place, place.unasked(f'python -c "{code}" > out'))
        user.execute("SELECT * FROM t")
        assert changed(place, [read for read in reads if not read.path.endswith(".db")]) == []
        user.execute("INSERT INTO t VALUES (1)")
        assert changed(place, [r for r in reads if not r.path.endswith(".db")]) == ["d.db-wal"]


def test_very_many_files_are_recorded_as_their_folder(harness):
    harness.configure(mode="auto")
    for number in range(MAX_IN_FOLDER + 500):
        harness.put(f"many/{number:04}", "")
    reads = read_set(harness, harness.unasked("cat many/* > out"))
    assert len(reads) < MAX_IN_FOLDER + 50
    assert [r.path for r in reads if r.kind is ReadKind.TREE] == [str(harness.root / "many")]
    harness.put("other", "")
    assert changed(harness, reads) == []
    harness.put(f"many/{MAX_IN_FOLDER + 400:04}", "new")
    assert changed(harness, reads) == [f"many/{MAX_IN_FOLDER + 400:04}"]


def test_the_file_tools_report_their_reads(overlay):
    overlay.put("a.txt", "one")
    overlay.put("sub/b.txt", "two")

    def reads(tool, **arguments):
        return overlay.driver.start(tool, arguments, caller=overlay.caller).result().reads

    assert reads("read_file", path="sub/b.txt") == ["sub/b.txt"]
    assert reads("search", pattern="one") == ["a.txt", "sub/b.txt"]
    assert reads("list_files") == []


def test_a_program_that_cannot_be_traced_may_have_read_anything(overlay):
    overlay.configure(mode="auto")
    overlay.put("a.csv", "1")
    hide = "import ctypes; ctypes.CDLL(None).prctl(4, 0); open('a.csv')"
    # Root may read the memory of any process.
    reads = read_set(overlay, overlay.unasked(f'python -c "{hide}"; echo > out'))
    overlay.put("a.csv", "2")
    assert changed(overlay, reads) == ["a.csv"]
