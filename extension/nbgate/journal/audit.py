"""The hash-chained audit log.

An entry's hash is the SHA-256 of its number, time, kind, data and the previous hash, joined by
newlines. The newest number and hash are kept in another table, so that a cut tail shows. In a
team's store each user has a chain, and only a function of the database's own can add to it.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import JsonObject
from nbgate.core.record import AuditKind
from nbgate.journal.database import Database
from nbgate.journal.tables import audit, audit_head

_PAGE = 1_000
_HEAD = sa.select(audit_head.c.seq, audit_head.c.hash)
_USER = sa.column("user", sa.Text)
_NO_HEAD = "The audit log's head is missing, so the log was altered."


@dataclass(frozen=True)
class AuditEntry:
    """One row of the audit log, with the hash that chains it to the row before."""

    seq: int
    at: str
    kind: str
    data: str
    """JSON with sorted keys, no spaces and only ASCII."""
    previous: str
    hash: str

    def digest(self) -> str:
        text = f"{self.seq}\n{self.at}\n{self.kind}\n{self.data}\n{self.previous}"
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Verification:
    """The result of checking the hash chain."""

    entries: int
    head: str
    fault: str | None = None
    """Names the first entry that is altered or missing."""


def append(connection: sa.Connection, kind: AuditKind, data: JsonObject) -> None:
    """Add an entry, in the same transaction as the change that it records."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    if connection.get_execution_options().get("is_team"):
        connection.execute(sa.select(sa.func.append_audit(kind.value, text)))
        return
    head = connection.execute(_HEAD).first()
    if head is None:
        raise GateError(ErrorCode.STORE_UNAVAILABLE, f"{_NO_HEAD} Restore the store from a backup.")
    entry = AuditEntry(head.seq + 1, datetime.now(UTC).isoformat(), kind.value, text, head.hash, "")
    entry = replace(entry, hash=entry.digest())
    connection.execute(audit.insert(), vars(entry))
    connection.execute(audit_head.update().values(seq=entry.seq, hash=entry.hash))


class Audit:
    """Read and verify the audit log.

    Without a `user`, each method reads the current user's chain.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def users(self) -> list[str | None]:
        """The users whose chains can be read: all for an auditor, else only the current one."""
        if not self._database.is_auditor:
            return [None]
        query = sa.union(*(sa.select(_USER).select_from(table) for table in (audit_head, audit)))
        with self._database.read(everyone=True) as connection:
            return [*sorted(connection.scalars(query))]

    def entries(self, user: str | None = None) -> Iterator[AuditEntry]:
        query = page = audit.select().where(_of(user)).order_by(audit.c.seq).limit(_PAGE)
        while True:
            with self._database.read(everyone=user is not None) as connection:
                entries = [AuditEntry(*row) for row in connection.execute(page)]
            if not entries:
                return
            yield from entries
            page = query.where(audit.c.seq > entries[-1].seq)

    def verify(self, user: str | None = None) -> Verification:
        # One statement, so that both values are of one moment while others append.
        newest = sa.select(sa.func.coalesce(sa.func.max(audit.c.seq), 0)).where(_of(user))
        query = _HEAD.where(_of(user)).add_columns(newest.scalar_subquery().label("newest"))
        with self._database.read(everyone=user is not None) as connection:
            head = connection.execute(query).first()
        if head is None:
            return Verification(0, "", _NO_HEAD)
        fault = self._first_fault(user, head.seq, head.hash)
        if fault is None and head.newest > head.seq:
            fault = f"Entry {head.seq + 1} lies past the head, so it was added from outside."
        return Verification(head.seq, head.hash, fault)

    def _first_fault(self, user: str | None, count: int, head: str) -> str | None:
        entries, previous = self.entries(user), ""
        for expected in range(1, count + 1):
            entry = next(entries, None)
            if entry is None or entry.seq > expected:
                return f"Entry {expected} is missing."
            if entry.seq != expected or entry.hash != entry.digest():
                return f"Entry {entry.seq} was altered."
            if entry.previous != previous:
                # Each entry fits its own hash, so the earlier one was rewritten with a new hash.
                return f"Entry {max(expected - 1, 1)} was altered."
            previous = entry.hash
        return None if previous == head else f"Entry {count} was altered."


def _of(user: str | None) -> sa.ColumnElement[bool]:
    return sa.true() if user is None else _USER.in_([user])
