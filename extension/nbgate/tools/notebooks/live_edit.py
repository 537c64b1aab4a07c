"""Change a cell in an open editor, and keep what it takes to change it back."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.model import Frozen, JsonObject
from nbgate.tools.files.notebook_document import ask
from nbgate.tools.open_notebooks import OpenNotebook

MAX_KEPT = 500
"""How many of a workspace's latest edits in an editor can be undone."""


class CellSplice(Frozen):
    """An edit of an open notebook. The page refuses it if the cell to remove has other text."""

    path: str
    after: str | None
    """The id of the cell before it, or None at the top."""
    index: int
    """Where to add a cell if that one has gone."""
    removed: JsonObject | None
    added: JsonObject | None
    edit: str
    """The key of the `edit_notebook` call that it comes from."""
    is_undo: bool = False
    """Whether it takes that call's edit back."""

    def reversed(self) -> "CellSplice":
        swapped = {"removed": self.added, "added": self.removed, "is_undo": not self.is_undo}
        return self.model_copy(update=swapped)

    def send(self, notebook: OpenNotebook, name: str) -> None:
        try:
            ask(notebook, name, {"op": "splice", "splice": self.model_dump()})
        except TimeoutError:
            raise GateError(
                ErrorCode.INTERRUPTED,
                f"The browser tab that has {name} open did not answer, so the cell may or may not "
                "have been changed. Read the notebook before you try again.",
            ) from None


_SPLICES = TypeAdapter(list[CellSplice])


class KeptSplices:
    """The splices that each call made, by its key, in a workspace's private folder."""

    def __init__(self, cache: Path) -> None:
        self._folder = cache / "cell-edits"

    def keep(self, key: str, splices: Sequence[CellSplice]) -> None:
        """Call this before the last of them is sent."""
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._file(key).write_bytes(_SPLICES.dump_json(list(splices)))
        except OSError as error:
            why = f"The cell could not be kept for undo ({error.strerror})."
            raise ToolError(f"{why} Nothing was changed.") from None
        with contextlib.suppress(OSError):
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[:-MAX_KEPT]:
                old.unlink()

    def in_effect(self, key: str) -> list[CellSplice]:
        """Oldest first. Empty if the call has been undone, or is too old."""
        with contextlib.suppress(OSError, ValidationError):
            return _SPLICES.validate_json(self._file(key).read_bytes())
        return []

    def is_undone(self, key: str) -> bool:
        return self._file(key, is_undone=True).exists()

    def mark(self, key: str, *, is_undone: bool) -> None:
        with contextlib.suppress(OSError):
            self._file(key, not is_undone).replace(self._file(key, is_undone))

    def _file(self, key: str, is_undone: bool = False) -> Path:
        safe = re.sub(r"\W", "", key)
        return self._folder / f"{safe}.{'undone' if is_undone else 'json'}"
