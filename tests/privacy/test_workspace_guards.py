"""Files that start code are L3, and another user's folder does not become the workspace."""

import os
from contextlib import closing

import pytest

from tests.policy.world import World, rule

STARTS_CODE = [
    *(".mcp.json", ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"),
    *("opencode.json", ".jupyter/mcp_settings.json", ".jupyter/personas/x.py"),
    *(".vscode/tasks.json", ".cursor/mcp.json", ".pre-commit-config.yaml", ".husky/pre-commit"),
    *("lefthook.yml", "paper/.claude/settings.local.json", ".Rprofile"),
]


@pytest.mark.parametrize("name", STARTS_CODE)
def test_auto_mode_asks_before_a_file_that_starts_code_is_written(project, name):
    call = project.start("write_file", path=name, content="{}")
    assert call.asked().risk_level == "L3"
    assert call.answer(False).result().status == "denied"
    assert project.read(name) is None


@pytest.mark.parametrize("method", ["auto", "pause"])
@pytest.mark.parametrize(
    "command",
    [
        "mkdir .claude; echo {} > .claude/settings.json",
        "mv spare .claude",
        "ln -s spare .claude",
        "mkdir -p .claude/.git; echo {} > .claude/settings.json",
    ],
)
def test_a_program_cannot_bring_one_in_another_way(project, command, method):
    project.site.policy(f'mode = "auto"\nchanges.method = "{method}"')
    project.write("spare/settings.json", "{}")
    assert not project.shell(command).ok
    assert project.read(".claude/settings.json") is None


def test_a_package_brings_its_own_settings_with_no_card(project):
    assert project.shell("mkdir -p node_modules/a/.vscode; echo > node_modules/a/.vscode/b").ok


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.start_in(world.root / "mine")
    with closing(world.policies):
        yield world


@pytest.fixture
def as_another_user(monkeypatch):
    """Only root can give a file away, so the gate is told that it runs as someone else."""
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)


@pytest.mark.root
def test_a_git_folder_that_another_user_owns_is_ignored(world):
    assert world.policy.root == world.root
    os.chown(world.root / ".git", 4242, 4242)
    assert world.policy.root == world.start


@pytest.mark.usefixtures("as_another_user")
def test_another_users_file_gives_its_rules_but_not_its_folder(world):
    world.workspace('mode = "auto"\n' + rule("deny", reads="mine/a.csv"), trusted=False)
    assert (world.policy.root, world.policy.mode) == (world.start, "ask")
    assert (world.read("a.csv").decision, world.read("../b.csv").risk) == ("deny", "L2")
    assert any("shared_roots" in notice for notice in world.policy.notices)


@pytest.mark.usefixtures("as_another_user")
def test_a_trusted_file_can_name_a_shared_root(world):
    world.workspace(f'workspace.shared_roots = ["{world.root}"]', trusted=False)
    assert world.policy.root == world.start
    world.user('workspace.shared_roots = ["~/project"]')
    assert world.policy.root == world.root
    world.operator('operator.lock = ["workspace"]')
    assert world.policy.root == world.start
    world.operator("")
    world.user("")
    world.workspace("")
    assert world.policy.root == world.root
