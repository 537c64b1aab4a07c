"""Notice an agent that makes the same call, gets the same result, and gets nowhere."""

import threading
from collections import Counter
from collections.abc import Hashable

WARN_AT, STOP_AT = 4, 7
PATIENT_SECONDS = 5
"""A call that takes this long is taken to be waiting for something, which is no loop."""

_MAX_KNOWN = 10_000


class LoopDetector:
    """Counts how often a run has repeated a call with the same result."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[Hashable, int | None] = {}
        self._repeats: Counter[Hashable] = Counter()

    def count(self, outcome: Hashable, batch: int | None, *, progress: bool) -> int:
        """How often this has come since anything new did. Within one batch it counts once.

        `batch` is a number and not the batch itself, which would keep its policy in memory.
        """
        with self._lock:
            if progress or outcome not in self._known:
                self._repeats.clear()
            if len(self._known) > _MAX_KNOWN:
                self._known.clear()
            if batch is None or self._known.get(outcome) != batch:
                self._repeats[outcome] += 1
            self._known[outcome] = batch
            return self._repeats[outcome]


def warning(count: int) -> str:
    """The last line of the text of a result that has come `count` times. Empty for a low count."""
    said = f"This same call has had this same result {count} times, with no progress in between."
    if count >= STOP_AT:
        return f"[{said} The run is stopped.]"
    if count >= WARN_AT:
        return f"[Warning: {said} Do something else, or the run will be stopped.]"
    return ""
