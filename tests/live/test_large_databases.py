"""A staged command reads a large database in place, and gets its copy only as it writes."""

import os

import pytest

from nbgate.core.events import Output
from nbgate.sandbox.launcher.staging.snapshots import MAX_READ_ONLY_COPY
from tests.live.test_databases import (
    COUNT,
    KINDS,
    NAME,
    connecting,
    create,
    in_shell,
    inserting,
    rows,
)
from tests.support.site import eventually

IS_COPIED = f"import os; print(os.stat({NAME!r}).st_ctime_ns != {{}})"
"""A file in a view has the real file's ctime until it is copied."""
WAIT = "print('waiting', flush=True)\nwhile 'go' not in os.listdir(): time.sleep(0.01)\n"


def beside_a_commit(harness, user, kind, code):
    pending = harness.start(f"python - <<'END'\n{code}\nEND")
    eventually(lambda: any("waiting" in str(each) for each in pending.of_kind(Output)))
    user.do(f"{connecting(kind)}; {inserting(5)} c.close()")
    user.do(f"os.truncate({NAME!r}, 2**22)")  # Nothing then takes long to compare.
    harness.put("go", "")
    return pending.result()


def create_large(harness, user, kind, size=MAX_READ_ONLY_COPY + 2**18):
    """Neither engine reads the hole at its end. Returns code that says whether it is copied."""
    create(user, kind, 3)
    os.truncate(path := harness.root / NAME, size)
    os.utime(path, (1e9, 1e9))
    return IS_COPIED.format(path.stat().st_ctime_ns)


@pytest.mark.parametrize("kind", KINDS)
def test_a_query_copies_nothing_and_a_write_is_staged(staged, user, kind):
    is_copied = create_large(staged, user, kind)
    result = in_shell(staged, f"{connecting(kind)}; {COUNT}; c.close(); {is_copied}")
    assert (result.ok, result.stdout, result.changes) == (True, "3\nFalse\n", []), result.text
    assert os.listdir(staged.root) == [NAME]
    code = f"{connecting(kind)}; {COUNT}; {inserting(7)} {COUNT}; c.close(); {is_copied}"
    result = in_shell(staged, code)
    assert (result.stdout, rows(staged, kind)) == ("3\n4\nTrue\n", [0, 1, 2, 7]), result.text
    assert staged.undo(result).ok
    assert rows(staged, kind) == [0, 1, 2]


def test_one_that_was_just_written_is_copied_as_it_is_opened(staged, user):
    create_large(staged, user, "delete")
    os.utime(staged.root / NAME)
    is_copied = IS_COPIED.format((staged.root / NAME).stat().st_ctime_ns)
    assert in_shell(staged, f"{connecting('delete')}; {is_copied}").stdout == "True\n"


def test_a_long_call_gets_its_copy_so_that_the_user_can_write(staged, user):
    is_copied = create_large(staged, user, "delete")
    code = (
        f"import os, time; {connecting('delete')}; first = os.stat({NAME!r}).st_ctime_ns\n"
        f"while os.stat({NAME!r}).st_ctime_ns == first: time.sleep(0.01)\n"
        f"{is_copied}; {WAIT}{COUNT}"
    )
    result = beside_a_commit(staged, user, "delete", code)
    assert (result.ok, result.stdout, result.changes) == (True, "True\nwaiting\n3\n", [])


def test_a_mapping_shows_later_writes(staged, user):
    create_large(staged, user, "delete")
    code = (
        f"import mmap, os; fd = os.open({NAME!r}, os.O_RDWR)\n"
        "seen = mmap.mmap(fd, 2**16, prot=mmap.PROT_READ)\n"
        "os.pwrite(fd, b'new', 60_000); print(seen[60_000:60_003])"
    )
    assert in_shell(staged, code).stdout == "b'new'\n"


@pytest.mark.parametrize("read_only", [False, True])
def test_its_locks_hold_against_other_processes_before_and_after_the_copy(staged, user, read_only):
    create_large(staged, user, "delete")
    other = f"{connecting('delete', read_only=read_only).replace('60', '0')}; {COUNT}"
    code = (
        f"import subprocess, sys; {connecting('delete')}\n"
        f"def other(): print(subprocess.run([sys.executable, '-c', {other!r}]).returncode)\n"
        f"c.execute('BEGIN EXCLUSIVE'); other(); {inserting(7)}\n"
        "c.execute('PRAGMA cache_size = 1')\n"
        "c.execute('CREATE TABLE u AS SELECT zeroblob(99999)')\n"
        "other(); c.execute('COMMIT'); sys.stdout.flush(); other()"
    )
    result = in_shell(staged, code)
    assert (result.stdout, result.stderr.count("database is locked")) == ("1\n1\n4\n0\n", 2)
    assert rows(staged, "delete") == [0, 1, 2, 7]


@pytest.mark.parametrize(
    ("kind", "then"),
    [
        ("delete", COUNT),
        ("delete", inserting(7)),
        ("wal", f"{inserting(7)} os._exit(0)"),
        ("duck", f"{inserting(7)} c.close()"),
    ],
)
def test_a_users_commit_meanwhile_fails_the_call_and_is_never_overwritten(staged, user, kind, then):
    create_large(staged, user, kind, 2**32)  # So large that it is not copied for some time.
    code = f"import os, time; {connecting(kind)}; {COUNT}; {WAIT}{then}"
    result = beside_a_commit(staged, user, kind, code)
    assert (result.ok, "changed by another process" in result.text) == (False, True), result.text
    assert not staged.own("apply", call_id=result.call_id).ok
    assert rows(staged, kind) == [0, 1, 2, 5]
