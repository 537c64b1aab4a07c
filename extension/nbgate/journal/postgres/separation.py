"""Make the database itself keep a team's users apart.

This reads the system catalogue, so a table that a migration adds needs no change here. Each
table gets a column `user`, which no user may write, a policy on it, and a place for it in every
index, so that nobody's key is in another's way. Running it again changes only what is missing.
"""

import hashlib
import re
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.journal.postgres.server import SCHEMA

FORMER_USER = "(operator)"
"""The owner of the rows that a store held before it became a team's."""

_SHARED = ("members", "alembic_version")
_READ_ONLY = ("audit", "audit_head")
_NEVER_DELETED = ("counters",)

# The server makes the secrets, so that they are in no statement that it might log.
SECRET = "replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '')"
_MEMBERS = f"""
CREATE TABLE IF NOT EXISTS members (
    name text PRIMARY KEY,
    role text NOT NULL UNIQUE,
    auditor boolean NOT NULL,
    active boolean NOT NULL,
    password text NOT NULL DEFAULT {SECRET},
    channel text NOT NULL DEFAULT left({SECRET}, 48)
)"""

# These functions use session_user, which SET ROLE does not change.
_AS_OWNER = f"LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, {SCHEMA}, pg_temp"
_FUNCTIONS = f"""
CREATE OR REPLACE FUNCTION whoami() RETURNS text STABLE {_AS_OWNER} AS $$ BEGIN
    RETURN (SELECT name FROM members WHERE role = session_user::text AND active);
END $$;

CREATE OR REPLACE FUNCTION membership() RETURNS TABLE (name text, auditor boolean, channel text)
STABLE {_AS_OWNER} AS $$ BEGIN
    RETURN QUERY SELECT m.name, m.auditor, m.channel FROM members m WHERE m.name = whoami();
END $$;

CREATE OR REPLACE FUNCTION append_audit(kind text, data text) RETURNS void {_AS_OWNER} AS $$
DECLARE head audit_head; stamp text; digest text;
BEGIN
    IF kind !~ '^[a-z_]+$' OR data !~ '^[ -~]*$' THEN
        RAISE 'an audit entry is a word and one line of ASCII';
    END IF;
    SELECT * INTO head FROM audit_head WHERE "user" = whoami() FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'the head of this user''s audit log is missing';
    END IF;
    stamp := to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"+00:00"');
    digest := encode(sha256(convert_to(
        concat_ws(chr(10), head.seq + 1, stamp, kind, data, head.hash), 'UTF8')), 'hex');
    INSERT INTO audit (seq, at, kind, data, previous, hash, "user")
    VALUES (head.seq + 1, stamp, kind, data, head.hash, digest, head."user");
    UPDATE audit_head SET seq = head.seq + 1, hash = digest WHERE "user" = head."user";
END $$"""


class Groups(NamedTuple):
    """The names of the PostgreSQL group roles of a team's store."""

    users: str
    auditors: str


def role_name(database: str, kind: str, name: str) -> str:
    """Needs no quotes and fits in 63 bytes. Roles belong to the cluster, so the database counts."""
    digest = hashlib.sha256(f"{database}\0{kind}\0{name}".encode()).hexdigest()[:24]
    return f"nbgate_{re.sub('[^a-z0-9]', '_', name.lower())[:24]}_{digest}"


def has_role(connection: sa.Connection, role: str) -> bool:
    query = sa.text("SELECT 1 FROM pg_roles WHERE rolname = :role")
    return connection.scalar(query, {"role": role}) is not None


def separate(connection: sa.Connection, database: str) -> Groups:
    run = connection.exec_driver_sql
    groups = Groups(*(role_name(database, "group", name) for name in Groups._fields))
    for group in groups:
        if not has_role(connection, group):
            run(f"CREATE ROLE {group} NOLOGIN")
    run(_MEMBERS)
    run(_FUNCTIONS)
    everybody = f"PUBLIC, {groups.users}, {groups.auditors}"
    run(f"REVOKE ALL ON SCHEMA {SCHEMA} FROM {everybody}")
    for kind in ("TABLES", "SEQUENCES", "FUNCTIONS"):
        run(f"REVOKE ALL ON ALL {kind} IN SCHEMA {SCHEMA} FROM {everybody}")
    run(f"GRANT CONNECT ON DATABASE {_quoted(database)} TO {groups.users}")
    run(f"GRANT USAGE ON SCHEMA {SCHEMA} TO {groups.users}")
    run(f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA {SCHEMA} TO {groups.users}")
    run(f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {SCHEMA} TO {groups.users}")
    run(f"GRANT SELECT ON alembic_version TO {groups.users}")
    for name in sa.inspect(connection).get_table_names(SCHEMA):
        if name not in _SHARED:
            _Table(connection, name).separate(groups)
    return groups


class _Table:
    def __init__(self, connection: sa.Connection, name: str) -> None:
        self._connection, self._run = connection, connection.exec_driver_sql
        self._name, self._table = name, _quoted(name)
        self._found = sa.inspect(connection)
        self._columns = {column["name"]: column for column in self._found.get_columns(name, SCHEMA)}
        self._serials = {n for n, column in self._columns.items() if column.get("autoincrement")}

    def separate(self, groups: Groups) -> None:
        if "user" not in self._columns or self._columns["user"]["nullable"]:
            self._add_user()
        self._widen_indexes()
        self._add_policies(groups)
        rights = ["SELECT"]
        if self._name not in _READ_ONLY:
            theirs = _listed([n for n in self._columns if n != "user" and n not in self._serials])
            rights += [f"INSERT ({theirs})", f"UPDATE ({theirs})"]
            rights += [] if self._name in _NEVER_DELETED else ["DELETE"]
        self._run(f"GRANT {', '.join(rights)} ON {self._table} TO {groups.users}")

    def _add_user(self) -> None:
        alter = f"ALTER TABLE {self._table}"
        self._run(f'{alter} ADD IF NOT EXISTS "user" text')
        self._run(f"""UPDATE {self._table} SET "user" = '{FORMER_USER}' WHERE "user" IS NULL""")
        self._run(f'{alter} ALTER "user" SET NOT NULL, ALTER "user" SET DEFAULT whoami()')
        self._run(f"{alter} ENABLE ROW LEVEL SECURITY")
        primary = self._found.get_pk_constraint(self._name, SCHEMA)
        key = primary["constrained_columns"]
        # The database alone gives out serial numbers, so those cannot clash.
        if key and not self._serials.intersection(key):
            old = _quoted(str(primary["name"]))
            self._run(f"{alter} DROP CONSTRAINT {old}, ADD PRIMARY KEY ({_widened(key)})")
        self._run(f"CREATE INDEX ON {self._table} ({_listed(['user', *key[:1]])})")

    def _widen_indexes(self) -> None:
        for index in self._found.get_indexes(self._name, SCHEMA):
            name, columns = _quoted(str(index["name"])), [n or "" for n in index["column_names"]]
            where = index.get("dialect_options", {}).get("postgresql_where")
            if "user" in columns or not (index["unique"] or all(columns)):
                continue
            if "duplicates_constraint" in index:
                self._run(f"ALTER TABLE {self._table} DROP CONSTRAINT {name}")
            self._run(f"DROP INDEX IF EXISTS {name}")
            kind = "UNIQUE INDEX" if index["unique"] else "INDEX"
            create = f"CREATE {kind} {name} ON {self._table}"
            self._run(f"{create} ({_widened(columns)}){f' WHERE {where}' if where else ''}")

    def _add_policies(self, groups: Groups) -> None:
        query = sa.text("SELECT polname FROM pg_policy WHERE polrelid = CAST(:table AS regclass)")
        there = set(self._connection.scalars(query, {"table": self._table}))
        # As subqueries, these are worked out once for a statement and not for each row.
        oversees = "current_setting('nbgate.everyone', true) = 'on' AND auditor FROM membership()"
        for group, command, condition in (
            (groups.users, "ALL", '"user" = (SELECT whoami())'),
            (groups.auditors, "SELECT", f"(SELECT {oversees})"),
        ):
            if group not in there:
                policy = f"CREATE POLICY {group} ON {self._table} FOR {command} TO {group}"
                self._run(f"{policy} USING ({condition})")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""').replace("%", "%%") + '"'


def _listed(names: list[str]) -> str:
    return ", ".join(map(_quoted, names))


def _widened(columns: list[str]) -> str:
    """Put `user` second in an index, so that an auditor's lookups can still use the first."""
    return _listed([columns[0], "user", *columns[1:]])
