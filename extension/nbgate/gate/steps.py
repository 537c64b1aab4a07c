"""What one paused system call would do to which paths."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from nbgate.changes.databases import database_of, is_idle_sidecar
from nbgate.changes.entries import Form, Node, kind_of
from nbgate.changes.holders import is_being_written
from nbgate.changes.looking import below, look
from nbgate.changes.noise import is_refreshed_index
from nbgate.changes.opening import opened_folder
from nbgate.changes.upper import has_same_bytes
from nbgate.core.result import ChangeKind
from nbgate.policy import Policy
from nbgate.sandbox.writes import Operation, Write
from nbgate.tools.wording import short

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
    Operation.REMOVE: "delete",
}
_TEMPORARY = re.compile(r"\.(?:lock|tmp|temp|part)\Z")


class Step(NamedTuple):
    path: str
    before: Node | None
    after: Form | None

    @property
    def kind(self) -> ChangeKind:
        return kind_of(self.before, self.after)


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


def changes_nothing(source: str, target: str) -> bool:
    """Whether a temporary file is finished, and holds what the one that it is to replace does."""
    old, new = look(target), look(source)
    if not (old and new and old.form is new.form is Form.FILE) or database_of(target):
        return False
    if is_being_written(source) or os.lstat(source).st_nlink > 1:
        return False
    if is_refreshed_index(target, source):
        return True
    if (old.size, old.mode) != (new.size, new.mode) or not has_same_bytes(target, source):
        return False
    os.utime(source, ns=(old.mtime_ns, old.mtime_ns), follow_symlinks=False)
    return True


def steps_of(write: Write) -> list[Step]:
    path, target = write.path, write.target
    if target is not None:
        back = _moving(target, path) if write.operation is Operation.EXCHANGE else ()
        return [*_moving(path, target), *back]
    now = look(path)
    kept = now.form if now and write.operation is Operation.MODE else None
    steps = [Step(path, now, MAKES.get(write.operation, kept))]
    if (database := database_of(path)) and database != path:
        steps.append(Step(database, look(database), Form.FILE))
    return steps


def label(write: Write, policy: Policy, is_swap: bool) -> str:
    """For a reader, as in `create out.csv`."""

    def name(path: str) -> str:
        return short(policy.display(path))

    if write.target is not None:
        source = "write" if is_swap else f"move {name(write.path)} to"
        return f"{source} {name(write.target)}"
    if (database := database_of(write.path)) and database != write.path:
        return f"change {name(database)}"
    return f"{_VERBS.get(write.operation, 'change')} {name(write.path)}"


def _moving(source: str, target: str) -> Iterator[Step]:
    """A folder takes all that is in it along."""
    node = look(source)
    if node is not None:
        for path, each in ((source, node), *(below(source) if node.form is Form.FOLDER else ())):
            landing = target + path[len(source) :]
            yield Step(landing, look(landing), each.form)
            yield Step(path, each, None)
