"""An interrupt during slow work leaves the files wholly before or wholly after, and says which."""

import re
import threading
from pathlib import Path

import pytest

from nbgate.changes.apply import builder, renames
from nbgate.changes.store.contents import Contents
from nbgate.core import progress
from nbgate.core.call import Route
from nbgate.core.events import Progress
from nbgate.core.lifecycle import Status
from nbgate.gate.writes.change_report import TOO_LATE
from tests.support.site import eventually

NAMES = ["a.txt", "b.txt", "c.txt"]
REWRITE = "for name in a b c; do echo new $name > $name.txt; done"
OLD, NEW = ({name: f"{age} {name[0]}\n" for name in NAMES} for age in ("old", "new"))


def files(harness):
    return {path.name: path.read_text() for path in harness.root.iterdir()}


@pytest.fixture
def desk(overlay):
    overlay.go("overlay", mode="auto")
    for name, text in OLD.items():
        overlay.put(name, text)
    return overlay


@pytest.fixture
def interrupt_at(desk, monkeypatch):
    """Cancel the running call as it enters a function for the second time."""

    def arm(owner, name):
        real, calls = getattr(owner, name), []

        def entered(*arguments):
            calls.append(arguments)
            if len(calls) == 2:
                for job in desk.driver.gate.services.jobs.where(lambda job: True):
                    job.cancel("The kernel was interrupted.")
            return real(*arguments)

        monkeypatch.setattr(owner, name, entered)

    return arm


def test_an_interrupt_while_staging_changes_nothing_and_keeps_what_was_written(desk, interrupt_at):
    interrupt_at(Contents, "take")
    result = desk.unasked(REWRITE)
    assert (result.status, result.changes, files(desk)) == (Status.CANCELLED, [], OLD)
    kept = Path(re.search(r"none was applied.* in (\S+)\.", result.text)[1])
    assert {path.name: path.read_text() for path in kept.iterdir()} == NEW


def test_an_interrupt_while_applying_changes_nothing_and_can_be_applied_later(desk, interrupt_at):
    interrupt_at(builder.Builder, "build")
    result = desk.unasked(REWRITE)
    assert (result.status, result.changes, files(desk)) == (Status.CANCELLED, [], OLD)
    assert "NOT applied" in result.text
    assert not desk.driver.gate.record(result.call_id).effects_started
    assert desk.own("apply", call_id=result.call_id).ok
    assert files(desk) == NEW


def test_an_interrupt_after_the_first_rename_lets_the_change_finish(desk, interrupt_at):
    interrupt_at(renames, "swap_in")
    result = desk.unasked(REWRITE)
    assert (result.status, files(desk)) == (Status.OK, NEW)
    assert TOO_LATE in result.text
    assert desk.undo(result).ok
    assert files(desk) == OLD


@pytest.mark.parametrize("point", [(Contents, "copy"), (builder.Builder, "build")])
def test_an_interrupted_undo_changes_nothing_and_can_be_repeated(desk, interrupt_at, point):
    made = desk.unasked(REWRITE)
    interrupt_at(*point)
    result = desk.undo(made)
    assert (result.status, files(desk)) == (Status.CANCELLED, NEW)
    assert result.text == "It was interrupted. Nothing was changed."
    assert desk.undo(made).ok
    assert files(desk) == OLD


def test_slow_work_is_reported_with_its_count_and_quick_work_is_not(desk, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 3600)
    quick = desk.start("echo x > quick.txt", route=Route.NOBODY)
    assert quick.result().ok
    assert not quick.of_kind(Progress)

    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    real, may_go_on = builder.Builder.build, threading.Event()

    def build(self, path, entry):
        assert not entry.path.endswith("c.txt") or may_go_on.wait(60)
        real(self, path, entry)

    monkeypatch.setattr(builder.Builder, "build", build)
    slow = desk.start(REWRITE, route=Route.NOBODY)
    try:
        eventually(lambda: Progress(text="applying: 2 of 3 files written") in slow.events)
    finally:
        may_go_on.set()
    assert slow.result().ok
