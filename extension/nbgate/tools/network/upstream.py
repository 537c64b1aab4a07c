"""The user's own proxy and certificate authorities, as the gate's environment gives them."""

import base64
import os
import ssl
from dataclasses import dataclass, field
from ipaddress import ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment

from nbgate.policy.hosts import address_of, is_loopback
from nbgate.tools.network.destination import PORTS, Destination, Unreachable

CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@dataclass(frozen=True)
class UpstreamProxy:
    """The proxy that the user's environment names, through which nbgate's own must connect."""

    address: Destination
    tls: bool
    token: str = field(repr=False)
    """The user and password in Base64, or empty."""

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        return [(b"Proxy-Authorization", f"Basic {self.token}".encode())] if self.token else []


def upstream_for(destination: Destination, scheme: str) -> UpstreamProxy | None:
    proxies = getproxies_environment()
    name = scheme if scheme in proxies else "all"
    if name not in proxies or is_loopback(destination.host):
        return None
    if any(
        _exempts(entry, destination) for entry in proxies.get("no", "").replace(",", " ").split()
    ):
        return None
    url = proxies[name]
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        user, _, authority = parts.netloc.rpartition("@")
        address = Destination.parse(authority, PORTS[parts.scheme])
    except (KeyError, ValueError):
        # The value may hold a password, so it is not quoted.
        raise Unreachable(
            f"{name.upper()}_PROXY is not an http:// or https:// address, so nothing was sent. "
            "The user can mend it in the environment that Jupyter starts in."
        ) from None
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    token = base64.b64encode(login.encode()).decode() if user else ""
    return UpstreamProxy(address, parts.scheme == "https", token)


def _exempts(entry: str, destination: Destination) -> bool:
    host, entry = destination.host, entry.lower()
    try:
        network = ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        name = entry.removesuffix(f":{destination.port}").strip("*.[]")
        return entry == "*" or f".{host}".endswith(f".{name}")
    address = address_of(host)
    return address is not None and address in network


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those that the user has set for other programs."""
    context = ssl.create_default_context()
    paths = {os.environ[name] for name in CA_VARIABLES if os.environ.get(name)}
    if not paths:
        import certifi

        # Some builds of Python come with no authorities at all.
        paths.add(certifi.where())
    for path in filter(os.path.exists, paths):
        context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    return context
