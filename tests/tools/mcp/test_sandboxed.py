import http.server
import threading

import pytest

from tests.tools.mcp.mcp_harness import PLAIN, said, tool

SANDBOXED = f"sandbox = true\nread = '{PLAIN}'\n"


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    return f"[sandbox]\nbackend = '{request.param}'\n"


def test_it_reads_the_workspace_and_changes_nothing(harness, backend):
    harness.site.write("data.csv", "a,b")
    harness.site.write(".env", "KEY=1")
    outside = harness.site.folder / "outside.txt"
    outside.write_text("private")
    harness.configure(SANDBOXED + "env.COLOUR = 'red'\n" + backend)
    assert (said(harness.call(read="data.csv")), said(harness.call(env="COLOUR"))) == ("a,b", "red")
    for path in (".env", str(outside)):
        assert harness.call(read=path).status == "error"
    for path in ("data.csv", "new.csv"):
        assert harness.call(write=path).status == "error"
    assert (harness.site.read("data.csv"), harness.site.read("new.csv")) == ("a,b", None)


def test_what_must_be_hidden_is_hidden_from_a_server_that_runs_already(harness, backend):
    harness.site.write("people.csv", "names")
    harness.offer(tool("echo"), tool("export"))
    rule = "[[rule]]\ndecision = 'deny'\ntool = 'tickets__export'\nreads = 'people.csv'"
    harness.configure(SANDBOXED + backend + rule)
    assert said(harness.call(read="people.csv")) == "names"
    assert harness.call("tickets__export", read="people.csv").status == "error"
    for content in ("KEY=1", "KEY=2"):
        harness.site.write("draft", content).rename(harness.site.workspace / ".env.local")
        assert harness.call(read=".env.local").status == "error"
    (harness.site.workspace / ".env.local").unlink()


def test_it_lasts_between_calls_and_sees_files_made_since_its_start(harness, backend):
    harness.site.write(".env", "KEY=1")
    harness.configure(SANDBOXED + backend)
    birth = int(said(harness.call(birth=True)))
    file = harness.site.write(f"{harness.listed.stem}.csv", "new")
    assert said(harness.call(read=file.name)) == "new"
    assert int(said(harness.call(birth=True))) == birth


def test_its_card_does_not_warn_and_each_host_is_judged(harness):
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    with http.server.HTTPServer(("127.0.0.1", 0), Page) as web:
        threading.Thread(target=web.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/"
        harness.configure(SANDBOXED + "[[rule]]\ndecision = 'ask'\nhost = '127.0.0.1'", mode="ask")
        call = harness.start(get=url)
        assert "Not sandboxed" not in " ".join(call.asked().warnings)
        assert "127.0.0.1" in call.answer(True).asked().summary
        assert said(call.answer(True).result()) == "hello"
        refused = harness.start(get=url).approve().reject().result()
        assert "The connection to 127.0.0.1 was blocked" in refused.text
        web.shutdown()


def test_one_that_cannot_be_confined_hides_no_other(harness):
    harness.configure(f"{harness.table(name='odd')}sandbox = true\nread = '{'x' * 4_096}'")
    assert list(harness.tools()) == ["tickets__echo"]
    assert harness.troubles()[0].startswith("The MCP server odd cannot be given a sandbox.")


def test_with_no_sandbox_it_is_not_started(harness):
    harness.configure(SANDBOXED + "[sandbox]\nbackend = 'none'")
    assert ("was not started" in harness.call().text, harness.starts) == (True, 0)
