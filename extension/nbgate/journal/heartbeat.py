"""Tell whether a gate on another host is alive, by a row that it updates regularly."""

import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from nbgate.core.errors import GateError
from nbgate.journal.database import Database
from nbgate.journal.tables import gates

BEAT_SECONDS = 5.0
GRACE_SECONDS = 30.0
_FORGET_SECONDS = 7 * 86_400

# The database's clock, since those of two hosts may differ.
_POSTGRES_NOW = sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)
_POSTGRES_START = sa.literal_column("date_part('epoch', pg_postmaster_start_time())", sa.Double)
# A gate that is only slow or suspended still has its connection.
_CONNECTED = sa.text(
    "EXISTS (SELECT 1 FROM pg_stat_activity WHERE pid = gates.backend "
    "AND usename = session_user AND date_part('epoch', backend_start) <= gates.seen)"
)


class Heartbeat:
    """Update this gate's row in the table `gates`, and check those of other gates."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        self._stop: threading.Event | None = None
        self._on_server = database.file is None

    def start(self) -> None:
        if self._stop is None:
            stop = threading.Event()
            self._beat(stop)
            self._stop = stop
            threading.Thread(
                target=self._beat_until, args=[stop], name="nbgate-beat", daemon=True
            ).start()

    def stop(self) -> None:
        stop, self._stop = self._stop, None
        if stop is not None:
            stop.set()
            with suppress(GateError):
                self.forget(self._name)

    def disown(self) -> None:
        """Call in a forked child, so that its exit does not mark the parent as dead."""
        self._stop = None

    def is_alive(self, name: str) -> bool:
        since = self._now() - GRACE_SECONDS
        is_alive: sa.ColumnElement[bool] = gates.c.seen > since
        if self._on_server:
            is_alive = sa.or_(is_alive, since < _POSTGRES_START, _CONNECTED)
        with self._database.read() as connection:
            found = connection.scalar(sa.select(is_alive).where(gates.c.name == name))
        # An outage that this gate has just seen may have stopped the other's heartbeat too.
        just_back = time.monotonic() - self._database.failed_at < GRACE_SECONDS
        return found is not None and (found or just_back)

    def forget(self, name: str) -> None:
        with self._database.write() as connection:
            connection.execute(gates.delete().where(gates.c.name == name))

    def _now(self) -> sa.ColumnElement[float]:
        return _POSTGRES_NOW if self._on_server else sa.literal(time.time())

    def _beat(self, stop: threading.Event) -> None:
        now = self._now()
        values = {"seen": now, "backend": sa.func.pg_backend_pid() if self._on_server else None}
        with self._database.write() as connection:
            ours = gates.update().where(gates.c.name == self._name)
            if not stop.is_set() and not connection.execute(ours.values(values)).rowcount:
                connection.execute(gates.delete().where(gates.c.seen < now - _FORGET_SECONDS))
                connection.execute(gates.insert().values(name=self._name, **values))

    def _beat_until(self, stop: threading.Event) -> None:
        while not stop.wait(BEAT_SECONDS):
            with suppress(GateError):
                self._beat(stop)
