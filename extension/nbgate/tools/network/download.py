"""Get one URL through the proxy, so that `fetch` meets the same checks as a program."""

import gzip
import io
import socket
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection, IncompleteRead

from nbgate.core.errors import ToolError
from nbgate.tools.formatting import short
from nbgate.tools.network.proxy import Proxy
from nbgate.tools.network.upstream import tls_context
from nbgate.tools.network.url import Url

MAX_BYTES = 16 * 2**20

_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "nbgate", "Accept": "*/*", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Download:
    """A final HTTP response: not a redirect."""

    url: Url
    status: int
    mime: str
    charset: str | None
    body: bytes
    """Decompressed, and at most `MAX_BYTES`."""
    cut: bool


def download(url: Url, proxy: Proxy) -> Download | str:
    """The response, or the `Location` of a redirect. Raises what `http.client` and `zlib` do."""
    with closing(_connection(url, proxy)) as connection:
        target = url.path if url.scheme == "https" else str(url)
        connection.request("GET", target, headers={"Host": url.authority, **_HEADERS})
        with connection.getresponse() as response:
            headers = response.headers
            if response.status in _REDIRECTS and headers["Location"]:
                return str(headers["Location"])
            body = _body(response)
    mime = headers.get_content_type() if headers["Content-Type"] else ""
    charset = headers.get_content_charset()
    return Download(url, response.status, mime, charset, body[:MAX_BYTES], len(body) > MAX_BYTES)


def _connection(url: Url, proxy: Proxy) -> HTTPConnection:
    host, port = url.destination.host, url.destination.port
    is_plain = url.scheme == "http"
    context = None if is_plain else tls_context()
    connection = (
        HTTPSConnection(host, port, context=context) if context else HTTPConnection(host, port)
    )
    # It must never make a connection of its own.
    connection.auto_open = 0
    ours, theirs = socket.socketpair()
    proxy.on_connection(theirs)
    if context is None:
        connection.sock = ours
        return connection
    with ours:
        ours.sendall(f"CONNECT {url.destination} HTTP/1.0\r\n\r\n".encode())
        with HTTPResponse(ours, method="CONNECT") as answer:
            answer.begin()
        if answer.status != 200:
            raise ConnectionRefusedError
        connection.sock = context.wrap_socket(ours, server_hostname=host)
    return connection


def _body(response: HTTPResponse) -> bytes:
    coding = response.headers.get("Content-Encoding", "").strip().lower()
    body = response.read(MAX_BYTES + 1)
    if len(body) <= MAX_BYTES and response.length:
        raise IncompleteRead(body, response.length)
    if coding in ("br", "zstd", "compress"):
        raise ToolError(f"The answer is packed with {short(coding)}. Use `curl --compressed`.")
    if body and coding in ("gzip", "x-gzip", "deflate"):
        return _decompressed(body)
    return body


def _decompressed(body: bytes) -> bytes:
    """At most `MAX_BYTES + 1` bytes. Unlike urllib3 and httpx, these raise for a cut stream."""
    with suppress(gzip.BadGzipFile), gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
        return stream.read(MAX_BYTES + 1)
    try:
        return _inflated(body, zlib.MAX_WBITS)
    except zlib.error:
        # Some servers send `deflate` without zlib's header.
        return _inflated(body, -zlib.MAX_WBITS)


def _inflated(body: bytes, wbits: int) -> bytes:
    decompressor = zlib.decompressobj(wbits)
    plain = decompressor.decompress(body, MAX_BYTES + 1)
    if len(plain) <= MAX_BYTES and not decompressor.eof:
        raise EOFError("the compressed data ends early")
    return plain
