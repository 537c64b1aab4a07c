"""The index of the paths and tables that each call changed, for searching the history."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable

import sqlalchemy as sa

from nbgate.core.record import Record
from nbgate.journal.column_types import encodable
from nbgate.journal.prepared import Prepared
from nbgate.journal.tables import call_changes, calls

ROWS = "rows"
"""The kind of an entry that names a table on a database server, in place of a path."""

_MAX_BYTES = 2_000
"""PostgreSQL cannot index a much longer text."""
_INSERT = Prepared(call_changes.insert())


def path_key(path: str) -> str:
    """An absolute path as it is indexed."""
    data = encodable(os.path.normpath(path)).encode()
    if len(data) <= _MAX_BYTES:
        return data.decode()
    return f"{data[:_MAX_BYTES].decode(errors='ignore')}…{hashlib.sha256(data).hexdigest()}"


def spellings(path: str) -> set[str]:
    """The keys under which the file at an absolute path may be indexed."""
    folder, name = os.path.split(os.path.normpath(path))
    paths: Iterable[str] = (path, os.path.realpath(path), f"{os.path.realpath(folder)}/{name}")
    forms = [
        (p, unicodedata.normalize("NFC", p), unicodedata.normalize("NFD", p)) for p in set(paths)
    ]
    return {path_key(form) for each in forms for form in each}


def index(connection: sa.Connection, record: Record) -> None:
    """Index a call that has ended. A replay, or a step in a draft, has changed no real file."""
    result = record.result
    if result is None or result.details.drafted or (record.place and record.place.replay_of):
        return
    root = record.workspace.rstrip("/")
    changed: list[tuple[str, str]] = [
        (c.path if c.path.startswith("/") else f"{root}/{c.path}", str(c.kind))
        for c in result.changes
    ]
    changed += [(table, ROWS) for table in result.details.tables]
    if not changed:
        return
    seq = connection.scalar(sa.select(calls.c.seq).where(calls.c.key == record.key))
    rows = [
        {"call_key": record.key, "call_seq": seq, "path": path_key(path), "kind": kind}
        for path, kind in changed
    ]
    connection.execute(call_changes.delete().filter_by(call_key=record.key))
    _INSERT.insert_all(connection, rows)
