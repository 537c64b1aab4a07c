import hashlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from nbgate.changes.replacing import Changed, ReadOnly, replace_file

OLD = hashlib.sha256(b"old").hexdigest()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    return tmp_path / "a"


def test_a_new_file_gets_its_folders_and_the_usual_mode(tmp_path, file):
    replace_file(f"{tmp_path}/x/y/b", b"new", None)
    assert (tmp_path / "x/y/b").read_bytes() == b"new"
    assert (tmp_path / "x/y/b").stat().st_mode == file.stat().st_mode
    assert os.listdir(tmp_path / "x/y") == ["b"]


def test_a_replaced_file_keeps_its_mode_and_attributes(file):
    file.chmod(0o751)
    os.setxattr(file, "user.origin", b"survey")
    with file.open("rb") as reader:
        replace_file(str(file), b"new", OLD)
        assert reader.read() == b"old"
    assert file.read_bytes() == b"new"
    assert (file.stat().st_mode & 0o7777, os.getxattr(file, "user.origin")) == (0o751, b"survey")


@pytest.mark.parametrize("expected", [None, hashlib.sha256(b"other").hexdigest()])
def test_a_file_that_is_not_as_expected_is_left_alone(file, expected):
    with pytest.raises(Changed):
        replace_file(str(file), b"new", expected)
    assert (file.read_bytes(), os.listdir(file.parent)) == (b"old", ["a"])


def test_a_deleted_file_is_not_brought_back(tmp_path):
    with pytest.raises(Changed):
        replace_file(f"{tmp_path}/gone/a", b"new", OLD)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(("path", "expected"), [("to-a", OLD), ("here/a", OLD), ("here/b", None)])
def test_a_write_never_goes_through_a_link(tmp_path, file, path, expected):
    (tmp_path / "to-a").symlink_to("a")
    (tmp_path / "here").symlink_to(".")
    with pytest.raises(Changed):
        replace_file(f"{tmp_path}/{path}", b"new", expected)
    assert (file.read_bytes(), len(os.listdir(tmp_path))) == (b"old", 3)


def test_a_read_only_file_is_refused(file):
    file.chmod(0o444)
    with pytest.raises(ReadOnly):
        replace_file(str(file), b"new", OLD)
    assert file.read_bytes() == b"old"


@pytest.mark.parametrize(("path", "expected"), [("a", OLD), ("x/y/b", None)])
def test_a_write_that_runs_out_of_room_leaves_nothing_behind(tmp_path, file, path, expected):
    script = (
        "import resource; from nbgate.changes.replacing import replace_file\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        f"replace_file('{tmp_path}/{path}', bytes(1000), {expected!r})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert (file.read_bytes(), os.listdir(tmp_path)) == (b"old", ["a"])


@pytest.mark.parametrize("processes", [False, True])
def test_of_many_writers_exactly_one_wins(tmp_path, processes):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(3, spawn) if processes else ThreadPoolExecutor(6) as pool:
        for round_, expected in enumerate([OLD, None] * 10):
            path = tmp_path / str(round_)
            if expected:
                path.write_bytes(b"old")
            tries = [pool.submit(replace_file, str(path), b"%d" % n, expected) for n in range(6)]
            winners = [
                n for n, each in enumerate(tries) if not isinstance(each.exception(), Changed)
            ]
            assert winners == [int(path.read_bytes())]
