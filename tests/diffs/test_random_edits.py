"""Random known edits to random tables, in every format, give those very counts back."""

import io
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

from nbgate.diffs.inside.engine import columns, matching, pairing, storage
from nbgate.diffs.inside.task import Task
from nbgate.diffs.inside.worker import summary
from nbgate.tables import columnar
from tests.diffs.direct import SAME
from tests.diffs.writers import WRITERS

SEEDS = 10
WORDS = ["Zürich", "a,b", "a;b", 'say "hi"', "two\nlines", "007", "=1+1", "NA ", "x", "é"]
# Each makes a column, or one new value for it, that no other row has.
TELLING = {
    "serial": lambda random, n: [f"S-{each:09}" for each in random.integers(0, 10**9, n)],
    "amount": lambda random, n: random.integers(0, 10**10, n) / 100,
    "count": lambda random, n: pd.array(random.integers(-(10**12), 10**12, n), "Int64"),
    "mail": lambda random, n: [f"ü{each}@example.org" for each in random.integers(0, 10**9, n)],
    "stock": lambda random, n: pd.array(random.integers(0, 10**9, n), "Int64"),
}
COMMON = {
    "word": lambda random, n: random.choice(WORDS, n),
    "grade": lambda random, n: pd.array(random.choice([1, 2, 3, None], n), "Int64"),
}


@dataclass
class Change:
    before: pd.DataFrame
    after: pd.DataFrame
    counts: dict


def random_change(seed):
    """Each edited row keeps most of what tells it from the others, so one answer is right."""
    random = np.random.default_rng(seed)
    makers = TELLING | {name: make for name, make in COMMON.items() if random.random() < 0.7}
    names = list(random.permutation(list(makers)))

    def rows(count):
        return pd.DataFrame({name: makers[name](random, count) for name in names})

    before = rows(length := int(random.integers(12, 60)))
    removed, edited, added = (int(random.choice([0, 0, 1, 2, 5])) for _ in range(3))
    fresh = rows(added)
    if random.random() < 0.4:
        before.insert(0, "id", range(1, length + 1))
        fresh.insert(0, "id", range(1_000, 1_000 + added))
    chosen, after, cells = random.permutation(length), before.copy(), Counter()
    for row in chosen[:edited]:
        for name in random.choice(names, random.integers(1, 3), replace=False):
            if pd.isna(old := after.at[row, name]) or random.random() < 0.8:
                values = makers[name](random, 50)
                after.at[row, name] = next(
                    v for v in values if not pd.isna(v) and (pd.isna(old) or v != old)
                )
            else:
                after.at[row, name] = None
            cells[str(name)] += 1
    after = after.drop(chosen[edited : edited + removed])
    after = pd.concat([after, fresh], ignore_index=True) if added else after
    if random.random() < 0.5:
        after = after.sample(frac=1, random_state=seed)
    counts = {"removed": removed, "edited": edited, "added": added, **cells}
    return Change(before, after, {name: count for name, count in counts.items() if count})


def check(found, change):
    counts = {sample["kind"]: sample["total"] for sample in found["samples"]}
    counts |= {column["name"]: column["cells"] for column in found["columns"]}
    assert counts == change.counts
    said = " ".join(fact["text"] for fact in found["facts"])
    assert (SAME in said) == (not change.counts) or "in a new order" in said
    assert not (SAME in said and change.counts)
    for kind in ("removed", "edited"):
        told = re.search(rf"(\d+) rows? {kind}", said)
        assert (int(told[1]) if told else None) == change.counts.get(kind)


@pytest.mark.parametrize("name", WRITERS)
def test_in_a_file(compared, name):
    first = SEEDS * list(WRITERS).index(name)
    for seed in range(first, first + SEEDS):
        change, write = random_change(seed), WRITERS[name]
        check(compared(name, write(change.before), write(change.after)).report.model_dump(), change)


def test_as_a_large_table_is_compared(compared, monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_BYTES", 0)
    monkeypatch.setattr(storage, "_MAX_RUNS", 0)
    monkeypatch.setattr(pairing, "_MAX_SCORED", 0)
    monkeypatch.setattr(pairing, "_MANY_ROWS", 0)
    monkeypatch.setattr(matching, "_MANY", 1)
    monkeypatch.setattr(storage, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(storage, "_PART_ROWS", 32)
    monkeypatch.setattr(columnar, "_CODED_BYTES_PER_ROW", 1_000)
    monkeypatch.setattr(columnar, "BATCH_ROWS", 25)
    monkeypatch.setattr(columns, "_KEPT_IN_MEMORY", 0)
    for seed in range(1_000, 1_000 + 3 * SEEDS):
        change, write = random_change(seed), WRITERS["a.parquet"]
        found = compared("a.parquet", write(change.before), write(change.after))
        check(found.report.model_dump(), change)


def files_in(folder):
    return {
        str(path.relative_to(folder)): str(path) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_in_a_folder_of_parts(tmp_path, suffix):
    for seed in range(2_000, 2_000 + SEEDS):
        change, files = random_change(seed), {}
        for side, frame in enumerate((change.before, change.after)):
            for number in range(parts := 2 + side):
                content = WRITERS[f"a.{suffix}"](frame.iloc[number::parts])
                path = tmp_path / f"{seed}-{side}-{number}"
                path.write_bytes(content.encode() if suffix == "csv" else content)
                files.setdefault(f"part-{number}.{suffix}", [None, None])[side] = str(path)
        check(vars(summary(Task(0, "d/", "dataset", files=files))), change)


def test_in_a_delta_table(tmp_path):
    for seed in range(3_000, 3_000 + SEEDS):
        change, folder = random_change(seed), tmp_path / str(seed)
        write_deltalake(folder, change.before)
        earlier = files_in(folder)
        write_deltalake(folder, change.after.reset_index(drop=True), mode="overwrite")
        files = {
            name: [None, path] for name, path in files_in(folder).items() if name not in earlier
        }
        check(vars(summary(Task(0, "d/", "delta", files=files, folder=str(folder)))), change)


def test_in_an_array(compared):
    for seed in range(4_000, 4_000 + SEEDS):
        random = np.random.default_rng(seed)
        before = random.integers(0, 99, random.integers(2, 6, random.integers(1, 4)))
        before = before.astype(random.choice(["int16", "float32", ">i8", "U4"]))
        after, count = before.copy(), int(random.integers(0, 3))
        after.flat[random.choice(after.size, count, replace=False)] = 100
        sides = [io.BytesIO(), io.BytesIO()]
        for side, array in zip(sides, (before, after), strict=True):
            np.save(side, array)
        said = compared("a.npy", *(side.getvalue() for side in sides)).facts[0]
        assert said == (f"{count} of {before.size} cells changed" if count else SAME)
