"""A file that is opened for writing in a paused place asks only once it is written."""

import contextlib
import fcntl
import sqlite3

import duckdb
import pytest

from nbgate.sandbox import WriteReply
from tests.sandbox.harness import Asked, Ran, Slow, finish, line

WRITES = {
    "os.write(fd, b'X')": "abXdef",
    "os.pwrite(fd, b'X', 0)": "Xbcdef",
    "os.writev(fd, [b'X', b'Y'])": "abXYef",
    "os.pwritev(fd, [b'X'], 1)": "aXcdef",
    "os.ftruncate(fd, 3)": "abc",
    "os.posix_fallocate(fd, 0, 7)": "abcdef\0",
    "os.sendfile(fd, os.open('source', 0), 0, 1)": "abSdef",
    "os.copy_file_range(os.open('source', 0), fd, 1)": "abSdef",
    "mmap.mmap(fd, 0).write(b'X')": "Xbcdef",
    "os.write(os.dup(fd), b'X'); os.write(fd, b'Y')": "abXYef",
    "os.write(os.dup2(fd, 9), b'X')": "abXdef",
}
EACH = """
import mmap, os
for number, code in enumerate({!r}):
    fd = os.open(str(number), os.O_RDWR)
    assert os.read(fd, 2) == b"ab"
    try:
        exec(code)
    except PermissionError:
        pass
"""


def paused(box, code, on_write):
    return box.python(code, paused=(box.workspace,), on_write=on_write)


def database(box):
    with contextlib.closing(sqlite3.connect(box.workspace / "a.sqlite")) as db:
        db.executescript("create table t (x); insert into t values (1)")
    return box.workspace / "a.sqlite"


def test_reading_through_a_descriptor_that_could_write_never_asks(box):
    database(box)
    with duckdb.connect(box.workspace / "a.duckdb") as db:
        db.sql("create table t as select 2 x")
    box.file("text", "3")
    code = """
        import duckdb, fcntl, os, sqlite3
        print(sqlite3.connect("a.sqlite").execute("select * from t").fetchone()[0])
        for read_only in (False, True):
            with duckdb.connect("a.duckdb", read_only=read_only) as db:
                print(db.sql("from t").fetchall()[0][0])
        with open("text", "r+") as file, open("text", "a"):
            fcntl.flock(file, fcntl.LOCK_EX)
            print(file.read(), fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR)
    """
    asked = Asked(box)
    assert (paused(box, code, asked), asked) == (Ran(0, "1\n2\n2\n3 True\n", ""), [])


@pytest.mark.parametrize("reply", [WriteReply.GO, WriteReply.REFUSE])
def test_the_first_write_of_any_kind_asks_and_goes_on_from_the_same_offset(box, reply):
    files = [box.file(str(number), "abcdef") for number in range(len(WRITES))]
    box.file("source", "S")
    asked = Asked(box, reply)
    assert paused(box, EACH.format(list(WRITES)), asked) == Ran(0, "", "")
    assert asked == [f"change {file.name}" for file in files]
    expected = WRITES.values() if reply is WriteReply.GO else ["abcdef"] * len(files)
    assert [file.read_text() for file in files] == list(expected)


def test_with_no_room_for_a_stand_in_opening_asks(box):
    code = """
        import os, resource
        held = [os.open("file", os.O_RDWR) for _ in range(65)]
        os.close(held.pop(0))
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        os.write(os.open("file", os.O_RDWR), b"X")
    """
    file, asked = box.file("file", "abc"), Asked(box)
    assert paused(box, code, asked) == Ran(0, "", "")
    assert (asked, file.read_text()) == (["change file"] * 2, "Xbc")


def test_locks_hold_against_programs_outside_before_and_after_the_first_write(box):
    file, slow = box.file("file"), Slow()
    code = """
        import fcntl, os
        fd = os.open("file", os.O_RDWR)
        fcntl.lockf(fd, fcntl.LOCK_EX)
        fcntl.flock(fd, fcntl.LOCK_EX)
        os.write(fd, b"X")
        os.mkdir("written")
        os.close(fd)
        os.mkdir("closed")
    """

    def can(lock):
        with file.open("r+") as ours, contextlib.suppress(BlockingIOError):
            lock(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    with slow.start(box, code) as process:
        for name in ("file", "written", "closed"):
            assert slow.next() == name
            assert [can(fcntl.lockf), can(fcntl.flock)] == [name == "closed"] * 2
            slow.replies.put(WriteReply.GO)
        assert finish(process) == Ran(0, "", "")


def test_a_lock_is_waited_for_and_ends_with_its_process(box):
    code = """
        import fcntl, os, time
        fd = os.open("file", os.O_RDWR)
        reader, writer = os.pipe()
        if os.fork() == 0:
            fcntl.lockf(fd, fcntl.LOCK_EX)
            os.write(writer, b"x")
            time.sleep(0.2)
            print("child")
            os._exit(0)
        os.read(reader, 1)
        try:
            os.lockf(fd, os.F_TEST, 0)
        except PermissionError:
            fcntl.lockf(fd, fcntl.LOCK_EX)
            print("parent")
    """
    box.file("file")
    with Slow().start(box, code) as process:
        assert [line(process.stdout), line(process.stdout)] == ["child", "parent"]


def test_processes_that_share_a_database_lose_no_update(box):
    code = """
        import os, sqlite3
        os.fork(), os.fork()
        for _ in range(10):
            db = sqlite3.connect("a.sqlite", timeout=60)
            db.executescript("pragma synchronous = off; update t set x = x + 1")
            db.close()
        try:
            while True:
                os.wait()
        except ChildProcessError:
            pass
    """
    path = database(box)
    assert paused(box, code, Asked(box)) == Ran(0, "", "")
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("select x from t").fetchall() == [(41,)]
