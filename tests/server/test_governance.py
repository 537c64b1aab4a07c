import json

import pytest

from tests.support.site import eventually

REGISTER = """
import nbgate
@nbgate.tool
def send(to: str): return "sent"
def decider(tool, **arguments): return nbgate.invoke(tool, arguments).decider
"""


def tools(server, path="tools"):
    return {tool["name"]: tool for tool in server.api("GET", path).json}


def test_the_built_in_tools_are_listed_with_what_policy_says(server):
    server.site.policy('rule = [{decision = "deny", tool = "shell"}]')
    listed = tools(server)
    facts = ("risk_level", "effect", "decision", "builtin", "executable", "source")
    assert [listed["read_file"][f] for f in facts] == ["L0", "read", "allow", True, True, "builtin"]
    assert (listed["write_file"]["decision"], listed["shell"]["decision"]) == ("ask", "deny")


@pytest.mark.slow
def test_a_custom_tools_policy_holds_from_the_next_call_in_every_kernel(server):
    declared = server.api("POST", "tools", {"name": "send", "risk_level": "L0"})
    assert (declared.status, declared.json["executable"]) == (201, False)
    assert "send" not in tools(server, "tools/capabilities")
    kernels = [server.kernel(), server.kernel()]

    def deciders():
        code = REGISTER + "print(decider('send', to='x'))"
        return [kernel.run(code, stdin=False).printed.strip() for kernel in kernels]

    assert deciders() == ["policy", "policy"]
    assert tools(server, "tools/capabilities")["send"]["source"] == "function"
    assert server.invoke("send", {"to": "x"}).json["error_code"] == "not_executable"

    assert server.api("PATCH", "tools/send", {"risk_level": "L3"}).json["decision"] == "ask"
    assert deciders() == ["headless", "headless"]
    assert server.site.script(REGISTER + "print(decider('send', to='x'))") == "headless\n"
    assert server.api("PATCH", "tools/send", {"approvable": False}).json["risk_level"] == "L3"
    assert deciders() == ["policy", "policy"]

    assert server.api("DELETE", "tools/send").status == 204
    assert tools(server)["send"]["risk_level"] == "L2"
    entries = map(json.loads, server.site.cli("audit", "export").stdout.splitlines())
    changes = [entry["data"]["after"] for entry in entries if entry["data"].get("name") == "send"]
    assert changes == [{"risk": "L0"}, {"risk": "L3"}, {"risk": "L3", "approvable": False}, None]

    for kernel in kernels:
        server.request("DELETE", f"api/kernels/{kernel.id}")
    eventually(lambda: "send" not in tools(server))


def test_a_built_in_tool_can_be_edited_and_put_back(server):
    server.api("PATCH", "tools/list_files", {"risk_level": "L2"})
    assert server.invoke("list_files").json["status"] == "requires_confirmation"
    server.api("PATCH", "tools/list_files", {"risk_level": None})
    assert server.invoke("list_files").json["status"] == "completed"


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "tools", {"name": "shell", "risk_level": "L0"}, 409),
        ("POST", "tools", {"name": "capabilities", "risk_level": "L0"}, 409),
        ("POST", "tools", {"name": "drafts", "risk_level": "L0"}, 409),
        ("POST", "tools", {"name": "a/b", "risk_level": "L0"}, 422),
        ("POST", "tools", {"name": "new", "risk_level": "L9"}, 422),
        ("POST", "tools", {"name": "new"}, 422),
        ("PATCH", "tools/shell", {"editable": "no"}, 422),
        ("PATCH", "tools/shell", {"risk": "L0"}, 422),
        ("PATCH", "tools/nothing", {}, 404),
        ("DELETE", "tools/shell", None, 409),
        ("DELETE", "tools/nothing", None, 404),
    ],
)
def test_a_change_that_cannot_be_made_changes_nothing(server, method, path, body, status):
    before = tools(server)
    assert server.api(method, path, body).status == status
    assert tools(server) == before


def test_a_tool_is_declared_once(server):
    body = {"name": "once", "risk_level": "L1"}
    assert [server.api("POST", "tools", body).status for _ in range(2)] == [201, 409]
    server.api("DELETE", "tools/once")


def test_a_save_from_the_editor_carries_trust_only_from_trusted_content(server):
    site = server.site

    def save(text):
        model = {"type": "file", "format": "text", "content": text}
        assert server.request("PUT", "api/contents/nbgate.toml", model).status < 300
        return tools(server)["write_file"]["decision"]

    assert save('mode = "auto"\n') == "ask"
    assert save('mode = "auto" # again\n') == "ask"
    assert site.cli("trust").returncode == 0
    assert save('mode = "auto" # édité\r\n') == "allow"
    site.write("nbgate.toml", 'mode = "unrestricted" # from a pull\n')
    assert save('mode = "unrestricted"\n') == "ask"


def test_a_change_to_a_policy_file_is_audited_with_no_call_made(server):
    server.site.write("nbgate.toml", 'mode = "strange"')
    eventually(lambda: "project/nbgate.toml:1" in server.site.cli("audit", "export").stdout)
