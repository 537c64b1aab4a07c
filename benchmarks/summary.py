"""Time the summary of a changed CSV file beside pandas reading both of its versions.

A summary is `outline` and `complete`: it starts a sandbox and a Python, imports what it needs and
checks the answer. Its rival is two calls of `pandas.read_csv`, with pandas already imported.
The two take turns, and each summary's count of removed rows is checked.
"""

import argparse
import os
import platform
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

from nbgate.sandbox import Sandboxes
from tests.diffs.diff_harness import PENGUINS, DiffHarness, facts

LOST = 11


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


def cases(rows: int) -> Iterator[tuple[str, str, str]]:
    def text(frame: pd.DataFrame) -> str:
        return frame.to_csv(index=False)

    lines = PENGUINS.splitlines(keepends=True)
    yield "344 rows of penguins", PENGUINS, "".join(lines[:-LOST])
    frame = orders(rows)
    kept, before = frame.drop(range(7, rows, rows // LOST + 1)), text(frame)
    yield "rows dropped", before, text(kept)
    shuffled = kept.astype({"count": float}).sample(frac=1, random_state=0)
    yield "dropped, shuffled, 7 written as 7.0", before, text(shuffled)
    yield "dropped, a column edited throughout", before, text(kept.assign(price=kept.price * 2))
    narrow = ["id", "status", "price"]
    yield "rows dropped, 3 columns only", text(frame[narrow]), text(kept[narrow])


def measure(
    differ: DiffHarness, before: str, after: str, rounds: int
) -> tuple[float, float, float]:
    changed = differ.changed("orders.csv", before, after)
    ours, theirs = [], []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        diff = differ.diff(changed, seconds=600)
        middle = time.perf_counter()
        pd.read_csv(changed.before), pd.read_csv(changed.after)
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
        if f"{LOST} rows removed" not in facts(diff.sections[0]):
            raise SystemExit(f"The summary is wrong: {diff.brief()}")
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return tuple(statistics.median(each[1:]) for each in (ours, theirs, ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    versions = f"pandas {pd.__version__}, pyarrow {metadata.version('pyarrow')}"
    print(f"Python {platform.python_version()}, {versions}, {os.cpu_count()} cores")
    print(f"{'':36}{'size':>10}{'summary':>11}{'pandas':>11}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder, closing(Sandboxes()) as sandboxes:
        differ = DiffHarness(Path(folder).resolve(), sandboxes)
        for name, before, after in cases(options.rows):
            ours, theirs, ratio = measure(differ, before, after, options.rounds)
            times = f"{ours * 1000:8,.0f} ms{theirs * 1000:8,.0f} ms"
            print(f"{name:36}{len(before) / 1e6:7.2f} MB{times}{ratio:8.2f}", flush=True)
        differ.policies.close()


if __name__ == "__main__":
    main()
