"""A cell's calls as one list, which folds up when they are many."""

from collections import Counter, deque
from typing import Any

from nbgate.core.text import reveal
from nbgate.notebook.display import markup
from nbgate.notebook.display.row import CallRow
from nbgate.tools.formatting import counted

_UNFOLDED = 3
_MAX_LISTED = 1_000


class Activity:
    """The rows and notices of one cell execution, rendered as a single output."""

    def __init__(self) -> None:
        self.notices: dict[str, bool] = {}
        self.abridged = False
        """Whether the last render was brief, and left out rows."""
        self._open: list[CallRow] = []
        self._closed: deque[CallRow] = deque(maxlen=_MAX_LISTED)
        self._counts: Counter[str] = Counter()
        self._replayed = 0
        self._changed_earlier: set[str] = set()
        self._changed_files: set[str] = set()

    def add(self, row: CallRow) -> None:
        self._open.append(row)

    def close(self, row: CallRow) -> None:
        self._open.remove(row)
        self._closed.append(row)
        self._counts[row.status] += 1
        self._replayed += row.is_replayed
        changed = self._changed_earlier if row.is_replayed else self._changed_files
        changed.update(row.changed_files)

    def bundle(self, brief: bool) -> dict[str, Any]:
        html = [markup.notice(text, severe) for text, severe in self.notices.items()]
        text = [f"nbgate: {reveal(notice)}" for notice in self.notices]
        shown = [*self._closed, *self._open]
        folds = self._counts.total() > _UNFOLDED
        self.abridged = folds and brief
        if folds:
            heading = self._heading()
            listed = list(self._closed)[-10:] if brief else self._closed
            html.append(markup.fold(heading, "".join(row.draw(True).html for row in listed)))
            text.append(heading)
            shown = self._open or [self._closed[-1]]
        for number, row in enumerate(shown):
            rendered = row.draw(brief=number >= 2 * _UNFOLDED)
            html.append(rendered.html)
            text.append(rendered.text)
        return {"text/html": markup.frame("".join(html)), "text/plain": "\n".join(text)}

    def _heading(self) -> str:
        total = self._counts.total()
        counts = ", ".join(f"{count:,} {status}" for status, count in self._counts.most_common())
        if self._replayed:
            counts += f" · {self._replayed:,} replayed"
        if self._changed_earlier:
            counts += f", which had changed {counted(len(self._changed_earlier), 'file')}"
        if self._changed_files:
            counts += f" · {counted(len(self._changed_files), 'file')} changed"
        rest = (
            f" (the last {_MAX_LISTED:,} are listed; %tool log has all)"
            if total > _MAX_LISTED
            else ""
        )
        return f"{total:,} calls: {counts}{rest}"
