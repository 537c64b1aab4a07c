"""One call in the activity list: what it is doing now, or how it ended."""

import codecs
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from nbgate.client.text_card import argument_lines
from nbgate.core import events, person_text
from nbgate.core.confirmation import Confirmation, State
from nbgate.core.draft import REVIEW
from nbgate.core.enums import Decider
from nbgate.core.fence import unfenced
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result
from nbgate.core.text import harmless, one_line, plain, redrawn, reveal, shortened
from nbgate.notebook.display import markup
from nbgate.notebook.display.cell_source import insert_button
from nbgate.notebook.reviews import ReviewDisplay

TAIL_LINES = 40
_HEAD_LINES = 10
_TAIL_CHARACTERS = 16_000
_RECORD_CHARACTERS = 20_000
_BRIEF_CHARACTERS = 400

_WITHHELD = "It ran, but the model did not get its output."
_MASKED = "The model gets placeholders for the private values."

_MARKS = {Status.OK: "✓", Status.RECEIVED: "…", Status.WAITING: "…", Status.RUNNING: "▸"}


@dataclass(frozen=True)
class Rendered:
    """Something rendered as both HTML and plain text."""

    html: str
    text: str


class CallRow:
    """Builds one call's row from its events: status, live output, diff and outcome."""

    def __init__(self, tool: str) -> None:
        self.status = Status.RECEIVED
        self._title = tool
        self._facts = self._progress = ""
        self._output = ""
        self._lines = 0
        self._closing = ""
        self._record = ""
        self._diff = ""
        self._traceback = ""
        self._exhibited = False
        self._model_text = ""
        self._undo_hint = self._undo_key = ""
        self._asked: Confirmation | None = None
        self.is_replayed = False
        self.changed_files: set[str] = set()
        self.reviews = ReviewDisplay()
        self._decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-8")(errors="replace")
        )
        self._insert = ""
        self._brief: Rendered | None = None

    def take(self, event: events.Event) -> None:
        self.reviews.take(event)
        if isinstance(event, events.Decided):
            self._title = event.summary
        elif isinstance(event, events.NeedsConfirmation):
            self.status, self._asked = Status.WAITING, event.confirmation
            if self._title == REVIEW:
                self._title = event.confirmation.summary
            self._diff = ""  # An earlier card's diff would be taken for this card's.
        elif isinstance(event, events.Settled):
            asked = self._asked = event.confirmation
            if asked.state is State.APPROVED and asked.kind.after_start:
                self.status = Status.RUNNING
            why = f"{one_line(asked.summary, 200)}. {one_line(asked.reason, 1_000)}"
            shown = (
                [] if asked.diff and not asked.kind.after_start else argument_lines(asked.arguments)
            )
            self._record = shortened("\n".join([why, *shown]), _RECORD_CHARACTERS)
            self._diff = shortened(asked.diff, _RECORD_CHARACTERS)
        elif isinstance(event, events.Started):
            self.status = Status.RUNNING
        elif isinstance(event, events.Progress):
            self._progress = event.text
        elif isinstance(event, events.Output):
            self._append(self._decoders[event.stream].decode(event.data), bool(event.skipped))
        elif isinstance(event, events.Shown):
            self._exhibited = True
        elif isinstance(event, events.Finished):
            self._finish(event)

    def add_traceback(self, text: str) -> None:
        self._traceback = shortened(text, _RECORD_CHARACTERS)

    def mark_lost(self) -> None:
        self.status, self._facts = Status.UNKNOWN, "no result came back"

    def draw(self, brief: bool) -> Rendered:
        """Render the row in full, or with `brief`, collapsed and shortened for a long list."""
        if brief and self._brief is not None:
            return self._brief
        mark = "↺" if self.is_replayed else _MARKS.get(self.status, "✕")
        title = one_line(self._title, 160)
        facts = self._facts or ("being reviewed" if self.reviews.are_running else self._doing())
        blocks = self._blocks(brief)
        asked = self._asked.confirmation_id if self._asked and not self.status.final else ""
        parts = [block.html for block in blocks]
        html = markup.row(self.status, mark, title, facts, parts, not brief, asked)
        body = [] if brief else [block.text for block in blocks if block.text]
        rendered = Rendered(html, "\n".join([f"{mark} {title} · {facts}", *body]))
        if brief and self.status.final:
            self._brief = rendered
        return rendered

    def _doing(self) -> str:
        """A wait is worded in the past tense, since this may be the last version that is saved."""
        if self._progress and not (self._asked and self._asked.state is State.PENDING):
            return self._progress
        if self.status is not Status.WAITING or self._asked is None:
            return self.status
        if self._asked.state is not State.PENDING:
            return self._asked.state
        return f"asked you at {self._asked.created_at.astimezone():%H:%M}"

    def _append(self, text: str, after_gap: bool) -> None:
        joined = text if after_gap else self._output + text
        # Keep a trailing carriage return, since the next chunk may overwrite this line.
        kept = redrawn(joined[-4 * _TAIL_CHARACTERS :]) + ("\r" if joined.endswith("\r") else "")
        self._output = "\n".join(kept.split("\n")[-TAIL_LINES - 1 :])[-_TAIL_CHARACTERS:]

    def _finish(self, event: events.Finished) -> None:
        result, told = event.result, event.result.text
        own = event.own_text or told
        if result.trust == "untrusted":
            own, told = unfenced(own), unfenced(told)
        result = result.model_copy(update={"text": own})
        self.status, self._facts = result.status, _facts(result, event.ran_at)
        self._diff = shortened(event.diff, _RECORD_CHARACTERS) or self._diff
        self._undo_hint, self.is_replayed = event.undo_hint, event.ran_at is not None
        self._undo_key, self._insert = event.undo_key, insert_button(result)
        self.changed_files = {change.path for change in result.changes}
        self._undo_hint = "\n".join(
            filter(None, (self._undo_hint, self.reviews.overrule_hint(result)))
        )
        said = person_text.own_words(result)
        has_run = result.status in (Status.OK, Status.ERROR, Status.UNKNOWN)
        # The card's diff, if there was one, already shows the changes that were not applied.
        unseen = "" if self._diff else result.details.changes_text
        if event.screen:
            self._output, self._lines = event.screen, event.lines
            # What follows the output in the model's text is why the command failed.
            after = said.rpartition(plain(event.screen).rstrip("\n")[-200:] + "\n")[2][-2_000:]
            why = [after if has_run else _refusal(result), unseen]
            kept = [f"Kept in {artifact.path}" for artifact in result.artifacts]
            self._closing = "\n".join(filter(None, (*(event.notes if result.ok else why), *kept)))
        elif result.ok and self._exhibited:
            self._model_text = told
        elif has_run:
            self._output = "\n".join(filter(None, (said, unseen)))
        else:
            self._closing = "\n".join(filter(None, (_refusal(result), unseen)))
        if result.details.withheld and result.decider is Decider.USER:
            self._closing = _WITHHELD
        elif event.own_text:
            self._closing = "\n".join(filter(None, (self._closing, _MASKED)))

    def _blocks(self, brief: bool) -> list[Rendered]:
        def cut(text: str) -> str:
            return shortened(text, _BRIEF_CHARACTERS) if brief else text

        blocks = []
        if self._record:
            record = cut(self._record)
            blocks.append(Rendered(markup.fold("What was asked", markup.note(record)), record))
        if review := cut(self.reviews.text):
            note = markup.note(review)
            shown = note if self.reviews.are_running else markup.fold("The review", note)
            blocks.append(Rendered(shown, review))
        if self._diff:
            blocks.append(
                Rendered(markup.diff(cut(self._diff)), reveal(cut(self._diff)).rstrip("\n"))
            )
        for text, lines in ((self._output, 0 if brief else self._lines), (self._traceback, 0)):
            if text:
                blocks.append(_screen(cut(harmless(redrawn(text))), lines))
        if self._model_text:
            model_text = markup.screen(cut(harmless(self._model_text)))
            blocks.append(Rendered(markup.fold("What the model reads", model_text), ""))
        if self._closing:
            blocks.append(Rendered(markup.note(cut(self._closing)), reveal(cut(self._closing))))
        if hint := self._undo_hint:
            html = markup.undo_note(hint, self._undo_key) if self._undo_key else markup.note(hint)
            blocks.append(Rendered(html, reveal(hint)))
        return [*blocks, Rendered(self._insert, "")] if self._insert else blocks


def _screen(text: str, total: int) -> Rendered:
    """The first and last lines, with the rest folded between them."""
    lines = text.removesuffix("\n").split("\n")
    if len(lines) <= TAIL_LINES + 1:
        return Rendered(markup.screen("\n".join(lines)), plain("\n".join(lines)))
    tail_at = len(lines) - (TAIL_LINES - _HEAD_LINES)
    parts = (lines[:_HEAD_LINES], lines[_HEAD_LINES:tail_at], lines[tail_at:])
    head, middle, tail = ("\n".join(part) for part in parts)
    gap = f"{max(total, len(lines)) - TAIL_LINES:,} more lines"
    html = markup.screen(head) + markup.fold(gap, markup.screen(middle)) + markup.screen(tail)
    return Rendered(html, plain(f"{head}\n[… {gap} …]\n{tail}"))


def _refusal(result: Result) -> str:
    """Empty for a rejection with no reason, which the row's heading already states."""
    cause = person_text.cause(result)
    return "" if cause == person_text.REJECTED else cause


def _took(ms: float) -> str:
    return f"{ms / 1000:.1f} s" if ms >= 1000 else f"{max(ms, 1):.0f} ms"


def _facts(result: Result, ran_at: datetime | None) -> str:
    if ran_at is not None:
        state = {Status.OK: "it ran", Status.DENIED: "you rejected it"}.get(
            result.status, "it failed"
        )
        return f"replayed: {state} on {ran_at.astimezone():%Y-%m-%d at %H:%M}"
    if result.status is Status.DENIED:
        return person_text.decision(result)
    facts = (
        "" if result.ok else result.status,
        "recorded earlier" if result.replayed else "",
        person_text.decision(result),
        _took(result.duration_ms) if result.duration_ms else "",
    )
    return " · ".join(fact for fact in facts if fact)
