"""Keep `write_file` and `edit_file` from breaking a notebook, which they treat as plain text."""

import json
from dataclasses import dataclass, replace
from enum import IntEnum

from nbgate.core.errors import ToolError
from nbgate.core.text import one_line
from nbgate.tools.files.notebook_cells import is_notebook
from nbgate.tools.files.rewrite import NewContent
from nbgate.tools.files.target import Target

_MAX_CAUSE = 300
_FIRST_WITH_CELL_IDS = (4, 5)
_USE_CELLS = "use edit_notebook"


class _Damage(IntEnum):
    INVALID = 1
    """It is against the notebook schema. JupyterLab shows an error, and nbconvert can fail."""
    UNREADABLE = 2
    """It does not open."""


@dataclass(frozen=True)
class _Fault:
    damage: _Damage
    cause: str
    advice: str = f"Make the whole change in one call, or {_USE_CELLS}."

    def __str__(self) -> str:
        state = "would not open" if self.damage is _Damage.UNREADABLE else "would not be valid"
        return f"{state} as a notebook: {self.cause}."


def checked(target: Target, before: bytes | None, proposal: NewContent) -> NewContent:
    """Refuse content that leaves a notebook worse than it was, and say if one is left broken.

    `before` is empty for a new file. If it is None, the file could not be read and counts as sound.
    """
    if not is_notebook(target.path) or not (fault := _fault(proposal.content)):
        return proposal
    earlier = None if before is None else _fault(before)
    if earlier is None or earlier.damage < fault.damage:
        raise ToolError(
            f"With this change, {target.name} {fault} {fault.advice} Nothing was changed."
        )
    note = f"As it is written here, the file {fault}"
    return replace(proposal, report=f"{proposal.report} {note}", notes=(*proposal.notes, note))


def _fault(content: bytes) -> _Fault | None:
    # Importing nbformat loads jsonschema, which is too slow for every start of the gate.
    from nbformat import reader, validator

    try:
        notebook = reader.reads(content.decode())
        # Jupyter gives an id to a cell that lacks one.
        if reader.get_version(notebook) >= _FIRST_WITH_CELL_IDS:
            for cell in notebook.cells:
                cell.setdefault("id", "any")
        error = next(validator.iter_validate(notebook), None)
    except Exception as failure:  # nbformat raises whatever a wrong structure leads it into.
        return _unreadable(failure)
    if error is None:
        return None
    place = "/".join(map(str, error.absolute_path)) or "the top level"
    return _Fault(_Damage.INVALID, one_line(f"at {place}, {error.message}", _MAX_CAUSE))


def _unreadable(failure: Exception) -> _Fault:
    if isinstance(failure, AttributeError | TypeError):  # Their messages are about Python objects.
        return _Fault(_Damage.UNREADABLE, "its JSON does not have a notebook's structure")
    if not isinstance(error := failure.__cause__, json.JSONDecodeError):
        return _Fault(_Damage.UNREADABLE, one_line(str(failure), _MAX_CAUSE).rstrip("."))
    problem = error.msg.removesuffix(" at")
    return _Fault(
        _Damage.UNREADABLE,
        f"its JSON is invalid at line {error.lineno}, column {error.colno} ({problem})",
        "A cell's source is stored in JSON strings, so write a quote as \\\", a backslash as \\\\ "
        f"and a line end as \\n, or {_USE_CELLS}.",
    )
