"""Find the notebook that a call means, and get its cells from its editor or its file."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

from nbgate.changes.files.safe_open import open_file
from nbgate.core.action import Action
from nbgate.core.errors import ToolError
from nbgate.core.model import JsonObject
from nbgate.core.text import one_line
from nbgate.tools.base import PlanContext
from nbgate.tools.files.notebook_cells import MAX_BYTES, Cell, cells_in, cells_of, is_notebook
from nbgate.tools.files.target import Target
from nbgate.tools.formatting import size_of
from nbgate.tools.open_notebooks import OpenNotebook

_REMEMBERED = 64


def target_of(
    plan_context: PlanContext, path: str | None, resolve: Callable[[str], Action]
) -> Target:
    if path is None:
        path = plan_context.open_notebooks.path_for(plan_context.call)
        if not is_notebook(path or ""):
            raise ToolError("This caller's own notebook is not known, so give `path`.")
    if path is None or not is_notebook(path):
        raise ToolError("`path` must name a notebook, whose name ends in .ipynb.")
    return Target(plan_context, path, resolve)


def editor_of(target: Target) -> OpenNotebook | None:
    """None also if the run's draft has its own version of the file, which its tools must see."""
    if target.view.is_changed(target.path):
        return None
    return target.plan_context.open_notebooks.find(target.path)


def ask(notebook: OpenNotebook, name: str, request: JsonObject) -> JsonObject:
    """Raises `TimeoutError`, or `ToolError` if the page refuses."""
    reply = notebook.editor.ask({"path": notebook.name, **request})
    if "error" in reply:
        raise ToolError(f"{name} {one_line(str(reply['error']), 300)}. Nothing was changed.")
    return reply


def live_json(notebook: OpenNotebook, name: str, whole: str = "") -> list[dict[str, Any]]:
    """The cells as nbformat has them. Only the one with the id `whole` has all its outputs."""
    try:
        cells: list[dict[str, Any]] = ask(notebook, name, {"op": "read", "whole": whole})["cells"]
    except TimeoutError:
        raise ToolError(
            f"{name} is open in a browser tab that does not answer, so what it holds is not known. "
            "Nothing was changed. The user can go to that tab, or close it."
        ) from None
    return cells


def live_cells(target: Target) -> list[Cell] | None:
    notebook = editor_of(target)
    return cells_of(live_json(notebook, target.name)) if notebook else None


def read_cells(target: Target) -> list[Cell]:
    if (cells := live_cells(target)) is None:
        with target.explaining("read"), open_file(target.located) as file:
            cells = cells_in(file)
    if cells is None:
        raise ToolError(
            f"{target.name} is not a notebook in nbformat 4, or is over {size_of(MAX_BYTES)}. "
            "read_file gives its text."
        )
    return cells


class SeenCells:
    """The cells of each notebook as a run last read them, so that an edit can tell what is new."""

    def __init__(self) -> None:
        self._seen: OrderedDict[tuple[str, str], list[tuple[str, int]]] = OrderedDict()

    @classmethod
    def of(cls, target: Target) -> "SeenCells":
        context = target.plan_context
        return context.caller_resources.get(context.call.caller.id, "seen cells", cls)

    def note(self, target: Target, cells: Sequence[Cell]) -> None:
        self._seen[_key(target)] = [(cell.id, hash(cell.source)) for cell in cells]
        while len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)

    def note_edit(self, target: Target, index: int, removed: int, added: Sequence[Cell]) -> None:
        """Record the run's own edit. The user's edits stay unseen until the run reads again."""
        if (seen := self._seen.get(_key(target))) is not None:
            seen[index : index + removed] = [(cell.id, hash(cell.source)) for cell in added]

    def check(self, target: Target, cell: Cell, given: int | str, *, is_kept: bool) -> None:
        """Refuse if a number now means another cell, or if the user's new text would be lost."""
        if (seen := self._seen.get(_key(target))) is None:
            return
        before = dict(seen).get(cell.id) if cell.id else None
        is_by_number = given != cell.id
        if is_by_number:
            name, before = seen[cell.number - 1] if cell.number <= len(seen) else (None, None)
        if (is_by_number and name != cell.id) or (before != hash(cell.source) and not is_kept):
            raise ToolError(
                f"Cell {cell.number} of {target.name} is not what it was when this run read it, so "
                "nothing was changed. Read it again, and make the change to what is there now."
            )

    def close(self) -> None:
        self._seen.clear()


def _key(target: Target) -> tuple[str, str]:
    return target.plan_context.call.run_id, target.path
