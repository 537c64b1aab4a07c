"""The `python` tool, beside what a notebook would do without it.

A warm call's rival is the same code sent to that kernel directly, until it is idle again and has
replied. Handing in a frame is a whole call with `inputs` whose code sums a column. Its rival is
`pickle.loads(pickle.dumps(frame))` within the kernel, which crosses no process.
"""

import argparse
import sys
import time
from importlib import metadata

from benchmarks.harness.race import Table, Turn, once, race
from benchmarks.harness.rig import Rig, rig
from tests.support.kernel import Kernel

CALLS = 20
PACES = {"back to back": 0, "50 ms apart": 0.05}
"""A worker's view of the files is renewed after each call, which only the next can notice."""
FRAMES = {"floats": "10 columns of floats", "mixed": "10 columns with text, dates and categories"}

SETUP = """
import pickle
import numpy as np, pandas as pd

random, rows = np.random.default_rng(0), 1_000_000
floats = pd.DataFrame({f"x{n}": random.random(rows) for n in range(10)})
words = np.array([f"station {n}" for n in range(1_000)])
mixed = floats.iloc[:, :4].assign(
    id=np.arange(rows),
    count=pd.array(random.integers(0, 99, rows), "Int64"),
    when=pd.date_range("2024-01-01", periods=rows, freq="s", tz="UTC"),
    kind=pd.Categorical(random.choice(words[:9], rows)),
    origin=random.choice(words, rows),
    goal=random.choice(words, rows),
)
"""


def round_trips(kernel: Kernel, gap: float) -> Turn:
    def execute() -> None:
        kernel.client.execute("x = 1")
        while kernel.client.get_iopub_msg(timeout=60)["content"].get("execution_state") != "idle":
            continue
        assert kernel.client.get_shell_msg(timeout=60)["content"]["status"] == "ok"

    return lambda: [time.sleep(gap) or once(execute)()[0] for _ in range(CALLS)]


def measure(ours: Rig, way: str, table: Table, rounds: int) -> None:
    ours.run(SETUP)
    for pace, gap in PACES.items():
        warm = ours.turn("call('python', {'code': f'x = {n}'})", CALLS, gap)
        times = race({"ours": warm, "theirs": round_trips(ours.kernel, gap)}, rounds)
        rival = f"ipykernel {metadata.version('ipykernel')}"
        table.row(f"A warm `python` call, {way}, {pace}", times["ours"], rival, times["theirs"])
    for frame, columns in FRAMES.items():
        handed = f"call('python', {{'code': f'df.x0.sum() + {{n}};'}}, inputs={{'df': {frame}}})"
        pickled = f"pickle.loads(pickle.dumps({frame}, 5)).x0.sum()"
        times = race({"ours": ours.turn(handed), "theirs": ours.turn(pickled)}, rounds)
        work = f"Handing in 1M rows by {columns}, {way}"
        table.row(work, times["ours"], "a pickle round trip", times["theirs"], 1)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rounds", type=int, default=11)
    options, table = parser.parse_args(), Table()
    for way, method in (("staged", "auto"), ("paused", "pause")):
        with rig(f'sandbox.backend = "{options.backend}"\nchanges.method = "{method}"') as ours:
            measure(ours, way, table, options.rounds)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
