"""Kill a named run with SIGKILL at seeded points, and check each recovery.

The run has batches, cards, staged and paused writes, and functions with and without a probe. After
each kill it is entered again. Every effect must then have happened exactly once, every result that
the caller saw must be in the journal, and no staged change may ever be found half applied.
"""

import argparse
import os
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.runs.crashes.trial import Trials, plan
from tests.support.site import Site


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    options, failed = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        variables = site.env
        os.environ.clear()
        os.environ.update(variables)
        points = plan(options.points)[options.first :]
        with closing(Trials(site)) as trials:
            for point in points:
                try:
                    trials.run(*point)
                except Exception:
                    failed.append(point)
                    print(point, traceback.format_exc(), flush=True)
    print("points:", dict(Counter(f"{victim}, {method}" for _, victim, method in points)))
    print("tally:", dict(trials.tally))
    print("failed:", failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
