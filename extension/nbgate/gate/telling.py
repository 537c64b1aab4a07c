"""Tell the model and the person exactly which of a call's changes were made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nbgate.changes.entries import Entry, Form
from nbgate.core.events import Finished
from nbgate.core.lifecycle import Status
from nbgate.core.remarks import NOT_APPLIED
from nbgate.core.result import Result
from nbgate.core.words import Decider
from nbgate.gate.case import Case
from nbgate.gate.ending import Ending
from nbgate.gate.entry import Entry as CallEntry
from nbgate.gate.showing import RESULT_SECONDS, Showing
from nbgate.tools.changing import changes_of
from nbgate.tools.wording import counted

_MAX_COPIED = 256 * 2**20
"""Of the files that a program wrote directly, this much is read for the diff."""


class Telling:
    def __init__(self) -> None:
        self.case: Case | None = None
        self._diff = ""
        """Of what was changed, as it may be saved in a notebook."""
        self._way_back = ""
        self._showing: Showing | None = None

    def showing(self, entries: Sequence[Entry]) -> Showing:
        """The same one for as long as the changes are the same."""
        assert self.case is not None
        if self._showing is None or not _alike(self._showing.entries, entries):
            self.close()
            self._showing = Showing(self.case, entries)
        return self._showing

    def told(self, entry: CallEntry, end: Ending, *, ran: bool) -> Ending:
        """Unless a program `ran`, the text says what became of the files already."""
        if self.case is None or not (draft := self.case.scene.draft).home.exists():
            return end
        try:
            end = self._told(end, entry.record.call_id, ran)
        except Exception:
            entry.report("The changes could not be described")
            counts = f"{len(draft.made)} changes were applied, and {len(draft.staged)} were not."
            end = _with_lines(end, [counts])
        finally:
            self.close()
            dropped = draft.close()
        self._way_back = "\n".join(filter(None, (self._way_back, *dropped)))
        return _with_lines(end, dropped)

    def finished(
        self, entry: CallEntry, result: Result, screen: str = "", lines: int = 0
    ) -> Finished:
        diff = entry.scrubber.text(self._diff) if result.changes and self._diff else result.diff
        return Finished(
            result=result, screen=screen, lines=lines, diff=diff, way_back=self._way_back
        )

    def _told(self, end: Ending, call_id: str, ran: bool) -> Ending:
        assert self.case is not None
        draft, policy = self.case.scene.draft, self.case.scene.policy
        outcome, lines, ways = end.outcome, [], []
        if draft.staged:
            days = f"{policy.changes.keep_days:g} day{'s' * (policy.changes.keep_days != 1)}"
            is_denied = end.status is Status.DENIED and end.decider is Decider.POLICY
            what = "what policy allows" if is_denied else _them(draft.staged)
            unless = ", in case policy allows some of it" * is_denied
            ways.append(f"Not applied, but kept for {days}{unless}: %tool apply {call_id}")
            if ran:
                brief = self.showing(draft.staged).close(RESULT_SECONDS).brief()
                after = self.case.plan.aftermath if self.case.plan else ""
                kept = f"The user can still apply {what} for {days}. {after}"
                lines += [NOT_APPLIED, brief, kept.strip()]
        if draft.made:
            diff = self.showing([*self._with_copies(), *draft.applied]).close(RESULT_SECONDS)
            lines = ["Applied:", diff.brief()] * ran + lines
            outcome = replace(
                outcome, changes=changes_of(draft.made, policy), diff=diff.text(samples=True)
            )
            self._diff = diff.text(samples=False)
            lost = sum(not draft.can_undo(entry) for entry in draft.made)
            undo = f"This cannot be undone: {counted(lost, 'file')} had no room to be kept."
            ways.insert(0, undo if lost else f"To undo: %tool undo {call_id}")
        self._way_back = "\n".join(ways)
        return _with_lines(replace(end, outcome=outcome), lines)

    def close(self) -> None:
        if self._showing is not None:
            self._showing.close()

    def _with_copies(self) -> list[Entry]:
        assert self.case is not None
        draft, room, entries = self.case.scene.draft, _MAX_COPIED, []
        for entry in draft.written:
            after = entry.after
            if after and after.form is Form.FILE and not entry.in_place and after.size <= room:
                room -= max(after.size, 2**18)
                with suppress(OSError):
                    after = draft.contents.copy(entry.path, after)
            entries.append(replace(entry, after=after))
        return entries


def _with_lines(end: Ending, lines: Sequence[str]) -> Ending:
    text = "\n".join(filter(None, (end.outcome.text, *lines)))
    return replace(end, outcome=replace(end.outcome, text=text))


def _them(entries: Sequence[Entry]) -> str:
    return "this change" if len(entries) == 1 else "these changes"


def _alike(shown: Sequence[Entry], now: Sequence[Entry]) -> bool:
    """Applying adds missing folders, and settles the mode of a new file."""

    def gist(entries: Sequence[Entry]) -> set[object]:
        files = (e for e in entries if e.before or not (e.after and e.after.form is Form.FOLDER))
        return {(e.path, e.before, e.after and (e.after.sha256, e.after.target)) for e in files}

    return gist(shown) == gist(now)
