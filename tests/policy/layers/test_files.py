import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbgate.policy.layers.files import PolicyFiles
from tests.policy.world import rule


def wait_for_change(world, count):
    deadline = time.monotonic() + 20
    while len(world.changes) < count and time.monotonic() < deadline:
        time.sleep(0.02)
    return world.changes[count - 1]


def test_the_very_next_call_sees_a_change_of_the_same_size(world):
    for name in "abababab":
        world.user(rule("deny", reads=name))
        assert world.read(name).decision == "deny"


def test_a_broken_file_keeps_its_last_good_version(world):
    file = world.user(rule("deny", reads="a"))
    assert world.policy.problems == ()
    world.user('mood = "ask"')
    policy = world.policy
    assert policy.problems == (
        f"{file}:1: unknown key `mood`; did you mean `mode`? The last good version stays in force.",
    )
    assert (policy.refusal, world.read("a").decision) == (None, "deny")
    file.unlink()
    assert (world.policy.problems, world.read("a").decision) == ((), "allow")
    found = [(bool(change.sha256), bool(change.problem)) for change in world.changes]
    assert found == [(True, False), (True, True), (False, False)]


def test_a_broken_file_with_no_good_version_refuses_every_call(world):
    world.workspace("mode = 3", trusted=False)
    assert "No call runs" in world.policy.refusal
    assert world.read("a").decision == "deny"


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("gone", path)])
def test_what_is_no_readable_file_is_broken_and_not_absent(world, make):
    make(world.root / "nbgate.toml")
    assert "cannot be read" in world.policy.refusal


def test_setting_a_missing_variable_mends_the_file(world, monkeypatch):
    world.user(rule("deny", reads="${NBGATE_LATER}"))
    assert world.policy.refusal
    monkeypatch.setenv("NBGATE_LATER", "a")
    assert (world.policy.refusal, world.read("a").decision) == (None, "deny")


def test_changes_are_caught_between_calls(world):
    assert world.policy.problems == ()
    file = world.user(rule("deny", reads="a"))  # Its folder is new too.
    assert wait_for_change(world, 1).file == str(file)
    world.put("draft", rule("deny", reads="b")).rename(file)
    assert wait_for_change(world, 2).problem is None
    file.write_text("broken")
    assert wait_for_change(world, 3).problem
    assert [world.read(path).decision for path in "ab"] == ["allow", "deny"]


def test_absent_files_are_forgotten_and_a_last_good_version_is_not(world):
    files, file = PolicyFiles("/home", lambda change: None), str(world.user("# Good."))
    good = files.current(file).good
    world.user("broken")
    for number in range(1_500):
        files.current(f"{world.top}/{number}/nbgate.toml")
    assert len(files.known()) <= 1_000
    assert files.current(file).good is good


def test_one_thread_watches_every_workspace_until_it_is_closed(world):
    before = set(threading.enumerate())
    for folder in (world.root, world.share):
        world.start_in(folder)
        assert world.policy.root == folder
    (watcher,) = set(threading.enumerate()) - before
    world.policies.close()
    assert not watcher.is_alive()


def test_threads_that_load_at_once_report_a_change_once(world):
    world.user(rule("deny", reads="a"))
    with ThreadPoolExecutor(8) as pool:
        decisions = set(pool.map(lambda _: world.read("a").decision, range(64)))
    assert (decisions, len(world.changes)) == ({"deny"}, 1)
