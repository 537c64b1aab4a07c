"""What one paused system call would do to which paths."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nbgate.changes.entries import FolderListing, Form, Node, kind_of
from nbgate.changes.files.databases import (
    database_of,
    is_idle_sidecar,
    is_in_wal_mode,
    logs_with_data,
)
from nbgate.changes.files.holders import Holders
from nbgate.changes.files.nofollow import has_same_bytes, look
from nbgate.changes.files.safe_open import opened_folder
from nbgate.changes.files.view import DISK
from nbgate.core.result import ChangeKind
from nbgate.policy import Policy
from nbgate.sandbox.writes import Operation, Write
from nbgate.tools.formatting import short

MAKES = {
    Operation.CREATE: Form.FILE,
    Operation.MAKE_FOLDER: Form.FOLDER,
    Operation.MAKE_LINK: Form.LINK,
    Operation.CHANGE: Form.FILE,
}

_VERBS = {
    Operation.CREATE: "create",
    Operation.MAKE_FOLDER: "make and fill the folder",
    Operation.MAKE_LINK: "make the link",
    Operation.CHANGE: "change",
    Operation.MODE: "change the permissions of",
    Operation.METADATA: "change the group or attributes of",
    Operation.REMOVE: "delete",
}
_TEMPORARY = re.compile(r"\.(?:lock|tmp|temp|part)\Z")


class PathEffect(NamedTuple):
    """What a syscall would do to one path."""

    path: str
    before: Node | None
    after: Form | None
    keeps: bool = False
    """Whether what is there survives with its content, here or under another name."""
    is_metadata: bool = False
    """Whether only its permissions, group or attributes change."""
    listing: FolderListing | None = None
    """For either end of a renamed folder whose contents have no effects of their own."""

    @property
    def kind(self) -> ChangeKind:
        return kind_of(self.before, self.after)


NamesIn = Callable[[PathEffect, FolderListing], Iterable[tuple[str, Node]]]


def is_temporary(path: str, mode: int) -> bool:
    """Whether a file that is made exclusively looks like one that will be renamed or removed."""
    return not mode & 0o077 or _TEMPORARY.search(path) is not None


def passes_as_reading(write: Write) -> bool:
    """SQLite makes and removes an index and an empty log just to read a database in WAL mode."""
    path, now = write.path, look(write.path)
    if not is_idle_sidecar(path, now.size if now else 0) or (now and now.form is not Form.FILE):
        return False
    if path.endswith("-shm"):
        return write.operation in (
            Operation.CREATE,
            Operation.CHANGE,
            Operation.MODE,
            Operation.REMOVE,
        )
    if write.operation is Operation.CREATE and not write.exclusive:
        # The program then opens a file that exists, so its first real write is asked about.
        with opened_folder(os.path.dirname(path)) as folder:
            flags = os.O_CREAT | os.O_EXCL
            os.close(os.open(os.path.basename(path), flags, write.mode & 0o666, dir_fd=folder))
        return True
    return write.operation in (Operation.MODE, Operation.REMOVE)


def is_checkpoint(write: Write) -> bool:
    """In WAL mode, SQLite writes the main file only to fold in what the log holds already."""
    is_engines = write.operation is Operation.CHANGE and write.locked
    return is_engines and is_in_wal_mode(write.path) and bool(logs_with_data(write.path))


def is_finished(path: str) -> bool:
    """Whether no open descriptor can still write a temporary file."""
    node = look(path)
    return bool(node and node.form is Form.FILE and node.links == 1) and not Holders().writers(path)


def is_same_content(source: str, target: str) -> bool:
    old, new = look(target), look(source)
    is_plain = old is not None and old.links == 1 and not database_of(target)
    return is_plain and old == new and has_same_bytes(target, source)


def effects_of(write: Write) -> list[PathEffect]:
    path, target = write.path, write.target
    if target is not None and write.operation is Operation.EXCHANGE:
        both = (*_moving(path, target), *_moving(target, path))
        return [effect._replace(keeps=True) for effect in both]
    if target is not None:
        return list(_moving(path, target))
    now = look(path)
    if write.operation in (Operation.MODE, Operation.METADATA):
        return [PathEffect(path, now, now.form if now else None, keeps=True, is_metadata=True)]
    effects = [PathEffect(path, now, MAKES.get(write.operation))]
    if (database := database_of(path)) and database != path:
        effects.append(PathEffect(database, look(database), Form.FILE))
    return effects


def whole_move(source: str, target: str, listing: FolderListing) -> list[PathEffect]:
    """The effects of renaming a folder, for which `listing` stands in for all that is inside."""
    return [
        PathEffect(target, None, Form.FOLDER, listing=listing),
        PathEffect(source, look(source), None, keeps=True, listing=listing),
    ]


def with_inner(effects: Iterable[PathEffect], names_in: NamesIn | None = None) -> list[PathEffect]:
    """Add the effects on what is in each listing: on all of it, or on `names_in`."""
    found = []
    for effect in effects:
        found.append(effect)
        if listing := effect.listing:
            found += (
                PathEffect(effect.path + name, None, node.form)
                if effect.after
                else PathEffect(effect.path + name, node, None, keeps=True)
                for name, node in (names_in(effect, listing) if names_in else listing.nodes.items())
            )
    return found


def label(write: Write, policy: Policy, is_swap: bool) -> str:
    """A short description of a write, such as `create out.csv`."""

    def name(path: str) -> str:
        return short(policy.display(path))

    if write.target is not None:
        source = "write" if is_swap else f"move {name(write.path)} to"
        return f"{source} {name(write.target)}"
    if (database := database_of(write.path)) and database != write.path:
        return f"change {name(database)}"
    return f"{_VERBS.get(write.operation, 'change')} {name(write.path)}"


def _moving(source: str, target: str) -> Iterator[PathEffect]:
    """The effects of a rename. For a folder, they include everything inside it."""
    node = look(source)
    if node is not None:
        for path, each in (
            (source, node),
            *(DISK.below(source) if node.form is Form.FOLDER else ()),
        ):
            landing = target + path[len(source) :]
            yield PathEffect(landing, look(landing), each.form)
            yield PathEffect(path, each, None, keeps=True)
