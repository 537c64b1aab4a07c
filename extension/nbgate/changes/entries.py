"""The parts of a change set: what is at a path before and after."""

from dataclasses import dataclass, field
from enum import StrEnum

from nbgate.core.result import ChangeKind

Stamp = tuple[int, int, int, int]
"""A file's inode, size, modification time and change time."""

USUAL_MODE = -1
"""For a new file or folder: whatever the umask and its folder give."""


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
        return kind_of(self.before, self.after)

    @property
    def in_place(self) -> bool:
        """Whether nothing but the mode changes."""
        old, new = self.before, self.after
        if old is None or new is None or old.form is not new.form:
            return False
        is_same_file = old.form is Form.FILE and old.sha256 == new.sha256 != ""
        return is_same_file or old.form is Form.FOLDER

    @property
    def loses_content(self) -> bool:
        """Whether undoing it takes a copy of the earlier file."""
        return self.before is not None and self.before.form is Form.FILE and not self.in_place


def kind_of(before: object, after: object) -> ChangeKind:
    if before is None:
        return ChangeKind.ADDED
    return ChangeKind.DELETED if after is None else ChangeKind.MODIFIED


class Conflict(Exception):
    """A path is not as a change set needs it to be, and nothing was changed."""

    def __init__(self, path: str, why: str) -> None:
        """`why` follows the path's name in a sentence."""
        super().__init__(path, why)
        self.path, self.why = path, why
