"""Tell the model and the person exactly which of a call's changes were made."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nbgate.changes.entries import Entry, Form
from nbgate.core import progress
from nbgate.core.enums import Decider
from nbgate.core.events import Finished
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result
from nbgate.diffs.contents import is_read_in_place
from nbgate.gate.approval.diff_task import RESULT_SECONDS, DiffTask
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.outcomes import CallOutcome, with_details
from nbgate.tools.change_actions import changes_of
from nbgate.tools.formatting import counted, listed, short

TOO_LATE = "The interrupt came too late: the files have been changed in full."

_NOT_APPLIED = "NOT applied, so these files are as they were:"
_FURTHER = "NOT applied, so the files lack these further changes:"
_DRAFTED = "In the draft, which the user reviews at the end:"
_MAX_COPIED = 256 * 2**20
"""Of the files that a program wrote directly, this much is read for the diff."""


class ChangeReport:
    """Adds the applied and unapplied changes to a call's result, with the undo or apply hint."""

    def __init__(self) -> None:
        self.evaluation: Evaluation | None = None
        self._diff = ""
        """The diff of the applied changes, without sample values, since a notebook may save it."""
        self._hint = ""
        self._can_undo = False
        self._notes: tuple[str, ...] = ()
        self._diff_task: DiffTask | None = None

    def diff_task(self, entries: Sequence[Entry]) -> DiffTask:
        """The diff of `entries`. It is reused for as long as they stay the same."""
        assert self.evaluation is not None
        if self._diff_task is None or not _alike(self._diff_task.entries, entries):
            self.close()
            self._diff_task = DiffTask(self.evaluation, entries)
        return self._diff_task

    def rows_task(self) -> DiffTask:
        """The diff of the rows that the call would change on a server."""
        assert self.evaluation is not None
        self.close()
        self._diff_task = DiffTask(self.evaluation, ())
        return self._diff_task

    def describe(self, state: CallState, end: CallOutcome, *, ran: bool) -> CallOutcome:
        """Add the changes to `end`, and close the change set.

        They are listed only if a program `ran`. A file tool's own text covers them already.
        """
        if self.evaluation is None:
            return end
        change_set, call_id = self.evaluation.context.change_set, state.record.call_id
        notes = self._undated()
        if change_set.applied and end.status is Status.OK and progress.is_cancelled():
            notes.append(TOO_LATE)
        self._notes = (*end.outcome.notes, *notes)
        end = _with_lines(end, notes)
        if not change_set.home.exists():
            return end
        try:
            with progress.step("comparing"):
                end = self._with_changes(state, end, ran)
        except Exception:
            state.log_exception("The changes could not be described")
            made, staged = len(change_set.made), len(change_set.staged)
            counts = f"{made} changes were applied, and {staged} were not."
            end = _with_lines(end, [counts])
        finally:
            self.close()
            aftermath = (
                self.evaluation.plan.aftermath
                if self.evaluation.plan and change_set.staged and ran
                else ""
            )
            with progress.step("storing the copies"):
                dropped = change_set.close()
        # Closing may have dropped what was staged, to make room.
        to_model, to_user = self._offer(end, call_id) if change_set.staged else ("", "")
        self._hint = "\n".join(filter(None, (self._hint, to_user, *dropped)))
        return _with_lines(end, [f"{to_model} {aftermath}".strip() if ran else "", *dropped])

    def finished(
        self, state: CallState, result: Result, screen: str = "", lines: int = 0
    ) -> Finished:
        diff = state.scrubber.output(self._diff) if result.changes and self._diff else result.diff
        if result.details.cell_edit:
            self._hint, self._can_undo = f"To undo: %tool undo {result.call_id}", True
        return Finished(
            result=result,
            screen=screen,
            own_text=state.privacy_guard.own_text,
            lines=lines,
            diff=diff,
            undo_hint=self._hint,
            undo_key=state.record.key if self._can_undo else "",
            notes=state.scrubber.clean(self._notes),
        )

    def _with_changes(self, state: CallState, end: CallOutcome, ran: bool) -> CallOutcome:
        assert self.evaluation is not None
        call_id = state.record.call_id
        change_set, policy = self.evaluation.context.change_set, self.evaluation.context.policy
        outcome, lines = end.outcome, []
        if change_set.staged and ran:
            applied = {entry.path for entry in change_set.made}
            is_apart = applied.isdisjoint(entry.path for entry in change_set.staged)
            heading = _NOT_APPLIED if is_apart else _FURTHER
            lines += [heading, self.diff_task(change_set.staged).close(RESULT_SECONDS).brief()]
        if changes := changes_of(change_set.seen_by_run, policy):
            entries = [*self._with_copies(), *change_set.applied, *change_set.drafted]
            diff = self.diff_task(entries).close(RESULT_SECONDS)
            heading = _DRAFTED if change_set.drafted else "Applied:"
            lines = [heading, diff.brief(), *lines] if ran else lines
            told = state.privacy.masked_diff(diff) if state.privacy else diff
            outcome = replace(outcome, changes=changes, diff=told.text(samples=True))
            self._diff, self._hint = diff.text(samples=False), self._undo_hint(call_id)
        elif change_set.made:
            self._hint = f"Only dates were changed. {self._undo_hint(call_id)}"
        if (rows := change_set.made_rows) and rows.obstacle:
            self._hint, self._can_undo = f"This cannot be undone: {rows.obstacle}.", False
        elif change_set.undoable_rows:
            self._hint = self._undo_hint(call_id)
        end = with_details(
            replace(end, outcome=outcome),
            changes_text="\n".join(lines),
            drafted=bool(change_set.drafted),
            tables=change_set.changed_tables,
        )
        return _with_lines(end, lines)

    def _undo_hint(self, call_id: str) -> str:
        assert self.evaluation is not None
        change_set, policy = self.evaluation.context.change_set, self.evaluation.context.policy
        if not (change_set.made or change_set.undoable_rows):
            return ""
        if shared := next((entry for entry in change_set.made if entry.obstacle), None):
            return f"This cannot be undone: {short(policy.display(shared.path))} {shared.obstacle}."
        if lost := sum(not change_set.can_undo(entry) for entry in change_set.made):
            return f"This cannot be undone: {counted(lost, 'file')} had no room to be kept."
        self._can_undo = True
        return f"To undo: %tool undo {call_id}"

    def _offer(self, end: CallOutcome, call_id: str) -> tuple[str, str]:
        """How the unapplied changes can still be applied: for the model, and for the person."""
        assert self.evaluation is not None
        context = self.evaluation.context
        count = context.policy.changes.keep_days
        days = "1 day" if count == 1 else f"{count:g} days"
        if any(entry.raced and entry.loses_content for entry in context.change_set.staged):
            return (
                "Make the change again on the files as they are now.",
                f"Not applied. The call's version is kept for {days}, and this says where: "
                f"%tool apply {call_id}",
            )
        what, unless = _them(context.change_set.staged), ""
        if end.status is Status.DENIED and end.decider is Decider.POLICY:
            what, unless = "what policy allows", ", in case policy allows some of it"
        return (
            f"The user can still apply {what} for {days}.",
            f"Not applied, but kept for {days}{unless}: %tool apply {call_id}",
        )

    def _undated(self) -> list[str]:
        assert self.evaluation is not None
        context, reasons = self.evaluation.context, defaultdict(list)
        for path, why in context.change_set.undated.items():
            reasons[why].append(context.policy.display(path))
        notes = [
            f"The date of {listed(names)} was NOT set: {why}." for why, names in reasons.items()
        ]
        if spared := [f"{context.policy.display(path)}/" for path in context.change_set.spared]:
            verb = "were" if spared[1:] else "was"
            notes.append(f"{listed(spared)} {verb} NOT removed: other files have been put there.")
        return notes

    def close(self) -> None:
        if self._diff_task is not None:
            self._diff_task.close()

    def _with_copies(self) -> list[Entry]:
        assert self.evaluation is not None
        change_set, room, entries = self.evaluation.context.change_set, _MAX_COPIED, []
        for entry in change_set.written:
            after = entry.after
            is_new = not (entry.in_place or entry.origin or is_read_in_place(entry.path, after))
            if after and after.form is Form.FILE and is_new and after.size <= room:
                room -= max(after.size, 2**18)
                with suppress(OSError):
                    after = change_set.contents.copy(entry.path, after)
            entries.append(replace(entry, after=after))
        return entries


def _with_lines(end: CallOutcome, lines: Sequence[str]) -> CallOutcome:
    text = "\n".join(filter(None, (end.outcome.text, *lines)))
    return replace(end, outcome=replace(end.outcome, text=text))


def _them(entries: Sequence[Entry]) -> str:
    return "this change" if len(entries) == 1 else "these changes"


def _alike(shown: Sequence[Entry], now: Sequence[Entry]) -> bool:
    """Applying adds missing folders, and settles the mode of a new file."""

    def gist(entries: Sequence[Entry]) -> set[object]:
        files = (e for e in entries if e.before or not (e.after and e.after.form is Form.FOLDER))
        files = (entry for entry in files if not entry.is_mtime_only)
        return {
            (e.path, e.before, e.after and (e.after.digest, e.after.target), e.listing)
            for e in files
        }

    return gist(shown) == gist(now)
