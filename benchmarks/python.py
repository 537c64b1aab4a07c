"""Time the `python` tool beside what a notebook would do without it.

    python benchmarks/python.py

A real server starts a real kernel in a temporary folder, and the rivals take turns.

A warm call is `nbgate.invoke`, timed in the kernel: policy, the journal and the sandboxed worker.
Its rival is the same code sent to that kernel directly, until it is idle again and has replied.
Handing in a frame is a whole call with `inputs` whose code sums a column. Its rival is
`pickle.loads(pickle.dumps(frame))` within the kernel, which crosses no process.
"""

import argparse
import json
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.kernel import Kernel
from tests.support.server import Server
from tests.support.site import Site

Rival = Callable[[], list[float]]

PACES = {"back to back": 0, "50 ms apart": 0.05}
"""A worker's view of the files is renewed after each call, which only the next can notice."""

SETUP = """
import json, pickle, time
import nbgate, numpy as np, pandas as pd

random, rows = np.random.default_rng(0), 1_000_000
numbers = pd.DataFrame({f"x{n}": random.random(rows) for n in range(10)})
words = np.array([f"station {n}" for n in range(1_000)])
mixed = numbers.iloc[:, :4].assign(
    id=np.arange(rows),
    count=pd.array(random.integers(0, 99, rows), "Int64"),
    when=pd.date_range("2024-01-01", periods=rows, freq="s", tz="UTC"),
    kind=pd.Categorical(random.choice(words[:9], rows)),
    origin=random.choice(words, rows),
    goal=random.choice(words, rows),
)

def call(code, **inputs):
    result = nbgate.invoke("python", {"code": code}, inputs=inputs, display=False)
    assert result.ok, result.text

def timed(work, times, gap):
    found = []
    for _ in range(times):
        time.sleep(gap)
        start = time.perf_counter()
        work()
        found.append(time.perf_counter() - start)
    print(json.dumps(found))
"""


def in_kernel(kernel: Kernel, work: str, times: int, gap: float = 0) -> Rival:
    def measure() -> list[float]:
        cell = kernel.run(f"timed(lambda: {work}, {times}, {gap})")
        assert cell.status == "ok", cell.error
        return list(json.loads(cell.printed))

    return measure


def round_trips(kernel: Kernel, times: int, gap: float) -> Rival:
    def once() -> float:
        time.sleep(gap)
        start = time.perf_counter()
        kernel.client.execute("x = 1")
        while kernel.client.get_iopub_msg(timeout=60)["content"].get("execution_state") != "idle":
            continue
        assert kernel.client.get_shell_msg(timeout=60)["content"]["status"] == "ok"
        return time.perf_counter() - start

    return lambda: [once() for _ in range(times)]


def race(name: str, ours: Rival, theirs: Rival, rounds: int) -> bool:
    """The first round warms both up, and does not count."""
    turns = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    we, they = (statistics.median(t for turn in turns for t in turn[n]) * 1000 for n in (0, 1))
    verdict = "met" if we <= they else "missed"
    print(f"| {name} | {we:.2f} | {they:.2f} | {we / they:.2f} | {verdict} |", flush=True)
    return we <= they


def measure(kernel: Kernel, rounds: int) -> bool:
    cell = kernel.run(SETUP)
    assert cell.status == "ok", cell.error
    print("| Median ms | nbgate | Rival | Ratio | Target of 1 |\n|---|--:|--:|--:|---|")
    met = []
    for pace, gap in PACES.items():
        warm, rival = in_kernel(kernel, "call('x = 1')", 20, gap), round_trips(kernel, 20, gap)
        met.append(race(f"A warm call, {pace}, beside ipykernel", warm, rival, rounds))
    for frame in ("numbers", "mixed"):
        ours = in_kernel(kernel, f"call('df.x0.sum();', df={frame})", 1)
        theirs = in_kernel(kernel, f"pickle.loads(pickle.dumps({frame}, 5)).x0.sum()", 1)
        met.append(race(f"1M rows by 10 columns, {frame}, beside pickle", ours, theirs, rounds))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--method", choices=("auto", "pause"), default="auto")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("ipykernel", "pandas"))
    print(f"Python {platform.python_version()}, {versions}, {os.cpu_count()} cores,", end=" ")
    print(f"load {os.getloadavg()[0]:.1f}, backend {options.backend}, {options.method}\n")
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        site.policy(
            f'mode = "unrestricted"\nsandbox.backend = "{options.backend}"\n'
            f'changes.method = "{options.method}"'
        )
        with closing(Server(site)) as server, closing(server.kernel()) as kernel:
            return 0 if measure(kernel, options.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
