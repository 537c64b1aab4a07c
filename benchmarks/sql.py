"""A warm `sql` call on local files, beside the same query in the `python` worker.

Both are whole calls from a kernel, and both give the model the result as text. `sql` also gives
the kernel a DataFrame. In the worker, DuckDB's connection and every import last between calls.

Calls are 50 ms apart. `sql` makes a new DuckDB database for the next call in that time, so the last
row, which has no target, shows a call that must wait for that.
"""

import argparse
import sqlite3
import sys
from contextlib import closing

import duckdb

from benchmarks.harness.race import Table, race
from benchmarks.harness.rig import Rig, rig
from benchmarks.summary import ORDERS
from tests.support.site import Site

CALLS, GAP, TARGET = 5, 0.05, 2
QUERY = "SELECT status, count(*) AS n, sum(price) + {{n}} AS total FROM {} GROUP BY 1 ORDER BY 1"
"""`n` differs for each call."""
SIZES = (1_000, 100_000)
ON_FILE = "duckdb.sql({!r}).df()"
ON_DATABASE = "c = {}; rows = c.execute({{!r}}).fetchall(); c.close(); rows"
SOURCES = {
    "CSV": ("'orders{}.csv'", None, ON_FILE),
    "Parquet": ("'orders{}.parquet'", None, ON_FILE),
    "SQLite": ("orders{}", "lite", ON_DATABASE.format("sqlite3.connect('shop.db')")),
    "DuckDB": ("orders{}", "duck", ON_DATABASE.format("duckdb.connect('shop.duckdb', True)")),
}
POLICY = """
source.lite.url = "sqlite:///shop.db"
source.duck.url = "duckdb:///shop.duckdb"
"""


def prepare(site: Site) -> None:
    folder = site.workspace
    with (
        duckdb.connect(folder / "shop.duckdb") as duck,
        closing(sqlite3.connect(folder / "shop.db")) as lite,
    ):
        for rows in SIZES:
            duck.execute(f"CREATE TABLE orders{rows} AS {ORDERS.format(rows=rows)}")
            for suffix in ("csv", "parquet"):
                duck.execute(f"COPY orders{rows} TO '{folder}/orders{rows}.{suffix}'")
            duck.table(f"orders{rows}").df().to_sql(f"orders{rows}", lite, index=False)


def measure(ours: Rig, way: str, table: Table, rounds: int) -> None:
    ours.run("call('python', {'code': 'import duckdb, sqlite3'})")
    cases = [(name, rows, GAP) for name in SOURCES for rows in SIZES]
    for name, rows, gap in (*cases, ("Parquet", SIZES[0], 0)):
        named, source, code = SOURCES[name]
        query = QUERY.format(named.format(rows))
        calls = {
            "sql": f"call('sql', {{'query': f{query!r}, 'source': {source!r}}})",
            "python": f"call('python', {{'code': f{code.format(query)!r}}})",
        }
        times = race({tool: ours.turn(call, CALLS, gap) for tool, call in calls.items()}, rounds)
        work = f"A warm `sql` call, {name}, {rows:,} rows, {way}{'' if gap else ', back to back'}"
        table.row(
            work, times["sql"], "the `python` worker", times["python"], TARGET if gap else None
        )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    options, table = parser.parse_args(), Table()
    for way, method in (("staged", "auto"), ("paused", "pause")):
        policy = f'sandbox.backend = "{options.backend}"\nchanges.method = "{method}"{POLICY}'
        with rig(policy, prepare) as ours:
            measure(ours, way, table, options.rounds)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
