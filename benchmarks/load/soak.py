"""One kernel keeps calling, while other kernels and workspaces come and go."""

import os
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.load import agent, books, crowd, gauges
from benchmarks.load.rig import Member, Receipt, Rig
from tests.support.site import eventually

VISIT_CALLS = 20
_HTTP_KINDS = ("read_file", "shell", "python", "write_file")
_HTTP_WORKSPACES = 5
_SPARE_MB = 3
_SPARE_COUNT = 2
"""For what is opened once, late, such as by the day's pruning."""


class Soak:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._resident = rig, rig.join("resident")
        self._receipts: list[Receipt] = []
        self._faults: list[str] = []
        self.samples: list[Counter[str]] = []

    def round(self, calls: int, workspaces: int = _HTTP_WORKSPACES) -> None:
        """The resident makes `calls`, and the rest come on top."""
        name = f"visit-{len(self.samples)}"
        visitor = self._rig.join(name)
        crowd.call(self._rig, [self._resident, visitor], VISIT_CALLS)
        crowd.call(self._rig, [self._resident], calls - VISIT_CALLS)
        self._receipts += visitor.receipts()
        self._faults += books.check_files(visitor)
        if len(self.samples) % 2:
            self._kill_in_mid_call(visitor)
        visitor.leave()
        shutil.rmtree(visitor.workspace)
        for number in range(workspaces):
            self._call_over_http(f"{name}-{number}")
        # Last, so that whatever the gate holds ready is for the same workspace at each sample.
        crowd.call(self._rig, [self._resident], VISIT_CALLS)
        self.samples.append(gauges.at_rest(self._rig, self._resident))

    @property
    def receipts(self) -> list[Receipt]:
        return [*self._receipts, *self._resident.receipts()]

    def faults(self) -> list[str]:
        store = books.check_store(self._rig.site, self.receipts)
        return [*self._faults, *store, *books.check_files(self._resident)]

    def _kill_in_mid_call(self, visitor: Member) -> None:
        site, call_id = self._rig.site, f"{visitor.name}-killed"
        visitor.kernel.send(
            f"nbgate.invoke('shell', {{'command': 'sleep 99'}}, call_id={call_id!r})"
        )
        status = f"SELECT status FROM calls WHERE call_id = '{call_id}'"
        eventually(lambda: books.query(site, status))
        os.kill(visitor.pid, signal.SIGKILL)
        eventually(lambda: books.query(site, status) != [("running",)])
        self._receipts.append(Receipt("killed", "", call_id, "cancelled", ""))

    def _call_over_http(self, workspace: str) -> None:
        self._rig.site.write(f"{workspace}/http/notes.txt", "needle\n")
        for kind in _HTTP_KINDS:
            tool, arguments = agent.request(kind, "http", workspace)
            body = {"input": arguments, "workspace": workspace}
            told = self._rig.server.request("POST", f"nbgate/api/tools/{tool}/invoke", body).json
            fields = (told["result"][field] for field in ("call_id", "status", "text"))
            self._receipts.append(Receipt(kind, workspace, *fields))
        shutil.rmtree(self._rig.site.workspace / workspace)


def growth(samples: Sequence[Counter[str]]) -> Iterator[str]:
    """A leak keeps even the least of the last quarter above the most of the first half."""
    early, late = samples[: len(samples) // 2], samples[-max(len(samples) // 4, 1) :]
    for name in samples[-1]:
        before, after = max(s[name] for s in early), min(s[name] for s in late)
        if after > before + (_SPARE_MB if name.endswith("MB") else _SPARE_COUNT):
            yield f"{name} grew from {before:.0f} to {after:.0f}"


def measure(rig: Rig, calls: int, rounds: int) -> list[str]:
    soak = Soak(rig)
    others = 2 * VISIT_CALLS + _HTTP_WORKSPACES * len(_HTTP_KINDS)
    for number in range(rounds):
        soak.round(max(-(-calls // rounds) - others, VISIT_CALLS))
        size = soak.samples[-1]["server: MB"]
        print(f"Round {number + 1} of {rounds}: the server has {size:.1f} MB.", file=sys.stderr)
    print(f"{len(soak.receipts):,} calls, {rounds + 1} kernels and", end=" ")
    print(f"{rounds * (_HTTP_WORKSPACES + 1) + 1} workspaces, in {rounds} rounds.\n")
    shown = sorted({1, *(rounds * quarter // 4 for quarter in range(1, 5))})
    print("| After round |", " | ".join(map(str, shown)), "|\n|---|" + "--:|" * len(shown))
    for name in sorted(soak.samples[-1]):
        print(f"| {name} |", " | ".join(f"{soak.samples[n - 1][name]:.0f}" for n in shown), "|")
    return [*soak.faults(), *growth(soak.samples)]
