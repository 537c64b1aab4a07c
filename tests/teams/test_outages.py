"""The database goes away, and a user's gates are on several hosts."""

import logging
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest

from nbgate.core.confirmation import Answer
from nbgate.core.errors import GateError
from nbgate.core.events import Started
from nbgate.core.lifecycle import Status
from nbgate.core.run import RunSettings
from nbgate.journal import Journal, heartbeat
from tests.support.driver import Driver
from tests.support.postgres import sql
from tests.support.records import confirmation, record
from tests.support.site import eventually

NIGHTLY = RunSettings(name="nightly")
_numbers = count()


@pytest.fixture(scope="module")
def team(cluster):
    return cluster.new_team()


@pytest.fixture
def url(team):
    return team.add(f"user{next(_numbers)}")


@pytest.fixture
def host(site, monkeypatch):
    """Start a gate under a host's name, with a data folder of that host's own or a shared one."""

    def start(name, url, folder=None):
        monkeypatch.setattr(socket, "gethostname", lambda: name)
        monkeypatch.setenv("JUPYTER_DATA_DIR", str(site.folder / (folder or name)))
        driver = Driver(site, logging.getLogger("nbgate.test"), store_url=url)
        return stack.enter_context(closing(driver))

    site.enter(monkeypatch)
    with ExitStack() as stack:
        yield start


def crash(driver):
    """What the store and the folder are left with when its process is killed."""
    journal = driver.gate.services.journal
    if heart := journal.presence._heartbeat:
        heart._stop.set()
    journal.presence._disown()
    journal.database.close()


@pytest.mark.parametrize("away", ["stopped", "hanging"])
@pytest.mark.slow
def test_calls_are_refused_while_it_is_away_and_nothing_is_lost(cluster, site, host, url, away):
    one, other, woken = host("one", url), host("two", url), threading.Event()
    journal = one.gate.services.journal
    waiting = one.start("write_file", {"path": "waited.txt", "content": "x"})
    asked = waiting.asked()
    run_id = one.gate.open_run(one.caller("kernel-b"), NIGHTLY)
    command = "echo started; until [ -e ../signals/go ]; do sleep 0.1; done; echo finished"
    (site.folder / "signals").mkdir()
    site.policy(f'sandbox.read = ["{site.folder}/signals"]')
    running, writing = (
        one.start("shell", {"command": command + end}, caller=one.caller(f"kernel{end}"))
        for end in ("", "> late.txt")
    )
    eventually(lambda: running.of_kind(Started) and writing.of_kind(Started))

    with getattr(cluster, away)():
        refused = one.call("write_file", {"path": "refused.txt", "content": "x"}, run_id="other")
        assert (refused.error_code, site.read("refused.txt")) == ("store_unavailable", None)
        assert "No call runs until it is back" in refused.text
        with pytest.raises(GateError, match="until it is back"):
            waiting.answer(True)
        (site.folder / "signals/go").touch()
        assert (running.result().status, running.result().stdout) == ("ok", "started\nfinished\n")
        assert (writing.result().error_code, site.read("late.txt")) == ("store_unavailable", None)
        one.gate.services.runs.close(run_id)
        journal.wakeups.subscribe(woken.set)
        assert not waiting.has_ended

    assert woken.wait(30)  # It listens again.
    ended = "SELECT result->>'stdout' FROM calls WHERE tool = 'shell' AND status = 'ok'"
    assert eventually(lambda: sql(url, ended)) == [("started\nfinished\n",)]
    eventually(lambda: not sql(url, "SELECT 1 FROM runs WHERE holder IS NOT NULL"))
    woken.clear()
    other.gate.answer(asked.confirmation_id, Answer(approved=True))
    assert woken.wait(30)
    assert (waiting.result().status, site.read("waited.txt")) == ("ok", "x")
    assert one.call("apply", {"call_id": writing.result().call_id}, own=True).ok
    assert site.read("late.txt") == "finished\n"


def test_a_read_or_write_that_is_under_way_when_it_hangs_fails_plainly(cluster, tmp_path, url):
    with closing(Journal(tmp_path, url)) as journal, ThreadPoolExecutor() as pool:
        uses = (journal.governance.snapshot, lambda: record(journal))
        for use in uses:
            use()
        with cluster.hanging():
            for outcome in [pool.submit(use) for use in uses]:
                with pytest.raises(GateError, match="it does not answer"):
                    outcome.result(60)


def test_the_next_gate_writes_the_end_of_a_call_whose_process_left_meanwhile(
    cluster, site, host, url
):
    with closing(Journal(site.folder / "one/nbgate", url)) as journal, ExitStack() as away:
        running = record(journal)
        asked = confirmation(journal, running.key)
        away.enter_context(cluster.stopped())
        with pytest.raises(GateError, match="The result is kept"):
            journal.calls.save(running.model_copy(update={"status": Status.DENIED}), running)
        journal.close()
        journal.backlog._queued.clear()
    gate = host("one", url).gate
    assert gate.record(running.call_id).status is Status.DENIED
    assert gate.confirmation(asked.confirmation_id).state == "cancelled"
    assert [entry.kind for entry in gate.services.journal.audit.entries()] == ["denial"]


@pytest.mark.parametrize("second", [("two", None), ("one", "elsewhere"), ("two", "one")])
@pytest.mark.parametrize("database", ["postgresql", "sqlite"])
def test_a_gate_elsewhere_is_dead_only_once_it_is_gone_and_silent(
    site, host, request, monkeypatch, database, second
):
    url = (
        f"sqlite:///{site.folder}/shared.db"
        if database == "sqlite"
        else request.getfixturevalue("url")
    )
    first = host("one", url)
    first.gate.open_run(first.caller(), NIGHTLY)
    running = record(first.gate.services.journal, effects_started=True)
    other = host(second[0], url, second[1])

    def is_left_alone():
        with pytest.raises(GateError, match="open in another kernel"):
            other.gate.open_run(other.caller("kernel-b"), NIGHTLY)
        return other.gate.record(running.call_id).status is Status.RUNNING

    assert is_left_alone()
    if database == "postgresql":
        with monkeypatch.context() as silent:
            silent.setattr(heartbeat, "GRACE_SECONDS", 0)
            assert is_left_alone()
    crash(first)
    assert is_left_alone()
    monkeypatch.setattr(heartbeat, "GRACE_SECONDS", 0)
    eventually(lambda: other.gate.record(running.call_id).status is Status.UNKNOWN)
    other.gate.open_run(other.caller("kernel-b"), NIGHTLY)


def test_a_server_that_comes_back_under_a_new_name_frees_its_lease(host):
    first = host("old", "", "data")
    first.gate.open_run(first.caller(), NIGHTLY)
    crash(first)
    other = host("new", "", "data")
    other.gate.recover()
    assert other.gate.open_run(other.caller("kernel-b"), NIGHTLY)


def test_a_forked_child_has_connections_of_its_own(tmp_path, url):
    with closing(Journal(tmp_path, url)) as journal:
        record(journal)
        if not (child := os.fork()):
            try:
                record(journal)
                journal.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        record(journal)
        assert len(journal.calls.recent(9)) == 3
