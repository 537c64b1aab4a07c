"""Relay bytes between two sockets on one thread, since TLS sockets are not thread-safe."""

import selectors
import socket
import ssl
from collections import defaultdict

_CHUNK = 2**18


class _Flow:
    def __init__(self, source: socket.socket, sink: socket.socket, held: bytes) -> None:
        self._source, self._sink = source, sink
        self._held = memoryview(held)
        self.ended = False

    def step(self) -> tuple[socket.socket, int] | None:
        """Move some bytes, or say what to wait for."""
        if self._held:
            side, event = self._sink, selectors.EVENT_WRITE
        else:
            side, event = self._source, selectors.EVENT_READ
        try:
            if self._held:
                self._held = self._held[side.send(self._held) :]
            elif data := side.recv(_CHUNK):
                self._held = memoryview(data)
            else:
                self.ended = True
                socket.socket.shutdown(self._sink, socket.SHUT_WR)
        except ssl.SSLWantReadError:
            return side, selectors.EVENT_READ
        except ssl.SSLWantWriteError:
            return side, selectors.EVENT_WRITE
        except BlockingIOError:
            return side, event
        except OSError:
            # A server may close its reading end while its response is still being relayed.
            self.ended = True
        return None


def tunnel(near: socket.socket, far: socket.socket, to_far: bytes, to_near: bytes) -> None:
    """Relay until the far side closes. `to_far` and `to_near`, already read, are sent first."""
    near.setblocking(False)
    far.setblocking(False)
    out, back = _Flow(near, far, to_far), _Flow(far, near, to_near)
    while not back.ended:
        waits = [flow.step() for flow in (out, back) if not flow.ended]
        if None in waits:
            continue
        events: dict[socket.socket, int] = defaultdict(int)
        for side, event in filter(None, waits):
            events[side] |= event
        with selectors.PollSelector() as selector:
            for side, event in events.items():
                selector.register(side, event)
            selector.select()
