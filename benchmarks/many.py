"""Time calls that unpack, move and delete many files, beside the same work done directly.

Each call goes through a real gate, staged and paused: the sandbox, the read set, the judging, a
card that is approved at once, the copies for undo, the apply, the diff and the journal. It is then
undone, and the files are compared with what they were. Direct work is followed by a sync.
"""

import argparse
import hashlib
import logging
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from nbgate.core.result import Result
from tests.support.driver import Driver
from tests.support.site import Site
from tests.support.workspace_harness import WorkspaceHarness

FILES, FOLDER_MB = 20_000, 1_000
PER_FOLDER, FILE_BYTES, LARGE_FILES = 100, 4_000, 10
WAYS = {"staged": "overlay", "paused": "pause-bubblewrap"}
MAX_GROWTH = 12
"""At ten times the size. The rest allows for noise."""


@dataclass(frozen=True)
class Work:
    label: str
    command: str
    direct: str
    after_direct: str
    """Puts the files back."""
    target: float


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    undo_seconds: float
    kept: int
    """The bytes of file contents in the store, as opposed to names."""
    memory: int


def works(files: int, megabytes: int) -> dict[str, Work]:
    many, large = f"{files:,} files", f"{megabytes:,} MB"
    # The flags are what tar does for anyone but root.
    unpack = "mkdir new && tar -xzf files.tar.gz -C new --no-same-owner --no-same-permissions"
    return {
        "unpack": Work(f"Unpack {many}", unpack, unpack, "rm -r new", 10),
        "rm": Work(f"`rm -r` {many}", "rm -r files", "rm -r files", "tar -xzf files.tar.gz", 20),
        "mv": Work(f"`mv` {many}", "mv files moved", "cp -r files copy", "rm -r copy", 1.5),
        "mv-large": Work(f"`mv` {large}", "mv large moved", "cp -r large copy", "rm -r copy", 1.5),
    }


def fill(root: Path, files: int, megabytes: int) -> None:
    """Every file has a content of its own, so that none is stored once for many."""
    numbers = random.Random(0)
    for number in range(files):
        folder = root / "files" / f"part{number // PER_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(numbers.randbytes(FILE_BYTES // 2).hex("\n", 32))
    subprocess.run("tar -c files | gzip -1 > files.tar.gz", shell=True, cwd=root, check=True)
    (root / "large").mkdir()
    for number in range(LARGE_FILES if megabytes else 0):
        (root / "large" / f"{number}.bin").write_bytes(os.urandom(megabytes * 10**6 // LARGE_FILES))


def state(root: Path) -> dict[Path, tuple[int, int, int | bytes]]:
    """Each file's mode, date and content. A large one's inode stands for its content."""
    found: dict[Path, tuple[int, int, int | bytes]] = {}
    for path in filter(Path.is_file, root.rglob("*")):
        status = path.stat()
        is_large = status.st_size > 2**20
        content = status.st_ino if is_large else hashlib.sha256(path.read_bytes()).digest()
        found[path] = status.st_mode, status.st_mtime_ns, content
    return found


def timed(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def directly(root: Path, work: Work) -> float:
    synced = f"{work.direct} && sync -f ."
    seconds = timed(lambda: subprocess.run(synced, shell=True, cwd=root, check=True))
    subprocess.run(work.after_direct, shell=True, cwd=root, check=True)
    return seconds


def approved(harness: WorkspaceHarness, command: str) -> Result:
    pending = harness.start(command, timeout=600)
    while not pending.job.done.wait(0.02):
        if pending.is_asking:
            pending.answer(True, whole_call=pending.asked().offers_whole_call)
    result: Result = pending.result()
    assert result.ok, result.text
    assert result.changes
    return result


def memory(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0


def cpu_used() -> float:
    """By the gate and all that it has started."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def through_gate(harness: WorkspaceHarness, work: Work) -> Cost:
    before, results = state(harness.root), list[Result]()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    cpu_before = cpu_used()
    seconds = timed(lambda: results.append(approved(harness, work.command)))
    cpu_seconds = cpu_used() - cpu_before
    peak, store = memory("VmHWM"), harness.site.store / "changes"
    kept = sum(f.stat().st_size for f in store.glob("*/*/*") if not f.name.endswith(".json"))
    undo_seconds = timed(lambda: results.append(harness.undo(results[0])))
    assert results[1].ok, results[1].text
    assert state(harness.root) == before, "the undo was not exact"
    shutil.rmtree(store)
    return Cost(seconds, cpu_seconds, undo_seconds, kept, peak)


def measure(driver: Driver, scale: float, options: argparse.Namespace) -> dict[str, Cost]:
    """Print a row for each work and way. Returns the costs."""
    files, megabytes = round(FILES * scale), round(FOLDER_MB * scale)
    harness = WorkspaceHarness(driver, f"files-{files}", "overlay")
    fill(harness.root, files, megabytes if "mv-large" in options.work else 0)
    costs = {}
    for name in options.work:
        work = works(files, megabytes)[name]
        direct = statistics.median(directly(harness.root, work) for _ in range(3))
        for way in options.way:
            harness.go(WAYS[way])
            harness.unasked("true")  # Starts the launcher, and finds the files to hide.
            cost = costs[f"{name}, {way}"] = through_gate(harness, work)
            ratio = cost.seconds / direct
            is_met = ratio <= work.target and not (name.startswith("mv") and cost.kept)
            options.missed |= scale >= 1 and not is_met
            cells = (
                work.label,
                way,
                f"{cost.seconds:.2f}",
                f"{cost.cpu_seconds:.2f}",
                f"`{' '.join(work.direct.rpartition('&& ')[2].split()[:2])}`",
                f"{direct:.2f}",
                f"{ratio:.1f}",
                f"{work.target:g}, {'met' if is_met else 'missed'}" if scale >= 1 else "",
                f"{cost.undo_seconds:.2f}",
                f"{cost.kept / 10**6:.1f}",
                f"{cost.memory / 10**6:.0f}",
            )
            print(f"| {' | '.join(cells)} |", flush=True)
    shutil.rmtree(harness.root)
    return costs


def grows_with_the_job(small: dict[str, Cost], large: dict[str, Cost]) -> bool:
    print("\n| At ten times the size | Time | CPU | Undo | Peak memory |\n|---|--:|--:|--:|--:|")
    worst = 0.0
    for name, cost in large.items():
        base = small[name]
        ratios = (
            cost.seconds / base.seconds,
            cost.cpu_seconds / base.cpu_seconds,
            cost.undo_seconds / base.undo_seconds,
            cost.memory / base.memory,
        )
        worst = max(worst, *ratios)
        print(f"| {name} | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |")
    return worst <= MAX_GROWTH


def main() -> int:
    names = list(works(0, 0))
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=float, default=1, help="1 is 20,000 files, and 1 GB")
    parser.add_argument("--growth", action="store_true", help="run at a tenth of the size first")
    parser.add_argument("--work", nargs="+", choices=names, default=names)
    parser.add_argument("--way", nargs="+", choices=WAYS, default=list(WAYS))
    options = parser.parse_args(namespace=argparse.Namespace(missed=False))
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        environment = site.env
        os.environ.clear()
        os.environ.update(environment)
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        print(
            "| Work | Path | nbgate, s | CPU, s | Beside | s | Ratio | Target | Undo, s "
            "| Contents kept, MB | Peak memory, MB |\n|---|---|--:|--:|---|--:|--:|---|--:|--:|--:|"
        )
        with closing(Driver(site, logging.getLogger("nbgate"))) as driver:
            small = measure(driver, options.size / 10, options) if options.growth else None
            large = measure(driver, options.size, options)
    is_linear = small is None or grows_with_the_job(small, large)
    return 0 if is_linear and not options.missed else 1


if __name__ == "__main__":
    sys.exit(main())
