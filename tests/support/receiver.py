"""A webhook's receiver, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.site import eventually

SECRET = "T0001/B0002/the-secret-part"


class Receiver:
    def __init__(self):
        self.requests = []
        self.statuses = []
        """What to answer, in turn, before 200."""
        self.awake = threading.Event()
        self.awake.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status = receiver.statuses.pop(0) if receiver.statuses else 200
                receiver.requests.append((self.path, self.headers, body and json.loads(body)))
                receiver.awake.wait()
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def text(self, number=1):
        """That of the message with this number, once it has come."""
        return eventually(lambda: self.requests[number - 1 :])[0][2]["text"]

    def close(self):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()
