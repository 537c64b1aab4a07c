"""Undoing a write to a server."""

import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy.exc import DBAPIError

from nbgate.changes.change_set import ChangeSet
from nbgate.gate.admin.call_details import call_details
from nbgate.journal.history import Filter
from nbgate.tools.sql.engines.server import ServerEngine
from nbgate.tools.sql.rows.databases import postgres
from tests.support.kernel import Kernel
from tests.support.mariadb import MYSQLD, numbers
from tests.support.postgres import PASSWORD
from tests.support.site import REPOSITORY
from tests.tools.sql.sql_harness import facts, on, on_servers

TABLES = ("orders", "items", "notes")
TYPED = {
    "postgres": (
        "CREATE TYPE mood AS ENUM ('sad', 'ok')",
        """CREATE TABLE t ("the Key" int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, s text,
        c char(4), n numeric, f float8, r real, b bytea, j json, jb jsonb, a text[], i interval,
        z timestamptz, d date, m mood, u uuid, ip inet, bits bit(3), g int4range, ok bool,
        cash money, twice float8 GENERATED ALWAYS AS (r * 2) STORED)""",
        r"""INSERT INTO t VALUES (DEFAULT, E'a"b\\c\n\r,%s\\.', 'x', 1.500, 0.1 + 0.2::float8, 0.1,
        '\x00ff', '{"a":  1, "a": 2}', '[1.10]', '{"",NULL,"a,b"}', '1 mon -2 days 00:00:00.000001',
        '2024-10-27 00:30:00.123456+00', 'infinity', 'ok', gen_random_uuid(), '10.0.0.1', '101',
        '[1,3)', true, 1.5), (DEFAULT, '', NULL, 'NaN', '-0', 'Infinity', '', NULL, 'null', '{}',
        NULL, NULL, '0044-03-15 BC', NULL, NULL, NULL, NULL, 'empty', NULL, NULL)""",
    ),
    "mariadb": (
        "SET sql_mode = ''",  # MySQL's default refuses a date of zeros.
        f"""CREATE TABLE t (`the Key` VARCHAR(9) COLLATE utf8mb4_unicode_ci PRIMARY KEY, s TEXT,
        l VARCHAR(9) CHARACTER SET latin1, n DECIMAL(30, 10), f DOUBLE, r FLOAT, b BLOB, j JSON,
        z TIMESTAMP(6) NULL, d DATETIME, tm TIME(3), y YEAR, m ENUM('2', '1'), st SET('a', 'b'),
        bits BIT(64), big BIGINT UNSIGNED ZEROFILL, p POINT, bin BINARY(3),
        u {"CHAR(36)" if MYSQLD else "UUID"},
        stamp TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6), twice DOUBLE AS (r * 2) VIRTUAL)""",
        r"""INSERT INTO t VALUES ('é😀', 'a"b\\c\n\r,%s\0''', 'ñ', 12345678901234567890.0123456789,
        0.1e0 + 0.2e0, 0.123456789, X'00FF', '{"a":  1}', '2024-10-27 00:30:00.123456',
        '0000-00-00 00:00:00', '-838:59:58.5', 1999, '1', 'a,b', 18446744073709551615,
        18446744073709551615, POINT(1.5, 2), 'a', UUID(), DEFAULT, DEFAULT), ('', '', NULL, NULL,
        1e308, NULL, '', NULL, '0000-00-00 00:00:00', NULL, NULL, NULL, NULL, '', 0, 1, NULL, NULL,
        NULL, DEFAULT, DEFAULT)""",
    ),
}
EXACTLY = {
    "postgres": "SELECT t::text FROM t ORDER BY 1",
    "mariadb": "SELECT *, r + 0e0 FROM t ORDER BY 1",
}


@on("postgres", "postgres-psycopg2", "mariadb")
def test_undo_restores_a_cascade_and_can_itself_be_undone(family):
    before = family.dump(*TABLES)
    call = family.approved("DELETE FROM orders WHERE city = 'Oslo'")
    after = family.dump(*TABLES)

    def status():
        services = family.driver.gate.services
        remains = call_details(services, services.journal.calls.find(call.call_id).key).remains
        return remains.in_effect, remains.undone

    assert status() == (True, False)
    undo = family.undo()
    assert "items: 3 rows added." in undo.text, undo.text
    assert (family.dump(*TABLES), status()) == (before, (False, True))
    assert family.undo().error_code == "not_found"
    assert family.undo(undo).ok
    assert (family.dump(*TABLES), status()) == (after, (True, False))


@on_servers
def test_the_magic_and_the_command_line_undo_it_and_the_history_lists_it(family):
    family.configure(mode="unrestricted")
    before = family.dump(*TABLES)
    with closing(Kernel.start(family.site)) as kernel:
        kernel.run("%load_ext nbgate")
        cell = kernel.run('%tool invoke sql source=shop query="DELETE FROM orders WHERE id = 1"')
        assert ("To undo: %tool undo" in cell.text, "nbgate-undo" in cell.html) == (True, True)
        (row,) = family.driver.gate.services.journal.history.page(Filter(changed=True), 5).calls
        assert {file.path for file in row.files} == {f"{name} on shop" for name in TABLES}
        assert "orders: 1 row added" in kernel.run("%tool undo").text
    assert family.dump(*TABLES) == before
    assert family.call("DELETE FROM orders").ok
    done = family.site.cli("undo")
    assert (done.returncode, "items: 4 rows added" in done.stdout) == (0, True), done.stderr
    assert family.dump(*TABLES) == before


@on("mariadb")
def test_rows_of_every_length_are_read_whole_and_an_error_among_them_is_raised(shop, counts_only):
    shop.direct(
        "CREATE TABLE t (id INT PRIMARY KEY, s MEDIUMTEXT)",
        f"INSERT INTO t SELECT seq, repeat('x', seq % 600) FROM {numbers(4000)}",
        f"INSERT INTO t SELECT 4000 + seq, repeat('y', 65520 + seq) FROM {numbers(20)}",
    )
    before = shop.dump("t")
    assert shop.undo(shop.ended(shop.start("DELETE FROM t").approve())).ok
    assert shop.dump("t") == before
    pending = shop.start("UPDATE t SET s = (SELECT city FROM orders WHERE t.id > 3000)")
    assert "more than 1 row" in facts(pending.asked())["t"][0]
    pending.answer(False).result()


@on_servers
def test_every_type_comes_back_exactly(shop, counts_only):
    shop.direct(*TYPED[shop.kind])
    before = shop.direct(EXACTLY[shop.kind])
    names = "s n f r b j z d m bits u"
    for query in ("DELETE FROM t", f"UPDATE t SET {' = NULL, '.join(names.split())} = NULL"):
        assert shop.ended(shop.start(query).approve()).ok
        assert shop.direct(EXACTLY[shop.kind]) != before
        assert (undo := shop.undo()).ok, undo.text
        assert shop.direct(EXACTLY[shop.kind]) == before


@on_servers
@pytest.mark.parametrize(
    ("query", "since", "named"),
    [
        ("UPDATE orders SET total = 0", "UPDATE orders SET city = 'x' WHERE id = 2", "id = 2"),
        ("DELETE FROM orders WHERE id = 3", "INSERT INTO orders (id) VALUES (3)", "id = 3"),
        ("INSERT INTO orders (id) VALUES (4)", "INSERT INTO items VALUES (7, 4, '')", "id = 7"),
        ("DELETE FROM notes", "DELETE FROM items WHERE id = 4", "notes"),
        ("DELETE FROM notes", "ALTER TABLE notes ADD COLUMN more INT", "other columns"),
    ],
)
def test_undo_refuses_and_names_the_rows_that_stand_in_its_way(family, query, since, named):
    call = family.approved(query)
    family.direct(since)
    before = family.dump(*TABLES)
    undo = family.undo(call)
    assert (undo.ok, named in undo.text) == (False, True), undo.text
    assert undo.text.endswith("Nothing was changed.")
    assert family.dump(*TABLES) == before


@on_servers
def test_a_run_is_undone_with_its_files_and_then_asks_before_it_is_replayed(family):
    family.configure(mode="unrestricted")
    before = family.dump(*TABLES)
    code = """
        with nbgate.run("tidy"):
            nbgate.invoke("write_file", {"path": "a.txt", "content": "a"})
            for query in ("UPDATE orders SET id = id + 10", "DELETE FROM orders WHERE id = 11"):
                print(nbgate.invoke("sql", {"query": query, "source": "shop"}).replayed)
    """
    family.site.script(code)
    assert (undo := family.undo(run="tidy")).ok, undo.text
    assert (family.dump(*TABLES), (family.site.workspace / "a.txt").exists()) == (before, False)
    assert "True" not in family.site.script(code)


@on_servers
def test_a_total_that_a_trigger_keeps_is_restored_and_not_counted_twice(family, mariadb):
    if MYSQLD and family.kind == "mariadb":  # A row written twice would pass for a hidden cascade.
        ((name,),) = family.direct("SELECT DATABASE()")
        family.configure(url=mariadb.login_with("REFERENCES", name))
    change = "UPDATE orders SET total = total {} 1 WHERE id = {}.order_id"
    for event, body in (
        ("INSERT", change.format("+", "NEW")),
        ("DELETE", change.format("-", "OLD")),
    ):
        if family.kind == "postgres":
            family.direct(
                f"CREATE FUNCTION on_{event}() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN {body}; RETURN NULL; END $$"
            )
            body = f"EXECUTE FUNCTION on_{event}()"
        family.direct(f"CREATE TRIGGER on_{event} AFTER {event} ON items FOR EACH ROW {body}")
    family.configure(mode="unrestricted")
    before = family.dump(*TABLES)
    assert family.call("DELETE FROM items WHERE order_id = 1").ok
    assert family.direct("SELECT total FROM orders WHERE id = 1") == [(8,)]
    assert (undo := family.undo()).ok, undo.text
    assert family.dump(*TABLES) == before


@on_servers
def test_the_card_says_what_cannot_be_undone_and_undo_says_the_same(family, monkeypatch):
    family.direct("CREATE TABLE loose AS SELECT * FROM orders")
    cases = {
        "UPDATE loose SET total = 1": "loose has no primary key",
        "DROP TABLE loose": "does not take back DROP",
        "DELETE FROM notes": "undo_mb",
    }
    monkeypatch.setattr(ChangeSet, "has_room", lambda *_: False)
    for query, why in cases.items():
        pending = family.start(query)
        assert why in next(w for w in pending.asked().warnings if "cannot be undone" in w)
        assert why in family.undo(family.ended(pending.answer(True))).text


@on_servers
def test_unique_values_that_were_shifted_or_swapped_go_back(shop):
    shop.direct("CREATE TABLE t (id INT PRIMARY KEY, place INT UNIQUE)")
    shop.direct(f"INSERT INTO t VALUES {', '.join(f'({n}, {n})' for n in range(1, 1500))}")
    shop.configure(mode="unrestricted")
    before = shop.dump("t")
    for query in ("place - 1", "-place; UPDATE t SET place = 1500 + place"):
        assert shop.call(f"UPDATE t SET place = {query}").ok
        assert (undo := shop.undo()).ok, undo.text
        assert shop.dump("t") == before


def test_old_rows_give_way_to_the_undo_budget(shop):
    shop.direct("CREATE TABLE big AS SELECT i, md5(i::text) AS a FROM generate_series(1, 90000) i")
    shop.direct("ALTER TABLE big ADD PRIMARY KEY (i)")
    shop.configure(mode="unrestricted", rules="[changes]\nundo_mb = 1")
    first, _, last = (shop.call(f"DELETE FROM big WHERE i % 3 = {n}") for n in range(3))
    assert "no longer kept" in shop.undo(first).text
    assert shop.undo(last).ok
    assert shop.direct("SELECT count(*) FROM big") == [(30000,)]


def test_it_needs_no_right_but_to_read_and_write_the_tables(family, cluster):
    ((name,),) = family.direct("SELECT current_database()")
    family.direct(
        f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'",
        f"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC",
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON orders, items, notes TO {name}",
    )
    family.configure(url=cluster.url(name).replace("analyst", name))
    before = family.dump(*TABLES)
    assert family.undo(family.approved("DELETE FROM orders")).ok
    assert family.dump(*TABLES) == before
    family.direct(f"REVOKE INSERT ON items FROM {name}")
    assert (
        "lacks the right to INSERT on items"
        in family.start("DELETE FROM orders").asked().warnings[1]
    )


@on("mariadb")
def test_nor_does_it_on_mariadb(family, mariadb):
    ((name,),) = family.direct("SELECT DATABASE()")
    mariadb.as_root(
        f"CREATE USER {name}@localhost IDENTIFIED BY '{PASSWORD}'",
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON {name}.* TO {name}@localhost",
    )
    family.configure(url=mariadb.url(name).replace("analyst", name))
    before = family.dump(*TABLES)
    assert family.undo(family.ended(family.start("DELETE FROM orders").approve())).ok
    assert family.dump(*TABLES) == before
    family.direct("CREATE TRIGGER hidden AFTER UPDATE ON orders FOR EACH ROW DELETE FROM notes")
    assert "Other tables" in facts(family.start("UPDATE orders SET total = 0").approve().asked())


def test_large_and_partitioned_tables_and_shared_locks(family, monkeypatch):
    monkeypatch.setattr(postgres, "_LARGE_BYTES", -1)
    family.direct(
        "CREATE TABLE p (id serial PRIMARY KEY, a int) PARTITION BY RANGE (id)",
        "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (3)",
        "CREATE TABLE p2 PARTITION OF p DEFAULT",
        "INSERT INTO p (a) SELECT generate_series(1, 4)",
    )
    before = family.dump("p", *TABLES)
    query = "UPDATE p SET id = 9 WHERE id = 1; INSERT INTO p (a) VALUES (5);"
    query += "UPDATE orders SET total = 1"
    with family.connect() as other:
        other.execute("BEGIN; SELECT FROM orders FOR KEY SHARE")
        pending = family.start(query)
        assert facts(pending.asked())["p"][:2] == ["1 row removed", "2 rows added"]
        assert family.ended(pending.answer(True)).ok
    assert (undo := family.undo()).ok, undo.text
    assert family.dump("p", *TABLES) == before


@on_servers
@pytest.mark.parametrize("commits", [True, False])
def test_the_server_is_asked_about_a_commit_whose_answer_was_lost(family, monkeypatch, commits):
    def commit(engine):
        (engine.connection.commit if commits else engine.connection.rollback)()
        raise DBAPIError(None, None, OSError("gone"), connection_invalidated=True)

    with monkeypatch.context() as patch:
        patch.setattr(ServerEngine, "commit", commit)
        result = family.approved("DELETE FROM orders")
    assert (result.ok, "rolled back" in result.text) == (commits, not commits), result.text
    assert family.undo(result).ok == commits
    assert len(family.direct("SELECT * FROM items")) == 4


CRASH = """
import logging, os, pathlib, sys, types
from nbgate.tools.sql.engines.server import ServerEngine
from tests.support.driver import Driver

def commit(engine):
    if sys.argv[2] == "True":
        engine.connection.commit()
    os._exit(9)

ServerEngine.commit = commit
site = types.SimpleNamespace(workspace=pathlib.Path(sys.argv[1]))
Driver(site, logging.getLogger()).call(
    "sql", {"query": "DELETE FROM orders", "source": "shop"}, call_id="cut-off"
)
"""


@on_servers
@pytest.mark.parametrize("commits", [True, False])
def test_after_a_crash_at_the_commit_the_server_says_what_became_of_it(family, commits):
    family.configure(mode="unrestricted")
    argv = [sys.executable, "-c", CRASH, str(family.site.workspace), str(commits)]
    assert subprocess.run(argv, cwd=REPOSITORY).returncode == 9
    family.driver.restart()
    family.driver.gate.recover()
    result = family.driver.gate.services.journal.calls.find("cut-off").result
    assert result.status == ("ok" if commits else "cancelled"), result.text
    assert family.undo(result).ok == commits
    assert len(family.direct("SELECT * FROM items")) == 4


@on("mariadb")
@pytest.mark.parametrize("charset", ["utf8mb4", "latin1"])
def test_many_rows_with_cells_that_look_like_packets_come_back_exactly(shop, counts_only, charset):
    shop.configure(url=f"{shop.url}&charset={charset}")
    texts = "'', '😀', CONCAT('a', CHAR(0), CHAR(0), 'b'), REPEAT('é', seq % 400)"
    shop.direct(
        "CREATE TABLE t (id INT(7) ZEROFILL PRIMARY KEY, a TEXT, b TEXT, c TEXT CHARSET latin1)",
        f"INSERT INTO t SELECT seq, ELT(seq DIV 50 % 40, {texts}), IF(seq % 700, NULL, ''), "
        f"IF(seq % 350, 'ß', '') FROM {numbers(30000)}",
    )
    before = shop.direct("SELECT * FROM t")
    assert shop.ended(shop.start("DELETE FROM t").approve()).ok
    assert shop.undo().ok
    assert shop.direct("SELECT * FROM t") == before
