"""Compare two versions of a notebook, cell by cell. Outputs are only counted."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from nbgate.diffs.inside.finding import DiffFinding, many
from nbgate.diffs.inside.task import Task
from nbgate.tables.errors import Unreadable
from nbgate.texts.alignment import gaps
from nbgate.texts.diff import unified_diff


class NotebookCell(NamedTuple):
    """The parts of a notebook's cell that are compared."""

    number: int
    kind: str
    source: str
    outputs: list[Any]
    name: str | None
    rest: object


def compare(task: Task, found: DiffFinding) -> None:
    before, after = task.before, task.after
    (old, old_settings), (new, new_settings) = _read(before), _read(after)
    pairs = list(_paired(old, new))
    both = [(one, other) for one, other in pairs if one and other]
    outputs = [sum(len(cell.outputs) for cell in cells) for cells in (old, new)]
    if not before or not after:
        found.say(f"{many(len(pairs), 'cell')}, {many(sum(outputs), 'output')}", loss=not after)
    else:
        counts = {
            "removed": len(old) - len(both),
            "edited": sum(_text(one) != _text(other) for one, other in both),
            "added": len(new) - len(both),
        }
        for how, count in counts.items():
            if count:
                found.say(f"{many(count, 'cell')} {how}", loss=how == "removed")
        if not any(counts.values()):
            found.say("No cell's source changed")
        if redone := sum(one.outputs != other.outputs for one, other in both):
            found.say(f"The outputs of {many(redone, 'cell')} changed")
        if outputs[0] != outputs[1]:
            found.say(f"{outputs[0]:,} → {many(outputs[1], 'output')}")
        if old_settings != new_settings or any(one.rest != other.rest for one, other in both):
            found.say("Metadata or attachments changed")
    found.unified = _by_cell(task.name, pairs, task.most)


def _read(path: str | None) -> tuple[list[NotebookCell], object]:
    if path is None:
        return [], None
    with open(path, "rb") as file:
        try:
            notebook = json.load(file)
            cells = [_cell(number, cell) for number, cell in enumerate(notebook["cells"], 1)]
        except (ValueError, LookupError, TypeError):
            raise Unreadable("it is not a notebook of format 4") from None
    return cells, notebook.get("metadata")


def _cell(number: int, cell: dict[str, Any]) -> NotebookCell:
    source = "".join(cell["source"]).removesuffix("\n") + "\n"
    attachments = {name: _joined(data) for name, data in (cell.get("attachments") or {}).items()}
    outputs = [
        _joined(output | {"data": _joined(output.get("data", {}))})
        for output in cell.get("outputs", [])
    ]
    rest = (cell.get("metadata"), attachments)
    return NotebookCell(number, cell["cell_type"], source, outputs, cell.get("id"), rest)


def _joined(fields: dict[str, Any]) -> dict[str, Any]:
    """A notebook may store a text as one string, or as a list of its lines."""

    def is_text(name: str) -> bool:
        return name == "text" or ("/" in name and not name.endswith("json"))

    return {name: "".join(value) if is_text(name) else value for name, value in fields.items()}


def _text(cell: NotebookCell) -> str:
    return f"{cell.kind}\n{cell.source}"


def _paired(
    old: list[NotebookCell], new: list[NotebookCell]
) -> Iterator[tuple[NotebookCell | None, NotebookCell | None]]:
    i = j = 0
    for gap in gaps(list(map(_text, old)), list(map(_text, new))):
        yield from zip(old[i : gap.old_start], new[j : gap.new_start], strict=True)
        i, j = gap.old_end, gap.new_end
        removed, added = old[gap.old_start : i], new[gap.new_start : j]
        if not {cell.name for cell in removed} & {cell.name for cell in added} - {None}:
            yield from zip_longest(removed, added)
            continue
        for cell in removed:
            twin = next((other for other in added if other.name == cell.name), None)
            added = [other for other in added if other is not twin]
            yield cell, twin
        yield from ((None, cell) for cell in added)
    yield from zip(old[i:], new[j:], strict=True)


def _by_cell(
    name: str, pairs: list[tuple[NotebookCell | None, NotebookCell | None]], most: int
) -> str:
    text = ""
    for old, new in pairs:
        cell = new or old
        if cell is None or (old and new and _text(old) == _text(new)):
            continue
        if len(text) > most:
            return f"{text}\\ The diff is cut here.\n"
        how = "edited" if old and new else "added" if new else "removed"
        kind = f"{old.kind} → {cell.kind}" if old and old.kind != cell.kind else cell.kind
        sources = (old.source if old else None, new.source if new else None)
        lines = unified_diff(name, *sources, most - len(text)).split("\n")[3:]
        text += f"@@ cell {cell.number}, {kind}, {how} @@\n" + "\n".join(lines)
    return text
