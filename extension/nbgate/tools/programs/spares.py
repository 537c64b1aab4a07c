"""Keep started sandboxes for later calls: a few of them, and not for long."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar


class Spare(Protocol):
    """Something that is slow to start, and can wait for a call."""

    @property
    def is_ready(self) -> bool: ...

    def close(self) -> None: ...


S = TypeVar("S", bound=Spare)


@dataclass(frozen=True)
class _Kept(Generic[S]):
    spec: object
    spare: Future[S | None]
    since: float


class Spares(Generic[S]):
    """Each is kept under the spec that it was made from. Implements `CallerResource`."""

    def __init__(self, most: int, idle_seconds: float) -> None:
        self._most, self._idle_seconds = most, idle_seconds
        self._changed = threading.Condition()
        self._kept: list[_Kept[S]] = []
        self._sweeper: threading.Thread | None = None
        self._closed = False

    def take(self, spec: object) -> S | None:
        """One with an equal spec, which is then the caller's to `keep` or to close."""
        with self._changed:
            kept = next((kept for kept in reversed(self._kept) if kept.spec == spec), None)
            if kept is None:
                return None
            self._kept = [other for other in self._kept if other is not kept]
        if (spare := kept.spare.result()) is None or spare.is_ready:
            return spare
        spare.close()
        return None

    def keep(self, spec: object) -> Future[S | None]:
        """A place for one. The caller must fill it, with None if none could be made."""
        kept: _Kept[S] = _Kept(spec, Future(), time.monotonic())
        with self._changed:
            self._kept.append(kept)
            if self._sweeper is None:
                self._sweeper = threading.Thread(target=self._sweep, name="nbgate-spares")
                self._sweeper.daemon = True
                self._sweeper.start()
            if len(self._kept) > self._most:
                self._changed.notify()
        return kept.spare

    def close(self) -> None:
        with self._changed:
            self._closed, sweeper = True, self._sweeper
            self._changed.notify()
        if sweeper is not None:
            sweeper.join()

    def _sweep(self) -> None:
        while kept := self._next_to_go():
            if spare := kept.spare.result():
                spare.close()

    def _next_to_go(self) -> _Kept[S] | None:
        with self._changed:
            while True:
                since = self._kept[0].since if self._kept else time.monotonic()
                left = since + self._idle_seconds - time.monotonic()
                if self._kept and (self._closed or left <= 0 or len(self._kept) > self._most):
                    return self._kept.pop(0)
                if self._closed or not self._kept:
                    self._sweeper = None
                    return None
                self._changed.wait(left)
