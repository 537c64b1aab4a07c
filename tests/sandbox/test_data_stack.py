"""Each runs in a workspace with a hidden file at its top, the hardest case for Landlock."""

import sys

import pytest

from tests.sandbox.harness import Ran


@pytest.fixture
def run(box):
    def run(code, **options):
        script = box.file("script.py", code)
        return box.run(
            [sys.executable, script.name],
            writable=(box.workspace,),
            hidden=(box.file(".env"),),
            cache=box.root / "cache",
            **options,
        )

    return run


def test_pandas_polars_pyarrow_duckdb_and_sqlite_share_new_files(run):
    code = """
import sqlite3, duckdb, pandas as pd, polars as pl, pyarrow.dataset as ds, pyarrow.parquet as pq
frame = pd.DataFrame({"group": list("ab") * 500, "x": range(1000)})
frame.to_csv("rows.csv", index=False)
pl.scan_csv("rows.csv").sink_parquet("rows.parquet")
pq.write_to_dataset(pq.read_table("rows.parquet"), "parts", partition_cols=["group"])
with duckdb.connect("rows.duckdb") as db:
    db.sql("create table t as from 'parts/*/*.parquet'")
with duckdb.connect("rows.duckdb", read_only=True) as db:
    print(db.sql("select sum(x) from t").fetchall()[0][0])
db = sqlite3.connect("rows.sqlite")
db.execute("pragma journal_mode = wal")
ds.dataset("parts").to_table().to_pandas().to_sql("t", db)
print(db.execute("select sum(x) from t").fetchone()[0])
db.close()
print(pd.Timestamp("2024-07-01", tz="Europe/Paris").utcoffset())
"""
    assert run(code, memory_mb=1000) == Ran(0, "499500\n499500\n2:00:00\n", "")


def test_matplotlib_saves_a_plot_twice_with_no_warning_and_one_font_cache(run, box):
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.title('é'); plt.savefig('a.png')"
    first = run(code)
    # On a slow machine matplotlib announces its first font cache, wherever it runs.
    notice = "Matplotlib is building the font cache; this may take a moment.\n"
    assert (first.code, first.err.replace(notice, "")) == (0, "")
    (fonts,) = (box.root / "cache" / "matplotlib").glob("fontlist-*.json")
    built = fonts.stat().st_mtime_ns
    (box.workspace / "a.png").unlink()
    assert run(code) == Ran(0, "", "")
    assert fonts.stat().st_mtime_ns == built
    assert (box.workspace / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_scikit_learn_uses_two_worker_processes_and_shared_arrays(run):
    code = """
import os, joblib, numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_validate
x = np.random.default_rng(0).normal(size=(20_000, 20))
def scoring(model, x, y):
    return {"right": model.score(x, y), "pid": os.getpid()}
scores = cross_validate(RidgeClassifier(), x, x[:, 0] > 0, cv=2, n_jobs=2, scoring=scoring)
print(min(scores["test_right"]) > 0.9, os.getpid() in scores["test_pid"])
print(joblib.Parallel(2)(joblib.delayed(lambda a: type(a).__name__)(x) for _ in range(1)))
"""
    assert run(code) == Ran(0, "True False\n['memmap']\n", "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_process_pools_managers_and_shared_memory_work(run, method):
    code = f"""
import multiprocessing as mp
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.shared_memory import SharedMemory
def first_byte(name):
    memory = SharedMemory(name)
    return memory.buf[0]
if __name__ == "__main__":
    context = mp.get_context("{method}")
    memory = SharedMemory(create=True, size=8)
    memory.buf[0] = 7
    with context.Manager() as manager:
        print(manager.list([1, 2])[1])
    with ProcessPoolExecutor(2, context) as pool:
        print(sum(pool.map(first_byte, [memory.name] * 4)))
    memory.close()
    memory.unlink()
"""
    assert run(code) == Ran(0, "2\n28\n", "")


def test_asyncio_runs_a_subprocess(run):
    code = """
import asyncio
async def main():
    print(await (await asyncio.create_subprocess_exec("false")).wait())
asyncio.run(main())
"""
    assert run(code) == Ran(0, "1\n", "")


def test_git_commits_with_the_users_identity_while_its_config_is_protected(box):
    identity = box.file("../home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")
    options = {"hidden": (box.file(".env"),), "readable": (identity,)}
    start = "git init -q -b main && echo .env > .gitignore && git add . && git commit -qm one"
    assert box.bash(start, **options) == Ran(0, "", "")
    script = """
        set -e
        git worktree add -q linked && cd linked
        echo a > a && git add a && git commit -qm two && git gc -q && git log --format='%an %s'
        git config core.pager changed 2> /dev/null || echo protected
    """
    protected = (box.workspace / ".git/config", box.workspace / ".git/hooks")
    ran = box.bash(script, read_only=protected, **options)
    assert ran == Ran(0, "Ada two\nAda one\nprotected\n", "")
