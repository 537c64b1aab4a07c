"""Time small changes to large files, and measure what they write, keep and take on disk.

Each call goes through a real gate in `auto` mode: the sandbox, the judging, the read set, the
earlier content for undo, the apply, the diff and the journal. Each change is then undone, and
checked against a digest of the original. `--folder` chooses the file system.
"""

import argparse
import hashlib
import logging
import os
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import psutil

from nbgate.changes.change_set import ChangeSet
from nbgate.core.result import Result
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.sandbox.launcher.staging.snapshots import MAX_READ_ONLY_COPY
from tests.support.driver import Driver
from tests.support.site import Site
from tests.support.workspace_harness import WorkspaceHarness

MB = 10**6
WAYS = {"staged": "overlay", "paused": "pause"}
TARGET, TARGET_SELECT, MOST_KEPT = 2, 1.5, 20 * MB
SMALL = 100
"""The megabytes of the databases that a `SELECT` is compared with."""
_SLACK = 40 * MB
"""What a call may take beyond its one copy: the blocks that change, and its records."""
_POLL_SECONDS = 0.02
STAGES = {
    "The gate's copy, before a paused write": (ChangeSet, "remember"),
    "Digests and the delta": (ChangeSet, "stage", "close_writing"),
    "Applying": (ChangeSet, "apply"),
    "The diff": (DiffTask, "__init__", "close"),
    "Removing the copy": (ChangeSet, "close"),
}
"""The rest is the command itself, the view's copy, the judging and the journal."""

_spent: Counter[str] = Counter()


@dataclass
class Cost:
    seconds: float = 0
    peak: int = 0
    """The most bytes by which the folder's files grew meanwhile."""
    kept: int = 0
    memory: int = 0
    """The most bytes by which the gate's resident memory grew."""
    stages: dict[str, float] = field(default_factory=dict)


def time_stages() -> None:
    def timing(stage: str, method: Callable[..., object]) -> Callable[..., object]:
        def timed_method(*arguments: object, **options: object) -> object:
            start = time.perf_counter_ns()
            try:
                return method(*arguments, **options)
            finally:
                _spent[stage] += time.perf_counter_ns() - start

        return timed_method

    for stage, (owner, *names) in STAGES.items():
        for name in names:
            setattr(owner, name, timing(stage, getattr(owner, name)))


def make_csv(path: Path, size: int) -> None:
    with path.open("w") as file:
        file.write("id,amount,note\n")
        for start in range(0, size // 80, 10_000):
            notes = os.urandom(32 * 10_000).hex()
            file.writelines(
                f"{start + n},{n * 7 % 9973},{notes[64 * n : 64 * n + 64]}\n" for n in range(10_000)
            )
            if file.tell() >= size:
                break


def make_sqlite(path: Path, size: int) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, amount INTEGER, note TEXT)")
        database.execute(
            "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < ?) "
            "INSERT INTO orders SELECT id, id * 7 % 9973, hex(randomblob(94)) FROM n",
            [size // 205],
        )


def make_duckdb(path: Path, size: int) -> None:
    """Its hashes do not compress, so a row takes a little over 64 bytes."""
    hashes = ", ".join(f"hash(range, {n}) AS h{n}" for n in range(8))
    with duckdb.connect(path) as database:
        database.execute(
            "CREATE TABLE orders AS SELECT range AS id, range * 7 % 9973 AS amount, "
            f"{hashes} FROM range({size // 66})"
        )


def in_duckdb(name: str, query: str) -> str:
    code = f"import duckdb; print(duckdb.connect({name!r}).execute({query!r}).fetchall())"
    return shlex.join([sys.executable, "-c", code])


def in_sqlite(name: str, query: str) -> str:
    code = (
        f"import sqlite3; c = sqlite3.connect({name!r}, isolation_level=None); "
        f"print(c.execute({query!r}).fetchall()); c.close()"
    )
    return shlex.join([sys.executable, "-c", code])


UPDATE = "UPDATE orders SET amount = amount + 1 WHERE id = 500"
SELECT = "SELECT amount FROM orders WHERE id = 500"
FILES = {"orders.csv": make_csv, "orders.sqlite": make_sqlite, "orders.duckdb": make_duckdb}
ENGINES = {"SQLite": ("orders.sqlite", in_sqlite), "DuckDB": ("orders.duckdb", in_duckdb)}
CHANGES = {
    "Append a line": ("orders.csv", "echo 0,1,new >> orders.csv", "1 line added"),
    **{
        f"Update a row, {engine}": (name, command(name, UPDATE), "1 row edited")
        for engine, (name, command) in ENGINES.items()
    },
}
"""The file, the command, and what the diff must say."""


def _has_own_disk(folder: Path) -> bool:
    return folder.parent != Path(tempfile.gettempdir()) and os.path.ismount(folder.parent)


def on_disk(folder: Path) -> int:
    """A disk of its own is asked, so that shared blocks count once. Else the files are added up."""
    if _has_own_disk(folder):
        status = os.statvfs(folder)
        return (status.f_blocks - status.f_bfree) * status.f_frsize
    sizes = {}
    for top, _, names in os.walk(folder):
        for name in names:
            try:
                status_of_file = os.lstat(f"{top}/{name}")
            except FileNotFoundError:
                continue
            sizes[status_of_file.st_ino] = status_of_file.st_blocks * 512
    return sum(sizes.values())


@contextmanager
def measured(folder: Path) -> Iterator[Cost]:
    cost, done, gate = Cost(), threading.Event(), psutil.Process()
    os.sync()
    disk, memory = on_disk(folder), gate.memory_info().rss

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            cost.peak = max(cost.peak, on_disk(folder) - disk)
            cost.memory = max(cost.memory, gate.memory_info().rss - memory)

    (watcher := threading.Thread(target=watch)).start()
    _spent.clear()
    start = time.perf_counter()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - start
        cost.stages = {stage: _spent[stage] / 1e9 for stage in STAGES}
        done.set()
        watcher.join()
    os.sync()
    cost.kept = max(on_disk(folder) - disk, 0)
    cost.peak = max(cost.peak, cost.kept)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def directly(command: str, folder: Path) -> float:
    run = ["bash", "-c", command]
    return timed(lambda: subprocess.run(run, cwd=folder, check=True, stdout=subprocess.DEVNULL))


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def succeeded(result: Result) -> Result:
    assert (result.ok, result.exit_code or 0) == (True, 0), result.text
    return result


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---|---|" + "--:|" * (len(cells) - 2))


def megabytes(size: float) -> str:
    return f"{size / MB:,.1f}"


class Bench:
    """Each method prints its rows of a table, and says whether they meet their targets."""

    def __init__(self, harness: WorkspaceHarness, folder: Path, rounds: int) -> None:
        self._harness, self._folder, self._rounds = harness, folder, rounds
        self.profiles: list[tuple[object, ...]] = []

    def change(self, work: str) -> bool:
        name, command, fact = CHANGES[work]
        harness, path = self._harness, self._harness.root / name
        original, size, met = digest_of(path), path.stat().st_size, True
        for label, way in WAYS.items():
            harness.go(way, mode="auto")
            copies, direct, costs, undos = [], [], [], []
            for _ in range(self._rounds):
                # On a disk with reflinks, a plain `cp` would copy nothing.
                flag = "--reflink=never" if _has_own_disk(self._folder) else ""
                copy = f"cp {flag} {path} {name} && sync {name}"
                copies.append(directly(copy, self._folder))
                direct.append(directly(command, self._folder))
                (self._folder / name).unlink()
                with measured(self._folder) as cost:
                    result = succeeded(harness.unasked(command))
                assert fact in result.diff, result.diff
                with measured(self._folder) as undo:
                    succeeded(harness.undo(result))
                costs.append(cost)
                undos.append(undo.seconds)
            assert digest_of(path) == original
            copy_seconds, seconds = statistics.median(copies), _median(costs)
            peak, kept = max(c.peak for c in costs), max(c.kept for c in costs)
            times = statistics.median(direct), copy_seconds, seconds, seconds / copy_seconds
            sizes = map(megabytes, (kept, peak, max(cost.memory for cost in costs)))
            row(f"{work}, {size / MB:,.0f} MB", label, *times, statistics.median(undos), *sizes)
            stages = [statistics.median(cost.stages[stage] for cost in costs) for stage in STAGES]
            self.profiles.append((work, label, seconds - sum(stages), *stages))
            met &= seconds <= TARGET * copy_seconds and kept < MOST_KEPT and peak <= size + _SLACK
        return met

    def select(self, engine: str) -> bool:
        (name, command), harness, met = ENGINES[engine], self._harness, True
        FILES[name](small := harness.root / f"small-{name}", SMALL * MB)
        is_copied = (path := harness.root / name).stat().st_size <= MAX_READ_ONLY_COPY
        time.sleep(max(path.stat().st_mtime + 2 - time.time(), 0))  # One in use is copied too.
        for label, way in WAYS.items():
            harness.go(way, mode="auto")
            costs: dict[str, list[Cost]] = {small.name: [], name: []}
            for _ in range(self._rounds + 2):
                for file, found in costs.items():
                    with measured(self._folder) as cost:
                        result = succeeded(harness.unasked(command(file, SELECT)))
                    assert (result.stdout, result.changes) == ("[(3500,)]\n", []), result.text
                    found.append(cost)
            few, many = map(_median, costs.values())
            peak = max(cost.peak for cost in costs[name])
            direct = directly(command(name, SELECT), harness.root)
            row(f"`SELECT`, {engine}", label, direct, few, many, many / few, megabytes(peak))
            met &= many <= TARGET_SELECT * few and (peak < MB or is_copied)
        small.unlink()
        return met

    def sparse(self, size: int) -> bool:
        harness, met, command = self._harness, True, f"truncate -s {size} sparse.bin"
        for label, way in WAYS.items():
            harness.go(way, mode="auto")
            direct = directly(command, self._folder)
            (self._folder / "sparse.bin").unlink()
            with measured(self._folder) as cost:
                result = succeeded(harness.unasked(command))
            status = (harness.root / "sparse.bin").stat()
            succeeded(harness.undo(result))
            work = f"A sparse file, {status.st_size / MB:,.0f} MB"
            row(work, label, direct, cost.seconds, status.st_blocks * 512, megabytes(cost.peak))
            met &= status.st_blocks == 0 and cost.peak < MB
        return met


def _median(costs: list[Cost]) -> float:
    return statistics.median(cost.seconds for cost in costs)


def race(harness: WorkspaceHarness, folder: Path, options: argparse.Namespace) -> bool:
    bench, size = Bench(harness, folder, options.rounds), options.mb * MB
    for name, make in FILES.items():
        if options.only in name:
            make(harness.root / name, size)
    for way in WAYS.values():  # The first call finds the files to hide, and starts a launcher.
        harness.go(way, mode="auto")
        succeeded(harness.unasked("echo 1 >> warm.csv"))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    times = "Directly, s", "Synced `cp`, s", "nbgate, s", "Ratio to `cp`", "Undo, s"
    heading("Work", "Path", *times, "Kept, MB", "Peak on disk, MB", "Gate's memory, MB")
    met = [bench.change(work) for work, (name, *_) in CHANGES.items() if options.only in name]
    heading("Work", "Path", "The command, with the view's copy, s", *(f"{s}, s" for s in STAGES))
    for profile in bench.profiles:
        row(*profile)
    times = "Directly, s", f"{SMALL} MB, s", f"{options.mb:,} MB, s", "Ratio", "Peak on disk, MB"
    heading("Work", "Path", *times)
    met += [bench.select(engine) for engine, (name, _) in ENGINES.items() if options.only in name]
    heading("Work", "Path", "Directly, s", "nbgate, s", "Its bytes on disk", "Peak on disk, MB")
    return all([*met, bench.sparse(size)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mb", type=int, default=1000, help="the size of each file")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", choices=("csv", "sqlite", "duckdb"))
    parser.add_argument("--folder", help="the mount point of an idle disk to work on, such as XFS")
    options = parser.parse_args()
    time_stages()
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        closing(Site(Path(folder))) as site,
    ):
        environment = site.env
        os.environ.clear()
        os.environ.update(environment)
        with closing(Driver(site, logging.getLogger("nbgate"))) as driver:
            met = race(WorkspaceHarness(driver, "large", "overlay"), Path(folder), options)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
