import pytest

from nbgate.tools.network.destination import Destination, Unreachable
from nbgate.tools.network.upstream import upstream_for


@pytest.mark.parametrize(
    ("exempt", "host", "direct"),
    [
        ("example.org", "example.org", True),
        ("example.org", "a.example.org", True),
        ("*.EXAMPLE.org", "a.example.org", True),
        ("example.org", "badexample.org", False),
        ("example.org:443", "example.org", True),
        ("example.org:80", "example.org", False),
        ("a.test, 192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/24", "198.51.100.7", False),
        ("[2001:db8::1]", "2001:db8::1", True),
        ("*", "example.org", True),
        ("", "localhost", True),
    ],
)
def test_no_proxy_is_read_as_other_programs_read_it(monkeypatch, exempt, host, direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", exempt)
    assert (upstream_for(Destination(host, 443), "https") is None) == direct


@pytest.mark.parametrize("url", ["socks5://a:secret@proxy.test", "http://a:secret@proxy.test:x"])
def test_a_proxy_that_cannot_be_used_is_neither_passed_by_nor_quoted(monkeypatch, url):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(Unreachable, match="HTTPS_PROXY") as refusal:
        upstream_for(Destination("example.org", 443), "https")
    assert "secret" not in str(refusal.value)
