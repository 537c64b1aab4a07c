"""Many kernels call at once, two to a workspace, while Jupyter's own API is timed.

To tell the gate's doing from that of busy cores, the API is also timed while the same kernels run
bash back to back with no gate.
"""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load import books
from benchmarks.load.rig import Member, Rig

_TARGET_MS = 50
_PAUSE_SECONDS = 0.05
_UNGATED = """
    import subprocess, time
    end = time.monotonic() + 8
    while time.monotonic() < end:
        subprocess.run(["bash", "-c", "true"])
"""


def call(rig: Rig, members: list[Member], calls: int) -> None:
    with rig.answering():
        for start, member in enumerate(members):
            member.begin(calls, start)
        for member in members:
            member.wait()


def measure(rig: Rig, kernels: int, calls: int) -> list[str]:
    members = [rig.join(f"w{number // 2}") for number in range(kernels)]
    requests = {
        "api/status": "api/status",
        "api/contents, a file": "api/contents/w0/k0/notes.txt",
        f"api/contents, {-(-kernels // 2)} folders": "api/contents",
    }

    def meanwhile(work: Callable[[], object]) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {name: [] for name in requests}
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            while not (working.done() and times["api/status"]):
                for name, path in requests.items():
                    times[name].append(_time(rig, path))
            working.result()
        return times

    def run_ungated() -> None:
        for cell in [member.kernel.send(_UNGATED) for member in members]:
            assert cell.finish().status == "ok", cell.error

    idle, ungated = meanwhile(lambda: time.sleep(3)), meanwhile(run_ungated)
    began = time.perf_counter()
    gated = meanwhile(lambda: call(rig, members, calls))
    seconds = time.perf_counter() - began
    receipts = [receipt for member in members for receipt in member.receipts()]
    print(f"{kernels} kernels made {len(receipts):,} calls in {seconds:.1f} s.\n")
    faults = [*books.check_store(rig.site, receipts)]
    faults += [fault for member in members for fault in books.check_files(member)]
    print("| Median ms | Idle | Bash with no gate | Calls | Calls, 99th percentile | Requests |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, times in gated.items():
        medians = [statistics.median(each[name]) for each in (idle, ungated, gated)]
        figures = (*medians, sorted(times)[len(times) * 99 // 100])
        print(f"| {name} |", *(f"{figure:.1f} |" for figure in figures), f"{len(times)} |")
        if medians[-1] > _TARGET_MS:
            faults.append(f"{name} took {medians[-1]:.0f} ms at the median")
    return faults


def _time(rig: Rig, path: str) -> float:
    time.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    assert rig.server.request("GET", path).status == 200
    return (time.perf_counter() - start) * 1000
