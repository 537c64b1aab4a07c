"""Carry a call's events to its readers. A slow reader loses old output and holds up nothing."""

import asyncio
import mmap
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass

from nbgate.core.enums import Stream
from nbgate.core.events import Decided, Event, Finished, Output, Progress, Started

_HISTORY_BYTES = 2**20
_BATCH_BYTES = 2**20
_BATCH_EVENTS = 1_000
_MAX_SPANS = 20_000
# These events, and output, wake no reader: they go out with the next event or poll. So a quick
# call is one message, and a flood of output is sampled. `OutputCapture` still gets all of it.
_NOT_URGENT = (Decided, Started)
QUICK_CALL_SECONDS = 0.04
_PROGRESS_SECONDS = 0.25


class _Ring:
    """The last `limit` bytes of all that was added.

    It uses mmap, since malloc would keep the freed memory in each thread's arena.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._memory: mmap.mmap | None = None
        self.end = 0

    def add(self, data: bytes) -> None:
        self.end += len(data)
        if not (self._limit and data):
            return
        self._memory = self._memory or mmap.mmap(-1, self._limit, mmap.MAP_PRIVATE)
        kept = memoryview(data)[-self._limit :]
        start = (self.end - len(kept)) % self._limit
        first = min(len(kept), self._limit - start)
        self._memory[start : start + first] = kept[:first]
        self._memory[: len(kept) - first] = kept[first:]

    def read(self, place: int, size: int) -> bytes:
        assert self._memory is not None
        start = place % self._limit
        data = self._memory[start : start + size]
        return data + self._memory[: size - len(data)]


@dataclass(slots=True)
class _Span:
    """A stretch of the ring's bytes that all come from one stream."""

    stream: Stream
    size: int


class _Backlog:
    """Unread events, with no more than `limit` bytes of output among them."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._ring = _Ring(limit)
        self.items: deque[Event | _Span] = deque()
        self._size = self._skipped = 0

    def copy(self, limit: int) -> "_Backlog":
        other, place = _Backlog(limit), self._ring.end - self._size
        other._skipped = self._skipped
        for item in self.items:
            if isinstance(item, _Span):
                other.write(item.stream, self._ring.read(place, item.size))
                place += item.size
            else:
                other.items.append(item)
        return other

    def write(self, stream: Stream, data: bytes) -> None:
        last = self.items[-1] if self.items else None
        if isinstance(last, _Span) and last.stream is stream:
            last.size += len(data)
        elif data:
            self.items.append(_Span(stream, len(data)))
            if len(self.items) > _MAX_SPANS:
                self._drop(self._size)
        self._ring.add(data)
        self._size += len(data)
        while self._size > self._limit:
            self._drop(self._size - self._limit)

    def take(self) -> list[Event]:
        """A batch of the oldest events."""
        events: list[Event] = []
        room = _BATCH_BYTES
        while self.items and room and len(events) < _BATCH_EVENTS:
            item = self.items.popleft()
            if not isinstance(item, _Span):
                events.append(item)
                continue
            data = self._ring.read(self._ring.end - self._size, min(item.size, room))
            events.append(Output(stream=item.stream, data=data, skipped=self._skipped))
            if len(data) < item.size:
                self.items.appendleft(_Span(item.stream, item.size - len(data)))
            room, self._size, self._skipped = room - len(data), self._size - len(data), 0
        return events

    def _drop(self, most: int) -> None:
        """Drop at most `most` bytes, from the oldest stretch of output only."""
        index, oldest = next((i, r) for i, r in enumerate(self.items) if isinstance(r, _Span))
        dropped = min(most, oldest.size)
        oldest.size -= dropped
        if not oldest.size:
            del self.items[index]
        self._size -= dropped
        self._skipped += dropped


class EventStream:
    """One call's events, with a history for late readers and a bounded backlog for each."""

    def __init__(self, progress: Callable[[], str] = str) -> None:
        """`progress` is polled for the text of `Progress` events."""
        self._progress = progress
        self._lock = threading.Lock()
        self._history = _Backlog(_HISTORY_BYTES)
        self._readers: dict[_Backlog, Callable[[], None]] = {}
        self._closed = self._had_urgent = False
        self._on_urgent: Callable[[], None] | None = None
        self.finished = False

    def put(self, event: Event) -> None:
        with self._lock:
            if self.finished:
                return
            self.finished = isinstance(event, Finished)
            self._history.items.append(event)
            for backlog, wake in self._readers.items():
                backlog.items.append(event)
                if not isinstance(event, _NOT_URGENT):
                    wake()
        if not isinstance(event, _NOT_URGENT):
            self._notify_first()

    def write(self, stream: Stream, data: bytes) -> None:
        """Add output, which readers get as `Output` events."""
        with self._lock:
            for backlog in () if self.finished else (self._history, *self._readers):
                backlog.write(stream, data)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for wake in self._readers.values():
                wake()
        self._notify_first()

    def at_first_news(self, callback: Callable[[], None]) -> None:
        """Call `callback` once, on the thread that puts the first event that wakes readers."""
        with self._lock:
            self._on_urgent, had_urgent = callback, self._had_urgent
        if had_urgent:
            self._notify_first()

    def so_far(self, limit: int) -> list[Event]:
        """Every event from the first, with the last `limit` bytes of output."""
        with self._lock:
            backlog = self._history.copy(limit)
        return [event for batch in iter(backlog.take, []) for event in batch]

    def _notify_first(self) -> None:
        with self._lock:
            callback, self._on_urgent, self._had_urgent = self._on_urgent, None, True
        if callback is not None:
            callback()

    async def follow(self, limit: int) -> AsyncGenerator[list[Event], None]:
        """Every event from the first, in batches, falling at most `limit` bytes behind."""
        loop, ready = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not ready.is_set():
                with suppress(RuntimeError):  # The reader's loop has closed.
                    loop.call_soon_threadsafe(ready.set)

        with self._lock:
            backlog = self._history.copy(limit)
            self._readers[backlog] = wake
        shown, due = "", 0.0
        try:
            while True:
                ready.clear()
                with self._lock:
                    batch, has_more, closed = backlog.take(), bool(backlog.items), self._closed
                if not self.finished and time.monotonic() >= due:
                    if (text := self._progress()) or shown:
                        batch.append(Progress(text=text))
                    shown, due = text, time.monotonic() + _PROGRESS_SECONDS
                if batch:
                    yield batch
                if has_more:
                    continue
                if closed:
                    return
                timer = loop.call_later(QUICK_CALL_SECONDS, ready.set)
                await ready.wait()
                timer.cancel()
        finally:
            with self._lock:
                del self._readers[backlog]
