"""Carry a call's events to its readers. A slow reader loses old output and holds up nothing."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from itertools import groupby

from nbgate.core.events import Decided, Event, Finished, Output, Started

_HISTORY_BYTES = 2**20
# These wake nobody, and go with the next event or glance. So a quick call is one message, and a
# flood of output is sampled. The capture still gets all of it.
_UNHURRIED = (Decided, Started, Output)
_GLANCE_SECONDS = 0.04


class _Backlog:
    """Unread events, with no more than about `limit` bytes of output among them."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._events: deque[Event] = deque()
        self._size = 0
        self._skipped = 0

    def add(self, event: Event) -> None:
        if isinstance(event, Output):
            self._skipped += event.skipped
            if (excess := len(event.data) - self._limit) > 0:
                self._skipped += excess
                event = Output(stream=event.stream, data=event.data[excess:])
            while self._size and self._size + len(event.data) > self._limit:
                self._drop_oldest_output()
            self._size += len(event.data)
        self._events.append(event)

    def events(self) -> list[Event]:
        """The backlog, with neighbouring output of one stream joined."""
        joined: list[Event] = []
        skipped = self._skipped
        for stream, group in groupby(self._events, lambda e: getattr(e, "stream", None)):
            if stream is None:
                joined.extend(group)
                continue
            data = b"".join(event.data for event in group if isinstance(event, Output))
            joined.append(Output(stream=stream, data=data, skipped=skipped))
            skipped = 0
        return joined

    def drain(self) -> list[Event]:
        events = self.events()
        self._events.clear()
        self._size = self._skipped = 0
        return events

    def _drop_oldest_output(self) -> None:
        index, oldest = next((i, e) for i, e in enumerate(self._events) if isinstance(e, Output))
        del self._events[index]
        self._size -= len(oldest.data)
        self._skipped += len(oldest.data)


class Feed:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._history = _Backlog(_HISTORY_BYTES)
        self._readers: dict[_Backlog, Callable[[], None]] = {}
        self._closed = False
        self.finished = False

    def put(self, event: Event) -> None:
        with self._lock:
            if self.finished:
                return
            self.finished = isinstance(event, Finished)
            self._history.add(event)
            for backlog, wake in self._readers.items():
                backlog.add(event)
                if not isinstance(event, _UNHURRIED):
                    wake()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for wake in self._readers.values():
                wake()

    async def follow(self, limit: int) -> AsyncGenerator[list[Event], None]:
        """Every event from the first, in batches, falling at most `limit` bytes behind."""
        loop, ready, backlog = asyncio.get_running_loop(), asyncio.Event(), _Backlog(limit)

        def wake() -> None:
            if not ready.is_set():
                with suppress(RuntimeError):  # The reader's loop has closed.
                    loop.call_soon_threadsafe(ready.set)

        with self._lock:
            for event in self._history.events():
                backlog.add(event)
            self._readers[backlog] = wake
        try:
            while True:
                ready.clear()
                with self._lock:
                    batch, closed = backlog.drain(), self._closed
                if batch:
                    yield batch
                if closed:
                    return
                timer = loop.call_later(_GLANCE_SECONDS, ready.set)
                await ready.wait()
                timer.cancel()
        finally:
            with self._lock:
                del self._readers[backlog]
