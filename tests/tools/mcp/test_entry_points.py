"""Servers and skills as a notebook and the HTTP API see them."""

import json
import signal
from contextlib import closing

import pytest

from nbgate.core.fence import unfenced
from tests.support.server import Server
from tests.support.site import Site, eventually, running
from tests.tools.mcp.mcp_harness import SDK

FAILING = json.dumps(["sh", "-c", "echo No licence found >&2; exit 1"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site, closing(Server(site)) as server:
        site.write("tickets_server.py", SDK.read_text())
        site.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nBe tidy.")
        site.write("skills/broken/SKILL.md", "")
        site.policy(f"""
            [mcp.tickets]
            command = ["python", "{site.workspace}/tickets_server.py"]
            risk = "L0"
            [mcp.failing]
            command = {FAILING}
        """)
        yield server


@pytest.mark.slow
def test_a_notebook_connects_in_one_cell_and_calls_in_the_next(server):
    script = str(server.site.workspace / "tickets_server.py")
    with closing(server.kernel()) as kernel:
        assert kernel.run("%load_ext nbgate\n%tool invoke list_files").status == "ok"
        assert "%tool invoke load_skill" in kernel.complete("%tool invoke load")
        assert not running(script)
        assert "priority" in kernel.run("%tool show tickets__create").text
        listed = kernel.run("%tool list").text
        for text in (
            "tickets__create",
            "(a skill) Tidies",
            "No licence",
            "broken/SKILL.md is left",
        ):
            assert text in listed
        assert kernel.run("%%tool invoke tickets__create priority=1\nfirst").status == "ok"
        cell = "r = %tool invoke tickets__create title=second\nprint(r.value['number'], r.trust)"
        assert kernel.run(cell).printed == "2 untrusted\n"
        assert "Outcome: allow" in kernel.run("%tool explain tickets__titles").text
        for cell in ("invoke failing__x a=1", "show failing__x", "explain failing__x"):
            assert "No licence found" in kernel.run(f"%tool {cell}").error["evalue"]
        assert "No licence found" in kernel.run("%%tool invoke failing__x\nbody").error["evalue"]
        server.request("DELETE", f"api/kernels/{kernel.id}")
    eventually(lambda: not running(script))


def test_over_http_they_are_listed_edited_and_called_and_die_with_the_server(server):
    sources = {t["name"]: t["source"] for t in server.api("GET", "tools/capabilities").json}
    named = [sources[name] for name in ("shell", "tickets__create", "load_skill", "tidy")]
    assert named == ["builtin", "mcp", "skill", "skill"]
    assert "Be tidy." in server.invoke("load_skill", {"name": "tidy"}).json["result"]["text"]
    assert server.invoke("tickets__absent").status == 404
    edited = server.api("PATCH", "tools/tickets__create", {"risk_level": "L3"}).json
    assert (edited["decision"], edited["source"]) == ("ask", "mcp")
    waiting = server.invoke("tickets__create", {"title": "a"}).json
    server.answer(waiting, "approve", arguments={"title": "b"})
    assert server.result(waiting["call_id"])["value"] == {"number": 1, "priority": 3}
    assert unfenced(server.invoke("tickets__titles").json["result"]["text"]) == "b"
    server.stop(signal.SIGKILL)
    eventually(lambda: not running(str(server.site.workspace / "tickets_server.py")))
