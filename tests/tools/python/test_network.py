import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nbgate.core.fence import unfenced

ASK = '[[rule]]\nid = "ours"\ndecision = "ask"\nhost = "127.0.0.1"\n'
LAKE = '[credentials.lake]\nenv = ["LAKE_KEY"]\n'
GET = "import urllib.request\nget = lambda: urllib.request.urlopen({url!r}).read()\n"


class Hello(BaseHTTPRequestHandler):
    served = 0

    def do_GET(self):
        Hello.served += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_host_raises_a_card_and_the_timeout_stands_still_meanwhile(on_each, url):
    on_each.policy(ASK)
    on_each(GET.format(url=url))
    call = on_each.start("get()", {"timeout": 2})
    assert "127.0.0.1" in call.asked().summary
    time.sleep(2.2)
    result = call.answer(True).result()
    assert (result.trust, unfenced(result.text)) == ("untrusted", "b'hello'")

    result = on_each.start("get()", run_id="later").reject().result()
    assert result.status == "error"
    assert "127.0.0.1" in result.text.rpartition("\n")[2]


def test_nothing_connects_between_calls(on_each, url):
    on_each.policy(ASK.replace('"ask"', '"allow"'))
    later = """
import threading, time
times = []
def later():
    while True:
        try: get()
        except OSError: continue
        times.append(time.time())
threading.Thread(target=later, daemon=True).start()
while not times: time.sleep(0.01)
"""
    assert on_each(GET.format(url=url) + later).ok
    time.sleep(0.3)  # For a request that was on its way.
    served = Hello.served
    time.sleep(0.5)
    assert Hello.served == served


def test_credentials_are_concealed_and_last_no_longer_than_their_run(on_each, monkeypatch):
    monkeypatch.setenv("LAKE_KEY", "a-long-test-secret")
    on_each.policy(LAKE, mode="ask")
    key = "import os; x = 1; os.environ.get('LAKE_KEY', 'none')"
    assert on_each(key).text == "'none'"

    warning, result = on_each.approved(key, {"credentials": ["lake"]})
    assert "must be given the credentials lake" in warning
    assert result.stdout == "'${LAKE_KEY}'\n"
    assert on_each(key).text == "'${LAKE_KEY}'"

    result = on_each(key, run_id="later")
    assert "must give back the credentials lake" in result.text
    assert result.stdout == "'none'\n"
