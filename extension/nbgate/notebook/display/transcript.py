"""Keep the transcript of `%%agent` up to date as the model streams and its calls run."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from IPython.core.displaypub import CapturingDisplayPublisher

from nbgate import llm
from nbgate.client.presenter import Presenter, Surface
from nbgate.core import events
from nbgate.core.arguments import parse_arguments
from nbgate.core.draft import REVIEW
from nbgate.core.errors import GateError
from nbgate.core.exhibit import TableExhibit
from nbgate.core.result import Result
from nbgate.core.text import reveal
from nbgate.notebook.display import exhibits
from nbgate.notebook.display.cell import CellOutput
from nbgate.notebook.display.presenter import CellPresenter
from nbgate.notebook.display.transcript_parts import Paragraph, TranscriptActivity, TranscriptStep
from nbgate.tools.formatting import counted

_CODE = {"python": "code", "shell": "command", "sql": "query"}
_SLOW_SECONDS = 3


class _StepPresenter(CellPresenter):
    """A table stays with its call. A picture is an output of its own, below the transcript."""

    step: TranscriptStep

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Shown) and isinstance(event.exhibit, TableExhibit):
            with self._cell.lock:
                self._row.take(event)
                self.step.tables.append(exhibits.bundle(event.exhibit))
                self._cell.changed()
        else:
            super().show(event)


class _TranscriptSurface:
    """A `Surface` that shows each call inside the transcript."""

    def __init__(
        self, surface: Surface, cell: CellOutput, activity: TranscriptActivity, captured: bool
    ) -> None:
        self.caller, self.run_id, self.route = surface.caller, surface.run_id, surface.route
        self._cell, self._activity, self._captured = cell, activity, captured

    def presenter(self, tool: str, display: bool, cancel: Callable[[str], None]) -> Presenter:
        with self._cell.lock:
            presenter = _StepPresenter(self._cell, tool, True, cancel, self._captured)
            step = self._activity.parts[-1]
            assert isinstance(step, TranscriptStep)
            presenter.step, step.is_review, step.has_draft = step, tool == REVIEW, display
            return presenter


class Transcript:
    """The `LoopView` of `%%agent`. Outside a notebook, it prints each turn once it is complete."""

    def __init__(
        self, shell: Any, surface: Surface, endpoint: llm.Endpoint, *, in_notebook: bool
    ) -> None:
        self._endpoint = endpoint
        self._cell, self._activity = CellOutput(set()), TranscriptActivity()
        self._cell.activity = self._activity
        self._in_notebook = in_notebook
        captured = isinstance(shell.display_pub, CapturingDisplayPublisher)
        inside = _TranscriptSurface(surface, self._cell, self._activity, captured)
        self.surface: Any = inside if self._in_notebook else surface
        self._streamed: Paragraph | None = None
        self._batch_start = 0
        self._input_tokens = self._output_tokens = 0
        self._turns = self._turns_without_usage = 0
        self._recalled: list[datetime] = []
        self._wait_for_model()

    def progress(self, progress: llm.Progress) -> None:
        if isinstance(progress, llm.Retrying):
            paragraph = self._take_streamed()
            paragraph.text = paragraph.reasoning = ""
            again = (
                f"trying again in {progress.seconds:.0f} s" if progress.seconds else "trying again"
            )
            self._doing = f"{again}. {progress.reason}"
        elif isinstance(progress, llm.Text):
            paragraph = self._streamed = self._take_streamed()
            paragraph.text = self._endpoint.masked(paragraph.text + progress.delta)
            self._doing = "writing"
        elif isinstance(progress, llm.Reasoning):
            paragraph = self._streamed = self._take_streamed()
            paragraph.reasoning = self._endpoint.masked(paragraph.reasoning + progress.delta)
            self._doing = "thinking"
        seconds = time.monotonic() - self._asked_at
        self._show(f"{seconds:.0f} s · {self._doing}" if seconds >= _SLOW_SECONDS else self._doing)

    def said(self, turn: llm.Turn, said_at: datetime | None) -> None:
        paragraph = self._take_streamed()
        paragraph.text, paragraph.reasoning = turn.text, turn.reasoning
        if said_at is not None:
            self._recalled.append(said_at)
        else:
            self._turns, self._turns_without_usage = (
                self._turns + 1,
                self._turns_without_usage + (turn.usage is None),
            )
            self._input_tokens += turn.usage.input_tokens if turn.usage else 0
            self._output_tokens += turn.usage.output_tokens if turn.usage else 0
        self._show("working", printed=turn.text)

    def calling(self, calls: Sequence[llm.ToolCall]) -> None:
        self._batch_start = len(self._activity.parts)
        self._activity.codes = deque(_code(call.name, call.arguments) for call in calls)
        self._show("working")

    def called(self, results: Sequence[Result]) -> None:
        for part, result in zip(self._activity.parts[self._batch_start :], results, strict=False):
            if isinstance(
                part, TranscriptStep
            ):  # Show the code as it ran: edited, and with secrets masked.
                part.code = _code(result.tool, result.arguments) or part.code
        self._wait_for_model()

    def say(self, text: str) -> None:
        self._activity.parts.append(Paragraph(text))
        self._show("working", printed=text)

    def note(self, text: str) -> None:
        self._activity.notices[text] = False
        self._show("working", printed=text)

    def gave(self, values: Mapping[str, object]) -> None:
        if values:
            self._activity.parts.append(
                Paragraph(f"Set in the notebook: {', '.join(values)}", True)
            )

    def close(self) -> None:
        self._show("", printed=self._tally())
        self._cell.draw()

    def _wait_for_model(self) -> None:
        self._doing, self._asked_at = "waiting for the model", time.monotonic()
        self._show(self._doing)

    def _take_streamed(self) -> Paragraph:
        paragraph, self._streamed = self._streamed, None
        if paragraph is None:
            self._activity.parts.append(paragraph := Paragraph())
        return paragraph

    def _show(self, doing: str, printed: str = "") -> None:
        self._activity.footer, self._activity.doing = self._tally(), doing
        if self._in_notebook:
            self._cell.changed()
        elif printed:
            print(reveal(printed))

    def _tally(self) -> str:
        facts = [self._endpoint.model]
        if self._turns > self._turns_without_usage:
            least = "at least " if self._turns_without_usage else ""
            facts.append(f"{least}{self._input_tokens:,} tokens in, {self._output_tokens:,} out")
        elif self._turns or self._recalled:
            facts.append("tokens not reported" if self._turns else "0 tokens")
        if self._recalled:
            when = f"{min(self._recalled).astimezone():%Y-%m-%d at %H:%M}"
            facts.append(f"{counted(len(self._recalled), 'turn')} replayed from {when}")
        return " · ".join(facts)


def _code(tool: str, arguments: object) -> str:
    with suppress(GateError):
        return str(parse_arguments(arguments).get(_CODE.get(tool, ""), ""))
    return ""
