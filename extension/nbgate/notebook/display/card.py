"""Display an approval card in a cell, retry until the browser shows it, and remove it."""

import time

from nbgate.client.text_card import waiting_text
from nbgate.core.events import NeedsConfirmation
from nbgate.notebook.display import markup
from nbgate.notebook.display.slots import CardSlots

# The server's rate limit drops output for 3 seconds, and a reloaded page misses it too.
_RETRY_SECONDS = (3.5, 3.5, 7, 15)


class DisplayedCard:
    """One card widget and its fallback link. It is redisplayed until `seen` is called."""

    def __init__(self, slots: CardSlots, number: int, event: NeedsConfirmation) -> None:
        """`number` is its call's place in the order of calls."""
        self._slots, self._number = slots, number
        self._event = event
        self._retries = list(_RETRY_SECONDS)
        self._display()

    def seen(self) -> None:
        self._retries.clear()

    def tick(self) -> None:
        if self._retries and time.monotonic() - self._shown_at > self._retries[0]:
            del self._retries[0]
            self._slots.remove(self._number, was_lost=True)
            self._widget.close()
            self._display()

    def close(self) -> None:
        self._slots.remove(self._number)
        self._widget.close()

    def _display(self) -> None:
        from nbgate_widgets.card import Card

        asked = self._event.confirmation
        self._widget = Card(confirmation_id=asked.confirmation_id)
        # A fallback beside the widget, which after a reload shows "Loading" while the cell is busy.
        text = waiting_text(asked)
        link = {"text/plain": text, "text/html": markup.link(self._event.page or "")}
        self._slots.show(self._number, self._widget.bundle(), link)
        self._shown_at = time.monotonic()
