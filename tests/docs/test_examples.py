"""Each test follows the page of its name from the top, and must take every block on it."""

import json
import re
import socket
import sqlite3
import sys
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import anyio
import nbformat
import pytest
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

from nbgate.core.lifecycle import Status
from tests.docs import by_hand, test_guide
from tests.docs.pages import PAGES, blocks
from tests.reviewer.scripts import NO, YES
from tests.support.model import calls, say
from tests.support.postgres import sql
from tests.support.site import REPOSITORY, finish
from tests.tools.network.servers import Web

APPROVE, REJECT = "approve", "reject"
PENGUINS = (REPOSITORY / "notebooks/data/penguins.csv").read_text()
COUNT = ("sql", {"query": "SELECT count(*) FROM 'data/penguins.csv'"})
PLAIN_SERVER = REPOSITORY / "tests/tools/mcp/plain_server.py"


@pytest.mark.parametrize("name", PAGES)
def test_each_page_with_a_block_has_a_test(name):
    languages = [block.language for block in blocks(PAGES[name])]
    if name == "guide_teams":
        assert languages == ["toml", "sql", "python"], "tests/teams/test_hub.py runs just these"
    else:
        assert not languages or f"test_{name}" in {*globals(), *vars(test_guide)}


def test_readme(page):
    by_hand.check(page.take("sh"))


def test_contributing(page):
    while page.left:
        by_hand.check(page.take("sh"))


def test_performance(page):
    while page.left:
        by_hand.check(page.take("sh"))


def test_architecture(page):
    """Its blocks are drawings. The first ends with packages, and the second has the states."""
    names = page.take("text").rpartition("+")[2].split()
    assert names
    assert [name for name in names if not (REPOSITORY / "extension/nbgate" / name).is_dir()] == []
    assert set(re.findall(r"[a-z]+", page.take("text"))) - {"v"} == set(Status)


def test_magics(page):
    assert "152" in page.cell().text
    assert page.value("r.text").strip() == page.site.read("data/README.md").strip()
    assert page.value("df.shape") == (344, 8)
    page.cell()
    assert page.value("round(float(summary.body_mass_g.Gentoo))") == 5076


def test_api(page):
    page.shows(page.cell().printed)
    assert "Palmer" in page.value("r.text")

    page.cell(APPROVE)
    assert page.value("[change.path for change in r.changes]") == ["notes.txt"]
    assert page.site.read("notes.txt") is None

    page.cell(APPROVE)
    assert page.cards[0]["risk_level"] == "L2"
    assert page.value("r.value") == "Sent 'Penguins' to ada@example.org."
    refused = page.call("send_report", APPROVE, to="ada@example.com", subject="Penguins")
    assert (refused["status"], refused["text"]) == ("error", "The report is for colleagues only.")


def test_privacy(page):
    page.site.write("profiles.yml", "type: postgres\npassword: s3cr3t-word\n")
    page.shows(page.cell(APPROVE).text)
    assert [finding["label"] for finding in page.cards[0]["findings"]] == ["read profiles.yml"]

    page.site.write("data/customers/all.csv", "name,city,spend\nIngrid Valdemarsen,Oslo,120\n")
    page.policy(trusted=False)
    page.shows(page.cell().printed)


def test_changes(page):
    page.cell(REJECT)
    assert (page.site.read("a.csv"), page.site.read("b.csv")) == (PENGUINS, None)

    page.cell(APPROVE)
    assert page.cards[0]["kind"] == "approval", "it asks up front"
    assert len(list(page.site.workspace.glob("checkpoints/*.txt"))) == 3
    page.run("%tool undo")
    assert not list(page.site.workspace.glob("checkpoints/*"))


def test_undo(page):
    page.site.policy(page.take("toml"))
    assert page.call("shell", APPROVE, command="touch a")["status"] == "ok"


def test_diffs(page):
    page.shows(page.cell(APPROVE).printed)


def test_policy(page):
    write, fetch = "write_file path={} content=x", "fetch url=https://data.example.org/"
    probes = (write.format("data/raw/a"), write.format("a"), fetch)
    page.policy(trusted=False)
    assert [page.outcome(probe) for probe in probes] == ["deny", "ask", "ask"]
    page.trust()
    assert [page.outcome(probe) for probe in probes] == ["deny", "allow", "allow"]
    page.terminal()

    page.policy()
    assert page.outcome('shell command="git push"') == "ask"
    assert page.outcome('shell command="git pull"') == "allow"

    page.site.policy(page.take("toml"))
    probes = (write.format("new.txt"), write.format("data/penguins.csv"))
    page.site.write("nbgate.toml", "")
    assert [page.outcome(probe) for probe in probes] == ["allow", "ask"]
    page.site.policy("")

    data = page.site.workspace / "data"
    data.symlink_to(data.rename(page.site.folder / "share"))
    assert page.outcome("read_file path=data/penguins.csv") == "ask"
    page.policy()
    assert page.outcome("read_file path=data/penguins.csv") == "allow"

    page.site.policy('mode = "unrestricted"')
    assert page.outcome(fetch) == "allow"
    page.operator.write_text(page.take("toml"))
    assert page.outcome(fetch) == "ask"


def test_tools(page):
    page.cell()
    page.shows(page.latest()["text"])


def test_shell(page):
    assert f"2 {page.site.folder}/shared/ids.txt" in page.cell(APPROVE).text
    assert page.cards[0]["risk_level"] == "L2"


def test_python(page):
    assert any("image/png" in output for output in page.cell().outputs)
    assert page.value("list(summary.index)") == ["Adelie", "Chinstrap", "Gentoo"]


def test_sql(page):
    page.cell()
    assert page.value("dict(r.value.values.tolist())") == {"Adelie": 152, "Gentoo": 124}

    sql(page.site.variables["WAREHOUSE_URL"], "CREATE TABLE public.orders AS VALUES (1), (2)")
    page.policy()
    page.call("sql", query="SELECT count(*) FROM orders", source="warehouse")
    assert page.value("_r.value.values.tolist()") == [[2]]
    with closing(sqlite3.connect(page.site.workspace / "data/cache.db")) as cache:
        cache.execute("CREATE TABLE seen AS SELECT 'Gentoo' AS species")
    assert "Gentoo" in page.call("sql", query="SELECT * FROM seen", source="cache")["text"]


def test_network(page):
    with closing(Web(page.site.folder / "www")) as web:
        url = web.page("/", b"<h1>Counts</h1>", Content_Type="text/html")
        page.swaps |= {"https://example.org/": url, '"example.org"': '"127.0.0.1"'}
        page.policy()
        shown = page.cell().text
    assert "<h1>Counts</h1>" in shown
    assert "# Counts" in shown

    page.policy()
    page.cell(APPROVE)
    page.shows(page.latest()["stdout"])

    with zipfile.ZipFile(page.site.folder / "wheels/pyjanitor-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("janitor.py", "name = 'a stand-in'")
        wheel.writestr("pyjanitor-1.dist-info/RECORD", "")
        wheel.writestr("pyjanitor-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        metadata = "Metadata-Version: 2.1\nName: pyjanitor\nVersion: 1"
        wheel.writestr("pyjanitor-1.dist-info/METADATA", metadata)
    page.cell(APPROVE)
    assert page.cards[0]["risk_level"] == "L3"
    assert page.value("__import__('janitor').name") == "a stand-in"


def test_sandbox(page):
    page.terminal()
    page.site.write("keys/server.pem", "private")
    page.policy()
    result = page.call("shell", command=f"cat {page.site.folder}/shared/ids.txt keys/server.pem")
    assert result["text"].startswith("1\n2\n")
    assert "server.pem: Permission denied" in result["text"]


def test_runs(page):
    page.cell(APPROVE)
    assert "Palmer" in page.value("notes.text")
    page.again()
    assert page.value("result.replayed")
    assert page.rows("complete.csv") == 333

    page.cell()
    page.call("queue_report", APPROVE, to="ada@example.org")
    (mail,) = page.site.workspace.glob("*.eml")
    assert page.value(f"(was_sent({mail.stem!r}), was_sent('other'))") == (True, False)


def test_history(page):
    page.cell(APPROVE)
    assert page.value("list(log.df.tool)") == ["read_file", "shell"]

    assert "└─ data/penguins.csv" in page.cell().text

    page.cell()
    made = page.site.read("adelies.csv")
    (page.site.workspace / "adelies.csv").unlink()
    cells = nbformat.read(page.site.workspace / "adelies.ipynb", as_version=4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    finish(page.site.spawn(sys.executable, "-c", code))
    assert page.site.read("adelies.csv") == made

    assert "older than 30 days. Nothing was removed." in page.shell(page.take("sh"))


def test_agents(page):
    page.model.script(calls(COUNT), say("There are 344."))
    page.policy()
    page.run("%%agent\nHow many penguins are there?")
    request = page.model.requests[0]
    assert (request.body["model"], request.body["temperature"]) == ("qwen3:8b", 0)
    assert request.headers["Authorization"] == "Bearer secret-model_key"
    assert "344" in page.told()[0]


def test_frameworks(page):
    page.model.script(calls(("get_schema", {"table": "penguins"})), say("Three."))
    page.cell()
    assert page.told() == ["species, island, year"]


def test_reviewer(page):
    page.site.write(page.site.home / "survey.csv", "Adelie,150\n")
    page.model.script(NO)
    page.policy()
    assert page.cell().printed.startswith("denied reviewer")
    assert "Compare our counts" in str(page.model.requests[0].body)
    assert "Adelie,150" in page.cell().text

    page.model.script(*[YES] * 8)
    report = page.shell(page.take("sh"))
    assert len(page.model.requests) == 8
    assert re.search(r"Wrong approvals: +4 of the 4", report), report


def test_skills(page):
    page.site.write(".agents/skills/tidy-orders/SKILL.md", page.take("markdown"))
    page.site.write(".agents/skills/tidy-orders/scripts/dedupe.py", "")
    assert "report how many rows it dropped" in page.cell().text

    page.swaps["/srv/team-skills"] = str(page.site.folder / "skills")
    page.site.write(page.site.folder / "skills/ours/SKILL.md", "---\ndescription: Ours.\n---\nHi.")
    page.policy()
    assert "Hi." in page.call("load_skill", name="ours")["text"]


@pytest.fixture
def wiki():
    """The address of an MCP server, which answers only to the page's token."""
    tools = MCPServer("wiki")
    tools.tool("front_page")(lambda: "Welcome.")
    app = tools.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http":
            assert dict(scope["headers"])[b"authorization"] == b"Bearer secret-wiki_token"
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Not waited for, since the gate may still hold a connection to it.
        threading.Thread(target=server.run, args=[[listener.dup()]], daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = server.force_exit = True


def test_mcp(wiki, page):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("create", "delete")]
    listed = page.site.write("tools.json", json.dumps(tools))
    start = f"import sys; sys.argv.append({str(listed)!r})"
    page.site.write("tickets_server.py", f"{start}\n{PLAIN_SERVER.read_text()}")
    page.swaps["https://wiki.example.org"] = wiki
    page.policy()
    page.cell(APPROVE)
    assert '{"title": "Orders are doubled"}' in page.site.read("tools.json.log")
    assert "Welcome." in page.call("wiki__front_page", APPROVE)["text"]
    # The page's own list does not wait for a server that is slow to start.
    assert {"wiki__front_page", "tickets__create"} <= set(page.run("%tool list").text.split())

    page.site.policy(page.take("toml"))
    assert "${TICKETS_KEY}" in page.call("tickets__create", env="TICKETS_KEY")["text"]
    assert page.call("tickets__delete")["status"] == "denied"
    (page.site.workspace / "nbgate.toml").unlink()

    page.swaps["/path/to/env"] = str(Path(sys.executable).parents[1])
    page.swaps["/path/to/project"] = str(page.site.workspace)
    entry = json.loads(page.take("json"))["mcpServers"]["nbgate"]

    async def read():
        server = StdioServerParameters(**entry, env=page.site.env, cwd=page.site.home)
        async with Client(server) as client:
            return await client.call_tool("read_file", {"path": "data/penguins.csv", "limit": 1})

    assert anyio.run(read).content[0].text.startswith("species,island")


def test_inbox(page, webhook):
    page.policy(connects=False)
    cell = page.kernel.send("__import__('nbgate').invoke('shell', {'command': 'touch a'})", False)
    (card,) = page.server.waiting()
    page.swaps["3f9c2a7d41b06e58"] = card["confirmation_id"]
    page.swaps["2026-03-01 14:00"] = card["expires_at"][:16].replace("T", " ")
    page.shows(webhook.text())
    page.server.answer(card, APPROVE)
    assert cell.finish().status == "ok"
    assert page.site.read("a") == ""


def test_http(page):
    page.terminal()


def test_operators(page):
    """Through a gate of its own, which reads the settings as it starts."""
    store = page.site.folder / "elsewhere.db"
    page.swaps["/data/nbgate.db"] = str(store)
    settings = page.site.config / "jupyter_nbgate_config.py"
    settings.write_text(page.take("python") + page.take("python"))
    page.site.policy('source.warehouse.url = "${WAREHOUSE_URL}"')
    try:
        printed = page.site.script("""
            from nbgate.gate.settings import read_settings
            result = nbgate.invoke("sql", {"query": "SELECT 1", "source": "warehouse"})
            print(read_settings().retention_days, result.decider, result.reason)
        """)
    finally:
        settings.unlink()
    assert printed.startswith("365.0 headless")
    assert "The warehouse is billed by the query." in printed
    assert store.exists()
