"""Show one call in its cell."""

import threading
from collections.abc import Callable
from itertools import count

from nbgate.client import prompt
from nbgate.client.text_card import card_text, how_to_answer
from nbgate.core import events
from nbgate.core.confirmation import Answer, Confirmation
from nbgate.notebook.display import exhibits, markup
from nbgate.notebook.display.card import DisplayedCard
from nbgate.notebook.display.cell import CellOutput
from nbgate.notebook.display.row import CallRow
from nbgate.notebook.display.slots import Slot

_prompting = threading.Lock()
_numbers = count()


class CellPresenter:
    """The `Presenter` for a notebook: a row in the cell's activity list, and any card."""

    def __init__(
        self,
        cell: CellOutput,
        tool: str,
        display: bool,
        cancel: Callable[[str], None],
        captured: bool,
    ) -> None:
        self._cell = cell
        self._cancel = cancel
        self._captured = captured
        self._row = CallRow(tool)
        self._listed = False
        self._card: DisplayedCard | None = None
        self._number = next(_numbers)
        cell.cancels.add(cancel)
        if display:
            self._list()

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            self._cell.notice(event.text, event.severe)
            return
        if isinstance(event, events.Shown):
            if self._listed:
                self._row.take(event)
                self._cell.draw()
                Slot().show(exhibits.bundle(event.exhibit))
            return
        with self._cell.lock:
            self._row.take(event)
            if isinstance(event, events.NeedsConfirmation) or self._row.reviews.has_rejection:
                self._list()  # Even with display=False, a question leaves a record.
            if self._listed and not isinstance(event, events.Decided):
                self._cell.changed()
        if isinstance(event, events.NeedsConfirmation):
            self._cell.draw()
            self._present(event)
        elif isinstance(event, events.Seen) and self._card:
            self._card.seen()
        elif isinstance(event, events.Settled):
            self._withdraw()

    def tick(self) -> None:
        if self._card:
            self._card.tick()

    def show_traceback(self, text: str) -> None:
        with self._cell.lock:
            self._row.add_traceback(text)
            self._list()

    def prompt(
        self, confirmation: Confirmation, problem: str | None, settled: Callable[[], bool]
    ) -> Answer | None:
        # Under %%capture no output is seen, but a prompt still is.
        lead = f"{card_text(confirmation)}\n" if self._captured else ""

        def read(question: str) -> str:
            try:
                return "" if settled() else input(lead + question)
            except EOFError:
                return ""

        with _prompting:
            return prompt.ask(confirmation, read, problem)

    def close(self) -> None:
        self._cell.cancels.discard(self._cancel)
        self._withdraw()
        with self._cell.lock:
            if self._listed:
                if not self._row.status.final:
                    self._row.mark_lost()
                self._cell.activity.close(self._row)
                self._cell.changed()

    def _list(self) -> None:
        with self._cell.lock:
            if not self._listed:
                self._listed = True
                self._cell.activity.add(self._row)

    def _present(self, event: events.NeedsConfirmation) -> None:
        if event.page is not None:
            self._card = DisplayedCard(self._cell.cards, self._number, event)
            return
        text = card_text(event.confirmation)
        if event.token is None:
            text += f"\n{how_to_answer(event.confirmation)}"
        static = {"text/plain": text, "text/html": markup.frame(markup.static(text))}
        self._cell.cards.show(self._number, static)

    def _withdraw(self) -> None:
        card, self._card = self._card, None
        if card:
            card.close()
        else:
            self._cell.cards.remove(self._number)
