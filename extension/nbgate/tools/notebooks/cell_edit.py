"""Work out what `edit_notebook` does to a notebook's cells, wherever they are held."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import model_validator

from nbgate.core.errors import ToolError
from nbgate.core.model import JsonObject
from nbgate.texts.diff import unified_diff
from nbgate.tools.base import Arguments, PathText
from nbgate.tools.files.notebook_cells import Cell, cells_of, find
from nbgate.tools.files.notebook_document import SeenCells
from nbgate.tools.files.target import Target

MAX_MARKDOWN = 100_000

_NOT_RUN = " It has not been run."


class EditNotebookArguments(Arguments):
    path: PathText | None = None
    """The notebook. By default, the one that you work in."""
    cell: int | str
    """The cell's id, or its number from 1. For `insert`, the cell to insert after, or 0 for the
    top."""
    source: str | None = None
    """The cell's whole new text. Not for `delete`."""
    action: Literal["replace", "insert", "delete"] | None = None
    """By default, `replace`."""
    cell_type: Literal["code", "markdown", "raw"] | None = None
    """By default, `code` for a new cell, and otherwise the type that it has."""

    @model_validator(mode="after")
    def _has_source(self) -> "EditNotebookArguments":
        if self.source is None and self.action != "delete":
            raise ValueError("`source` is needed, unless `action` is `delete`")
        return self


@dataclass(frozen=True)
class CellEdit:
    """Takes one cell out of a notebook, or puts one in, or both."""

    index: int
    """Where that happens, from 0."""
    removed: Cell | None
    added: JsonObject | None
    """As nbformat has it."""

    @classmethod
    def of(
        cls, arguments: EditNotebookArguments, target: Target, listed: Sequence[dict[str, Any]]
    ) -> "CellEdit":
        cells, call = cells_of(listed), target.plan_context.call
        inserts = arguments.action == "insert"
        if inserts and arguments.cell in (0, "0"):
            return cls(0, None, _new_cell(arguments, target, None))
        cell = find(cells, arguments.cell, target.name)
        SeenCells.of(target).check(target, cell, arguments.cell, is_kept=inserts)
        if inserts:
            return cls(cell.number, None, _new_cell(arguments, target, None))
        own = target.plan_context.open_notebooks.path_for(call)
        if cell.id == call.caller.cell and own in (target.path, target.written):
            raise ToolError("That cell is the one that is running. Insert a new one after it.")
        if arguments.action == "delete":
            return cls(cell.number - 1, cell, None)
        return cls(cell.number - 1, cell, _new_cell(arguments, target, listed[cell.number - 1]))

    @property
    def changes_nothing(self) -> bool:
        old, new = self.removed, self.added
        return bool(old and new and (old.kind, old.source) == (new["cell_type"], new["source"]))

    def diff(self, name: str) -> str:
        old = f"{self.removed.source}\n" if self.removed else None
        new = f"{self.added['source']}\n" if self.added else None
        return unified_diff(f"{name}, cell {self.index + 1}", old, new)

    def report(self, name: str) -> str:
        which = f"cell {self.index + 1} of {name}"
        if self.added is None:
            return f"Deleted {which}. The cells after it have moved up by one."
        named = f", with the id {self.added['id']}" if "id" in self.added else ""
        said = f"Replaced {which}{named}." if self.removed else f"Inserted {which}{named}."
        return said + (_NOT_RUN if self.added["cell_type"] == "code" else "")

    def make_known(self, target: Target) -> None:
        added = cells_of([self.added] if self.added else [])
        SeenCells.of(target).note_edit(target, self.index, int(self.removed is not None), added)


def _new_cell(
    arguments: EditNotebookArguments, target: Target, old: dict[str, Any] | None
) -> JsonObject:
    """It has no outputs, since those of the old code would pass for the new code's."""
    call, before = target.plan_context.call, old or {}
    kind, source = arguments.cell_type or before.get("cell_type", "code"), arguments.source or ""
    if kind == "markdown":
        if len(source) > MAX_MARKDOWN:
            raise ToolError(
                f"A Markdown cell may have at most {MAX_MARKDOWN:,} characters. Split the text "
                "over several cells. Nothing was changed."
            )
        was = cells_of([before])[0].source if before.get("cell_type") == kind else ""
        if _loading(source) - _loading(was):
            raise ToolError(
                "A Markdown cell is shown at once, so it may have no raw HTML, no image from "
                "another site and no Mermaid diagram. Nothing was changed."
            )
    mark = {"agent": call.agent or "", "call_id": call.call_id}
    # The same each time that the call is planned, since an approval is bound to the content.
    new_id = hashlib.sha256(f"{call.run_id} {call.call_id}".encode()).hexdigest()[:12]
    cell = {"cell_type": kind, "id": before.get("id", new_id), "source": source}
    cell["metadata"] = {**before.get("metadata", {}), "nbgate": mark}
    if kind == "code":
        return cell | {"outputs": [], "execution_count": None}
    return cell | ({"attachments": before["attachments"]} if "attachments" in before else {})


def _loading(markdown: str) -> set[str]:
    """The parts of a Markdown text that could make a browser load something from elsewhere."""
    from markdown_it import MarkdownIt

    # By plain search, since each front end's parser has its own idea of what is inside code.
    tags = {f"<{rest.partition('>')[0]}" for rest in markdown.split("<")[1:] if rest[:1].isalpha()}
    blocks = MarkdownIt().parse(markdown)
    diagrams = {block.content for block in blocks if "mermaid" in block.info.lower()}
    tokens = (inner for block in blocks for inner in block.children or ())
    sources = (str(token.attrs["src"]) for token in tokens if token.type == "image")
    remote = {src for src in sources if src.startswith(("//", "%5C", "/%5C")) or ":" in src}
    loading_tags = {tag for tag in tags if "=" in tag or tag.lower().startswith("<style")}
    return loading_tags | diagrams | {src for src in remote if not src.startswith("attachment:")}
