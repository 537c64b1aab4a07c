"""The parts of a change set: what is at a path before and after."""

from dataclasses import dataclass, field
from enum import StrEnum

from nbgate.core.result import ChangeKind

Stamp = tuple[int, int, int, int]
"""A file's inode, size, modification time and change time."""


class Form(StrEnum):
    FILE = "file"
    LINK = "link"
    FOLDER = "folder"
    SPECIAL = "special"
    """A pipe, a socket or a device. One can be removed, but never made or brought back."""


@dataclass(frozen=True)
class Node:
    """What is at a path. Two are equal if nobody could tell them apart but by their dates."""

    form: Form
    mode: int = 0
    size: int = 0
    sha256: str = ""
    """Empty for a file that was not read. Only its `stamp` then tells whether it has changed."""
    target: str = ""
    """Where a link points."""
    mtime_ns: int = field(default=0, compare=False)
    stamp: Stamp | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Entry:
    path: str
    """Absolute, with no link before its last part."""
    before: Node | None
    after: Node | None
    raced: bool = False
    """Whether something else changed the path while the call ran."""

    @property
    def kind(self) -> ChangeKind:
        if self.before is None:
            return ChangeKind.ADDED
        return ChangeKind.DELETED if self.after is None else ChangeKind.MODIFIED
