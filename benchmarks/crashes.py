"""Kill scripts, kernels and servers with SIGKILL at seeded points, and check each recovery.

The kills land in batches, cards, staged and paused writes, functions, drafts and their review,
appends to files that the user holds open, small changes to large files, writes to PostgreSQL and
MariaDB, and undos. After each, the script is started again. Every effect must then have happened
exactly once, no staged change may ever be found half applied, and the history must agree with the
files and the rows.
"""

import argparse
import ctypes
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path

from tests.runs.crashes.forks import PR_SET_CHILD_SUBREAPER
from tests.runs.crashes.trial import SCENARIOS, Point, Trials, plan
from tests.support.mariadb import MariaDb
from tests.support.postgres import Postgres
from tests.support.site import Site

_SERVERS = {"postgres": Postgres, "mariadb": MariaDb}


def run_shard(points: Sequence[Point]) -> tuple[Counter[str], list[Point]]:
    """In a process of its own, with its own store and servers. Returns a tally and the failures."""
    failed = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(closing(Site(folder)))
        variables = site.env
        os.environ.clear()
        os.environ.update(variables)
        servers = cache(lambda name: stack.enter_context(closing(_SERVERS[name]())))
        with closing(Trials(site, servers)) as trials:
            for count, point in enumerate(points, 1):
                try:
                    trials.run(point)
                except Exception:
                    failed.append(point)
                    print(_name(point), traceback.format_exc(), flush=True)
                if count % 50 == 0:
                    print(f"{count} of a shard's {len(points)} points are done.", flush=True)
            trials.check_audit()
    return trials.tally, failed


def _name(point: Point) -> str:
    return ":".join(map(str, point))


def _point(name: str) -> Point:
    scenario, victim, number = name.split(":")
    return Point(scenario, victim, int(number))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="leave out the points before this one")
    parser.add_argument("--shards", type=int, default=1, help="how many run side by side")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--again", nargs="+", type=_point, help="points by name, as a failure has")
    options = parser.parse_args()
    points = options.again or plan(options.points, options.only)[options.first :]
    # The CPU time of a killed process's children is counted only if they are reaped here.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    began, count = time.monotonic(), options.shards
    shards = [sorted(points)[number::count] for number in range(count)]
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        results = list(pool.map(run_shard, shards))
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    seconds, cpu = time.monotonic() - began, sum(os.times()[:4])
    failed = [point for _, some in results for point in some]
    print("scenarios:", dict(Counter(point.scenario for point in points)))
    print("victims:", dict(Counter(point.victim for point in points)))
    print("tally:", dict(sum((tally for tally, _ in results), Counter())))
    print(f"a point took {cpu / len(points):.2f} s of CPU time and {seconds / len(points):.2f} s")
    print(f"{len(failed)} of {len(points)} points failed:", *map(_name, failed))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
