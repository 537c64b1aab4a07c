"""The handle on a call in progress, and the list of a gate's calls in progress."""

import queue
import threading
import time
from collections.abc import Callable, Collection, Hashable
from weakref import WeakValueDictionary

from nbgate.core.call import new_id
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.events import Cancelling
from nbgate.core.progress import Meter
from nbgate.core.protocol import FunctionDone, Invoke, PutArtifact
from nbgate.gate.call.event_stream import EventStream
from nbgate.gate.runs.run_state import ActiveRun, RunTurn

_ENDING_SECONDS = 15


class Job:
    """A call's request, its event stream and its cancellation, shared with the transport."""

    def __init__(self, request: Invoke, run: ActiveRun, kernel: str | None = None) -> None:
        self.request = request
        self.run = run
        batch = run.batches.get(request.batch[0]) if request.batch else None
        index = request.batch[1] if request.batch else 0
        self.turn: RunTurn | None = (
            batch.turns[index] if batch and index < len(batch.turns) else None
        )
        self.kernel = kernel
        """The server's id for the kernel whose credential made the call."""
        self.call_id = request.call_id or new_id()
        self.cancellation = Cancellation()
        meter = self.meter = Meter(self.cancellation)
        self.feed = EventStream(lambda: meter.text)
        self.done = threading.Event()
        self.replies: queue.SimpleQueue[FunctionDone | PutArtifact | None] = queue.SimpleQueue()
        """What the caller reports while it runs a function. None means that it is gone."""
        self.prompts: dict[str, str] = {}
        """The confirmation that each unused prompt token may answer."""
        self.suspended = False
        """The gate is closing, and a wait is to be left in the store for the next one."""

    def cancel(self, reason: str) -> None:
        if not self.cancellation.cancelled:
            self.cancellation.cancel(reason)
            self.feed.put(Cancelling())

    def abandon(self, reason: str) -> None:
        """Cancel, and stop waiting for replies from the caller."""
        self.cancel(reason)
        self.replies.put(None)


class Jobs:
    """The calls that are in progress in this gate, each on its own thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: list[Job] = []
        self._turns: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    def start(self, job: Job, work: Callable[[], None]) -> None:
        """Do `work` on a thread of its own, since a call may wait for hours."""

        def run() -> None:
            threading.current_thread().name = f"nbgate-call-{job.call_id}"
            try:
                with job.meter.active():
                    work()
            finally:
                with self._lock:
                    self._jobs.remove(job)
                if job.turn is not None:
                    job.turn.done = True
                job.feed.close()
                job.done.set()

        with self._lock:
            threading.Thread(target=run, daemon=True).start()
            self._jobs.append(job)

    def turn(self, key: Hashable) -> threading.Lock:
        """A lock that all calls which name this key share."""
        with self._lock:
            return self._turns.setdefault(key, threading.Lock())

    def where(self, condition: Callable[[Job], bool]) -> list[Job]:
        """The jobs that meet a condition, oldest first."""
        with self._lock:
            return [job for job in self._jobs if condition(job)]

    def end_runs(self, run_ids: Collection[str], reason: str) -> None:
        """Cancel the calls of these runs, and wait for them. Raises if one does not end in time."""
        deadline = time.monotonic() + _ENDING_SECONDS
        for job in self.where(lambda job: job.request.run_id in run_ids):
            job.cancel(reason)
            if not job.done.wait(max(0, deadline - time.monotonic())):
                message = f"The call {job.call_id} of this run is still running. Wait for it."
                raise GateError(ErrorCode.CONFLICT, message)

    def find(self, call_id: str, run_id: str) -> Job | None:
        found = self.where(lambda job: (job.call_id, job.request.run_id) == (call_id, run_id))
        return found[0] if found else None
