"""How long the inbox's searches take in a journal of a million calls, on SQLite.

python benchmarks/history.py [CALLS]
"""

import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nbgate.journal import Journal
from nbgate.journal.history import Filter

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.past import add_calls

COUNT = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
NOW = datetime.now(UTC)


def row(n):
    """The calls are spread over a year."""
    return {
        "call_id": f"{n:016x}",
        "created_at": NOW - timedelta(days=365) * (1 - n / COUNT),
        "tool": ("read_file", "shell", "python", "sql", "write_file")[n % 5],
        "status": "denied" if n % 17 == 0 else "ok",
        "notebook": f"/home/ada/projects/sales/analysis-{n // 500 % 40}.ipynb",
        "run_id": f"{n // 20:016x}-1",
    }


def least_cpu(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


with tempfile.TemporaryDirectory() as folder, closing(Journal(Path(folder))) as journal:
    for start in range(0, COUNT, 20_000):
        add_calls(journal, map(row, range(start, min(start + 20_000, COUNT))))
    past = journal.history
    searches = {
        "the first page": lambda: past.page(Filter(), 50),
        "the last page": lambda: past.page(Filter(), 50, before=51),
        "a tool and a status": lambda: past.page(Filter(tool="sql", status="denied"), 50),
        "a filter that nothing matches": lambda: past.page(Filter(status="ok", run="none"), 50),
        "the chart": lambda: past.tally(Filter(), NOW - timedelta(days=30)),
        "the filters' choices": past.choices,
    }
    for name, search in searches.items():
        print(f"{name:32}{least_cpu(search):8.1f} ms of CPU")
