"""The examples that stand in tables, through the real policy."""

from contextlib import closing

import pytest

from nbgate.core.enums import Risk
from tests.docs.pages import spans, table
from tests.policy.world import World, rule, spec_of


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    with closing(world.policies):
        yield world


def test_what_each_mode_does_at_each_risk(world):
    for column, mode in enumerate(("readonly", "ask", "auto", "unrestricted"), 2):
        world.user(f'mode = "{mode}"')
        for row in table("policy", "Risk"):
            verdict = world.invoke(spec_of("ours", Risk(row[0]), source="function"))
            assert verdict.decision == ("ask" if "review" in row[column] else row[column]), row


def test_rules_on_a_command(world):
    """Each is tried in a mode that would decide otherwise."""
    outcomes = {
        "allow": ("ask", {"allows": "allow", "no match": "ask"}),
        "deny": ("unrestricted", {"denies": "deny", "asks": "ask", "no match": "allow"}),
    }
    for column, (decision, (mode, meanings)) in enumerate(outcomes.items(), 1):
        world.user(f'mode = "{mode}"\n' + rule(decision, command="git push"))
        for row in table("policy", "Command"):
            for command in spans(row[0]):
                assert world.shell(command).decision == meanings[row[column]], command


def test_commands_that_are_uncertain(world):
    world.user('mode = "unrestricted"\n' + rule("deny", command="git push"))
    assert world.shell("ls").decision == "allow"
    for _, examples in table("shell", "Cause"):
        for example in spans(examples):
            command = f"{example}x ls" if example.endswith("=") else example
            assert world.shell(command).decision == "ask", command
