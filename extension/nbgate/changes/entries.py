"""The parts of a change set: what is at a path before and after."""

import json
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from nbgate.core import progress
from nbgate.core.result import ChangeKind

Stamp = tuple[int, int, int, int]
"""A file's inode, size, modification time and change time."""
Attributes = tuple[tuple[str, str], ...]
"""Extended attributes, sorted by name, with their values in hex."""
ListingRow = tuple[str, int, int, int, int, int, int, int, int]
"""A path from the listed folder, which starts with a slash, and these fields of its `stat`: mode,
inode, size, modification time, change time, access time, user and group."""

CHANGED = "has changed since"

USUAL_MODE = -1
"""For a new file or folder: whatever the umask and its folder give."""


class Form(StrEnum):
    """The type of a file system object."""

    FILE = "file"
    LINK = "link"
    FOLDER = "folder"
    SPECIAL = "special"
    """A pipe, a socket or a device. One can be removed, but never made or brought back."""


class InodeFate(StrEnum):
    """What becomes of the inode at a path that exists both before and after."""

    ANY = ""
    """Nothing depends on it."""
    REWRITE = "rewrite"
    """The new content is written into it, so its hard links change too."""
    REPLACE = "replace"
    """Another takes its place, even if the two look the same."""
    METADATA = "metadata"
    """Only its mode, date, group or extended attributes change."""
    KEEP = "keep"
    """Nothing changes. It is part of a database that does, and must still be as it was."""


@dataclass(frozen=True)
class Node:
    """What is at a path. Two are equal if they have the same form, mode and content."""

    form: Form
    mode: int = 0
    size: int = 0
    digest: str = ""
    """Of its content. See `files.digests`.

    Empty for a file that was not read. Only its `stamp` then tells whether it has changed.
    """
    target: str = ""
    """Where a link points."""
    mtime_ns: int = field(default=0, compare=False)
    """0 stands for the time at which it is applied."""
    stamp: Stamp | None = field(default=None, compare=False)
    atime_ns: int = field(default=0, compare=False)
    links: int = field(default=1, compare=False)
    """How many names a file has."""
    owner: tuple[int, int] | None = field(default=None, compare=False)
    """User and group. None leaves them as they come."""
    attributes: Attributes | None = field(default=None, compare=False)
    """None if they were not read. A file then gets those of the one that it replaces."""
    index_digest: str = field(default="", compare=False)
    """For a git index, of what it stages. `git status` rewrites the file, but leaves this."""
    seen_ns: int = field(default=0, compare=False)
    """For a git object, the time from which a change to its repository may have come to need it."""
    listing: "FolderListing | None" = field(default=None, compare=False)
    """For a renamed folder whose contents have no entries of their own. See `folder_moves`."""

    @property
    def inode(self) -> int | None:
        return self.stamp[0] if self.stamp else None


@dataclass(frozen=True)
class FolderListing:
    """The files and folders below one folder, depth-first."""

    text: str = field(repr=False)
    """The rows as JSON, which is how they are stored."""

    @classmethod
    def of(cls, rows: list[ListingRow]) -> "FolderListing":
        listing = cls(json.dumps(rows, separators=(",", ":")))
        vars(listing)["rows"] = rows  # No need to parse them again.
        return listing

    @cached_property
    def rows(self) -> list[ListingRow]:
        rows: list[ListingRow] = json.loads(self.text)
        return rows

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each file, by its path in `rows`."""
        return {name: size for name, mode, _, size, *_ in self.rows if stat.S_ISREG(mode)}

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """By the path in `rows`."""
        progress.expect(len(self.rows))
        return {
            name: Node(
                Form.FILE if stat.S_ISREG(mode) else Form.FOLDER,
                stat.S_IMODE(mode),
                size if stat.S_ISREG(mode) else 0,
                mtime_ns=mtime_ns,
                stamp=(inode, size, mtime_ns, ctime_ns),
                atime_ns=atime_ns,
                owner=(user, group),
            )
            for name, mode, inode, size, mtime_ns, ctime_ns, atime_ns, user, group in self.rows
        }


@dataclass(frozen=True)
class Entry:
    """The change at one path. A rename is two: one has `moved_to`, and the other `origin`."""

    path: str
    """Absolute, with no link before its last part."""
    before: Node | None
    after: Node | None
    raced: bool = False
    """Whether something else changed the path while the call ran."""
    way: InodeFate = InodeFate.ANY
    origin: str = ""
    """Where the inode that ends up here is beforehand. If it does not move, this is a link."""
    moved_to: str = ""
    """Where the inode that is here beforehand ends up."""
    obstacle: str = ""
    """Why it cannot be applied or, once made, undone. It follows the path's name in a sentence."""

    @property
    def kind(self) -> ChangeKind:
        return kind_of(self.before, self.after)

    @property
    def listing(self) -> FolderListing | None:
        node = self.before or self.after
        return node.listing if node else None

    @property
    def in_place(self) -> bool:
        """Whether the same inode stays, with the same content."""
        old, new = self.before, self.after
        if old is None or new is None or old.form is not new.form:
            return False
        if self.way is InodeFate.REPLACE or self.origin or self.moved_to:
            return False
        if self.way in (InodeFate.METADATA, InodeFate.KEEP) or old.form is Form.FOLDER:
            return True
        return old.form is Form.FILE and old.digest == new.digest != ""

    @property
    def is_mtime_only(self) -> bool:
        """Whether nothing but its date changes. Such an entry needs no approval and has no diff."""
        old, new = self.before, self.after
        if old is None or new is None or not self.in_place:
            return False
        return (old.mode, old.owner, old.attributes) == (new.mode, new.owner, new.attributes)

    @property
    def is_date(self) -> bool:
        return self.is_mtime_only and self.way is not InodeFate.KEEP

    @property
    def loses_content(self) -> bool:
        """Whether undoing it takes a copy of the earlier file."""
        is_file = self.before is not None and self.before.form is Form.FILE
        return is_file and not (self.in_place or self.moved_to)

    @property
    def changes_other_names(self) -> bool:
        """Whether it writes into a file that has hard links."""
        is_linked = self.before is not None and self.before.links > 1
        return is_linked and self.way is InodeFate.REWRITE and self.loses_content

    def inverse(self) -> "Entry":
        """The entry that undoes this one. Not valid for an entry that makes a hard link."""
        sides = self.after, self.before
        return Entry(self.path, *sides, way=self.way, origin=self.moved_to, moved_to=self.origin)


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Sort depth-first, with each folder before its contents."""
    return sorted(entries, key=lambda entry: entry.path.split("/"))


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, and without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def is_folder(node: Node | None) -> bool:
    return node is not None and node.form is Form.FOLDER


def kind_of(before: object, after: object) -> ChangeKind:
    if before is None:
        return ChangeKind.ADDED
    return ChangeKind.DELETED if after is None else ChangeKind.MODIFIED


class Conflict(Exception):
    """A path is not as a change set needs it to be, and nothing was changed."""

    def __init__(self, path: str, why: str, is_final: bool = False) -> None:
        """`why` continues a sentence that starts with the path. `is_final`: rollback failed."""
        super().__init__(path, why, is_final)
        self.path, self.why, self.is_final = path, why, is_final
