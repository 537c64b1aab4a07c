import os
import time
from dataclasses import replace

import pytest

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Conflict, Entry
from nbgate.changes.files.nofollow import look
from nbgate.changes.reversal import reversal
from tests.support.change_stores import MB, applied, earlier, noise, on_disk, staged


@pytest.fixture
def change_store(tmp_path):
    return ChangeStore(tmp_path / "store" / "one", 2**20, 3600)


@pytest.fixture
def work(tmp_path):
    work = tmp_path.resolve() / "work"
    work.mkdir()
    for name in ("a", "b"):
        (work / name).write_text(f"was {name}")
    return work


@pytest.mark.parametrize("left", [b"\0" * 13, b"\n", b"\xff 1\n", b"17"])
def test_a_tally_that_a_crash_damaged_fails_no_call(change_store, work, left):
    change_set = staged(change_store, "call", work / "a", b"new")
    change_set.apply()
    (change_store.folder / "unswept").write_bytes(left)
    change_set.close()
    assert not (change_store.folder / "unswept").exists()
    assert change_set.can_undo(change_set.applied[0])


def test_the_oldest_contents_go_past_the_budget_and_unapplied_changes_after_their_time(
    change_store, work
):
    waiting = staged(change_store, "waiting", work / "b", b"later")
    for number in range(6):
        change_set = staged(change_store, str(number), work / "a", noise(400_000, number))
        change_set.apply()
        change_set.close()
    change_sets = [change_store.change_set(str(number)).load() for number in range(1, 6)]
    assert [d.can_undo(d.applied[0]) for d in change_sets] == [False, False, False, True, True]
    with pytest.raises(Conflict, match="not kept"):
        reversal(change_sets, change_store.change_set("undo"))
    assert change_store.change_set("waiting").load().staged == waiting.staged
    os.utime(waiting.home / "kept.json", (0, time.time() - 3601))
    change_store.sweep()
    assert os.listdir(waiting.home) == []


def test_edits_go_first_then_overwritten_files_and_deleted_ones_last(change_store, work):
    for seed, name in enumerate(["deleted", "overwritten", "edited"]):
        (work / name).write_bytes(noise(280_000, seed))
    applied(change_store, "1", work / "deleted", None)
    applied(change_store, "2", work / "overwritten", noise(280_000, 9))
    assert applied(change_store, "3", work / "edited", b"header\n" + noise(280_000, 2)) == []
    for number, name in enumerate(["edited", "overwritten", "deleted"]):
        (work / "more").write_bytes(noise(280_000, 10 + number))
        (said,) = applied(change_store, f"more{number}", work / "more", None)
        assert f"1 earlier call can no longer be undone, which changed {name}." in said
        assert "`undo_mb`" in said
        assert [earlier(change_store, key) is None for key in "321"] == [
            n <= number for n in range(3)
        ]
        assert on_disk(change_store.folder.parent) <= change_store.budget


def test_a_call_as_large_as_the_budget_leaves_a_small_deleted_file_its_place(change_store, work):
    applied(change_store, "small", work / "a", None)
    (work / "b").write_bytes(noise(MB))
    assert applied(change_store, "large", work / "b", noise(MB) + b"more") == []
    assert (earlier(change_store, "small"), earlier(change_store, "large")) == (b"was a", noise(MB))


def test_the_budget_counts_compressed_bytes(change_store, work):
    for number in range(10):
        assert applied(change_store, str(number), work / "a", b"row %d\n" % number * 150_000) == []
    assert earlier(change_store, "1") == b"row 0\n" * 150_000


def test_a_loss_names_a_few_files_whatever_their_names(change_store, work):
    names = [os.fsdecode(b"%03d\xff\n" % number) + "x" * 200 for number in range(100)]
    for number, name in enumerate(names):
        (work / name).write_bytes(noise(8000, number))
    change_set = change_store.change_set("many")
    change_set.add([Entry(f"{work}/{name}", look(f"{work}/{name}"), None) for name in names])
    change_set.apply()
    change_set.close()
    (work / "a").write_bytes(noise(600_000))
    (said,) = applied(change_store, "next", work / "a", None)
    assert "and 95 more" in said
    assert (len(said.encode()) < 700, "\n" in said) == (True, False)


def test_unapplied_changes_have_a_budget_of_their_own(change_store, work):
    change_store = replace(change_store, unapplied_budget=MB, root=str(work))
    applied(change_store, "deletion", work / "a", None)
    waiting = staged(change_store, "waiting", work / "w", noise(2 * MB, 7))
    said = [staged(change_store, key, work / key, noise(400_000, key)).close() for key in "xyz"]
    assert said[:2] == [[], []]
    assert "The changes to x that earlier calls had kept unapplied were dropped" in said[2][0]
    large = staged(change_store, "large", work / "large", noise(2 * MB))
    (said,) = large.close()
    assert "This call's changes to large are too large to keep" in said
    assert ("`unapplied_mb`" in said, large.staged) == (True, [])
    keys = ("x", "y", "z", "large")
    assert [key for key in keys if change_store.change_set(key).load().staged] == ["y", "z"]
    assert on_disk(change_store.folder.parent) < 3 * MB
    waiting.apply()
    assert ((work / "w").read_bytes(), earlier(change_store, "deletion")) == (
        noise(2 * MB, 7),
        b"was a",
    )


def test_a_damaged_record_keeps_no_other_call_from_being_swept(change_store, work):
    for number in range(6):
        applied(change_store, str(number), work / "a", noise(400_000, number))
        (change_store.folder / "0/applied.json").write_text("{")
    assert on_disk(change_store.folder.parent) <= change_store.budget
