"""`jupyter nbgate mcp` on the wire. No SDK is the client, so this runs with either version."""

import base64
import json
import queue
import subprocess
import sys
import threading
import time
import venv
from itertools import count

import pytest

from nbgate.agents.mcp.calls import REPEAT_SECONDS
from nbgate.core.confirmation import Answer
from nbgate.gate.project_python import with_project_python
from tests.support.site import REPOSITORY, eventually

PNG = (REPOSITORY / "docs/images/draft.png").read_bytes()


class Client:
    def __init__(self, site):
        env = {k: v for k, v in site.env.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        argv = sys.executable, "-P", "-m", "nbgate.cli", "mcp"
        self.process = site.spawn(*argv, stdin=subprocess.PIPE, stderr=None, env=env)
        self.progress, self._ids, self._replies = [], count(1), {}
        threading.Thread(target=self._read, daemon=True).start()
        about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.greeting = self.reply(self.ask("initialize", protocolVersion="2025-06-18", **about))
        self.send(method="notifications/initialized")

    def _read(self):
        for message in map(json.loads, self.process.stdout):
            if "id" in message:
                self._replies[message["id"]].put(message)
            elif message["method"] == "notifications/progress":
                self.progress.append(message["params"])

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self._replies[number := next(self._ids)] = queue.SimpleQueue()
        self.send(id=number, method=method, params=params)
        return number

    def reply(self, number):
        return self._replies[number].get(timeout=90)["result"]

    def start(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments, _meta={"progressToken": "p"})

    def call(self, tool, **arguments):
        return self.reply(self.start(tool, **arguments))

    def cancel(self, number, reason):
        self.send(method="notifications/cancelled", params={"requestId": number, "reason": reason})
        self.reply(self.ask("ping"))


@pytest.fixture(scope="module")
def gate(shared_driver):
    return shared_driver.gate


@pytest.fixture(scope="module")
def site(shared_driver):
    """A project with an environment of its own, which has one module and no pandas."""
    site = shared_driver.site
    venv.create(site.workspace / ".venv", symlinks=True)
    (packages,) = site.workspace.glob(".venv/lib/*/site-packages")
    (packages / "only_here.py").write_text("answer = 42")
    return site


@pytest.fixture(scope="module")
def client(site):
    return Client(site)


def text(result):
    return result["content"][0]["text"]


def approve(gate):
    (waiting,) = eventually(gate.pending)
    gate.answer(waiting.confirmation_id, Answer(approved=True))
    return waiting


def test_the_error_for_an_unknown_tool_names_the_tools_that_are_listed(client):
    listed = {tool["name"] for tool in client.reply(client.ask("tools/list"))["tools"]}
    said = text(client.call("list_variable"))
    named = said.partition("The tools are: ")[2].partition(".")[0].split(", ")
    assert (set(named), "list_variables" in said) == (listed, False)


def test_it_sends_instructions_tools_pictures_and_structured_results(client, site, gate):
    assert 1_000 < len(client.greeting["instructions"]) <= 2_048
    assert "shell" in {tool["name"] for tool in client.reply(client.ask("tools/list"))["tools"]}
    (site.workspace / "card.png").write_bytes(PNG)
    picture = client.call("read_file", path="card.png")
    assert base64.b64decode(picture["content"][1]["data"]).startswith(b"\x89PNG")
    assert "structuredContent" not in picture

    request = client.start("shell", command="echo a > new.txt; exit 3")
    eventually(lambda: any("jupyter nbgate approve" in p["message"] for p in client.progress))
    waiting = approve(gate)
    result = client.reply(request)
    assert result["structuredContent"] == {
        "call_id": waiting.call_id,
        "status": gate.record(waiting.call_id).status,
        "error_code": gate.record(waiting.call_id).result.error_code,
        "exit_code": 3,
        "truncated": False,
        "changes": [{"path": "new.txt", "kind": "added"}],
        "text": text(result),
    }


def test_after_a_timeout_the_card_stays_and_the_same_call_gets_its_outcome(client, site, gate):
    append = {"command": "echo row >> once.txt"}
    request = client.start("shell", **append)
    eventually(lambda: gate.pending() and "once.txt" in client.progress[-1]["message"])
    client.cancel(request, "Request timed out")
    waiting = approve(gate)
    eventually(lambda: site.read("once.txt"))
    assert client.call("shell", **append)["structuredContent"]["call_id"] == waiting.call_id
    assert site.read("once.txt") == "row\n"
    # An outcome is given once. After that, the same request is a new call.
    request = client.start("shell", **append)
    approve(gate)
    assert not client.reply(request)["isError"]
    assert site.read("once.txt") == "row\nrow\n"


def test_a_client_that_gave_up_in_silence_joins_the_card_that_waits(client, site, gate):
    client.start("shell", command="echo row >> silent.txt")
    eventually(gate.pending)
    time.sleep(REPEAT_SECONDS)
    again = client.start("shell", command="echo row >> silent.txt")
    client.reply(client.ask("ping"))
    waiting = approve(gate)
    assert client.reply(again)["structuredContent"]["call_id"] == waiting.call_id
    assert (site.read("silent.txt"), gate.pending()) == ("row\n", [])


def test_a_program_runs_on_after_a_timeout_but_not_after_an_interrupt(client, gate):
    def cancelled(command, reason):
        request = client.start("shell", command=command)
        row = eventually(
            lambda: next((r for r in gate.log(1) if command in str(r.arguments)), None)
        )
        client.cancel(request, reason)
        return row.call_id

    slow = cancelled("sleep 3; echo slept", "McpError: MCP error -32001: Request timed out")
    result = client.call("shell", command="sleep 3; echo slept")
    assert (result["structuredContent"]["call_id"], "slept" in text(result)) == (slow, True)
    endless = cancelled("sleep 600", "The user pressed Escape")
    eventually(lambda: gate.record(endless).status == "cancelled")


def test_programs_get_the_projects_python_and_tables_are_still_read(client, site, gate):
    code = "import only_here, sys; print(only_here.answer, sys.prefix)"
    said = f"42 {site.workspace}/.venv"
    assert said in text(client.call("shell", command=f"python -c '{code}'"))
    assert said in text(client.call("python", code=code))
    assert "No module named 'duckdb'" in text(client.call("python", code="import duckdb"))
    site.write("t.csv", "a,b\n1,2\n3,4\n40,6\n")
    assert "44" in text(client.call("sql", query="SELECT sum(a) FROM 't.csv'"))
    request = client.start("shell", command="sed -i /40/d t.csv")
    assert "1 row removed" in approve(gate).diff
    assert not client.reply(request)["isError"]
    assert client.call("write_file", path=".venv/bin/x", content="")["isError"]


def test_an_active_environment_wins_and_a_forged_one_opens_nothing(shared_driver, monkeypatch):
    root, caller = shared_driver.site.folder / "other", shared_driver.caller()
    private, active = root.with_name("private"), root.with_name("active")
    private.mkdir()
    for folder in (root / ".venv", active):
        venv.create(folder, symlinks=True)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str(active))
    assert with_project_python(caller, root).interpreter.prefixes[0] == str(active)

    monkeypatch.delenv("VIRTUAL_ENV")
    (library,) = root.glob(".venv/lib/*")
    packages = library.rename(library.with_name("python3.10")) / "site-packages"
    old = with_project_python(caller, root)
    assert (old.interpreter.prefixes[0], old.worker_python) == (f"{root}/.venv", caller.interpreter)
    packages.rmdir()
    packages.symlink_to(private)
    (root / ".venv/pyvenv.cfg").write_text(f"home = {private}/bin")
    python = with_project_python(caller, root).interpreter
    assert (python.import_paths, str(private) in python.prefixes) == ((), False)
    (root / ".venv/bin/python").unlink()
    (root / ".venv/bin/python").symlink_to(shared_driver.site.write("../private/key", ""))
    assert with_project_python(caller, root) == caller


def test_a_client_that_leaves_takes_its_cards_with_it(client, gate):
    client.start("write_file", path="left.txt", content="x")
    (waiting,) = eventually(gate.pending)
    client.process.stdin.close()
    assert client.process.wait(60) == 0
    assert gate.record(waiting.call_id).status == "cancelled"
