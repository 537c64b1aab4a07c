"""Which run a call belongs to, if the user has opened one."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from nbgate.client.presenter import Surface

_context_run: ContextVar[str | None] = ContextVar("nbgate_run", default=None)
_main_thread_runs: list[str] = []
_kernel_run: list[str] = []


def current_run(surface: Surface) -> str:
    """The id of the current run. A thread with no run of its own uses the main thread's."""
    is_main = threading.current_thread() is threading.main_thread()
    inherited = () if is_main else _main_thread_runs
    return (
        _context_run.get() or next(reversed((*_kernel_run, *inherited)), None) or surface.run_id()
    )


@contextmanager
def within(run_id: str) -> Iterator[None]:
    token = _context_run.set(run_id)
    if threading.current_thread() is threading.main_thread():
        _main_thread_runs.append(run_id)
    try:
        yield
    finally:
        with suppress(ValueError):
            _main_thread_runs.remove(run_id)
        try:
            _context_run.reset(token)
        except ValueError:  # It was entered in another cell.
            _context_run.set(None)


def set_kernel_run(run_id: str | None) -> str | None:
    """Set the run that lasts across cells, or clear it with None. Returns the previous one."""
    before = kernel_run()
    _kernel_run[:] = [run_id] if run_id else []
    return before


def kernel_run() -> str | None:
    return _kernel_run[0] if _kernel_run else None


def _after_fork() -> None:
    """A forked child is a new caller, and is in none of its parent's runs."""
    _context_run.set(None)
    _main_thread_runs.clear()
    _kernel_run.clear()


os.register_at_fork(after_in_child=_after_fork)
