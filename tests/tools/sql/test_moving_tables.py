"""`into`, and workspace tables in a server's statements."""

import datetime
import decimal
import json
import tracemalloc

import pandas as pd
import pyarrow as pa
from pyarrow import csv, feather, parquet

from nbgate.gate.admin.explain import tools
from nbgate.tools.sql import job
from nbgate.tools.sql.source import ServerSource
from tests.support.mariadb import MYSQLD, numbers
from tests.tools.sql.sql_harness import facts, on, on_servers

ALL = [(1, "Oslo", 10), (2, "Oslo", None), (3, "Lima", 30)]
ODD = ["", "\ufeffa", "q\"\\'\n,{}", "NULL", "$$ 😀 %s", None]
KEPT_ALIVE = []
"""A memory pool must outlive what it has allocated."""


def into(shop, query, name, mode="unrestricted"):
    shop.configure(mode=mode)
    return shop.driver.start("sql", {"query": query, "source": "shop", "into": name})


def rows_of(table):
    return [tuple(row.values()) for row in table.to_pylist()]


@on("postgres", "postgres-psycopg2", "mariadb", "sqlite", "duckdb")
def test_into_gets_the_whole_result_as_a_change_that_can_be_undone(shop, monkeypatch):
    monkeypatch.setattr(job, "MAX_ROWS", 2)
    file = shop.site.workspace / "out" / "t.parquet"
    pending = into(shop, "SELECT * FROM orders ORDER BY id", "out/t.parquet", mode="ask")
    card = pending.asked()
    assert (card.kind, card.summary, file.exists()) == ("changes", "Add out/t.parquet", False)
    result = pending.answer(True).result()
    assert result.text.startswith("3 rows, 3 columns."), result.text
    assert "Applied:" in result.text
    assert rows_of(parquet.read_table(file)) == ALL
    assert shop.undo().ok
    assert not file.exists()


def test_each_suffix_gives_its_format(shop):
    def lines(path):
        return pa.Table.from_pylist(list(map(json.loads, path.read_text().splitlines())))

    def tabs(path):
        return csv.read_csv(path, parse_options=csv.ParseOptions(delimiter="\t"))

    readers = {"a.CSV": csv.read_csv, "a.tsv": tabs, "a.feather": feather.read_table}
    for name, read in {**readers, "a.jsonl": lines}.items():
        assert into(shop, "SELECT * FROM orders ORDER BY id", name).result().ok
        assert rows_of(read(shop.site.workspace / name)) == ALL


def test_types_are_kept_and_are_settled_by_all_rows(shop):
    query = """SELECT i, (ARRAY['', E'\\uFEFFa', E'"\\n', NULL])[i % 4 + 1] AS text, i > 1 AS flag,
        1.50::numeric(5, 2) AS price, TIMESTAMPTZ '2024-01-01 05:30+05:30' AS at {}
        FROM generate_series(0, 99) i"""
    noon = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    texts = ["", "\ufeffa", '"\n', None]
    plain = [(i, texts[i % 4], i > 1, decimal.Decimal("1.50"), noon) for i in range(100)]
    assert into(shop, query.format(""), "a.parquet").result().ok
    assert rows_of(parquet.read_table(shop.site.workspace / "a.parquet")) == plain
    late = ", CASE WHEN i = 99 THEN 12345.678 WHEN i > 50 THEN 1 END AS late"
    assert into(shop, query.format(late), "b.parquet").result().ok
    found = rows_of(parquet.read_table(shop.site.workspace / "b.parquet"))
    assert [row[:-1] for row in found] == plain
    assert [found[n][-1] for n in (0, 51, 99)] == [None, 1, decimal.Decimal("12345.678")]


@on("mariadb")
def test_into_on_mariadb_has_the_values_that_its_driver_gives(shop, counts_only):
    shop.direct(
        """CREATE TABLE t (i INT(6) ZEROFILL, s MEDIUMTEXT, l CHAR(3) CHARACTER SET latin1,
        n DECIMAL(9, 2), f DOUBLE, r FLOAT, b BLOB, j JSON, d DATE, z DATETIME(6), tm TIME, y YEAR,
        m ENUM('a'), bits BIT(9), nothing INT)""",
        f"""INSERT INTO t SELECT seq, repeat('😀', seq % 90), 'ñ', seq / 7, seq / 7e300, seq / 3,
        unhex('FFFEFB00'), '[1]', '2024-02-29', '2024-10-27 00:30:00.123456', '-30:00:01', 1999,
        'a', seq % 512, NULL FROM {numbers(9000)}""",
        "INSERT INTO t (i, s) VALUES (9001, repeat('x', 70000)), (NULL, NULL)",
    )
    query = "SELECT * FROM t ORDER BY i DESC"
    assert into(shop, query, "a.parquet").result().ok
    assert rows_of(parquet.read_table(shop.site.workspace / "a.parquet")) == shop.direct(query)
    shop.direct("SET sql_mode = ''", "UPDATE t SET d = '0000-00-00' WHERE i = 1")
    assert "`d` fit no one type" in into(shop, query, "b.parquet").result().text
    dates = parquet.read_table(shop.site.workspace / "b.parquet")["d"].to_pylist()
    assert dates[-3:] == ["2024-02-29", "0000-00-00", None]
    late = f"SELECT (SELECT city FROM orders WHERE seq > 5000) FROM {numbers(9000)}"
    assert "more than 1 row" in into(shop, late, "c.parquet").result().text
    assert into(shop, f"{query} LIMIT 0", "d.csv").result().text.startswith("0 rows, 15 columns")


def test_a_result_far_larger_than_what_is_held_in_memory(shop):
    pool = pa.proxy_memory_pool(earlier := pa.default_memory_pool())
    assert into(shop, "SELECT 1 AS a", "warm.parquet").result().ok
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        query = "SELECT i, repeat('x', 10000) AS text FROM generate_series(1, 30000) i"
        assert into(shop, query, "a.parquet").result().ok
        held = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(earlier)
        KEPT_ALIVE.append(pool)
    assert held < 150e6
    assert parquet.read_metadata(shop.site.workspace / "a.parquet").num_rows == 30_000


def test_a_failure_halfway_or_bad_input_leaves_the_file_alone(shop):
    file = shop.site.write("a.csv", "mine\n")
    for query, name, cause in [
        ("SELECT 1 / (9999 - i) FROM generate_series(1, 9999) i", "a.csv", "division by zero"),
        ("DELETE FROM orders RETURNING *", "a.csv", "must be a read"),
        ("SELECT 1", "a.xlsx", "must end in one of .parquet"),
        ("SELECT 1", "../a.csv", "must be in the workspace"),
    ]:
        assert cause in into(shop, query, name).result().text
    shop.configure(rules='[[rule]]\ndecision = "deny"\nwrites = "a.csv"')
    assert into(shop, "SELECT 1", "a.csv").result().status == "denied"
    assert (file.read_text(), len(shop.direct("SELECT * FROM orders"))) == ("mine\n", 3)


@on_servers
def test_scores_go_back_from_a_file_in_one_call(shop, counts_only):
    shop.site.write("scores.csv", "Scores of March\n\nid;score\n1;7\n3;\n9;1\n")
    query = {
        "postgres": "UPDATE orders o SET total = s.score FROM 'scores.csv' s WHERE s.id = o.id",
        "mariadb": "UPDATE orders o JOIN 'scores.csv' ON scores.id = o.id SET total = score",
    }
    pending = shop.start(query[shop.kind])
    assert facts(pending.asked()) == {"orders": ["2 rows edited, in total (2)"]}
    result = pending.answer(True).result()
    assert (result.ok, result.reads) == (True, ["scores.csv"]), result.text
    assert shop.direct("SELECT total FROM orders ORDER BY id") == [(7,), (None,), (None,)]


@on_servers
def test_the_values_of_an_input_arrive_exactly(shop):
    blob = "bytea" if shop.kind == "postgres" else "blob"
    shop.direct(f"CREATE TABLE t (i BIGINT, s TEXT, f DOUBLE PRECISION, d DATE, b {blob})")
    shop.configure(mode="unrestricted")
    frame = {
        "i": [2**62 + n for n in range(6)],
        "s": ODD,
        "f": [0.1, 1 / 3, 1e300, -1.5e-7, 2.0, None],
        "d": [datetime.date(2024, 2, 29)] * 5 + [None],
        "b": [b"\0\xff", b"", None, b"a", b"\\", b"'"],
    }
    pd.DataFrame(frame).to_pickle(shop.site.workspace / "frame.pickle")
    code = """
        import pandas as pd
        arguments = {"query": "INSERT INTO t SELECT * FROM df", "source": "shop"}
        print(nbgate.invoke("sql", arguments, inputs={"df": pd.read_pickle("frame.pickle")}).text)
    """
    assert "6 rows changed" in shop.site.script(code)
    assert shop.direct("SELECT * FROM t ORDER BY i") == list(zip(*frame.values(), strict=True))


def test_a_file_that_policy_hides_is_not_sent(shop):
    shop.site.write("hidden.csv", "id\n7\n")
    shop.configure(mode="unrestricted", rules='[[rule]]\ndecision = "deny"\nreads = "hidden.csv"')
    assert shop.call("INSERT INTO orders (id) SELECT id FROM 'hidden.csv'").status == "denied"
    assert "absent.csv cannot be sent" in shop.call("SELECT * FROM 'absent.csv'").text


@on("postgres", "mariadb", "sqlite", "duckdb")
def test_a_model_is_told_the_sources_and_lists_their_tables_with_no_card(shop):
    (info,) = (t for t in tools(shop.driver.gate.services, shop.driver.caller()) if t.name == "sql")
    kind = "mysql" if MYSQLD and shop.kind == "mariadb" else shop.kind
    assert f"the sources are: shop ({kind}" in info.description.lower()
    assert any("orders" in row for row in shop.rows("SHOW TABLES"))
    columns = shop.rows("DESCRIBE orders")
    assert [name in row for name, row in zip(("id", "city", "total"), columns, strict=True)] == [
        1
    ] * 3


@on("mariadb")
def test_another_kind_of_server_lists_its_tables_with_no_card_too(shop, monkeypatch):
    monkeypatch.setattr(ServerSource, "is_mysql", False)
    monkeypatch.setattr(ServerSource, "dialect", "tsql")
    kind = "INTEGER" if MYSQLD else "INTEGER(11)"
    assert shop.rows("DESCRIBE orders")[0] == ["id", kind, "NO", None, "primary"]
    assert shop.call("SELECT 1").status == "denied"
