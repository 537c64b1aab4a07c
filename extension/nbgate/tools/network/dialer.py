"""Judge a host, then resolve it once, and connect to the very address that was checked."""

import socket
import threading
from contextlib import ExitStack
from dataclasses import dataclass

from nbgate.core.enums import Decision, Mode
from nbgate.policy.hosts import canonical_host, is_private
from nbgate.tools.base import Context
from nbgate.tools.network.destination import Destination, Refused, Unreachable
from nbgate.tools.network.permissions import NetworkPermissions
from nbgate.tools.network.upstream import UpstreamProxy, tls_context, upstream_for

CONNECT_SECONDS = 30
_SECONDS_BEFORE_NEXT_ADDRESS = 5


@dataclass(frozen=True)
class HostConnection:
    """An open socket to a host that policy has allowed."""

    socket: socket.socket
    upstream: UpstreamProxy | None
    """Set if the socket leads to the user's proxy, and not to the host itself."""


class Dialer:
    """Open the outgoing connections of one call, after checking policy. Thread-safe."""

    def __init__(self, context: Context, permissions: NetworkPermissions) -> None:
        self._context, self._permissions = context, permissions
        self._lock = threading.Lock()
        self._resolving: dict[str, threading.Lock] = {}
        self._resolved: dict[str, list[str]] = {}
        self._concealed: set[str] = set()
        self.waiting: list[str] = []
        """The hosts that are being judged, which may take as long as a person does."""

    def dial(self, destination: Destination, scheme: str) -> HostConnection:
        host = destination.host
        # Check policy first, since a DNS lookup leaks the name to whoever owns the domain.
        self._permit(host, host)
        upstream = upstream_for(destination, scheme)
        try:
            if upstream is not None:
                return HostConnection(self._to_upstream(upstream), upstream)
            return HostConnection(_connect(self._permitted_addresses(host), destination.port), None)
        except OSError as error:
            way = f" through the user's proxy, {upstream.address}" if upstream else ""
            cause = error.strerror or error
            raise Unreachable(f"{destination} could not be reached{way}: {cause}.") from None

    def _permit(self, host: str, name: str) -> None:
        """`host` is `name` itself, or one of its addresses."""
        self.waiting.append(name)
        try:
            permission = self._context.permit(self._permissions.action(host))
        finally:
            self.waiting.remove(name)
        if permission.granted:
            return
        where = name if host == name else f"{name}, whose address is {host},"
        sentences = [f"The connection to {where} was blocked.", permission.reason.strip()]
        if self._permissions.plan_context.policy.mode is Mode.READONLY:
            sentences.append("The user can allow the network with `%tool mode ask`.")
        elif all(rule.decision is Decision.ALLOW for rule in permission.rules):
            rule = f'`decision = "allow"` and `host = "{name}"`'
            sentences.append(
                f"The user can allow it with a [[rule]] in nbgate.toml that has {rule}."
            )
        raise Refused(" ".join(sentences))

    def _permitted_addresses(self, host: str) -> list[str]:
        is_named = self._permissions.naming(host) is not None
        permitted, refusals = [], []
        for address in self._resolve(host):
            is_guarded = self._permissions.naming(address) in (Decision.ASK, Decision.DENY)
            try:
                if is_guarded or (is_private(address) and not is_named):
                    self._permit(address, host)
                permitted.append(address)
            except Refused as refusal:
                refusals.append(refusal)
        if not permitted:
            raise refusals[0]
        return permitted

    def _resolve(self, host: str) -> list[str]:
        with self._lock:
            turn = self._resolving.setdefault(host, threading.Lock())
        with turn:
            if host not in self._resolved:
                found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
                addresses = (canonical_host(str(each[4][0]).partition("%")[0]) for each in found)
                self._resolved[host] = list(dict.fromkeys(addresses))
            return self._resolved[host]

    def _to_upstream(self, upstream: UpstreamProxy) -> socket.socket:
        with self._lock:
            if upstream.token not in self._concealed:
                # Some proxies quote the whole request on their error pages.
                self._context.conceal({"PROXY_AUTHORIZATION": upstream.token})
                self._concealed.add(upstream.token)
        host, port = upstream.address.host, upstream.address.port
        with ExitStack() as undo:
            connection = undo.enter_context(_connect(self._resolve(host), port))
            if upstream.tls:
                connection = tls_context().wrap_socket(connection, server_hostname=host)
            undo.pop_all()
        return connection


def _connect(addresses: list[str], port: int) -> socket.socket:
    first, *others = addresses
    try:
        seconds = _SECONDS_BEFORE_NEXT_ADDRESS if others else CONNECT_SECONDS
        connection = socket.create_connection((first, port), seconds)
    except OSError:
        if others:
            return _connect(others, port)
        raise
    connection.settimeout(CONNECT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
