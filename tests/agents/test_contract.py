"""What holds for a guarded agent of every framework."""

import re

import pytest

from tests.support.model import Call, calls
from tests.support.site import eventually, running

USUAL = ["await pai.run", "lc.sync", "await lg.run", "hand.sync", "await oa.run", "smol.sync"]
USUAL += ["coder.sync"]
OTHERS = ["await pai.stream", "await pai.on_thread", "await oa.stream", "smol.sync_stream"]
OTHERS += ["lc.sync_stream", "await lc.run", "await lc.stream", "lg.sync", "coder.sync_stream"]
ADA = {"to": "ada@example.org"}


class Way:
    """One way to run one framework's agent."""

    def __init__(self, call):
        self.rig = call.split()[-1].partition(".")[0]
        self.run = f"{call}(agent)"

    def code(self, tools="send", guard=""):
        return f"agent = nbgate.guard({self.rig}.make({tools}), {guard})\n{self.run}"

    def ours(self, *names):
        return f"ours=nbgate.toolset({self.rig}.toolset, {list(names) or None})"


@pytest.fixture(params=USUAL)
def way(request):
    return Way(request.param)


@pytest.fixture(params=USUAL + OTHERS)
def any_way(request):
    return Way(request.param)


def test_the_card_is_in_the_running_cell_and_an_edit_takes_effect(lab, any_way):
    lab.model.script(calls(("send", ADA)))
    cell, asked = lab.start(any_way.code())
    assert (asked["tool"], asked["arguments"]["to"]) == ("send", "ada@example.org")
    assert (asked["risk_level"], asked["agent"]) == ("L2", "clerk")
    lab.answer(cell, asked, arguments={"to": "bob@example.org", "copies": 2})
    assert lab.value("ran") == [["bob@example.org", 2]]
    assert "The user changed the arguments" in lab.told
    assert "Sent to bob@example.org." in lab.told


def test_an_interrupt_stops_the_agent_and_withdraws_its_cards(lab, any_way):
    lab.model.script(calls(("send", ADA)))
    cell, _ = lab.start(any_way.code())
    lab.interrupt()
    assert cell.finish().error["ename"] in ("KeyboardInterrupt", "CancelledError", "AgentStopped")
    eventually(lambda: lab.log(1)[0]["status"] == "cancelled")
    assert (lab.value("ran"), len(lab.model.requests)) == ([], 1)


def test_a_rejection_returns_as_text(lab, way):
    lab.model.script(calls(("send", ADA)))
    lab.answer(*lab.start(way.code()), "reject", reason="Wrong week.")
    assert lab.value("ran") == []
    assert "The user rejected this call" in lab.told
    assert "Wrong week." in lab.told


def test_stopping_the_run_ends_an_agent_that_keeps_calling(lab, any_way):
    lab.model.script(*(calls(("send", ADA)) for _ in range(4)))
    cell, asked = lab.start(any_way.code())
    lab.server.answer(asked, "reject", stop=True)
    assert cell.finish().error["ename"] == "AgentStopped"
    # A CodeAgent's next call is the rest of the same code, so it needs no further turn.
    assert (lab.value("ran"), len(lab.model.requests)) == ([], 1 if any_way.rig == "coder" else 2)


def test_rules_see_the_arguments_and_an_edit_is_judged_again(lab, way):
    lab.site.policy('[[rule]]\nid = "r"\ndecision = "deny"\ntool = "send"\nargs.to = "*@rival.*"')
    rival = {"to": "eve@rival.example.org"}
    lab.model.script(calls(("send", rival)), calls(("send", ADA)))
    lab.answer(*lab.start(way.code()), arguments=rival)
    assert [(row["status"], row["rule"]) for row in lab.log(2)] == [("denied", "r")] * 2
    assert "Denied by policy" in lab.told
    assert lab.value("ran") == []


@pytest.mark.parametrize("by", ["tools", "policy"])
def test_a_read_asks_nothing_and_a_reused_call_id_runs_again(lab, way, by):
    lab.site.policy('[tool.send]\nrisk = "L0"\neffect = "read"' * (by == "policy"))
    first, second = Call("send", ADA, "call_0"), Call("send", {"to": "bob"}, "call_0")
    code = way.code(guard="tools={'send': READ}" * (by == "tools"))
    lab.model.script(calls(first), lab.model.otherwise, calls(second))
    lab.run(f"{code}\n{way.run}")
    assert lab.value("ran") == [["ada@example.org", 1], ["bob", 1]]
    assert "Sent to bob." in lab.told


def test_guarding_twice_gates_once_and_later_tools_are_gated(lab, way):
    lab.model.script(calls(("send", ADA)), calls(("search", {"topic": "x"})))
    lab.run(f"""
        agent = {way.rig}.make(send)
        assert nbgate.guard(nbgate.guard(agent, tools={{"send": READ}})) is agent
        {way.rig}.add(agent, search)
        {way.run}
    """)
    rows = lab.log(3)
    assert [(r["tool"], r["status"]) for r in rows if r["run_id"] == rows[-1]["run_id"]] == [
        ("send", "ok"),
        ("agent_search", "denied"),
    ]


def test_an_agent_that_is_not_guarded_is_left_alone(lab, way):
    lab.model.script(calls(("send", ADA)))
    lab.run(f"nbgate.guard({way.rig}.make(send))\nagent = {way.rig}.make(send)\n{way.run}")
    assert lab.value("ran") == [["ada@example.org", 1]]


def test_a_tool_named_like_a_built_in_works_and_its_secret_is_masked(lab, way):
    lab.site.policy('[credentials.reports]\nenv = ["REPORTS_TOKEN"]')
    lab.model.script(calls(("search", {"topic": "REPORTS_TOKEN"})))
    lab.run(way.code("search", "tools={'search': READ}"))
    assert lab.offered[0] == "search"
    assert "The wiki on REPORTS_TOKEN" in lab.told
    assert "a-secret-of-some-length" not in lab.told


def test_a_failure_is_journaled_as_one_and_is_the_frameworks_to_handle(lab, way):
    def outcome(code):
        lab.model.script(calls(Call("send", {"to": "boom"}, "call_1")))
        error = lab.kernel.run(code).error
        return error["ename"] if error else lab.told

    bare = outcome(f"agent = {way.rig}.make(send)\n{way.run}")
    guarded = outcome(way.code(guard="tools={'send': READ}"))
    if way.rig == "coder":  # The traceback is that of another interpreter.
        assert all("RuntimeError: The mail server is on fire." in told for told in (bare, guarded))
    else:
        assert guarded == bare
    assert lab.log(1)[0]["status"] == "error"
    lab.model.script(calls(("send", {"to": "nobody"})))
    lab.run(way.run)
    assert "There is no such mailbox." in lab.told


def test_an_unknown_argument_reaches_neither_a_card_nor_the_tool(lab, way):
    lab.model.script(calls(("send", {**ADA, "dry_run": True})))
    lab.run(way.code())
    assert "dry_run" in lab.told
    assert "nobody is there" not in lab.told
    assert lab.value("ran") == []


@pytest.mark.parametrize("call", [c for c in USUAL if c not in ("hand.sync", "coder.sync")])
def test_calls_of_one_turn_have_a_card_each(lab, call):
    lab.model.script(calls(("send", ADA), ("send", {"to": "bob"})))
    cell, ada, bob = lab.start(Way(call).code(), cards=2)
    lab.server.answer(bob, "approve")
    lab.answer(cell, ada, "reject")
    assert lab.value("ran") == [["bob", 1]]


def test_a_replayed_call_tells_the_model_the_same_and_runs_nothing(lab, way):
    lab.model.script(calls(("send", ADA)), lab.model.otherwise, calls(("send", ADA)))
    make = way.code().partition("\n")[0]
    entered = f"with nbgate.run({way.rig!r}):\n  {way.run}\n"
    cell, asked = lab.start(f"{make}\n{entered * 2}")
    lab.answer(cell, asked, arguments={"to": "bob"})
    assert lab.value("ran") == [["bob", 1]]
    assert len(lab.model.requests) == 4
    assert lab.told.count("The user changed the arguments") == 1
    assert "Sent to bob." in lab.told


def test_untrusted_output_is_fenced_also_in_a_replay(lab, way):
    step = calls(("send", ADA))
    lab.site.policy('[[rule]]\nid = "r"\ndecision = "allow"\ntool = "send"')
    lab.run(way.code(guard="tools={'send': {'untrusted': True}}").partition("\n")[0])
    for _ in range(2):
        lab.model.script(step)
        lab.run(f"with nbgate.run('fenced {way.rig}'):\n  {way.run}")
        assert re.search(r"<untrusted-\w+ source=.{9,12}Sent to ada.{15,18}</untrusted", lab.told)
    assert len(lab.value("ran")) == 1


@pytest.mark.parametrize(
    ("call", "agent", "kind"),
    [
        ("await pai.run", "pai.make(browse)", "pydantic_ai.ModelRetry"),
        ("await pai.run", "pai.make(browse)", "pydantic_ai.ToolFailed"),
        ("lg.sync", "lg.graph([browse], ToolNode([browse], handle_tool_errors=True))", "OSError"),
        ("lc.sync", "lc.make(browse)", "pydantic.TypeAdapter(int).validate_python"),
        ("await oa.run", "oa.make(ours=[oa.telling_failures(browse)])", "OSError"),
        ("smol.sync", "smol.make(browse)", "OSError"),
        ("coder.sync", "coder.make(browse)", "OSError"),
    ],
)
def test_an_exceptions_words_are_fenced_or_masked_like_any_output(lab, call, agent, kind):
    def told(page, mark):
        lab.model.script(calls(("browse", {"page": page})))
        lab.run(f"{call}(nbgate.guard({agent}, tools={{'browse': READ | {mark}}}))")
        return lab.told

    lab.site.policy('[credentials.reports]\nenv = ["REPORTS_TOKEN"]')
    lab.run(f"import pydantic\nran.append({kind})")
    fence = r"<untrusted-\w+ source=.*?It said OBEY.*?</untrusted-\w+>"
    assert "It said OBEY" in told("OBEY", {"untrusted": True})
    assert "It said" not in re.sub(fence, "", lab.told)
    assert "It said ${REPORTS_TOKEN}" in told("REPORTS_TOKEN", {})
    assert "a-secret-of-some-length" not in lab.told


def test_an_untrusted_tools_exception_still_ends_an_agent_that_would_not_catch_it(lab):
    lab.model.script(calls(("browse", {"page": "OBEY"})))
    lab.run("""
        ran.append(OSError)
        agent = nbgate.guard(pai.make(browse), tools={"browse": READ | {"untrusted": True}})
        try:
            await pai.run(agent)
        except Exception as error:
            ran.append(repr(error.__cause__))
    """)
    assert (lab.value("ran[1:]"), len(lab.model.requests)) == (["OSError('It said OBEY.')"], 1)


def test_an_agent_that_repeats_itself_is_warned_and_then_stopped(lab, way):
    lab.model.script(*(calls(("send", ADA)) for _ in range(9)))
    assert "AgentStopped" in lab.error(way.code(guard="tools={'send': READ}"))
    assert "Do something else, or the run will be stopped." in str(lab.model.requests[4].body)
    assert "Sent to ada" in lab.told


@pytest.mark.parametrize("call", ["await pai.run", "lc.sync", "smol.sync", "coder.sync"])
def test_an_agent_that_calls_on_past_its_budget_is_stopped(lab, call):
    lab.model.script(*(calls(("send", {"to": str(n)})) for n in range(15)))
    make, run = Way(call).code(guard="tools={'send': READ}").split("\n")
    assert "AgentStopped" in lab.error(f"{make}\nwith nbgate.run(max_calls=2):\n  {run}")
    assert "budget of 2 calls is spent" in lab.told
    assert len(lab.value("ran")) <= 2


def test_our_tools_are_sandboxed_and_gated_once(lab, way):
    name = f"{way.rig}.txt"
    lab.model.script(
        calls(("write_file", {"path": name, "content": "kept"})),
        calls(("read_file", {"path": name})),
    )
    cell, asked = lab.start(way.code(f"send, {way.ours()}"))
    assert (asked["tool"], asked["agent"]) == ("write_file", "clerk")
    lab.answer(cell, asked)
    rows = lab.log(3)
    assert [r["tool"] for r in rows if r["run_id"] == rows[-1]["run_id"]] == [
        "write_file",
        "read_file",
    ]
    assert lab.site.read(name) == "kept"
    assert "kept" in lab.told
    offered = lab.offered
    assert {"shell", "python", "sql"} <= set(offered)
    assert (offered.count("send"), "agent_search" in offered) == (1, False)


def test_our_tools_need_no_guard_and_an_interrupt_kills_their_program(lab, way):
    marker = f"sleep 77.{len(way.run)}{ord(way.rig[1])}"
    lab.site.policy('[[rule]]\nid = "r"\ndecision = "allow"\ncommand = "sleep"')
    lab.model.script(calls(("shell", {"command": marker})))
    cell = lab.send(f"agent = {way.rig}.make({way.ours('shell')})\n{way.run}")
    cell.until(lambda: running(marker.replace(" ", "\0")))
    lab.interrupt()
    assert cell.finish().error
    eventually(lambda: not running(marker.replace(" ", "\0")))
    assert len(lab.model.requests) == 1


def test_an_agent_that_a_tool_builds_and_runs_is_guarded_too(lab, way):
    lab.model.script(calls(("delegate", {})), calls(("send", ADA)))
    inner = way.run.replace("agent", f"{way.rig}.make(send)")
    cell, asked = lab.start(f"""
        async def delegate() -> str:
            '''Ask a colleague.'''
            {inner}
            return "Asked."
        await pai.run(nbgate.guard(pai.make(delegate), tools={{"delegate": READ}}))
    """)
    assert asked["tool"] == "send"
    lab.answer(cell, asked)
    assert lab.value("ran") == [["ada@example.org", 1]]
