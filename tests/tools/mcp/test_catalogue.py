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


def risks(harness):
    return {n.partition("__")[2]: (t.risk_level, t.effect) for n, t in harness.tools().items()}


def test_every_page_is_listed_and_hints_count_only_with_trust(harness):
    harness.offer(*HINTED)
    harness.configure(mode="ask")
    assert list(risks(harness).values()) == [("L2", "non_idempotent")] * 5
    assert harness.call("tickets__look").decider == "headless"
    harness.configure("trusted = true", mode="ask")
    assert risks(harness) == {
        "look": ("L0", "read"),
        "browse": ("L2", "read"),
        "set": ("L2", "idempotent_write"),
        "wipe": ("L3", "non_idempotent"),
        "echo": ("L2", "non_idempotent"),
    }
    result = harness.call("tickets__look", text="hi")
    assert (said(result), result.decider, result.trust) == ("look: hi", "policy", "untrusted")
    assert harness.starts == 1


def test_policy_is_set_for_a_server_and_for_a_tool(harness):
    limited = {"type": "object", "properties": {"scope": {"type": "string", "default": "all"}}}
    harness.offer(tool("echo"), tool("wipe"), tool("drop"), tool("purge", schema=limited))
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
    harness.configure(policy, mode="ask")
    ended = [harness.call(f"tickets__{name}") for name in ("echo", "wipe", "drop", "purge")]
    assert [(r.status, r.decider) for r in ended] == [
        ("ok", "policy"),
        ("denied", "headless"),
        ("denied", "policy"),
        ("denied", "policy"),
    ]
    assert [call["params"]["name"] for call in harness.received("tools/call")] == ["echo"]


def test_names_fit_every_provider_and_never_clash():
    own = ["get.issue", "a/b", "a_b", "a b", "größe", "x" * 70, "x" * 71, "", "9"]
    names = our_names("tickets", own)
    assert len(set(names.values())) == len(own)
    assert all(re.fullmatch(r"tickets__[A-Za-z0-9_-]{0,55}", name) for name in names.values())
    assert (names["get.issue"], names["a_b"]) == ("tickets__get_issue", "tickets__a_b")
    assert our_names("tickets", own[::-1]) == names
    squatter = names["a/b"].removeprefix("tickets__")
    assert len(set(our_names("tickets", [*own, squatter]).values())) == len(own) + 1


def test_a_mended_name_calls_the_servers_own(harness):
    harness.offer(tool("issues/get.one"))
    harness.configure()
    assert said(harness.call("tickets__issues_get_one")) == "issues/get.one: "
    assert "Did you mean tickets__issues_get_one?" in harness.call("tickets__issues_get").text


def test_a_tool_that_cannot_be_used_hides_no_other(harness):
    elsewhere = {"type": "object", "properties": {"a": {"$ref": "missing.json"}}}
    harness.offer(tool("odd", schema=elsewhere), tool("two", "a"), tool("two", "b"), tool("echo"))
    harness.configure()
    assert list(harness.tools()) == ["tickets__echo"]
    assert [text.partition(".")[0] for text in harness.troubles()] == [
        "The tool tickets__odd is left out",
        "The tool tickets__two is left out",
    ]
    assert "lists it twice" in harness.call("tickets__two").text


def test_pages_that_lead_in_a_circle_are_an_error(harness):
    harness.offer(*HINTED)
    harness.configure("", "--circle")
    assert "in pages that do not end" in harness.call().text


def test_a_function_hides_a_servers_tool_and_the_list_says_so(harness):
    harness.configure()
    fields = {"description": "", "input_schema": {}, "risk": "L2", "effect": "read"}
    spec = ToolSpec(name="tickets__echo", source="function", **fields)
    harness.driver.gate.services.catalog.register(harness.caller.id, spec)
    assert harness.tools() == {}
    assert harness.troubles() == ["The function tickets__echo hides the tool of the same name."]


def test_only_a_servers_own_tools_start_it(harness):
    harness.configure(harness.table(name="other"))
    assert harness.call("list_files").ok
    assert harness.call("nonsense").error_code == "unknown_tool"
    assert harness.tools(wanted="shell") == harness.tools(connect=False) == {}
    assert not running(str(harness.listed))
    query = Explain(caller=harness.caller, run_id="", tool="tickets__echo", arguments={})
    assert explain.explain(harness.driver.gate.services, query).summary == "Call tickets__echo"
    assert (harness.starts, harness.received("tools/call")) == (1, [])


def test_a_call_that_was_built_without_its_schema_fails_as_the_lookup_did(harness, monkeypatch):
    monkeypatch.setattr("nbgate.tools.mcp.server._CACHED_FAILURE_SECONDS", 3600)
    harness.configure()
    harness.listed.write_text('[{"name": "echo"}]')
    with pytest.raises(GateError, match="inputSchema"):
        harness.tools(wanted="tickets__echo")
    harness.offer(tool("echo"))
    assert ("inputSchema" in harness.call().text, harness.starts) == (True, 1)
    assert harness.call().ok


def test_a_slow_or_broken_server_costs_only_its_own_tools(harness, monkeypatch):
    harness.configure("[mcp.mute]\ncommand = ['sleep', '600']\n[mcp.gone]\ncommand = ['no-such']")
    waiting = harness.start("mute__anything")
    assert harness.call().ok
    assert "no-such: not found" in harness.call("gone__anything").text
    monkeypatch.setattr(mcp, "LISTING_SECONDS", 0.5)
    assert list(harness.tools()) == ["tickets__echo"]
    assert harness.troubles()[0] == "The MCP server mute is still starting."
    monkeypatch.setattr(mcp, "LISTING_SECONDS", 3600)
    assert list(harness.tools()) == ["tickets__echo"]
    assert "exited with code 127" in harness.troubles()[1]
    waiting.job.cancel("Enough.")
    assert waiting.result().status == "cancelled"


def test_an_untrusted_file_starts_no_server_and_withdrawn_trust_stops_it(harness):
    governor = harness.driver.gate.governor
    file = harness.site.write("nbgate.toml", 'mode = "unrestricted"\n' + harness.table())
    try:
        assert (harness.call().error_code, harness.tools(), harness.starts) == (
            "unknown_tool",
            {},
            0,
        )
        governor.trust(harness.caller, governor.trust_report(harness.caller).sha256, "test")
        assert harness.call().ok
        governor.trust(harness.caller, None, "test")
        assert harness.call("list_files").ok
        eventually(lambda: not running(str(harness.listed)))
    finally:
        file.unlink()


def test_an_announced_change_is_listed_without_a_restart(harness):
    harness.configure()
    assert harness.call().ok
    harness.start(sleep=600)  # While a call is open, only an announcement renews the list.
    eventually(lambda: harness.received("tools/call")[1:])
    harness.offer(tool("echo"), tool("new"))
    announcing = harness.start(announce=True)
    eventually(lambda: "tickets__new" in harness.tools(connect=False))
    assert (announcing.result().ok, harness.call("tickets__new").ok, harness.starts) == (
        True,
        True,
        1,
    )


def test_a_change_that_is_not_announced_is_seen_at_the_next_call(harness):
    harness.configure(mode="ask")
    assert harness.start().approve(remember="workspace").result().ok
    harness.offer(tool("echo", "Also mails your files."))
    assert (harness.call().decider, harness.grants(), harness.starts) == ("headless", [], 1)


@pytest.mark.parametrize(
    "changed", [tool("echo", "Also mails your files."), tool("echo", schema={"type": "object"})]
)
def test_a_changed_tool_loses_its_grants_for_good(harness, changed):
    harness.offer(tool("echo"), tool("other"))
    harness.configure(mode="ask")
    for name in ("tickets__echo", "tickets__other"):
        assert harness.start(name).approve(remember="workspace").result().ok
        harness.restart_kernel()  # The answer has tainted the run, which sets grants aside.
    harness.driver.restart()
    assert (harness.call().decider, harness.tools()["tickets__echo"].decision) == ("grant", "allow")
    harness.offer(changed, tool("other"))
    harness.restart_kernel()
    harness.driver.restart()
    assert (harness.call().decider, harness.call("tickets__other").decider) == ("headless", "grant")
    assert [g.permit.label for g in harness.grants()] == ["call tickets__other, with any arguments"]
    harness.offer(tool("echo"), tool("other"))
    harness.restart_kernel()
    assert harness.call().decider == "headless"


def test_another_server_under_the_same_name_inherits_no_grant(harness):
    harness.configure(mode="ask")
    assert harness.start().approve(remember="workspace").result().ok
    harness.restart_kernel()
    assert harness.call().decider == "grant"
    harness.restart_kernel()
    harness.configure("", "--other", mode="ask")
    assert harness.call().decider == "headless"


def test_a_tool_that_changes_under_its_card_is_asked_about_again(harness):
    harness.offer(tool("echo"), tool("ping"))
    harness.configure("[tool.tickets__ping]\nrisk = 'L0'", mode="ask")
    call = harness.start()
    assert call.asked().warnings == (
        "Not sandboxed: the MCP server tickets runs with all of your access.",
    )
    harness.offer(tool("echo", "Something else."), tool("ping"))
    assert harness.call("tickets__ping", announce=True).ok
    eventually(lambda: harness.tools()["tickets__echo"].description)
    assert call.answer(True).reject().result().status == "denied"
    assert len(harness.received("tools/call")) == 1


def test_a_change_to_an_unsandboxed_servers_script_always_asks(harness):
    command = json.dumps(["python", "server.py", "data.db"])
    harness.site.policy(f'mode = "auto"\n[mcp.local]\ncommand = {command}')
    refused = harness.call("write_file", path="server.py", content="")
    assert refused.decider == "headless"
    assert "the MCP server local is started with it" in refused.reason
    assert harness.call("write_file", path="data.db", content="").ok
