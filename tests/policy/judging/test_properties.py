"""What holds for any set of rules."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.core.enums import Mode
from tests.policy.world import World, rule

GLOBS = ["**", "data", "data/raw/**", "**/*.csv", "link/**", "json.py", "/**", "../**"]
PATHS = ["a.csv", "data/a", "data/raw/a.csv", "link/a", "json.py", "../a", ".env"]
COMMANDS = ["ls", "git push", "git -C x push", "ls | rm -fr x > data/a", "$x", "ls > $f"]

subjects = st.one_of(
    st.just({}),
    st.dictionaries(st.sampled_from(["reads", "writes"]), st.sampled_from(GLOBS), min_size=1),
    st.fixed_dictionaries({"command": st.sampled_from(["ls", "git", "git push", "rm -rf"])}),
)
extras = st.fixed_dictionaries(
    {},
    optional={
        "id": st.sampled_from("ab"),
        "reason": st.sampled_from("xy"),
        "tool": st.sampled_from(["shell", "write_file", "*_file"]),
        "risk": st.lists(st.sampled_from(["L0", "L1", "L2", "L3"]), min_size=1, max_size=3),
    },
)


def rules_that(*decisions):
    def build(decision, subject, extra):
        return rule(decision, **{"tool": "*", **subject, **extra})

    return st.builds(build, st.sampled_from(decisions), subjects, extras)


rule_lists = st.lists(rules_that("allow", "ask", "deny"), max_size=8)
modes = st.sampled_from(Mode)
thorough = settings(max_examples=100)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("properties"))
    (world.root / "link").symlink_to(world.share)
    yield world
    world.policies.close()


def verdicts(world, mode, rules, untrusted=""):
    world.user(f'mode = "{mode}"\n' + "".join(rules))
    world.workspace(f"#\n{untrusted}", trusted=False)
    assert world.policy.problems == ()
    files = [judge(path) for path in PATHS for judge in (world.read, world.write)]
    return [*files, *map(world.shell, COMMANDS), world.invoke()]


def gist(verdict):
    matched = [[ref.id for ref in finding.rules] for finding in verdict.findings]
    return verdict.decision, verdict.reason, verdict.permits, matched


def assert_no_laxer(before, after):
    for old, new in zip(before, after, strict=True):
        assert new.decision.rank >= old.decision.rank
        assert not new.permits or old.permits or old.decision == "allow"


@thorough
@given(modes, rule_lists, st.data())
def test_the_order_of_rules_never_matters(shared, mode, rules, data):
    shuffled = data.draw(st.permutations(rules))
    one, other = verdicts(shared, mode, rules), verdicts(shared, mode, shuffled)
    assert list(map(gist, one)) == list(map(gist, other))


@thorough
@given(modes, rule_lists, rules_that("deny", "ask"))
def test_adding_a_deny_or_ask_rule_never_allows_more(shared, mode, rules, added):
    assert_no_laxer(verdicts(shared, mode, rules), verdicts(shared, mode, [*rules, added]))


@thorough
@given(modes, rule_lists, modes, rule_lists)
def test_an_untrusted_file_never_allows_more(shared, mode, rules, its_mode, its_rules):
    untrusted = f'mode = "{its_mode}"\ntool.shell.risk = "L0"\n' + "".join(its_rules)
    assert_no_laxer(verdicts(shared, mode, rules), verdicts(shared, mode, rules, untrusted))


@thorough
@given(modes, modes, rule_lists)
def test_nothing_below_the_operator_allows_more_than_the_cap(shared, cap, mode, rules):
    at_the_cap = verdicts(shared, cap, [])
    file = shared.operator(f'operator.max_mode = "{cap}"')
    try:
        edits = 'tool.shell.risk = "L0"\ntool.send_report.risk = "L1"\n'
        capped = verdicts(shared, mode, [edits, *rules])
    finally:
        file.write_text("#")
    for limit, verdict in zip(at_the_cap, capped, strict=True):
        assert verdict.decision.rank >= limit.decision.rank
