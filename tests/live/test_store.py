"""What the store keeps for undo and for a later apply, through a real gate."""

import json
import os
import re
from contextlib import closing
from pathlib import Path

import pytest

from nbgate.gate.retention.pruner import prune
from tests.faults import disks
from tests.support.change_stores import MB, noise, on_disk
from tests.support.site import Site
from tests.support.workspace_harness import WorkspaceHarness

WAYS = pytest.mark.parametrize("way", ["overlay", "pause"])


@pytest.fixture
def way():
    return "overlay"


@pytest.fixture
def harness(driver, way):
    made = WorkspaceHarness(driver, "work", way)
    made.configure(mode="auto")
    return made


def kept(harness):
    return on_disk(harness.site.store / "changes")


@WAYS
def test_appends_to_a_large_file_do_not_push_out_a_deleted_one(harness):
    harness.configure(mode="auto", changes=", undo_mb = 100")
    harness.put("notes", "precious\n")
    (harness.root / "big").write_bytes(noise(10 * MB))
    deletion = harness.unasked("rm notes")
    assert all(harness.unasked("echo line >> big").ok for _ in range(11))
    assert (harness.undo(deletion).ok, harness.read("notes")) == (True, "precious\n")


@pytest.mark.slow
def test_fifty_appends_keep_the_file_once_and_can_all_be_undone(harness):
    (big := harness.root / "big").write_bytes(noise(10 * MB))
    results = [harness.unasked(f"echo line {number} >> big") for number in range(50)]
    assert kept(harness) < 20 * MB
    for result in reversed(results[-2:]):
        assert harness.undo(result).ok
    assert big.read_bytes().endswith(b"line 46\nline 47\n")
    big.write_bytes(noise(10 * MB) + b"line 0\n")
    assert (harness.undo(results[0]).ok, big.read_bytes() == noise(10 * MB)) == (True, True)


@WAYS
def test_the_call_that_pushes_another_out_says_which_file_that_was(harness):
    harness.configure(mode="auto", changes=", undo_mb = 5")
    harness.put("out/log", "")
    for seed, name in enumerate(["deleted", "out/log", "model"]):
        (harness.root / name).write_bytes(noise(2 * MB, seed))
    deletion, edit = harness.unasked("rm deleted"), harness.unasked("echo line >> out/log")
    said = harness.unasked("echo small > model").text
    assert "1 earlier call can no longer be undone, which changed out/log." in said
    assert kept(harness) < 5 * MB
    assert "its earlier content is not kept" in harness.undo(edit).text
    assert harness.undo(deletion).ok
    assert (harness.root / "deleted").read_bytes() == noise(2 * MB)


def test_a_packed_change_can_be_applied_and_a_conflict_says_where_it_is(harness):
    harness.configure()
    rejected = harness.start("seq 200000 | tee a > b").reject().result()
    content = "".join(f"{number}\n" for number in range(1, 200_001))
    assert kept(harness) < len(content) / 2
    harness.put("b", "the user's own")
    place = re.search(r"version is in (\S+)\.", harness.own("apply", call_id=rejected.call_id).text)
    assert harness.own("apply", call_id=rejected.call_id, paths=["a"]).ok
    prune(harness.driver.gate.services, 0)
    assert harness.read("a") == Path(place[1]).read_text() == content


def test_prune_frees_and_reports_the_blocks_that_no_call_needs(harness):
    for seed, name in enumerate(["stale", "wanted"]):
        (harness.root / name).write_bytes(noise(MB, seed))
    _, deletion = harness.unasked("echo > stale"), harness.unasked("rm wanted")
    harness.put("stale", "the user's own")
    for path in (harness.site.store / "changes").rglob("*"):
        os.utime(path, (10**9, 10**9))  # Old enough to be taken for a stray.
    services, before = harness.driver.gate.services, kept(harness)
    foreseen = prune(services, 0, dry_run=True)
    assert kept(harness) == before
    done = prune(services, 0)
    assert (done.removed, done.removed["change_sets"]) == (foreseen.removed, 1)
    assert done.removed["blocks"] > 0
    assert min(foreseen.freed_bytes, done.freed_bytes, before - kept(harness)) >= MB
    assert harness.undo(deletion).ok
    assert (harness.root / "wanted").read_bytes() == noise(MB, 1)


def test_prune_can_drop_unapplied_changes_but_not_those_of_a_waiting_card(harness):
    harness.configure()
    rejected = harness.start("head -c 2000000 /dev/urandom > a").reject().result()
    waiting = harness.start("echo x > b")
    waiting.asked()
    services = harness.driver.gate.services
    foreseen = prune(services, 0, dry_run=True, unapplied=True)
    done = prune(services, 0, unapplied=True)
    assert (done.removed, done.removed["unapplied"]) == (foreseen.removed, 1)
    assert (foreseen.freed_bytes > 2_000_000, kept(harness) < MB) == (True, True)
    assert not harness.own("apply", call_id=rejected.call_id).ok
    assert (waiting.answer(True).result().ok, harness.read("b")) == (True, "x\n")


@pytest.fixture
def script(tmp_path):
    """Its store is on a disk of 40 MB. Nobody is there, so each change is refused."""
    with closing(Site(tmp_path)) as site:
        script = disks.Script(site)
        script.data = script.mount(site.store.parent, 40)
        script.changes = script.data.path / "nbgate/changes"
        script.do(os.chdir, site.workspace)
        site.policy('mode = "ask"')
        yield script


def output(script, megabytes, name="big"):
    command = f"echo whole > small; head -c {megabytes}M /dev/urandom > {name}"
    return script.invoke("shell", command=command)


def can_run_a_large_call(script):
    script.site.policy('mode = "auto"')
    return output(script, 30).ok and (script.site.workspace / "big").stat().st_size == 30 * MB


def test_output_that_overfills_the_stores_disk_blocks_no_later_call(script):
    text = output(script, 60).text
    assert "These were too large to keep, and are not there: big." in text
    place = Path(re.search(r"that it wrote in (\S+)\.", text)[1])
    assert script.do(Path.read_text, place / "small") == "whole\n"
    assert can_run_a_large_call(script)
    assert script.do(disks.command_line, "prune", "--older-than", "0d").returncode == 0
    assert list(script.changes.glob("unread-*")) == []


def test_refused_output_that_would_take_most_of_the_disk_is_not_kept(script):
    for _ in range(2):
        result = output(script, 30)
        assert result.status == "denied"
        assert "This call's changes to big, small are too large to keep" in result.text
        assert on_disk(script.changes) < MB
    assert can_run_a_large_call(script)


def test_kept_changes_give_way_to_a_call_that_ran_out_of_room(script):
    assert "dropped" not in output(script, 8, "first").text
    assert "The changes to first, small that earlier calls had kept" in output(script, 30).text
    assert can_run_a_large_call(script)


def test_kept_changes_give_way_when_something_else_fills_the_disk(script):
    output(script, 8)
    script.data.fill()
    assert script.invoke("shell", command="true").ok
    said = script.invoke("shell", command="echo > next").text
    assert "The changes to big, small that earlier calls had kept unapplied were dropped" in said


def test_prune_frees_kept_changes_on_a_full_disk(script):
    output(script, 8)
    script.data.fill()
    pruned = json.loads(script.do(disks.command_line, "prune", "--json").stdout)
    assert (pruned["removed"]["unapplied"], pruned["freed_bytes"] >= 8 * MB) == (1, True)
    assert on_disk(script.changes) < MB
