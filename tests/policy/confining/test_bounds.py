import subprocess

import pytest

from tests.policy.world import SHELL, rule


def access(bounds, path):
    """What a sandbox makes of the bounds: the most specific path wins."""
    lists = ("writable", "readable", "read_only", "hidden")
    kinds = {entry: name for name in lists for entry in getattr(bounds, name)}
    return next((kinds[p] for p in (path, *path.parents) if p in kinds), "outside")


def accesses(world, *paths, **given):
    bounds = world.bounds(**given)
    return " ".join(access(bounds, world.root / path) for path in paths)


def test_the_workspace_is_writable_but_for_what_is_protected(world):
    paths = [".env", "a/b/.env.local", "a/nbgate.toml", ".git/config", "lib/.git/hooks/x"]
    for path in (*paths, ".env.example", ".git/modules/m/HEAD", ".git/modules/m/config"):
        world.put(path, "")
    assert accesses(world, *paths) == "hidden hidden read_only read_only read_only"
    assert accesses(world, ".git/hooks/new", ".git/modules/m/config") == "read_only read_only"
    assert accesses(world, ".env.example", ".git/index") == "writable writable"
    assert accesses(world, world.venv, world.share) == "readable outside"
    pinned = {str(path.relative_to(world.root)) for path in world.bounds().pinned}
    assert pinned == {".git", "lib", "lib/.git"}


def test_nothing_is_writable_in_readonly_mode(world):
    world.user(f'mode = "readonly"\nsandbox.write = ["{world.share}"]')
    assert world.bounds().writable == ()
    assert accesses(world, ".", world.share) == "readable readable"


def test_a_file_that_appears_later_is_found(world):
    world.put("a/b/c")
    assert accesses(world, "a/b/.env") == "writable"
    world.put("a/b/.env")
    assert accesses(world, "a/b/.env") == "hidden"


def test_the_kernels_environment_in_the_workspace_is_read_only_even_if_named_env(world):
    world.venv = world.put(".env/pyvenv.cfg").parent
    world.import_paths = [world.root, world.put("src/a.py").parent]
    assert accesses(world, ".env/lib", "src") == "read_only writable"


@pytest.mark.parametrize("decision", ["deny", "ask"])
def test_rules_on_reads_hide_and_rules_on_writes_keep(world, decision):
    world.user(
        rule(decision, reads=["private", "logs/**/*.key"])
        + rule(decision, writes="data/raw/**")
        + rule(decision, reads="other", tool="read_file")
    )
    paths = ["private/a", "logs/x/a.key", "data/raw/a", "logs/x/a.txt", "other"]
    for path in paths:
        world.put(path)
    assert accesses(world, *paths) == "hidden hidden read_only writable writable"
    assert {path.name for path in world.bounds().pinned} == {".git", "data", "logs"}


def test_an_ask_rule_is_lifted_only_for_the_approved_path(world):
    world.user(rule("ask", reads="private/**") + rule("deny", reads="private/c"))
    paths = [world.put(f"private/{name}") for name in ("a", "b", "c", ".env")]
    approved = [world.policy.reading(path) for path in (".", "private/a", "private/c")]
    assert accesses(world, *paths, approved=approved) == "writable hidden hidden hidden"
    approved = [world.policy.reading("private")]
    assert accesses(world, *paths, approved=approved) == "writable writable hidden hidden"


def test_an_approved_new_file_can_be_made_beside_files_that_stay_read_only(world):
    world.user(rule("ask", writes="reports/**") + rule("deny", writes="raw/**"))
    for path in ("reports/old", "raw/old"):
        world.put(path)
    approved = [world.policy.writing(path) for path in ("reports/new", "raw/new")]
    found = accesses(world, "reports/new", "reports/old", "raw/new", approved=approved)
    assert found == "writable read_only read_only"


def test_only_the_paths_asked_for_up_front_come_in_from_outside(world):
    paths = [world.put(world.share / name) for name in ("in/a", "in/b/c/d/e/.env", "out/a", "log")]
    widen = [world.policy.reading(f"{world.share}/in"), world.policy.writing(f"{world.share}/out")]
    approved = [world.policy.writing(f"{world.share}/log")]
    found = accesses(world, *paths, approved=approved, widen=widen)
    assert found == "readable hidden writable outside"


def test_no_setting_or_approval_uncovers_a_protected_path(world):
    key = world.put(world.home / ".ssh/keys/id")
    file = world.user('sandbox.read = ["~/.ssh/keys"]')
    widen = [world.policy.writing("~")]
    assert accesses(world, key, file, "../x", widen=widen) == "hidden read_only writable"


def test_rules_hold_on_an_included_share(world):
    paths = [world.put(world.share / name) for name in ("raw/a", "x/y/z/w/a.key", "b")]
    (world.root / "data").symlink_to(world.share)
    rules = rule("deny", writes="data/raw/**") + rule("deny", reads="**/*.key")
    world.workspace('workspace.include = ["data"]\n' + rules)
    assert accesses(world, *paths) == "read_only hidden writable"


def test_a_guarded_link_guards_its_target(world):
    target = world.put("settings")
    (world.put("app/a").parent / ".env").symlink_to(target)
    assert accesses(world, target) == "hidden"


def test_with_home_as_the_workspace_dot_entries_are_hidden_but_python_is_not(world):
    world.start_in(world.home)
    world.venv = world.put(world.home / ".conda/envs/a/pyvenv.cfg").parent
    world.put(world.home / ".bashrc")
    paths = [world.home / p for p in ("a", ".bashrc", ".conda/x", ".jupyter/nbgate.toml")]
    assert accesses(world, *paths, world.venv) == "writable hidden hidden hidden readable"


def test_home_is_not_shown_for_being_on_the_import_path(world):
    world.import_paths = [world.home, "/", world.share]
    assert accesses(world, world.home, world.share) == "outside readable"


def test_the_links_on_the_way_to_python_are_given(world):
    real = world.put(world.top / "opt/python-3.11/bin/python")
    (world.top / "opt/python").symlink_to("python-3.11")
    (world.venv / "bin").mkdir()
    (world.venv / "bin/python").symlink_to(world.top / "opt/python/bin/python")
    assert accesses(world, real) == "readable"
    assert world.bounds().links == {world.top / "opt/python": real.parents[1]}


def test_a_linked_worktree_gets_its_git_folders_and_a_forged_one_does_not(world):
    git = ["git", "-C", world.share, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    tree = world.top / "tree"
    for command in (["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", tree]):
        subprocess.run(git + command, check=True, capture_output=True)
    world.start_in(tree)
    assert accesses(world, world.share / ".git/objects", tree / ".git") == "writable read_only"
    kept = ("hooks/new", "config", "HEAD", "worktrees/tree/commondir", "worktrees/tree/gitdir")
    assert set(accesses(world, *(world.share / ".git" / p for p in kept)).split()) == {"read_only"}
    assert accesses(world, world.share / ".git/worktrees/tree/index") == "writable"
    assert accesses(world, world.share) == "outside"
    world.start_in(world.put(world.top / "forged/.git", (tree / ".git").read_text()).parent)
    assert accesses(world, world.share / ".git/objects") == "outside"


def test_posing_as_a_virtual_environment_uncovers_nothing(world):
    for path in ("app/pyvenv.cfg", "app/.env", "app/lib/.env"):
        world.put(path)
    assert accesses(world, "app/.env", "app/lib/.env") == "hidden hidden"


def test_a_glob_holds_on_a_share_that_was_asked_for_through_a_link(world):
    paths = [world.put(world.share / name) for name in ("a.key", "b")]
    (world.root / "data").symlink_to(world.share)
    world.user(rule("deny", reads="**/*.key"))
    assert accesses(world, *paths, widen=[world.policy.reading("data")]) == "hidden readable"


def test_an_included_link_that_is_pointed_elsewhere_brings_nothing_in(world):
    link, other = world.root / "data", world.put(world.top / "other/a").parent
    link.symlink_to(world.share)
    world.user('workspace.include = ["data"]')
    assert accesses(world, world.share, other) == "writable outside"
    link.unlink()
    link.symlink_to(other)
    world.workspace("", trusted=False)
    assert accesses(world, world.share, other) == "outside outside"
    assert f"lead to {other}" in world.policy.notices[0]
    world.user(f'workspace.include = ["data", "{other}"]')
    assert (accesses(world, other), world.policy.notices) == ("writable", ())


def test_pointers_that_meet_in_the_workspace_open_nothing_above_it(world):
    for name in ("HEAD", "objects/a"):
        world.put(world.share / name)
    world.start_in(world.put(world.share / "worktrees/.git", "gitdir: own").parent)
    world.put(world.start / "own/gitdir", str(world.start / ".git"))
    world.put(world.start / "own/commondir", "../..")
    assert accesses(world, world.share / "objects") == "outside"


def test_an_install_opens_the_kernels_own_environment_and_nothing_else_that_is_protected(world):
    world.venv = world.put(".venv/pyvenv.cfg").parent
    world.import_paths = [world.put(".venv/lib/site-packages/a.py").parent, world.packages]
    world.user(rule("deny", writes=".venv/etc"))
    paths = [*world.import_paths, world.put(".venv/etc/a"), world.put(".git/config")]
    bounds = world.policy.bounds(world.call(SHELL), SHELL, [], [], installing=True)
    found = [access(bounds, path) for path in paths]
    assert found == ["writable", "readable", "read_only", "read_only"]
