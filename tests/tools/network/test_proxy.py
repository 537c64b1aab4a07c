"""The proxy on the wire, with a real policy as its judge."""

import http.client
import select
import socket
from contextlib import ExitStack, closing

import pytest

from nbgate.core.enums import Decision
from nbgate.tools.base import Permission
from nbgate.tools.network.permissions import NetworkPermissions
from nbgate.tools.network.proxy import MAX_CONNECTIONS, Proxy
from nbgate.tools.shell import Shell
from tests.policy.world import rule
from tests.support.site import eventually
from tests.tools.network.servers import Web


class Judged:
    def __init__(self, project, text):
        project.configure(text)
        call = project.call("shell", {})
        policy = project.services.policy(call.caller)
        self.plan_context = project.services.contexts.build(call, Shell().spec, policy)
        self.hosts, self.proxy = [], Proxy()

    def permit(self, action):
        self.hosts.append(action.subject)
        verdict = self.plan_context.policy.judge(
            self.plan_context.call, self.plan_context.spec, [action]
        )
        granted = verdict.decision is Decision.ALLOW
        return Permission(granted, verdict.reason, verdict.findings[0].rules)

    def serving(self):
        return self.proxy.serving(self, NetworkPermissions(self.plan_context))

    def connect(self):
        ours, theirs = socket.socketpair()
        ours.settimeout(60)
        self.proxy.on_connection(theirs)
        return ours

    def client(self):
        client = http.client.HTTPConnection("127.0.0.1")
        client.sock, client.auto_open = self.connect(), 0
        return closing(client)

    def raw(self, request):
        with self.connect() as connection, connection.makefile("rb") as answer:
            connection.sendall(request)
            return answer.readline()

    def get(self, url):
        with self.client() as client:
            return ask(client, url)


def ask(client, url, method="GET", **options):
    client.request(method, url, **options)
    response = client.getresponse()
    return response.status, response.read()


@pytest.fixture
def judged(project):
    judged = Judged(project, rule("allow", host="*.test") + rule("deny", id="no-b", host="b.test"))
    with judged.serving() as judged.service:
        yield judged


def test_each_request_on_a_kept_connection_is_judged_and_goes_to_its_own_host(
    judged, web, tmp_path
):
    with closing(Web(tmp_path / "other")) as other, judged.client() as client:
        other.page("/", b"other")
        assert ask(client, web.url(host="a.test")) == (200, b"hello")
        assert ask(client, other.url(host="c.test")) == (200, b"other")
        assert ask(client, web.url(host="b.test"))[0] == 403
    assert (judged.hosts, len(web.seen)) == (["a.test", "c.test", "b.test"], 1)
    assert "`no-b`" in judged.service.refusals[0]


def test_a_name_is_resolved_once_and_only_after_it_is_permitted(judged, web, lookups):
    statuses = [judged.get(web.url(host=h))[0] for h in ("a.test", "A.TEST.", "b.test", "a.test")]
    assert (statuses, lookups) == ([200, 200, 403, 200], ["a.test"])


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('mode = "unrestricted"', 403),
        (rule("allow", host="*"), 403),
        (rule("allow", tool="shell"), 403),
        (rule("allow", host="a.test"), 200),
        (rule("allow", host=["*", "127.0.0.1"]), 200),
        (rule("allow", host="a.test") + rule("deny", host="127.0.0.1"), 403),
        (rule("allow", host="*") + rule("allow", host="a.test", tool="fetch"), 403),
    ],
)
def test_a_name_that_leads_inward_needs_a_rule_that_names_it(project, web, text, status):
    judged = Judged(project, text)
    with judged.serving() as service:
        assert judged.get(web.url(host="a.test"))[0] == status
    assert len(web.seen) == (status == 200)
    assert all("whose address is 127.0.0.1" in refusal for refusal in service.refusals)


def test_the_host_header_follows_the_target_and_proxy_headers_stop_here(judged, web):
    headers = {"Host": "b.test", "Proxy-Authorization": "x", "X-Kept": "1"}
    with judged.client() as client:
        ask(client, web.url("/a%2Fb//c?d=%20", "a.test"), headers=headers)
    path, seen = web.seen[0]
    assert (path, seen["Host"], seen["X-Kept"]) == ("/a%2Fb//c?d=%20", f"a.test:{web.port}", "1")
    assert "Proxy-Authorization" not in seen


def test_large_and_chunked_bodies_arrive_whole(judged, web):
    body, url = bytes(range(256)) * 20_000, web.url(host="a.test")
    with judged.client() as client:
        assert ask(client, url, "POST", body=body) == (200, body)
        assert ask(client, url, "POST", body=iter([b"ab", body])) == (200, b"ab" + body)
        assert ask(client, web.url(host="b.test"), "POST", body=body)[0] == 403


def test_a_tunnel_carries_what_was_sent_ahead_and_survives_a_half_close(judged, web):
    body = bytes(range(256)) * 40_000
    web.page("/big", body)
    with judged.connect() as connection, connection.makefile("rb") as answer:
        connection.sendall(
            b"CONNECT a.test:%d HTTP/1.0\r\n\r\nGET /big HTTP/1.0\r\n\r\n" % web.port
        )
        connection.shutdown(socket.SHUT_WR)
        assert answer.read().endswith(b"\r\n\r\n" + body)


@pytest.mark.parametrize(
    "line",
    [
        b"GET / HTTP/1.0",
        b"GET ftp://a.test/ HTTP/1.0",
        b"GET http://a.test:99999/ HTTP/1.0",
        b"GET http:/// HTTP/1.0",
        b"CONNECT a.test HTTP/1.0",
        b"CONNECT a.test:0 HTTP/1.0",
        b"CONNECT a..test:1 HTTP/1.0",
        b"\x16\x03\x01",
    ],
)
def test_a_request_that_names_no_host_clearly_is_refused_unjudged(judged, line):
    assert b" 400 " in judged.raw(line + b"\r\n\r\n")
    assert judged.hosts == []


def test_headers_are_bounded(judged):
    assert b" 431 " in judged.raw(b"GET http://a.test/ HTTP/1.1\r\nX: " + b"x" * 140_000)


def test_connections_are_bounded_and_their_places_come_back(judged, web):
    with ExitStack() as idle:
        for _ in range(MAX_CONNECTIONS):
            idle.enter_context(judged.connect())
        with judged.connect() as extra:
            assert b" 503 " in extra.recv(100)
    assert "connections at once" in judged.service.refusals[0]

    def is_served():
        with judged.connect() as connection:
            return not select.select([connection], [], [], 0)[0]

    eventually(is_served)
    assert judged.get(web.url(host="a.test"))[0] == 200


def test_a_host_that_cannot_be_reached_is_named(judged):
    assert judged.get("http://absent.test/")[0] == 502
    assert judged.service.refusals == [
        "absent.test:80 could not be reached: Name or service not known."
    ]


def test_nothing_is_served_between_calls_and_open_connections_are_cut(project, web):
    judged = Judged(project, rule("allow", host="a.test"))
    with judged.serving():
        idle, busy = judged.connect(), judged.connect()
        busy.sendall(b"CONNECT a.test:%d HTTP/1.0\r\n\r\nGET /stall HTTP/1.0\r\n\r\n" % web.port)
        eventually(lambda: web.seen)
    with idle, busy, busy.makefile("rb") as rest, judged.connect() as late:
        assert rest.read().startswith(b"HTTP/1.1 200")
        assert (idle.recv(1), b" 503 " in late.recv(100)) == (b"", True)
    with judged.serving():
        assert judged.get(web.url(host="a.test")) == (200, b"hello")
