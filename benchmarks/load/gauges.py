"""What the server, its sandboxes and a kernel hold, as /proc tells it."""

import os
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from benchmarks.load.rig import Member, Rig

MB = 10**6
_STILL_SECONDS = 0.7
"""Longer than the gate takes to clear up after a call."""


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return _status(pid, field) * 1024 / MB


def forget_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def at_rest(rig: Rig, resident: Member) -> Counter[str]:
    """The gauges, once their counts have stopped moving."""
    last, now = None, _read(rig, resident)
    for _ in range(30):
        if last is not None and counts(last) == counts(now):
            break
        time.sleep(_STILL_SECONDS)
        last, now = now, _read(rig, resident)
    return now


def counts(gauges: Counter[str]) -> dict[str, float]:
    return {name: value for name, value in gauges.items() if not name.endswith("MB")}


def _read(rig: Rig, resident: Member) -> Counter[str]:
    server = rig.server.process.pid
    launched = _below(server, but={member.pid for member in rig.members})
    groups = {"server": [server], "sandboxes": launched, "kernel": [resident.pid]}
    gauges: Counter[str] = Counter({"sandboxes: processes": len(launched)})
    mounts = {}
    for group, pids in groups.items():
        for pid in pids:
            # A process may end meanwhile. The error depends on the file, and on how far it has got.
            with suppress(OSError):
                gauges[f"{group}: MB"] += megabytes(pid)
                gauges[f"{group}: threads"] += _status(pid, "Threads")
                gauges[f"{group}: descriptors"] += len(os.listdir(f"/proc/{pid}/fd"))
                table = Path(f"/proc/{pid}/mountinfo").read_bytes()
                mounts[os.readlink(f"/proc/{pid}/ns/mnt")] = table.count(b"\n")
    assert gauges["server: descriptors"], "the server cannot be read"
    assert gauges["kernel: descriptors"], "the kernel cannot be read"
    gauges["server: watches"] = _watches(server)
    gauges["mounts"] = sum(mounts.values())
    gauges["temporary files"] = _temporary_files(rig)
    return gauges


def _status(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{field}:")), 0)


def _below(pid: int, but: Collection[int]) -> list[int]:
    children = []
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                children += [int(child) for child in (thread / "children").read_text().split()]
    return [p for child in children if child not in but for p in (child, *_below(child, but))]


def _watches(pid: int) -> int:
    found = 0
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            found += info.read_text().count("inotify wd:")
    return found


def _temporary_files(rig: Rig) -> int:
    """All that is in a temporary place, and drafts in lasting ones."""
    found = 0
    for top in (rig.temporary, rig.site.store / "layers"):
        found += sum(len(folders) + len(files) for _, folders, files in os.walk(top))
    for top in (rig.site.store, rig.site.workspace):
        for _, folders, files in os.walk(top):
            found += sum(name.startswith(".") for name in (*folders, *files))
    return found
