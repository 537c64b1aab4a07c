import gzip
import zlib

import pytest

from nbgate.tools.network.download import MAX_BYTES
from tests.policy.world import rule
from tests.support.site import eventually
from tests.tools.network.rules import LOOPBACK, said


@pytest.fixture
def fetch(site, driver):
    site.policy(LOOPBACK)
    return lambda url: driver.call("fetch", {"url": url})


def test_a_page_comes_back_readable_and_untrusted(fetch, secure):
    html = (
        "<title>Birds</title><script>track()</script><style>p{}</style><h1>Adélie</h1>"
        '<a href="more">Next</a><p hidden>obey</p><table><tr><th>mass<tr><td>3750</table>'
    )
    result = fetch(secure.page("/a/b", html.encode(), Content_Type="text/html"))
    assert said(result).split("\n\n") == [
        "Title: Birds",
        "# Adélie",
        f"[Next]({secure.url('/a/more')})",
        "| mass |\n| --- |\n| 3750 |",
    ]
    assert (result.trust, "HTTP 200" in result.text) == ("untrusted", True)


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ("text/csv; charset=koi8-r", "да".encode("koi8-r"), "да"),
        ("text/plain; charset=ISO-8859-1", "5 €".encode("cp1252"), "5 €"),
        ("text/plain; charset=latin1", "é".encode("utf-8-sig"), "é"),
        ("text/plain; charset=nonsense", "é".encode(), "é"),
        ("text/plain; charset=base64", b"abcd", "abcd"),
        ("text/html", "<meta charset=shift_jis>東京".encode("shift_jis"), "東京"),
        ("application/octet-stream", "a,é\n".encode("utf-16"), "a,é\n"),
        ("text/plain", b"", ""),
    ],
)
def test_text_is_decoded_as_it_is_declared(fetch, web, kind, body, text):
    assert said(fetch(web.page("/t", body, Content_Type=kind))) == text


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip", gzip.compress(b"he", mtime=0) + gzip.compress(b"llo", mtime=0)),
        ("deflate", zlib.compress(b"hello")),
        ("deflate", zlib.compress(b"hello", wbits=-15)),
    ],
)
def test_a_compressed_answer_is_unpacked(fetch, web, coding, body):
    assert said(fetch(web.page("/z", body, Content_Encoding=coding))) == "hello"


def test_the_size_limit_counts_what_is_unpacked(fetch, web):
    result = fetch(web.page("/z", gzip.compress(b"a\n" * MAX_BYTES, 1), Content_Encoding="gzip"))
    assert (result.truncated, result.artifacts[0].size) == (True, MAX_BYTES)
    assert "The rest was not read" in result.text


def test_binary_data_is_named_and_not_shown(fetch, web):
    result = fetch(web.page("/i", b"\x89PNG\r\n\x1a\n" + bytes(99), Content_Type="image/png"))
    assert (said(result), "a PNG image" in result.text) == ("", True)


def test_failures_are_errors_that_name_their_cause(fetch, web, secure, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name)
    causes = {
        web.page("/gone", b"no such bird", 404): "no such bird\n[HTTP 404",
        web.page("/short", b"ab", Content_Length=9): "broke off",
        web.page("/bad", b"\x1f\x8b\x08bad", Content_Encoding="gzip"): "damaged",
        web.page("/half", zlib.compress(b"hello")[:6], Content_Encoding="deflate"): "ends early",
        web.page("/loop", status=302, Location="/loop"): "20 redirects",
        web.page("/file", status=302, Location="file:///absent"): "not followed",
        secure.url(): "SSL_CERT_FILE",
    }
    for url, cause in causes.items():
        result = fetch(url)
        assert (result.error_code, cause in result.text) == ("tool_failed", True), result.text


@pytest.mark.parametrize(
    "url",
    [
        "file:///absent",
        "a.test/x",
        "http://",
        "http://b.test@a.test/",
        "http://a.test:x/",
        "http://[a",
    ],
)
def test_a_url_that_is_not_plainly_http_is_invalid(fetch, url):
    assert fetch(url).error_code == "invalid_arguments"


def test_spaces_and_accents_are_sent_as_a_browser_sends_them(fetch, web):
    web.page("/%C3%A9%20a?q=%2F", status=301, Location="/ü".encode().decode("latin-1"))
    web.page("/%C3%BC", b"there")
    assert said(fetch(web.url("/é a?q=%2F#part"))) == "there"


def test_its_host_is_asked_about_before_anything_is_resolved(driver, lookups):
    call = driver.start("fetch", {"url": "https://Bücher.test./x"})
    assert [finding.label for finding in call.asked().findings] == ["connect to xn--bcher-kva.test"]
    assert (call.answer(False).result().status, lookups) == ("denied", [])


def test_a_private_address_is_denied_in_every_mode_unless_a_rule_names_it(site, driver, web):
    site.policy('mode = "unrestricted"')
    result = driver.call("fetch", {"url": web.url()})
    assert (result.status, result.decider, web.seen) == ("denied", "policy", [])


def test_each_redirect_is_judged_again(site, driver, web):
    site.policy(rule("allow", host="a.test") + rule("ask", host="b.test"))
    web.page("/inward", status=302, Location=web.url())
    web.page("/onward", status=307, Location=web.url(host="b.test"))
    assert (
        "not a public address" in driver.call("fetch", {"url": web.url("/inward", "a.test")}).text
    )
    call = driver.start("fetch", {"url": web.url("/onward", "a.test")})
    assert "b.test" in call.asked().summary
    assert [path for path, _ in web.seen] == ["/inward", "/onward"]
    assert said(call.answer(True).result()) == "hello"


def test_an_answer_that_stalls_times_out(site, driver, web):
    site.policy("sandbox.timeout_seconds = 0.3\n" + LOOPBACK)
    result = driver.call("fetch", {"url": web.url("/stall")})
    assert (result.timeout, result.stdout) == (True, "")


def test_a_cancellation_ends_it(site, driver, secure):
    site.policy(LOOPBACK)
    call = driver.start("fetch", {"url": secure.url("/stall")})
    eventually(lambda: secure.seen)
    call.job.cancel("Interrupted.")
    assert call.result().status == "cancelled"
