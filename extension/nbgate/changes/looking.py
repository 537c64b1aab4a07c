"""See what is at a path, without following a link at any step of it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from nbgate.changes.entries import Form, Node
from nbgate.changes.opening import LinkInTheWay, NotAFile, listable, open_file, opened_folder

ALWAYS_READ = 64 * 2**20
"""A file up to this size is compared by content, since two quick writes can share a date."""

_CHUNK = 2**20
_ABSENT = (FileNotFoundError, NotADirectoryError, LinkInTheWay)
_FORMS = {stat.S_IFREG: Form.FILE, stat.S_IFLNK: Form.LINK, stat.S_IFDIR: Form.FOLDER}
_DATABASES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".gpkg", "-shm")


def node_of(status: os.stat_result, target: str = "") -> Node:
    form = _FORMS.get(stat.S_IFMT(status.st_mode), Form.SPECIAL)
    return Node(
        form,
        mode=0 if form is Form.LINK else stat.S_IMODE(status.st_mode),
        size=status.st_size if form is Form.FILE else 0,
        target=target,
        mtime_ns=status.st_mtime_ns,
        stamp=(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
    )


def look_in(folder: int, name: str) -> Node | None:
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None
    return node_of(status, os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else "")


def look(path: str) -> Node | None:
    """Reads no content. What lies behind a link, or below a file, is not there."""
    parent, name = os.path.split(path)
    with suppress(*_ABSENT), opened_folder(parent) as folder:
        return look_in(folder, name or ".")
    return None


def children(path: str) -> dict[str, Node]:
    with suppress(*_ABSENT), opened_folder(path) as step, listable(step) as folder:
        found = ((name, look_in(folder, name)) for name in sorted(os.listdir(folder)))
        return {name: node for name, node in found if node is not None}
    return {}


def below(folder: str) -> Iterator[tuple[str, Node]]:
    """Everything in a folder, at any depth, each after the folder that holds it."""
    pending = [folder]
    for each in pending:
        for name, node in children(each).items():
            yield f"{each}/{name}", node
            if node.form is Form.FOLDER:
                pending.append(f"{each}/{name}")


def chunks(path: str) -> Iterator[bytes]:
    with reading(path) as descriptor:
        offset = 0
        while chunk := os.pread(descriptor, _CHUNK, offset):
            offset += len(chunk)
            yield chunk


@contextmanager
def reading(path: str) -> Iterator[int]:
    """A descriptor for `os.pread`.

    Closing any descriptor of a file drops all of the process's locks on it. An embedded gate is in
    the user's own process, so it borrows the descriptor of a database that is open there.
    """
    if path.endswith(_DATABASES) and (own := _own_descriptor(path)) is not None:
        yield own
        return
    with open_file(path) as file:
        yield file.fileno()


def _own_descriptor(path: str) -> int | None:
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/self/fd/{name}") == path:
                    os.pread(int(name), 1, 0)
                    return int(name)
    return None


def hashed(path: str, node: Node) -> Node:
    if node.form is not Form.FILE:
        return node
    digest = hashlib.sha256()
    for chunk in chunks(path):
        digest.update(chunk)
    return replace(node, sha256=digest.hexdigest())


def is_same_file(one: Node, other: Node) -> bool:
    """By inode, size and date. A rename or a new link changes none of these."""
    return one.stamp is not None and other.stamp is not None and one.stamp[:3] == other.stamp[:3]


def was_moved(node: Node, since_ns: int) -> bool:
    """A change within a folder sets both of its dates. A move, like a chmod, sets only one."""
    is_folder = node.form is Form.FOLDER
    return is_folder and node.stamp is not None and node.stamp[2] != node.stamp[3] >= since_ns


def is_still(path: str, now: Node | None, expected: Node | None) -> bool:
    """Whether `now`, which is at `path`, is what was expected. Any folder passes for another."""
    if now is None or expected is None:
        return now is expected
    if now.form is Form.FOLDER or replace(now, sha256=expected.sha256) != expected:
        return now.form is expected.form is Form.FOLDER
    if now.form is not Form.FILE:
        return True
    if not expected.sha256 or (now.size > ALWAYS_READ and is_same_file(now, expected)):
        return is_same_file(now, expected)
    try:
        return hashed(path, now) == expected
    except PermissionError:
        return is_same_file(now, expected)
    except (*_ABSENT, NotAFile):
        return False
