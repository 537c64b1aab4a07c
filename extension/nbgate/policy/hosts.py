"""One spelling for each host, and which addresses lie on the public internet. Nothing connects."""

import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from nbgate.policy.language.variables import VARIABLE, expand
from nbgate.policy.rules.patterns import NamePatterns

_MAX_NAME = 253
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ENDS_IN_NUMBER = re.compile(r"(^|\.)(\d+|0x[0-9a-f]*)\Z")
_WILDCARD = re.compile(r"[*?]|\[[^\]]*\]")
_ADDRESS_GLOB = re.compile(r"\d[\d.*?\[\]-]*")
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Python takes these for public: protocol assignments, and Azure's channel to its own machines.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def canonical_host(text: str) -> str:
    """Lower case, IDNA and no final dot, or an address as it is usually written."""
    problem = ValueError(f"{text[:_MAX_NAME]!r} is not a host's name or address")
    try:
        if ":" in text and "%" not in text:
            address = IPv6Address(text.removeprefix("[").removesuffix("]"))
            return str(address.ipv4_mapped or address)
        name = (text.lower() if text.isascii() else _to_ascii(text)).removesuffix(".")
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
    """Whether a canonical host is known, with no look-up, not to be on the public internet."""
    address = address_of(host)
    return not _is_public(address) if address else is_loopback(host)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        special = address.is_multicast or any(address in network for network in _NOT_PUBLIC)
        return address.is_global and not special
    inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
    return _is_public(inner) if inner else address in _UNICAST and address.is_global


def _to_ascii(name: str) -> str:
    import idna

    return idna.encode(name, uts46=True).decode()


class Hosts(NamePatterns):
    """The hosts of a rule or a profile, as names, addresses and globs."""

    def __init__(self, globs: Iterable[str]) -> None:
        globs = list(map(_canonical_glob, globs))
        super().__init__(globs, any_case=True)
        self._specific = NamePatterns([glob for glob in globs if _is_specific(glob)], any_case=True)
        self._for_names = NamePatterns(
            [g for g in globs if not _ADDRESS_GLOB.fullmatch(g)], any_case=True
        )

    def __contains__(self, name: str | None) -> bool:
        # Anyone can register 10.example.org, which `10.*` does not mean.
        return super().__contains__(name) and (
            name in self._for_names or bool(address_of(name or ""))
        )

    def names(self, host: str) -> bool:
        """Whether `host` is covered by more than a glob such as `*`, which names nothing."""
        return host in self and host in self._specific


def _is_specific(glob: str) -> bool:
    return any(map(str.isalnum, _WILDCARD.sub("", glob)))


def _canonical_glob(text: str) -> str:
    if "/" in text or text.count(":") == 1 or text.endswith("."):
        raise ValueError("give a bare name such as example.org, with no scheme, port or path")
    if VARIABLE.fullmatch(text) or not (_WILDCARD.search(text) or VARIABLE.search(text)):
        return canonical_host(expand(text))
    if text.startswith("[") and ":" in text:
        return canonical_host(text)
    return ".".join(label if label.isascii() else _to_ascii(label) for label in text.split("."))
