import subprocess

import pytest

from nbgate.core.enums import Scope
from tests.policy.world import rule, spec_of

NONE = 'sandbox.backend = "none"\n'
CALLS = {
    "shell": {"command": "true"},
    "python": {"code": "1"},
    "sql": {"query": "SELECT 1"},
    "git_commit": {"message": "a"},
}


@pytest.mark.parametrize("tool", CALLS)
def test_every_program_asks_whatever_the_mode_and_rules_and_its_card_says_why(site, driver, tool):
    subprocess.run(["git", "init", "-q", site.workspace], check=True)
    site.write("a", "a")
    for command in ("add a", "config user.name A", "config user.email a@example.org"):
        subprocess.run(["git", *command.split()], cwd=site.workspace, check=True)
    lax = f'tool.{tool}.risk = "L0"\n' + rule("allow", tool=tool)
    for mode in ("ask", "auto", "unrestricted"):
        site.policy(f'mode = "{mode}"\n{NONE}{lax}')
        call = driver.start(tool, CALLS[tool], caller=driver.caller(mode))
        card = call.asked()
        assert any("not sandboxed" in warning for warning in card.warnings)
        assert card.permits == ()
        assert not call.answer(False).result().ok


def test_a_grant_from_before_the_sandbox_was_turned_off_does_not_hold(site, driver):
    call = ("shell", {"command": "echo 1 >> a"})
    assert driver.start(*call).approve(remember=Scope.WORKSPACE).result().ok
    assert driver.call(*call).decider == "grant"
    site.policy(NONE)
    assert driver.call(*call).decider == "headless"


def test_what_starts_no_program_is_judged_as_ever(world):
    sources = 'source.far.url = "postgresql://example.org/a"\nsource.near.url = "sqlite:///a.db"\n'
    world.user(f'mode = "unrestricted"\n{NONE}{sources}' + rule("deny", command="rm"))
    sql = spec_of("sql", "L0")
    found = [world.invoke(sql, arguments={"source": name}).decision for name in ("far", "near")]
    assert found == ["allow", "ask"]
    assert (world.write("a").decision, world.shell("rm a").decision) == ("allow", "deny")
    assert world.shell("> a").decision == "ask"
