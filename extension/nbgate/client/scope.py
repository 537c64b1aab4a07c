"""Which run a call belongs to, if the user has opened one."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from nbgate.client.presenter import Surface

_own: ContextVar[str | None] = ContextVar("nbgate_run", default=None)
_of_main_thread: list[str] = []
_standing: list[str] = []


def current_run(surface: Surface) -> str:
    """A thread that was not given the context works for the main thread's run."""
    is_main = threading.current_thread() is threading.main_thread()
    inherited = () if is_main else _of_main_thread
    return _own.get() or next(reversed((*_standing, *inherited)), None) or surface.run_id()


@contextmanager
def within(run_id: str) -> Iterator[None]:
    token = _own.set(run_id)
    if threading.current_thread() is threading.main_thread():
        _of_main_thread.append(run_id)
    try:
        yield
    finally:
        with suppress(ValueError):
            _of_main_thread.remove(run_id)
        try:
            _own.reset(token)
        except ValueError:  # It was entered in another cell.
            _own.set(None)


def stand(run_id: str | None) -> str | None:
    """Make a run that of the whole kernel, across cells. Returns the one that it replaces."""
    before = _standing[0] if _standing else None
    _standing[:] = [run_id] if run_id else []
    return before


def standing() -> str | None:
    return _standing[0] if _standing else None


def _after_fork() -> None:
    """A child is a caller of its own, and holds no lease."""
    _own.set(None)
    _of_main_thread.clear()
    _standing.clear()


os.register_at_fork(after_in_child=_after_fork)
