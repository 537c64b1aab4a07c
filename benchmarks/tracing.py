"""What tracing a program's reads costs: the same staged call, with it and without.

The gate is in this process. The last row has no target, and shows that the record stays bounded.
"""

import argparse
import itertools
import logging
import os
import sys
from contextlib import closing
from dataclasses import replace
from unittest import mock

from benchmarks.harness.race import Table, Turn, once, race
from benchmarks.harness.rig import project
from benchmarks.job import JOB, orders
from nbgate.core.result import Result
from nbgate.tools.programs.access import ProgramAccess
from tests.support.driver import Driver

MANY = 100_000
READ_ALL = "python -c \"import glob; [open(f).close() for f in glob.glob('many/*/*')]\" > seen-{n}"

_numbers = itertools.count()
_confine = ProgramAccess.confine


def call(driver: Driver, command: str) -> Result:
    result: Result = driver.call("shell", {"command": command.format(n=next(_numbers))})
    assert result.ok, result.text
    return result


def both(driver: Driver, command: str) -> dict[str, Turn]:
    def untraced() -> None:
        def confine(access: ProgramAccess, others: tuple[()]) -> object:
            return replace(_confine(access, others), traced=())

        with mock.patch.object(ProgramAccess, "confine", confine):
            call(driver, command)

    return {"traced": once(lambda: call(driver, command)), "untraced": once(untraced)}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    options, table = parser.parse_args(), Table()
    with project() as site, mock.patch.dict(os.environ, site.env):
        site.write("job.py", JOB)
        orders(options.rows).to_csv(site.workspace / "data/orders.csv", index=False)
        for number in range(MANY):
            site.write(f"many/{number // 1000}/{number}", "x")
        os.sync()
        works = (
            ('`python -c "import pandas"`', 'python -c "import pandas" # {n}', 4, 1.2),
            ("The pandas job", "python job.py {n}", 1, 1.05),
            (f"Opening {MANY:,} files", READ_ALL, 0.3, None),
        )
        for backend in ("bubblewrap", "landlock"):
            site.policy(f'mode = "auto"\nsandbox.backend = "{backend}"')
            with closing(Driver(site, logging.getLogger(__name__))) as driver:
                for work, command, share, target in works:
                    times = race(both(driver, command), max(1, round(options.rounds * share)))
                    table.row(
                        f"{work}, {backend}", times["traced"], "untraced", times["untraced"], target
                    )
                journal = driver.gate.services.journal
                reads = journal.files.reads(driver.gate.record(call(driver, READ_ALL).call_id).key)
                print(f"\nThat call's read set has {len(reads):,} entries.\n")
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
