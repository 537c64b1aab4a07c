"""Time the comparison of two versions of a table, beside a DuckDB join and datacompy.

Each contestant is a process of its own, which starts Python, reads both files and compares them.
Its CPU time and its peak memory are the kernel's figures. nbgate's is the worker that a card
starts, here without its sandbox, and its answer is checked. It is given no key, and the rivals
are given `id`. With `--rows`, the growth from 1M rows is measured instead, for a doubled column
unless `--only` names other changes.
"""

import argparse
import compileall
import json
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import duckdb

import nbgate
from benchmarks.harness.peers import NO_TELEMETRY, from_pypi, throwaway
from nbgate.diffs.inside.task import Task
from nbgate.diffs.registry import comparer_for
from nbgate.diffs.summaries import WORKER
from nbgate.tools.programs.parser_sandbox import WORKER_ENV, worker_command

ROWS = 1_000_000
JOIN_TARGET, GROWTH_TARGET, MEMORY_TARGET_MB = 1.5, 1.2, 2_000
"""The second is for each tenfold of rows, divided by ten."""

ORDERS = """
    SELECT i AS id, DATE '2020-01-01' + (hash(i, 1) % 1500)::INT AS day,
        'station ' || hash(i, 2) % 1000 AS origin, 'station ' || hash(i, 3) % 1000 AS goal,
        ['open', 'paid', 'sent', 'lost'][(hash(i, 4) % 4 + 1)::INT] AS status,
        (hash(i, 5) % 99)::INT AS count, (hash(i, 6) % 100000 + 1) / 100 AS price,
        (hash(i, 7) % 1000000) / 1e6 AS weight, hash(i, 8) / 2 ** 64 AS x, hash(i, 9) / 2 ** 64 AS y
    FROM range({rows}) t(i)
"""
KEPT = "FROM orders WHERE id % ({rows} // 11 + 1) <> 7"
CHANGES = {
    "11 rows dropped": (KEPT, "11 rows removed"),
    "Dropped, and 1 row in 1,000 edited": (
        f"SELECT * REPLACE (if(id % 1000 = 1, 'void', status) AS status) {KEPT}",
        "rows edited, in status",
    ),
    "Dropped, and a column doubled": (f"SELECT * REPLACE (price * 2 AS price) {KEPT}", "\u00d7 2"),
    "Dropped and shuffled, with `7` as `7.0`": (
        f"SELECT * REPLACE (count::DOUBLE AS count) {KEPT} ORDER BY hash(id, 0)",
        "The rows are in a new order",
    ),
    "A quarter of the rows dropped": ("FROM orders WHERE status <> 'lost'", "the same status"),
    "Two columns rounded": (
        "SELECT * REPLACE (round(x, 2) AS x, round(y, 2) AS y) FROM orders",
        "y: rounded to 2 decimals",
    ),
}
JOIN = """
import duckdb, sys
old, new = (f"'{path}'" for path in sys.argv[1:])
names = "day origin goal status count price weight x y".split()
counts = ", ".join(f'count(*) FILTER (a."{n}" IS DISTINCT FROM b."{n}")' for n in names)
print(duckdb.sql(f"SELECT {counts} FROM {old} a FULL JOIN {new} b USING (id)").fetchall())
"""
DATACOMPY = """
import datacompy, pandas, sys
read = pandas.read_csv if sys.argv[1].endswith(".csv") else pandas.read_parquet
print(datacompy.PandasCompare(*map(read, sys.argv[1:]), join_columns="id").report())
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def measured(argv: Sequence[object], env: dict[str, str], given: str = "") -> Cost:
    """`given` is its descriptor 3."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as output:
        Path(home, "given").write_text(given)
        command = ["/bin/sh", "-c", 'exec "$@" 3< "$HOME/given"', "sh", *map(str, argv)]
        env = {"HOME": home, "TMPDIR": home, "PATH": os.defpath, **NO_TELEMETRY, **env}
        # Reset this process's peak memory, which a child's figure would start from.
        Path("/proc/self/clear_refs").write_text("5")
        with subprocess.Popen(command, stdout=output, env=env) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{argv[:2]} failed.")
        output.seek(0)
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output.read())


def ours(old: Path, new: Path, expected: str) -> Cost:
    sides = (
        {"files": {"": [str(old), str(new)]}}
        if old.suffix == ".db"
        else {"before": str(old), "after": str(new)}
    )
    task = Task(0, old.name, comparer_for(old.name, []).name, **sides)
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    cost = measured(
        worker_command(sys.executable, WORKER, libraries), WORKER_ENV, json.dumps([asdict(task)])
    )
    said = " ".join(fact["text"] for fact in json.loads(cost.output)["facts"])
    if expected not in said or "Not compared" in said:
        sys.exit(f"The summary is wrong: {said}")
    return cost


def written(
    folder: Path, suffix: str, rows: int, query: str, *, keyed: bool = True
) -> tuple[Path, Path]:
    old, new = folder / f"{rows}-{keyed}{suffix}", folder / f"{rows}-{keyed}-new{suffix}"
    columns = "*" if keyed else "* EXCLUDE (id), hash(id, 10) % 50 AS shop"
    with duckdb.connect(config={"temp_directory": str(folder / "spill")}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"CREATE VIEW orders AS {ORDERS.format(rows=rows)}")
        if not old.exists():
            connection.execute(f"COPY (SELECT {columns} FROM orders) TO '{old}'")
        connection.execute(f"COPY (SELECT {columns} FROM ({query.format(rows=rows)})) TO '{new}'")
    return old, new


def beside_rivals(folder: Path, rounds: int, only: str) -> bool:
    rival = {"PYTHONPATH": str(from_pypi(folder, "datacompy==1.1.0"))}
    offline = [unshare, "--map-root-user", "--net"] if (unshare := shutil.which("unshare")) else []
    print("| Change | Format | Join, s | nbgate, s | Ratio | No key, s | Ratio | datacompy, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    met = True
    for suffix, (name, (query, expected)) in product((".csv", ".parquet"), CHANGES.items()):
        if not re.search(only, f"{name} {suffix[1:]}"):
            continue
        files = written(folder, suffix, ROWS, query)
        without_key = written(folder, suffix, ROWS, query, keyed=False)
        turns = [
            (
                measured([sys.executable, "-c", JOIN, *files], {}).seconds,
                ours(*files, expected).seconds,
                ours(*without_key, expected).seconds,
                measured([*offline, sys.executable, "-c", DATACOMPY, *files], rival).seconds,
            )
            for _ in range(rounds)
        ]
        join, *own, other = map(statistics.median, zip(*turns, strict=True))
        misses = [*(each > JOIN_TARGET * join for each in own), max(own) > other]
        marks = [", **missed**" if miss else "" for miss in misses]
        ratios = [f"{each:.2f} | {each / join:.2f}{marks[n]}" for n, each in enumerate(own)]
        cells = [name, suffix[1:], f"{join:.2f}", *ratios, f"{other:.2f}{marks[-1]}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        met &= not any(misses)
    return met


def many_tables(folder: Path) -> None:
    """One row changes in a database of 20 tables, and then one in each."""
    old, new = folder / "old.db", folder / "new.db"
    rows = duckdb.sql(
        f"SELECT * REPLACE (day::VARCHAR AS day) FROM ({ORDERS.format(rows=ROWS // 20)})"
    ).df()
    with closing(sqlite3.connect(old)) as connection:
        for number in range(20):
            rows.to_sql(f"t{number}", connection, index=False)
    for changed in (1, 20):
        with closing(sqlite3.connect(shutil.copy(old, new))) as connection, connection:
            for number in range(changed):
                connection.execute(f"UPDATE t{number} SET status = 'void' WHERE id = 7")
        seconds = ours(old, new, "1 row edited").seconds
        print(f"\nSQLite, 1M rows in 20 tables, a row edited in {changed}: {seconds:.2f} s")


def growth(folder: Path, rows: int, rounds: int, only: str) -> bool:
    """The two sizes take turns, since the machine's speed drifts."""
    print(f"| Change | Key column | 1M rows, s | {rows:,} rows, s | Growth | Peak memory, MB |")
    print("|---|---|--:|--:|--:|--:|")
    met = True
    for (name, (query, expected)), keyed in product(CHANGES.items(), (True, False)):
        if not re.search(only, name):
            continue
        sizes = [written(folder, ".csv", size, query, keyed=keyed) for size in (ROWS, rows)]
        turns = [[ours(*files, expected) for files in sizes] for _ in range(rounds)]
        small, large = (statistics.median(turn[size].seconds for turn in turns) for size in (0, 1))
        times, megabytes = large / small, max(turn[1].megabytes for turn in turns)
        print(
            f"| {name} | {'yes' if keyed else 'no'} | {small:.2f} | {large:.1f} "
            f"| {times:.1f} | {megabytes:,.0f} |",
            flush=True,
        )
        met &= times <= GROWTH_TARGET * rows / ROWS and megabytes <= MEMORY_TARGET_MB
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a regex for the change and format, or SQLite")
    options = parser.parse_args()
    print(f"DuckDB {duckdb.__version__}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    # As pip does when it installs a package.
    compileall.compile_dir(Path(nbgate.__file__).parent, quiet=1)
    with throwaway() as folder:
        if options.rows:
            only = options.only or "doubled"
            return 0 if growth(folder, options.rows, options.rounds, only) else 1
        met = beside_rivals(folder, options.rounds, options.only)
        if re.search(options.only, "SQLite"):
            many_tables(folder)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
