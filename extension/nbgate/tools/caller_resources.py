"""What tools keep for a caller between its calls, such as a worker process."""

import threading
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

EVERY_CALLER = ""
"""In place of a caller's id, for what they share."""


class CallerResource(Protocol):
    """Something that a tool keeps between calls, and that must be closed."""

    def close(self) -> None: ...


R = TypeVar("R", bound=CallerResource)


class CallerResources:
    """Each is closed when its caller goes away, or the gate does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, str], CallerResource] = {}

    def get(self, caller_id: str, name: str, make: Callable[[], R]) -> R:
        """`make` must be quick: a resource starts its processes when it is first used."""
        with self._lock:
            if (caller_id, name) not in self._kept:
                self._kept[caller_id, name] = make()
            return cast(R, self._kept[caller_id, name])

    def release(self, caller_id: str | None) -> None:
        """Close one caller's, or with None everyone's."""
        with self._lock:
            keys = [key for key in self._kept if caller_id in (None, key[0])]
            leaving = [self._kept.pop(key) for key in keys]
        for resource in leaving:
            resource.close()
