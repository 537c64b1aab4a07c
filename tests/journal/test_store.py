import json
import stat
import traceback

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from nbgate.core.enums import Mode
from nbgate.core.errors import GateError
from nbgate.journal import Journal, code_search, combinations, migrate, tables
from nbgate.journal.prepared import Prepared
from tests.support.site import finish

one_user = pytest.mark.parametrize("store", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def migrated(store, cluster):
    url = cluster.url(cluster.new_database(), "psycopg") if store.url else "sqlite://"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        if store.url:
            connection.exec_driver_sql("CREATE SCHEMA nbgate; SET search_path = nbgate")
        migrate.run_migrations(connection)
        yield connection


@one_user
def test_the_migrations_make_the_tables_that_the_code_uses(migrated):
    def is_ordinary(name, kind, _):
        return not (kind == "table" and name.startswith((code_search.INDEX, combinations.TABLE)))

    context = MigrationContext.configure(migrated, opts={"include_name": is_ordinary})
    assert compare_metadata(context, tables.metadata) == []
    assert int(context.get_current_revision()) == migrate.REVISION


@one_user
def test_a_new_store_is_what_the_migrations_would_make(journal, migrated):
    def contents(connection):
        found = sa.inspect(connection)
        return {
            name: (
                sorted(map(str, found.get_columns(name))),
                sorted(map(str, found.get_indexes(name))),
                found.get_pk_constraint(name),
                set(connection.exec_driver_sql(f"SELECT * FROM {name}")),
            )
            for name in found.get_table_names()
        }

    with journal.database.read() as connection:
        assert contents(connection) == contents(migrated)


@one_user
def test_rows_that_take_several_statements_are_all_inserted(journal):
    table = tables.call_changes
    rows = [
        {"kind": "added", "path": f"/{n}", "call_seq": n, "call_key": f"k{n}"} for n in range(600)
    ]
    with journal.database.write() as connection:
        Prepared(table.insert()).insert_all(connection, rows)
        found = connection.execute(sa.select(*table.c[tuple(rows[0])]).order_by(table.c.call_seq))
        assert list(found.mappings()) == rows


@one_user
def test_a_store_that_is_behind_is_migrated(store, journal):
    if store.url:
        store.alter("CREATE SCHEMA nbgate")
    store.alter("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
    with journal.database.read() as connection:
        assert migrate.is_current(connection)


def test_its_files_are_private_whatever_the_umask(site):
    site.policy('mode = "unrestricted"')
    site.script('import os; os.umask(0); nbgate.invoke("shell", {"command": "seq 50000"})')
    paths = [site.store, *site.store.rglob("*")]
    assert {"journal.db", "artifacts", "gate.log"} <= {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@one_user
@pytest.mark.slow
def test_gates_that_start_together_share_a_new_store_and_lose_nothing(site, store):
    site.variables |= {"NBGATE_STORE": store.url}
    code = (
        'for _ in range(25): assert nbgate.invoke("read_file", {"path": ".env"}).status == "denied"'
    )
    scripts = [site.start(code) for _ in range(4)]
    assert site.listing("pending") == []
    for script in scripts:
        finish(script)
    assert len({row["call_id"] for row in site.listing("log")}) == 100
    assert "All 100 entries are intact" in site.cli("audit", "verify").stdout


@pytest.mark.parametrize("way", ["variable", "setting"])
def test_another_database_can_be_named_and_is_hidden_from_tools(site, way):
    url = f"sqlite:///{site.workspace}/elsewhere.db"
    if way == "variable":
        site.variables["NBGATE_STORE"] = url
    else:
        (site.config / "jupyter_server_config.py").write_text(f"c.NbGate.store_url = {url!r}")
    site.script('nbgate.invoke("read_file", {"path": "elsewhere.db"})')
    assert [row["status"] for row in site.listing("log")] == ["denied"]
    assert not (site.store / "journal.db").exists()


BAD_URLS = [
    "not a url",
    "sqlite://",
    "nosuch://ada:swordfish@127.0.0.1/db",
    "postgresql://ada:swordfish@127.0.0.1:{port}/postgres",
    "postgres://ada@127.0.0.1:{port}/postgres?password=swordfish",
    "postgresql://ada:a@swordfish@127.0.0.1:{port}/postgres",
    "postgresql://ada:swordfish@127.0.0.1:{port}/postgres?nosuch=1",
    "postgresql://ada:swordfish@127.0.0.1:noport/postgres",
]


@pytest.mark.parametrize("url", BAD_URLS)
def test_a_bad_url_is_named_without_its_password(tmp_path, url, cluster):
    with pytest.raises(GateError, match="cannot be used") as caught:
        Journal(tmp_path, url.format(port=cluster.port)).calls.recent(1)
    assert "swordfish" not in "".join(traceback.format_exception(caught.value))


def test_a_newer_store_is_shared_unless_it_says_otherwise(journal, store):
    journal.governance.set_mode("a.ipynb", Mode.AUTO, "test")
    store.alter("UPDATE alembic_version SET version_num='0099'; ALTER TABLE calls ADD extra text")
    assert store.open().governance.snapshot().modes == {"a.ipynb": "auto"}
    store.alter("UPDATE counters SET value=99 WHERE name='oldest_reader'")
    with pytest.raises(GateError, match=r"newer nbgate .* Upgrade nbgate"):
        store.open().governance.snapshot()


TAMPERING = {
    "UPDATE audit SET data='{}' WHERE seq=3": "Entry 3 was altered.",
    "UPDATE audit SET at='1999' WHERE seq IN (2, 4)": "Entry 2 was altered.",
    "DELETE FROM audit WHERE seq=3": "Entry 3 is missing.",
    "DELETE FROM audit WHERE seq=1": "Entry 1 is missing.",
    "DELETE FROM audit WHERE seq>3": "Entry 4 is missing.",
    "DELETE FROM audit": "Entry 1 is missing.",
    "UPDATE audit_head SET seq=4, hash=(SELECT hash FROM audit WHERE seq=4)": "Entry 5 lies past",
    "DELETE FROM audit_head": "head is missing",
}


@pytest.fixture
def five_entries(journal):
    for number in range(5):
        journal.governance.set_mode(f"{number}.ipynb", Mode.AUTO, "test")
    assert (journal.audit.verify().entries, journal.audit.verify().fault) == (5, None)


@one_user
@pytest.mark.usefixtures("five_entries")
@pytest.mark.parametrize(("script", "fault"), TAMPERING.items())
def test_verify_names_the_first_entry_that_is_altered_or_missing(journal, store, script, fault):
    store.alter(script)
    assert fault in journal.audit.verify().fault


@pytest.mark.usefixtures("five_entries")
@pytest.mark.parametrize("seq", [2, 5])
def test_an_entry_rewritten_with_a_fitting_hash_shows_too(journal, store, seq):
    entry = list(journal.audit.entries())[seq - 1]
    forged = type(entry)(**{**vars(entry), "data": "{}"})
    store.alter(f"UPDATE audit SET data='{{}}', hash='{forged.digest()}' WHERE seq={seq}")
    assert journal.audit.verify().fault == f"Entry {seq} was altered."


def test_a_cut_tail_still_shows_after_more_is_written(journal, store, five_entries):
    store.alter("DELETE FROM audit WHERE seq=5")
    journal.governance.set_mode("later.ipynb", Mode.AUTO, "test")
    assert journal.audit.verify().fault == "Entry 5 is missing."


@one_user
@pytest.mark.slow
def test_a_policy_files_change_is_audited_once_however_many_gates_see_it(site, store):
    site.variables |= {"NBGATE_STORE": store.url}
    site.policy('mode = "auto"')
    for _ in range(2):
        site.script('nbgate.invoke("list_files")')
    (line,) = site.cli("audit", "export").stdout.splitlines()
    assert json.loads(line)["data"]["name"] == str(site.config / "nbgate.toml")
