"""Deltas of large files: crashes, holes, reflinks, and the digests of earlier releases."""

import itertools
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.files import digests
from nbgate.changes.files.nofollow import hashed, look
from nbgate.changes.reads import fingerprints
from nbgate.changes.reversal import reversal
from nbgate.changes.store import blocks, recipes, space
from nbgate.changes.store.recipes import BASE, RecipePart
from tests.changes.test_blocks import data_ranges, failing_at, full
from tests.support.change_stores import MB, applied, noise, on_disk, staged

OLD = noise(2 * MB)
NEW = OLD[:MB] + b"edited" + OLD[MB + 6 :] + b"more"


@pytest.fixture(autouse=True)
def _a_megabyte_is_large(monkeypatch):
    monkeypatch.setattr(digests, "LARGE", MB)


def store_in(folder):
    return ChangeStore(folder / "store" / "one", 1000 * MB, 3600)


@pytest.fixture
def file(tmp_path):
    (work := tmp_path.resolve() / "work").mkdir()
    (file := work / "data").write_bytes(OLD)
    return file


def undo(change_store, *keys):
    into = change_store.change_set(f"undo-{keys[0]}")
    into.add(fitted(reversal([change_store.change_set(key).load() for key in keys], into)))
    into.apply()
    into.close()


@pytest.mark.parametrize("fault", ["crash", "full disk"])
def test_a_fault_at_any_step_of_an_apply_loses_neither_version(tmp_path, file, fault):
    outcomes = set()
    for number in itertools.count(0, 1 if fault == "crash" else 3):
        change_store = store_in(tmp_path / str(number))
        change_set = staged(change_store, "call", file, NEW)
        if child := os.fork():
            failed = os.waitpid(child, 0)[1]
        else:
            try:
                failed = failing_at(number, full if fault != "crash" else crash, setattr)
                change_set.apply()
                change_set.close()
            finally:
                os._exit(len(failed))
        recovered = change_store.change_set("call")
        assert recovered.recover() == []
        recovered.close()
        blocks.collect(change_store.folder)
        if fault == "crash":  # The other fault also fails removals, as no full disk would.
            assert (os.listdir(file.parent), file.stat().st_nlink) == (["data"], 1)
        for leftover in file.parent.glob(".nbgate-*"):
            leftover.unlink()
        outcomes.add(bool(recovered.applied))
        if not recovered.applied:
            assert (file.read_bytes() == OLD) is True
            recovered.apply()
        assert (file.read_bytes() == NEW) is True
        undo(change_store, "call")
        assert (file.read_bytes() == OLD) is True
        shutil.rmtree(change_store.folder.parent)
        if not failed:
            break
    assert outcomes == {False, True}


def crash():
    os._exit(1)


def test_a_damaged_delta_restores_nothing(tmp_path, file):
    applied(change_store := store_in(tmp_path), "call", file, NEW)
    (block,) = (change_store.folder.with_name("blocks-one")).glob("?" * 64)
    block.write_bytes(blocks.Blocks(change_store.folder).compress(bytes(digests.BLOCK)))
    with pytest.raises(Exception, match=r"has changed since|damaged"):
        undo(change_store, "call")
    assert (file.read_bytes() == NEW) is True


def test_a_file_that_is_mostly_rewritten_is_kept_whole(tmp_path, file):
    applied(change_store := store_in(tmp_path), "call", file, b"header\n" + OLD)
    change_set = change_store.change_set("call").load()
    file.unlink()
    assert (change_set.earlier_file(change_set.made[0]).read_bytes() == OLD) is True


@pytest.mark.parametrize(("changed", "is_kept"), [(1, True), (MB * 3 // 4, False)])
def test_the_budget_bounds_the_delta_and_not_the_file(tmp_path, file, changed, is_kept):
    change_store = replace(store_in(tmp_path), budget=MB // 2)
    change_set = staged(change_store, "call", file, noise(changed, 1) + OLD[changed:])
    assert change_set.can_undo(change_set.staged[0]) is is_kept


def test_holes_come_back_where_they_were(tmp_path, file):
    with file.open("wb") as holey:
        holey.truncate(8 * MB)
        for offset in (0, 3 * MB + 8192, 5 * MB):
            os.pwrite(holey.fileno(), noise(300 * 1024), offset)
    old, ranges = file.read_bytes(), data_ranges(file)
    applied(
        change_store := store_in(tmp_path), "call", file, old[: 3 * MB] + b"x" + old[3 * MB + 1 :]
    )
    assert on_disk(change_store.folder.parent) < MB // 2
    undo(change_store, "call")
    assert (data_ranges(file), file.read_bytes() == old) == (ranges, True)


def test_calls_of_an_earlier_release_are_undone_with_later_ones(tmp_path, file, monkeypatch):
    change_store, path = store_in(tmp_path), str(file)
    with monkeypatch.context() as earlier:
        earlier.setattr(digests, "LARGE", 2**60)
        applied(change_store, "old", file, NEW)
        read = fingerprints.of_node(hashed(path, look(path)))
    assert len(read.digest) == 64
    os.utime(file, ns=(0, (mtime_ns := file.stat().st_mtime_ns) + 1))
    assert fingerprints.current(path, read).matches(read)
    os.utime(file, ns=(0, mtime_ns))
    applied(change_store, "new", file, NEW + b"again")
    undo(change_store, "old", "new")
    assert (file.read_bytes() == OLD) is True


@given(st.data())
@settings(max_examples=200)
def test_a_recipe_on_its_bases_recipe_gives_the_same_bytes(data):
    def recipe(names, size):
        cuts = sorted({0, size, *data.draw(st.lists(st.integers(0, size), max_size=5))})
        kinds = (st.sampled_from([None, BASE, f"{names}{start}"]) for start in cuts)
        pairs = zip(itertools.pairwise(cuts), kinds, strict=False)
        return [RecipePart(end - start, data.draw(kind)) for (start, end), kind in pairs]

    def cells(parts):
        """Where each byte comes from."""
        places = ((part, n) for part in parts for n in range(part.length))
        return [p.block if p.block in (None, BASE) else (p.block, p.skip + n) for p, n in places]

    parts, expected = (first := recipe("a", 12)), cells(first)
    for names in "bc":
        base = recipe(names, 15)
        parts = recipes.rebased(parts, base)
        pairs = zip(expected, cells(base), strict=False)
        expected = [below if own == BASE else own for own, below in pairs]
    assert cells(parts) == expected


@pytest.fixture
def xfs(tmp_path):
    image, folder = tmp_path / "image", tmp_path.resolve() / "xfs"
    folder.mkdir()
    with image.open("wb") as file:
        file.truncate(320 * MB)
    subprocess.run(["mkfs.xfs", "-q", "-m", "reflink=1", image], check=True)
    if subprocess.run(["mount", "-o", "loop", image, folder]).returncode:
        pytest.skip("This machine mounts no loop image.")
    yield folder
    subprocess.run(["umount", folder], check=True)
    image.unlink()


@pytest.mark.root
def test_with_reflinks_no_copy_takes_room(xfs):
    (file := xfs / "data").write_bytes(old := noise(32 * MB))
    applied(change_store := store_in(xfs), "call", file, old + b"more")
    os.sync()
    free, into = space.free(xfs), change_store.change_set("undo")
    into.add(fitted(reversal([change_store.change_set("call").load()], into)))
    into.contents.copy(str(file), look(str(file)))
    assert on_disk(into.home) > 64 * MB
    assert free - space.free(xfs) < 2 * MB
    into.apply()
    assert (file.read_bytes() == old) is True
