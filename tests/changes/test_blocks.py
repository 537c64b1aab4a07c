"""Packed contents: what they share, and that holes, crashes and other gates do them no harm."""

import errno
import fcntl
import itertools
import multiprocessing
import os
import stat
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest

from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Entry
from nbgate.changes.files import disk
from nbgate.changes.files.nofollow import look
from nbgate.changes.store import blocks, layout
from tests.support.change_stores import MB, applied, earlier, noise, on_disk, staged


@pytest.fixture
def change_store(tmp_path):
    return ChangeStore(tmp_path / "store" / "one", 100 * MB, 3600)


@pytest.fixture
def file(tmp_path):
    (file := tmp_path.resolve() / "data").write_bytes(noise(MB))
    return file


def restored(contents, node, path):
    with path.open("w+b") as file:
        contents.write_into(file.fileno(), node)
    return path


def data_ranges(path):
    ranges, end = [], 0
    with path.open("rb") as file:
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError:
                return ranges
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            ranges.append((start, end))


def test_an_insert_at_the_top_shares_the_rest(change_store, file):
    versions = [b"header\n" * number + noise(4 * MB) for number in range(6)]
    file.write_bytes(versions[0])
    for number, version in enumerate(versions[1:]):
        applied(change_store, str(number), file, version)
    assert on_disk(change_store.folder.parent) < 5.5 * MB
    assert [earlier(change_store, str(number)) for number in range(5)] == versions[:5]


def test_blocks_are_private_whatever_the_umask(change_store, file):
    umask = os.umask(0)
    try:
        applied(change_store, "call", file, None)
    finally:
        os.umask(umask)
    folder = layout.blocks_of(change_store.folder)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(block.stat().st_mode) for block in folder.iterdir()} == {0o600}


@pytest.mark.parametrize("how", ["copy", "take"])
@pytest.mark.parametrize("data", [[], [0], [3], [7], [0, 2, 7]])
def test_holes_are_kept_and_none_is_made_even_for_the_same_bytes(change_store, tmp_path, how, data):
    holey, solid = tmp_path.resolve() / "holey", tmp_path.resolve() / "solid"
    with holey.open("wb") as file:
        file.truncate(8 * MB)
        for number in data:
            os.pwrite(file.fileno(), noise(MB // 2) + bytes(MB // 2), number * MB)
    expected = {holey: data_ranges(holey), solid: [(0, 8 * MB)]}
    solid.write_bytes(content := holey.read_bytes())
    change_set, borrower = change_store.change_set("call"), change_store.change_set("borrower")
    nodes = {
        path: getattr(change_set.contents, how)(str(path), look(str(path))) for path in expected
    }
    assert on_disk(change_set.home) <= (8 + len(data)) * MB + 2**14

    def check(contents):
        for path, node in nodes.items():
            out = restored(contents, node, tmp_path / "out")
            assert (data_ranges(out), out.read_bytes() == content) == (expected[path], True)

    check(change_set.contents)
    change_set.add([Entry(f"{path}.new", None, node) for path, node in nodes.items()])
    change_set.close()
    assert on_disk(change_store.folder.parent) < 2 * MB
    check(change_set.contents)
    for node in reversed(nodes.values()):
        borrower.contents.borrow(change_set.contents, node)
    check(borrower.contents)


def test_preallocated_space_is_no_hole(change_store, tmp_path):
    with (path := tmp_path.resolve() / "reserved").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, MB)
    contents = change_store.change_set("call").contents
    node = contents.copy(str(path), look(str(path)))
    assert data_ranges(restored(contents, node, tmp_path / "out")) == [(0, MB)]


def test_unpacked_copies_go_with_their_reader_but_stay_with_unapplied_changes(change_store, file):
    applied(change_store, "done", file, b"")
    packed = on_disk(change_store.folder)
    assert (earlier(change_store, "done"), on_disk(change_store.folder)) == (noise(MB), packed)
    change_set = staged(change_store, "rejected", file, noise(MB, 1))
    change_set.close()
    copy = change_store.change_set("rejected").contents.of(change_set.staged[0].after)
    change_store.sweep()
    assert copy.read_bytes() == noise(MB, 1)
    assert replace(change_store, unapplied_budget=3 * MB // 2).sweep() == []
    assert (copy.exists(), change_store.change_set("rejected").load().staged) == (
        False,
        change_set.staged,
    )


@pytest.mark.parametrize("damage", ["cut", "flipped", "gone", "swapped"])
def test_a_damaged_block_restores_nothing_and_is_mended_by_the_next_copy(
    change_store, file, damage
):
    applied(change_store, "first", file, None)
    one, other = sorted(layout.blocks_of(change_store.folder).glob("?" * 64))[:2]
    frame = one.read_bytes()
    one.unlink()
    flipped = frame[:99] + bytes([frame[99] ^ 1]) + frame[100:]
    if left := {"cut": frame[:99], "flipped": flipped, "swapped": other.read_bytes()}.get(damage):
        one.write_bytes(left)
    change_set = change_store.change_set("first").load()
    with pytest.raises(OSError, match="damaged"):
        restored(change_set.contents, change_set.made[0].before, file)
    file.write_bytes(noise(MB))
    applied(change_store, "second", file, None)
    assert earlier(change_store, "first") == earlier(change_store, "second") == noise(MB)


def failing_at(number, fail, patch):
    """Have `fail` called in place of that step on the disk. Returns a list that says if it was."""
    steps, failed = itertools.count(), []

    def counting(real):
        def step(*arguments, **options):
            if next(steps) == number:
                failed.append(True)
                fail()
            return real(*arguments, **options)

        return step

    for name in ("open", "replace", "unlink", "fsync", "mkdir"):
        patch(os, name, counting(getattr(os, name)))
    return failed


def full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("fault", ["crash", "full disk"])
def test_a_fault_at_any_step_of_packing_or_collecting_loses_no_content(tmp_path, file, fault):
    old, shared = noise(400_000, 1), noise(200_000)
    for number in itertools.count():
        change_store = ChangeStore(tmp_path / str(number) / "one", 600_000, 3600)
        file.write_bytes(shared + old[:300_000])
        applied(change_store, "evicted", file, shared + old[300_000:] * 2)
        content = file.read_bytes()
        change_set = staged(change_store, "call", file, None)
        change_set.apply()
        if fault == "full disk":
            with pytest.MonkeyPatch.context() as patch:
                failed = failing_at(number, full, patch.setattr)
                change_set.close()
        elif child := os.fork():
            failed = os.waitpid(child, 0)[1]
        else:
            try:
                failing_at(number, lambda: os._exit(1), setattr)
                change_set.close()
            finally:
                os._exit(0)
        blocks.collect(change_store.folder)
        assert earlier(change_store, "call") == content
        recovered = change_store.change_set("call")
        recovered.recover()
        recovered.close()
        change_store.sweep()
        blocks.collect(change_store.folder)
        assert earlier(change_store, "call") == content
        assert on_disk(change_store.folder.parent) <= change_store.budget
        if not failed:
            break
    assert (number > 20, earlier(change_store, "evicted")) == (True, None)


def test_without_locks_contents_stay_plain(change_store, file, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    applied(change_store, "call", file, None)
    assert (blocks.sizes(change_store.folder), earlier(change_store, "call")) == ({}, noise(MB))


def test_collection_waits_for_a_call_that_is_about_to_refer_to_garbage(
    change_store, file, monkeypatch
):
    applied(change_store, "evicted", file, noise(MB))
    change_store.change_set("evicted").contents.keep_only(())
    change_set = staged(change_store, "call", file, None)
    change_set.apply()
    collector, sync = threading.Thread(target=blocks.collect, args=[change_store.folder]), disk.sync

    def collect_first(paths):
        if collector.ident is None:
            collector.start()
            collector.join(0.5)
        sync(paths)

    monkeypatch.setattr(disk, "sync", collect_first)
    change_set.close()
    collector.join()
    assert earlier(change_store, "call") == noise(MB)


def delete_and_forget(change_store, file):
    """Every gate keeps and drops the same blocks, so each collects what another is reusing."""
    for number in range(25):
        file.write_bytes(content := noise(MB // 2, number % 2))
        applied(change_store, key := f"{file.name}-{number}", file, None)
        assert earlier(change_store, key) == content
        change_store.change_set(key).contents.keep_only(())
        blocks.collect(change_store.folder)


def test_gates_that_share_a_store_never_collect_each_others_blocks(change_store, tmp_path):
    files = [tmp_path.resolve() / name for name in "abc"]
    with ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
        list(pool.map(delete_and_forget, [change_store] * 3, files))
    assert blocks.sizes(change_store.folder) == {}
