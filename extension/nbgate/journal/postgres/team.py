"""What an operator does to a team's store, as the role that owns it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.text import one_line
from nbgate.journal import migrate
from nbgate.journal.backend import Unusable
from nbgate.journal.postgres import separation
from nbgate.journal.postgres.separation import FORMER_USER, SECRET, Groups, has_role, role_name
from nbgate.journal.postgres.server import (
    SCHEMA,
    PostgresBackend,
    bring_up_to_date,
    has_table,
    migrating,
)

MAX_NAME = 255
CONNECTIONS = 30
"""For each role, so that one user cannot take all that the server has."""

_COLUMNS = ("name", "role", "auditor", "active", "password")
_members = sa.table("members", *map(sa.column, _COLUMNS))
# Settings that name the operator's own files or identity.
_PERSONAL = ("user", "passfile", "sslcert", "sslkey", "sslpassword", "service", "options")
_NOT_OWNER = (
    "this role does not own it. Give `jupyter nbgate team` the operator's URL in NBGATE_STORE"
)


class TeamMember(NamedTuple):
    """One user of a team's store, as an operator's listing shows them."""

    name: str
    role: str
    auditor: bool
    active: bool

    @property
    def standing(self) -> str:
        return ("auditor" if self.auditor else "user") if self.active else "removed"


class Team:
    """Set up a team's store, and add and remove its users."""

    def __init__(self, server: PostgresBackend) -> None:
        self._server = server

    def migrate(self) -> None:
        with self._changing():
            pass

    def add(self, name: str, *, auditor: bool = False, new_password: bool = False) -> str:
        """The URL for that user's servers. It stays the same until the password is renewed."""
        if not (0 < len(name) <= MAX_NAME and name.isprintable()) or name == FORMER_USER:
            message = f"A user's name is 1 to {MAX_NAME} printable characters, bar {FORMER_USER}."
            raise GateError(ErrorCode.INVALID_ARGUMENTS, message)
        with self._changing() as (connection, database, groups):
            role = role_name(database, "user", name)
            fields: dict[str, Any] = {"role": role, "auditor": auditor, "active": True}
            fields |= {"password": sa.text(SECRET)} if new_password else {}
            upsert = insert(_members).values(name=name, **fields)
            upsert = upsert.on_conflict_do_update(index_elements=["name"], set_=fields)
            password = connection.execute(upsert.returning(_members.c.password)).scalar_one()
            _seed(connection, name)
            _allow_login(connection, role, password)
            connection.exec_driver_sql(f"GRANT {groups.users} TO {role}")
            change = "GRANT {} TO {}" if auditor else "REVOKE {} FROM {}"
            connection.exec_driver_sql(change.format(groups.auditors, role))
        url = self._server.url.difference_update_query(_PERSONAL)
        url = url.set(username=role, password=password, database=database)
        return url.render_as_string(hide_password=False)

    def remove(self, name: str) -> None:
        """Shut a user out at once. Their history stays, for auditors."""
        with self._changing() as (connection, _, groups):
            update = _members.update().where(_members.c.name == name).returning(_members.c.role)
            role = connection.scalar(update.values(active=False, password=sa.text(SECRET)))
            if role is None:
                raise GateError(ErrorCode.NOT_FOUND, f"There is no user {one_line(name, 80)}.")
            if has_role(connection, role):
                connection.exec_driver_sql(f"ALTER ROLE {role} NOLOGIN PASSWORD NULL")
                connection.exec_driver_sql(f"REVOKE {groups.users}, {groups.auditors} FROM {role}")

    def seats(self) -> list[TeamMember]:
        query = sa.select(*(_members.c[field] for field in TeamMember._fields)).order_by("name")
        with self._connected() as connection:
            is_team = has_table(connection, "members")
            return [TeamMember(*row) for row in connection.execute(query)] if is_team else []

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        owns = sa.text("SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = :n")
        try:
            with self._server.engine().connect() as connection:
                if connection.scalar(owns, {"n": SCHEMA}) is False:
                    raise Unusable(_NOT_OWNER)
                yield connection
        except (sa.exc.SQLAlchemyError, Unusable) as error:
            raise self._server.failure(error) from None

    @contextmanager
    def _changing(self) -> Iterator[tuple[sa.Connection, str, Groups]]:
        """One transaction, so that no user ever meets a table that is not yet separated."""
        with self._connected() as connection, migrating(connection):
            is_behind = bring_up_to_date(connection)
            database = connection.execute(sa.select(sa.func.current_database())).scalar_one()
            groups = separation.separate(connection, database)
            for name in connection.scalars(sa.select(_members.c.name)) if is_behind else ():
                _seed(connection, name)
            unused = sa.text('DELETE FROM audit_head WHERE "user" = :user AND seq = 0')
            connection.execute(unused, {"user": FORMER_USER})
            yield connection, database, groups


def _seed(connection: sa.Connection, name: str) -> None:
    for table, rows in migrate.first_rows().items():
        theirs = sa.table(table.name, *map(sa.column, ("user", *rows[0])))
        values = [{**row, "user": name} for row in rows]
        connection.execute(insert(theirs).values(values).on_conflict_do_nothing())


def _allow_login(connection: sa.Connection, role: str, password: str) -> None:
    if not has_role(connection, role):
        connection.exec_driver_sql(f"CREATE ROLE {role} CONNECTION LIMIT {CONNECTIONS}")
    # Hashed here, so that the server's log never holds it.
    driver: Any = connection.connection.driver_connection
    hashed = driver.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256")
    connection.exec_driver_sql(f"ALTER ROLE {role} LOGIN PASSWORD '{hashed.decode()}'")
