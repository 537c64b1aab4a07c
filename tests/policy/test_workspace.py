import os

import pytest

from nbgate.core.errors import GateError
from nbgate.policy import Places
from nbgate.policy.locations import find_root
from tests.policy.world import READ, rule


def test_the_workspace_is_the_nearest_marked_folder_or_else_the_start(world):
    deep = world.put("a/b/c/file").parent
    assert find_root(str(deep)).folder == str(world.root)
    world.put("a/nbgate.toml", "")
    assert find_root(str(deep)).folder == str(world.root / "a")
    assert find_root(str(world.share)).folder == str(world.share)


def test_the_standard_places_follow_jupyters_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "runtime"))
    places = Places.standard(tmp_path / "store")
    assert places.user == tmp_path / "config"
    assert {tmp_path / "runtime", tmp_path / "store"} <= set(places.private)


def test_paths_start_from_the_current_folder_and_are_judged_as_resolved(world):
    world.cwd = world.put("notebooks/a").parent
    (world.root / "out").symlink_to(world.share)
    action = world.policy.reading("../out/x")
    assert (action.written, action.subject) == (f"{world.root}/out/x", f"{world.share}/x")
    assert action.risk == "L2"
    assert world.policy.reading("../out/../y").subject == f"{world.top}/y"
    assert world.policy.writing("~/project/x").risk == "L1"
    assert world.policy.reading("../../project2/x").risk == "L2"


def test_a_loop_of_links_does_not_hide_a_link_after_it(world):
    (world.root / "loop").symlink_to("loop")
    (world.root / "out").symlink_to(world.share)
    assert world.policy.reading("loop/../out/x").subject == f"{world.share}/x"


@pytest.mark.parametrize("path", ["a/" * 3000, "a\0b"], ids=["long", "nul"])
def test_a_path_that_no_system_could_open_is_bad_input(world, path):
    with pytest.raises(GateError, match="at most 4,096 characters"):
        world.policy.reading(path)


@pytest.mark.parametrize(
    ("glob", "covered", "spared"),
    [
        ("data/raw/**", ["data/raw", "data/raw/a/.b"], ["data/rawer", "x/data/raw/a"]),
        ("./data/raw/", ["data/raw", "data/raw/a"], ["data"]),
        ("*.csv", ["a.csv", ".a.csv", "a\nb.csv"], ["x/a.csv", "a.csvx"]),
        ("**/*.{csv,tsv}", ["a.csv", "x/y/a.tsv"], ["a.txt"]),
        ("*/private/**", ["x/private", "x/private/a"], ["private/a"]),
        ("runs/*", ["runs/1", "runs/1/log"], ["runs"]),
        ("~/notes/**", ["../notes/a"], ["notes/a"]),
        ("Données [[]1]/**", ["Données [1]/a"], ["Données 1/a"]),
    ],
)
def test_what_a_deny_glob_covers(world, glob, covered, spared):
    world.user('mode = "unrestricted"\n' + rule("deny", reads=glob))
    assert [path for path in covered + spared if world.read(path).decision == "deny"] == covered


def test_a_workspace_whose_name_looks_like_a_glob_is_no_glob(world):
    world.start_in(world.share / "study [2024] {a,b}")
    world.user(rule("deny", reads="**/*.csv"))
    assert world.read("x/a.csv").decision == "deny"


def test_one_rule_can_cover_reads_and_writes(world):
    world.user(rule("deny", reads="a", writes=["a", "b"]))
    found = [world.read("a"), world.write("a"), world.read("b"), world.write("b")]
    assert [verdict.decision for verdict in found] == ["deny", "deny", "allow", "deny"]


@pytest.mark.parametrize("glob", ["data/raw/**", "data/**/*.csv", "SHARE/raw/**"])
def test_a_deny_rule_holds_under_either_name_of_a_share(world, glob):
    world.user(rule("deny", writes=glob.replace("SHARE", str(world.share))))
    assert world.write("elsewhere").decision == "ask"
    (world.root / "data").symlink_to(world.share)
    assert world.write("data/raw/a.csv").decision == "deny"
    assert world.write(world.share / "raw/a.csv").decision == "deny"
    assert world.write("data/notes.txt").decision == "ask"


def test_an_allow_rule_does_not_follow_a_link_out(world):
    world.user(rule("allow", writes="out/**"))
    (world.root / "out").symlink_to(world.share)
    assert world.write("out/a").decision == "ask"


def test_an_included_share_is_part_of_the_workspace(world):
    (world.root / "data").symlink_to(world.share)
    assert 'include = ["data"]' in world.read("data/raw/a").reason
    rules = rule("allow", writes="data/out/**") + rule("deny", reads="**/*.key")
    world.workspace('workspace.include = ["data"]\n' + rules)
    assert world.read("data/a").risk == "L0"
    assert world.write("data/out/a").decision == "allow"
    assert world.read(world.share / "a.key").decision == "deny"
    assert world.policy.display(world.share / "a") == "data/a"


def test_an_include_that_leads_to_the_whole_home_folder_is_ignored(world):
    (world.root / "data").symlink_to(world.top)
    world.workspace('workspace.include = ["data"]')
    assert world.read("data/share/a").risk == "L2"
    assert "whole home folder" in world.policy.notices[0]


def test_with_home_as_the_workspace_its_dot_entries_are_outside(world):
    world.start_in(world.home)
    risks = [world.write(path).risk for path in ("a", "b/.c", ".bashrc", ".config/x")]
    assert risks == ["L1", "L1", "L2", "L2"]


@pytest.mark.parametrize(
    "path",
    [
        *(".env", "a/.env.local", ".envrc", ".env/production", "~/.ssh/id_rsa", "~/.aws"),
        *("../../store/journal.db", "~/.jupyter/jupyter_server_config.json", "/proc/self/environ"),
        *("hidden/a", "x/y.secret", "~/lake.ini"),
    ],
)
def test_hidden_paths_are_denied_whatever_the_mode_and_rules(world, path):
    world.user(
        'mode = "unrestricted"\nsandbox.hide = ["hidden", "**/*.secret"]\n'
        'credentials.lake.files = ["~/lake.ini"]\n' + rule("allow", reads="/**", writes="/**")
    )
    assert (world.read(path).decision, world.write(path).decision) == ("deny", "deny")


@pytest.mark.parametrize(
    "path",
    [
        *("nbgate.toml", "sub/nbgate.toml", "~/.jupyter/nbgate.toml", ".git/hooks/pre-commit"),
        *(".git/config", "sub/.git", ".git/modules/a/b/config", "../../venv/lib/site-packages/a"),
    ],
)
def test_read_only_paths_can_be_read_and_never_written(world, path):
    world.user('mode = "unrestricted"\n' + rule("allow", writes="/**"))
    assert (world.read(path).decision, world.write(path).decision) == ("allow", "deny")


def test_templates_and_a_virtual_environment_named_env_are_not_hidden(world):
    world.put(".env/pyvenv.cfg")
    paths = [".env/lib/a.py", ".env.example", ".env.local.sample", ".environment", "a.env.csv"]
    assert {world.read(path).decision for path in paths} == {"allow"}


def test_a_protected_file_that_is_a_link_protects_its_target(world):
    world.places.user.mkdir()
    (world.places.user / "nbgate.toml").symlink_to(world.put("dotfiles/policy", ""))
    (world.home / ".ssh").symlink_to(world.put("dotfiles/ssh/key").parent)
    (world.root / ".env").symlink_to(world.put("settings"))
    found = [world.write("dotfiles/policy"), world.read("dotfiles/ssh/key"), world.read("settings")]
    assert {verdict.decision for verdict in found} == {"deny"}


def test_an_environment_made_in_the_workspaces_own_folder_leaves_the_rest_writable(world):
    world.venv = world.root
    assert [world.write(path).decision for path in ("a.csv", "bin/python")] == ["ask", "deny"]


@pytest.mark.parametrize(
    ("path", "risk"),
    [
        ("pandas.py", "L3"),
        ("pandas/__init__.py", "L3"),
        ("fast.py", "L3"),
        ("random.cpython-311-x86_64-linux-gnu.so", "L3"),
        ("sitecustomize.py", "L3"),
        ("__pycache__/clean.cpython-311.pyc", "L3"),
        ("~/.ipython/profile_default/startup/00.py", "L3"),
        ("clean.py", "L1"),
        ("pandas.csv", "L1"),
        ("scripts/random.py", "L1"),
        ("types.py", "L1"),
    ],
)
def test_a_new_file_that_the_kernel_would_import_unasked_is_l3(world, path, risk):
    world.put(world.packages / "pandas/__init__.py")
    world.put(world.packages / "fast.cpython-399-x86_64-linux-gnu.so")
    world.put("types.py")
    assert world.policy.writing(path).risk == risk


def test_a_displayed_path_leads_back_to_the_same_file(world):
    world.cwd = world.put("notebooks/a").parent
    paths = [world.cwd, world.cwd / "~", world.root / "b", world.home / "c", world.share]
    shown = [world.policy.display(path) for path in paths]
    assert shown == [".", "./~", "../b", "~/c", str(world.share)]
    assert [world.policy.reading(name).subject for name in shown] == list(map(str, paths))


def shown(world, start, *paths):
    policy = world.policy
    visible = policy.visible(world.call(READ), READ, [policy.reading(str(start))])
    full = {path: str(world.root / path) for path in paths}
    return [path for path, name in full.items() if visible(name, os.path.realpath(name))]


def test_a_walk_leaves_out_what_is_protected_guarded_or_outside(world):
    world.user(rule("deny", reads="a") + rule("ask", reads="b") + rule("deny", reads="c", tool="x"))
    (world.root / "out").symlink_to(world.share)
    assert shown(world, ".", ".env", "a", "b/1", "c", "out", "nbgate.toml") == ["c", "nbgate.toml"]


def test_a_walk_shows_what_lies_under_the_path_that_was_approved(world):
    world.user(rule("ask", reads="b") + rule("ask", reads="b/inner"))
    (world.root / "out").symlink_to(world.share)
    assert shown(world, "b", "b/1", "b/inner", "b/.env") == ["b/1"]
    assert shown(world, "out", "out/1", "out/.env", "../other") == ["out/1"]
