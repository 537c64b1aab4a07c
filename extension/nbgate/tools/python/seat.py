"""A caller's place for a worker, at which its calls take turns."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from nbgate.core.cancellation import Cancellation
from nbgate.tools.python.asked import Asked
from nbgate.tools.python.worker import Worker


class Seat:
    def __init__(self) -> None:
        self.worker: Worker | None = None
        self.asked = Asked()
        """What the worker's last call had beyond the workspace."""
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

    def install(self, worker: Worker) -> None:
        with self._changed:
            self.worker = worker
            if self._closed:
                worker.process.kill()

    def dismiss(self) -> None:
        """For the call whose turn it is."""
        with self._changed:
            worker, self.worker, self.asked = self.worker, None, Asked()
        if worker is not None:
            worker.close()

    def close(self) -> None:
        """A call that is running sees its worker die, and the last to leave clears up."""
        with self._changed:
            self._closed = True
            if self._queue:
                if self.worker is not None:
                    self.worker.process.kill()
                return
        self.dismiss()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
