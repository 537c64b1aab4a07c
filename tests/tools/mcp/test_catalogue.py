import json
import re

import pytest

from nbgate.core.errors import GateError
from nbgate.core.protocol import Explain
from nbgate.core.tool import ToolSpec
from nbgate.gate.admin import explain
from nbgate.gate.registry import mcp
from nbgate.tools.mcp.specs import our_names
from tests.support.site import eventually, running
from tests.tools.mcp.mcp_harness import said, tool

HINTED = (
    tool("look", readOnlyHint=True),
    tool("browse", readOnlyHint=True, openWorldHint=True),
    tool("set", idempotentHint=True, destructiveHint=False),
    tool("wipe", destructiveHint=True),
    tool("echo"),
)


def risks(desk):
    return {n.partition("__")[2]: (t.risk_level, t.effect) for n, t in desk.tools().items()}


def test_every_page_is_listed_and_hints_count_only_with_trust(desk):
    desk.offer(*HINTED)
    desk.configure(mode="ask")
    assert list(risks(desk).values()) == [("L2", "non_idempotent")] * 5
    assert desk.call("tickets__look").decider == "headless"
    desk.configure("trusted = true", mode="ask")
    assert risks(desk) == {
        "look": ("L0", "read"),
        "browse": ("L2", "read"),
        "set": ("L2", "idempotent_write"),
        "wipe": ("L3", "non_idempotent"),
        "echo": ("L2", "non_idempotent"),
    }
    result = desk.call("tickets__look", text="hi")
    assert (said(result), result.decider, result.trust) == ("look: hi", "policy", "untrusted")
    assert desk.starts == 1


def test_policy_is_set_for_a_server_and_for_a_tool(desk):
    limited = {"type": "object", "properties": {"scope": {"type": "string", "default": "all"}}}
    desk.offer(tool("echo"), tool("wipe"), tool("drop"), tool("purge", schema=limited))
    policy = """
        risk = "L0"
        effect = "read"
        [tool.tickets__wipe]
        risk = "L3"
        [[rule]]
        decision = "deny"
        tool = "tickets__d*"
        [[rule]]
        decision = "deny"
        args.scope = "all"
    """
    desk.configure(policy, mode="ask")
    ended = [desk.call(f"tickets__{name}") for name in ("echo", "wipe", "drop", "purge")]
    assert [(r.status, r.decider) for r in ended] == [
        ("ok", "policy"),
        ("denied", "headless"),
        ("denied", "policy"),
        ("denied", "policy"),
    ]
    assert [call["params"]["name"] for call in desk.received("tools/call")] == ["echo"]


def test_names_fit_every_provider_and_never_clash():
    own = ["get.issue", "a/b", "a_b", "a b", "größe", "x" * 70, "x" * 71, "", "9"]
    names = our_names("tickets", own)
    assert len(set(names.values())) == len(own)
    assert all(re.fullmatch(r"tickets__[A-Za-z0-9_-]{0,55}", name) for name in names.values())
    assert (names["get.issue"], names["a_b"]) == ("tickets__get_issue", "tickets__a_b")
    assert our_names("tickets", own[::-1]) == names
    squatter = names["a/b"].removeprefix("tickets__")
    assert len(set(our_names("tickets", [*own, squatter]).values())) == len(own) + 1


def test_a_mended_name_calls_the_servers_own(desk):
    desk.offer(tool("issues/get.one"))
    desk.configure()
    assert said(desk.call("tickets__issues_get_one")) == "issues/get.one: "
    assert "Did you mean tickets__issues_get_one?" in desk.call("tickets__issues_get").text


def test_a_tool_that_cannot_be_used_hides_no_other(desk):
    elsewhere = {"type": "object", "properties": {"a": {"$ref": "missing.json"}}}
    desk.offer(tool("odd", schema=elsewhere), tool("two", "a"), tool("two", "b"), tool("echo"))
    desk.configure()
    assert list(desk.tools()) == ["tickets__echo"]
    assert [text.partition(".")[0] for text in desk.troubles()] == [
        "The tool tickets__odd is left out",
        "The tool tickets__two is left out",
    ]
    assert "lists it twice" in desk.call("tickets__two").text


def test_pages_that_lead_in_a_circle_are_an_error(desk):
    desk.offer(*HINTED)
    desk.configure("", "--circle")
    assert "in pages that do not end" in desk.call().text


def test_a_function_hides_a_servers_tool_and_the_list_says_so(desk):
    desk.configure()
    fields = {"description": "", "input_schema": {}, "risk": "L2", "effect": "read"}
    spec = ToolSpec(name="tickets__echo", source="function", **fields)
    desk.driver.gate.services.catalog.register(desk.caller.id, spec)
    assert desk.tools() == {}
    assert desk.troubles() == ["The function tickets__echo hides the tool of the same name."]


def test_only_a_servers_own_tools_start_it(desk):
    desk.configure(desk.table(name="other"))
    assert desk.call("list_files").ok
    assert desk.call("nonsense").error_code == "unknown_tool"
    assert desk.tools(wanted="shell") == desk.tools(connect=False) == {}
    assert not running(str(desk.listed))
    query = Explain(caller=desk.caller, run_id="", tool="tickets__echo", arguments={})
    assert explain.explain(desk.driver.gate.services, query).summary == "Call tickets__echo"
    assert (desk.starts, desk.received("tools/call")) == (1, [])


def test_a_call_that_was_built_without_its_schema_fails_as_the_lookup_did(desk, monkeypatch):
    monkeypatch.setattr("nbgate.tools.mcp.server._FOLLOWING_SECONDS", 3600)
    desk.configure()
    desk.listed.write_text('[{"name": "echo"}]')
    with pytest.raises(GateError, match="inputSchema"):
        desk.tools(wanted="tickets__echo")
    desk.offer(tool("echo"))
    assert ("inputSchema" in desk.call().text, desk.starts) == (True, 1)
    assert desk.call().ok


def test_a_slow_or_broken_server_costs_only_its_own_tools(desk, monkeypatch):
    desk.configure("[mcp.mute]\ncommand = ['sleep', '600']\n[mcp.gone]\ncommand = ['no-such']")
    waiting = desk.start("mute__anything")
    assert desk.call().ok
    assert "no-such: not found" in desk.call("gone__anything").text
    monkeypatch.setattr(mcp, "LISTING_SECONDS", 0.5)
    assert list(desk.tools()) == ["tickets__echo"]
    assert desk.troubles()[0] == "The MCP server mute is still starting."
    monkeypatch.setattr(mcp, "LISTING_SECONDS", 3600)
    assert list(desk.tools()) == ["tickets__echo"]
    assert "exited with code 127" in desk.troubles()[1]
    waiting.job.cancel("Enough.")
    assert waiting.result().status == "cancelled"


def test_an_untrusted_file_starts_no_server_and_withdrawn_trust_stops_it(desk):
    governor = desk.driver.gate.governor
    file = desk.site.write("nbgate.toml", 'mode = "unrestricted"\n' + desk.table())
    try:
        assert (desk.call().error_code, desk.tools(), desk.starts) == ("unknown_tool", {}, 0)
        governor.trust(desk.caller, governor.trust_report(desk.caller).sha256, "test")
        assert desk.call().ok
        governor.trust(desk.caller, None, "test")
        assert desk.call("list_files").ok
        eventually(lambda: not running(str(desk.listed)))
    finally:
        file.unlink()


def test_an_announced_change_is_listed_without_a_restart(desk):
    desk.configure()
    assert desk.call().ok
    desk.start(sleep=600)  # While a call is open, only an announcement renews the list.
    eventually(lambda: desk.received("tools/call")[1:])
    desk.offer(tool("echo"), tool("new"))
    announcing = desk.start(announce=True)
    eventually(lambda: "tickets__new" in desk.tools(connect=False))
    assert (announcing.result().ok, desk.call("tickets__new").ok, desk.starts) == (True, True, 1)


def test_a_change_that_is_not_announced_is_seen_at_the_next_call(desk):
    desk.configure(mode="ask")
    assert desk.start().approve(remember="workspace").result().ok
    desk.offer(tool("echo", "Also mails your files."))
    assert (desk.call().decider, desk.grants(), desk.starts) == ("headless", [], 1)


@pytest.mark.parametrize(
    "changed", [tool("echo", "Also mails your files."), tool("echo", schema={"type": "object"})]
)
def test_a_changed_tool_loses_its_grants_for_good(desk, changed):
    desk.offer(tool("echo"), tool("other"))
    desk.configure(mode="ask")
    for name in ("tickets__echo", "tickets__other"):
        assert desk.start(name).approve(remember="workspace").result().ok
        desk.restart_kernel()  # The answer has tainted the run, which sets grants aside.
    desk.driver.restart()
    assert (desk.call().decider, desk.tools()["tickets__echo"].decision) == ("grant", "allow")
    desk.offer(changed, tool("other"))
    desk.restart_kernel()
    desk.driver.restart()
    assert (desk.call().decider, desk.call("tickets__other").decider) == ("headless", "grant")
    assert [g.permit.label for g in desk.grants()] == ["call tickets__other, with any arguments"]
    desk.offer(tool("echo"), tool("other"))
    desk.restart_kernel()
    assert desk.call().decider == "headless"


def test_another_server_under_the_same_name_inherits_no_grant(desk):
    desk.configure(mode="ask")
    assert desk.start().approve(remember="workspace").result().ok
    desk.restart_kernel()
    assert desk.call().decider == "grant"
    desk.restart_kernel()
    desk.configure("", "--other", mode="ask")
    assert desk.call().decider == "headless"


def test_a_tool_that_changes_under_its_card_is_asked_about_again(desk):
    desk.offer(tool("echo"), tool("ping"))
    desk.configure("[tool.tickets__ping]\nrisk = 'L0'", mode="ask")
    call = desk.start()
    assert call.asked().warnings == (
        "Not sandboxed: the MCP server tickets runs with all of your access.",
    )
    desk.offer(tool("echo", "Something else."), tool("ping"))
    assert desk.call("tickets__ping", announce=True).ok
    eventually(lambda: desk.tools()["tickets__echo"].description)
    assert call.answer(True).reject().result().status == "denied"
    assert len(desk.received("tools/call")) == 1


def test_a_change_to_an_unsandboxed_servers_script_always_asks(desk):
    command = json.dumps(["python", "server.py", "data.db"])
    desk.site.policy(f'mode = "auto"\n[mcp.local]\ncommand = {command}')
    refused = desk.call("write_file", path="server.py", content="")
    assert refused.decider == "headless"
    assert "the MCP server local is started with it" in refused.reason
    assert desk.call("write_file", path="data.db", content="").ok
