"""Which execution of a cell a call belongs to. Each is one run."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_POOLS = ("concurrent.futures.thread", "multiprocessing.pool")


class Executions(Generic[T]):
    """Numbers cell executions, and holds one `T` for each.

    A task or thread stays with the execution in which it first called, so stopping that run stops
    its calls too.
    """

    def __init__(self, shell: Any, make: Callable[[], T]) -> None:
        self._make = make
        self.latest = (0, make())
        self._in_context: ContextVar[tuple[int, T] | None] = ContextVar("nbgate_cell", default=None)
        shell.events.register("pre_run_cell", self._begin)

    def current(self) -> tuple[int, T]:
        own = self._in_context.get()
        if own is not None:
            return own
        # A pool's thread works for whichever cell is running now.
        target = getattr(threading.current_thread(), "_target", None)
        if getattr(target, "__module__", None) not in _POOLS:
            self._in_context.set(self.latest)
        return self.latest

    def _begin(self, _: object) -> None:
        self.latest = (self.latest[0] + 1, self._make())
        self._in_context.set(self.latest)
