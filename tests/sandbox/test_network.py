import contextlib
import socket
import threading

import pytest

from tests.sandbox.harness import Ran

pytestmark = pytest.mark.every_variant

CLIENTS = {
    "urllib": """
        import urllib.request
        print(urllib.request.urlopen("http://example.org/a").read().decode())
    """,
    "asyncio": """
        import asyncio, os
        async def main():
            host, port = os.environ["ALL_PROXY"].removeprefix("http://").split(":")
            reader, writer = await asyncio.open_connection(host, port)
            writer.write(b"GET http://example.org/a HTTP/1.1\\r\\n\\r\\n")
            print((await reader.read()).partition(b"\\r\\n\\r\\n")[2].decode())
        asyncio.run(main())
    """,
}


class Echo:
    """Stands where the proxy would, and answers each request with its first line."""

    def __init__(self):
        self.requests = []

    def __call__(self, connection):
        threading.Thread(target=self._answer, args=(connection,)).start()

    def _answer(self, connection):
        with connection, connection.makefile("rb") as lines:
            request = lines.readline().strip()
            while lines.readline().strip():
                pass
            self.requests.append(request.decode())
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % len(request) + request)


@pytest.fixture(params=["bubblewrap", "landlock", "landlock-2"])
def box(request, box_named):
    return box_named(request.param)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_connection_to_the_proxy_reaches_the_callback(box, client):
    ran = box.python(CLIENTS[client], on_connection=Echo())
    assert ran == Ran(0, "GET http://example.org/a HTTP/1.1\n", "")


def test_git_uses_the_proxy(box):
    echo = Echo()
    box.bash("git ls-remote http://example.org/repo", on_connection=echo)
    assert echo.requests[0].startswith("GET http://example.org/repo/info/refs")


def test_many_connections_at_once_all_arrive(box):
    code = """
        import concurrent.futures, urllib.request
        get = lambda n: urllib.request.urlopen(f"http://example.org/{n}").read()
        print(len(set(concurrent.futures.ThreadPoolExecutor(16).map(get, range(100)))))
    """
    assert box.python(code, on_connection=Echo()) == Ran(0, "100\n", "")


def test_the_proxy_variables_are_set_only_with_a_callback(any_box):
    script = "env | grep -ci '^\\(https\\?\\|all\\)_proxy=http://127.0.0.1:'"
    assert any_box.bash(script, on_connection=Echo()).out == "6\n"
    assert any_box.bash(script).out == "0\n"


def test_with_a_proxy_the_hosts_ports_stay_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"""
            import socket
            address = {listener.getsockname()}
            for attempt in (lambda s: s.connect(address),
                            lambda s: s.sendto(b"x", socket.MSG_FASTOPEN, address)):
                try:
                    attempt(socket.socket())
                except OSError:
                    print("refused")
        """
        assert box.python(code, on_connection=Echo()).out == "refused\nrefused\n"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_under_landlock_a_program_cannot_listen_on_the_host(box_named):
    ran = box_named("landlock-2").python(
        "import socket; socket.socket().listen()", on_connection=Echo()
    )
    assert "Invalid argument" in ran.err


def test_under_bubblewrap_a_program_has_a_loopback_of_its_own(box_named):
    code = """
        import socket
        listener = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(listener.getsockname()).send(b"own")
        print(listener.accept()[0].recv(3).decode())
    """
    assert box_named("bubblewrap").python(code) == Ran(0, "own\n", "")


def test_a_host_socket_is_out_of_reach_by_abstract_name_or_by_moving_it(box):
    with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as abstract:
        with contextlib.chdir(box.workspace):  # Its whole path may be too long for a socket.
            named.bind("socket")
        abstract.bind("")
        named.listen()
        abstract.listen()
        code = f"""
            import os, socket
            own = os.environ["TMPDIR"] + "/socket"
            connect = socket.socket(socket.AF_UNIX).connect
            for attempt in (lambda: connect({abstract.getsockname()!r}),
                            lambda: (os.link("socket", own), connect(own)),
                            lambda: (os.rename("socket", own), connect(own))):
                try:
                    attempt()
                except OSError:
                    print("refused")
        """
        assert box.python(code).out == "refused\n" * 3
