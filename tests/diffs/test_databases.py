"""SQLite and DuckDB files."""

import sqlite3

import duckdb
import pytest

from nbgate.diffs.inside.engine import report
from tests.diffs.direct import SAME
from tests.diffs.writers import database

SHOP = (
    "CREATE TABLE customers (n INTEGER PRIMARY KEY, name TEXT, email TEXT)",
    "INSERT INTO customers VALUES (1, 'Ann', 'a@example.org'), (2, 'Bo', 'b@example.org')",
    "INSERT INTO customers VALUES (3, 'Cy', NULL)",
    'CREATE TABLE "a ""b" (x INT)',
    'INSERT INTO "a ""b" VALUES (1), (2), (3)',
    "CREATE TABLE notes (n INT, text TEXT)",
    f"INSERT INTO notes VALUES (1, '{'long ' * 3_000}a'), (2, 'short')",
    "CREATE VIEW mailable AS SELECT name FROM customers",
    "CREATE INDEX by_n ON notes (n)",
)


@pytest.fixture(params=[sqlite3.connect, duckdb.connect], ids=["sqlite", "duckdb"])
def after(request, compared):
    """Compares the shop with what these statements make of it, each in a session of its own."""
    before = database(request.param, *SHOP)

    def after(*statements):
        content = before
        for statement in statements:
            content = database(request.param, statement, start=content)
        return compared("shop.data", before, content)

    return after


def test_a_wiped_column_is_edited_rows(after):
    found = after("UPDATE customers SET email = NULL")
    assert "customers: 2 rows edited, in email (2)" in found.facts
    assert found.losses == ["customers: email: became missing, in 2 cells"]
    assert found.columns["email"].table == "customers"
    assert "example.org" not in " ".join(found.facts)


def test_tables_views_and_indexes_that_go_are_losses(after):
    found = after(
        'DROP TABLE "a ""b"',
        "DROP VIEW mailable",
        "DROP INDEX by_n",
        "CREATE TABLE u (x INT)",
        "ALTER TABLE notes DROP COLUMN text",
    )
    assert found.losses == [
        '1 table dropped: a "b (3 rows)',
        "1 index dropped: by_n",
        "1 view dropped: mailable",
        "notes: 1 column dropped: text",
    ]
    assert "1 table added: u (0 rows)" in found.facts
    assert found.rows("removed")["total"] == 3


@pytest.mark.parametrize(
    ("statements", "table", "fact"),
    [
        (["DELETE FROM customers WHERE n = 2"], "customers", "1 row removed"),
        (
            ["UPDATE notes SET text = replace(text, 'g a', 'g b')"],
            "notes",
            "1 row edited, in text (1)",
        ),
        (
            [
                f"UPDATE notes SET text = replace(text, 'g {a}', 'g {b}')"
                for a, b in ("ab", "bc", "cd", "de")
            ],
            "notes",
            "1 row edited, in text (1)",
        ),
    ],
    ids=range(3),
)
def test_only_the_table_that_changed_is_read(after, monkeypatch, statements, table, fact):
    read, describe = [], report.describe
    monkeypatch.setattr(
        report, "describe", lambda pair, n: read.append(pair.name) or describe(pair, n)
    )
    assert f"{table}: {fact}" in after(*statements).facts
    assert read == [table]


def test_a_database_that_is_only_tidied_has_no_change(after):
    assert after("UPDATE customers SET name = name", "VACUUM").facts == [SAME]


def test_sqlite_tells_a_number_from_its_text(compared):
    before = database(
        sqlite3.connect,
        "CREATE TABLE t (id, v)",
        "INSERT INTO t VALUES (1, 1), (2, 'x'), (3, x'ff')",
    )
    after = database(sqlite3.connect, "UPDATE t SET v = '1' WHERE id = 1", start=before)
    assert "t: 1 row edited, in v (1)" in compared("a.db", before, after).facts
