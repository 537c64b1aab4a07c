"""Replay the keeper's log of a staged program, to learn where each of its files came from.

`nbgate.sandbox.launcher.staging.write_log` writes the log, as one JSON array a line.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbgate.changes.files.databases import Stamps

LOG = "operations.jsonl"


@dataclass(eq=False)
class Inode:
    """A file, folder or link in a view, followed through its renames."""

    origin: str | None
    """Its real path. None if the program made it."""
    operations: set[str] = field(default_factory=set)
    """Any of `open`, `write`, `mode`, `date` and `attributes`. `open` means opened for writing."""
    opened_as: tuple[int, int] | None = None
    """Its size and date when it was first opened for writing."""
    children: dict[str, "Inode"] = field(default_factory=dict)

    def child(self, name: str) -> "Inode":
        if name not in self.children:
            self.children[name] = Inode(self.origin and f"{self.origin}/{name}")
        return self.children[name]


@dataclass(frozen=True)
class SnapshotRecord:
    """A database of which the program got a private copy."""

    path: str
    real: Stamps
    """The state that was copied."""
    original: Path | None
    """An untouched second copy, kept if the database had logs, to compare with afterwards."""
    inodes: dict[str, Inode]


class Operations:
    """The parsed write log of one layer: what the program did to each inode."""

    def __init__(self, folder: str, layer: Path, if_logged: str = "") -> None:
        """With `if_logged`, a log that lacks that operation counts as empty, and is not parsed."""
        self.folder, self.layer = folder, layer
        self._root = Inode(folder)
        self._has_moves = False
        self.snapshots: list[SnapshotRecord] = []
        self.watched: dict[str, Stamps] = {}
        """The databases that were read in place, each as it was when that began."""
        try:
            log = (layer / LOG).read_bytes()
        except FileNotFoundError:
            log = b""
        is_needed = not if_logged or f'["{if_logged}"'.encode() in log
        # A last line that is cut short is of a call that failed.
        lines = log.split(b"\n")[:-1] if is_needed else []
        for line in lines:
            try:
                fields = json.loads(line)
            except ValueError:
                raise OSError(0, "the log of what it did is damaged") from None
            self._replay(*fields)

    def at(self, path: str) -> Inode:
        inode = self._root
        for name in path[len(self.folder) :].split("/")[1:]:
            inode = inode.child(name)
        return inode

    def only_renamed(self) -> Iterator[tuple[str, str]]:
        """The old and new path of each thing that was renamed, with nothing else logged in it."""
        pending = [(self.folder, self._root)] if self._has_moves else []
        for folder, parent in pending:
            for name, inode in parent.children.items():
                path = f"{folder}/{name}"
                if inode.origin in (None, path):
                    pending.append((path, inode))
                elif inode.origin and not (inode.operations or inode.children):
                    yield inode.origin, path

    def _replay(self, operation: str, path: str, *rest: Any) -> None:
        if operation == "create":
            self._put(path, Inode(None))
        elif operation == "link":
            self._put(rest[0], self.at(path))
        elif operation in ("move", "exchange"):
            one, other = self.at(path), self.at(rest[0])
            if one is not other:
                self._has_moves = True
                self._put(rest[0], one)
                self._put(path, other if operation == "exchange" else Inode(None))
        elif operation == "watch":
            self.watched.setdefault(path, rest[0])
        elif operation == "unwatch":
            self.watched.pop(path, None)
        elif operation == "snapshot":
            self._note_snapshot(path, *rest)
        else:
            inode = self.at(path)
            inode.operations.add(operation)
            if operation == "open" and inode.opened_as is None:
                inode.opened_as = rest[0], rest[1]

    def _note_snapshot(self, path: str, real: Stamps, original: str | None) -> None:
        inodes = {suffix: self.at(path + suffix) for suffix in real}
        for suffix, (_, size, mtime_ns) in real.items():
            inodes[suffix].opened_as = inodes[suffix].opened_as or (size, mtime_ns)
        self.snapshots.append(
            SnapshotRecord(path, real, self.layer / original if original else None, inodes)
        )

    def _put(self, path: str, inode: Inode) -> None:
        folder, _, name = path.rpartition("/")
        self.at(folder).children[name] = inode
