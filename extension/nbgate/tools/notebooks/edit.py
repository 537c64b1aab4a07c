"""`edit_notebook`: replace, insert or delete one cell."""

import hashlib
from typing import Any

from nbgate.core.action import Loss
from nbgate.core.enums import Effect, Risk
from nbgate.core.errors import ToolError
from nbgate.core.result import Change, ChangeKind, ResultDetails
from nbgate.tools.base import Builtin, Context, Outcome, Plan, PlanContext, Preview
from nbgate.tools.files import notebooks
from nbgate.tools.files.notebook_document import editor_of, live_json, target_of
from nbgate.tools.files.rewrite import Current, EditPlan, NewContent
from nbgate.tools.files.target import Target
from nbgate.tools.formatting import short
from nbgate.tools.notebooks.cell_edit import CellEdit, EditNotebookArguments
from nbgate.tools.notebooks.live_edit import CellSplice, KeptSplices
from nbgate.tools.open_notebooks import OpenNotebook

_IN_EDITOR = "The notebook is open, so this changes it there at once, and saves nothing."
_LOSES_OUTPUT = "The cell's output is removed."
_FIRST_WITH_CELL_IDS = 5


class EditNotebook(Builtin[EditNotebookArguments]):
    """Replace, insert or delete one cell of a notebook. Use this, and no other tool, to change a
    notebook. It runs nothing: the user runs the cell in their own kernel, so its code must work
    with the notebook's variables, and not the sandbox's."""

    name = "edit_notebook"
    kind = "write"
    risk = Risk.L1
    effect = Effect.NON_IDEMPOTENT
    main_argument = "source"
    model = EditNotebookArguments

    def plan_with(self, arguments: EditNotebookArguments, plan_context: PlanContext) -> Plan:
        target = target_of(plan_context, arguments.path, plan_context.policy.writing)
        notebook = editor_of(target)
        return _LivePlan(target, arguments, notebook) if notebook else _FilePlan(target, arguments)


def _summary(arguments: EditNotebookArguments, name: str) -> str:
    cell = f"cell {short(str(arguments.cell))}"
    if arguments.action != "insert":
        return f"{(arguments.action or 'replace').capitalize()} {cell} of {name}"
    return f"Insert a cell in {name}"


class _FilePlan(EditPlan):
    def __init__(self, target: Target, arguments: EditNotebookArguments) -> None:
        super().__init__(target)
        reading = target.plan_context.policy.reading(target.written)
        self.actions = (reading, *self.write_actions())
        self.summary = _summary(arguments, target.name)
        self._arguments = arguments
        self._edit: CellEdit | None = None

    def run(self, context: Context) -> Outcome:
        outcome = super().run(context)
        if self._edit is not None:
            self._edit.make_known(self.target)
        return outcome

    def propose(self, current: Current | None) -> NewContent:
        from nbformat import from_dict, v4

        notebook, before = self._parsed(current), current.content if current else b""
        edit = self._edit = CellEdit.of(self._arguments, self.target, notebook.cells)
        if edit.changes_nothing and before:
            return NewContent(before, "")
        if edit.added and notebook.nbformat_minor < _FIRST_WITH_CELL_IDS:
            del edit.added["id"]
        end = edit.index + (edit.removed is not None)
        notebook.cells[edit.index : end] = [from_dict(edit.added)] if edit.added else []
        content = f"{v4.writes(notebook)}\n".encode(errors="replace")
        return notebooks.checked(
            self.target, before, NewContent(content, edit.report(self.target.name))
        )

    def _parsed(self, current: Current | None) -> Any:
        from nbformat import reader, v4

        if current is None and self._arguments.action == "insert":
            return v4.new_notebook()
        if current is None:
            raise FileNotFoundError
        try:
            notebook = reader.reads((current.content or b"").decode("utf-8-sig"))
            if notebook.nbformat == v4.nbformat and isinstance(notebook.nbformat_minor, int):
                return notebook
        except Exception:  # nbformat raises whatever a wrong structure leads it into.
            pass
        raise ToolError(
            f"{self.target.name} is not a notebook in nbformat 4, or is too large to edit. "
            "Nothing was changed."
        )


class _LivePlan(Plan):
    """The editor's document is not a file, so this has its own card even in a run with a draft."""

    def __init__(
        self, target: Target, arguments: EditNotebookArguments, notebook: OpenNotebook
    ) -> None:
        loss = Loss.NONE if arguments.action == "insert" else Loss.POSSIBLE
        writing = target.action.model_copy(update={"in_editor": True, "loss": loss})
        self.actions = (target.plan_context.policy.reading(target.written), writing)
        self.summary = _summary(arguments, target.name)
        self._target, self._arguments, self._notebook = target, arguments, notebook
        self._changes = (Change(path=self._display(), kind=ChangeKind.MODIFIED),)
        self._previewed: tuple[CellEdit, CellSplice] | None = None

    def preview(self) -> Preview:
        edit, splice = self._previewed = self._prepared()
        notes = [_LOSES_OUTPUT] if edit.removed and edit.removed.output else []
        old = edit.removed and (edit.removed.id, edit.removed.source)
        return Preview(
            diff=edit.diff(self._target.name),
            changes=self._changes,
            basis=hashlib.sha256(ascii(old or splice.after).encode()).hexdigest(),
            notes=(*notes, _IN_EDITOR),
        )

    def run(self, context: Context) -> Outcome:
        target = self._target
        edit, splice = self._previewed or self._prepared()
        if edit.changes_nothing:
            return Outcome("The cell has this text already. Nothing was changed.")
        kept = KeptSplices(target.plan_context.cache)
        kept.keep(splice.edit, [splice])
        try:
            splice.send(self._notebook, target.name)
        except ToolError:
            kept.keep(splice.edit, [])
            raise
        edit.make_known(target)
        return Outcome(
            f"{edit.report(target.name)} The change is in the open editor, and in no draft.",
            changes=self._changes,
            diff=edit.diff(target.name),
            details=ResultDetails(cell_edit=True),
        )

    def _prepared(self) -> tuple[CellEdit, CellSplice]:
        target = self._target
        listed = live_json(self._notebook, target.name)
        edit = CellEdit.of(self._arguments, target, listed)
        if edit.removed:  # Again, with all that undo must bring back.
            listed = live_json(self._notebook, target.name, edit.removed.id)
            edit = CellEdit.of(self._arguments, target, listed)
        return edit, CellSplice(
            path=target.path,
            after=listed[edit.index - 1]["id"] if edit.index else None,
            index=edit.index,
            removed=listed[edit.index] if edit.removed else None,
            added=edit.added,
            edit=target.plan_context.change_set.key,
        )

    def _display(self) -> str:
        return self._target.plan_context.policy.display(self._target.path)
