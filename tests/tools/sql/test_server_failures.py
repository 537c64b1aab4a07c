"""After a failure on a server, the result says truly what is left."""

import pytest

from nbgate.tools.sql.source import ServerSource
from tests.support.postgres import PASSWORD
from tests.support.site import eventually
from tests.tools.sql.sql_harness import on

on_mariadb = on("mariadb")
TYPO = "INSERT INTO ordrs VALUES (1)"
TOTAL = "SELECT count(*), sum(total) FROM orders"
SLEEPERS = "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'"


@on_mariadb
@pytest.mark.parametrize(
    ("query", "said", "total"),
    [
        (f"TRUNCATE orders; {TYPO}", "Statement 1 (TRUNCATE) took effect", (0, None)),
        (
            "DROP TABLE orders; CREATE TABLE orders (id INTEGR)",
            "Statement 1 (DROP) took effect",
            None,
        ),
        (
            "UPDATE orders SET total = 1; ALTER TABLE orders DROP COLUMN nope",
            "Statement 1 (UPDATE) took effect",
            (3, 3),
        ),
        (
            f"CREATE TABLE t (a INT); SELECT 1; DELETE FROM orders; {TYPO}",
            "Statement 3 (DELETE) had no effect",
            (3, 40),
        ),
    ],
)
def test_ddl_commits_what_came_before_and_the_card_and_the_result_say_so(shop, query, said, total):
    pending = shop.start(query)
    assert any("commits these statements one by one" in w for w in pending.asked().warnings)
    result = pending.answer(True).result()
    assert said in result.text
    assert "was rolled back" not in result.text
    assert "cannot be undone: it failed, and the server may have kept" in shop.undo(result).text
    assert (shop.direct(TOTAL)[0] if shop.direct("SHOW TABLES LIKE 'orders'") else None) == total


@on_mariadb
@pytest.mark.parametrize("failing", [TYPO, "ALTER TABLE orders DRPO x"])
def test_a_rollback_is_reported_where_there_was_one(shop, failing):
    text = shop.approved(f"DELETE FROM orders; {failing}").text
    assert text.endswith("The transaction was rolled back.")
    assert shop.direct(TOTAL) == [(3, 40)]


@on_mariadb
def test_a_myisam_table_keeps_its_changes(shop):
    shop.direct("ALTER TABLE orders ENGINE = MyISAM")
    text = shop.approved(f"DELETE FROM orders WHERE id = 1; {TYPO}").text
    assert "1 (DELETE)" in text.partition("may have taken effect")[0]
    assert "MyISAM" in text
    assert shop.direct(TOTAL) == [(2, 30)]


@on_mariadb
def test_a_procedure_that_commits_leaves_the_statements_up_to_it_in_doubt(shop):
    shop.direct("CREATE PROCEDURE done() COMMIT")
    text = shop.approved(f"DELETE FROM orders; CALL done(); {TYPO}").text
    assert "Statements 1 (DELETE)" in text.partition("may have taken effect")[0]
    assert shop.direct(TOTAL) == [(0, None)]


@on_mariadb
@pytest.mark.parametrize("how", ["timeout", "cancelled"])
def test_a_stopped_statement_stops_on_the_server(shop, how):
    assert shop.rows("SELECT 1") == [[1]]
    shop.configure(mode="unrestricted", seconds=2 if how == "timeout" else 600)
    pending = shop.start("CREATE TABLE slow AS SELECT id, sleep(200) AS s FROM orders")
    if how == "cancelled":
        eventually(lambda: shop.direct(SLEEPERS) == [(1,)])
        pending.job.cancel("Enough.")
    assert pending.result().error_code == how
    assert (shop.direct(SLEEPERS), shop.direct("SHOW TABLES LIKE 'slow'")) == ([(0,)], [])


@on_mariadb
def test_a_function_that_writes_cannot_pass_as_a_read(shop):
    shop.direct("ALTER TABLE orders ENGINE = MyISAM")
    shop.direct("CREATE FUNCTION wipe() RETURNS INT BEGIN DELETE FROM orders; RETURN 1; END")
    assert "READ ONLY" in shop.call("SELECT wipe()").text
    assert shop.direct(TOTAL) == [(3, 40)]


@on_mariadb
def test_a_backslash_that_the_server_would_read_differently_is_refused(shop, mariadb):
    mariadb.as_root("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES'")
    try:
        assert "Double the quote" in shop.call(r"SELECT 'a\', 2 -- '").text
    finally:
        mariadb.as_root("SET GLOBAL sql_mode = DEFAULT")


@on_mariadb
def test_a_failure_to_connect_says_that_nothing_ran(shop, mariadb):
    shop.configure(mode="unrestricted", url=mariadb.url("case0", password=f"not-{PASSWORD}"))
    result = shop.call("DELETE FROM orders")
    assert result.text.endswith("Nothing ran.")
    assert PASSWORD not in result.model_dump_json()


@on_mariadb
def test_another_kind_of_server_is_never_said_to_have_rolled_back(shop, monkeypatch):
    monkeypatch.setattr(ServerSource, "is_mysql", False)
    pending = shop.start(f"TRUNCATE orders; {TYPO}")
    assert any("may commit statements one by one" in w for w in pending.asked().warnings)
    result = pending.answer(True).result()
    assert "1 (TRUNCATE)" in result.text.partition("may have taken effect")[0]
    assert "cannot be undone: nbgate reads the rows of" in shop.undo(result).text


def test_copy_to_standard_output_is_refused_with_the_way_to_do_it(shop, caplog):
    result = shop.start("COPY (SELECT 1) TO STDOUT").result()
    assert (result.status, "`into`" in result.text, caplog.text) == ("error", True, "")
