"""The card of a write to a server, and the check at its commit."""

import threading

import pytest

from nbgate.changes.store import kept_rows
from nbgate.core.diff import Tone
from nbgate.diffs.rows import RowQuery
from nbgate.gate.admin.changed_rows import ChangedRows
from nbgate.gate.approval.questions import ROWS_CHANGED
from nbgate.tools.sql.rows.databases import base
from tests.support.mariadb import MYSQLD
from tests.support.site import eventually
from tests.tools.sql.sql_harness import facts, on, on_servers

TABLES = ("orders", "items", "notes")
AUDIT = {
    "postgres": (
        "CREATE TABLE audit (id serial PRIMARY KEY, what text, at timestamptz DEFAULT now())",
        "CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "INSERT INTO audit (what) VALUES (OLD.city); DELETE FROM notes; RETURN NULL; "
        "EXCEPTION WHEN division_by_zero THEN RETURN NULL; END $$",
        "CREATE TRIGGER logged AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION log()",
    ),
    "mariadb": (
        "CREATE TABLE audit (id SERIAL PRIMARY KEY, what TEXT, at DATETIME(6) DEFAULT NOW(6))",
        "CREATE TRIGGER logged AFTER UPDATE ON orders FOR EACH ROW BEGIN "
        "INSERT INTO audit (what) VALUES (OLD.city); DELETE FROM notes; END",
    ),
}
OPEN_TRANSACTIONS = {
    "postgres": "SELECT count(*) FROM pg_stat_activity "
    "WHERE application_name = 'nbgate' AND datname = current_database()",
    "mariadb": "SELECT count(*) - 1 FROM information_schema.processlist WHERE db = DATABASE()",
}


@on("postgres", "postgres-psycopg2", "mariadb")
def test_a_delete_shows_every_table_that_its_cascade_reaches_and_holds_nothing(family):
    before = family.dump(*TABLES)
    pending = family.start("DELETE FROM orders WHERE city = 'Oslo'")
    card = pending.asked()
    assert facts(card) == {
        "orders": ["2 rows removed"],
        "items": ["3 rows removed"],
        "notes": ["1 row edited, in item_id (1)"],
    }
    eventually(lambda: family.direct(OPEN_TRANSACTIONS[family.kind]) == [(0,)])
    assert family.dump(*TABLES) == before
    assert "items: 3 rows removed." in pending.answer(True).result().text
    assert family.direct("SELECT id FROM items") == [(4,)]


@on_servers
def test_the_card_has_the_samples_and_patterns_of_a_files_diff_and_lists_all_rows(shop):
    shop.direct("INSERT INTO orders VALUES (4, 'Pune', 40), (5, 'Pune', 50), (6, 'Rome', 7)")
    pending = shop.start("UPDATE orders SET total = total * 100; DELETE FROM orders WHERE id = 2")
    card = pending.asked()
    (section,) = shop.summarised(card).sections
    removed, edited = section.samples
    assert (removed.kind, removed.rows[0].cells) == ("removed", ("2", "Oslo", ""))
    row, total = edited.rows[0], edited.columns.index("total")
    assert (edited.total, row.was[total], row.cells[total]) == (5, "10", "1000")
    assert "100" in section.columns[0].pattern
    query = RowQuery(source=section.source, table=edited.number, kind="edited")
    assert ChangedRows(shop.driver.gate.services, card.confirmation_id).page(query).total == 5
    pending.answer(False).result()
    assert not list(shop.site.folder.rglob("rows.json"))


EDITED, ADDED = "1 row edited, in total (1)", "1 row added"


@pytest.mark.parametrize(
    ("shop", "cases"),
    [
        (
            "postgres",
            {
                "INSERT INTO orders VALUES (1, 'x', 5), (9, 'y', 1) "
                "ON CONFLICT (id) DO UPDATE SET total = orders.total + excluded.total": [
                    EDITED,
                    ADDED,
                ],
                "INSERT INTO orders AS o (id) VALUES (1), (8), (8) ON CONFLICT DO NOTHING": [ADDED],
                "MERGE INTO orders o USING (VALUES (1, 0), (3, 4), (7, 7)) s (id, n) "
                "ON o.id = s.id "
                "WHEN MATCHED AND s.n = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET total = s.n "
                "WHEN NOT MATCHED THEN INSERT (id, total) VALUES (s.id, s.n)": [
                    "1 row removed",
                    EDITED,
                    ADDED,
                ],
                "WITH x AS (SELECT 2 AS id) UPDATE orders SET (city, total) = (city, 0) "
                "FROM x WHERE x.id = orders.id RETURNING *": [EDITED],
                "UPDATE orders SET total = 3 WHERE id IN "
                "(SELECT id FROM orders ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)": [EDITED],
                "DELETE FROM orders o USING orders p WHERE o.id = 9 AND p.id < 9": [
                    "1 row removed"
                ],
                "TRUNCATE orders; INSERT INTO orders VALUES (20, 'a', 1)": [
                    "4 rows removed",
                    ADDED,
                ],
                "DROP TABLE orders": ["The table is dropped, with 1 row"],
            },
        ),
        (
            "mariadb",
            {
                "INSERT INTO orders VALUES (1, 'x', 5), (9, 'y', 1) "
                "ON DUPLICATE KEY UPDATE total = total + VALUES(total)": [EDITED, ADDED],
                "INSERT IGNORE INTO orders (id) VALUES (1), (8), (8)": [ADDED],
                "REPLACE INTO orders VALUES (3, 'Lima', 4), (7, 'z', 0)": [EDITED, ADDED],
                "UPDATE orders SET total = 2, city = total ORDER BY id DESC LIMIT 1": [
                    "1 row edited, in city (1), total (1)"
                ],
                "UPDATE orders SET total = city REGEXP 'x' "
                "WHERE city RLIKE '^L' AND city NOT REGEXP 'a\\\\.'": [EDITED],
                "DELETE o FROM orders o JOIN orders p ON o.id = 9 AND p.id < 9": ["1 row removed"],
                "INSERT INTO orders SELECT id + 50, city, total FROM orders WHERE id = 1": [ADDED],
                "TRUNCATE orders": ["6 rows removed"],
                "DROP TABLE orders": ["The table is dropped, with 0 rows"],
            },
        ),
    ],
    indirect=["shop"],
)
def test_each_form_of_write_is_forecast_exactly_so_one_card_is_enough(shop, cases, counts_only):
    for query, expected in cases.items():
        pending = shop.start(query)
        assert facts(pending.asked()) == {"orders": expected}, query
        pending.answer(True)
        assert shop.ended(pending).ok, query


@on_servers
def test_what_the_server_decides_is_named_and_needs_no_second_card(shop, counts_only):
    stamp = "" if shop.kind == "postgres" else "ON UPDATE CURRENT_TIMESTAMP(6)"
    shop.direct(
        "CREATE TABLE log (id SERIAL PRIMARY KEY, n DECIMAL(5, 1) DEFAULT 2, r DOUBLE PRECISION, "
        f"at TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6) {stamp}, "
        "twice DECIMAL(6, 1) GENERATED ALWAYS AS (n * 2) STORED)"
    )
    chance = "random()" if shop.kind == "postgres" else "rand()"
    pending = shop.start(f"INSERT INTO log (r) SELECT {chance} FROM orders")
    assert facts(pending.asked()) == {
        "log": ["3 rows added", "Decided only as the rows are written: id, r, at"]
    }
    assert shop.ended(pending.answer(True)).ok
    assert shop.ended(shop.start(f"UPDATE log SET n = n / 3, r = {chance}").approve()).ok


@on_servers
@pytest.mark.parametrize(
    ("meanwhile", "table", "fact"),
    [
        ("INSERT INTO orders VALUES (4, 'Oslo', 1)", "orders", "3 rows removed"),
        ("INSERT INTO items VALUES (9, 2, 'new')", "items", "4 rows removed"),
        ("UPDATE items SET name = 'precious' WHERE id = 1", "items", "3 rows removed"),
    ],
)
def test_rows_that_move_while_the_card_waits_are_asked_about_again(family, meanwhile, table, fact):
    pending = family.start("DELETE FROM orders WHERE city = 'Oslo'")
    pending.asked()
    family.direct(meanwhile)
    before = family.dump(*TABLES)
    again = pending.answer(True).asked()
    assert (again.warnings[0], facts(again)[table]) == (ROWS_CHANGED, [fact])
    assert family.dump(*TABLES) == before
    assert family.ended(pending.answer(True)).ok
    assert family.direct("SELECT id FROM orders") == [(3,)]


@on_servers
@pytest.mark.parametrize("query", ["UPDATE orders SET total = 0", "DROP TABLE orders"])
def test_nothing_is_written_if_the_cards_rows_are_damaged_while_it_waits(shop, query, counts_only):
    before, pending = shop.dump("orders"), shop.start(query)
    pending.asked()
    (record,) = shop.site.folder.rglob("rows.json")
    file = record.with_name(kept_rows.read(record.parent).tables[0].before.digest)
    file.unlink()
    file.write_text("damaged")
    result = shop.ended(pending.answer(True))
    assert (result.ok, "rows are lost" in result.text) == (False, True), result.text
    assert shop.dump("orders") == before


@on_servers
def test_ddl_is_checked_against_its_card_too(shop, counts_only):
    for query, late in (("TRUNCATE orders", 4), ("DROP TABLE orders", 5)):
        pending = shop.start(query)
        pending.asked()
        shop.direct(f"INSERT INTO orders (id) VALUES ({late})")
        assert f"{late} rows" in facts(pending.answer(True).asked())["orders"][0]
        pending.answer(False).result()
        assert len(shop.direct("SELECT * FROM orders")) == late


@on_servers
def test_a_change_that_the_card_does_not_depend_on_asks_nothing(family):
    pending = family.start("UPDATE orders SET total = 0 WHERE id = 1")
    pending.asked()
    family.direct("UPDATE orders SET city = 'Rome'", "DELETE FROM notes")
    assert family.ended(pending.answer(True)).ok


@on_servers
def test_a_writer_that_commits_during_the_statement_is_not_overwritten_unseen(family):
    pending = family.start("UPDATE orders SET total = 0 WHERE id = 1")
    pending.asked()
    with family.connect() as other:
        other.cursor().execute("BEGIN")
        other.cursor().execute("UPDATE orders SET total = 77 WHERE id = 1")
        later = threading.Timer(1.5, lambda: other.cursor().execute("COMMIT"))
        later.start()
        assert pending.answer(True).asked().warnings[0] == ROWS_CHANGED
        later.join()
    assert family.direct("SELECT total FROM orders WHERE id = 1") == [(77,)]


@on_servers
def test_a_trigger_is_named_and_what_more_it_did_is_shown_before_any_commit(family):
    family.direct(*AUDIT[family.kind])
    before = family.dump(*TABLES, "audit")
    pending = family.start("UPDATE orders SET total = 1 WHERE id = 3")
    assert facts(pending.asked()) == {"orders": [EDITED, "A trigger runs: logged"]}
    again = facts(pending.answer(True).asked())
    assert (again["notes"], again["audit"][0]) == (["2 rows removed"], ADDED)
    assert family.dump(*TABLES, "audit") == before
    assert family.ended(pending.answer(True)).ok
    assert family.direct("SELECT what FROM audit") == [("Lima",)]


@on("mariadb")
def test_a_function_that_writes_elsewhere_is_found_out(family):
    family.direct(
        "CREATE FUNCTION f() RETURNS INT BEGIN DELETE FROM notes; RETURN 1; END",
        "CREATE TRIGGER t BEFORE UPDATE ON orders FOR EACH ROW SET @a = f()",
    )
    again = family.start("UPDATE orders SET total = 1 WHERE id = 3").approve().asked()
    assert "cannot follow" in facts(again)["Other tables"][0]
    assert any("cannot be undone" in warning for warning in again.warnings)
    assert len(family.direct("SELECT * FROM notes")) == 2


@on("mariadb")
def test_a_write_to_a_join_gets_no_number_that_is_another_tables(family):
    joined = "orders JOIN items ON items.order_id = orders.id"
    pending = family.start(f"DELETE items FROM {joined} WHERE city = 'Oslo'")
    card = pending.asked()
    assert (facts(card)["items"], card.warnings) == (["3 rows removed"], ())
    pending.answer(False).result()
    assert family.ended(family.start(f"DELETE orders, items FROM {joined}").approve()).ok


@on_servers
def test_an_edited_query_gets_a_card_of_its_own(family):
    pending = family.start("DELETE FROM orders WHERE id = 3")
    edited = {"query": "DELETE FROM orders", "source": "shop"}
    assert facts(pending.approve(arguments=edited).asked())["orders"] == ["3 rows removed"]


@on_servers
def test_rows_that_cannot_be_worked_out_are_a_loss_and_their_number_is_still_checked(
    family, monkeypatch
):
    monkeypatch.setattr(base, "MAX_ROWS", 2)
    pending = family.start("DELETE FROM orders")
    card = pending.asked()
    assert {s.name: s.facts[0].tone for s in card.shown.sections} == dict.fromkeys(
        TABLES, Tone.LOSS
    )
    assert card.warnings == (
        "It would delete 3 rows from orders.",
        "This cannot be undone: it changes too many rows to keep.",
    )
    family.direct("INSERT INTO orders (id) VALUES (4)")
    assert "It would delete 4 rows from orders." in pending.answer(True).asked().warnings
    assert family.ended(pending.answer(True)).ok


@on_servers
def test_nothing_is_read_where_policy_asks_about_reads(family):
    family.configure(rules='[[rule]]\ndecision = "ask"\nsource = "shop"\n')
    pending = family.start("DELETE FROM orders")
    assert facts(pending.asked()) == {
        "orders": ["The rows could not be worked out: policy does not let a read run there unasked"]
    }
    assert family.ended(pending.answer(True)).ok
    assert family.undo().ok
    assert len(family.direct("SELECT * FROM items")) == 4


def test_a_file_that_changes_while_the_card_waits_is_asked_about_again(shop, counts_only):
    shop.site.write("s.csv", "id,score\n1,7\n")
    pending = shop.start("UPDATE orders o SET total = s.score FROM 's.csv' s WHERE s.id = o.id")
    assert facts(pending.asked()) == {"orders": [EDITED]}
    shop.site.write("s.csv", "id,score\n1,8\n")
    assert pending.answer(True).asked().warnings[0] == ROWS_CHANGED
    assert shop.direct("SELECT total FROM orders WHERE id = 1") == [(10,)]


def test_a_write_to_one_partition_is_shown_with_its_cascades_and_undone(family):
    family.direct(
        "CREATE TABLE p (id int PRIMARY KEY, a text) PARTITION BY RANGE (id)",
        "CREATE TABLE p1 (a text, id int NOT NULL)",
        "ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (0) TO (3)",
        "CREATE TABLE p2 PARTITION OF p DEFAULT",
        "CREATE TABLE c (id int PRIMARY KEY REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO p VALUES (1, 'x'), (2, 'y'), (3, 'z'); INSERT INTO c VALUES (1), (3)",
        "CREATE TRIGGER own BEFORE UPDATE ON p1 FOR EACH ROW "
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    )
    before, moved = family.dump("p", "c"), ["1 row removed", "1 row added"]
    for query, shown in {
        "DELETE FROM p1": {"p": ["2 rows removed"], "c": ["1 row removed"]},
        "UPDATE p1 SET id = 0 WHERE id = 1": {"p": [*moved, "A trigger runs: own"], "c": moved},
        "INSERT INTO p1 VALUES ('w', 0)": {"p": ["1 row added"]},
        "TRUNCATE p1 CASCADE": {"p": ["2 rows removed"], "c": ["2 rows removed"]},
    }.items():
        pending = family.start(query)
        assert facts(pending.asked()) == shown
        assert family.undo(family.ended(pending.answer(True))).ok
        assert family.dump("p", "c") == before


def test_truncate_and_drop_show_the_heirs_and_partitions_that_go_too(family):
    family.direct(
        "CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (notes); INSERT INTO heir VALUES (7, 1)",
        "CREATE TABLE p (id int) PARTITION BY RANGE (id); CREATE SCHEMA old",
        "CREATE TABLE old.p1 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1)",
    )
    removed, dropped = ["2 rows removed"], ["The table is dropped, with 1 row"]
    for query, shown in {
        "TRUNCATE ONLY notes": {"notes": removed},
        "TRUNCATE notes": {"notes": removed, "heir": ["1 row removed"]},
        "DROP SCHEMA old CASCADE": {"old.p1": dropped},
        "DROP TABLE notes CASCADE": {
            "notes": ["The table is dropped, with 2 rows"],
            "heir": dropped,
        },
    }.items():
        pending = family.start(query)
        assert facts(pending.asked()) == shown
        result = family.ended(pending.answer(True))
        assert (result if "DROP" in query else family.undo(result)).ok


def test_the_result_gives_the_rows_that_the_servers_count_leaves_out(shop, counts_only):
    query = "WITH gone AS (DELETE FROM orders RETURNING id) UPDATE orders SET total = 0 WHERE false"
    assert "orders: 3 rows removed." in shop.approved(query).text


@on_servers
def test_a_truncate_is_not_said_to_have_changed_no_rows(shop, counts_only):
    assert shop.approved("TRUNCATE orders").text.startswith("TRUNCATE: done.")


def test_a_write_to_a_parent_shows_each_heirs_rows_and_asks_once(shop, counts_only):
    shop.direct(
        "CREATE TABLE heir (more text, PRIMARY KEY (id)) INHERITS (orders)",
        "CREATE TABLE last (PRIMARY KEY (id)) INHERITS (heir)",
        "INSERT INTO heir VALUES (1, 'Oslo', 5, 'a'), (8, 'Rome', 6, 'b')",
        "INSERT INTO last VALUES (9, 'Oslo', 7, 'c')",
    )
    before = shop.dump("orders", "heir", "last")
    one, two = ["1 row edited, in total (1)"], ["2 rows edited, in total (2)"]
    for query, shown in {
        "UPDATE orders o SET total = 0 WHERE o.id = 8 OR id = 2": {"orders": one, "heir": one},
        "UPDATE ONLY orders SET total = 0 WHERE city = 'Oslo'": {"orders": two},
        "DELETE FROM orders USING (SELECT 'Oslo' AS more) s WHERE city = more": {
            "orders": ["2 rows removed"],
            "heir": ["1 row removed"],
            "last": ["1 row removed"],
        },
        "MERGE INTO orders USING (SELECT 9 AS n) s ON id = n WHEN MATCHED THEN DELETE": {
            "orders": ["No row changes"],
            "last": ["1 row removed"],
        },
        "INSERT INTO orders (id) VALUES (8) ON CONFLICT DO NOTHING": {"orders": ["1 row added"]},
    }.items():
        pending = shop.start(query)
        assert facts(pending.asked()) == shown
        assert shop.undo(shop.ended(pending.answer(True))).ok
        assert shop.dump("orders", "heir", "last") == before


@on("mariadb")
def test_the_card_has_the_labels_that_an_enum_or_a_set_would_hold(shop, counts_only):
    shop.direct(
        r"CREATE TABLE t (id INT PRIMARY KEY, e ENUM('sad', 'it''s\\', '1'), s SET('x', 'y', 'é'))",
        "INSERT INTO t VALUES (1, 'sad', 'x')",
    )
    for given, held in {
        "e = 2, s = 6": ("it's\\", "y,é"),
        "e = 'SAD ', s = 'Y,x,x'": ("sad", "x,y"),
        "e = '1', s = ''": ("1", ""),
        "e = 1, s = NULL": ("sad", None),
        "e = e + 1, s = '4'": ("it's\\", "é"),
    }.items():
        assert shop.ended(shop.start(f"UPDATE t SET {given}").approve()).ok
        assert shop.direct("SELECT e, s FROM t") == [held]


@on("mariadb")
def test_json_and_defaults_are_forecast_as_the_server_stores_them(shop, counts_only):
    shop.direct(
        "CREATE TABLE t (id INT PRIMARY KEY, j JSON, b BIT(3) DEFAULT b'101', "
        "v VARBINARY(4) DEFAULT 'ab', s VARCHAR(9) DEFAULT 'it''s', n INT DEFAULT (1 + 1))"
    )
    queries = [
        """INSERT INTO t (id, j) VALUES (1, '{"b":1,  "a": [2]}'), (2, NULL)""",
        """UPDATE t SET j = '{"c":"é"}' WHERE id = 2""",
        "UPDATE t SET j = JSON_SET(j, '$.d', 1)",
    ]
    if MYSQLD:
        queries.append("INSERT INTO t (id) VALUES (1) AS new ON DUPLICATE KEY UPDATE n = new.id")
    for query in queries:
        pending = shop.start(query)
        assert "could not" not in str(facts(pending.asked())), query
        assert shop.ended(pending.answer(True)).ok


def test_a_result_names_a_type_of_the_databases_own(shop, counts_only):
    shop.direct("CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE orders ADD a mood, ADD b mood[]")
    assert shop.call("SELECT a, b FROM orders").value["types"] == ["mood", "mood[]"]
    assert shop.approved("UPDATE orders SET a = 'ok' RETURNING a").value["types"] == ["mood"]
