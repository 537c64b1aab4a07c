"""Put a real server under load, and exit with 1 if a check fails.

crowd  many kernels call at once: nothing is lost or doubled, and Jupyter still answers
soak   calls go on, and kernels and workspaces come and go: all that is held levels off
flood  a program prints a great deal: the kernel and the server stay small
"""

import argparse
import os
import platform
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.load import crowd, flood, soak
from benchmarks.load.rig import Rig
from nbgate.tools.programs.sandbox_pool import MAX_SPARES
from tests.support.site import Site

PARTS = ("crowd", "soak", "flood")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--kernels", type=int, default=20, help="in the crowd")
    parser.add_argument("--calls", type=int, default=500, help="for each kernel of the crowd")
    parser.add_argument("--soak-calls", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=20, help="of the soak")
    parser.add_argument("--megabytes", type=int, default=1_000, help="in each flood")
    parser.add_argument("--method", choices=("auto", "pause"), default="auto")
    options = parser.parse_args()
    if options.rounds < 2 * MAX_SPARES:
        parser.error(f"it takes {2 * MAX_SPARES} rounds for the spare sandboxes to level off")
    parts = {
        "crowd": lambda rig: crowd.measure(rig, options.kernels, options.calls),
        "soak": lambda rig: soak.measure(rig, options.soak_calls, options.rounds),
        "flood": lambda rig: flood.measure(rig, options.megabytes),
    }
    load = os.getloadavg()[0]
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {load:.1f}")
    faults = []
    for name in [options.only] if options.only else PARTS:
        print(f"\n## {name}\n", flush=True)
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Site(Path(folder))) as site,
            closing(Rig(site, options.method)) as rig,
        ):
            faults += parts[name](rig)
    print("", *(f"FAILED: {fault}" for fault in faults), sep="\n")
    print(f"{len(faults)} checks failed." if faults else "Every check passed.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
