import pytest

from nbgate.core.enums import Mode
from nbgate.core.errors import GateError
from nbgate.core.tool import ToolPolicy
from tests.policy.world import READ, REPORT, rule

LOOSE = """\
mode = "unrestricted"
sandbox.backend = "none"
reviewer.key = "literal-key"
[[rule]]
decision = "allow"
writes = "**"
[[rule]]
decision = "deny"
reads = "private"
"""


def test_with_no_file_the_default_preset_applies(world):
    policy = world.policy
    assert (policy.root, policy.mode, policy.files) == (world.root, "ask", ("preset default",))
    assert (policy.problems, policy.notices, policy.refusal) == ((), (), None)
    assert world.policies.trust_report(world.caller, world.stored) is None


def test_later_layers_win_and_lists_of_paths_add_up(world):
    operator = world.operator('mode = "readonly"\nsandbox = { hide = "a", gpu = true }')
    user = world.user('preset = "strict"\nsandbox.hide = ["b"]\napproval.headless = "wait"')
    own = world.workspace('\nmode = "auto"\nsandbox.gpu = false')
    policy = world.policy
    assert policy.files == ("preset strict", str(operator), str(user), str(own))
    assert (policy.mode, policy.mode_source) == ("auto", f"{own}:2")
    assert (policy.sandbox.hide, policy.sandbox.gpu) == (("a", "b"), False)
    assert (policy.approval.timeout_seconds, policy.approval.headless) == (900, "wait")


def test_an_untrusted_file_only_tightens(world):
    world.workspace(LOOSE, trusted=False)
    assert (world.policy.mode, world.policy.sandbox.backend) == ("ask", "auto")
    assert (world.write("a").decision, world.read("private").decision) == ("ask", "deny")
    assert "is not trusted" in world.policy.notices[0]
    world.workspace('mode = "readonly"', trusted=False)
    assert (world.policy.mode, world.policy.notices) == ("readonly", ())


def test_an_untrusted_files_preset_gives_only_its_deny_and_ask_rules(world):
    world.workspace('preset = "analyst"', trusted=False)
    assert [world.write(path).decision for path in ("data/raw/a", "figures/a")] == ["deny", "ask"]


def test_the_trust_report_lists_what_trust_would_bring(world):
    file = world.workspace(LOOSE, trusted=False)
    report = world.policies.trust_report(world.caller, world.stored)
    assert report.loosens == (
        'line 1: mode = "unrestricted"',
        'line 2: sandbox.backend = "none"',
        'line 3: reviewer.key = "…"',
        "line 4: allow writes=**",
    )
    world.store(trusted={report.file: report.sha256})
    assert (report.file, report.trusted, world.policy.mode) == (str(file), False, "unrestricted")


def test_trust_ends_when_the_content_changes(world):
    world.workspace(LOOSE)
    world.workspace(LOOSE + "#", trusted=False)
    assert world.policy.mode == "ask"


def test_a_broken_file_cannot_be_trusted(world):
    world.workspace("mode =")
    with pytest.raises(GateError, match=r"nbgate\.toml:1"):
        world.policies.trust_report(world.caller, world.stored)


def test_a_file_further_up_tightens_from_its_own_folder(world):
    rules = rule("deny", reads="project/a") + rule("allow", tool="send_report")
    world.put("../nbgate.toml", 'mode = "ask"\n' + rules)
    world.workspace('mode = "unrestricted"')
    assert (world.read("a").decision, world.invoke().decision) == ("deny", "ask")


def test_the_users_file_is_not_also_a_workspace_file(world):
    file = world.user('mode = "auto"')
    world.start_in(file.parent)
    assert (world.policy.files, world.policy.notices) == (("preset default", str(file)), ())


def test_a_switch_of_mode_wins_over_files_for_its_caller_alone(world):
    world.workspace('mode = "readonly"')
    world.store(modes={"another": Mode.AUTO})
    assert world.policy.mode == "readonly"
    world.store(modes={"kernel": Mode.AUTO})
    assert (world.policy.mode, world.policy.mode_source) == ("auto", "%tool mode")


def test_the_cap_bounds_modes_and_switches(world):
    world.operator('[operator]\nmax_mode = "ask"')
    world.user('mode = "auto"\n[operator]\nmax_mode = "unrestricted"')
    world.store(modes={"kernel": Mode.UNRESTRICTED})
    policy = world.policy
    assert (policy.mode, policy.max_mode, len(policy.notices)) == ("ask", "ask", 3)
    policy.check_mode(Mode.READONLY)
    with pytest.raises(GateError, match="no mode above ask"):
        policy.check_mode(Mode.AUTO)


def test_the_cap_bounds_allow_rules_but_not_the_operators_own(world):
    world.operator('operator.max_mode = "auto"\n' + rule("allow", command="ls"))
    world.user(rule("allow", writes="/**") + rule("allow", command="make"))
    found = [world.write("a"), world.write("../a"), world.shell("make"), world.shell("ls")]
    assert [verdict.decision for verdict in found] == ["allow", "ask", "ask", "allow"]


def test_the_cap_bounds_risk_edits(world):
    world.operator('operator.max_mode = "auto"')
    world.user('tool.send_report.risk = "L0"')
    policy = world.policy
    assert (world.invoke().decision, policy.spec(REPORT).risk) == ("ask", "L2")
    assert "cannot lower the risk of send_report" in policy.notices[0]
    policy.check_edit("read_file", ToolPolicy(risk="L1"), READ)
    with pytest.raises(GateError, match="from L2 to L1"):
        policy.check_edit("send_report", ToolPolicy(risk="L1"))


def test_a_risk_edit_does_not_slip_past_the_operators_rule_on_risk(world):
    world.operator(rule("deny", risk="L2"))
    world.user('tool.send_report.risk = "L0"')
    assert world.invoke().decision == "deny"


def test_locked_settings_keep_the_operators_values(world):
    world.operator(
        'operator.lock = ["mode", "sandbox.backend", "approval", "tool.send_report", "rule"]\n'
        'tool.send_report.risk = "L3"'
    )
    file = world.user(
        'preset = "strict"\nsandbox = { backend = "none", gpu = true }\nmode = "auto"\n'
        'tool.send_report.risk = "L0"\n' + rule("allow", tool="read_file")
    )
    world.store(modes={"kernel": Mode.AUTO}, tools={"send_report": ToolPolicy(risk="L0")})
    policy = world.policy
    assert (policy.mode, policy.sandbox.backend, policy.sandbox.gpu) == ("ask", "auto", True)
    assert (policy.approval.timeout_seconds, policy.tool("send_report").risk) == (3600, "L3")
    assert f"{file}:2: `sandbox.backend` is ignored: the operator has locked it." in policy.notices
    assert world.read("a").rule is None
    with pytest.raises(GateError, match="locked `prompt`"):
        policy.check_edit("send_report", ToolPolicy(prompt="Who?"))
    with pytest.raises(GateError, match="locked the mode"):
        policy.check_mode(Mode.AUTO)


def test_a_locked_preset_stays(world):
    world.operator('preset = "strict"\noperator.lock = "preset"')
    world.user('preset = "default"')
    assert world.policy.files[0] == "preset strict"


def test_stored_edits_stand_between_the_users_file_and_the_workspaces(world):
    world.user('[tool.send_report]\nrisk = "L1"\nrequired = "to"\neffect = "Read"')
    world.workspace('tool.send_report.prompt = "workspace"')
    world.store(tools={"send_report": ToolPolicy(risk="L3", prompt="stored", untrusted=True)})
    tool, spec = world.policy.tool("send_report"), world.policy.spec(REPORT)
    assert (tool.risk, tool.required, tool.prompt) == ("L3", ("to",), "workspace")
    assert (spec.risk, spec.effect, spec.untrusted) == ("L3", "read", True)


def test_a_key_is_not_sent_to_a_url_that_another_layer_gives(world):
    world.user('model = { url = "https://a.example.org", key = "k", model = "m" }')
    world.workspace('model.url = "https://b.example.org"')
    assert (world.policy.model.key, world.policy.model.model) == (None, "m")


def test_the_version_follows_what_bears_on_verdicts(world):
    versions = [world.policy.version]
    for change in (
        lambda: world.workspace(rule("allow", tool="x"), trusted=False),
        lambda: world.workspace(rule("allow", tool="x")),
        lambda: world.store(modes={"kernel": Mode.AUTO}),
        lambda: world.store(tools={"x": ToolPolicy(risk="L3")}),
    ):
        change()
        versions.append(world.policy.version)
    world.store(revision=99)
    assert (len(set(versions)), world.policy.version) == (5, versions[-1])


def test_a_candidate_stands_in_for_the_workspace_file_and_leaves_no_trace(world):
    world.workspace(rule("deny", writes="a"))
    before = world.policy.version
    world.changes.clear()
    draft = world.put("drafts/new.toml", rule("allow", writes="a", match="a"))
    policy = world.policies.candidate(draft, world.caller, world.stored)
    assert policy.judge(world.call(READ), READ, [policy.writing("a")]).decision == "allow"
    assert (policy.examples, world.policy.version, world.changes) == (1, before, [])


def test_the_operators_file_is_a_candidate_for_its_own_layer(world):
    file = world.operator('operator.max_mode = "readonly"')
    policy = world.policies.candidate(file, world.caller, world.stored)
    assert (policy.max_mode, policy.files) == ("readonly", ("preset default", str(file)))


def test_a_candidate_that_is_missing_is_a_problem(world):
    policy = world.policies.candidate(world.root / "no.toml", world.caller, world.stored)
    assert "no such file" in policy.refusal


@pytest.mark.parametrize(
    ("operator", "why"),
    [
        ('operator.max_mode = "ask"', "no mode above ask"),
        ('operator.lock = "tool"', "locked the settings of tools"),
        (rule("ask", risk="L2"), "rule on L2"),
    ],
)
def test_a_servers_risk_and_hints_stay_within_the_operators_limits(world, operator, why):
    table = "command = ['a']\nrisk = 'L0'\ntrusted = true\n"
    world.user(f"[mcp.own]\n{table}[mcp.careful]\ncommand = ['a']\nrisk = 'L3'")
    assert (world.policy.mcp["own"].risk, world.policy.mcp["own"].trusted) == ("L0", True)
    world.operator(f"{operator}\n[mcp.theirs]\n{table}")
    found = {name: (server.risk, server.trusted) for name, server in world.policy.mcp.items()}
    assert found == {"theirs": ("L0", True), "own": (None, False), "careful": ("L3", False)}
    assert [why in notice for notice in world.policy.notices] == [True, True]


def test_the_trust_report_shows_a_server_but_no_header_that_is_written_out(world):
    headers = "{ Key = 'literal-key', Token = '${TOKEN}' }"
    world.workspace(f"[mcp.a]\nurl = 'https://example.org'\nheaders = {headers}", trusted=False)
    (line,) = world.policies.trust_report(world.caller, world.stored).loosens
    assert ("example.org" in line, "${TOKEN}" in line, "literal-key" in line) == (True, True, False)
