"""The cost of a call that changes many files, in syncs, reads and bytes, and what it must keep."""

import gc
import os
import shutil
from collections import Counter

import pytest

from nbgate.changes.capture import read_ahead
from nbgate.changes.capture.direct_writes import WRITING
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.files import digests, disk, sparse
from nbgate.core import progress
from nbgate.core.cancellation import Cancellation
from nbgate.core.collector import collecting_rarely
from nbgate.gate.writes import staged
from nbgate.gate.writes.paused import PausedWrites
from nbgate.policy.judging.judge import Judge
from nbgate.sandbox.writes import Operation

FOLDERS, EACH = 3, 100
FILES = FOLDERS * EACH
MAKE = "mkdir new && cd new && seq 100 | split -l1"


def state(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {p.relative_to(folder): (p.read_bytes(), p.stat().st_mode) for p in found}


def kept_contents(harness, result):
    key = harness.driver.gate.record(result.call_id).key
    (home,) = (harness.site.store / "changes").glob(f"*/{key}")
    return [path for path in home.iterdir() if path.suffix != ".json"]


@pytest.fixture
def counts(monkeypatch):
    counted = Counter()

    def count(owner, name):
        real = getattr(owner, name)

        def counting(*arguments):
            counted[name] += any(arguments)
            return real(*arguments)

        monkeypatch.setattr(owner, name, counting)

    for each in ((disk, "sync"), (sparse, "copy"), (digests, "of_file"), (Judge, "_judge")):
        count(*each)
    return counted


def fill(harness):
    for number in range(FILES):
        harness.put(f"old/{number // EACH}/{number}.txt", f"{number}\n")
    return state(harness.root)


def test_removing_many_files_syncs_in_batches_and_is_undone_exactly(harness, counts):
    harness.put("stays/other.txt", "not removed")
    before = fill(harness)
    result = harness.approved("rm -r old")
    assert result.ok
    assert counts["sync"] < FILES / 5
    assert counts["of_file"] <= 2 * FILES + 1
    assert len(kept_contents(harness, result)) == FILES
    assert harness.undo(result).ok
    assert state(harness.root) == before


def test_moving_many_files_keeps_only_their_names(harness, counts):
    before = fill(harness)
    inode = (harness.root / "old/0/0.txt").stat().st_ino
    result = harness.approved("mv old moved")
    assert (harness.root / "moved/0/0.txt").stat().st_ino == inode
    assert (kept_contents(harness, result), counts["copy"]) == ([], 0)
    assert counts["sync"] < 20
    paths = 2 * (FILES + FOLDERS + 1)
    assert counts["_judge"] < 2 * paths + 10, "once for the card, and once after its answer"
    assert harness.undo(result).ok
    assert state(harness.root) == before


def test_many_new_files_are_moved_into_place_with_no_copy(overlay, counts, monkeypatch):
    monkeypatch.setattr(staged, "MANY_FILES", 100)
    overlay.go("overlay", mode="auto")
    result = overlay.unasked(f"{MAKE} && cp xaa twin && chmod 751 xab && touch -d @5 xac")
    new = overlay.root / "new"
    assert result.ok
    assert counts["copy"] == 2, "only the two files that share a content"
    assert counts["sync"] < 20
    assert {path.stat().st_nlink for path in new.iterdir()} == {1}
    assert [os.listxattr(path) for path in new.iterdir()] == [[]] * 101
    assert ((new / "xab").stat().st_mode & 0o777, (new / "xac").stat().st_mtime) == (0o751, 5)
    assert sorted(int(path.read_text()) for path in new.iterdir()) == [1, *range(1, 101)]
    assert kept_contents(overlay, result) == []
    assert overlay.undo(result).ok
    assert not new.exists()


def test_the_diff_of_one_file_among_many_new_ones_is_whole(overlay, monkeypatch):
    monkeypatch.setattr(staged, "MANY_FILES", 100)
    overlay.go("overlay", mode="auto")
    overlay.put("notes.txt", "one\n")
    assert "+two" in overlay.unasked(f"echo two >> notes.txt; {MAKE}").diff


def test_a_paused_program_is_not_stopped_to_date_a_file_that_it_is_making(paused, monkeypatch):
    asked, answer = Counter(), PausedWrites._answer
    monkeypatch.setattr(
        PausedWrites, "_answer", lambda self, w: asked.update([w.operation]) or answer(self, w)
    )
    paused.configure(mode="auto")
    os.utime(paused.put("old.txt", "text"), (5, 5))
    result = paused.unasked("cp --preserve=timestamps old.txt new.txt && touch -d @7 old.txt")
    assert [(paused.root / name).stat().st_mtime for name in ("new.txt", "old.txt")] == [5, 7]
    assert asked[Operation.DATE] == 1, "only for the file that was there"
    assert paused.undo(result).ok
    assert [path.stat().st_mtime for path in paused.root.iterdir()] == [5]


def test_full_collections_are_rare_only_while_a_call_has_many_files():
    usual, meter = gc.get_threshold(), progress.Meter(Cancellation())
    with meter.active():
        list(progress.each(range(10), "files"))
        assert gc.get_threshold() == usual
        list(progress.each(range(10_000), "files"))
        with collecting_rarely():
            pass
        assert gc.get_threshold()[2] > usual[2]
    assert gc.get_threshold() == usual


class TestReadAhead:
    """Drives the log of a paused call as the gate does, so that the machine can die in between."""

    @pytest.fixture(autouse=True)
    def removed_half(self, tmp_path, monkeypatch):
        self.root = tmp_path / "work"
        self.root.mkdir()
        for number in range(60):
            (self.root / f"{number}.txt").write_text(f"content {number}")
        self.store = ChangeStore(tmp_path / "store" / "work", 2**30, 60)
        self.call, self.on_disk, sync = self.store.change_set("call"), b"", disk.sync
        self.log = self.call.home / WRITING

        def noting(paths):
            sync(paths)
            self.on_disk = self.log.read_bytes() if self.log in paths else self.on_disk

        monkeypatch.setattr(disk, "sync", noting)
        self.paths = [self.root / name for name in os.listdir(self.root)]
        self.contents = {str(path): path.read_bytes() for path in self.paths}
        for path in self.paths[:30]:
            self.remove(path)
        assert self.on_disk != self.log.read_bytes()

    def remove(self, path):
        self.call.direct.remember_removal(str(path), lambda p: p.startswith(str(self.root)))
        path.unlink()

    def recovered(self):
        call = self.store.change_set("call")
        call.recover()
        return {entry.path: call.contents.read(entry.before) for entry in call.written}

    def lose_power(self, monkeypatch):
        self.log.write_bytes(self.on_disk)
        monkeypatch.setattr(read_ahead, "boot_id", lambda: "the next")

    def of(self, paths):
        return {str(path): self.contents[str(path)] for path in paths}

    def test_removals_that_were_never_synced_outlast_a_power_cut(self, monkeypatch):
        self.lose_power(monkeypatch)
        assert self.recovered() == self.of(self.paths[:30])

    def test_so_does_one_whose_name_the_program_has_used_again(self, monkeypatch):
        self.call.remember([str(self.paths[29])])
        self.paths[29].write_text("another")
        self.lose_power(monkeypatch)
        assert self.recovered() == self.of(self.paths[:30])

    def test_what_the_user_removes_after_a_crash_is_not_the_calls(self):
        shutil.rmtree(self.root)
        assert self.recovered() == self.of(self.paths[:30])

    def test_a_file_that_changes_after_its_copy_is_copied_again(self):
        path = self.paths[30]
        path.write_bytes(path.read_bytes().upper())
        self.remove(path)
        assert self.recovered()[str(path)] == self.contents[str(path)].upper()
