import http.server
import threading

import pytest

from tests.tools.mcp.mcp_harness import PLAIN, said, tool

SANDBOXED = f"sandbox = true\nread = '{PLAIN}'\n"


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    return f"[sandbox]\nbackend = '{request.param}'\n"


def test_it_reads_the_workspace_and_changes_nothing(desk, backend):
    desk.site.write("data.csv", "a,b")
    desk.site.write(".env", "KEY=1")
    outside = desk.site.folder / "outside.txt"
    outside.write_text("private")
    desk.configure(SANDBOXED + "env.COLOUR = 'red'\n" + backend)
    assert (said(desk.call(read="data.csv")), said(desk.call(env="COLOUR"))) == ("a,b", "red")
    for path in (".env", str(outside)):
        assert desk.call(read=path).status == "error"
    for path in ("data.csv", "new.csv"):
        assert desk.call(write=path).status == "error"
    assert (desk.site.read("data.csv"), desk.site.read("new.csv")) == ("a,b", None)


def test_what_must_be_hidden_is_hidden_from_a_server_that_runs_already(desk, backend):
    desk.site.write("people.csv", "names")
    desk.offer(tool("echo"), tool("export"))
    rule = "[[rule]]\ndecision = 'deny'\ntool = 'tickets__export'\nreads = 'people.csv'"
    desk.configure(SANDBOXED + backend + rule)
    assert said(desk.call(read="people.csv")) == "names"
    assert desk.call("tickets__export", read="people.csv").status == "error"
    for content in ("KEY=1", "KEY=2"):
        desk.site.write("draft", content).rename(desk.site.workspace / ".env.local")
        assert desk.call(read=".env.local").status == "error"
    (desk.site.workspace / ".env.local").unlink()


def test_it_lasts_between_calls_and_sees_files_made_since_its_start(desk, backend):
    desk.site.write(".env", "KEY=1")
    desk.configure(SANDBOXED + backend)
    birth = int(said(desk.call(birth=True)))
    file = desk.site.write(f"{desk.listed.stem}.csv", "new")
    assert said(desk.call(read=file.name)) == "new"
    assert int(said(desk.call(birth=True))) == birth


def test_its_card_does_not_warn_and_each_host_is_judged(desk):
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    with http.server.HTTPServer(("127.0.0.1", 0), Page) as web:
        threading.Thread(target=web.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/"
        desk.configure(SANDBOXED + "[[rule]]\ndecision = 'ask'\nhost = '127.0.0.1'", mode="ask")
        call = desk.start(get=url)
        assert "Not sandboxed" not in " ".join(call.asked().warnings)
        assert "127.0.0.1" in call.answer(True).asked().summary
        assert said(call.answer(True).result()) == "hello"
        refused = desk.start(get=url).approve().reject().result()
        assert "The connection to 127.0.0.1 was blocked" in refused.text
        web.shutdown()


def test_one_that_cannot_be_confined_hides_no_other(desk):
    desk.configure(f"{desk.table(name='odd')}sandbox = true\nread = '{'x' * 4_096}'")
    assert list(desk.tools()) == ["tickets__echo"]
    assert desk.troubles()[0].startswith("The MCP server odd cannot be given a sandbox.")


def test_with_no_sandbox_it_is_not_started(desk):
    desk.configure(SANDBOXED + "[sandbox]\nbackend = 'none'")
    assert ("was not started" in desk.call().text, desk.starts) == (True, 0)
