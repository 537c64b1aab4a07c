"""A large UPDATE on MariaDB, whose old rows a second connection reads while it runs."""

import threading

import pymysql
import pytest

from nbgate.gate.approval.questions import ROWS_CHANGED
from nbgate.tools.sql.rows.recorders import mysql_bulk_update
from nbgate.tools.sql.rows.recorders.mysql_bulk_update import BulkUpdate
from tests.support.postgres import PASSWORD
from tests.support.site import eventually
from tests.tools.sql.sql_harness import facts, on

pytestmark = [on("mariadb"), pytest.mark.usefixtures("counts_only")]


@pytest.fixture
def started(monkeypatch):
    """Every update counts as large. Lists whether each one got its second connection."""
    answers, start = [], BulkUpdate.start

    def spy(bulk, stack):
        answers.append(start(bulk, stack))
        return answers[-1]

    monkeypatch.setattr(mysql_bulk_update, "MIN_ROWS", 1)
    monkeypatch.setattr(BulkUpdate, "start", spy)
    return answers


def test_it_asks_once_and_is_undone_exactly(shop, started):
    shop.direct(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, s TEXT, KEY (n), "
        "stamp TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6))",
        "INSERT INTO t (id, n, s) SELECT seq, -seq, seq FROM seq_1_to_3000",
    )
    before = shop.dump("t")
    for query in (
        "UPDATE t SET N = n DIV 2 * 2",
        "UPDATE t AS a SET a.s = NULL, n = 0 WHERE n BETWEEN -9 AND -2 OR a.id IN (70, 900)",
    ):
        result = shop.ended(shop.start(query).approve())
        assert shop.dump("t") != before
        assert (undo := shop.undo(result)).ok, undo.text
        assert shop.dump("t") == before
    assert started == [True, True]


def test_it_is_not_for_keys_joins_or_conditions_beyond_the_row(family, started):
    for query in (
        "UPDATE orders SET total = 1, id = IF(id = 1, 9, id)",
        "UPDATE orders JOIN items ON order_id = orders.id SET total = 2",
        "UPDATE orders SET total = 3 WHERE id IN (SELECT order_id FROM items)",
        "UPDATE orders SET total = 4 WHERE id < UNIX_TIMESTAMP()",
        "UPDATE orders SET total = 5 ORDER BY id LIMIT 1",
        "SELECT 1; UPDATE orders SET total = 6",
    ):
        assert family.ended(family.start(query).approve()).ok
    assert started == []


def test_a_value_that_is_committed_while_it_waits_for_its_locks_is_asked_about(shop, started):
    pending = shop.start("UPDATE orders SET total = 0")
    pending.asked()
    with shop.connect() as other:
        other.cursor().execute("BEGIN")
        other.cursor().execute("UPDATE orders SET total = 77 WHERE id = 3")
        later = threading.Timer(0.5, lambda: other.cursor().execute("COMMIT"))
        later.start()
        assert pending.answer(True).asked().warnings[0] == ROWS_CHANGED
        later.join()
    assert shop.undo(shop.ended(pending.answer(True))).ok
    assert (shop.direct("SELECT total FROM orders"), started) == ([(10,), (None,), (77,)], [1, 1])


def test_nobody_can_write_its_rows_between_the_lock_and_the_update(shop, started, monkeypatch):
    shop.direct("CREATE INDEX covering ON orders (total)")
    start, errors = BulkUpdate.start, []

    def intrude(bulk, stack):
        answer = start(bulk, stack)
        for query in (
            "UPDATE orders SET city = 'x' WHERE id = 3",
            "UPDATE orders SET total = 30 WHERE id = 2",
            "INSERT INTO orders VALUES (4, 'x', 30)",
        ):
            try:
                shop.direct("SET innodb_lock_wait_timeout = 0", query)
            except pymysql.OperationalError as error:
                errors.append(error.args[0])
        return answer

    monkeypatch.setattr(BulkUpdate, "start", intrude)
    assert shop.ended(shop.start("UPDATE orders SET city = '' WHERE total = 30").approve()).ok
    assert (started, errors) == ([True], [1205] * 3)


def test_a_column_that_a_brand_new_trigger_sets_is_asked_about(shop, started, monkeypatch):
    trigger = "CREATE TRIGGER t BEFORE UPDATE ON orders FOR EACH ROW SET NEW.city = 'Rome'"
    start = BulkUpdate.start
    monkeypatch.setattr(BulkUpdate, "start", lambda *given: shop.direct(trigger) or start(*given))
    again = shop.start("UPDATE orders SET total = 0").approve().asked()
    assert facts(again)["orders"] == ["3 rows edited, in city (3), total (3)"]
    assert started == [True]


def test_a_login_with_one_connection_reads_the_rows_itself(shop, mariadb, started):
    ((name,),), url = shop.direct("SELECT DATABASE()"), shop.url
    mariadb.as_root(
        f"CREATE USER {name}@localhost IDENTIFIED BY '{PASSWORD}' WITH MAX_USER_CONNECTIONS 1",
        f"GRANT SELECT, UPDATE ON {name}.* TO {name}@localhost",
    )
    shop.configure(url=url.replace("analyst", name))
    before = shop.dump("orders")
    pending = shop.start("UPDATE orders SET total = 0")
    pending.asked()
    with mariadb.connect(user="root", password="") as root:
        listed = "SELECT 1 FROM information_schema.processlist WHERE user = %s"
        eventually(lambda: not root.cursor().execute(listed, [name]))
    result = shop.ended(pending.answer(True))
    shop.configure(url=url)
    assert shop.undo(result).ok
    assert (shop.dump("orders"), started) == (before, [False])
