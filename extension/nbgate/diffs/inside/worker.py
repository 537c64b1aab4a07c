"""Take tasks from descriptor 3, and print a line for each as soon as it is done."""

import gc
import json
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbgate.diffs.inside.finding import NO_CHANGE, DiffFinding, shortened_row
from nbgate.diffs.inside.task import Task
from nbgate.diffs.registry import COMPARERS, TEXT
from nbgate.tables.absent import Absent
from nbgate.tables.errors import Unreadable
from nbgate.tables.worker_io import OUTPUT, read_tasks
from nbgate.texts.binary import Binary

if TYPE_CHECKING:
    from nbgate.diffs.inside.engine.report import TablePair

_EXTRA = ("pyarrow", "numpy", "duckdb", "python_calamine", "pyroaring")
_REMEDIES = {"PIL": "pillow", **dict.fromkeys(_EXTRA, '"nbgate[data]"')}


def main() -> None:
    # pyarrow would import pandas to ask whether a list is a Series, which takes half a second.
    sys.meta_path.insert(0, Absent("pandas", "cloudpickle"))
    # At the usual threshold, a tenth of the imports' time goes to looking for garbage.
    gc.set_threshold(100_000)
    for task in [Task(**fields) for fields in read_tasks()]:
        answer = list_rows(task) if task.rows else {"place": task.place, **vars(describe(task))}
        print(json.dumps(answer), flush=True)
    os._exit(0)


def describe(task: Task) -> DiffFinding:
    """Never raises. If a comparer fails, the finding says why, beside a diff of the text."""
    try:
        return _as_text(task) if task.reader == TEXT.name else summary(task)
    except Exception as error:
        why = _cause(error)
    found = DiffFinding() if task.files else _as_text(task)
    if task.files or task.before:
        found.not_compared(f"its structure, since {why}" if found.unified else why)
    else:
        found.note(f"{'Shown as text' if found.unified else 'There is no summary'}: {why}")
    return found


def summary(task: Task) -> DiffFinding:
    found, parts = DiffFinding(), []
    for number, pair in enumerate(_tables(task, found)):
        from nbgate.diffs.inside.engine import report
        from nbgate.diffs.inside.excerpts import ExcerptPair

        try:
            part = (
                pair.describe(number)
                if isinstance(pair, ExcerptPair)
                else report.describe(pair, number)
            )
        except Exception as error:
            if not pair.name:
                raise
            (part := DiffFinding()).not_compared(_cause(error))
        if pair.name and not (pair.old and pair.new):
            # The comparer has named the tables that come and go, with their sizes.
            part.facts = []
        if not (pair.name and _is_unchanged(part)):
            parts.append((pair.name, part))
        found.alters |= part.alters
    for name, part in sorted(parts, key=lambda each: (not each[1].loses, -each[1].lost)):
        found.include(part, name)
    if not found.facts:
        found.say(NO_CHANGE)
    found.bound()
    return found


def _is_unchanged(part: DiffFinding) -> bool:
    said = [fact["text"] for fact in part.facts if fact["tone"] != "note"]
    return len(said) == 2 and said[1] == NO_CHANGE


def _tables(task: Task, found: DiffFinding) -> "Iterable[TablePair]":
    """Run the comparer. It adds its own facts to `found`, and gives the tables to compare."""
    module, _, function = COMPARERS[task.reader].function.rpartition(".")
    compare = getattr(import_module(f"nbgate.diffs.inside.comparers.{module}"), function)
    return compare(task, found) or ()


def list_rows(task: Task) -> dict[str, Any]:
    """One page of a table's changed rows. Or all of them, as JSON lines on descriptor 4.

    The first of those lines says which columns hold text.
    """
    try:
        from nbgate.diffs.inside.engine.rows import Listing
        from nbgate.diffs.inside.excerpts import ExcerptPair

        asked = task.rows or {}
        pair = next(islice(_tables(task, DiffFinding()), asked["table"], None), None)
        if pair is None:
            raise Unreadable("it has no such table")
        listing = Listing(pair.compare(), asked["kind"])
        if (asked["column"] or 0) >= len(listing.columns):
            raise Unreadable("it has no such column")
        listing.narrow(asked["column"], asked["text"])
        width = asked["width"]
        rows = listing.rows(asked["start"], asked["count"], width)
        if isinstance(pair, ExcerptPair):
            rows = pair.renumbered(asked["kind"], rows)
        if asked["count"] is None:
            with open(OUTPUT, "w", encoding="utf-8") as file:
                print(json.dumps(listing.texts), file=file)
                file.writelines(f"{json.dumps(row)}\n" for row in rows)
        page = list(map(shortened_row, rows))
        columns, changed = listing.columns[:width], listing.changed
        return {"total": len(listing), "columns": columns, "changed": changed, "rows": page}
    except Exception as error:
        return {"error": _cause(error)}


def _cause(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, Binary):
        return f"it is {error}"
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        remedy = _REMEDIES.get(package, package)
        return f"the kernel lacks {package}. Install it with: pip install {remedy}"
    if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
        return "it does not fit into memory"
    # A parser's own message may quote a row.
    return f"it is damaged, or not what its name says ({type(error).__name__})"


def _as_text(task: Task) -> DiffFinding:
    from nbgate.diffs.inside.texts import MAX_TEXT_BYTES, compare_texts

    before, after = (Path(path) if path else None for path in (task.before, task.after))
    fits = sum(path.stat().st_size for path in (before, after) if path) <= MAX_TEXT_BYTES
    nothing = DiffFinding()
    nothing.summarised = False
    try:
        if found := compare_texts(task.name, before, after, task.most, whole=fits):
            return found
    except Binary:
        return nothing
    why = f"it is too large to compare as text (over {MAX_TEXT_BYTES // 10**6} MB)"
    if task.reader == TEXT.name and before and after:
        nothing.not_compared(why)
    elif task.reader == TEXT.name:
        nothing.note(f"There is no summary: {why}")
    return nothing
