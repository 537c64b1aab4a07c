"""Speak HTTP on one connection from a program. Each request is judged by its own target."""

import socket
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from http import HTTPStatus

import h11

from nbgate.tools.network.destination import PORTS, Destination, Refused, Unreachable
from nbgate.tools.network.dialer import HostConnection
from nbgate.tools.network.tunnel import tunnel
from nbgate.tools.network.upstream import UpstreamProxy

MAX_HEADER_BYTES = 2**17

_CHUNK = 2**16
_MAX_DISCARDED = 2**26
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"upgrade", b"expect", b"host"}

Headers = list[tuple[bytes, bytes]]
Dial = Callable[[Destination, str], AbstractContextManager[HostConnection]]


class _Peer:
    def __init__(self, connection: socket.socket, role: type[h11.CLIENT | h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEADER_BYTES)

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(_CHUNK))
        return event

    def send(self, event: h11.Event) -> None:
        self.socket.sendall(self.http.send(event) or b"")

    def pass_body_to(self, other: "_Peer") -> None:
        while isinstance(event := self.receive(), h11.Data):
            other.send(event)
        other.send(h11.EndOfMessage())

    def response(self, destination: Destination) -> h11.Response:
        try:
            while isinstance(event := self.receive(), h11.InformationalResponse):
                continue
        except (OSError, h11.ProtocolError):
            event = None
        if not isinstance(event, h11.Response):
            raise Unreachable(f"The connection to {destination} gave no answer in HTTP.")
        return event


class HttpExchange:
    """The proxy's side of one client connection: it forwards requests and opens tunnels."""

    def __init__(self, connection: socket.socket, dial: Dial, note: Callable[[str], None]) -> None:
        self._client = _Peer(connection, h11.SERVER)
        self._dial, self._note = dial, note

    def serve(self) -> None:
        http = self._client.http
        try:
            while isinstance(request := self._client.receive(), h11.Request):
                if request.method == b"CONNECT":
                    self._connect(request)
                else:
                    self._forward(request)
                if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
                    return
                http.start_next_cycle()
        except Refused as refusal:
            self._note(str(refusal))
            self._fail(refusal.status, str(refusal))
        except h11.ProtocolError as error:
            self._fail(error.error_status_hint, f"The proxy cannot read this request: {error}.")
        except ValueError as error:
            self._fail(400, f"The proxy cannot read this request's target: {error}.")

    def _connect(self, request: h11.Request) -> None:
        destination, client = Destination.parse(request.target.decode()), self._client
        client.receive()
        with self._dial(destination, "https") as outgoing:
            early = (
                _open_tunnel(outgoing.socket, outgoing.upstream, destination)
                if outgoing.upstream
                else b""
            )
            client.send(h11.Response(status_code=200, headers=[], reason=b"Connected"))
            tunnel(client.socket, outgoing.socket, client.http.trailing_data[0], early)

    def _forward(self, request: h11.Request) -> None:
        authority, path = _split(request.target.decode())
        destination, client = Destination.parse(authority, PORTS["http"]), self._client
        # A Host header of the program's own could lead to another site on the same server.
        headers = [(b"Host", authority.encode()), *_end_to_end(request), (b"Connection", b"close")]
        with self._dial(destination, "http") as outgoing:
            outgoing.socket.settimeout(None)
            server = _Peer(outgoing.socket, h11.CLIENT)
            if outgoing.upstream:
                host = str(destination).removesuffix(f":{PORTS['http']}")
                path, headers = f"http://{host}{path}", headers + outgoing.upstream.headers
            if client.http.they_are_waiting_for_100_continue:
                client.send(h11.InformationalResponse(status_code=100, headers=[]))
            # A server may answer and hang up before it has read the whole body.
            with suppress(ConnectionError):
                server.send(h11.Request(method=request.method, target=path, headers=headers))
                client.pass_body_to(server)
            response = server.response(destination)
            status = response.status_code
            if outgoing.upstream and status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                raise _upstream_refusal(destination, status)
            self._discard_body()
            headers = _end_to_end(response)
            client.send(h11.Response(status_code=status, headers=headers, reason=response.reason))
            server.pass_body_to(client)

    def _discard_body(self) -> None:
        """Drain the request, or the client would see a broken pipe and not the response."""
        http, left = self._client.http, _MAX_DISCARDED
        while http.their_state is h11.SEND_BODY and not http.they_are_waiting_for_100_continue:
            event = self._client.receive()
            left -= len(event.data) if isinstance(event, h11.Data) else 0
            if left < 0:
                return

    def _fail(self, status: int, text: str) -> None:
        body = f"{text}\n".encode()
        headers = [("Content-Type", "text/plain; charset=utf-8"), ("Connection", "close")]
        headers.append(("Content-Length", str(len(body))))
        reason = HTTPStatus(status).phrase
        # Once an answer has begun, hanging up is the only way left to say that it failed.
        with suppress(h11.ProtocolError):
            self._discard_body()
            self._client.send(h11.Response(status_code=status, headers=headers, reason=reason))
            self._client.send(h11.Data(data=body))


def _split(target: str) -> tuple[str, str]:
    """The authority and the path of an absolute URL, with the path left as it was sent."""
    if not target.lower().startswith("http://"):
        raise ValueError("it must be a whole http:// URL, or else the method must be CONNECT")
    rest = target[len("http://") :]
    cut = min(rest.find(mark) if mark in rest else len(rest) for mark in "/?#")
    return rest[:cut].rpartition("@")[2], "/" + rest[cut:].removeprefix("/")


def _end_to_end(message: h11.Request | h11.Response) -> Headers:
    given = dict(message.headers)
    dropped = _HOP_BY_HOP | set(_tokens(given.get(b"connection", b"")))
    dropped -= {b"content-length", b"transfer-encoding"}
    if b"transfer-encoding" in given:
        # With both, the next reader might take part of the body for another request.
        dropped.add(b"content-length")
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


def _tokens(value: bytes) -> Iterable[bytes]:
    return map(bytes.strip, value.lower().split(b","))


def _open_tunnel(
    connection: socket.socket, upstream: UpstreamProxy, destination: Destination
) -> bytes:
    """Returns the bytes already received from the host."""
    proxy, target = _Peer(connection, h11.CLIENT), str(destination).encode()
    headers = [(b"Host", target), *upstream.headers]
    with suppress(ConnectionError):
        proxy.send(h11.Request(method="CONNECT", target=target, headers=headers))
        proxy.send(h11.EndOfMessage())
    if (status := proxy.response(destination).status_code) >= HTTPStatus.MULTIPLE_CHOICES:
        raise _upstream_refusal(destination, status)
    return proxy.http.trailing_data[0]


def _upstream_refusal(destination: Destination, status: int) -> Unreachable:
    return Unreachable(
        f"The user's own proxy answered {status} to the request for {destination}. It is set by "
        "HTTPS_PROXY and HTTP_PROXY, with its login, in the environment that Jupyter starts in."
    )
