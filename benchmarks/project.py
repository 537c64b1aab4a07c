"""A small data project, on which the commands of everyday.txt are run."""

import gzip
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

PENGUINS = Path(__file__).parents[1] / "notebooks/data/penguins.csv"
ORDERS = "CREATE TABLE orders(total INTEGER); INSERT INTO orders VALUES (3), (5);"
FILES = {
    ".gitignore": "__pycache__\n",
    "notes.md": "# Notes\n",
    "draft.md": "First\n",
    "config.json": '{"seed": 1}',
    "data/ids.txt": "1\n2\n3\n",
    "data/orders.csv": "id;total\n1;3,50\n2;5,00\n",
    "out/README.md": "Results go here.\n",
    "package/__init__.py": "",
    "cached.py": "open('cache.json', 'w').write('{}')\n",
    "helpers.py": (
        "def mean(values):\n    return sum(values) / len(values)\n\n\n"
        'def load():\n    with open("load.log", "a") as log:\n        log.write("loaded")\n'
    ),
    "tests/test_mean.py": "import helpers\ndef test_mean(): assert helpers.mean([1, 3]) == 2\n",
    "scripts/count.sh": "wc -l data/*.csv\n",
    "scripts/report.sh": "wc -l data/*.csv > out/report.txt\n",
    "scripts/describe.py": "import pandas\nprint(pandas.read_csv('data/penguins.csv').describe())",
    "scripts/clean.py": (
        "import sys\nrows = [row for row in open('data/penguins.csv') if 'NA' not in row]\n"
        "if '--dry-run' not in sys.argv: open('data/penguins.csv', 'w').writelines(rows)\n"
    ),
}


def make(root: Path) -> Path:
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    _add_data(root / "data")
    for kind in ("gztar", "zip"):
        shutil.make_archive(str(root / "data/bundle"), kind, root / "scripts")
    subprocess.run([sys.executable, "-m", "compileall", "-q", "package"], cwd=root, check=True)
    history = (
        "git init -q; git config user.name A; git config user.email a@example.org; git add .; "
        "git commit -qm First; echo Second >> draft.md; echo x > untracked.txt"
    )
    subprocess.run(["sh", "-ec", history], cwd=root, check=True)
    return root


def _add_data(data: Path) -> None:
    for name in ("penguins.csv", "copy.csv"):
        shutil.copyfile(PENGUINS, data / name)
    (data / "old.csv.gz").write_bytes(gzip.compress(PENGUINS.read_bytes()))
    pd.read_csv(PENGUINS).to_parquet(data / "penguins.parquet")
    np.save(data / "weights.npy", np.arange(100.0))
    for name, journal in (("shop.db", "delete"), ("wal.db", "wal")):
        with closing(sqlite3.connect(data / name)) as database:
            database.executescript(f"PRAGMA journal_mode = {journal}; {ORDERS}")
    with duckdb.connect(data / "lake.duckdb") as lake:
        lake.execute(ORDERS)
