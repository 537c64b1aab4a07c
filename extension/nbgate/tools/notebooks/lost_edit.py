"""Tell whether an edit in an editor has been lost, as by closing the notebook without saving."""

from collections.abc import Sequence

from nbgate.changes.files.safe_open import open_file
from nbgate.core.errors import ToolError
from nbgate.core.model import JsonObject
from nbgate.tools.files.notebook_cells import Cell, cells_in, cells_of
from nbgate.tools.files.notebook_document import live_json
from nbgate.tools.notebooks.live_edit import CellSplice
from nbgate.tools.open_notebooks import OpenNotebooks


def is_lost(edit: CellSplice, of_run: Sequence[CellSplice], notebooks: OpenNotebooks) -> bool:
    """Whether its cell is as it was at some time before it, and not as the run left it.

    `of_run` are all the run's edits, oldest first. A cell that the user has gone on to work in is
    not lost, and neither is one in a notebook that cannot be read or has been renamed.
    """
    if (cells := _cells_now(edit.path, notebooks)) is None:
        return False
    own = _cell_id(edit)
    steps = [each for each in of_run if (each.path, _cell_id(each)) == (edit.path, own)]
    left = _content(steps[-1].added)
    now = next(((cell.kind, cell.source) for cell in cells if cell.id == own), None)
    # A cell gets a new id when it is cut and pasted, or saved in nbformat 4.4.
    if now == left or (now is None and any((cell.kind, cell.source) == left for cell in cells)):
        return False
    return any(now == _content(each.removed) for each in steps[: steps.index(edit) + 1])


def _cells_now(path: str, notebooks: OpenNotebooks) -> list[Cell] | None:
    try:
        if editor := notebooks.find(path):
            return cells_of(live_json(editor, path))
        with open_file(path) as file:
            return cells_in(file)
    except (OSError, ToolError):
        return None


def _cell_id(edit: CellSplice) -> object:
    return (edit.added or edit.removed or {}).get("id")


def _content(cell: JsonObject | None) -> tuple[str, str] | None:
    if cell is None:
        return None
    (parsed,) = cells_of([cell])
    return parsed.kind, parsed.source
