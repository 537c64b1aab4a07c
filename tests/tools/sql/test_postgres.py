import pytest

from nbgate.tools.sql import job, plan
from nbgate.tools.sql.rows import writes
from tests.support.postgres import PASSWORD, USER
from tests.support.site import eventually

SLEEPERS = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
PURGE = "CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql"
drivers = pytest.mark.parametrize("shop", ["postgres", "postgres-psycopg2"], indirect=True)


@drivers
def test_a_function_that_writes_cannot_pass_as_a_read(shop):
    shop.direct(PURGE)
    assert "read-only transaction" in shop.call("SELECT purge()").text
    among_writes = shop.approved("INSERT INTO orders (id) VALUES (4); SELECT purge()")
    assert "read-only transaction" in among_writes.text
    assert shop.direct("SELECT count(*) FROM orders") == [(3,)]


@drivers
@pytest.mark.parametrize("how", ["timeout", "cancelled"])
def test_a_stopped_query_stops_on_the_server(shop, how):
    shop.configure(seconds=2 if how == "timeout" else 600)
    pending = shop.start("SELECT pg_sleep(600)")
    if how == "cancelled":
        eventually(lambda: shop.direct(SLEEPERS) == [(1,)])
        pending.job.cancel("Enough.")
    assert pending.result().error_code == how
    assert shop.direct(SLEEPERS) == [(0,)]


def test_a_cancelled_write_that_was_rolled_back_leaves_no_doubt_for_a_replay(shop):
    shop.configure(mode="unrestricted")
    pending = shop.start("DELETE FROM orders; SELECT pg_sleep(600)")
    eventually(lambda: shop.direct(SLEEPERS) == [(1,)])
    pending.job.cancel("Enough.")
    assert "rolled back" in (result := pending.result()).text
    assert not shop.driver.gate.record(result.call_id).effects_started
    assert shop.direct("SELECT count(*) FROM orders") == [(3,)]


@drivers
def test_a_month_is_not_made_thirty_days(shop):
    query = "SELECT interval '1 year 2 months 3 days', interval '36 hours', NULL::interval"
    assert shop.rows(query) == [["1 year 2 mons 3 days", "1 day, 12:00:00", None]]


def test_a_setting_cannot_make_the_server_find_a_second_statement(shop):
    hidden = r"SELECT 'a\' AS b, '; DROP TABLE orders; --'"
    result = shop.approved(f"SET standard_conforming_strings = off; EXPLAIN {hidden}")
    assert "multiple commands" in result.text
    assert shop.direct("SELECT count(*) FROM orders") == [(3,)]


def test_counting_moves_no_sequence_and_gives_up_in_time(shop, monkeypatch):
    monkeypatch.setattr(plan, "COUNT_SECONDS", 1.5)
    monkeypatch.setattr(writes, "PREVIEW_SECONDS", 1)
    assert shop.rows("SELECT 1") == [[1]]  # The first call also pays for the imports.
    shop.direct("CREATE TABLE log (id serial, city text)")
    pending = shop.start(
        "INSERT INTO log (city) SELECT city FROM orders;"
        "DELETE FROM orders WHERE pg_sleep(600) IS NULL"
    )
    assert pending.asked().warnings == (
        "Statement 1 would insert 3 rows in log.",
        "Statement 2 touches rows that could not be counted: it took too long",
        "It may not be possible to undo this, since not all its rows are known beforehand.",
    )
    assert shop.direct("SELECT is_called FROM log_id_seq") == [(False,)]


def test_each_call_is_counted_afresh_and_once(shop, cluster):
    body = "BEGIN RAISE LOG $$asked %$$, $$once$$; RETURN true; END"
    shop.direct(f"CREATE FUNCTION noted() RETURNS bool AS '{body}' LANGUAGE plpgsql")
    query = "DELETE FROM orders WHERE (SELECT noted())"
    assert shop.approved(query).text == "DELETE: 3 rows changed."
    assert (cluster.folder / "log").read_text().count("asked once") == 2
    assert shop.start(query).asked().warnings == ("It would delete 0 rows from orders.",)


def test_wide_rows_end_at_the_limit_on_bytes(shop, monkeypatch):
    monkeypatch.setattr(job, "MAX_BYTES", 10**7)
    result = shop.call("SELECT repeat('x', 999000), generate_series(1, 1000000)")
    assert (result.truncated, result.value["row_count"]) == (True, 10)
    assert "at most 10.0 MB" in result.text
    assert len(result.text) < 15_000


def test_a_write_is_completed_though_what_it_returns_is_cut(shop, monkeypatch):
    monkeypatch.setattr(job, "MAX_ROWS", 10)
    result = shop.approved("INSERT INTO orders (id) SELECT generate_series(4, 5000) RETURNING id")
    assert (result.ok, result.truncated) == (True, True)
    assert shop.direct("SELECT count(*) FROM orders") == [(5000,)]


def test_a_commit_that_is_refused_says_that_it_rolled_back(shop):
    shop.direct("CREATE TABLE once (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    text = shop.approved("INSERT INTO once VALUES (1), (1)").text
    assert "duplicate key" in text
    assert text.endswith("The transaction was rolled back.")


def test_an_empty_result_keeps_its_columns_and_show_works(shop):
    text = shop.call("SELECT id, city FROM orders WHERE false; SHOW transaction_read_only").text
    assert text.startswith("1. 0 rows, 2 columns.\nid (int4) | city (text)\n")
    assert text.endswith("\non")


@pytest.mark.parametrize(
    ("password", "tail", "cause"),
    [("wrong-guess", "", "authentication failed"), (PASSWORD, "x", "is not a SQLAlchemy URL")],
)
def test_a_failure_to_connect_gives_no_credentials_away(shop, cluster, password, tail, cause):
    shop.configure(url=cluster.url(password=password).replace("/postgres", f"{tail}/postgres"))
    result = shop.call("SELECT 1")
    assert cause in result.text
    assert password not in result.model_dump_json()
    assert USER not in result.text


def test_a_missing_driver_is_named_before_anyone_is_asked(harness):
    harness.configure(url="postgresql+pg8000://db.example.org/shop")
    result = harness.start("DELETE FROM t").result()
    assert "needs pg8000" in result.text
    assert "-m pip install" in result.text


def test_a_read_asks_where_no_transaction_can_be_held_to_reading(harness):
    harness.configure(url="mssql+pyodbc://db.example.org/shop")
    found = harness.start("SELECT 1")
    found.result()
    assert [event.risk for event in found.events if hasattr(event, "risk")] == ["L2"]


@pytest.mark.parametrize("driver_name", ["", "psycopg2"])
def test_a_database_with_no_encoding_is_read_and_written_as_utf_8(harness, cluster, driver_name):
    name = f"{cluster.new_database()}_ascii"
    with cluster.connect() as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0")
    harness.configure(url=cluster.url(name, driver_name))
    assert harness.approved("CREATE TABLE t (id int PRIMARY KEY, city text)").ok
    assert harness.approved("INSERT INTO t VALUES (1, 'Zürich')").ok
    assert harness.rows("SELECT city FROM t") == [["Zürich"]]
    assert harness.undo().ok
    assert harness.rows("SELECT count(*) FROM t") == [[0]]


def test_a_write_that_never_reached_the_server_does_not_stand_in_the_way_of_undo(shop):
    assert shop.approved("DELETE FROM orders").ok
    shop.configure(url=f"{shop.url}_missing")
    assert "Cannot connect" in shop.approved("DROP TABLE orders").text
    shop.configure(url=shop.url)
    assert shop.undo().ok
    assert shop.direct("SELECT count(*) FROM orders") == [(3,)]
