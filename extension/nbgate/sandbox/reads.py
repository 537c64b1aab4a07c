"""The gate's side of the log in which a keeper records what its program reads."""

import fcntl
import json
import os
import stat
import tempfile
import weakref
from typing import NamedTuple

from nbgate.core.reads import ABSENT, Fingerprint, Read, ReadKind, TracedRead
from nbgate.sandbox.launcher.wire import INCOMPLETE_LOG_MODE

_NO_READS = ("start", "temporary")


class TemporaryUse(NamedTuple):
    """One thing that a program did to a path in its own temporary folders."""

    path: str
    how: str
    """`content`, `status`, `listing`, `edited`, `made` or `moved` away."""
    is_made: bool
    """Whether the program had made or emptied the file itself by then."""

    @property
    def writes(self) -> bool:
        return self.how in ("made", "edited")


class ReadTrace:
    """An unnamed file that the keeper appends to. It can still be read after the program ends."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self._fd = os.dup(file.fileno())
        # A write that crosses `clear` must not leave a hole.
        fcntl.fcntl(self._fd, fcntl.F_SETFL, os.O_APPEND)
        weakref.finalize(self, os.close, self._fd)
        self._parsed: tuple[bytes, list[TracedRead]] = b"", []
        """The whole lines that `so_far` last saw, and the reads in them."""

    def fileno(self) -> int:
        return self._fd

    @property
    def is_complete(self) -> bool:
        return stat.S_IMODE(os.fstat(self._fd).st_mode) != INCOMPLETE_LOG_MODE

    def so_far(self) -> list[TracedRead]:
        """The reads since the program started, or since `clear`."""
        text, (known, reads) = self._text(), self._parsed
        if not text.startswith(known):
            known, reads = b"", []
        lines = map(json.loads, text[len(known) :].splitlines())
        reads = [*reads, *(_parsed(*fields) for fields in lines if fields[0] not in _NO_READS)]
        self._parsed = text, reads
        return list(reads)

    def temporary(self) -> list[TemporaryUse] | None:
        """What it did in its own temporary folders in that time. None if that is not all known."""
        lines = (f for f in map(json.loads, self._text().splitlines()) if f[0] == "temporary")
        uses = [TemporaryUse(path, how, is_made) for _, path, is_made, _, how in lines]
        return uses if self.is_complete and all(use.path for use in uses) else None

    def _text(self) -> bytes:
        """Without a last line that is unfinished."""
        text = os.pread(self._fd, os.fstat(self._fd).st_size, 0) if self.is_complete else b""
        return text[: text.rfind(b"\n") + 1]

    def clear(self) -> None:
        """Start a new call. The keeper shares this descriptor's offset, and so notices."""
        self._parsed = b"", []
        os.fchmod(self._fd, 0o600)
        os.ftruncate(self._fd, 0)
        os.lseek(self._fd, 0, os.SEEK_SET)


def _parsed(
    kind: str, path: str, is_made: bool, stamp: list[int] | None, names: list[str] | None
) -> TracedRead:
    fingerprint = ABSENT if stamp is None else Fingerprint.of(*stamp)
    return TracedRead(Read(path, ReadKind(kind), fingerprint), is_made, names)
