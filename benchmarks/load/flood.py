"""A program prints a great deal, to a cell that shows it and to readers of server-sent events."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.load import books, gauges
from benchmarks.load.rig import Member, Rig
from tests.support.site import eventually

_TARGET_MB = 50
_LINES = 100_000
_LINE = "x" * 24


def programs(size: int) -> dict[str, tuple[str, dict[str, object]]]:
    """Each prints `size` bytes, bar the last, and then a word."""
    blocks = f"for _ in range({size // 10_000}): print(block, end='')\nprint('done')"
    dribble = (
        f"import os\nfor n in range({size // 1_000}): os.write(1 + n % 2, b'x')\nprint('done')"
    )
    texts = {
        "shell, lines": f"yes {_LINE} | head -c {size}; echo done",
        "shell, no newline": f"head -c {size} /dev/zero | tr '\\0' x; echo done",
        "python, lines": f"block = '{_LINE}\\n' * 400\n{blocks}",
        "python, no newline": f"block = 'x' * 10_000\n{blocks}",
        "python, a thousandth of it, a byte at a time": dribble,
    }
    mains = {"shell": "command", "python": "code"}
    tools = {name: name.partition(",")[0] for name in texts}
    return {name: (t, {mains[t]: texts[name], "timeout": 3600}) for name, t in tools.items()}


def in_cell(member: Member, tool: str, arguments: dict[str, object]) -> str:
    code = f"result = nbgate.invoke({tool!r}, {arguments!r})\nprint(repr(result.stdout[-5:]))"
    return member.run(code).splitlines()[-1].strip("'").replace("\\n", "\n")


def over_sse(rig: Rig, tool: str, arguments: dict[str, object], *, stall: bool) -> str:
    """One that stalls reads nothing until the call has ended."""
    ended = "SELECT count(*) FROM calls WHERE result IS NOT NULL"
    before = books.query(rig.site, ended)
    path = f"nbgate/api/tools/{tool}/invoke/stream"
    with rig.server.open("POST", path, {"input": arguments}) as response:
        if stall:
            eventually(lambda: books.query(rig.site, ended) != before, 3600)
        last = b""
        for line in response:
            last = line if line.startswith(b"data: ") else last
    return json.loads(last.removeprefix(b"data: "))["stdout"][-5:]


def measure(rig: Rig, megabytes: int) -> list[str]:
    member = rig.join("flood")
    readers = {
        "a cell": lambda *call: in_cell(member, *call),
        "SSE": lambda *call: over_sse(rig, *call, stall=False),
        "SSE, stalled": lambda *call: over_sse(rig, *call, stall=True),
    }
    for read in readers.values():
        for call in programs(0).values():
            read(*call)
    pids = {"server": rig.server.process.pid, "kernel": member.pid}
    # Once for all, since memory that one flood leaves free would hide what the next takes.
    before = {name: gauges.megabytes(pid) for name, pid in pids.items()}
    faults = []
    print(f"| {megabytes:,} MB from | To | s | Server's peak, +MB | Kernel's peak, +MB |")
    print("|---|---|--:|--:|--:|")
    for source, call in programs(megabytes * gauges.MB).items():
        for reader, read in readers.items():
            for pid in pids.values():
                gauges.forget_peak(pid)
            start = time.perf_counter()
            if (end := read(*call)) != "done\n":
                faults.append(f"{source} to {reader} ended with {end!r}")
            seconds = time.perf_counter() - start
            added = {n: gauges.megabytes(pid, "VmHWM") - before[n] for n, pid in pids.items()}
            figures = " | ".join(f"{value:.1f}" for value in (seconds, *added.values()))
            print(f"| {source} | {reader} | {figures} |", flush=True)
            faults += [
                f"{source} to {reader} added {size:.0f} MB to the {name}"
                for name, size in added.items()
                if size >= _TARGET_MB
            ]
    return [*faults, *_check_artifact(member)]


def _check_artifact(member: Member) -> Iterator[str]:
    call = f"nbgate.invoke('shell', {{'command': 'seq {_LINES}'}})"
    kept = Path(member.run(f"print({call}.artifacts[0].path)").splitlines()[-1]).read_text()
    if kept != "".join(f"{number}\n" for number in range(1, _LINES + 1)):
        yield f"the artifact of {_LINES:,} lines is not whole"
