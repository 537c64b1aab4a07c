"""Writes with a preview and undo beside the bare statement, and `into` beside pandas.

A write is timed from the call to its result, with its card approved as soon as it is raised.
"""

import logging
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pandas as pd
import sqlalchemy

from nbgate.tools.sql.drivers import connect_with_pymysql
from tests.support.driver import Driver
from tests.support.mariadb import MariaDb
from tests.support.postgres import Postgres
from tests.support.site import Site

UPDATED, MOVED = 100_000, 1_000_000
UPDATE_ROUNDS, INTO_ROUNDS = 9, 3
UPDATE_TARGET, INTO_TARGET = 3.0, 1.0
UPDATE = "UPDATE orders SET total = total + 1"
SELECT = "SELECT * FROM history"
TABLE = "(id INT PRIMARY KEY, customer INT, city VARCHAR(20), total DOUBLE PRECISION, day DATE)"
CELLS = "seq, seq % 9973, concat('city ', seq % 97), seq % 1000 / 4.0"
ROWS = {
    "PostgreSQL": f"SELECT {CELLS}, current_date + seq % 365 FROM generate_series(1, {{}}) seq",
    "MariaDB": f"SELECT {CELLS}, current_date + INTERVAL seq % 365 DAY FROM seq_1_to_{{}}",
}


def medians(rounds: int, *ways: Callable[[], None]) -> list[float]:
    """They take turns, so that a busy moment hits them alike."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(rounds):
        for way, taken in zip(ways, times, strict=True):
            start = time.perf_counter()
            way()
            taken.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def measure(name: str, url: str, site: Site, driver: Driver) -> bool:
    site.policy(f'mode = "ask"\nsource.shop.url = "{url}"')
    database = sqlalchemy.create_engine(url, execution_options={"no_parameters": True})
    if name == "MariaDB":
        sqlalchemy.event.listen(database, "do_connect", connect_with_pymysql)
    with database.begin() as connection:
        for table, rows in (("orders", UPDATED), ("history", MOVED)):
            connection.exec_driver_sql(f"CREATE TABLE {table} {TABLE}")
            connection.exec_driver_sql(f"INSERT INTO {table} {ROWS[name].format(rows)}")

    def bare() -> None:
        with database.begin() as connection:
            connection.exec_driver_sql(UPDATE)

    def previewed() -> None:
        call = driver.start("sql", {"query": UPDATE, "source": "shop"})
        while not (call.is_asking or call.has_ended):
            time.sleep(0.002)  # The driver itself looks only every 30 ms.
        assert call.asked().shown.sections[0].facts[0].text.startswith(f"{UPDATED:,} rows edited")
        assert call.answer(True).result().ok
        assert "To undo" in call.events[-1].undo_hint

    def undo() -> None:
        assert f"{UPDATED:,} rows edited" in driver.call("undo", own=True).text

    def with_pandas() -> None:
        pd.read_sql(SELECT, database).to_parquet(site.folder / "pandas.parquet")

    def into() -> None:
        (site.workspace / "history.parquet").unlink(missing_ok=True)
        arguments = {"query": SELECT, "source": "shop", "into": "history.parquet"}
        assert driver.start("sql", arguments).approve().result().ok

    previewed()  # This one pays for the imports.
    is_missed = False
    for work, target, rounds, ways in (
        (f"Update {UPDATED:,} rows", UPDATE_TARGET, UPDATE_ROUNDS, (bare, previewed)),
        (f"{MOVED:,} rows into Parquet", INTO_TARGET, INTO_ROUNDS, (with_pandas, into)),
    ):
        direct, gated = medians(rounds, *ways)
        is_missed |= (misses := gated > target * direct)
        figures = f"{direct:.2f} | {gated:.2f} | {gated / direct:.2f} | {target:g}"
        print(f"| {name} | {work} | {figures}{', **missed**' if misses else ''} |", flush=True)
    _, undoing = medians(INTO_ROUNDS, previewed, undo)
    print(f"| {name} | Undo that update | | {undoing:.2f} | | |", flush=True)
    return is_missed


def main() -> bool:
    """An argument, `postgresql` or `mariadb`, picks one server."""
    servers = {"PostgreSQL": (Postgres, "psycopg"), "MariaDB": (MariaDb, "pymysql")}
    print("| Server | Work | Directly, s | nbgate, s | Ratio | Target |")
    is_missed = False
    with tempfile.TemporaryDirectory() as top, closing(Site(Path(top))) as site:
        os.environ.update(site.variables)
        with closing(Driver(site, logging.getLogger("nbgate.bench"))) as driver:
            for name, (kind, client) in servers.items():
                if sys.argv[1:] in ([], [name.lower()]):
                    with closing(kind()) as server:
                        url = server.url(server.new_database()).replace(":", f"+{client}:", 1)
                        is_missed |= measure(name, url, site, driver)
    print(f"The load was {os.getloadavg()[1]:.1f}.")
    return is_missed


if __name__ == "__main__":
    sys.exit(main())
