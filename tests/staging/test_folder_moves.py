"""A large folder that is only renamed is two entries, and all that goes by file still holds."""

import os
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from nbgate.changes import folder_moves
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Form
from nbgate.changes.store import manifest
from nbgate.core.lifecycle import Status
from nbgate.core.reads import Fingerprint, Found
from nbgate.journal.file_history import FileWrite
from nbgate.journal.history import Filter
from nbgate.tools import change_actions

NAMES = [f"{folder}/{number}.txt" for folder in ("a", "a/deep", "b") for number in range(4)]
MOVE = "mv old new"
SOME = Fingerprint(Found.FILE, 12)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(folder_moves, "MIN_LISTED", 5)
    monkeypatch.setattr(change_actions, "_SAMPLE", 1)


@pytest.fixture
def place(harness):
    for name in NAMES:
        harness.put(f"old/{name}", f"{name}\n")
    return harness


def state(root):
    paths = sorted(root.rglob("*"))
    return {
        str(p.relative_to(root)): (p.is_file() and p.read_text(), p.stat().st_mode) for p in paths
    }


def key_of(place, result):
    return place.driver.gate.record(result.call_id).key


def stored(place, result):
    """The paths that have entries of their own."""
    (home,) = (place.site.store / "changes").glob(f"*/{key_of(place, result)}")
    entries = [*manifest.read(home / "applied.json"), *manifest.read(home / "written.json")]
    return sorted(os.path.relpath(entry.path, place.root) for entry in entries)


def test_it_is_two_entries_but_the_card_the_result_and_the_history_know_its_files(place):
    before, pending = state(place.root), place.start(MOVE)
    assert "12 files" in pending.asked().summary
    result = pending.answer(True).result()
    assert stored(place, result) == ["new", "old"]
    assert "new/: renamed. From old. With its 12 files" in result.text
    assert {(c.path, c.kind) for c in result.changes} == {
        (f"{top}/{name}", kind)
        for top, kind in (("old", "deleted"), ("new", "added"))
        for name in NAMES
    }
    history = place.driver.gate.services.journal.history
    found = history.page(Filter(path=f"{place.root}/new/b/3.txt"), 5).calls
    assert [call.call_id for call in found] == [result.call_id]
    undo = place.undo(result)
    assert (stored(place, undo), state(place.root)) == (["new", "old"], before)
    assert place.undo(undo).ok
    assert place.read("new/b/3.txt") == "b/3.txt\n"


@pytest.mark.parametrize("pattern", ["**/old/b/3.txt", "**/new/a/deep/2.*", "**/new/b/**"])
def test_a_rule_on_one_file_at_either_place_holds(place, pattern):
    before = state(place.root)
    place.rule("deny", "writes", pattern, mode="auto")
    assert not place.unasked(MOVE).ok
    assert state(place.root) == before
    place.rule("ask", "writes", pattern, mode="auto")
    assert place.unasked(MOVE).status is Status.DENIED
    assert state(place.root) == before


def test_an_allow_rule_must_cover_every_file(place):
    place.rule("allow", "writes", "**/*.txt")
    place.put("old/b/z.csv", "")
    assert place.unasked(MOVE).status is Status.DENIED
    (place.root / "old/b/z.csv").unlink()
    assert stored(place, place.unasked(MOVE)) == ["new", "old"]


def test_a_file_that_would_start_code_at_its_new_place_is_asked_about(place):
    place.configure(mode="auto")
    place.put("old/b/z.code-workspace", "{}")
    assert place.unasked(MOVE).status is Status.DENIED
    assert not (place.root / "new").exists()


@pytest.mark.parametrize(
    "command",
    [
        f"{MOVE} && echo more >> new/a/1.txt && rm new/b/2.txt && chmod 600 new/b/1.txt",
        f"rm old/b/2.txt && {MOVE}",
        f"{MOVE} && rm -r new/a",
        f"{MOVE} && mv new/a/deep deep && mv new newer",
        f"{MOVE} && mkdir old && echo fresh > old/x",
        f"{MOVE} && mv new old",
        "mkdir -p far/away && mv old far/away/",
        "mv old/a a && rm -r old",
        "mv old/a old/c && mv old new",
    ],
)
def test_with_other_work_around_it_the_files_end_as_they_would_directly(place, command, tmp_path):
    place.configure(mode="auto")
    before, twin = state(place.root), shutil.copytree(place.root, tmp_path / "twin")
    assert os.system(f"cd {twin} && {command}") == 0
    result = place.unasked(command)
    assert state(place.root) == state(twin)
    if result.changes:
        assert place.undo(result).ok
    assert state(place.root) == before


def test_what_the_user_writes_meanwhile_and_afterwards_goes_along(place):
    pending = place.start(MOVE)
    pending.asked()
    place.put("old/a/0.txt", "edited meanwhile")
    place.put("old/a/mine.txt", "made meanwhile")
    result = pending.answer(True).result()
    assert place.read("new/a/mine.txt") == "made meanwhile"
    place.put("new/b/0.txt", "edited afterwards")
    place.put("new/b/later.txt", "made afterwards")
    expected = {name.replace("new", "old", 1): each for name, each in state(place.root).items()}
    assert "With its 14 files" in place.undo(result).text
    assert state(place.root) == expected


LATE = "old/b/late.csv"
GUARDS = {
    "read": f'rule = [{{decision = "deny", reads = "**/{LATE}"}}]',
    "write": 'rule = [{decision = "deny", writes = "**/old/**/*.csv"}]',
    "ask there": 'rule = [{decision = "ask", writes = "**/new/b/late.csv"}]',
    "hidden": f'sandbox.hide = ["**/{LATE}"]',
    "private": f'private = [{{paths = "**/{LATE}", share = "ask"}}]',
}


@pytest.mark.parametrize("listed", [5, 500])
@pytest.mark.parametrize("guard", GUARDS)
def test_a_guarded_file_that_comes_while_the_card_waits_is_not_carried_off(
    place, monkeypatch, guard, listed
):
    monkeypatch.setattr(folder_moves, "MIN_LISTED", listed)
    place.configure(GUARDS[guard])
    pending = place.start(MOVE)
    pending.asked()
    place.put(LATE, "secret")
    before = state(place.root)
    result = pending.answer(True).result()
    assert f"{LATE} is new in a folder that would be renamed" in result.text
    assert not place.own("apply", call_id=result.call_id).ok
    assert state(place.root) == before


@pytest.mark.parametrize("listed", [5, 500])
def test_undo_does_not_carry_off_a_guarded_file_but_takes_one_that_stays_hidden(
    place, monkeypatch, listed
):
    monkeypatch.setattr(folder_moves, "MIN_LISTED", listed)
    place.rule("deny", "reads", "**/new/b/late.csv")
    result = place.approved(MOVE)
    late = place.put("new/b/late.csv", "secret")
    assert "new/b/late.csv is new in a folder" in place.undo(result).text
    late.rename(late.with_name(".env"))
    assert place.undo(result).ok
    assert place.read("old/b/.env") == "secret"


def test_a_hidden_file_that_holds_the_folder_back_is_named(place):
    place.put("old/b/.env", "KEY=1")
    place.configure(mode="auto")
    result = place.unasked(MOVE)
    assert (result.ok, "old/b/.env" in result.text) == (False, True), result.text


def test_a_file_that_the_user_replaces_while_the_card_waits_is_kept_for_undo(paused):
    for name in NAMES:
        paused.put(f"old/{name}", "")
    pending = paused.start(f"{MOVE} && rm new/a/0.txt")
    pending.asked()
    paused.put("saved", "the user's").rename(paused.root / "old/a/0.txt")
    result = pending.answer(True, whole_call=True).result()
    assert paused.undo(result).ok
    assert paused.read("old/a/0.txt") == "the user's"


def test_undo_does_not_replace_a_folder_that_has_taken_the_old_name(place):
    result = place.approved(MOVE)
    place.put("old/mine.txt", "mine")
    before = state(place.root)
    assert not place.undo(result).ok
    assert state(place.root) == before


def test_a_run_that_makes_moves_and_edits_is_undone_whole(place):
    place.configure(mode="auto")
    before = state(place.root)
    for command in ("echo made > old/a/made.txt", MOVE, "echo more | tee -a new/a/{0,made}.txt"):
        assert place.unasked(command, run_id=place.name).ok
    assert place.own("undo", run=place.name).ok
    assert state(place.root) == before


def test_one_file_of_it_stands_for_the_folder_in_a_later_apply_and_a_partial_undo(overlay):
    for name in NAMES:
        overlay.put(f"old/{name}", "")
    pending = overlay.start(f"{MOVE} && touch other")
    pending.asked()
    result = pending.answer(True, only=("other",)).result()
    assert sorted(os.listdir(overlay.root)) == ["old", "other"]
    applied = overlay.own("apply", call_id=result.call_id, paths=["new/a/0.txt"])
    assert len(applied.changes) == 2 * len(NAMES)
    assert overlay.undo(applied).ok
    result = overlay.approved(f"{MOVE} && touch third")
    assert overlay.own("undo", call_id=result.call_id, paths=["new/b/1.txt"]).ok
    assert sorted(os.listdir(overlay.root)) == ["old", "other", "third"]


@pytest.mark.parametrize("listed", [5, 500])
def test_taint_follows_a_file_there_and_back_even_if_it_came_late(place, monkeypatch, listed):
    monkeypatch.setattr(folder_moves, "MIN_LISTED", listed)
    files = place.driver.gate.services.journal.files
    key = key_of(place, place.approved("touch marker"))

    def taint(name):
        path = str(place.put(name, "from the web"))
        files.save(key, None, [FileWrite(key, path, SOME, True)])

    def tainted():
        found = files.tainted(map(str, place.root.rglob("*")))
        return sorted(os.path.relpath(path, place.root) for path in found)

    taint("old/b/3.txt")
    pending = place.start(MOVE)
    pending.asked()
    taint("old/c/late.txt")
    result = pending.answer(True).result()
    assert tainted() == ["new/b/3.txt", "new/c/late.txt"]
    taint("new/a/later.txt")
    undone = place.undo(result)
    assert tainted() == ["old/a/later.txt", "old/b/3.txt", "old/c/late.txt"]
    assert place.undo(undone).ok
    assert tainted() == ["new/a/later.txt", "new/b/3.txt", "new/c/late.txt"]


def test_private_data_is_still_masked_at_its_new_place(place):
    place.put("old/b/people.csv", "name,age\nQuirinus Vandersloot,41\n")
    place.configure('[[private]]\npaths = "**/old/b/people.csv"\ncolumns = "name"', mode="auto")
    assert stored(place, place.unasked(MOVE)) == ["new", "old"]
    text = place.unasked("cat new/b/people.csv").text
    assert "name,age" in text
    assert "Vandersloot" not in text


def test_python_renames_it_whole_too(place):
    before = state(place.root)
    result = place.approved("import os; os.rename('old', 'new')", "python")
    assert stored(place, result) == ["new", "old"]
    assert place.undo(result).ok
    assert state(place.root) == before


def test_a_plugin_sees_a_finding_for_every_file(place, monkeypatch):
    seen = set()
    plugin = SimpleNamespace(
        before_tool=lambda call, verdict: seen.update(f.action.subject for f in verdict.findings)
    )
    monkeypatch.setattr(place.driver.gate.services.plugins, "_plugins", [("spy", plugin)])
    place.configure(mode="auto")
    assert place.unasked(MOVE).ok
    assert seen >= {f"{place.root}/{top}/{name}" for top in ("old", "new") for name in NAMES}


def test_a_folder_with_an_open_database_stays(place):
    place.configure(mode="auto")
    with closing(sqlite3.connect(place.root / "old/b/data")) as connection:
        connection.execute("create table t (x)")
        assert "holds open" in place.unasked(MOVE).text
    assert not (place.root / "new").exists()


def test_the_card_says_when_the_move_changes_a_partition_column(overlay):
    for number in range(6):
        overlay.put(f"sales/year=2023/part-{number}.csv", "x\n1\n")
    result = overlay.approved("mv sales/year=2023 sales/year=2024")
    assert len(stored(overlay, result)) == 2
    assert "changes in every row of 6 files" in result.diff


@pytest.mark.parametrize("stage", ["logged", "moved", "written in"])
def test_a_paused_call_that_dies_is_recovered(tmp_path, stage):
    old, new = tmp_path / "old", tmp_path / "new"
    for name in NAMES:
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text(name)
    store = ChangeStore(tmp_path / "store" / "work", 2**30, 60)
    direct = store.change_set("call").direct
    direct.remember_move(str(old), str(new))
    if stage != "logged":
        old.rename(new)
    if stage == "written in":
        direct.before_write(f"{new}/b/0.txt")
        direct.remember([f"{new}/b/0.txt"])
        (new / "b/0.txt").unlink()
    call = store.change_set("call")
    call.recover()
    files = [e for e in call.made if e.before and e.before.form is Form.FILE]
    lost = [call.contents.read(entry.before) for entry in files if entry.loses_content]
    assert len(files) == (0 if stage == "logged" else len(NAMES))
    assert lost == ([b"b/0.txt"] if stage == "written in" else [])
    assert (len(call.written) == 2) == (stage == "moved")
