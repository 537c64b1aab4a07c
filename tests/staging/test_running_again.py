import os

import pytest

from nbgate.core.events import NeedsConfirmation


@pytest.fixture
def outside(harness):
    folder = harness.site.folder / f"outside-{harness.name}"
    folder.mkdir()
    (folder / "a.txt").write_text("far\n")
    return folder


def test_a_command_that_is_refused_a_read_asks_and_runs_again(harness, outside):
    pending = harness.start(f"cat {outside}/a.txt")
    asked = pending.asked()
    assert (asked.risk_level, asked.arguments["read"]) == ("L2", [f"{outside}/a.txt"])
    assert asked.warnings[0].startswith(
        f"It ran once, but was not allowed to read {outside}/a.txt."
    )
    result = pending.answer(True).result()
    assert (result.status, result.stdout) == ("ok", "far\n")


def test_a_file_that_was_made_for_write_and_left_empty_is_undone_too(harness, outside):
    result = harness.approved("true", write=[f"{outside}/b.txt"])
    assert (harness.undo(result).ok, os.listdir(outside)) == (True, ["a.txt"])


@pytest.mark.parametrize("command", ["echo x > {}/b.txt", "cp mine {}/b.txt", "mkdir {}/d"])
def test_a_write_outside_runs_again_and_can_be_undone(harness, outside, command):
    harness.put("mine", "x")
    result = harness.approved(command.format(outside))
    assert (result.status, len(os.listdir(outside))) == ("ok", 2), result.text
    undo = harness.undo(result)
    assert (undo.ok, os.listdir(outside)) == (True, ["a.txt"]), undo.text


def test_the_first_run_leaves_nothing_behind(overlay):
    far = overlay.site.folder / f"{overlay.name}.txt"
    far.write_text("far\n")
    overlay.configure(mode="auto")
    result = overlay.approved(f"echo once >> log; cat {far} >> log")
    assert (result.ok, overlay.read("log")) == (True, "once\nfar\n")


def test_what_had_something_applied_is_not_run_again(paused):
    far = paused.site.folder / f"{paused.name}.txt"
    far.write_text("far\n")
    paused.configure(mode="auto")
    result = paused.start(f"echo once >> log; cat {far} >> log").result()
    assert (result.status, paused.read("log")) == ("error", "once\n")
    assert "add read=" in result.text


@pytest.mark.parametrize("mode", ["ask", "unrestricted"])
def test_python_is_never_run_twice_and_no_mode_widens_a_sandbox_by_itself(harness, outside, mode):
    harness.configure(mode=mode)
    calls = [harness.start(f"print(open('{outside}/a.txt').read())", "python")]
    calls += [harness.start(f"cat {outside}/a.txt")] * 1 if mode == "unrestricted" else []
    for pending in calls:
        assert "add read=" in pending.result().text
        assert not pending.of_kind(NeedsConfirmation)


def test_a_sandbox_that_can_neither_stage_nor_pause_runs_read_only_first(overlay, monkeypatch):
    sandbox = overlay.driver.gate.services.sandboxes.get("bubblewrap")
    monkeypatch.setattr(sandbox, "pauses", False)
    overlay.method = "pause"
    overlay.configure(mode="auto")
    for tool, text in (("shell", "(echo x > a) 2>/dev/null; true"), ("python", "1")):
        assert "The workspace was read-only" in overlay.unasked(text, tool).text
    pending = overlay.start("echo x > a")
    asked = pending.asked()
    assert (asked.risk_level, overlay.read("a")) == ("L3", None)
    assert "cannot be undone" in asked.reason
    assert (pending.answer(True).result().ok, overlay.read("a")) == (True, "x\n")
