"""What `[[private]]` adds to a call, for a table of 1,000,000 rows with two private columns.

Each round has two new workspaces with the same file, one of which is private. The first call in
one indexes the table.
"""

import logging
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import duckdb

from tests.support.driver import Driver
from tests.support.site import Site

ROWS, ROUNDS, REPEATS = 1_000_000, 5, 3
FIRST, LATER = 1.0, 0.1
TABLE = f"""
    SELECT i AS id,
        'A' || md5(i::TEXT)[:5] || ' B' || md5(i::TEXT)[6:12] AS name,
        md5(i::TEXT)[13:22] || '@example.org' AS email,
        ['Oslo', 'Lima', 'Pune'][i % 3 + 1] AS city, i % 977 AS spend
    FROM range({ROWS}) t(i)
"""
POLICY = '[[private]]\npaths = "customers.csv"\ncolumns = ["name", "*email*"]'
TOTAL = ("sql", {"query": "SELECT city, sum(spend) FROM 'customers.csv' GROUP BY 1"})
LATER_CALLS = {
    "the same again": TOTAL,
    "`sql`, 50 rows": ("sql", {"query": "FROM 'customers.csv' LIMIT 50"}),
    "`read_file`, 28,000 characters": ("read_file", {"path": "customers.csv"}),
    "`cat` of the whole file": ("shell", {"command": "cat customers.csv"}),
}


def seconds(driver: Driver, folder: str, call: tuple[str, dict[str, str]]) -> float:
    start = time.perf_counter()
    result = driver.call(*call, caller=driver.caller(id=folder, folder=folder))
    took = time.perf_counter() - start
    assert result.ok, result.text
    assert ("@example.org" in result.text) == (folder.startswith("plain") and call is not TOTAL)
    return took


def main() -> bool:
    times: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as top, closing(Site(Path(top))) as site:
        os.environ.update(site.variables)
        duckdb.sql(TABLE).write_csv(table := f"{top}/customers.csv")
        with closing(Driver(site, logging.getLogger("nbgate.bench"))) as driver:
            for number in range(ROUNDS + 1):
                for kind, policy in (("plain", ""), ("private", POLICY)):
                    folder = site.write(f"{kind}{number}/nbgate.toml", policy).parent
                    os.link(table, folder / "customers.csv")
                    calls = [("first call: a total by `sql`", TOTAL), *LATER_CALLS.items()]
                    for name, call in [calls[0], *calls[1:] * REPEATS]:
                        took = seconds(driver, folder.name, call)
                        if number:  # The first round pays for imports.
                            times.setdefault(name, {}).setdefault(kind, []).append(took)
    missed = False
    for name, both in times.items():
        plain, private = (statistics.median(both[kind]) for kind in ("plain", "private"))
        target = LATER if name in LATER_CALLS else FIRST
        missed |= (is_missed := private - plain > target)
        note = ", missed" if is_missed else ""
        print(f"| {name} | {plain:.3f} | {private:.3f} | {private - plain:+.3f} | {target}{note} |")
    return missed


if __name__ == "__main__":
    sys.exit(main())
