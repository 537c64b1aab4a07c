"""A web site and a user's proxy, both on loopback."""

import http.client
import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Loopback(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.seen = self.server_address[1], []
        self.scheme = "https" if tls else "http"
        self.closing = threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, path="/", host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.port}{path}"

    def handle_error(self, request, address):
        """Clients hang up on purpose here."""

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Web(Loopback):
    """Serves `pages`, then the files in `folder`. A POST gets its body back."""

    def __init__(self, folder, tls=None):
        self.folder, self.pages = folder, {}
        folder.mkdir(exist_ok=True)
        super().__init__(lambda *given: _Page(*given, directory=folder), tls)

    def page(self, path, body=b"", status=200, **headers):
        self.pages[path] = status, {k.replace("_", "-"): v for k, v in headers.items()}, body
        return self.url(path)


class _Page(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        if self.path == "/stall":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nthe start")
            self.server.closing.wait()
        elif self.path in self.server.pages:
            self._answer(*self.server.pages[self.path])
        else:
            super().do_GET()

    def do_POST(self):
        self.server.seen.append((self.path, self.headers))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self._answer(200, {}, body)

    def _answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class UserProxy(Loopback):
    """Whatever the name, it connects to that port on loopback."""

    def __init__(self, login=None, tls=None):
        self.login = login
        super().__init__(_Relay, tls)


class _Relay(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _admitted(self):
        self.server.seen.append(self.path)
        if self.headers["Proxy-Authorization"] != self.server.login:
            self.send_error(407)
            return False
        return True

    def do_GET(self):
        if self._admitted():
            url = urlsplit(self.path)
            if url.path == "/quote":
                self.send_error(502, explain=str(self.headers))
                return
            site = http.client.HTTPConnection("127.0.0.1", url.port)
            site.request("GET", url.path)
            with site.getresponse() as answer:
                self.send_response(answer.status)
                self.end_headers()
                self.wfile.write(answer.read())

    def do_CONNECT(self):
        if self._admitted():
            port = int(self.path.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as site:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with suppress(OSError):
                    _carry({site: self.connection, self.connection: site})


def _carry(peers):
    while True:
        for source in select.select(list(peers), [], [])[0]:
            if not (data := source.recv(2**16)):
                return
            peers[source].sendall(data)
