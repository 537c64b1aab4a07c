"""What each call read, and which calls wrote each file."""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from nbgate.core.reads import Fingerprint, Found, ReadSet, decode, encode
from nbgate.journal.database import Database
from nbgate.journal.prepared import Prepared
from nbgate.journal.tables import calls, file_writes, read_sets

_MAX_KEY = 2_000
"""PostgreSQL cannot index a much longer text."""
_AT_ONCE = 500
_ANY_TAINTED = Prepared(sa.text("SELECT seq FROM file_writes WHERE tainted = TRUE LIMIT 1"))
_INSERT = Prepared(file_writes.insert().inline())
_later = file_writes.alias("later")
_STILL_TAINTED = sa.select(file_writes.c.path).where(
    file_writes.c.tainted,
    ~sa.exists().where(_later.c.path == file_writes.c.path, _later.c.seq > file_writes.c.seq),
)


class ComputedColumn(NamedTuple):
    """A column that code has made from a private one."""

    name: str
    kind: int
    """A `masking.flow.Kind`."""
    origin: str
    """The private column."""


class FileWrite(NamedTuple):
    """One version of a file, as a call left it."""

    call_key: str
    path: str
    """Absolute and resolved."""
    fingerprint: Fingerprint
    tainted: bool = False
    """Whether it may hold untrusted text."""
    origin: str = ""
    """The path that it was renamed from."""
    seq: int = 0
    """Its call's number in the journal. Set when it is loaded."""


class FileHistory:
    """Save and query read sets, and the index of written files."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(
        self,
        call_key: str,
        reads: ReadSet | None,
        writes: Sequence[FileWrite],
        computed: Sequence[ComputedColumn] = (),
    ) -> None:
        """The call's final record follows, and syncs this to disk.

        `computed` are the columns that its files may have.
        """
        rows = [
            {
                "call_key": call_key,
                "path": _key(write.path),
                "tainted": write.tainted,
                "version": json.dumps([write.origin, *write.fingerprint]),
            }
            for write in writes
        ]
        with self._database.write(synced=False) as connection:
            if reads is not None:
                row = {"reads": encode(reads), "computed_columns": json.dumps(computed)}
                connection.execute(read_sets.delete().filter_by(call_key=call_key))
                connection.execute(read_sets.insert(), {"call_key": call_key, **row})
            _INSERT.insert_all(connection, rows)

    def reads(self, call_key: str) -> ReadSet | None:
        """None if they were not recorded."""
        text = self._of_read_set(read_sets.c.reads, call_key)
        return None if text is None else decode(text)

    def computed(self, call_key: str) -> list[ComputedColumn]:
        text = self._of_read_set(read_sets.c.computed_columns, call_key)
        return [ComputedColumn(*fields) for fields in json.loads(text or "[]")]

    def _of_read_set(self, column: sa.ColumnElement[str], call_key: str) -> str | None:
        with self._database.read() as connection:
            return connection.scalar(sa.select(column).where(read_sets.c.call_key == call_key))

    def writes(self, path: str) -> list[FileWrite]:
        """The versions of a file that calls have left, newest first."""
        query = (
            sa.select(
                file_writes.c.call_key, file_writes.c.tainted, file_writes.c.version, calls.c.seq
            )
            .join(calls, calls.c.key == file_writes.c.call_key)
            .where(file_writes.c.path == _key(path))
            .order_by(file_writes.c.seq.desc())
        )
        with self._database.read() as connection:
            rows = connection.execute(query).all()
        return [_write(key, path, tainted, version, seq) for key, tainted, version, seq in rows]

    def writers(self, workspace: str, after: int) -> dict[str, int]:
        """The key of each call with a row past number `after`, and its last row. Oldest first."""
        last = sa.func.max(file_writes.c.seq)
        query = (
            sa.select(file_writes.c.call_key, last)
            .join(calls, calls.c.key == file_writes.c.call_key)
            .where(file_writes.c.seq > after, calls.c.workspace == workspace)
            .group_by(file_writes.c.call_key)
            .order_by(last)
        )
        with self._database.read() as connection:
            return {row[0]: row[1] for row in connection.execute(query)}

    def of_call(self, call_key: str) -> list[FileWrite]:
        query = sa.select(file_writes.c.path, file_writes.c.tainted, file_writes.c.version)
        with self._database.read() as connection:
            rows = connection.execute(query.filter_by(call_key=call_key)).all()
        return [_write(call_key, _path(key), tainted, version) for key, tainted, version in rows]

    def unindexed(self, workspace: str) -> list[tuple[int, str]]:
        """The `seq` and key of each call with effects that the index lacks, as those of 0.1.0."""
        is_indexed = sa.exists().where(read_sets.c.call_key == calls.c.key)
        query = sa.select(calls.c.seq, calls.c.key).where(
            calls.c.workspace == workspace, calls.c.effects_started, ~is_indexed
        )
        with self._database.read() as connection:
            return [(row.seq, row.key) for row in connection.execute(query)]

    def has_tainted(self) -> bool:
        with self._database.read() as connection:
            return _ANY_TAINTED.run(connection, {}) is not None

    def tainted(self, paths: Iterable[str], folders: Collection[str] = ()) -> list[str]:
        """The files among `paths`, or below `folders`, whose last writer left untrusted text."""
        keys = sorted(set(map(_key, paths)))
        column = file_writes.c.path
        queries = [
            *(
                _STILL_TAINTED.where(column.in_(keys[start : start + _AT_ONCE]))
                for start in range(0, len(keys), _AT_ONCE)
            ),
            *(
                _STILL_TAINTED.where(column.startswith(_key(f"{f}/"), autoescape=True)).limit(1)
                for f in folders
            ),
        ]
        with self._database.read() as connection:
            found = [key for query in queries for key in connection.scalars(query)]
        return list(map(_path, found))


def _key(path: str) -> str:
    """The path as the ASCII inside a JSON string, since a name need not be Unicode."""
    key = json.dumps(path)[1:-1]
    return key if len(key) < _MAX_KEY else key[:_MAX_KEY] + hashlib.sha256(key.encode()).hexdigest()


def _path(key: str) -> str:
    """The reverse of `_key`. A key that was shortened stays as it is."""
    return str(json.loads(f'"{key}"')) if len(key) < _MAX_KEY else key


def _write(call_key: str, path: str, tainted: bool, version: str, seq: int = 0) -> FileWrite:
    origin, found, *rest = json.loads(version)
    return FileWrite(call_key, path, Fingerprint(Found(found), *rest), tainted, origin, seq)
