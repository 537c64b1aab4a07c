"""Length-prefixed messages on a socket, for blocking and for async callers."""

import asyncio
import select
import socket
import threading
import weakref
from collections.abc import Callable

from nbgate.core import protocol
from nbgate.core.errors import ErrorCode, GateError, GateUnreachable
from nbgate.core.model import Frozen

NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)
_CHUNK = 256 * 2**10
_LOST = (
    "The gate has gone away. If the Jupyter server was restarted, restart the kernel. "
    "`%tool log` then shows what became of any call that was under way."
)

open_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
"""A forked child closes these, or the gate would not notice its parent's death."""


class Connection:
    """One socket to the gate. Sending and receiving each have a lock."""

    def __init__(self, sock: socket.socket, why_lost: Callable[[], str] = lambda: _LOST) -> None:
        self._socket = sock
        self._why_lost = why_lost
        self._buffer = bytearray()
        self._sending = threading.Lock()
        self._receiving = threading.Lock()
        open_sockets.add(sock)

    def send(self, *messages: Frozen) -> None:
        data = b"".join(map(protocol.frame, messages))
        try:
            with self._sending:
                self._socket.sendall(data, NO_SIGPIPE)
        except OSError:
            pass  # The gate's last message is still there to be read, and explains the hang-up.

    def receive(self, timeout: float | None) -> protocol.FromGate | None:
        """The next message, or None if no complete one arrives in time."""
        with self._receiving:
            while (body := self._take_frame()) is None:
                poll = select.poll()
                poll.register(self._socket, select.POLLIN)
                if not poll.poll(None if timeout is None else timeout * 1000):
                    return None
                self._fill()
        message = protocol.read_from_gate(body)
        if isinstance(message, protocol.Refusal):
            raise GateError(message.code, message.message)
        return message

    async def areceive(self, timeout: float) -> protocol.FromGate | None:
        if (message := self.receive(0)) is not None:
            return message
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket, ready.set)
        timer = loop.call_later(timeout, ready.set)
        try:
            await ready.wait()
        finally:
            timer.cancel()
            loop.remove_reader(self._socket)
        return self.receive(0)

    def reply(self, timeout: float | None) -> object:
        message = self.receive(timeout)
        if message is None:
            raise GateUnreachable(f"The gate did not answer within {timeout:g} seconds.")
        if not isinstance(message, protocol.Reply):
            raise GateError(ErrorCode.INTERNAL, f"The gate sent {message.type} out of turn.")
        return message.value

    def close(self) -> None:
        self._socket.close()

    def _fill(self) -> None:
        try:
            data = self._socket.recv(_CHUNK)
        except OSError as error:
            raise GateUnreachable(self._why_lost()) from error
        if not data:
            raise GateUnreachable(self._why_lost())
        self._buffer += data

    def _take_frame(self) -> bytes | None:
        start = protocol.HEADER.size
        if len(self._buffer) < start:
            return None
        end = start + protocol.HEADER.unpack_from(self._buffer)[0]
        if len(self._buffer) < end:
            return None
        body = bytes(self._buffer[start:end])
        del self._buffer[:end]
        return body
