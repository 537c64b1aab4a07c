"""A store that is locked, damaged, taken away, left behind or on a network, under a live gate."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from nbgate.core.enums import Mode
from nbgate.core.errors import GateError
from nbgate.core.events import Output
from nbgate.journal import Journal, files, sqlite
from tests.faults.disks import ask
from tests.support.driver import Driver
from tests.support.site import eventually


@pytest.fixture
def file(site, driver):
    site.policy('mode = "auto"')
    assert write(driver, "first").ok
    return site.store / "journal.db"


def write(driver, name):
    return driver.call("write_file", {"path": name, "content": name})


def refusal(driver):
    result = write(driver, "refused")
    assert (result.error_code, driver.site.read("refused")) == ("store_unavailable", None)
    return result.text


def statuses(file):
    return dict(ask(file, "SELECT call_id, status FROM calls"))


def test_a_locked_store_is_waited_for_once_and_then_refuses_until_it_is_free(
    driver, file, monkeypatch
):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.3)
    with closing(sqlite3.connect(file)) as shell:
        shell.execute("BEGIN IMMEDIATE")
        assert "another program keeps it locked" in refusal(driver)
        monkeypatch.setattr(sqlite, "BUSY_SECONDS", 3600)
        assert "End that, or let it go on" in refusal(driver)
    assert write(driver, "after").ok
    eventually(lambda: sorted(statuses(file).values()) == ["error", "error", "ok", "ok"])


def test_a_card_and_a_running_call_outlast_a_lock(site, driver, file, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)
    site.policy("")
    waiting = driver.start("write_file", {"path": "asked", "content": "x"})
    waiting.asked()
    running = driver.start("shell", {"command": "echo so far; sleep 99"})
    eventually(lambda: running.of_kind(Output))
    with closing(sqlite3.connect(file)) as shell:
        shell.execute("BEGIN IMMEDIATE")
        with pytest.raises(GateError, match="keeps it locked"):
            waiting.answer(True)
        running.job.cancel("Enough.")
        assert "The result is kept" in running.result().text
    assert waiting.answer(True).result().ok
    eventually(lambda: statuses(file)[running.job.call_id] == "cancelled")
    assert driver.gate.record(running.job.call_id).result.stdout == "so far\n"


@pytest.mark.parametrize("when", ["at the start", "while running"])
@pytest.mark.parametrize("harm", ["overwritten", "cut short", "a table dropped"])
def test_a_damaged_store_is_left_alone_and_calls_go_on_once_it_is_moved(driver, file, harm, when):
    if when == "at the start":
        driver.restart()
    ask(
        file, "DROP TABLE calls" if harm == "a table dropped" else "PRAGMA wal_checkpoint(TRUNCATE)"
    )
    # From another process, since closing the file here would drop the gate's locks.
    harms = {"overwritten": ["shred", "-n1"], "cut short": ["truncate", "-s", "8192"]}
    subprocess.run([*harms.get(harm, ["true"]), file], check=True)
    assert "is damaged. Move it aside" in refusal(driver)

    file.rename(file.with_name("damaged.db"))
    after = write(driver, "after")
    assert statuses(file)[after.call_id] == "ok"


def test_no_call_is_written_to_a_store_that_was_deleted(site, driver, file):
    shutil.rmtree(site.store)
    site.policy("")
    waiting = driver.start("write_file", {"path": "asked", "content": "x"})
    waiting.asked()
    with closing(Driver(site, driver.log)) as other:
        assert len(other.gate.pending()) == 1, "the first gate was taken for dead"
    assert waiting.answer(True).result().ok
    assert statuses(file) == {waiting.job.call_id: "ok"}


def test_what_another_store_allowed_does_not_outlast_it(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        journal.governance.set_mode("a.ipynb", Mode.UNRESTRICTED, "test")
        journal.governance.snapshot()
        (tmp_path / "journal.db").unlink()
        journal.governance.set_mode("b.ipynb", Mode.ASK, "test")
        assert journal.governance.snapshot().modes == {"b.ipynb": "ask"}


def test_a_running_gate_shares_a_newer_store_until_that_leaves_it_behind(driver, file):
    with closing(sqlite3.connect(file)) as newer:
        newer.executescript(
            "UPDATE alembic_version SET version_num = '0099'; ALTER TABLE calls ADD extra text"
        )
        assert write(driver, "shared").ok
        newer.executescript("UPDATE counters SET value = 99 WHERE name = 'oldest_reader'")
    assert "written by a newer nbgate (format 0099). Upgrade nbgate" in refusal(driver)
    assert list(statuses(file).values()) == ["ok", "ok"]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [*((kind, "delete") for kind in ("nfs4", "cifs", "fuse.sshfs", "virtiofs")), ("xfs", "wal")],
)
def test_a_store_that_moves_to_a_network_file_system_gives_up_wal(
    tmp_path, monkeypatch, kind, mode
):
    folder, mounts = tmp_path.resolve() / "my\thome" / "nbgate", tmp_path / "mounts"
    with closing(Journal(folder)) as journal:
        journal.governance.set_mode("a.ipynb", Mode.AUTO, "test")
    point = str(folder.parent).replace(" ", "\\040").replace("\t", "\\011")
    mounts.write_text(f"/dev/a / ext4 rw\nauto {point} autofs rw\nfiler:/h {point} {kind} rw\n")
    monkeypatch.setattr(files, "MOUNTS", mounts)
    with closing(Journal(folder)) as journal:
        journal.governance.set_mode("b.ipynb", Mode.AUTO, "test")
        assert len(journal.governance.snapshot().modes) == 2
        assert (folder / "journal.db-shm").exists() == (mode == "wal")
    assert ask(folder / "journal.db", "PRAGMA journal_mode") == [(mode,)]
