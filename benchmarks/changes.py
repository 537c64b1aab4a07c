"""Time a call that changes one file, in a small and in a large workspace.

Each call goes through a real gate in `auto` mode: the sandbox, the judging, the copy for undo, the
apply, the diff and the journal. The two workspaces take turns. Each folder holds 100 files.
"""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.driver import Driver
from tests.support.site import Site
from tests.support.workspace_harness import WorkspaceHarness

SIZES = (1_000, 100_000)
TARGET = 1.2
CALLS = {
    "shell": "echo {} > part0/0.txt",
    "python": "with open('part0/0.txt', 'w') as file: file.write('{}')",
}


def filled(harness: WorkspaceHarness, files: int) -> WorkspaceHarness:
    for number in range(files):
        folder = harness.root / f"part{number // 100}"
        folder.mkdir(exist_ok=True)
        (folder / f"{number % 100}.txt").touch()
    return harness


def once(harness: WorkspaceHarness, tool: str, number: int) -> float:
    start = time.perf_counter()
    result = harness.unasked(CALLS[tool].format(number), tool, run_id="timed")
    took = time.perf_counter() - start
    assert [change.path for change in result.changes] == ["part0/0.txt"], result.text
    return took * 1000


def race(desks: list[WorkspaceHarness], way: str, tool: str, rounds: int) -> bool:
    """The first round finds the files to hide and starts the worker, and does not count."""
    turns = [[once(harness, tool, number) for harness in desks] for number in range(rounds + 1)]
    small, large = map(statistics.median, zip(*turns[1:], strict=True))
    cells = (f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}", f"{turns[0][1]:.0f}")
    print(f"| {way} | `{tool}` | {' | '.join(cells)} |", flush=True)
    return large <= small * TARGET


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=40)
    rounds, met = parser.parse_args().rounds, []
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        environment = site.env
        os.environ.clear()
        os.environ.update(environment)
        with closing(Driver(site, logging.getLogger("nbgate"))) as driver:
            desks = [
                filled(WorkspaceHarness(driver, f"files-{size}", "overlay"), size) for size in SIZES
            ]
            os.sync()
            print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
            sizes = " | ".join(f"{size:,} files, ms" for size in SIZES)
            print(f"| Path | Tool | {sizes} | Ratio | First call in the larger, ms |")
            print("|---|---|--:|--:|--:|--:|")
            for way in ("overlay", "pause"):
                desks[0].go(way, mode="auto")
                met += [race(desks, way, tool, rounds) for tool in CALLS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
