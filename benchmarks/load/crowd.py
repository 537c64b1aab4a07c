"""Many kernels call at once, two to a workspace, while Jupyter's own API is timed."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load import books
from benchmarks.load.rig import Member, Rig

_PATHS = ("api/status", "api/contents")
_TARGET_MS = 50
_PAUSE_SECONDS = 0.05


def call(rig: Rig, members: list[Member], calls: int) -> None:
    with rig.answering():
        for start, member in enumerate(members):
            member.begin(calls, start)
        for member in members:
            member.wait()


def measure(rig: Rig, kernels: int, calls: int) -> list[str]:
    members = [rig.join(f"w{number // 2}") for number in range(kernels)]
    idle = [_probe(rig) for _ in range(20)]
    busy, began = [], time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        calling = pool.submit(call, rig, members, calls)
        while not calling.done():
            busy.append(_probe(rig))
        calling.result()
    seconds = time.perf_counter() - began
    receipts = [receipt for member in members for receipt in member.receipts()]
    print(f"{kernels} kernels made {len(receipts):,} calls in {seconds:.1f} s.\n")
    faults = [*books.check_store(rig.site, receipts)]
    faults += [fault for member in members for fault in books.check_files(member)]
    print("| ms | Idle, median | Median | 99th percentile | Longest | Requests |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in _PATHS:
        times, calm = sorted(p[path] for p in busy), statistics.median(p[path] for p in idle)
        median, high = statistics.median(times), times[len(times) * 99 // 100]
        print(f"| {path} | {calm:.1f} | {median:.1f} | {high:.1f} | {times[-1]:.1f} |", end=" ")
        print(f"{len(times)} |")
        if median > _TARGET_MS:
            faults.append(f"{path} took {median:.0f} ms at the median")
    return faults


def _probe(rig: Rig) -> dict[str, float]:
    times = {}
    for path in _PATHS:
        time.sleep(_PAUSE_SECONDS)
        start = time.perf_counter()
        assert rig.server.request("GET", path).status == 200
        times[path] = (time.perf_counter() - start) * 1000
    return times
