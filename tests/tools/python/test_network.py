import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.site import eventually

ASK = '[[rule]]\nid = "ours"\ndecision = "ask"\nhost = "127.0.0.1"\n'
LAKE = '[credentials.lake]\nenv = ["LAKE_KEY"]\n'
GET = "import urllib.request\nget = lambda: urllib.request.urlopen({url!r}).read()\n"


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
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
    assert call.answer(True).result().text == "b'hello'"

    result = on_each.start("get()", run_id="later").reject().result()
    assert result.status == "error"
    assert "127.0.0.1" in result.text.rpartition("\n")[2]


def test_there_is_no_network_between_calls(on_each, url, site):
    on_each.policy(ASK.replace('"ask"', '"allow"'))
    later = """
import os, threading, time
def later():
    while not os.path.exists("go"): time.sleep(0.01)
    try: said = get()
    except OSError as error: said = error
    open("said", "w").write(str(said))
threading.Thread(target=later).start()
get()
"""
    assert on_each(GET.format(url=url) + later).text == "b'hello'"
    site.write("go", "")
    assert "503" in eventually(lambda: site.read("said"))


def test_credentials_are_concealed_and_last_no_longer_than_their_run(on_each, monkeypatch):
    monkeypatch.setenv("LAKE_KEY", "a-long-test-secret")
    on_each.policy(LAKE, mode="ask")
    key = "import os; x = 1; os.environ.get('LAKE_KEY', 'none')"
    assert on_each.approved(key)[1].text == "'none'"

    warning, result = on_each.approved(key, {"credentials": ["lake"]})
    assert "must be given the credentials lake" in warning
    assert result.stdout == "'${LAKE_KEY}'\n"
    warning, result = on_each.approved(key)
    assert (warning, result.text) == ("", "'${LAKE_KEY}'")

    warning, result = on_each.approved(key, run_id="later")
    assert "must give back the credentials lake" in warning
    assert result.stdout == "'none'\n"
