"""All that nbgate shows in one execution of a cell: one activity list, and slots for cards."""

import threading
import time
from collections.abc import Callable

from nbgate.notebook.display.activity import Activity
from nbgate.notebook.display.slots import CardSlots, Slot

# Past some 3,000 messages in 3 seconds, the server drops a cell's output.
_REDRAW_SECONDS = 0.1
_QUIET_TICKS = 10


class CellOutput:
    """Owns nbgate's outputs in one cell execution, and throttles their updates. Thread-safe."""

    def __init__(self, shown_notices: set[str], cell_id: str | None = None) -> None:
        self.cell_id = cell_id
        self.lock = threading.RLock()
        self.activity = Activity()
        self.cancels: set[Callable[[str], None]] = set()
        self._shown_notices = shown_notices
        self._slot = Slot()
        self.cards = CardSlots()
        self._dirty = False
        self._redrawing: threading.Thread | None = None

    def notice(self, text: str, severe: bool) -> None:
        """Add a notice. A severe one shows in every cell, and any other only in the first."""
        with self.lock:
            if severe or text not in self._shown_notices:
                self._shown_notices.add(text)
                self.activity.notices[text] = severe
                self.changed()

    def changed(self) -> None:
        """Redraw now, or shortly if the last redraw was recent."""
        with self.lock:
            self._dirty = True
            if self._redrawing is None:
                # From the caller's thread, so that the first drawing lands in the right cell.
                self.draw(brief=True)
                self._redrawing = threading.Thread(target=self._redraw, daemon=True)
                self._redrawing.start()

    def draw(self, brief: bool = False) -> None:
        """Update the output. `brief` omits the long list of finished calls until calls pause."""
        with self.lock:
            if self._dirty or (self.activity.abridged and not brief):
                self._slot.show(self.activity.bundle(brief))
                self._dirty = False

    def cancel_all(self, reason: str) -> None:
        for cancel in list(self.cancels):
            cancel(reason)

    def _redraw(self) -> None:
        """Draw at a steady pace while things change, then once in full."""
        quiet = 0
        while True:
            time.sleep(_REDRAW_SECONDS)
            with self.lock:
                quiet = 0 if self._dirty else quiet + 1
                self.draw(brief=quiet < _QUIET_TICKS)
                if quiet == _QUIET_TICKS:
                    self._redrawing = None
                    return
