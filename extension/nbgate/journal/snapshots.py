"""The variables and values that calls of named runs leave, stored by content.

They are files in the artifacts' folder with rows in the artifacts' table, so they are pruned with
their calls. Their names have a prefix, which no request for an artifact can have.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import sqlalchemy as sa
from pydantic import ValidationError

from nbgate.core.snapshot import Snapshot
from nbgate.journal.artifacts import Artifacts
from nbgate.journal.database import Database
from nbgate.journal.files import private_folder
from nbgate.journal.tables import artifacts, snapshots

MAX_BYTES = 8 * 2**30
"""The most that one call adds."""

PREFIX = "kept-"
_DISK_SHARE = 4


class SnapshotStore:
    """Saves and finds snapshots. Errors of its files are `OSError`."""

    def __init__(self, files: Artifacts, database: Database) -> None:
        self._files, self._database = files, database

    def room(self) -> int:
        """How many bytes one call may add now."""
        free = shutil.disk_usage(private_folder(self._files.folder)).free
        return min(MAX_BYTES, free // _DISK_SHARE)

    def scratch(self) -> IO[bytes]:
        """A nameless file on the store's disk."""
        return tempfile.TemporaryFile(prefix=".draft-", dir=private_folder(self._files.folder))

    def path(self, digest: str, *, is_old: bool = False) -> Path:
        return self._files.folder / (digest if is_old else PREFIX + digest)

    def renew(self, digest: str) -> int | None:
        """A blob's size, or None if it is gone. It is then safe from a pruning that has begun."""
        with suppress(OSError):
            os.utime(path := self.path(digest))
            return path.stat().st_size
        return None

    def put(self, chunks: Callable[[], Iterable[bytes]]) -> str:
        """Store a blob, unless it is there already. Returns its digest."""
        digest, size = hashlib.sha256(), 0
        for chunk in chunks():
            digest.update(chunk)
            size += len(chunk)
        if self.renew(digest.hexdigest()) == size:
            return digest.hexdigest()
        return self._files.put(chunks(), "", "", PREFIX).sha256

    def attach(self, call_key: str, snapshot: Snapshot) -> None:
        """Keep a snapshot, whose blobs are stored, for as long as its call."""
        index = self.put(lambda: [snapshot.model_dump_json().encode()])
        names = [self.path(blob, is_old=snapshot.is_old).name for blob in snapshot.blobs]
        own = {"call_key": call_key, "untrusted": True}
        with self._database.write() as connection:
            connection.execute(snapshots.delete().filter_by(call_key=call_key))
            connection.execute(snapshots.insert().values(call_key=call_key, sha256=PREFIX + index))
            rows = [{**own, "sha256": name} for name in {PREFIX + index, *names}]
            connection.execute(artifacts.insert(), rows)

    def find(self, call_key: str) -> Snapshot | None:
        with self._database.read() as connection:
            name = connection.scalar(sa.select(snapshots.c.sha256).filter_by(call_key=call_key))
        if name is None:
            return None
        if not name.startswith(PREFIX):
            return Snapshot(value=name, is_old=True)
        with suppress(OSError, ValidationError):
            return Snapshot.model_validate_json((self._files.folder / name).read_bytes())
        return None

    def release(self, call_key: str) -> None:
        """Let the next pruning take the snapshot of a call that will not be replayed any more."""
        with self._database.write(synced=False) as connection:
            connection.execute(snapshots.delete().filter_by(call_key=call_key))
