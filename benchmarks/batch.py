"""Time a batch of ten reads of 200 ms each, beside one.

    python benchmarks/batch.py

Both go from a real kernel through a real server, with policy and the journal, and take turns.
"""

import json
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.server import Server
from tests.support.site import Site

MEASURE = """
import itertools, json, time
import nbgate

@nbgate.tool(risk="L0", effect="read")
def slow(n: int):
    time.sleep(0.2)

numbers, times = itertools.count(), {1: [], 10: []}
with nbgate.run("benchmark") as run:
    for size in [1, 10] * 16:
        calls = [("slow", {"n": next(numbers)}) for _ in range(size)]
        start = time.perf_counter()
        assert all(result.ok for result in run.batch(calls))
        times[size].append(time.perf_counter() - start)
print(json.dumps([times[1][1:], times[10][1:]]))
"""


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Site(Path(folder))) as site,
        closing(Server(site)) as server,
        closing(server.kernel()) as kernel,
    ):
        cell = kernel.run(MEASURE)
        assert cell.status == "ok", cell.error
    one, ten = map(statistics.median, json.loads(cell.printed))
    print(f"one: {one * 1000:.0f} ms, ten: {ten * 1000:.0f} ms, ratio {ten / one:.2f}")


if __name__ == "__main__":
    main()
