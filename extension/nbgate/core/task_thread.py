"""Run a coroutine from blocking code, in a way that can be cancelled."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class TaskThread(Generic[T]):
    """Starts a task on a new thread and event loop, since the caller's loop may be running."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(coroutine)
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._task.cancel)

    def result(self) -> T:
        """Wait for the task. An interrupt cancels it."""
        try:
            self._thread.join()
        except BaseException:
            self.cancel()
            raise
        return self._task.result()

    def _run(self) -> None:
        # asyncio also raises a task's `SystemExit` out of the loop. `result` re-raises it.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner, suppress(SystemExit):
            runner.run(asyncio.wait([self._task]))
