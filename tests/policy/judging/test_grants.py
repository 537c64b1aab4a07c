from datetime import UTC, datetime

import pytest

from nbgate.core.governance import Grant
from tests.policy.world import rule


def remember(world, verdict, scope="workspace", holder=None):
    root = str(world.policy.root)
    assert verdict.permits
    fields = {"scope": scope, "holder": holder or root, "workspace": root}
    grants = [
        Grant(grant_id=permit.subject, permit=permit, created_at=datetime.now(UTC), **fields)
        for permit in verdict.permits
    ]
    world.store(grants=tuple(grants))


def test_a_grant_covers_exactly_what_its_permits_say(world):
    verdict = world.shell("wc -l a.csv > n.txt")
    labels = [permit.label for permit in verdict.permits]
    assert labels == ["run wc -l a.csv, exactly as written", "write n.txt, with any content"]
    remember(world, verdict)
    again = world.shell("wc -l a.csv > n.txt")
    assert (again.decision, again.decider, again.permits) == ("allow", "grant", ())
    assert world.shell("wc -l b.csv").decision == "ask"
    assert world.write("n.txt.bak").decision == "ask"


def test_a_grant_for_a_function_covers_any_arguments(world):
    remember(world, world.invoke(arguments={"to": "a"}))
    assert world.invoke(arguments={"to": "b"}).decider == "grant"


@pytest.mark.parametrize(
    ("scope", "holder", "decision"),
    [
        ("run", "run", "allow"),
        ("run", "kernel", "ask"),
        ("kernel", "kernel", "allow"),
        ("kernel", "restarted", "ask"),
        ("workspace", "/another", "ask"),
    ],
)
def test_a_grant_holds_only_for_its_holder(world, scope, holder, decision):
    remember(world, world.write("a"), scope, holder)
    assert world.write("a").decision == decision


def test_a_workspace_grant_holds_from_a_subfolder_that_is_no_project_of_its_own(world):
    world.start_in(world.share)
    remember(world, world.invoke())
    world.start_in(world.share / "sub")
    assert world.invoke().decision == "allow"
    (world.share / "sub/.git").mkdir()
    assert world.invoke().decision == "ask"


@pytest.mark.parametrize(
    ("layer", "text", "decision"),
    [
        ("user", rule("ask", writes="a"), "ask"),
        ("user", 'tool.write_file.risk = "L3"', "ask"),
        ("user", 'mode = "readonly"', "deny"),
        ("user", "tool.write_file.approvable = false", "deny"),
        ("operator", 'operator.max_mode = "ask"', "ask"),
    ],
)
def test_where_a_grant_cannot_lift_none_is_offered(world, layer, text, decision):
    remember(world, world.write("a"))
    getattr(world, layer)(text)
    verdict = world.write("a")
    assert (verdict.decision, verdict.permits) == (decision, ())


def test_a_grant_is_not_named_where_policy_allows_anyway(world):
    remember(world, world.write("a"))
    world.user('mode = "auto"')
    assert world.write("a").decider == "policy"


def test_nothing_is_offered_for_a_path_known_only_at_run_time(world):
    assert world.shell("echo x > $f").permits == ()
