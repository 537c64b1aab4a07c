"""Take tasks from descriptor 3, and print a line for each as soon as it is done."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from nbgate.diffs.inside.finding import DiffFinding, Unsure
from nbgate.texts.binary import Binary

MAX_TEXT_BYTES = 64_000_000
"""Of both versions together."""

_TASKS = 3
_REMEDIES = {"PIL": "pillow", **dict.fromkeys(("pyarrow", "numpy", "duckdb"), '"nbgate[data]"')}


class _NoPandas:
    """pyarrow would import it to ask whether a list is a Series, which takes half a second."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> None:
    sys.meta_path.insert(0, _NoPandas())
    with open(_TASKS, "rb") as file:
        tasks = json.load(file)
    for task in tasks:
        print(json.dumps({"place": task["place"], **vars(describe(task))}), flush=True)
    os._exit(0)


def describe(task: dict[str, Any]) -> DiffFinding:
    try:
        return _as_text(task) if task["reader"] == "text" else _parsed(task)
    except Unsure as doubt:
        why = str(doubt)
    except Binary as kind:
        why = f"it is {kind}"
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        why = f"the kernel lacks {package}. Install it with: pip install "
        why += _REMEDIES.get(package, package)
    except MemoryError:
        why = "it does not fit into memory"
    except Exception as error:
        # A parser's own message may quote a row.
        why = f"it is damaged, or not what its name says ({type(error).__name__})"
    found = _as_text(task)
    found.note(f"{'Compared as text' if found.unified else 'There is no summary'}: {why}")
    return found


def _parsed(task: dict[str, Any]) -> DiffFinding:
    reader, before, after = task["reader"], task["before"], task["after"]
    if reader == "delimited":
        from nbgate.diffs.inside.delimited import compare_delimited

        return compare_delimited(before, after)
    if reader == "parquet":
        from nbgate.diffs.inside.parquet import compare_parquet

        return compare_parquet(before, after)
    if reader == "notebook":
        from nbgate.diffs.inside.notebooks import compare_notebooks

        return compare_notebooks(task["name"], before, after, task["most"])
    if reader == "image":
        from nbgate.diffs.inside.images import compare_images

        return compare_images(before, after)
    from nbgate.diffs.inside.databases import compare_databases

    if task["logged"]:
        raise Unsure("part of the database is in its log, a separate file")
    return compare_databases(before, after)


def _as_text(task: dict[str, Any]) -> DiffFinding:
    from nbgate.diffs.inside.texts import compare_texts

    before, after = (path and Path(path) for path in (task["before"], task["after"]))
    fits = sum(path.stat().st_size for path in (before, after) if path) <= MAX_TEXT_BYTES
    nothing = DiffFinding()
    nothing.summarised = False
    try:
        if found := compare_texts(task["name"], before, after, task["most"], whole=fits):
            return found
    except Binary:
        return nothing
    nothing.note(f"It is too large to compare as text (over {MAX_TEXT_BYTES // 10**6} MB)")
    return nothing
