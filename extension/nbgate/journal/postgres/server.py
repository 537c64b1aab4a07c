"""Connect to PostgreSQL, and learn whose store it is."""

import re
import select
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import sql

from nbgate.journal import migrate
from nbgate.journal.backend import DatabaseBackend, Member, Unusable
from nbgate.journal.postgres.adapters import adapt
from nbgate.journal.postgres.watchdog import WHEN_BACK, Watchdog
from nbgate.journal.prepared import Prepared

SCHEMA = "nbgate"
_MIGRATION_LOCK = int.from_bytes(b"nbgate")
_RETRY_SECONDS = 0.5
_DEFAULTS = {
    "application_name": "nbgate",
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
_SESSION = f"""
    SET search_path = {SCHEMA}; SET nbgate.everyone = 'off';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '10s'; SET statement_timeout = '120s';
    SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3
"""
_LOCK_USERS_ROW = Prepared(sa.text("SELECT 1 FROM counters WHERE name = 'governance' FOR UPDATE"))
_PERMANENT = re.compile("authentication|password|pg_hba|does not exist|not permitted|permission")
"""Connection errors carry no SQLSTATE. These messages mark those that a retry will not fix."""
_NO_MEMBER = (
    "it is a team's store, and this role is not one of its users. "
    "Use the URL that `jupyter nbgate team add NAME` prints"
)
_BEHIND = (
    "its format is older than this nbgate's. "
    "Ask the operator to run `jupyter nbgate team migrate` with this version"
)


class PostgresBackend(DatabaseBackend):
    """A store on a PostgreSQL server, for one user or a team."""

    notifies = True

    def __init__(self, url: sa.URL, secrets: tuple[str, ...]) -> None:
        self.url, self.secrets = url, secrets
        self.name = url._replace(password=None).set(query={}).render_as_string()
        self._watchdog = Watchdog(self._responds)
        self._channel: str | None = None

    def engine(self) -> sa.Engine:
        return sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            poolclass=sa.NullPool,
            pool_reset_on_return=None,
            use_native_hstore=False,
        )

    def open(self) -> sa.Engine:
        engine = self.engine()
        with engine.connect() as connection:
            if not has_table(connection, "members") and not migrate.is_current(connection):
                with migrating(connection):
                    if not has_table(connection, "members"):
                        bring_up_to_date(connection)
            if has_table(connection, "members"):
                self.member = _member(connection)
                engine.update_execution_options(is_team=True)
        self._channel = self.member.channel if self.member else SCHEMA
        return engine

    @contextmanager
    def transaction(self, connection: sa.Connection) -> Iterator[None]:
        with connection.begin():
            _LOCK_USERS_ROW.run(connection, {})
            yield

    def watching(self) -> AbstractContextManager[object]:
        return self._watchdog.watching()

    def is_stale(self, connection: sa.Connection) -> bool:
        driver: Any = connection.connection.driver_connection
        if driver.closed:
            return True
        poll = select.poll()
        poll.register(driver.fileno(), select.POLLIN)
        return bool(poll.poll(0))

    def notify(self, connection: sa.Connection) -> None:
        # Any role may listen on a channel whose name it knows. So that is secret, and says nothing.
        connection.execute(sa.select(sa.func.pg_notify(self._channel, "")))

    def listen(self, wake: Callable[[], None], stop: threading.Event) -> None:
        while not stop.is_set():
            if self._channel is not None:
                with suppress(psycopg.Error, Unusable), closing(self._connect()) as connection:
                    connection.autocommit = True
                    connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(self._channel)))
                    wake()  # For what happened while nobody listened.
                    while not stop.is_set():
                        for _ in connection.notifies(timeout=_RETRY_SECONDS):
                            wake()
            stop.wait(_RETRY_SECONDS)

    def explain(self, cause: BaseException) -> str:
        # The lines after the first can quote a row or a statement.
        text = " ".join(str(cause).strip().partition("\n")[0].split()).removesuffix(".")
        for secret in self.secrets:
            text = text.replace(secret, "***")
        is_away = isinstance(cause, psycopg.OperationalError) and not _PERMANENT.search(text)
        return f"{text}. {WHEN_BACK}." if is_away else super().explain(Exception(text))

    def _open_connection(self) -> psycopg.Connection[Any]:
        url = self.url
        given = url.translate_connect_args(username="user", database="dbname")
        given |= {key: ",".join(values) for key, values in url.normalized_query.items()}
        return psycopg.connect(**{**_DEFAULTS, **given, "client_encoding": "utf8"}, autocommit=True)

    def _connect(self) -> psycopg.Connection[Any]:
        connection = self._open_connection()
        with self._watchdog.lock:
            self._watchdog.connections.add(connection)
        try:
            encoding = connection.info.parameter_status("server_encoding")
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise Unusable(f"its encoding is {encoding}. Create it with ENCODING 'UTF8'")
            connection.execute(_SESSION)
        except BaseException:
            connection.close()
            raise
        adapt(connection)
        connection.autocommit = False
        return connection

    def _responds(self) -> bool:
        """Whether the server responds at all.

        A refused connection counts, since it does not hang.
        """
        try:
            self._open_connection().close()
        except psycopg.Error as error:
            return not isinstance(error, psycopg.errors.ConnectionTimeout)
        return True


def has_table(connection: sa.Connection, name: str) -> bool:
    query = sa.text("SELECT 1 FROM pg_tables WHERE schemaname = :schema AND tablename = :name")
    return connection.scalar(query, {"schema": SCHEMA, "name": name}) is not None


@contextmanager
def migrating(connection: sa.Connection) -> Iterator[None]:
    """A transaction that may change the tables. Others wait until this connection closes."""
    connection.exec_driver_sql("SET statement_timeout = 0; SET lock_timeout = '60s'")
    # A team's users can take an advisory lock too, but not one on `members`.
    if not has_table(connection, "members"):
        connection.exec_driver_sql(f"SELECT pg_advisory_lock({_MIGRATION_LOCK})")
    connection.commit()
    with connection.begin():
        if has_table(connection, "members"):
            connection.exec_driver_sql(f"LOCK {SCHEMA}.members IN SHARE ROW EXCLUSIVE MODE")
        yield


def bring_up_to_date(connection: sa.Connection) -> bool:
    """Migrate the tables. True if they were behind."""
    if not sa.inspect(connection).has_schema(SCHEMA):
        connection.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}")
    if is_behind := not migrate.is_current(connection):
        migrate.upgrade(connection)
    return is_behind


def _member(connection: sa.Connection) -> Member:
    """Identify the user. The owner and superusers are refused: they would see others' grants."""
    may_enter = connection.scalar(sa.text(f"SELECT has_schema_privilege('{SCHEMA}', 'USAGE')"))
    query = sa.text("SELECT * FROM membership() WHERE row_security_active('calls')")
    row = connection.execute(query).first() if may_enter else None
    if row is None:
        raise Unusable(_NO_MEMBER)
    if not migrate.is_current(connection):
        raise Unusable(_BEHIND)
    return Member(*row)
