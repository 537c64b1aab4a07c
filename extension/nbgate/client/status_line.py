"""A line on stderr that says how far slow work has got."""

import sys
import time

_LOG_SECONDS = 5


class StatusLine:
    """Redraws in place on a terminal. Elsewhere it prints a new line every few seconds."""

    def __init__(self) -> None:
        self._is_drawn = False
        self._due = 0.0

    def show(self, text: str) -> None:
        """An empty text removes the line."""
        line = text and f"nbgate: {text}"
        if (text or self._is_drawn) and sys.stderr.isatty():
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
            self._is_drawn = bool(text)
        elif text and time.monotonic() >= self._due:
            print(line, file=sys.stderr, flush=True)
            self._due = time.monotonic() + _LOG_SECONDS
