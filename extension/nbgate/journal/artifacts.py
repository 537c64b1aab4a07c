"""Bytes that calls leave behind, stored by their SHA-256."""

import hashlib
import os
import tempfile
from pathlib import Path

from nbgate.core.result import Artifact
from nbgate.journal.files import private_folder


class Draft:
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

    def keep(self, name: str, mime: str) -> Artifact:
        self._file.close()
        sha256 = self._digest.hexdigest()
        path = self._path.replace(self._path.with_name(sha256))
        return Artifact(sha256=sha256, name=name, mime=mime, size=self.size, path=str(path))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


class Artifacts:
    """Unlike the rest of the store, this raises `OSError`: a call outlives a lost artifact."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def draft(self) -> Draft:
        return Draft(self._folder)
