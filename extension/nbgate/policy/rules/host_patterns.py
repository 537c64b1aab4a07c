"""Match a host against the names, addresses and globs of a rule or a credentials profile."""

import re
from collections.abc import Iterable

from nbgate.policy.hosts import address_of, canonical_host, to_ascii
from nbgate.policy.language.variables import VARIABLE, expand
from nbgate.policy.rules.patterns import NamePatterns

_WILDCARD = re.compile(r"[*?]|\[[^\]]*\]")
_ADDRESS_GLOB = re.compile(r"\d[\d.*?\[\]-]*")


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
        """Whether a specific pattern matches `host`. A catch-all such as `*` does not count."""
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
    return ".".join(label if label.isascii() else to_ascii(label) for label in text.split("."))
