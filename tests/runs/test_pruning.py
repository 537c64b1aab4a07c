import json
import logging
import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from nbgate.cli import main
from nbgate.core.call import new_id
from nbgate.core.errors import GateError
from nbgate.core.run import RunSettings
from nbgate.gate.retention import scheduler
from nbgate.gate.retention.pruner import DAY, prune
from nbgate.journal import pruning, tables
from tests.support.driver import Driver
from tests.support.postgres import Postgres
from tests.support.site import eventually
from tests.support.workspace_harness import WorkspaceHarness


@pytest.fixture
def desk(driver):
    made = WorkspaceHarness(driver, "work", "overlay")
    made.configure(mode="auto")
    return made


def call(desk, tool, run_id=None, **arguments):
    return desk.driver.call(tool, arguments, caller=desk.caller, run_id=run_id or new_id())


def write(desk, path, content, run_id=None):
    return call(desk, "write_file", run_id, path=path, content=content)


def left(desk):
    return {row.call_id for row in desk.driver.gate.log(1000)}


def pruned(desk, days=0, **options):
    return prune(desk.driver.gate.services, days * DAY, **options)


def enter(desk, *steps, name="job", **settings):
    gate = desk.driver.gate
    run_id = gate.open_run(desk.caller, RunSettings(name=name, **settings))
    results = [call(desk, tool, run_id, **arguments) for tool, arguments in steps]
    gate.services.runs.close(run_id)
    return results


def backdate(path, days):
    for each in (path, *path.rglob("*")):
        os.utime(each, (time.time() - days * DAY,) * 2, follow_symlinks=False)


def age(desk, days, *results):
    old = tables.calls.c.call_id.in_([result.call_id for result in results])
    moment = time.time() - days * DAY
    times = {"created_at": pruning.stamp(moment), "ended_at": moment}
    with desk.driver.gate.services.journal.database.write() as connection:
        connection.execute(tables.calls.update().where(old).values(times))


def test_every_table_is_pruned_or_meant_to_stay():
    pruned = {table.name for table in (*pruning.OF_A_CALL, *pruning.OF_A_RUN)} | {"calls"}
    lasting, self_cleaning = {"counters", "governance", "audit", "audit_head"}, {"gates"}
    assert set(tables.metadata.tables) - pruned == lasting | self_cleaning


def test_old_calls_go_and_the_file_shrinks_but_the_audit_chain_holds(desk, monkeypatch, capsys):
    desk.put("big", "x" * 99 + "\n" + "y" * 27_000)
    old = [call(desk, "read_file", path="big") for _ in range(40)]
    old.append(write(desk, "nbgate.toml", ""))
    fresh, first = call(desk, "list_files", "long"), call(desk, "list_files", "long")
    age(desk, 91, first, *old)
    before = left(desk)

    def cli(*flags):
        assert main(["prune", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    foreseen = cli("--dry-run")
    assert (left(desk), cli("--older-than", "14w")["removed"]["calls"]) == (before, 0)
    done = cli()
    assert (done["removed"], done["removed"]["calls"]) == (foreseen["removed"], 41)
    assert left(desk) == {fresh.call_id, first.call_id}
    assert done["freed_bytes"] > 10**6 > (desk.site.store / "journal.db").stat().st_size
    audit = desk.driver.gate.services.journal.audit
    assert audit.verify().fault is None
    assert [entry.kind for entry in audit.entries()][-2:] == ["denial", "prune"]


def test_an_artifact_goes_with_the_last_call_that_left_it(desk):
    one, other = (desk.unasked("seq 20000") for _ in "ab")
    file = Path(one.artifacts[0].path)
    crashed, stray = file.with_name(".draft-x"), file.with_name("0" * 64)
    for each in (crashed, stray):
        each.write_text("x")
    backdate(file.parent, 40)
    age(desk, 40, one)
    assert pruned(desk, 30).removed["artifacts"] == 1
    assert (crashed.exists(), call(desk, "read_artifact", sha256=file.name).ok) == (False, True)
    age(desk, 40, other)
    pruned(desk, 30)
    assert list(file.parent.iterdir()) == [stray]
    assert "pruned" in call(desk, "read_artifact", sha256=file.name).text


def test_an_undo_stays_for_as_long_as_it_would_work(desk):
    desk.put("a", "0")
    first, second, stale = write(desk, "a", "1"), write(desk, "a", "22"), write(desk, "b", "1")
    desk.put("b", "the user's own")
    report = pruned(desk)
    assert (report.kept, report.removed["change_sets"]) == ({"on_offer": 2}, 1)
    assert stale.call_id not in left(desk)
    assert (desk.undo(second).ok, (undone := desk.undo(first)).ok) == (True, True)
    assert desk.read("a") == "0"
    pruned(desk)
    assert (desk.undo(undone).ok, desk.read("a")) == (True, "1")


def test_unapplied_changes_stay_until_they_expire(desk):
    desk.configure()
    kept, expired = (desk.start(f"echo x > {name}").reject().result() for name in "ab")
    gate = desk.driver.gate
    backdate(gate.services.workspaces.changes_of(desk.root) / gate.record(expired.call_id).key, 8)
    assert pruned(desk).removed["confirmations"] == 1
    assert left(desk) == {kept.call_id}
    assert (desk.own("apply", call_id=kept.call_id).ok, desk.read("a")) == (True, "x\n")


def test_what_is_unsettled_or_may_go_on_stays(desk):
    desk.configure()
    waiting = desk.start("x", "write_file", path="a")
    waiting.asked()
    lost, tainted = call(desk, "list_files"), call(desk, "list_files", "tainted")
    journal = desk.driver.gate.services.journal
    journal.runs.taint("tainted")
    with journal.database.write() as connection:
        update = tables.calls.update().filter_by(call_id=lost.call_id)
        connection.execute(update.values(status="unknown"))
    entered = desk.driver.gate.open_run(desk.caller, RunSettings(name="open"))
    inside = call(desk, "list_files", entered)
    assert not any(pruned(desk, named_runs=True).removed.values())
    assert left(desk) == {waiting.job.call_id, lost.call_id, tainted.call_id, inside.call_id}
    assert (waiting.answer(True).result().ok, desk.read("a")) == (True, "x")


STEPS = [("read_file", {"path": "in"}), ("edit_file", {"path": "log", "old": ".", "new": "x."})]


def check_named_runs(desk):
    desk.put("in", "data")
    desk.put("log", ".")
    enter(desk, *STEPS)
    looked = enter(desk, STEPS[0], name="only-reads")
    pruned(desk, named_runs=True)  # Its undo is on offer.
    assert looked[0].call_id not in left(desk)
    assert enter(desk, STEPS[0], name="only-reads")[0].ok
    assert [result.replayed for result in enter(desk, *STEPS)] == [False, True]

    desk.put("log", "x. and more")
    assert pruned(desk).kept == {"named_run": 4}
    assert pruned(desk, named_runs=True).removed["calls"] == 4
    pruned(desk, named_runs=True)
    with pytest.raises(GateError, match=r"has been pruned.*replay=.none"):
        enter(desk, *STEPS)
    assert (left(desk), desk.read("log")) == (set(), "x. and more")
    enter(desk, *STEPS, replay="none")
    assert enter(desk, *STEPS)[1].replayed
    assert desk.read("log") == "xx. and more"


def test_a_named_run_stays_whole_or_goes_whole_and_then_never_repeats_unasked(desk):
    check_named_runs(desk)


def test_what_a_named_run_did_before_it_started_over_goes(desk):
    write_once = ("write_file", {"path": "a", "content": "1"})
    enter(desk, write_once)
    desk.put("a", "other")
    again = enter(desk, ("write_file", {"path": "b", "content": "1"}), replay="none")
    pruned(desk)
    assert left(desk) == {again[0].call_id}
    assert enter(desk, ("write_file", {"path": "b", "content": "1"}))[0].replayed


def test_a_run_that_is_entered_while_it_is_being_pruned_keeps_all(desk):
    enter(desk, ("write_file", {"path": "a", "content": "1"}))
    rows = pruning.PrunableRows(desk.driver.gate.services.journal.database)
    seen = rows.runs()
    enter(desk)
    assert not rows.unname(seen, mark=True)
    assert enter(desk, ("write_file", {"path": "a", "content": "1"}))[0].replayed


def test_only_the_cache_of_a_workspace_that_is_gone_goes(desk):
    gone, services = WorkspaceHarness(desk.driver, "gone", "overlay"), desk.driver.gate.services
    for each in (desk, gone):
        call(each, "list_files")
        services.workspaces.cache_of(each.root).mkdir(parents=True)
        (services.workspaces.cache_of(each.root) / "link").symlink_to(
            desk.put("precious/a", "x").parent
        )
    shutil.rmtree(gone.root)
    assert pruned(desk).removed["caches"] == 1
    assert list(services.workspaces.caches.iterdir()) == [services.workspaces.cache_of(desk.root)]
    assert desk.read("precious/a") == "x"


@pytest.mark.parametrize("days", [30, 0])
def test_the_setting_is_applied_by_itself_once_a_day(desk, monkeypatch, days):
    old, fresh = call(desk, "list_files"), call(desk, "list_files")
    age(desk, 31, old)
    monkeypatch.setattr(scheduler, "FIRST_SECONDS", 0)
    desk.driver.restart(retention_days=days)
    if days:
        eventually(lambda: left(desk) == {fresh.call_id})
        assert not desk.driver.gate.retention._claim()
    else:
        assert not desk.driver.gate.retention._thread.is_alive()
        assert len(left(desk)) == 2


def check_beside_live_calls(desk):
    over, passes = threading.Event(), []

    def keep_pruning():
        while not over.wait(0.02):
            passes.append(pruned(desk))

    thread = threading.Thread(target=keep_pruning)
    thread.start()
    try:
        for number in range(8):
            assert call(desk, "list_files").ok
            written = write(desk, "live", str(number))
            assert desk.undo(written).ok
    finally:
        over.set()
        thread.join()
    assert sum(each.removed["calls"] for each in passes)
    assert desk.driver.gate.services.journal.audit.verify().fault is None


def test_it_is_safe_beside_live_calls(desk):
    check_beside_live_calls(desk)
    with closing(sqlite3.connect(desk.site.store / "journal.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.slow
def test_on_postgresql(site, monkeypatch):
    site.enter(monkeypatch)
    log = logging.getLogger("nbgate.test")
    with (
        closing(Postgres()) as cluster,
        closing(Driver(site, log, store_url=cluster.url(driver="psycopg"))) as driver,
    ):
        desk = WorkspaceHarness(driver, "work", "overlay")
        desk.configure(mode="auto")
        check_named_runs(desk)
        check_beside_live_calls(desk)
        theirs = write(desk, "theirs", "x")
        shutil.rmtree(site.store / "changes")  # As it looks from another machine.
        pruned(desk)
        assert theirs.call_id in left(desk)
