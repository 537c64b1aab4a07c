"""Display an approval card in a cell, retry until the browser shows it, and remove it."""

import time

from nbgate.client.reports import how_to_answer
from nbgate.core.events import NeedsConfirmation
from nbgate.core.text import one_line
from nbgate.notebook.display import markup
from nbgate.notebook.display.cell import CellOutput

# The server's rate limit drops output for 3 seconds, and a reloaded page misses it too.
_RETRY_SECONDS = (3.5, 3.5, 7, 15)


class DisplayedCard:
    """One card widget and its fallback link. It is redisplayed until `seen` is called."""

    def __init__(self, cell: CellOutput, event: NeedsConfirmation) -> None:
        self._cell = cell
        self._event = event
        self._retries = list(_RETRY_SECONDS)
        self._slots = cell.take_slots()
        self._display()

    def seen(self) -> None:
        self._retries.clear()

    def tick(self) -> None:
        if self._retries and time.monotonic() - self._shown_at > self._retries[0]:
            del self._retries[0]
            self._remove()
            # Use new slots: if the old outputs were dropped or cleared, updates to them go nowhere.
            self._slots = self._cell.take_slots(fresh=True)
            self._display()

    def close(self) -> None:
        self._remove()
        self._cell.return_slots(self._slots)

    def _display(self) -> None:
        from nbgate_widgets.card import Card

        asked = self._event.confirmation
        self._widget = Card(confirmation_id=asked.confirmation_id)
        # A fallback beside the widget, which after a reload shows "Loading" while the cell is busy.
        text = f"Waiting: {one_line(asked.summary, 100)}\n{how_to_answer(asked)}"
        link = {"text/plain": text, "text/html": markup.link(self._event.page or "")}
        with self._cell.lock:  # Keep another thread's card from coming between the two.
            self._slots[0].show(self._widget.bundle())
            self._slots[1].show(link)
        self._shown_at = time.monotonic()

    def _remove(self) -> None:
        for slot in self._slots:
            slot.clear()
        self._widget.close()
