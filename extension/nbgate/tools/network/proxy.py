"""The HTTP proxy that is a sandbox's only way out. It listens nowhere: it is handed connections."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nbgate.tools.base import Context
from nbgate.tools.network.destination import Destination
from nbgate.tools.network.dialer import Dialer, HostConnection
from nbgate.tools.network.exchange import HttpExchange
from nbgate.tools.network.permissions import NetworkPermissions

MAX_CONNECTIONS = 256
MAX_REFUSALS = 8

_TOO_MANY = f"The sandbox allows {MAX_CONNECTIONS} connections at once, and refused some more."


class Proxy:
    """Serves connections only during a call. It can be reused, even by a call of another run."""

    def __init__(self) -> None:
        self._service: Service | None = None

    def on_connection(self, connection: socket.socket) -> None:
        if (service := self._service) is None:
            _turn_away(connection, "There is no network between calls.")
        else:
            service.take(connection)

    @contextmanager
    def serving(self, context: Context, permissions: NetworkPermissions) -> Iterator["Service"]:
        """Judge connections as actions of this call. Those still open at the end are cut."""
        service = self._service = Service(Dialer(context, permissions))
        try:
            yield service
        finally:
            self.close()

    def close(self) -> None:
        service, self._service = self._service, None
        if service is not None:
            service.end()


class Service:
    """The connections of one call, each on a thread of its own."""

    def __init__(self, dialer: Dialer) -> None:
        self.refusals: list[str] = []
        """Sentences for the model on each host that was not reached, and what would allow it."""
        self._dialer = dialer
        self._lock = threading.RLock()
        self._clients: set[socket.socket] = set()
        self._servers: set[socket.socket] = set()
        self._ended = False

    def take(self, connection: socket.socket) -> None:
        with self._lock:
            if self._ended or len(self._clients) >= MAX_CONNECTIONS:
                self._note(_TOO_MANY)
                _turn_away(connection, "The call is over." if self._ended else _TOO_MANY)
                return
            self._clients.add(connection)
        threading.Thread(
            target=self._serve, args=[connection], name="nbgate-proxy", daemon=True
        ).start()

    def end(self) -> None:
        with self._lock:
            for host in self._dialer.waiting.copy():
                self._note(f"The connection to {host} was still waiting for the user's approval.")
            self._ended = True
            for connection in self._clients | self._servers:
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, suppress(OSError):
            try:
                HttpExchange(connection, self._dial, self._note).serve()
            finally:
                with self._lock:
                    self._clients.discard(connection)

    @contextmanager
    def _dial(self, destination: Destination, scheme: str) -> Iterator[HostConnection]:
        self._check_open()
        outgoing = self._dialer.dial(destination, scheme)
        with outgoing.socket:
            with self._lock:
                self._check_open()
                self._servers.add(outgoing.socket)
            try:
                yield outgoing
            finally:
                with self._lock:
                    self._servers.discard(outgoing.socket)

    def _check_open(self) -> None:
        if self._ended:
            raise ConnectionAbortedError

    def _note(self, refusal: str) -> None:
        with self._lock:
            is_new = refusal not in self.refusals
            if is_new and not self._ended and len(self.refusals) < MAX_REFUSALS:
                self.refusals.append(refusal)


def _turn_away(connection: socket.socket, text: str) -> None:
    head = f"HTTP/1.1 503 Service Unavailable\r\nContent-Length: {len(text)}\r\nConnection: close"
    with connection, suppress(OSError):
        connection.send(f"{head}\r\n\r\n{text}".encode(), socket.MSG_DONTWAIT)
