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
def harness(driver):
    made = WorkspaceHarness(driver, "work", "overlay")
    made.configure(mode="auto")
    return made


def call(harness, tool, run_id=None, **arguments):
    return harness.driver.call(tool, arguments, caller=harness.caller, run_id=run_id or new_id())


def write(harness, path, content, run_id=None):
    return call(harness, "write_file", run_id, path=path, content=content)


def left(harness):
    return {row.call_id for row in harness.driver.gate.log(1000)}


def pruned(harness, days=0, **options):
    return prune(harness.driver.gate.services, days * DAY, **options)


def enter(harness, *steps, name="job", **settings):
    gate = harness.driver.gate
    run_id = gate.open_run(harness.caller, RunSettings(name=name, **settings))
    results = [call(harness, tool, run_id, **arguments) for tool, arguments in steps]
    gate.services.runs.close(run_id)
    return results


def backdate(path, days):
    for each in (path, *path.rglob("*")):
        os.utime(each, (time.time() - days * DAY,) * 2, follow_symlinks=False)


def age(harness, days, *results):
    old = tables.calls.c.call_id.in_([result.call_id for result in results])
    moment = time.time() - days * DAY
    times = {"created_at": pruning.stamp(moment), "ended_at": moment}
    with harness.driver.gate.services.journal.database.write() as connection:
        connection.execute(tables.calls.update().where(old).values(times))


def test_every_table_is_pruned_or_meant_to_stay():
    pruned = {table.name for table in (*pruning.OF_A_CALL, *pruning.OF_A_RUN)} | {"calls"}
    lasting, self_cleaning = {"counters", "governance", "audit", "audit_head"}, {"gates"}
    assert set(tables.metadata.tables) - pruned == lasting | self_cleaning


def test_old_calls_go_and_the_file_shrinks_but_the_audit_chain_holds(harness, monkeypatch, capsys):
    harness.put("big", "x" * 99 + "\n" + "y" * 27_000)
    old = [call(harness, "read_file", path="big") for _ in range(40)]
    old.append(write(harness, "nbgate.toml", ""))
    fresh, first = call(harness, "list_files", "long"), call(harness, "list_files", "long")
    age(harness, 91, first, *old)
    before = left(harness)

    def cli(*flags):
        assert main(["prune", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    foreseen = cli("--dry-run")
    assert (left(harness), cli("--older-than", "14w")["removed"]["calls"]) == (before, 0)
    done = cli()
    assert (done["removed"], done["removed"]["calls"]) == (foreseen["removed"], 41)
    assert left(harness) == {fresh.call_id, first.call_id}
    assert done["freed_bytes"] > 10**6 > (harness.site.store / "journal.db").stat().st_size
    audit = harness.driver.gate.services.journal.audit
    assert audit.verify().fault is None
    assert [entry.kind for entry in audit.entries()][-2:] == ["denial", "prune"]


def test_an_artifact_goes_with_the_last_call_that_left_it(harness):
    one, other = (harness.unasked("seq 20000") for _ in "ab")
    file = Path(one.artifacts[0].path)
    crashed, stray = file.with_name(".draft-x"), file.with_name("0" * 64)
    for each in (crashed, stray):
        each.write_text("x")
    backdate(file.parent, 40)
    age(harness, 40, one)
    assert pruned(harness, 30).removed["artifacts"] == 1
    assert (crashed.exists(), call(harness, "read_artifact", sha256=file.name).ok) == (False, True)
    age(harness, 40, other)
    pruned(harness, 30)
    assert list(file.parent.iterdir()) == [stray]
    assert "pruned" in call(harness, "read_artifact", sha256=file.name).text


def test_an_undo_stays_for_as_long_as_it_would_work(harness):
    harness.put("a", "0")
    first, second, stale = (
        write(harness, "a", "1"),
        write(harness, "a", "22"),
        write(harness, "b", "1"),
    )
    harness.put("b", "the user's own")
    report = pruned(harness)
    assert (report.kept, report.removed["change_sets"]) == ({"on_offer": 2}, 1)
    assert stale.call_id not in left(harness)
    assert (harness.undo(second).ok, (undone := harness.undo(first)).ok) == (True, True)
    assert harness.read("a") == "0"
    pruned(harness)
    assert (harness.undo(undone).ok, harness.read("a")) == (True, "1")


def test_unapplied_changes_stay_until_they_expire(harness):
    harness.configure()
    kept, expired = (harness.start(f"echo x > {name}").reject().result() for name in "ab")
    gate = harness.driver.gate
    backdate(
        gate.services.workspaces.changes_of(harness.root) / gate.record(expired.call_id).key, 8
    )
    assert pruned(harness).removed["confirmations"] == 1
    assert left(harness) == {kept.call_id}
    assert (harness.own("apply", call_id=kept.call_id).ok, harness.read("a")) == (True, "x\n")


def test_what_is_unsettled_or_may_go_on_stays(harness):
    harness.configure()
    waiting = harness.start("x", "write_file", path="a")
    waiting.asked()
    lost, tainted = call(harness, "list_files"), call(harness, "list_files", "tainted")
    journal = harness.driver.gate.services.journal
    journal.runs.taint("tainted")
    with journal.database.write() as connection:
        update = tables.calls.update().filter_by(call_id=lost.call_id)
        connection.execute(update.values(status="unknown"))
    entered = harness.driver.gate.open_run(harness.caller, RunSettings(name="open"))
    inside = call(harness, "list_files", entered)
    assert not any(pruned(harness, named_runs=True).removed.values())
    assert left(harness) == {waiting.job.call_id, lost.call_id, tainted.call_id, inside.call_id}
    assert (waiting.answer(True).result().ok, harness.read("a")) == (True, "x")


STEPS = [("read_file", {"path": "in"}), ("edit_file", {"path": "log", "old": ".", "new": "x."})]


def check_named_runs(harness):
    harness.put("in", "data")
    harness.put("log", ".")
    enter(harness, *STEPS)
    looked = enter(harness, STEPS[0], name="only-reads")
    pruned(harness, named_runs=True)  # Its undo is on offer.
    assert looked[0].call_id not in left(harness)
    assert enter(harness, STEPS[0], name="only-reads")[0].ok
    assert [result.replayed for result in enter(harness, *STEPS)] == [False, True]

    harness.put("log", "x. and more")
    assert pruned(harness).kept == {"named_run": 4}
    assert pruned(harness, named_runs=True).removed["calls"] == 4
    pruned(harness, named_runs=True)
    with pytest.raises(GateError, match=r"has been pruned.*replay=.none"):
        enter(harness, *STEPS)
    assert (left(harness), harness.read("log")) == (set(), "x. and more")
    enter(harness, *STEPS, replay="none")
    assert enter(harness, *STEPS)[1].replayed
    assert harness.read("log") == "xx. and more"


def test_a_named_run_stays_whole_or_goes_whole_and_then_never_repeats_unasked(harness):
    check_named_runs(harness)


def test_what_a_named_run_did_before_it_started_over_goes(harness):
    write_once = ("write_file", {"path": "a", "content": "1"})
    enter(harness, write_once)
    harness.put("a", "other")
    again = enter(harness, ("write_file", {"path": "b", "content": "1"}), replay="none")
    pruned(harness)
    assert left(harness) == {again[0].call_id}
    assert enter(harness, ("write_file", {"path": "b", "content": "1"}))[0].replayed


def test_a_run_that_is_entered_while_it_is_being_pruned_keeps_all(harness):
    enter(harness, ("write_file", {"path": "a", "content": "1"}))
    rows = pruning.PrunableRows(harness.driver.gate.services.journal.database)
    seen = rows.runs()
    enter(harness)
    assert not rows.unname(seen, mark=True)
    assert enter(harness, ("write_file", {"path": "a", "content": "1"}))[0].replayed


def test_only_the_cache_of_a_workspace_that_is_gone_goes(harness):
    gone, services = (
        WorkspaceHarness(harness.driver, "gone", "overlay"),
        harness.driver.gate.services,
    )
    for each in (harness, gone):
        call(each, "list_files")
        services.workspaces.cache_of(each.root).mkdir(parents=True)
        (services.workspaces.cache_of(each.root) / "link").symlink_to(
            harness.put("precious/a", "x").parent
        )
    shutil.rmtree(gone.root)
    assert pruned(harness).removed["caches"] == 1
    assert list(services.workspaces.caches.iterdir()) == [
        services.workspaces.cache_of(harness.root)
    ]
    assert harness.read("precious/a") == "x"


@pytest.mark.parametrize("days", [30, 0])
def test_the_setting_is_applied_by_itself_once_a_day(harness, monkeypatch, days):
    old, fresh = call(harness, "list_files"), call(harness, "list_files")
    age(harness, 31, old)
    monkeypatch.setattr(scheduler, "FIRST_SECONDS", 0)
    harness.driver.restart(retention_days=days)
    if days:
        eventually(lambda: left(harness) == {fresh.call_id})
        assert not harness.driver.gate.retention._claim()
    else:
        assert not harness.driver.gate.retention._thread.is_alive()
        assert len(left(harness)) == 2


def check_beside_live_calls(harness):
    over, passes = threading.Event(), []

    def keep_pruning():
        while not over.wait(0.02):
            passes.append(pruned(harness))

    thread = threading.Thread(target=keep_pruning)
    thread.start()
    try:
        for number in range(8):
            assert call(harness, "list_files").ok
            written = write(harness, "live", str(number))
            assert harness.undo(written).ok
    finally:
        over.set()
        thread.join()
    assert sum(each.removed["calls"] for each in passes)
    assert harness.driver.gate.services.journal.audit.verify().fault is None


def test_it_is_safe_beside_live_calls(harness):
    check_beside_live_calls(harness)
    with closing(sqlite3.connect(harness.site.store / "journal.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.slow
def test_on_postgresql(site, monkeypatch):
    site.enter(monkeypatch)
    log = logging.getLogger("nbgate.test")
    with (
        closing(Postgres()) as cluster,
        closing(Driver(site, log, store_url=cluster.url(driver="psycopg"))) as driver,
    ):
        harness = WorkspaceHarness(driver, "work", "overlay")
        harness.configure(mode="auto")
        check_named_runs(harness)
        check_beside_live_calls(harness)
        theirs = write(harness, "theirs", "x")
        shutil.rmtree(site.store / "changes")  # As it looks from another machine.
        pruned(harness)
        assert theirs.call_id in left(harness)


def test_variables_go_when_their_step_has_run_again_and_with_their_run(harness):
    def texts():
        kept = b"".join(f.read_bytes() for f in harness.site.store.glob("artifacts/*"))
        return [text for text in ("one", "two") if text.encode() * 1000 in kept]

    step = ("python", {"code": "text = open('n.txt').read() * 1000"})
    for text in ("one", "two"):
        harness.put("n.txt", text)
        assert enter(harness, step)[0].ok
    assert texts() == ["one", "two"]
    pruned(harness, days=90)
    assert texts() == ["two"]
    assert pruned(harness, dry_run=True).freed_bytes > 3000
    pruned(harness)
    assert list(harness.site.store.glob("artifacts/*")) == []
