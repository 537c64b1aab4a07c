"""Relay bytes between two sockets on one thread, since TLS sockets are not thread-safe."""

import selectors
import socket
import ssl
from collections import defaultdict

_CHUNK = 2**18


class _Direction:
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


def tunnel(
    client: socket.socket, server: socket.socket, to_server: bytes, to_client: bytes
) -> None:
    """Relay until the server closes. `to_server` and `to_client`, already read, are sent first."""
    client.setblocking(False)
    server.setblocking(False)
    out, back = _Direction(client, server, to_server), _Direction(server, client, to_client)
    while not back.ended:
        waits = [direction.step() for direction in (out, back) if not direction.ended]
        if None in waits:
            continue
        events: dict[socket.socket, int] = defaultdict(int)
        for side, event in filter(None, waits):
            events[side] |= event
        with selectors.PollSelector() as selector:
            for side, event in events.items():
                selector.register(side, event)
            selector.select()
