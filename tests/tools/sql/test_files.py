"""DuckDB on the workspace's files."""

import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import duckdb
import pytest

from nbgate.core.call import Interpreter
from nbgate.core.exhibit import TableExhibit

RAW = '[[rule]]\ndecision = "deny"\nwrites = "data/raw/**"\n'


def test_csv_parquet_and_json_are_read_from_the_kernels_folder(either):
    site = either.site
    site.write("nbgate.toml", "")
    site.write("work/a.csv", "id,city\n1,Oslo\n2,Lima\n")
    site.write("work/duckdb.py", "raise SystemExit")
    site.write("b.json", '[{"id": 1, "n": 5}]')
    duckdb.connect().execute(f"COPY (SELECT 1 id, 2.5 x) TO '{site.workspace}/work/c.parquet'")
    query = (
        "SELECT a.city, n, x FROM 'a.csv' JOIN '../b.json' USING (id) JOIN '*.parquet' USING (id)"
    )
    caller = either.driver.caller(folder="work")
    pending = either.driver.start("sql", {"query": query}, caller=caller)
    assert pending.result().text == (
        "1 row, 3 columns.\ncity (VARCHAR) | n (BIGINT) | x (DECIMAL(2,1))\nOslo | 5 | 2.5"
    )
    (shown,) = [event.exhibit for event in pending.events if hasattr(event, "exhibit")]
    assert shown == TableExhibit(
        columns=("city", "n", "x"), rows=(("Oslo", "5", "2.5"),), caption="1 row, 3 columns"
    )


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("SELECT 'drop table'", "ok"),
        ("WITH a AS (SELECT 1) SELECT * FROM a", "ok"),
        ("CREATE TEMP TABLE a AS SELECT 'x;' b; PIVOT a ON b USING count(*)", "ok"),
        ("CREATE TABLE a AS SELECT 1", "denied"),
        ("SELECT 1; DELETE FROM t", "denied"),
    ],
)
def test_reads_run_and_the_rest_asks(harness, query, status):
    result = harness.call(query)
    assert (result.status, result.decider) == (status, "policy" if result.ok else "headless")


def test_an_export_is_a_write_of_its_file(either):
    either.site.write("out/a.csv", "old")
    pending = either.start("COPY (FROM range(2)) TO 'out/a.csv'")
    card = pending.asked()
    assert (card.risk_level, [f.label for f in card.findings]) == ("L1", ["write out/a.csv"])
    assert ("2 rows" in card.warnings[0], either.site.read("out/a.csv")) == (True, "old")
    result = pending.answer(True).result()
    assert [(c.path, c.kind) for c in result.changes] == [("out/a.csv", "modified")], result.text
    assert either.site.read("out/a.csv") == "range\n0\n1\n"


def test_an_export_can_go_to_a_new_folder_and_outside(either):
    outside = either.site.folder / "share" / "a.csv"
    result = either.approved(f"COPY (SELECT 1 a) TO 'new/a.csv'; COPY (SELECT 2 a) TO '{outside}'")
    assert result.ok, result.text
    assert (either.site.read("new/a.csv"), outside.read_text()) == ("a\n1\n", "a\n2\n")


def test_an_export_that_fills_a_folder_is_more_than_a_write_of_one_file(harness):
    harness.site.write("data/a.csv", "kept")
    pending = harness.start("COPY (SELECT 1 a, 2 b) TO 'data' (PARTITION_BY a, OVERWRITE)")
    assert ("data/a.csv", "deleted") in [(c.path, c.kind) for c in pending.asked().changes]
    assert (pending.answer(False).result().ok, harness.site.read("data/a.csv")) == (False, "kept")
    assert harness.approved("COPY (SELECT 1 a, 2 b) TO 'parts' (PARTITION_BY a)").ok
    assert harness.site.read("parts/a=1/data_0.csv") == "b\n2\n"


def test_the_rules_of_a_source_hold_for_its_file(either):
    file = either.site.workspace / "hr.duckdb"
    with duckdb.connect(file) as connection:
        connection.execute("CREATE TABLE pay AS SELECT 'canary' AS name")
    source = (
        '[source.hr]\nurl = "duckdb:///hr.duckdb"\n[[rule]]\ndecision = "deny"\nsource = "hr"\n'
    )
    either.configure(mode="unrestricted", rules=source + 'sql = "ddl"')
    assert either.rows("FROM read_duckdb('hr.duckdb')") == [["canary"]]
    assert 'Use source="hr"' in either.call("ATTACH 'hr.duckdb'; DROP TABLE hr.pay").text
    unnamed = either.call("COPY (SELECT 1) TO 'a.csv'; COPY (SELECT 1) TO ('hr.' || 'duckdb')")
    assert unnamed.text.startswith("Statement 2 of 2 (COPY) failed")
    either.configure(rules=source)
    assert 'Use source="hr"' in either.call("FROM 'hr.duckdb'").text
    assert "Permission denied" in either.call("FROM read_blob('hr.' || 'duckdb')").text


def test_a_value_keeps_what_arrow_would_lose(harness):
    values = {
        "'12:00:00+02'::TIMETZ": "12:00:00+02",
        f"{2**128 - 1}::UHUGEINT": str(2**128 - 1),
        f"{2**127 - 1}::HUGEINT": str(2**127 - 1),
        "'101'::BIT": "101",
        "123::BIGNUM": "123",
        "INTERVAL 1234567 SECOND": "14 days, 6:56:07",
        "TIMESTAMP_NS '2024-01-01 00:00:00.123456789'": "2024-01-01T00:00:00.123456789",
    }
    assert harness.rows(f"SELECT {', '.join(values)}") == [list(values.values())]


def test_no_file_is_written_against_a_rule_or_without_being_named(either):
    either.configure(mode="unrestricted", rules=RAW)
    either.site.write("data/raw/a.csv", "kept")
    assert either.call("COPY (SELECT 1) TO 'data/raw/a.csv'").status == "denied"
    assert either.call("COPY (SELECT 1) TO ('unnamed' || '.csv')").status == "error"
    assert either.call("EXPORT DATABASE 'dump'").status == "error"
    assert [path.name for path in either.site.workspace.iterdir()] == ["data"]
    assert either.site.read("data/raw/a.csv") == "kept"


def test_hidden_files_stay_hidden_and_outside_ones_ask(either):
    either.site.write(".env", "KEY=canary")
    outside = either.site.folder / "outside.csv"
    outside.write_text("a\n7\n")
    assert either.call("FROM read_text('.env')").decider == "policy"
    assert "canary" not in either.call("FROM read_text('.e' || 'nv')").text
    assert either.call(f"FROM '{outside}'").decider == "headless"
    assert either.approved(f"FROM '{outside}'").value["rows"] == [[7]]


def test_no_extension_is_downloaded(harness):
    result = harness.call("FROM sqlite_scan('a.db', 't')")
    assert result.status == "error"
    assert "downloads no extension" in result.text


def test_a_kernel_that_lacks_the_extra_is_told_how_to_install_it(harness):
    prefix = harness.site.folder / "venv"
    venv.create(prefix, symlinks=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    for pattern in ("pydantic*", "annotated_types", "typing_extensions.py", "typing_inspection"):
        for path in Path(sysconfig.get_path("purelib")).glob(pattern):
            (shutil.copytree if path.is_dir() else shutil.copy)(path, packages / path.name)
    python = Interpreter(
        executable=f"{prefix}/bin/python", prefixes=(str(prefix), sys.base_prefix), import_paths=()
    )
    caller = harness.driver.caller().model_copy(update={"interpreter": python})
    result = harness.driver.call("sql", {"query": "SELECT 1"}, caller=caller)
    assert result.text.endswith(f"{prefix}/bin/python -m pip install 'nbgate[data]'")


def test_with_no_sandbox_a_read_asks(harness):
    harness.configure(backend="none")
    assert harness.call("SELECT 1").decider == "headless"
    assert harness.approved("SELECT 1").value["rows"] == [[1]]


def test_a_cell_cannot_pass_for_another_row_or_column(harness):
    text = harness.call("SELECT 'a' || chr(10) || 'b' a, 'c | d' b, 'NULL' c, '' d, NULL e").text
    assert text.endswith('\na\\nb | "c | d" | "NULL" | "" | NULL')


def test_too_many_statements_are_refused_with_the_limit(either):
    result = either.driver.start("sql", {"query": "SELECT 1;" * 10_001}).result()
    assert result.status == "error"
    assert "more than 10,000 statements, so nothing ran" in result.text
