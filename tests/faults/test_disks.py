"""Real disks that are full or read-only, under a script."""

import hashlib
import os
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import nbgate
from tests.faults import disks
from tests.support.site import Site, eventually

FULL = "its disk is full, or your quota is spent. Free some space"
MB = 2**20
WAYS = pytest.mark.parametrize("method", ["auto", "pause"])


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        script = disks.Script(site)
        script.data = script.mount(site.store.parent, 24)
        script.project = script.mount(site.workspace, 8)
        script.do(os.chdir, site.workspace)
        site.policy('mode = "auto"')
        script.data.set_read_only(True)
        script.first = {"it is read-only. Make it": script.invoke("list_files")}
        script.data.set_read_only(False)
        script.data.fill()
        script.first[FULL] = script.invoke("list_files")
        script.data.free()
        yield script


@pytest.fixture
def script(machine, request):
    method = request.getfixturevalue("method") if "method" in request.fixturenames else "auto"
    machine.site.policy(f'mode = "auto"\nchanges.method = "{method}"')
    assert machine.invoke("shell", command="true").ok
    yield machine
    machine.data.free()
    for file in machine.project.path.iterdir():
        file.unlink()


def stored(script, result):
    columns = "status, json_extract(result, '$.text')"
    return script.ask(f"SELECT {columns} FROM calls WHERE call_id = '{result.call_id}'")


def test_a_store_that_cannot_be_made_says_why_and_is_made_once_it_can_be(script):
    for why, result in script.first.items():
        assert result.error_code == "store_unavailable"
        assert f"{script.site.store}/journal.db cannot be used: {why}" in result.text


def test_a_full_store_refuses_calls_and_loses_no_record_or_audit_entry(script):
    before = script.invoke("write_file", path="before", content="x")
    script.data.fill()
    script.site.policy('mode = "auto" # Changed meanwhile.')
    refused = script.invoke("write_file", path="refused", content="x")
    assert (refused.error_code, FULL in refused.text) == ("store_unavailable", True)
    assert os.listdir(script.project.path) == ["before"]
    for _ in range(12):  # Until the log's last block is full too.
        script.invoke("list_files")
    assert script.stderr.read_text() == ""

    script.data.free()
    assert script.invoke("write_file", path="after", content="x").ok
    assert before.call_id in (script.data.path / "nbgate/gate.log").read_text()
    assert stored(script, before) == [("ok", before.text)]
    assert eventually(lambda: stored(script, refused))[0][0] == "error"
    digest = hashlib.sha256((script.site.config / "nbgate.toml").read_bytes()).hexdigest()
    eventually(lambda: script.ask(f"SELECT 1 FROM audit WHERE data LIKE '%{digest}%'"))


def test_the_result_of_a_call_that_ends_on_a_full_disk_outlasts_its_process(script):
    told = script.do(disks.end_on_a_full_disk_and_die, script.site.store.parent)
    assert told.ok
    assert FULL in told.text
    assert stored(script, told) == [("running", None)]
    script.data.free()
    assert script.do(disks.command_line, "log").returncode == 0
    assert stored(script, told) == [("ok", "Sent 12 letters.")]


def test_output_with_no_room_for_its_artifact_still_has_its_ends_and_its_record(script):
    script.data.fill(but=2 * MB)
    result = script.invoke("shell", command="seq 600000")
    assert (result.status, result.artifacts) == ("ok", [])
    assert result.stdout.endswith("\n600000\n")
    assert f"kept in {script.site.store}/artifacts (No space left on device)" in result.text
    assert os.listdir(script.data.path / "nbgate/artifacts") == []
    assert stored(script, result) == [("ok", result.text)]


def test_changes_with_no_room_to_be_kept_are_not_applied_and_can_be_found(script):
    script.data.fill(but=MB)
    result = script.invoke("shell", command="echo whole > small; head -c 2000000 /dev/zero > big")
    assert "could not be read and kept (No space left on device)" in result.text
    assert "can still apply" not in result.text
    assert os.listdir(script.project.path) == []
    place = Path(re.search(r"that it wrote in (\S+)\.", result.text)[1])
    assert script.do(Path.read_text, place / "small") == "whole\n"
    script.do(shutil.rmtree, place)


@WAYS
@pytest.mark.parametrize("tool", ["shell", "write_file"])
def test_a_file_with_no_room_for_its_undo_is_not_overwritten_unasked(script, method, tool):
    (file := script.project.path / "old").write_text(old := "x\n" * MB)
    script.data.fill(but=MB)
    arguments = {"command": "echo > old"} if tool == "shell" else {"path": "old", "content": ""}
    result = script.invoke(tool, **arguments)
    assert not result.ok
    assert re.search("cannot be undone|no room", result.text)
    assert file.read_text() == old


def test_a_full_workspace_is_left_as_it_was_and_the_changes_can_be_applied_later(script):
    (file := script.project.path / "a").write_text("old\n")
    script.project.fill()
    written = script.invoke("write_file", path="a", content="x" * 9_000)
    assert written.text == "Cannot write a: no space left on device."
    staged = script.invoke("shell", command="seq 5000 > a")
    assert "a could not be written: No space left on device.\nNOT applied" in staged.text
    assert (file.read_text(), sorted(os.listdir(file.parent))) == ("old\n", ["a", "filler"])

    script.project.free()
    assert script.do(disks.command_line, "apply", staged.call_id).returncode == 0
    assert file.read_text().split() == [str(number) for number in range(1, 5001)]


@pytest.mark.parametrize("method", ["pause"])
def test_a_paused_write_that_a_full_workspace_cuts_short_can_be_undone(script, method):
    (file := script.project.path / "a").write_text("old\n")
    script.project.fill()
    assert "No space left on device" in script.invoke("shell", command="seq 5000 > a").text
    script.project.free()
    assert script.do(nbgate.undo).ok
    assert file.read_text() == "old\n"
