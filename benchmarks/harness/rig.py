"""nbgate as a user has it: a real server, a real kernel and a small project."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.harness.race import Turn
from tests.support.kernel import Kernel
from tests.support.server import Server
from tests.support.site import Site

_PRELUDE = """
import itertools, json, time
import nbgate

numbers = itertools.count()

def call(tool, arguments, **options):
    result = nbgate.invoke(tool, arguments, **options)
    assert result.ok and not result.replayed, result.text
    return result

def timed(work, times, gap):
    found = []
    for n in itertools.islice(numbers, times):
        time.sleep(gap)
        start = time.perf_counter()
        work(n)
        found.append(time.perf_counter() - start)
    print(json.dumps(found))
"""


@contextmanager
def project(policy: str = "") -> Iterator[Site]:
    """It has a repository and a `.env`, so that the sandbox has something to guard."""
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        site.policy(policy)
        site.write(".env", "KEY=not-for-agents\n")
        site.write("data/orders.csv", "id,price\n1,9.5\n")
        subprocess.run(["git", "init", "--quiet"], cwd=site.workspace, env=site.env, check=True)
        yield site


class Rig:
    def __init__(self, server: Server, kernel: Kernel) -> None:
        self.site, self.server, self.kernel = server.site, server, kernel
        self.run(_PRELUDE)

    def run(self, code: str) -> str:
        cell = self.kernel.run(code)
        assert cell.status == "ok", cell.error
        return str(cell.printed)

    def turn(self, work: str, times: int = 1, gap: float = 0) -> Turn:
        """`work` is an expression that is timed in the kernel. Its `n` is never the same twice."""
        return lambda: list(json.loads(self.run(f"timed(lambda n: {work}, {times}, {gap})")))


@contextmanager
def rig(policy: str = "", prepare: Callable[[Site], object] = bool) -> Iterator[Rig]:
    with project(policy) as site:
        prepare(site)
        with closing(Server(site)) as server, closing(server.kernel()) as kernel:
            yield Rig(server, kernel)
