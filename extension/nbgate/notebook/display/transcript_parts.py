"""Render the transcript of `%%agent`: the model's paragraphs, its calls, and a footer."""

from collections import deque
from dataclasses import dataclass, field
from html import escape
from typing import Any

from nbgate.core.lifecycle import Status
from nbgate.core.text import reveal, shortened
from nbgate.notebook.display import markdown, markup
from nbgate.notebook.display.activity import Activity
from nbgate.notebook.display.row import CallRow, Rendered
from nbgate.notebook.display.slots import Bundle

_MAX_CODE = 100_000
_MAX_UNFOLDED = 6
_MAX_PARTS_WHILE_BUSY = 30
_MAX_REASONING = 20_000
# Inline, since a notebook that is not trusted is shown without its style sheets.
_ANSWER_STYLE = "overflow: auto; margin: 8px 0; font-size: 14px"
_TABLE_STYLE = "margin-left: 1.25em; overflow: auto"
_SOURCE_STYLE = "white-space: pre-wrap; padding: 4px 8px; border-left: 3px solid #9e9e9e"


@dataclass
class Paragraph:
    """What the model said in one turn or, with `is_note`, a line from nbgate."""

    text: str = ""
    is_note: bool = False
    reasoning: str = ""
    _drawn: tuple[tuple[str, str], Rendered] | None = None

    def draw(self, unfolded: bool) -> Rendered:
        if self._drawn is None or self._drawn[0] != (self.text, self.reasoning):
            self._drawn = (self.text, self.reasoning), self._rendered()
        return self._drawn[1]

    def _rendered(self) -> Rendered:
        text, html = self.text.replace("\r\n", "\n").strip(), ""
        if thought := shortened(self.reasoning.strip(), _MAX_REASONING):
            html = markup.fold("Reasoning", markup.note(thought))
        if text and self.is_note:
            html += f'<div class="nbgate-facts">{markup.escaped(text)}</div>'
        elif text:
            html += (
                f'<div class="nbgate-answer" style="{_ANSWER_STYLE}">{markdown.to_html(text)}</div>'
            )
        return Rendered(html, reveal(text))


@dataclass
class TranscriptStep:
    """One call: its row, with its code and any tables that it showed."""

    row: CallRow
    code: str
    tables: list[Bundle] = field(default_factory=list)
    is_review: bool = False
    has_draft: bool = True

    @property
    def stays_open(self) -> bool:
        """A refusal says why, and a draft's review says what was applied and how to undo it."""
        return self.is_review or self.row.status is Status.DENIED

    def draw(self, unfolded: bool) -> Rendered:
        has_failed = self.row.status.final and self.row.status is not Status.OK
        if self.is_review and not (self.has_draft or self.row.is_replayed or has_failed):
            return Rendered("", "")
        rendered, code = self.row.draw(brief=False), reveal(shortened(self.code, _MAX_CODE).strip())
        head, _, body = rendered.html.partition("</summary>")
        title, _, rest = rendered.text.partition("\n")
        if code in title:
            code = ""
        if not (unfolded or self.stays_open) and self.row.status.final:
            head = head.replace(" open>", ">", 1)
        source = f'<pre style="{_SOURCE_STYLE}">{escape(code)}</pre>' if code else ""
        tables = "".join(f'<div style="{_TABLE_STYLE}">{t["text/html"]}</div>' for t in self.tables)
        text = "\n".join(filter(None, (title, code, *(t["text/plain"] for t in self.tables), rest)))
        return Rendered(f"{head}</summary>{source}{tables}{body}", text)


class TranscriptActivity(Activity):
    """An `Activity` that shows paragraphs and calls in order, and never folds the list."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[Paragraph | TranscriptStep] = []
        self.codes: deque[str] = deque()
        self.footer = ""
        self.doing = ""
        """What the agent is doing now, which ends the footer. Empty once it has finished."""

    def add(self, row: CallRow) -> None:
        self.parts.append(TranscriptStep(row, self.codes.popleft() if self.codes else ""))

    def close(self, row: CallRow) -> None:
        pass

    def bundle(self, brief: bool) -> dict[str, Any]:
        self.abridged = brief and len(self.parts) > _MAX_PARTS_WHILE_BUSY
        steps = [part for part in self.parts if isinstance(part, TranscriptStep)]
        is_short = len(steps) <= _MAX_UNFOLDED
        rendered = [
            Rendered(markup.notice(t, severe), reveal(t)) for t, severe in self.notices.items()
        ]
        parts = self.parts[-_MAX_PARTS_WHILE_BUSY:] if brief else self.parts
        rendered += [part.draw(is_short) for part in parts]
        rendered.append(self._draw_footer())
        html = markup.frame("".join(each.html for each in rendered))
        return {"text/html": html, "text/plain": "\n".join(e.text for e in rendered if e.text)}

    def _draw_footer(self) -> Rendered:
        """The JupyterLab plugin removes `nbgate-doing` if the kernel can no longer update it."""
        doing = f" · {self.doing}…" if self.doing else ""
        span = f'<span class="nbgate-doing">{markup.escaped(doing)}</span>' if doing else ""
        html = f'<div class="nbgate-facts">{markup.escaped(self.footer)}{span}</div>'
        return Rendered(html, reveal(self.footer + doing))
