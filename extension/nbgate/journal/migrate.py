"""Bring a store's tables up to date.

Migrations only add, so that several versions of nbgate can share a store. One that older versions
cannot live with must raise the counter `oldest_reader` to its own number.
"""

import threading
from pathlib import Path

import sqlalchemy as sa

from nbgate.journal.tables import audit_head, counters, metadata

REVISION = 1
OLDEST_READER = 1

_version = sa.Table(
    "alembic_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)

# Alembic keeps the migration in progress in module globals.
_alembic_lock = threading.Lock()


class NewerStore(Exception):
    def __init__(self, revision: str) -> None:
        super().__init__(
            f"it was written by a newer nbgate (format {revision}). Upgrade nbgate to use it"
        )


def is_current(connection: sa.Connection) -> bool:
    """Whether the store can be used as it is. Checked without Alembic, which is slow to import."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    found = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or "0"
    if not found.isdecimal():
        raise NewerStore(found)
    if int(found) > REVISION:
        oldest = sa.select(counters.c.value).where(counters.c.name == "oldest_reader")
        if connection.execute(oldest).scalar_one() > REVISION:
            raise NewerStore(found)
    return int(found) >= REVISION


def upgrade(connection: sa.Connection) -> None:
    if sa.inspect(connection).has_table(_version.name):
        run_migrations(connection)
    else:
        _create(connection)


def _create(connection: sa.Connection) -> None:
    """A new store, without Alembic. A test holds it against what the migrations make."""
    _version.create(connection)
    metadata.create_all(connection, checkfirst=False)
    first = {"governance": 0, "oldest_reader": OLDEST_READER}
    connection.execute(counters.insert(), [{"name": n, "value": v} for n, v in first.items()])
    connection.execute(audit_head.insert(), {"chain": "main", "seq": 0, "hash": ""})
    connection.execute(_version.insert(), {"version_num": f"{REVISION:04}"})


def run_migrations(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    with _alembic_lock:
        command.upgrade(config, "head")
