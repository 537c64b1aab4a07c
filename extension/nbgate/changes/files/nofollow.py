"""See what is at a path, without following a link at any step of it."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

from nbgate.changes.entries import Attributes, Form, Node
from nbgate.changes.files import digests, git_index
from nbgate.changes.files.safe_open import (
    ABSENT,
    Closing,
    NotAFile,
    descriptor_of,
    opened_folder,
)
from nbgate.core import progress

ALWAYS_READ = 64 * 2**20
"""A file up to this size is compared by content, since two quick writes can share a date."""

_CHUNK = 2**20
_FORMS = {stat.S_IFREG: Form.FILE, stat.S_IFLNK: Form.LINK, stat.S_IFDIR: Form.FOLDER}


def node_of(status: os.stat_result, target: str = "") -> Node:
    form = _FORMS.get(stat.S_IFMT(status.st_mode), Form.SPECIAL)
    return Node(
        form,
        mode=0 if form is Form.LINK else stat.S_IMODE(status.st_mode),
        size=status.st_size if form is Form.FILE else 0,
        target=target,
        mtime_ns=status.st_mtime_ns,
        stamp=(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
        atime_ns=status.st_atime_ns,
        links=status.st_nlink if form is Form.FILE else 1,
        owner=(status.st_uid, status.st_gid),
    )


def look_in(folder: int, name: str) -> Node | None:
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None
    return node_of(status, os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else "")


def look(path: str) -> Node | None:
    """`lstat` as a node. None if the path is missing or any parent of it is a symbolic link."""
    parent, slash, name = path.rpartition("/")
    try:
        with opened_folder(parent or slash) as folder:
            return look_in(folder, name or ".")
    except ABSENT:
        return None


def chunks(path: str) -> Iterator[bytes]:
    with reading(path) as descriptor:
        offset = 0
        while chunk := os.pread(descriptor, _CHUNK, offset):
            offset += len(chunk)
            progress.advance(len(chunk))
            yield chunk


def reading(path: str) -> Closing:
    """A descriptor for `os.pread`."""
    return Closing(descriptor_of(path))


def hashed(path: str, node: Node, like: str = "") -> Node:
    """`like` is a digest that it will be compared with."""
    if node.form is not Form.FILE:
        return node
    with reading(path) as descriptor:
        return replace(node, digest=digests.of_file(descriptor, like))


def described(path: str, node: Node) -> Node:
    """The node with the metadata that `look` leaves out and an undo must restore."""
    if node.form is Form.FILE and git_index.is_index(path):
        node = replace(node, index_digest=git_index.digest_of(path))
    return replace(node, attributes=attributes_of(path))


def attributes_of(path: str) -> Attributes:
    """The extended attributes that a user can set, access control lists included."""
    found = {}
    if sys.platform == "linux":
        with suppress(OSError):
            for name in filter(is_users_attribute, os.listxattr(path, follow_symlinks=False)):
                found[name] = os.getxattr(path, name, follow_symlinks=False).hex()
    return tuple(sorted(found.items()))


def is_users_attribute(name: str) -> bool:
    is_overlays = name.startswith("user.overlay.")
    return name.startswith(("user.", "system.posix_acl_")) and not is_overlays


def has_same_bytes(one: str, other: str) -> bool:
    try:
        return all(a == b for a, b in zip_longest(chunks(one), chunks(other)))
    except PermissionError:
        return False


def is_same_file(one: Node, other: Node) -> bool:
    """By inode, size and date. A rename or a new link changes none of these."""
    return one.stamp is not None and other.stamp is not None and one.stamp[:3] == other.stamp[:3]


def was_moved(node: Node, since_ns: int) -> bool:
    """Guess whether a folder was moved: that updates its ctime but not its mtime."""
    is_folder = node.form is Form.FOLDER
    return is_folder and node.stamp is not None and node.stamp[2] != node.stamp[3] >= since_ns


def is_still(path: str, now: Node | None, expected: Node | None) -> bool:
    """Whether `now`, which is at `path`, is what was expected. Any folder passes for another."""
    if now is None or expected is None:
        return now is expected
    if expected.index_digest and now.form is Form.FILE:
        return git_index.digest_of(path) == expected.index_digest
    if now.form is Form.FOLDER or replace(now, digest=expected.digest) != expected:
        return now.form is expected.form is Form.FOLDER
    if now.form is not Form.FILE:
        return True
    if not expected.digest or (now.size > ALWAYS_READ and is_same_file(now, expected)):
        return is_same_file(now, expected)
    try:
        return hashed(path, now, expected.digest) == expected
    except PermissionError:
        return is_same_file(now, expected)
    except (*ABSENT, NotAFile):
        return False
