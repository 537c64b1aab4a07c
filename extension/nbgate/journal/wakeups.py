"""Tell whoever waits that a confirmation was added or settled."""

from collections.abc import Callable


class Wakeups:
    def __init__(self) -> None:
        self._callbacks: dict[object, Callable[[], None]] = {}

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Returns what ends the subscription.

        `callback` runs on any thread, at times for nothing, and must neither block nor raise.
        On SQLite, another process's changes are found only by polling.
        """
        key = object()
        self._callbacks[key] = callback

        def unsubscribe() -> None:
            self._callbacks.pop(key, None)

        return unsubscribe

    def fire(self) -> None:
        for callback in list(self._callbacks.values()):
            callback()
