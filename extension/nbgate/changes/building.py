"""Make a change set's new files, links and folders under a temporary name."""

import os
import sys
from contextlib import suppress

from nbgate.changes.contents import Contents
from nbgate.changes.entries import USUAL_MODE, Entry, Form, Node
from nbgate.changes.looking import reading
from nbgate.changes.opening import opened_folder

_RUNS_AS_OWNER = 0o6000


def build(path: str, entry: Entry, node: Node, contents: Contents) -> None:
    """A folder stays open to its owner, since more is put in it."""
    parent, name = os.path.split(path)
    with opened_folder(parent) as folder:
        if node.form is Form.FOLDER:
            os.mkdir(name, 0o777 if node.mode == USUAL_MODE else 0o700, dir_fd=folder)
        elif node.form is Form.LINK:
            os.symlink(node.target, name, dir_fd=folder)
        else:
            mode = 0o666 if node.mode == USUAL_MODE else 0o600
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
            try:
                contents.write_into(descriptor, node)
                _describe(descriptor, entry, node)
            finally:
                os.close(descriptor)


def set_mode(path: str, mode: int) -> None:
    parent, name = os.path.split(path)
    with opened_folder(parent) as folder:
        try:
            os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
        except (NotImplementedError, ValueError):  # It is a link, or the C library is old.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                os.fchmod(descriptor, mode)
            finally:
                os.close(descriptor)


def _describe(descriptor: int, entry: Entry, node: Node) -> None:
    old = entry.before if entry.before and entry.before.form is Form.FILE else None
    if old is not None:
        with suppress(PermissionError), reading(entry.path) as source:
            _copy_ownership(source, descriptor)
    # A program must not leave a file that runs with the rights of the user.
    mode = node.mode & ~(_RUNS_AS_OWNER & ~(old.mode if old else 0))
    # Mounts that give every file one mode refuse any chmod.
    if node.mode != USUAL_MODE and os.fstat(descriptor).st_mode & 0o7777 != mode:
        os.fchmod(descriptor, mode)
    if node.mtime_ns:
        with suppress(PermissionError):
            os.utime(descriptor, ns=(node.mtime_ns, node.mtime_ns))


def _copy_ownership(source: int, target: int) -> None:
    status = os.fstat(source)
    # The group first: a member may set it, while only root may give a file away.
    for owner in (-1, status.st_uid):
        with suppress(OSError):
            os.fchown(target, owner, status.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):
            for attribute in set(os.listxattr(source)) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(target, attribute, os.getxattr(source, attribute))
