"""A URL as `fetch` sends it."""

import string
from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

from nbgate.tools.network.destination import PORTS, Destination


@dataclass(frozen=True)
class Url:
    """An http or https URL, parsed and normalised."""

    scheme: str
    destination: Destination
    path: str
    """With its query, in ASCII."""

    @classmethod
    def parse(cls, text: str) -> "Url":
        """Raises `ValueError`."""
        parts = urlsplit(text.strip())
        if parts.scheme not in PORTS:
            raise ValueError("it must start with http:// or https://")
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        destination = Destination.parse(parts.netloc, PORTS[parts.scheme])
        return cls(parts.scheme, destination, quote(path, safe=string.punctuation))

    def follow(self, location: str) -> "Url":
        """The target of a redirect. `location` is the header's bytes, decoded as Latin-1."""
        text = location.strip().encode("latin-1").decode(errors="surrogateescape")
        parts = urlsplit(urljoin(str(self), text))
        path, query = (
            quote(part, safe=string.punctuation, errors="surrogateescape")
            for part in (parts.path, parts.query)
        )
        return self.parse(parts._replace(path=path, query=query).geturl())

    @property
    def authority(self) -> str:
        return str(self.destination).removesuffix(f":{PORTS[self.scheme]}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"
