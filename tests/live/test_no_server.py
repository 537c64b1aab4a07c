"""With no server, an agent's reads leave the kernel's POSIX locks in place."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.kernel import Kernel
from tests.support.site import eventually, has_ended

CALLS = {
    "search": lambda name: {"pattern": "first"},
    "read_file": lambda name: {"path": name},
    "list_files": lambda name: {},
    "shell": lambda name: {"command": f"cat {name} {name}-wal {name}-shm | wc -c > size.txt"},
}


def query(database, statement):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(statement).fetchone()[0]


@pytest.mark.parametrize("name", ["app.db", "results"])
def test_commits_after_an_agents_reads_survive_the_kernels_death(site, name):
    """A reader that finds no other lock takes itself for the last, and deletes the kernel's log."""
    site.policy('mode = "unrestricted"')
    database = site.workspace / name
    with closing(Kernel.start(site)) as kernel:
        opened = kernel.run(f"""
            import nbgate, os, sqlite3
            db = sqlite3.connect({name!r}, isolation_level=None)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("CREATE TABLE t (note)")
            db.execute("INSERT INTO t VALUES ('first')")
            print(os.getpid())
        """)
        for tool, arguments in CALLS.items():
            cell = kernel.run(f"print(nbgate.invoke({tool!r}, {arguments(name)!r}).decider)")
            assert cell.printed == "policy\n", cell.error
            assert query(database, "SELECT count(*) FROM t") == 1
        assert int(site.read("size.txt")) > 0
        added = kernel.run("for n in range(99): db.execute('INSERT INTO t VALUES (?)', [n])")
        assert added.status == "ok", added.error
        os.kill(pid := int(opened.printed), signal.SIGKILL)
        eventually(lambda: has_ended(pid))
    assert query(database, "SELECT count(*) FROM t") == 100
    assert query(database, "PRAGMA integrity_check") == "ok"
