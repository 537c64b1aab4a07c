"""An allowed `read_file`, beside a no-op tool call in LangGraph with its SQLite checkpointer.

Each read is of another file of 100 lines, is shown in its cell, and is synced to the journal before
it returns.
"""

import sys

from benchmarks.harness import peers
from benchmarks.harness.race import Table, race
from benchmarks.harness.rig import rig
from tests.support.site import Site

ROUNDS, CALLS = 20, 50
READ = "call('read_file', {'path': f'notes/{n}.txt'})"


def write_notes(site: Site) -> None:
    for n in range((ROUNDS + 1) * CALLS):
        site.write(f"notes/{n}.txt", f"This is a line of note {n}.\n" * 100)


def main() -> None:
    with peers.throwaway() as folder, rig(prepare=write_notes) as ours:
        found = peers.from_pypi(folder, "langgraph", "langgraph-checkpoint-sqlite")
        name = next(found.glob("langgraph-*.dist-info")).stem.replace("langgraph-", "LangGraph ")
        argv = [sys.executable, "-S", peers.RIVALS / "checkpointed.py"]
        with peers.warm(argv, folder, {"PYTHONPATH": str(found)}, CALLS) as theirs:
            table = Table()
            times = race({"ours": ours.turn(READ, CALLS), name: theirs}, ROUNDS)
    table.row("An allowed `read_file`", times["ours"], name, times[name])


if __name__ == "__main__":
    main()
