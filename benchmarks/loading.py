"""`%load_ext nbgate` beside `import ipywidgets`, each in a fresh kernel of a real server.

Loading puts off most imports until the first call, so that is timed too.
"""

import sys
from contextlib import closing

from benchmarks.harness.race import Table, Turn, race
from benchmarks.harness.rig import project
from tests.support.server import Server

ROUNDS = 9
TIMED = "import time\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
CELLS = {
    "load": "%load_ext nbgate",
    "call": "%load_ext nbgate\n%tool invoke read_file path=data/orders.csv",
    "widgets": "import ipywidgets",
}


def in_fresh_kernel(server: Server, code: str) -> Turn:
    def turn() -> list[float]:
        with closing(server.kernel()) as kernel:
            cell = kernel.run(TIMED.format(code))
        server.request("DELETE", f"api/kernels/{kernel.id}")
        assert cell.status == "ok", cell.error
        return [float(cell.printed)]

    return turn


def main() -> bool:
    with project() as site, closing(Server(site)) as server:
        table = Table()
        times = race({name: in_fresh_kernel(server, code) for name, code in CELLS.items()}, ROUNDS)
    table.row("`%load_ext nbgate`", times["load"], "`import ipywidgets`", times["widgets"], 3)
    table.row("The same, and a first call", times["call"], "`import ipywidgets`", times["widgets"])
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
