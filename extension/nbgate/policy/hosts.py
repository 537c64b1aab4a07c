"""Normalise host names, and classify addresses as public or private. No network access."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_MAX_NAME = 253
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ENDS_IN_NUMBER = re.compile(r"(^|\.)(\d+|0x[0-9a-f]*)\Z")
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `ipaddress` calls these global: IETF protocol assignments, and Azure's platform address.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def canonical_host(text: str) -> str:
    """Normalise a name (lower case, IDNA, no final dot) or an IP address. Raises `ValueError`."""
    problem = ValueError(f"{text[:_MAX_NAME]!r} is not a host's name or address")
    try:
        if ":" in text and "%" not in text:
            address = IPv6Address(text.removeprefix("[").removesuffix("]"))
            return str(address.ipv4_mapped or address)
        name = (text.lower() if text.isascii() else to_ascii(text)).removesuffix(".")
        if len(name) > _MAX_NAME or not _NAME.fullmatch(name):
            raise problem
        # The resolver reads 0x7f.1 and 2130706433 as addresses, so rules must too.
        return socket.inet_ntoa(socket.inet_aton(name)) if _ENDS_IN_NUMBER.search(name) else name
    except (ValueError, OSError):
        raise problem from None


def address_of(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else f".{host}".endswith(".localhost")


def is_private(host: str) -> bool:
    """Whether a canonical host is known to be off the public internet, without a DNS lookup."""
    address = address_of(host)
    return not _is_public(address) if address else is_loopback(host)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
        return address.is_global and not special
    inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
    return _is_public(inner) if inner else address in _UNICAST and address.is_global


def to_ascii(name: str) -> str:
    import idna

    return idna.encode(name, uts46=True).decode()
