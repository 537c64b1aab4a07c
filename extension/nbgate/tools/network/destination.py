"""Where a request is going, and why it may not get there."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from nbgate.policy.hosts import canonical_host

PORTS = {"http": 80, "https": 443}


class Refused(Exception):
    """The connection was not made. The message is whole sentences for a model."""

    status = 403


class Unreachable(Refused):
    """Policy allowed the connection, but it could not be made."""

    status = 502


@dataclass(frozen=True)
class Destination:
    """The host and port of a request."""

    host: str
    port: int

    @classmethod
    def parse(cls, authority: str, default_port: int | None = None) -> "Destination":
        """Read `host:port`, or raise `ValueError`."""
        parts = urlsplit(f"//{authority}")
        if parts.netloc != authority or "@" in authority:
            raise ValueError("only a host and a port can stand before the path, and no login")
        port = default_port if parts.port is None else parts.port
        if not port:
            raise ValueError("the port must be from 1 to 65535")
        # Not `hostname`, which changes the case of letters that IDNA treats in its own way.
        host = authority if authority.endswith("]") else authority.rpartition(":")[0] or authority
        return cls(canonical_host(host), port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
