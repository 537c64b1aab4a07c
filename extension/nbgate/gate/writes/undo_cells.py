"""Extend `undo` to the cells that `edit_notebook` changed in an open editor, and in no file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nbgate.changes.change_store import ChangeStore
from nbgate.core import progress
from nbgate.core.enums import Risk
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.events import Decided, Started
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.text import one_line
from nbgate.gate.call import outcomes
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.writes.own_command import NOTHING
from nbgate.gate.writes.undo import Undo
from nbgate.journal.call_links import LinkKind
from nbgate.policy import Policy
from nbgate.tools.base import Outcome
from nbgate.tools.notebooks.live_edit import CellSplice, KeptSplices
from nbgate.tools.open_notebooks import OpenNotebook


class _Edit(NamedTuple):
    record: Record
    splice: CellSplice


class UndoWithCells(Undo):
    """Runs one `undo`. It restores any files first, and then the cells one by one."""

    def _with_effects(self, policy: Policy, run: str | None) -> Iterator[Record]:
        records = super()._with_effects(policy, run)
        return (each for each in records if not _edited_cells(each) or self._has_files(each))

    def _act(self) -> CallOutcome:
        policy = self._workspaces.policy(self._state.record.caller)
        with progress.interruptible():
            edits = [] if self._job.request.unreadable else self._edits(policy)
        if not edits:
            return super()._act()
        editors = [self._editor(edit, policy) for edit in edits]
        latest = edits[0].record
        files = self._files() if self._is_of_run or self._has_files(latest) else None
        if files is not None and files.status is not Status.OK:
            return files
        if files is None:
            self._begin(latest, policy)
        end = self._cells(edits, editors, policy)
        if files is None:
            return end
        text = "\n".join(filter(None, (files.outcome.text, end.outcome.text)))
        outcome = replace(files.outcome if end.status is Status.OK else end.outcome, text=text)
        end = replace(end, outcome=outcome)
        return outcomes.with_details(end, cell_edit=bool(self._made_so_far(latest)))

    def _cells(
        self, edits: Sequence[_Edit], editors: Sequence[OpenNotebook], policy: Policy
    ) -> CallOutcome:
        said: list[str] = []
        for edit, editor in zip(edits, editors, strict=True):
            try:
                self._take_back(edit, editor, policy)
            except ToolError as error:
                if not (said or self._report.evaluation):
                    self._state.settle_effects(happened=False)
                text = "\n".join([*said, f"NOT undone: {edit.record.summary}. {error}"])
                end = outcomes.not_done(text, ErrorCode.CONFLICT)
                return outcomes.with_details(end, cell_edit=bool(said))
            said.append(f"Undone in the open notebook: {edit.record.summary}.")
        end = outcomes.of_outcome(Outcome("\n".join(dict.fromkeys(said))))
        return outcomes.with_details(end, cell_edit=True)

    @property
    def _is_of_run(self) -> bool:
        return bool(self._arguments.get("run") and not self._arguments.get("call_id"))

    def _edits(self, policy: Policy) -> list[_Edit]:
        """Those to take back, newest first."""
        if self._arguments.get("call_id"):
            return self._edits_of(self._named_call())
        if self._named_paths():
            return []
        found: list[_Edit] = []
        store = self._workspaces.change_store(policy)
        for record in super()._with_effects(policy, self._arguments.get("run")):
            # An undo is undone only by its id.
            found += [edit for edit in self._standing(record) if edit.splice.edit == record.key]
            if self._is_of_run:
                continue
            if found or not (_edited_cells(record) or _is_passed_over(record, store)):
                break
        return found

    def _edits_of(self, record: Record) -> list[_Edit]:
        edits = self._standing(record)
        if not _edited_cells(record) or self._has_files(record):
            return [] if self._named_paths() else edits
        if not edits:
            message = f"That edit has been undone already, or is too old. {NOTHING}"
            raise GateError(ErrorCode.CONFLICT, message)
        return edits

    def _standing(self, record: Record) -> list[_Edit]:
        splices = self._kept(record).in_effect(record.key) if _edited_cells(record) else []
        return [_Edit(record, splice) for splice in reversed(splices)]

    def _has_files(self, record: Record) -> bool:
        """Whether a call that edited cells changed files too, as the undo of a run can."""
        store = self._workspaces.change_store(self._workspaces.policy(record.caller))
        return store.change_set(record.key).is_in_effect

    def _kept(self, record: Record) -> KeptSplices:
        return KeptSplices(self._workspaces.cache_of(record.workspace))

    def _made_so_far(self, target: Record) -> list[CellSplice]:
        return self._kept(target).in_effect(self._state.record.key)

    def _editor(self, edit: _Edit, policy: Policy) -> OpenNotebook:
        if (editor := self._contexts.open_notebooks.find(edit.splice.path)) is None:
            raise GateError(
                ErrorCode.CONFLICT,
                f"{policy.display(edit.splice.path)} was changed in its editor. Open it in "
                f"JupyterLab or Notebook, and undo again. {NOTHING}",
            )
        return editor

    def _files(self) -> CallOutcome | None:
        try:
            return super()._act()
        except GateError as error:
            if error.code is not ErrorCode.NOT_FOUND:
                raise
        return None

    def _begin(self, record: Record, policy: Policy) -> None:
        what = f"{record.call_id}: {record.summary}"
        what = f"the run {self._arguments['run']}" if self._is_of_run else what
        summary = one_line(f"Undo {what}", 200)
        self._state.describe_undo_or_apply(summary, record, policy)
        self._job.feed.put(Decided(summary=summary, risk=Risk.L1))
        self._state.set_risk(Risk.L1)
        self._state.start_effects()
        self._job.feed.put(Started())

    def _take_back(self, edit: _Edit, editor: OpenNotebook, policy: Policy) -> None:
        """The reverse splice is kept too, so that this can in turn be undone."""
        target, back, own = edit.record, edit.splice.reversed(), self._state.record.key
        kept, made = self._kept(target), self._made_so_far(target)
        kept.keep(own, [*made, back])
        try:
            back.send(editor, policy.display(back.path))
        except ToolError:
            kept.keep(own, made)
            raise
        if rest := kept.in_effect(target.key)[:-1]:
            kept.keep(target.key, rest)
        else:
            kept.mark(target.key, is_undone=True)
            if not self._is_linked(target):
                with suppress(GateError):
                    self._journal.links.save(own, LinkKind.UNDO, [target.key])
        kept.mark(back.edit, is_undone=back.is_undo)

    def _is_linked(self, target: Record) -> bool:
        return self._report.evaluation is not None and any(
            record.key == target.key for record in self._records
        )


def _is_passed_over(record: Record, store: ChangeStore) -> bool:
    """Whether a bare undo looks past this call: it is undone, an undo, or a step of a draft."""
    changes = store.change_set(record.key)
    if changes.load().made or changes.undoable_rows:
        return changes.is_undone or bool(changes.undoes)
    return record.result is not None and record.result.details.drafted


def _edited_cells(record: Record) -> bool:
    return record.result is not None and record.result.details.cell_edit
