"""What a call read, and the state in which it found each thing."""

import hashlib
import json
import stat
from typing import NamedTuple

from nbgate.core.model import TextEnum


class ReadKind(TextEnum):
    """How a call depends on a path."""

    CONTENT = "content"
    """It opened or ran the file."""
    STATUS = "status"
    """It only looked the path up, and may have found nothing there."""
    LISTING = "listing"
    """It listed the folder."""
    EDITED = "edited"
    """It wrote into the file without emptying it, so the earlier content is in the result."""
    TREE = "tree"
    """It may have read anything below the folder. Its fingerprint's `ctime_ns` says when."""
    LOOKUPS = "lookups"
    """Like `TREE`, but it may only have looked paths up there. What it opened is known.

    With a digest, it is of that one folder's names instead, which shows a file that has gone.
    """
    OUTSIDE = "outside"
    """It took data from something other than files, which the path names: a host or a tool."""


class Found(TextEnum):
    """What was at a path."""

    NOTHING = "nothing"
    FILE = "file"
    FOLDER = "folder"
    OTHER = "other"


_FOUND = {stat.S_IFREG: Found.FILE, stat.S_IFDIR: Found.FOLDER}


class Fingerprint(NamedTuple):
    """One state of a path, with links followed."""

    found: Found
    size: int = 0
    """For a listing, how many notebooks it had."""
    mtime_ns: int = 0
    ctime_ns: int = 0
    """0 if it is not known."""
    digest: str = ""
    """The SHA-256 of a file or of a listing's names. Without it, only size and dates can tell."""

    @classmethod
    def of(cls, mode: int, size: int, mtime_ns: int, ctime_ns: int) -> "Fingerprint":
        """From the fields of `os.stat`."""
        return cls(_FOUND.get(stat.S_IFMT(mode), Found.OTHER), size, mtime_ns, ctime_ns)

    def matches(self, other: "Fingerprint") -> bool:
        """Whether both are the same content. Any folder passes for another."""
        if self.found is not Found.FILE or other.found is not Found.FILE:
            return self.found is other.found
        # Earlier releases gave large files a digest of another kind, which is shorter.
        if self.digest and len(self.digest) == len(other.digest):
            return self.digest == other.digest
        same_ctime = self.ctime_ns == other.ctime_ns or not (self.ctime_ns and other.ctime_ns)
        return same_ctime and (self.size, self.mtime_ns) == (other.size, other.mtime_ns)


ABSENT = Fingerprint(Found.NOTHING)


class Read(NamedTuple):
    """One thing that a call's result depends on."""

    path: str
    """Absolute, as the call spelt it. It may lead through links."""
    kind: ReadKind
    fingerprint: Fingerprint = ABSENT


ReadSet = frozenset[Read]
"""A path can be in it twice, as when a variable holds an older version of a file."""


class TracedRead(NamedTuple):
    """A read that a sandbox saw, with the state of the real file at that moment."""

    read: Read
    is_made: bool = False
    """Whether the program had made or emptied the file itself by then."""
    names: list[str] | None = None
    """What a listed folder held."""


def digest_of(reads: ReadSet) -> str:
    """The same for two calls that opened and listed the same data. Empty if they did neither."""
    kinds = (ReadKind.CONTENT, ReadKind.LISTING)
    states = sorted(
        (path, state.digest or f"{state.size} {state.mtime_ns}")
        for path, kind, state in reads
        if kind in kinds
    )
    return hashlib.sha256(json.dumps(states).encode()).hexdigest() if states else ""


def encode(reads: ReadSet) -> str:
    """ASCII JSON, which can hold any file's name."""
    return json.dumps([(read.path, read.kind, *read.fingerprint) for read in sorted(reads)])


def decode(text: str) -> ReadSet:
    return frozenset(
        Read(path, ReadKind(kind), Fingerprint(Found(found), *rest))
        for path, kind, found, *rest in json.loads(text)
    )
