"""Pass a call's events on to its caller's socket.

The event loop streams them. If a call ends quickly, its own thread sends them all at once instead,
which saves a tenth of such a call's time.
"""

import asyncio
import logging
import socket
import threading
from contextlib import aclosing, suppress

from nbgate.core import protocol
from nbgate.core.events import Finished, Started
from nbgate.gate.call.event_stream import QUICK_CALL_SECONDS, EventStream

_LIVE_BYTES = 256 * 2**10


class FrameWriter:
    """A connection's sending side, for threads other than its loop's."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        # A descriptor of its own, since the loop may close the writer's at any moment.
        self._socket: socket.socket = writer.get_extra_info("socket").dup()
        self._lock = threading.Lock()

    def send_some(self, data: bytes) -> bytes:
        """Send without blocking, and return the bytes that did not fit."""
        with self._lock, suppress(OSError):
            return data[self._socket.send(data, socket.MSG_DONTWAIT) :]
        return data

    def close(self) -> None:
        with self._lock:
            self._socket.close()


class EventRelay:
    """Forwards one call's events to one connection."""

    def __init__(self, feed: EventStream, outlet: FrameWriter, log: logging.Logger) -> None:
        self._feed, self._outlet, self._log = feed, outlet, log
        self._loop = asyncio.get_running_loop()
        self._claim = threading.Lock()
        """Acquired once, by the call's thread or the event loop. The winner sends the events."""
        self._task: asyncio.Task[None] | None = None
        self._timer = self._loop.call_later(QUICK_CALL_SECONDS, self._follow)
        feed.at_first_news(self._on_event)

    def cancel(self) -> None:
        self._claim.acquire(blocking=False)
        self._timer.cancel()
        if self._task is not None:
            self._task.cancel()

    def _on_event(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            if (data := self._whole_call()) is None:
                self._loop.call_soon_threadsafe(self._follow)
            elif self._claim.acquire(blocking=False) and (rest := self._outlet.send_some(data)):
                self._loop.call_soon_threadsafe(self._outlet.writer.write, rest)

    def _whole_call(self) -> bytes | None:
        if self._claim.locked() or not self._feed.finished:
            return None
        events = (e for e in self._feed.so_far(_LIVE_BYTES) if not isinstance(e, Started))
        with suppress(ValueError):  # The loop meets it too, and reports it.
            return b"".join(map(protocol.frame, events))
        return None

    def _follow(self) -> None:
        if self._claim.acquire(blocking=False):
            self._task = asyncio.create_task(self._stream())

    async def _stream(self) -> None:
        writer = self._outlet.writer
        try:
            async with aclosing(self._feed.follow(_LIVE_BYTES)) as batches:
                async for batch in batches:
                    writer.write(b"".join(map(protocol.frame, batch)))
                    await writer.drain()
                    if isinstance(batch[-1], Finished):
                        return
        except ConnectionError:
            pass
        except Exception:
            self._log.exception("Internal error on a client connection")
        # No result will come, and the caller must not wait for one.
        self._outlet.close()
        writer.close()
