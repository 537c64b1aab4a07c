"""No test here can reach another machine: names end in .test, and lead to loopback."""

import os
import socket
import ssl
from contextlib import closing

import pytest
import trustme

from tests.tools.network.servers import Web


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """The names that the gate has resolved. The machine's proxy and indexes are left out."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("PIP_", "UV_", "AWS_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    asked, resolve = [], socket.getaddrinfo

    def to_loopback(host, *more, **options):
        if host != "127.0.0.1":
            asked.append(host)
            if not host.endswith((".test", "localhost")) or host == "absent.test":
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve("127.0.0.1", *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
    return asked


@pytest.fixture
def web(tmp_path):
    with closing(Web(tmp_path / "www")) as server:
        server.page("/", b"hello")
        yield server


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's side of TLS, under an authority that only the user's settings name."""
    authority, file = trustme.CA(), tmp_path / "authority.crt"
    authority.cert_pem.write_to_path(file)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"):
        monkeypatch.setenv(name, str(file))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "a.test").configure_cert(context)
    return context


@pytest.fixture
def secure(tmp_path, tls):
    with closing(Web(tmp_path / "www", tls)) as server:
        server.page("/", b"hello")
        yield server


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    return f'sandbox.backend = "{request.param}"\n'
