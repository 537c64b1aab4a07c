"""The calls that a kernel makes. It runs in the kernel, and notes what it was told of each.

Each effect adds the call's own mark to a file, so one that is lost or doubled shows there.
"""

import json
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path

import nbgate

MIX = (
    *("read_file", "list_files", "shell", "read_file", "search", "write_file", "read_file"),
    *("python", "function", "denied", "batch", "edit_file", "approved", "read_file", "python"),
    *("rejected", "function", "invalid"),
)
STATUS = {"denied": "denied", "rejected": "denied", "invalid": "error", "killed": "cancelled"}
APPENDS = ("shell", "python", "function", "edit_file")
_BATCH = ("read_file", "search", "function")
_SHOWN = 10
"""One call in so many is displayed in the cell."""
_numbers = count()


def append(path: str, mark: str) -> None:
    with open(path, "a") as file:
        print(mark, file=file)


def request(kind: str, name: str, mark: str) -> tuple[str, dict[str, object]]:
    log = f"{name}/{kind}.log"
    return {
        "read_file": ("read_file", {"path": f"{name}/notes.txt"}),
        "list_files": ("list_files", {"path": name}),
        "search": ("search", {"pattern": f"needle|{mark}", "path": f"{name}/notes.txt"}),
        "shell": ("shell", {"command": f"echo {mark} >> {log}"}),
        "python": ("python", {"code": f"with open({log!r}, 'a') as f: print({mark!r}, file=f)"}),
        "function": ("append", {"path": log, "mark": mark}),
        "edit_file": ("edit_file", {"path": log, "old": "END", "new": f"{mark}\nEND"}),
        "denied": ("write_file", {"path": f"{name}/denied/{mark}", "content": mark}),
        "invalid": ("read_file", {"file": mark}),
    }.get(kind, ("write_file", {"path": f"{name}/{kind}/{mark}", "content": mark}))


def prepare(name: str) -> None:
    Path(name).mkdir()
    Path(name, "notes.txt").write_text("hay\n" * 50 + "needle\n")
    Path(name, "edit_file.log").write_text("END\n")
    nbgate.tool(append, risk="L1")


def work(name: str, calls: int, start: int, receipts: str) -> None:
    """`start` is the place in the mix at which to begin."""
    with open(receipts, "a") as file:
        for kinds in _steps(calls, start):
            marks = [f"{name}-{next(_numbers)}" for _ in kinds]
            requests = [request(kind, name, mark) for kind, mark in zip(kinds, marks, strict=True)]
            if len(requests) > 1:
                with nbgate.run() as run:
                    results = run.batch(requests)
            else:
                is_shown = int(marks[0].rpartition("-")[2]) % _SHOWN == 0
                results = [nbgate.invoke(*requests[0], display=is_shown)]
            for kind, mark, result in zip(kinds, marks, results, strict=True):
                receipt = [kind, mark, result.call_id, result.status, result.text[:300]]
                print(json.dumps(receipt), file=file)


def _steps(calls: int, start: int) -> Iterator[tuple[str, ...]]:
    for kind in islice(cycle(MIX), start, None):
        if not calls:
            return
        yield (kinds := (_BATCH if kind == "batch" else (kind,))[:calls])
        calls -= len(kinds)
