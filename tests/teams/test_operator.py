import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from nbgate.cli import main
from nbgate.core.enums import Mode
from nbgate.core.errors import GateError
from nbgate.core.lifecycle import Status
from nbgate.gate.settings import NbGate
from nbgate.journal import Journal, migrate
from tests.support.postgres import TeamStore, sql
from tests.support.records import record

NAMES = [
    *("ada", "Ada", "a.da@example.org", "a_da@example.org", "-x", "public", "Zoë 李"),
    *("o'b\"; DROP TABLE calls; --", "%s :x $$ \\", "n" * 80 + "1", "n" * 80 + "2"),
]


@pytest.fixture
def team(cluster, site, monkeypatch):
    made = cluster.new_team()
    site.variables["NBGATE_STORE"] = made.owner
    site.enter(monkeypatch)
    return made


@pytest.fixture
def run(capsys):
    def run(*argv, fails=False):
        assert main(argv) == fails, capsys.readouterr().err
        return capsys.readouterr()[fails].strip()

    return run


@pytest.mark.slow
def test_any_name_gets_a_role_of_its_own_even_when_all_join_at_once(team, run, cluster):
    with ThreadPoolExecutor() as pool:
        urls = list(pool.map(lambda name: TeamStore(team.owner).add(name), NAMES))
    assert [sql(url, "SELECT whoami()")[0][0] for url in urls] == NAMES
    assert run("team", "add", "--", "-x") == urls[NAMES.index("-x")]
    assert {seat["name"] for seat in json.loads(run("team", "list", "--json"))} == set(NAMES)
    assert sa.make_url(urls[0]).password not in (cluster.folder / "log").read_text()
    for name in ("", "a\nb", "n" * 256, "(operator)"):
        assert "printable characters" in run("team", "add", name, fails=True)


def test_a_user_is_promoted_demoted_renewed_and_removed(team, run, tmp_path):
    url = run("team", "add", "ada")
    with closing(Journal(tmp_path, url)) as ada:
        record(ada)
        carol = run("team", "add", "carol", "--auditor")
        with closing(Journal(tmp_path, carol)) as auditor:
            run("team", "remove", "ada")
            with pytest.raises(GateError, match="cannot be used"):
                record(ada)
            assert len(auditor.calls.recent(9, everyone=True)) == 1
            assert run("team", "add", "carol") == carol
            assert auditor.calls.recent(9, everyone=True) == []
    assert "removed" in run("team", "list")
    assert "no user" in run("team", "remove", "nobody", fails=True)
    assert sql(run("team", "add", "ada"), "SELECT count(*) FROM calls") == [(1,)]
    assert run("team", "add", "carol", "--auditor", "--renew") != carol
    for old in (url, carol):
        with pytest.raises(GateError, match="authentication failed"):
            Journal(tmp_path, old).calls.recent(1)


def test_one_users_store_becomes_a_teams_and_each_role_is_told_its_place(team, run, monkeypatch):
    with closing(Journal(NbGate().folder, team.owner)) as alone:
        record(alone, summary="from before", status=Status.OK)
        alone.governance.set_mode("a.ipynb", Mode.AUTO, "test")
    url = run("team", "add", "carol", "--auditor")
    assert "not one of its users" in run("log", fails=True)
    monkeypatch.setenv("NBGATE_STORE", url)
    assert "(operator)" in run("log")
    assert "(operator): All 1 entries are intact" in run("audit", "verify")
    assert "does not own it" in run("team", "add", "eve", fails=True)
    monkeypatch.delenv("NBGATE_STORE")
    assert "needs PostgreSQL" in run("team", "list", fails=True)


def test_only_the_operator_migrates_and_what_is_added_is_separated(
    team, run, monkeypatch, tmp_path
):
    def migration(connection):
        connection.exec_driver_sql("ALTER TABLE runs ADD note text")
        connection.exec_driver_sql("CREATE UNIQUE INDEX runs_by_note ON runs (note)")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0099'")

    urls = [team.add("ada"), team.add("bob")]
    monkeypatch.setattr(migrate, "REVISION", 99)
    monkeypatch.setattr(migrate, "run_migrations", migration)
    with closing(Journal(tmp_path, urls[0])) as journal:
        with pytest.raises(
            GateError, match="Ask the operator to run `jupyter nbgate team migrate`"
        ):
            journal.calls.recent(1)
        run("team", "migrate")
        assert journal.calls.recent(1) == []
    for url in urls:
        assert sql(url, "INSERT INTO runs (run_id, note) VALUES ('same', 'same')") == 1


def test_the_password_reaches_no_child_tool_result_or_journal(team, site, monkeypatch, request):
    url = site.variables["NBGATE_STORE"] = team.add("ada")
    password, driver = sa.make_url(url).password, request.getfixturevalue("driver")
    site.write("settings.py", f"c.NbGate.store_url = {url!r}")
    assert "NBGATE_STORE" not in driver.call("shell", {"command": "env"}).stdout
    assert "${NBGATE_STORE}" in driver.call("read_file", {"path": "settings.py"}).text
    assert password not in str(sql(url, "SELECT * FROM calls"))
    NbGate().keep_password_from_children()
    bare = os.environ["NBGATE_STORE"]
    assert password not in bare
    with closing(Journal(site.store, bare)) as journal:
        assert len(journal.calls.recent(9)) == 2
    assert (
        driver.call("read_file", {"path": sa.make_url(bare).query["passfile"]}).status == "denied"
    )


def test_the_operators_named_file_caps_the_mode_and_must_be_there(site, request):
    file = site.folder / "operator" / "nbgate.toml"
    site.variables["NBGATE_OPERATOR_DIR"] = str(file.parent)
    site.policy('mode = "unrestricted"')
    driver = request.getfixturevalue("driver")
    refused = driver.call("list_files")
    assert (refused.ok, "NBGATE_OPERATOR_DIR" in refused.text) == (False, True)
    file.parent.mkdir()
    file.write_text('operator.max_mode = "ask"')
    assert driver.call("list_files").ok
    assert driver.call("write_file", {"path": "a", "content": ""}).decider == "headless"
