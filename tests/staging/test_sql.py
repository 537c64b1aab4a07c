import sqlite3
from contextlib import closing

import pytest


@pytest.fixture
def database(harness):
    harness.source = f'[source.shop]\nurl = "sqlite:///{harness.root}/shop.db"\n'
    harness.configure(harness.source)
    with closing(sqlite3.connect(harness.root / "shop.db")) as database:
        database.executescript("CREATE TABLE t(x); INSERT INTO t VALUES (1), (2), (3)")
    return harness.root / "shop.db"


def count(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM t").fetchone()[0]


def test_a_write_to_a_database_file_asks_once_and_can_be_undone(harness, database):
    pending = harness.start("DELETE FROM t WHERE x > 1", "sql", source="shop")
    asked = pending.asked()
    assert (asked.risk_level, "2 rows" in asked.warnings[0], count(database)) == ("L1", True, 3)
    result = pending.answer(True).result()
    assert ([change.path for change in result.changes], count(database)) == (["shop.db"], 1)
    assert (harness.undo(result).ok, count(database)) == (True, 3)


def test_a_database_that_is_in_use_is_written_in_place_after_a_card(harness, database):
    harness.configure(harness.source, mode="auto")
    with closing(sqlite3.connect(database)) as mine:
        mine.execute("SELECT * FROM t").fetchall()
        assert harness.approved("DELETE FROM t", "sql", source="shop").ok
        assert mine.execute("SELECT * FROM t").fetchall() == []


def test_a_statement_that_changes_no_row_asks_nothing_and_an_export_is_staged(overlay):
    overlay.configure(f'[source.shop]\nurl = "sqlite:///{overlay.root}/shop.db"\n')
    with closing(sqlite3.connect(overlay.root / "shop.db")) as database:
        database.executescript("CREATE TABLE t(x)")
    assert overlay.unasked("DELETE FROM t WHERE x = 1", "sql", source="shop").ok
    pending = overlay.start("COPY (SELECT 1 AS n) TO 'out/a.csv'", "sql")
    pending.asked()
    assert not (overlay.root / "out").exists()
    assert (pending.answer(True).result().ok, overlay.read("out/a.csv")) == (True, "n\n1\n")
