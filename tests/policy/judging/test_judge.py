import pytest

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Risk
from tests.policy.world import REPORT, WRITE, rule, spec_of

FETCH, SQL = spec_of("fetch", Risk.L2), spec_of("sql", Risk.L0)
LOOKUP = spec_of("lookup", Risk.L2, source="function")


def host(name, **fields):
    return Action(kind=ActionKind.HOST, subject=name, risk=Risk.L2, **fields)


def statement(source, kind):
    return Action(kind=ActionKind.SQL, subject="...", risk=Risk.L0, source=source, sql=kind)


@pytest.mark.parametrize(
    ("mode", "row"),
    [
        ("readonly", "allow deny deny deny"),
        ("ask", "allow ask ask ask"),
        ("auto", "allow allow ask ask"),
        ("unrestricted", "allow allow allow allow"),
    ],
)
def test_with_no_rule_the_mode_decides_by_risk(world, mode, row):
    world.user(f'mode = "{mode}"')
    assert [world.invoke(spec_of("t", risk)).decision for risk in Risk] == row.split()


def test_the_strictest_rule_wins_and_all_are_reported_with_their_lines(world):
    file = world.user(
        rule("allow", id="a", writes="data/**")
        + rule("deny", id="d", writes="data/raw/**", reason="Raw data is never changed")
        + rule("ask", id="q", tool="write_*")
    )
    verdict = world.write("data/raw/x.csv")
    assert (verdict.decision, verdict.decider, verdict.rule.id) == ("deny", "policy", "d")
    assert (
        verdict.reason == "The rule `d` denies `write data/raw/x.csv`. Raw data is never changed."
    )
    found = [(ref.id, ref.file, ref.line) for ref in verdict.findings[0].rules]
    assert found == [("d", str(file), 5), ("q", str(file), 10), ("a", str(file), 1)]


def test_a_call_gets_the_strictest_of_its_actions(world):
    world.user(rule("allow", command="grep") + rule("ask", command="rm"))
    assert world.shell(r'grep -E "a|b" f.csv').decision == "allow"
    verdict = world.shell("rm x | grep y")
    assert (verdict.decision, verdict.permits) == ("ask", ())
    assert "`run rm x`" in verdict.reason
    assert [finding.decision for finding in verdict.findings] == ["ask", "allow"]


def test_a_call_with_no_actions_is_judged_as_itself(world):
    assert world.judge(REPORT).findings[0].label == "call send_report"


@pytest.mark.parametrize("decision", ["allow", "ask"])
def test_no_rule_lifts_readonly(world, decision):
    world.user('mode = "readonly"\n' + rule(decision, writes="**"))
    assert world.write("a.csv").decision == "deny"


def test_deny_and_ask_rules_hold_in_unrestricted_mode(world):
    world.user('mode = "unrestricted"\n' + rule("deny", writes="a") + rule("ask", reads="b"))
    assert (world.write("a").decision, world.read("b").decision) == ("deny", "ask")


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ("git push", "deny"),
        ("cd x && git push origin", "deny"),
        ("/usr/bin/git push", "deny"),
        ("env A=1 git 'push'", "deny"),
        ("git -C x push", "ask"),
        ("git --no-pager -c a=b push", "ask"),
        ("git $verb", "ask"),
        ("$program push", "ask"),
        ("rm -rf x", "deny"),
        ("rm -fr x", "ask"),
        ("rm x -f -r", "ask"),
        ("pip install x --upgr", "ask"),
        ("rm -f x", "allow"),
        ("pip install x", "allow"),
        ("echo git push", "allow"),
        ('git commit -m "$message"', "allow"),
        ("git -C x log --grep push", "allow"),
    ],
)
def test_a_deny_rule_on_a_command_asks_about_other_spellings(world, text, decision):
    denied = ["git push", "rm -rf", "pip install --upgrade"]
    world.user('mode = "unrestricted"\n' + rule("deny", id="no", command=denied))
    verdict = world.shell(text)
    assert (verdict.decision, verdict.permits) == (decision, ())
    assert ("`no`" in verdict.reason) == (decision != "allow")


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ("git status -s", "allow"),
        ("git status $more", "allow"),
        ("./git status", "ask"),
        ("git -c core.pager=x status", "ask"),
        ("git $verb", "ask"),
        ("git status > out.txt", "ask"),
        ("git status $(touch x)", "ask"),
        ("git status 'unclosed", "ask"),
    ],
)
def test_an_allow_rule_needs_the_very_words_and_covers_only_the_command(world, text, decision):
    world.user(rule("allow", command="git status"))
    assert world.shell(text).decision == decision


def test_a_redirect_to_an_unknown_path_asks_if_a_path_rule_might_apply(world):
    world.user('mode = "unrestricted"\n' + rule("deny", reads="private"))
    assert world.shell("echo x > $f").decision == "allow"
    verdict = world.shell("cat < $f")
    assert (verdict.decision, verdict.rule.id) == ("ask", "deny reads=private")


@pytest.mark.parametrize(
    ("conditions", "decision"),
    [
        ({"writes": "**"}, "ask"),
        ({"tool": "*"}, "ask"),
        ({"writes": "json.py"}, "allow"),
        ({"tool": "write_file"}, "allow"),
        ({"writes": "**", "risk": "L3"}, "allow"),
    ],
)
def test_only_a_rule_that_names_the_tool_path_or_risk_lifts_l3(world, conditions, decision):
    world.user(rule("allow", **conditions))
    verdict = world.write("json.py")
    assert (verdict.risk, verdict.decision, verdict.permits) == ("L3", decision, ())


def test_a_command_rule_never_lifts_l3(world):
    allow = rule("allow", tool="shell", command="ls", risk="L3")
    world.user('[tool.shell]\nrisk = "L3"\n' + allow)
    assert world.shell("ls").decision == "ask"


def test_allowing_a_tool_covers_outside_paths_only_if_the_rule_names_the_risk(world):
    world.user(rule("allow", tool="write_file"))
    assert [world.write(p).decision for p in ("a", world.share / "a")] == ["allow", "ask"]
    world.user(rule("allow", tool="write_file", risk="L2"))
    assert [world.write(p).decision for p in ("a", world.share / "a")] == ["ask", "allow"]


def test_all_conditions_of_a_rule_must_hold(world):
    world.user(rule("deny", tool="send_*", agent=["bot-*", "x"]) + "tainted = true")
    assert world.invoke(agent="bot-1", tainted=True).decision == "deny"
    assert world.invoke(agent="bot-1").decision == "ask"
    assert world.invoke(tainted=True).decision == "ask"
    assert world.invoke(WRITE, agent="x", tainted=True).decision == "ask"


@pytest.mark.parametrize(
    ("arguments", "decision"),
    [
        ({"to": "a@example.org"}, "allow"),
        ({"to": ["a@example.org", "b@example.org"]}, "allow"),
        ({"to": ["a@example.org", "b@example.net"]}, "ask"),
        ({"to": []}, "ask"),
        ({}, "ask"),
        ({"to": ["a@example.org", "x\nboss@example.org"]}, "deny"),
        ({"to": "a@example.org", "urgent": True}, "deny"),
    ],
)
def test_arguments_match_by_glob_and_a_list_is_allowed_only_whole(world, arguments, decision):
    world.user(
        f'{rule("allow")}args.to = "*@example.org"\n'
        f'{rule("deny")}args = {{ to = "*boss@*" }}\n'
        f"{rule('deny')}args = {{ urgent = true }}\n"
    )
    assert world.invoke(arguments=arguments).decision == decision


def test_hosts_match_in_any_case_and_by_glob(world):
    world.user(rule("allow", host="*.Example.org") + rule("deny", host="bad.example.org"))
    names = ["a.example.org", "BAD.example.org.", "example.org", "a.example.org.example.net"]
    assert [world.judge(FETCH, host(n)).decision for n in names] == ["allow", "deny", "ask", "ask"]
    assert world.judge(FETCH, host("a.example.org", certain=False)).decision == "ask"


def test_statements_match_by_source_and_class(world):
    world.user(rule("deny", source="warehouse", sql=["write", "DDL"]) + rule("ask", source="hr*"))
    cases = [("warehouse", "ddl"), ("warehouse", "read"), ("scratch", "ddl"), ("hr2", "read")]
    found = [world.judge(SQL, statement(*case)).decision for case in cases]
    assert found == ["deny", "allow", "allow", "ask"]


def test_a_tool_that_is_not_approvable_is_denied_where_it_would_ask(world):
    world.user("[tool.write_file]\napprovable = false\n" + rule("allow", writes="out"))
    assert [world.write(path).decision for path in ("out/a", "a")] == ["allow", "deny"]


def test_raising_a_tools_risk_raises_every_action(world):
    world.user('[tool.read_file]\nrisk = "l1"')
    assert [world.read(path).risk for path in ("a", world.share / "a")] == ["L1", "L2"]
    assert world.read("a").findings[0].action.risk == "L0"


def test_lowering_a_tools_risk_leaves_outside_and_l3_paths_alone(world):
    world.user('[tool.shell]\nrisk = "L0"\n[tool.write_file]\nrisk = "L0"')
    assert world.shell("make").decision == "allow"
    assert world.shell(f"make > {world.share}/log").risk == "L2"
    assert [world.write(p).risk for p in ("a", world.share / "a", "json.py")] == ["L0", "L2", "L3"]


def test_lowering_gets_a_function_past_readonly_but_not_a_built_in(world):
    world.user('mode = "readonly"\ntool.write_file.risk = "L0"\ntool.lookup.risk = "L0"')
    assert (world.invoke(LOOKUP).decision, world.write("a").decision) == ("allow", "deny")
