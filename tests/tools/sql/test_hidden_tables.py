"""Writes and their undo, where a table that the login cannot read refers to the rows."""

import pytest

from tests.support.postgres import PASSWORD
from tests.tools.sql.sql_harness import facts, on

pytestmark = pytest.mark.usefixtures("counts_only")

ACTIONS = ["RESTRICT", "CASCADE", "SET NULL"]
CODES = "ALTER TABLE orders ADD code INT UNIQUE"
LOG = "CREATE TABLE log (id SERIAL PRIMARY KEY, n INT)"
LOGGED = (
    "CREATE TRIGGER logged AFTER DELETE ON orders FOR EACH ROW BEGIN /* not FROM notes */ "
    "INSERT INTO log (n) SELECT count(*) FROM items; END"
)


class Hidden:
    """A table `t` in a database on which the login has no right."""

    def __init__(self, shop, server):
        ((self.seen,),) = shop.direct("SELECT DATABASE()")
        self._shop, self._server, self._name = shop, server, f"hidden_{self.seen}"
        server.as_root(f"CREATE DATABASE {self._name}")

    def refer(self, parent, action):
        self.run(
            f"CREATE TABLE t (n INT, FOREIGN KEY (n) REFERENCES {self.seen}.{parent} "
            f"ON DELETE {action} ON UPDATE {action})"
        )

    def run(self, statement):
        with self._server.connect(self._name, "root", "") as root, root.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def reveal(self, right):
        self._shop.configure(url=self._server.login_with(right, self.seen))


@pytest.fixture
def hidden(shop, mariadb):
    return Hidden(shop, mariadb)


def second_card(shop, query):
    pending = shop.start(query)
    again = pending.approve().asked()
    pending.answer(False).result()
    return again


@on("mariadb")
def test_a_cascade_out_of_sight_is_not_committed_unseen(family, hidden):
    hidden.refer("items (id)", "CASCADE")
    hidden.run("INSERT INTO t VALUES (4)")
    family.direct("DELETE FROM notes WHERE item_id = 4")
    before = family.dump("orders", "items", "notes")
    queries = ["DELETE FROM orders WHERE id = 3", "UPDATE items SET id = 9 WHERE id = 4"]
    if not family.direct("SELECT 1 FROM DUAL WHERE VERSION() LIKE '9.6.%'"):  # It sets off none.
        queries.append("REPLACE INTO items VALUES (4, 3, 'jar')")
    for query in queries:
        again = second_card(family, query)
        assert "cannot see" in facts(again)["Other tables"][0], query
        assert any("cannot be undone" in warning for warning in again.warnings)
        assert family.dump(*before) == before
    for query in ("UPDATE items SET name = 'x'", "DELETE FROM items WHERE 0", "DELETE FROM notes"):
        assert family.ended(family.start(query).approve()).ok
    assert family.ended(family.start("DELETE FROM items").approve().approve()).ok
    assert family.direct("SELECT * FROM items") == []


@on("mariadb")
def test_a_trigger_neither_hides_such_a_cascade_nor_passes_for_one(family, hidden):
    family.direct(LOG, LOGGED)
    pending = family.start("DELETE FROM orders WHERE id = 1")
    assert facts(pending.approve().asked()).keys() == {"orders", "items", "notes", "log"}
    assert family.ended(pending.answer(True)).ok
    hidden.refer("orders (id)", "CASCADE")
    hidden.run("INSERT INTO t VALUES (3)")
    again = second_card(family, "DELETE FROM orders WHERE id = 3")
    assert "cannot see" in facts(again)["Other tables"][0]
    assert hidden.run("SELECT * FROM t") == [(3,)]


@on("mariadb")
def test_a_cascade_from_the_rows_that_a_trigger_deletes_is_found_too(family, hidden):
    family.direct("CREATE TRIGGER tidy AFTER INSERT ON orders FOR EACH ROW DELETE FROM notes")
    hidden.refer("notes (id)", "CASCADE")
    hidden.run("INSERT INTO t VALUES (1)")
    again = second_card(family, "INSERT INTO orders (id) VALUES (4)")
    assert "cannot see" in facts(again)["Other tables"][0]


@on("mariadb")
def test_a_write_that_cannot_be_checked_says_so_on_its_first_card(shop, hidden):
    def unknown(query):
        pending = shop.start(f"{query}; CREATE TABLE more (n INT)")
        card = pending.asked()
        pending.answer(False).result()
        return facts(card).get("Other tables")

    assert "cannot see" in unknown("DELETE FROM orders")[0]
    assert unknown("UPDATE orders SET total = 0") is None
    hidden.reveal("REFERENCES")
    assert unknown("DELETE FROM orders") is None


@on("mariadb")
@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize(
    ("column", "query"),
    [("id", "INSERT INTO orders (id) VALUES (4)"), ("code", "UPDATE orders SET code = id + 1")],
)
def test_undo_neither_orphans_nor_loses_rows_out_of_sight(shop, hidden, action, column, query):
    shop.direct(CODES)
    hidden.refer(f"orders ({column})", action)
    shop.configure(mode="unrestricted")
    call = shop.call(query)
    hidden.run("INSERT INTO t VALUES (4)")
    before = shop.dump("orders")
    undo = shop.undo(call)
    assert (undo.ok, shop.dump("orders"), hidden.run("SELECT * FROM t")) == (False, before, [(4,)])
    if column == "id" or action == "RESTRICT":  # Otherwise MariaDB knew it at the write.
        assert "cannot see" in undo.text
        hidden.run("DELETE FROM t")
        hidden.reveal("SELECT, REFERENCES")
        assert (undo := shop.undo(call)).ok, undo.text


@on("mariadb")
def test_undo_goes_ahead_where_no_hidden_row_stands_in_its_way(family, hidden):
    family.direct(
        CODES,
        "ALTER TABLE orders ADD up INT, ADD FOREIGN KEY (up) REFERENCES orders (id)",
        "UPDATE orders SET code = id",
    )
    hidden.refer("orders (id)", "RESTRICT")
    hidden.run("INSERT INTO t VALUES (1)")
    family.configure(mode="unrestricted")
    before = family.dump("orders", "items", "notes")
    for query in (
        "INSERT INTO orders (id, up) VALUES (4, 1), (5, 4), (6, 5); "
        "INSERT INTO items VALUES (9, 6, ''); UPDATE notes SET item_id = 9",
        "UPDATE orders SET id = 7 WHERE id = 3",
        "UPDATE orders SET code = code - 1",
        "UPDATE orders SET code = -code; UPDATE orders SET code = 4 + code",
    ):
        assert family.call(query).ok
        assert (undo := family.undo()).ok, (query, undo.text)
        assert family.dump(*before) == before


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("has_row_security", [False, True])
def test_the_same_holds_on_postgres(shop, cluster, action, has_row_security):
    ((name,),) = shop.direct("SELECT current_database()")
    shop.direct(
        f"CREATE TABLE t (n int REFERENCES orders ON DELETE {action}); INSERT INTO t VALUES (1)",
        f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; GRANT ALL ON orders TO {name}",
    )
    if has_row_security:
        shop.direct(f"GRANT ALL ON t TO {name}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    shop.configure(url=cluster.url(name).replace("analyst", name))
    if action != "RESTRICT":
        pending = shop.start("DELETE FROM orders WHERE id = 1")
        assert "may not read all its rows" in facts(pending.asked())["t"][0]
        pending.answer(False).result()
    call = shop.approved("INSERT INTO orders (id) VALUES (4)")
    shop.direct("INSERT INTO t VALUES (4)")
    before = shop.dump("orders", "t")
    undo = shop.undo(call)
    assert (undo.ok, shop.dump("orders", "t")) == (False, before), undo.text
    shop.direct("DELETE FROM t WHERE n = 4")
    assert (undo := shop.undo(call)).ok, undo.text


@on("mariadb")
def test_rights_on_each_table_are_enough_for_cascades_and_undo(family, mariadb):
    ((name,),) = family.direct("SELECT DATABASE()")
    tables = ("orders", "items", "notes")
    before = family.dump(*tables)

    def card_of(query):
        pending = family.start(query)
        card = pending.asked()
        result = family.ended(pending.answer(True))
        assert family.dump(*tables) != before
        undone = family.undo(result)
        assert (undone.ok, family.dump(*tables)) == (True, before), undone.text
        return card.warnings, facts(card)

    queries = ("DELETE FROM orders WHERE id = 3", "INSERT INTO items VALUES (9, 3, 'jar')")
    owners = list(map(card_of, queries))
    assert "items" in owners[0][1]
    family.configure(url=mariadb.login_to_tables(name, tables))
    assert list(map(card_of, queries)) == owners
