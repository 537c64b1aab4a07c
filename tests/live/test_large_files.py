"""A small change to a large file costs one copy while its call runs, and keeps only the change."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing

import psutil
import pytest

from nbgate.changes.files import digests
from nbgate.changes.store import layout
from nbgate.core.call import new_id
from tests.support.change_stores import MB, noise, on_disk
from tests.support.workspace_harness import WorkspaceHarness

SIZE = 2 * digests.LARGE
DATA = noise(SIZE // 2).hex().encode()[:-1] + b"\n"
PATCH = "printf {} | dd of=data.txt bs=1 seek={} conv=notrunc status=none"


@pytest.fixture(params=["overlay", "pause"])
def harness(request, shared_driver):
    name = f"large-{new_id()}"
    harness = WorkspaceHarness(shared_driver, name, request.param)
    harness.configure(mode="auto")
    (harness.root / "data.txt").write_bytes(DATA)
    yield harness
    shared_driver.gate.detach(name)
    shutil.rmtree(harness.root)


def has(harness, content, name="data.txt"):
    """A failure then prints no megabytes."""
    return (harness.root / name).read_bytes() == content


def kept(harness):
    return on_disk(harness.site.store / "changes")


def written():
    """The bytes that the gate, which runs in this process, has written or copied so far."""
    return psutil.Process().io_counters().write_chars


def done(harness, command, **more):
    result = harness.unasked(command, **more)
    assert (result.ok, result.exit_code) == (True, 0), result.text
    return result


def test_an_append_keeps_and_writes_little_and_is_undone_exactly(harness):
    (path := harness.root / "data.txt").chmod(0o640)
    store, before, reads = kept(harness), written(), psutil.Process().io_counters().read_chars
    result = done(harness, "echo last >> data.txt")
    # The view's own copy becomes the file. With no view, the gate must make the one copy.
    copies = 1 if harness.pauses else 0
    assert written() - before < copies * SIZE + 2 * MB
    assert psutil.Process().io_counters().read_chars - reads < (copies + 5) * SIZE + 4 * MB
    assert kept(harness) - store < MB
    assert has(harness, DATA + b"last\n")
    status = path.stat()
    assert (status.st_nlink, status.st_mode & 0o777, os.listxattr(path)) == (1, 0o640, [])
    assert "1 line added at the end" in result.diff
    assert "+last" in result.diff
    before = written()
    undone = harness.undo(result)
    assert (undone.ok, has(harness, DATA), path.stat().st_nlink) == (True, True, 1), undone.text
    assert "1 line removed at the end" in undone.diff
    assert written() - before < SIZE + 2 * MB
    assert harness.undo(undone).ok
    assert has(harness, DATA + b"last\n")
    assert kept(harness) - store < MB


@pytest.mark.parametrize("keeps_date", [False, True])
def test_a_users_later_edit_is_never_taken_for_the_base(harness, monkeypatch, keeps_date):
    monkeypatch.setattr("nbgate.changes.files.nofollow.ALWAYS_READ", MB)  # As for a larger file.
    result, path = done(harness, PATCH.format("agent", 5)), harness.root / "data.txt"
    left, status = path.read_bytes(), path.stat()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"user", SIZE // 2)
    if keeps_date:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    edited, refused = path.read_bytes(), harness.undo(result)
    assert (refused.error_code, "has changed since" in refused.text) == ("conflict", True)
    assert has(harness, edited)
    path.write_bytes(left)
    assert (harness.undo(result).ok, has(harness, DATA)) == (True, True)


@pytest.mark.parametrize(
    "last", ["true", "mv data.txt moved.txt", "rm data.txt", "echo small > data.txt"]
)
def test_a_run_is_undone_through_the_changes_of_its_later_calls(harness, last):
    commands = (
        PATCH.format("one", 300_000),
        "truncate -s -1000001 data.txt",
        PATCH.format(DATA[300_000:300_003].decode(), 300_000),
        PATCH.format("one", 300_000),  # The same content as after the second call.
        last,
    )
    for command in commands:
        done(harness, command, run_id=harness.name)
    undone = harness.own("undo", run=harness.name)
    assert (undone.ok, os.listdir(harness.root)) == (True, ["data.txt"]), undone.text
    assert has(harness, DATA)


def test_a_run_whose_later_copy_is_gone_is_refused(harness):
    done(harness, PATCH.format("one", 5), run_id=harness.name)
    done(harness, "rm data.txt", run_id=harness.name)
    store = harness.site.store / "changes"
    calls = (home for each in layout.workspaces_in(store) for home in layout.folders_in(each))
    for file in max(calls, key=lambda home: home.stat().st_mtime_ns).glob("b3-*"):
        file.unlink()
    refused = harness.own("undo", run=harness.name)
    assert (refused.ok, "content is not kept" in refused.text) == (False, True), refused.text
    assert os.listdir(harness.root) == []


def test_a_deleted_twin_does_not_depend_on_the_file_that_stays(harness):
    shutil.copy(harness.root / "data.txt", harness.root / "twin.txt")
    (harness.root / "next.txt").write_bytes(DATA + b"x\n")
    result = done(harness, "echo x >> data.txt; rm twin.txt next.txt")
    (harness.root / "data.txt").write_bytes(b"the user's")
    assert harness.own("undo", call_id=result.call_id, skip_changed=True).ok
    assert (has(harness, DATA, "twin.txt"), has(harness, DATA + b"x\n", "next.txt")) == (True, True)


def test_a_rejected_change_outlasts_the_file(harness):
    harness.go("overlay")
    pending = harness.start("echo last >> data.txt")
    pending.asked()
    pending.answer(False)
    result = pending.result()
    assert "1 line added at the end" in result.text
    (path := harness.root / "data.txt").write_bytes(b"the user's")
    refused = harness.own("apply", call_id=result.call_id)
    with open(refused.text.partition("The call's version is in ")[2].split()[0][:-1], "rb") as file:
        assert hashlib.sha256(file.read()).digest() == hashlib.sha256(DATA + b"last\n").digest()
    path.write_bytes(DATA)
    applied = harness.own("apply", call_id=result.call_id)
    assert (applied.ok, has(harness, DATA + b"last\n")) == (True, True), applied.text
    assert (harness.undo(applied).ok, has(harness, DATA)) == (True, True)


def test_a_sparse_file_is_made_edited_and_undone_with_no_data_read_or_written(harness):
    counters, path = psutil.Process().io_counters(), harness.root / "sparse"
    done(harness, "truncate -s 1G sparse")
    assert path.stat().st_blocks == 0
    result = done(harness, PATCH.format("x", 2**29).replace("data.txt", "sparse"))
    assert 0 < path.stat().st_blocks < 100
    assert harness.undo(result).ok
    assert (path.stat().st_size, path.stat().st_blocks) == (2**30, 0)
    assert psutil.Process().io_counters().write_chars - counters.write_chars < 4 * MB


def test_an_approval_waits_for_the_diff_that_reads_the_real_database(harness):
    harness.go("overlay")
    with closing(sqlite3.connect(harness.root / "app.db")) as database, database:
        database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, amount, note)")
        database.executemany("INSERT INTO t VALUES (NULL, 1, ?)", [["x" * 900]] * 20_000)
    update = "UPDATE t SET amount = 2 WHERE id = 9"
    code = f"import sqlite3; sqlite3.connect('app.db').executescript({update!r})"
    result = harness.approved(f'python -c "{code}"')
    assert (result.ok, "t: 1 row edited, in amount (1)" in result.diff) == (True, True), result.text
