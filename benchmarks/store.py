"""A call and the inbox's history, with a million calls in a SQLite store and with none.

Two servers take turns. The million are copies of a real call's row, spread over 80 days, with new
random ids. The empty store holds only this benchmark's own calls, so that its first page is full.
"""

import argparse
import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta

from benchmarks.harness.race import Table, Turn, once, race
from benchmarks.harness.rig import Rig, rig
from benchmarks.reads import CALLS, READ, ROUNDS, write_notes

TOOLS = ("read_file", "shell", "python", "sql", "write_file")
SEARCHES = {
    "The first page of history": ("tools/calls?limit=50", 2),
    "A page by tool and status": ("tools/calls?limit=50&tool=read_file&status=ok", None),
    "A filter that nothing matches": ("tools/calls?limit=50&status=ok&run=none", None),
}


def copies(row: dict[str, object], count: int) -> Iterator[dict[str, object]]:
    now = datetime.now(UTC)
    for n in range(count):
        made = now - timedelta(days=80) * (1 - n / count)
        yield row | {
            "seq": None,
            "key": os.urandom(16).hex(),
            "call_id": os.urandom(8).hex(),
            "created_at": made.isoformat(timespec="microseconds"),
            "tool": TOOLS[n % len(TOOLS)],
            "status": "denied" if n % 17 == 0 else "ok",
            "notebook": f"sales/analysis-{n // 500 % 40}.ipynb",
            "run_id": f"{n // 20:016x}-1",
        }


def fill(ours: Rig, count: int) -> None:
    ours.run("call('read_file', {'path': 'data/orders.csv'});")
    with closing(sqlite3.connect(ours.site.store / "journal.db")) as store:
        store.row_factory = sqlite3.Row
        row = dict(store.execute("SELECT * FROM calls").fetchone())
        insert = f"INSERT INTO calls VALUES ({', '.join(f':{column}' for column in row)})"
        store.execute("PRAGMA cache_size = -1000000")
        with store:
            store.executemany(insert, copies(row, count))
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    os.sync()


def fetching(ours: Rig, route: str) -> Turn:
    def fetch() -> None:
        response = ours.server.request("GET", f"nbgate/api/{route}")
        assert response.status == 200, response.text
        assert len(json.loads(response.text)["calls"]) == (0 if "run=none" in route else 50)

    return once(fetch)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    count = parser.parse_args().calls
    with rig(prepare=write_notes) as full, rig(prepare=write_notes) as empty:
        fill(full, count)
        table, rigs = Table(), {"full": full, "empty": empty}
        races = {"A call": (race({n: r.turn(READ, CALLS) for n, r in rigs.items()}, ROUNDS), 1.2)}
        for work, (route, target) in SEARCHES.items():
            races[work] = race({n: fetching(r, route) for n, r in rigs.items()}, 50), target
    for work, (times, target) in races.items():
        name = f"{work}, with {count:,} calls stored"
        table.row(name, times["full"], "an empty store", times["empty"], target)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
