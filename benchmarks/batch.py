"""A batch of ten reads of 200 ms each, beside a batch of one."""

import sys

from benchmarks.harness.race import Table, race
from benchmarks.harness.rig import rig

SETUP = """
@nbgate.tool(risk="L0", effect="read")
def slow(n: int, k: int):
    time.sleep(0.2)

def batch(n, size):
    with nbgate.run() as run:
        assert all(each.ok for each in run.batch([("slow", {"n": n, "k": k}) for k in range(size)]))
"""


def main() -> bool:
    with rig() as ours:
        ours.run(SETUP)
        table = Table()
        times = race({"ten": ours.turn("batch(n, 10)"), "one": ours.turn("batch(n, 1)")}, 15)
    table.row("A batch of ten reads of 200 ms", times["ten"], "one", times["one"], 1.5)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
