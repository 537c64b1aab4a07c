"""Bytes that calls leave behind, stored by their SHA-256."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from nbgate.core.result import Artifact
from nbgate.journal.database import Database
from nbgate.journal.files import private_folder
from nbgate.journal.tables import artifacts, calls, snapshots


class ArtifactWriter:
    """An artifact that is still being written."""

    def __init__(self, folder: Path) -> None:
        descriptor, name = tempfile.mkstemp(prefix=".draft-", dir=private_folder(folder))
        self._path = Path(name)
        self._file = os.fdopen(descriptor, "wb")
        self._digest = hashlib.sha256()
        self.size = 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._digest.update(data)
        self.size += len(data)

    def keep(self, name: str, mime: str, prefix: str = "") -> Artifact:
        """Sync the bytes to disk and store them, before any record refers to them."""
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        sha256 = self._digest.hexdigest()
        path = self._path.replace(self._path.with_name(prefix + sha256))
        return Artifact(sha256=sha256, name=name, mime=mime, size=self.size, path=str(path))

    def discard(self) -> None:
        with suppress(OSError), self._file:
            self._path.unlink()


@dataclass(frozen=True)
class StoredArtifact:
    """An artifact that a call in a given workspace produced."""

    path: Path
    untrusted_tool: str | None
    """The tool of a call that left these bytes, and whose output is not to be trusted."""


class Artifacts:
    """Content-addressed files.

    Errors are `OSError`, since a lost artifact does not fail its call.
    """

    def __init__(self, folder: Path, database: Database) -> None:
        self.folder = folder
        self._database = database

    def writer(self) -> ArtifactWriter:
        return ArtifactWriter(self.folder)

    def put(self, parts: Iterable[bytes], name: str, mime: str, prefix: str = "") -> Artifact:
        writer = self.writer()
        try:
            for part in parts:
                writer.write(part)
            return writer.keep(name, mime, prefix)
        except OSError:
            writer.discard()
            raise

    def find(self, sha256: str, workspace: str) -> StoredArtifact | None:
        """None unless a call in this workspace left it. A call's variables are no artifact."""
        query = (
            sa.select(calls.c.tool, artifacts.c.untrusted)
            .join(artifacts, artifacts.c.call_key == calls.c.key)
            .where(artifacts.c.sha256 == sha256, calls.c.workspace == workspace)
            .where(~sa.exists().where(snapshots.c.sha256 == sha256))
        )
        with self._database.read() as connection:
            rows = connection.execute(query).all()
        untrusted = next((tool for tool, is_untrusted in rows if is_untrusted), None)
        return StoredArtifact(self.folder / sha256, untrusted) if rows else None
