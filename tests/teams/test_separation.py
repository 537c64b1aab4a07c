"""What a user can do with their own URL and any SQL at all."""

import json
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime

import psycopg
import pytest
import sqlalchemy as sa
from psycopg.errors import InsufficientPrivilege, RaiseException

from nbgate.cli import audit as commands
from nbgate.core.confirmation import Answer
from nbgate.core.enums import Mode
from nbgate.journal import Journal, tables
from nbgate.journal.history import Filter
from tests.support.postgres import sql
from tests.support.records import confirmation, record

LATER = "CREATE TABLE later (id serial PRIMARY KEY, a text UNIQUE, b text, UNIQUE (a, b))"
TABLES = [*tables.metadata.tables, "later"]
WRITABLE = [name for name in TABLES if not name.startswith("audit")]
SAMPLES = {"text": "'x'", "json": "'{}'", "boolean": "true"}


class Office:
    """Ada has a row in every table, even in one that a later migration might add."""

    def __init__(self, team, folder, stack):
        self.team, self.owner, self._folder, self._stack = team, team.owner, folder, stack
        team.migrate()
        sql(self.owner, LATER)
        self.ada, self.bob = team.add("ada"), team.add("bob")
        self.auditor = team.add("carol", auditor=True)
        journal = self.open(self.ada)
        self.call = record(journal, summary="Ada's call")
        self.asked = confirmation(journal, self.call.key)
        for name in ("a.ipynb", "b.ipynb"):
            journal.governance.set_mode(name, Mode.AUTO, "test")
        for table in WRITABLE:
            if not sql(self.ada, f"SELECT 1 FROM {table}"):
                sql(self.ada, self.insert(table))

    def open(self, url):
        return self._stack.enter_context(closing(Journal(self._folder, url)))

    def columns(self, table):
        query = """
            SELECT column_name, data_type FROM information_schema.columns
            WHERE table_schema = 'nbgate' AND table_name = %s AND column_name <> 'user'
            AND coalesce(column_default, '') NOT LIKE 'nextval%%' ORDER BY ordinal_position"""
        return dict(sql(self.owner, query, table))

    def insert(self, table, **more):
        values = {name: SAMPLES.get(kind, "1") for name, kind in self.columns(table).items()} | more
        names = ", ".join(f'"{name}"' for name in values)
        return f"INSERT INTO {table} ({names}) VALUES ({', '.join(values.values())})"

    def adas(self, table):
        return sql(self.owner, f"""SELECT to_json(t)::text FROM {table} t WHERE "user" = 'ada'""")


@pytest.fixture(scope="module")
def office(cluster, tmp_path_factory):
    with ExitStack() as stack:
        yield Office(cluster.new_team(), tmp_path_factory.mktemp("office"), stack)


def connect(url):
    return psycopg.connect(url, autocommit=True, options="-c search_path=nbgate")


def test_these_tests_cover_every_table_and_nothing_else_holds_rows(office):
    query = "SELECT relname, relkind FROM pg_class WHERE relnamespace = 'nbgate'::regnamespace"
    found = {name for name, kind in sql(office.owner, query) if kind not in "iS"}
    assert found == {*TABLES, "members", "alembic_version"}


@pytest.mark.parametrize("table", TABLES)
def test_nobody_can_touch_anothers_rows_and_only_an_auditor_can_read_them(office, table):
    before, names = office.adas(table), [f'"{name}"' for name in office.columns(table)]
    assert before
    for url in (office.bob, office.auditor):
        with connect(url) as db, db.transaction(force_rollback=True):
            db.execute("SET nbgate.everyone = 'on'")
            seen = db.execute(f"""SELECT 1 FROM {table} WHERE "user" = 'ada'""").rowcount
            assert seen == (len(before) if url == office.auditor else 0)
            for change in (f"UPDATE {table} SET {names[0]} = {names[0]}", f"DELETE FROM {table}"):
                with suppress_refusal(db):
                    assert db.execute(f"""{change} WHERE "user" = 'ada'""").rowcount == 0
            for forgery in (
                office.insert(table, user="'ada'"),
                f"""UPDATE {table} SET "user" = 'ada'""",
                f"TRUNCATE {table}",
            ):
                with pytest.raises(InsufficientPrivilege), db.transaction():
                    db.execute(forgery)
    assert office.adas(table) == before


@contextmanager
def suppress_refusal(db):
    with suppress(InsufficientPrivilege), db.transaction():
        yield


@pytest.mark.parametrize("table", WRITABLE)
def test_no_key_of_one_user_is_in_anothers_way(office, table):
    names = ", ".join(f'"{name}"' for name in office.columns(table))
    copy = (
        f"INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_record(NULL::{table}, %s)"
    )
    serials = sql(
        office.owner,
        "SELECT column_name FROM information_schema.columns "
        "WHERE table_name = %s AND column_default LIKE 'nextval%%'",
        table,
    )
    with connect(office.bob) as db, db.transaction(force_rollback=True):
        # Each user has the same counters from the start.
        for (row,) in office.adas(table) if table != "counters" else ():
            db.execute(copy, [row])
        owners = db.execute(f'SELECT "user" FROM {table}').fetchall()
        assert owners.count(("bob",)) == len(owners) >= len(office.adas(table))
        for (serial,) in serials:
            for taking in (
                office.insert(table, **{serial: "99"}),
                f"UPDATE {table} SET {serial} = 99",
            ):
                with pytest.raises(InsufficientPrivilege), db.transaction():
                    db.execute(taking)


FORBIDDEN = [
    "SELECT password FROM members",
    "UPDATE members SET auditor = true",
    "UPDATE alembic_version SET version_num = '0099'",
    "CREATE TABLE nbgate.mine (a int)",
    "ALTER TABLE calls DISABLE ROW LEVEL SECURITY",
    "DROP TABLE calls",
    "DROP SCHEMA nbgate CASCADE",
    "CREATE POLICY mine ON calls USING (true)",
    "CREATE TRIGGER t AFTER INSERT ON calls EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    "CREATE OR REPLACE FUNCTION whoami() RETURNS text LANGUAGE sql AS $$ SELECT 'bob' $$",
    "SELECT setval('calls_seq_seq', 1)",
    "SET row_security = off; SELECT * FROM calls",
    "SET ROLE {bob}",
    "SET SESSION AUTHORIZATION {bob}",
    "ALTER ROLE {bob} PASSWORD 'mine'",
    "ALTER ROLE CURRENT_USER BYPASSRLS",
    "CREATE ROLE mine LOGIN",
    "UPDATE audit SET data = '[]'",
    "DELETE FROM audit",
    "INSERT INTO audit (seq, at, kind, data, previous, hash) VALUES (9, '', '', '', '', '')",
    "UPDATE audit_head SET seq = 1",
    "DELETE FROM audit_head",
    "INSERT INTO audit_head (chain, seq, hash) VALUES ('other', 0, '')",
]


@pytest.mark.parametrize("who", ["ada", "auditor"])
def test_nobody_can_change_the_schema_be_another_or_rewrite_their_own_audit_log(office, who):
    bob = sa.make_url(office.bob).username
    with connect(getattr(office, who)) as db:
        for statement in FORBIDDEN:
            with pytest.raises(InsufficientPrivilege):
                db.execute(statement.format(bob=bob))


def test_tables_of_a_users_own_do_not_fool_the_databases_functions(office):
    with connect(office.bob) as db:
        db.execute("""
            CREATE TEMP TABLE members AS SELECT text 'ada' AS name, session_user::text AS role,
                true AS active, true AS auditor, text '' AS channel;
            CREATE TEMP TABLE audit (LIKE nbgate.audit); GRANT ALL ON members, audit TO PUBLIC""")
        assert db.execute("SELECT name, auditor FROM membership()").fetchall() == [("bob", False)]
        assert db.execute("SELECT * FROM pg_stats WHERE schemaname = 'nbgate'").fetchall() == []
        for data in ("{}", "not JSON", "[" * 100_000):
            db.execute("SELECT append_audit('mode', %s)", [data])
        with pytest.raises(RaiseException):
            db.execute("SELECT append_audit('mode', %s)", ["{}\nforged"])
    found = office.open(office.bob).audit.verify()
    assert (found.entries >= 3, found.fault) == (True, None)


def test_a_notification_reaches_its_user_alone_and_says_nothing(office):
    journal, woken = office.open(office.ada), threading.Event()
    other = office.open(office.ada)
    other.confirmations.pending()
    other.wakeups.subscribe(woken.set)
    assert woken.wait(30)
    woken.clear()
    with connect(office.bob) as bob, connect(office.ada) as ada:
        for db in (bob, ada):
            (channel,) = db.execute("SELECT channel FROM membership()").fetchone()
            db.execute(f'LISTEN nbgate; LISTEN "{channel}"')
        journal.confirmations.answer(confirmation(journal), Answer(approved=False))
        assert woken.wait(30)
        assert [n.payload for n in ada.notifies(timeout=30, stop_after=2)] == ["", ""]
        assert list(bob.notifies(timeout=0.2)) == []
        assert channel not in str(bob.execute("SELECT query FROM pg_stat_activity").fetchall())


def test_an_auditors_own_gate_sees_nothing_of_others(office):
    journal = office.open(office.auditor)
    assert (journal.database.is_auditor, office.open(office.bob).database.is_auditor) == (
        True,
        False,
    )
    assert [row.user for row in journal.calls.recent(9, "/work", everyone=True)] == ["ada"]
    assert office.open(office.bob).calls.recent(9, everyone=True) == []
    assert journal.calls.recent(9) == journal.calls.busy_gates() == []
    assert journal.confirmations.pending() == []
    assert journal.governance.snapshot().modes == {}
    assert not journal.confirmations.answer(office.asked, Answer(approved=True))


def test_a_users_malformed_row_does_not_blind_an_auditor(office):
    with connect(office.team.add("mallory")) as db:
        db.execute(office.insert("calls", arguments=f"'{'[' * 3000}{']' * 3000}'"))
    journal = office.open(office.auditor)
    for rows in (journal.calls.recent(9, everyone=True), journal.history.page(Filter(), 9).calls):
        assert [row.user for row in rows] == ["mallory", "ada"]
    assert "cannot be read" in journal.calls.recent(1, everyone=True)[0].summary
    assert (
        sum(t.count for t in journal.history.tally(Filter(), datetime.fromtimestamp(0, UTC))) == 1
    )


def test_an_auditor_verifies_and_exports_each_users_chain(office, capsys):
    dan = office.open(office.team.add("dan"))
    dan.governance.set_mode("c.ipynb", Mode.AUTO, "test")
    audit = office.open(office.auditor).audit
    commands.export(audit)
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    firsts = {line["user"]: line["data"] for line in lines if line["seq"] == 1}
    assert (firsts["ada"]["name"], firsts["dan"]["name"]) == ("a.ipynb", "c.ipynb")
    assert not commands.verify(audit)
    sql(office.owner, """UPDATE audit SET data = '{}' WHERE "user" = 'dan'""")
    assert commands.verify(audit)
    assert "dan: Entry 1 was altered." in capsys.readouterr().out
    assert office.open(office.ada).audit.verify().fault is None


def test_rows_under_anothers_keys_do_not_pass_for_theirs(office):
    forger = office.open(office.team.add("erin", auditor=True))
    record(forger, key=office.call.key, workspace="/erin")
    confirmation(forger, office.call.key)
    sql(
        office.team.add("erin"),
        office.insert("reviews", confirmation_id=f"'{office.asked.confirmation_id}'"),
    )
    journal = office.open(office.auditor)
    found = journal.history.get(office.call.key)
    assert (found.user, journal.database.user) == ("ada", "carol")
    assert journal.confirmations.of_call(found.key, user=found.user) == [office.asked]
