"""A pandas job of about 5 s on a large file, staged, beside the same script with no sandbox.

Both start Python, read the CSV file, join, group and sort it, and write a small result. nbgate's
time also has judging and applying that file, in `auto` mode.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from benchmarks.harness.race import Table, race
from benchmarks.harness.rig import rig
from tests.support.site import Site

JOB = """
import sys
import pandas as pd

orders = pd.read_csv("data/orders.csv", parse_dates=["day"])
usual = orders.groupby(["origin", "status"]).price.median().rename("usual")
orders = orders.join(usual, on=["origin", "status"]).sort_values(["origin", "day"])
orders["above"] = orders.price - orders.usual
monthly = orders.groupby([orders.day.dt.to_period("M"), "status"]).above.agg(["mean", "count"])
monthly.to_csv(f"monthly-{sys.argv[1]}.csv")
"""
OURS = "call('shell', {'command': f'python job.py {n}'}).changes[0]"
PLAIN = "subprocess.run(['bash', '-c', f'{sys.executable} job.py {n}'], check=True)"


def orders(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    stations = np.array([f"station {n}" for n in range(1_000)])
    days = pd.date_range("2020-01-01", periods=1_500).strftime("%Y-%m-%d")
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "day": random.choice(days, rows),
            "origin": random.choice(stations, rows),
            "goal": random.choice(stations, rows),
            "status": random.choice(["open", "paid", "sent", "lost"], rows),
            "count": pd.array(random.integers(0, 99, rows), "Int64"),
            "price": random.integers(100, 100_000, rows) / 100,
            "weight": random.random(rows).round(6),
            "x": random.normal(size=rows),
            "y": random.normal(size=rows),
        }
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    def prepare(site: Site) -> None:
        site.write("job.py", JOB)
        orders(options.rows).to_csv(site.workspace / "data/orders.csv", index=False)

    with rig('mode = "auto"', prepare) as ours:
        ours.run("import os, subprocess, sys; os.sync()")
        size, table = (ours.site.workspace / "data/orders.csv").stat().st_size, Table()
        times = race({"ours": ours.turn(OURS), "plain": ours.turn(PLAIN)}, options.rounds)
        assert len({file.read_bytes() for file in ours.site.workspace.glob("monthly-*")}) == 1
    work = f"A pandas job on {size / 1e6:.0f} MB of CSV"
    table.row(work, times["ours"], "no sandbox", times["plain"], 1.05)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
