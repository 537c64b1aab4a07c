"""The searches for files to hide are kept between calls, and must never be out of date."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.policy.confining import inotify
from nbgate.policy.confining.bounds_cache import BoundsCache
from nbgate.policy.confining.search import MaskSearch, Query, Searches
from nbgate.policy.rules.patterns import PathGlob
from tests.policy.world import rule


def walk(query):
    """What a search must find, by reading every folder."""
    depth = query.pattern and query.pattern.glob.depth
    found, pending = [], [(query.top, 1)]
    for count, (folder, level) in enumerate(pending):
        if count == query.most:
            break
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                path = f"{folder}/{name}"
                is_folder = os.path.isdir(path) and not os.path.islink(path)
                if query.wants(name, path):
                    found.append(path)
                elif is_folder and query.enters(name, path) and level != depth:
                    pending.append((path, level + 1))
    return sorted(found)


def remove(path, _):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def write(path, _):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def swap(one, other):
    aside = other.with_name("aside")
    for old, new in ((other, aside), (one, other), (aside, one)):
        old.rename(new)


def renew(path, _):
    """A new folder often gets the inode of the one just removed."""
    remove(path, None)
    write(path / ".env", None)


NAMES = st.sampled_from(["a", "a", "b", "b", ".env", "x.key", "node_modules"])
PATHS = st.tuples(st.sampled_from(["up/top"] * 4 + ["up", "out"]), st.lists(NAMES, max_size=3))
CHANGES = [write, write, write, remove, swap, renew, Path.rename, Path.symlink_to]
STEPS = st.lists(st.tuples(st.sampled_from(CHANGES), PATHS, PATHS), min_size=1, max_size=4)


@pytest.mark.parametrize("watches", [None, 9, 0])
@settings(max_examples=120)
@given(rounds=st.lists(STEPS, min_size=2, max_size=6))
@pytest.mark.slow
def test_a_kept_search_always_equals_a_fresh_walk(watches, rounds):
    with tempfile.TemporaryDirectory() as folder, closing(Searches(watches)) as searches:
        base = Path(folder).resolve()
        for name in ("up/top/a/b/x.key", "up/top/b/.env", "out/a/.env"):
            write(base / name, None)
        top = str(base / "up/top")
        patterns = [PathGlob.parse(text).placed(top, top) for text in ("**/*.key", "a/*/*.key")]
        queries = [Query(top), Query(top, most=3), *(Query(p.anchor, p) for p in patterns)]
        for steps in [[], *rounds]:
            for change, *paths in steps:
                with suppress(OSError):
                    change(*(base.joinpath(start, *names) for start, names in paths))
            for query in queries:
                assert MaskSearch(searches, query).found() == walk(query)


@pytest.fixture
def search(tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    with closing(Searches()) as searches:
        made = MaskSearch(searches, Query(str(tmp_path)))
        assert made.found() == []
        yield made


@pytest.fixture
def looked_at(monkeypatch):
    paths = []

    def noting(real, path, **options):
        paths.append((real.__name__, str(path)))
        return real(path, **options)

    for name in ("scandir", "lstat", "stat"):
        monkeypatch.setattr(os, name, partial(noting, getattr(os, name)))
    return paths


def test_a_change_to_one_file_costs_the_same_however_many_folders_there_are(world, looked_at):
    world.user(rule("deny", reads="**/*.key"))
    world.put(".git/hooks/x")

    def cost(folders, name):
        for number in range(folders):
            (world.root / f"data/{number}").mkdir(parents=True, exist_ok=True)
        world.bounds()
        secret = world.put(f"data/{name}")
        looked_at.clear()
        assert secret in world.bounds().hidden
        inside = [each for each in looked_at if each[1].startswith(f"{world.root}/data")]
        assert "scandir" not in dict(inside)
        secret.unlink()
        return len(inside)

    for name in (".env", "a.key"):
        assert cost(2, name) == cost(200, name)


def test_a_sandbox_is_surveyed_again_only_after_a_change(search, tmp_path):
    memo, surveys = BoundsCache(), []

    def survey():
        surveys.append(search.found())
        return SimpleNamespace(seen=(search,))

    for _ in range(4):
        memo.get("key", survey)
    assert len(surveys) == 2
    (tmp_path / "deep/er/.env").touch()
    memo.get("key", survey)
    assert surveys[2:] == [[f"{tmp_path}/deep/er/.env"]]


def test_nothing_is_missed_when_the_queue_overflows(search, tmp_path):
    one, other = str(tmp_path / "one"), str(tmp_path / "other")
    Path(one).touch()
    for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 4 + 1):
        os.rename(one, other)
        os.rename(other, one)
    (tmp_path / "deep/er/.env").touch()
    assert search.found() == [f"{tmp_path}/deep/er/.env"]
    (tmp_path / "deep/er/.env").unlink()
    assert search.found() == []


def test_a_file_system_that_others_can_change_is_not_trusted_to_tell(tmp_path):
    assert inotify.is_local(str(tmp_path))
    assert not inotify.is_local("/proc")


def test_a_mount_is_noticed_though_it_has_no_event(tmp_path):
    code = """
import subprocess, sys
from nbgate.policy.confining.search import Query, MaskSearch, Searches
search = MaskSearch(Searches(), Query(sys.argv[1] + "/top"))
print(len(search.found()))
subprocess.run(["mount", "--bind", "share", "top/data"], cwd=sys.argv[1], check=True)
print(len(search.found()))
"""
    write(tmp_path / "share/.env", None)
    (tmp_path / "top/data").mkdir(parents=True)
    argv = ["unshare", "--user", "--map-root-user", "--mount", sys.executable, "-c", code, tmp_path]
    assert subprocess.check_output(argv, text=True).split() == ["0", "1"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_takes_none_of_its_parents_news(search, tmp_path):
    (tmp_path / "deep/.env").touch()
    if not (child := os.fork()):
        try:
            os._exit(len(search.found()))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert search.found() == [f"{tmp_path}/deep/.env"]


def test_each_thread_finds_what_it_has_just_made(search, tmp_path):
    def finds(number):
        write(file := tmp_path / f"deep/{number % 7}/{number}/.env", None)
        own = MaskSearch(search.searches, Query(str(tmp_path), most=1000 + number % 2))
        return str(file) in search.found() and str(file) in own.found()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(finds, range(60)))


def test_watches_are_bounded_and_given_back(tmp_path):
    def watches():
        total = 0
        for file in Path("/proc/self/fdinfo").iterdir():
            with suppress(OSError):
                total += file.read_text().count("inotify wd:")
        return total

    for number in range(50):
        (tmp_path / str(number)).mkdir()
    before, search = watches(), MaskSearch(Searches(20), Query(str(tmp_path)))
    search.found()
    assert watches() - before == 20
    search.searches.close()
    (tmp_path / "0/.env").touch()
    assert search.found() == [f"{tmp_path}/0/.env"]
    assert watches() == before


def test_nothing_is_kept_of_a_deleted_workspace_once_another_is_used(world):
    def searched(folder):
        return [top for _, top in world.policies._searches._kept if Path(top) == folder]

    gone, stays, new = (world.root.parent / name for name in ("p", "p2", "q"))
    for folder in (gone, stays):
        folder.mkdir()
        world.start_in(folder)
        world.bounds()
    assert searched(gone)
    compiled = weakref.ref(world.policies._compiled[str(gone)])
    gone.rmdir()
    new.mkdir()
    world.start_in(new)
    world.bounds()
    gc.collect()
    assert (compiled(), searched(gone)) == (None, [])
    assert searched(stays)
