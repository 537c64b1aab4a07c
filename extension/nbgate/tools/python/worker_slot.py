"""Holds one caller's worker, and lets its calls use it one at a time."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nbgate.core.cancellation import Cancellation
from nbgate.tools.caller_resources import CallerResources
from nbgate.tools.python.carried_access import CarriedAccess
from nbgate.tools.python.variables.ledgers import Ledgers
from nbgate.tools.python.worker import Worker


class WorkerSlot:
    """A caller's current worker, if it has one, and the queue of calls that wait for it."""

    def __init__(self) -> None:
        self.worker: Worker | None = None
        self.asked = CarriedAccess()
        """What the worker's last call had beyond the workspace."""
        self.ledgers = Ledgers()
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._closed = False

    @contextmanager
    def turn(self, cancellation: Cancellation) -> Iterator[bool]:
        """Wait for the earlier calls. False if this one is cancelled first, or its caller gone."""
        ticket = object()
        with cancellation.calling(self._wake), self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket or cancellation.cancelled)
        try:
            yield not (cancellation.cancelled or self._closed)
        finally:
            with self._changed:
                self._queue.remove(ticket)
                self._changed.notify_all()
            if self._closed:
                self.close()

    def replace(self, worker: Worker | None) -> None:
        """Stop the current worker and keep this one. Only the call whose turn it is may do so."""
        with self._changed:
            old, self.worker, self.asked = self.worker, worker, CarriedAccess()
            if worker is not None and self._closed:
                worker.process.kill()
        if old is not None:
            self.ledgers.lose_worker()
            old.close()

    def close(self) -> None:
        """A call that is running sees its worker die, and the last to leave clears up."""
        with self._changed:
            self._closed = True
            if self._queue:
                if self.worker is not None:
                    self.worker.process.kill()
                return
        self.replace(None)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()


def slot_of(resources: CallerResources, caller_id: str, workspace: Path) -> WorkerSlot:
    return resources.get(caller_id, f"python in {workspace}", WorkerSlot)
