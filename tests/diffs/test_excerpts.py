"""A small change to a large table is found from its pages, and told as the whole would tell it."""

import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest

from nbgate.diffs.inside import worker
from nbgate.diffs.inside.engine import session
from nbgate.diffs.inside.engine.version import Version
from nbgate.diffs.inside.task import Task

BLOCK = 2**12
SQLITE_ROWS = 20_000
SQLITE = f"""
CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, note TEXT);
CREATE INDEX by_n ON t (n);
CREATE TABLE plain (n, note);
CREATE TABLE keyed (id PRIMARY KEY, note) WITHOUT ROWID;
WITH RECURSIVE c(i) AS (SELECT -10 UNION ALL SELECT i + 1 FROM c WHERE i < {SQLITE_ROWS})
INSERT INTO t SELECT 2 * i, i % 97, printf('%.100c%d', 'x', i) FROM c;
INSERT INTO plain SELECT id, note FROM t;
INSERT INTO keyed SELECT id, note FROM t LIMIT 3000;
UPDATE t SET note = printf('%.9000c', 'y') WHERE id = 600;
DELETE FROM t WHERE id BETWEEN 30000 AND 31000;
"""
DUCK_ROWS = 45 * 8192
DUCK = f"""
CREATE TABLE t AS SELECT 2 * range AS id, range % 97 AS n, 'x' || range % 1000 AS note
FROM range({DUCK_ROWS});
"""
SMALL = [
    "UPDATE t SET n = 1000 WHERE id = 5000",
    "UPDATE t SET note = NULL WHERE id IN (4, 20000)",
    "DELETE FROM t WHERE id BETWEEN 7000 AND 7400",
    "INSERT INTO t VALUES (9999999, 1, 'new')",
    "DELETE FROM t WHERE id = 8; UPDATE t SET n = -1 WHERE id = 9000",
]


def run(kind, path, script):
    if kind == "duck":
        options = "ROW_GROUP_SIZE 8192, BLOCK_SIZE 16384, STORAGE_VERSION 'v1.2.0'"
        with duckdb.connect() as database:
            database.execute(f"ATTACH '{path}' AS d ({options}); USE d; {script}")
    else:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    run("sqlite", folder / "sqlite", SQLITE)
    run("duck", folder / "duck", DUCK)
    return folder


class Both:
    """The change, with and without the knowledge of which bytes its two versions share."""

    def __init__(self, kind, originals, folder, script, patch, first=""):
        old, new = (shutil.copy(originals / kind, folder / name) for name in ("old", "new"))
        if first:
            run(kind, old, first)
            shutil.copy(old, new)
        run(kind, new, script)
        a, b = old.read_bytes(), new.read_bytes()
        starts = range(0, len(a), BLOCK)
        same = [(n, n + BLOCK) for n in starts if a[n : n + BLOCK] == b[n : n + BLOCK]]
        self.rows_read, make = 0, Version.__init__

        def counting(version, *given):
            make(version, *given)
            self.rows_read += version.length

        task = {"place": 0, "name": "db", "reader": "database", "files": {"": [str(old), str(new)]}}
        self._tasks = [task | {"same": same}, task]
        with patch.context() as inner:
            inner.setattr(Version, "__init__", counting)
            self.part = worker.summary(Task(**self._tasks[0]))
        self.whole = worker.summary(Task(**self._tasks[1]))

    def check(self):
        assert self.part.samples == [each | {"remarks": []} for each in self.whole.samples] != []
        facts, whole = ([fact["text"] for fact in f.facts] for f in (self.part, self.whole))
        assert facts == [fact for fact in whole if fact in facts]
        assert (self.part.loses, self.part.alters) == (self.whole.loses, self.whole.alters)
        query = {"table": 0, "column": None, "text": "", "start": 0, "count": 999, "width": 9}
        for sample in self.part.samples:
            rows = query | {"kind": sample["kind"]}
            part, whole = (worker.list_rows(Task(**task, rows=rows)) for task in self._tasks)
            assert (part, part["total"]) == (whole, sample["total"])


@pytest.mark.parametrize(
    ("kind", "script", "first"),
    [
        *((kind, script, "") for kind in ("sqlite", "duck") for script in SMALL),
        ("sqlite", "UPDATE t SET n = 7 WHERE id = -20", ""),
        ("sqlite", "UPDATE plain SET note = 'other' WHERE n = 5000", ""),
        ("sqlite", "INSERT INTO t SELECT id + 1, n, note FROM t LIMIT 200 OFFSET 5000", ""),
        ("duck", SMALL[0], "DELETE FROM t WHERE id % 1000 = 2"),
    ],
)
def test_few_rows_are_read(kind, originals, tmp_path, monkeypatch, script, first):
    both = Both(kind, originals, tmp_path, script, monkeypatch, first)
    both.check()
    assert both.rows_read < (SQLITE_ROWS if kind == "sqlite" else DUCK_ROWS) / 10


def test_one_edited_cell_of_a_sqlite_file_needs_no_duckdb(originals, tmp_path, monkeypatch):
    monkeypatch.delattr(session, "_ordered")
    (column,) = Both("sqlite", originals, tmp_path, SMALL[0], monkeypatch).part.columns
    assert column["changes"] == [{"was": "75", "now": "1000", "count": 1}]


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        # SQLite overwrites only the page with the end of this value, which is in no tree.
        ("sqlite", "UPDATE t SET note = printf('%.8999cz', 'y') WHERE id = 600"),
        ("sqlite", "UPDATE keyed SET note = 'other' WHERE id = 50"),
        ("sqlite", "UPDATE t SET n = n + 1 WHERE id % 20 = 0"),
        ("sqlite", "UPDATE t SET n = 'text' WHERE id = 50"),
        ("sqlite", "DELETE FROM t WHERE id = 50; VACUUM"),
        ("duck", "DELETE FROM t WHERE id < 16384"),
    ],
)
def test_what_the_pages_do_not_settle_is_compared_whole(
    kind, originals, tmp_path, monkeypatch, script
):
    both = Both(kind, originals, tmp_path, script, monkeypatch)
    assert (both.part.facts, both.part.samples) == (both.whole.facts, both.whole.samples)
    assert both.part.samples
