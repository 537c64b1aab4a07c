"""Set a file's mode, dates, owner and extended attributes, through no link."""

import os
import sys
from contextlib import suppress

from nbgate.changes.entries import USUAL_MODE, Form, Node
from nbgate.changes.files.nofollow import is_users_attribute
from nbgate.changes.files.safe_open import opened, opened_folder

_RUNS_AS_OWNER = 0o6000


def change_metadata(path: str, old: Node, new: Node) -> None:
    """Set only what differs between the two, so that the user's own changes to the rest stay."""
    has_others = (old.owner, old.attributes) != (new.owner, new.attributes)
    if has_others and new.form in (Form.FILE, Form.FOLDER):
        set_mode(path, old.mode | 0o600)  # Setting an extended attribute needs write permission.
        with opened(path, os.O_RDONLY) as descriptor:
            describe(descriptor, new)
    if (
        new.form is not Form.LINK
        and new.mode != USUAL_MODE
        and (has_others or old.mode != new.mode)
    ):
        set_mode(path, safe_mode(new, old) if new.form is Form.FILE else new.mode)
    if old.mtime_ns != new.mtime_ns:
        set_date(path, new)


def safe_mode(new: Node, old: Node | None) -> int:
    """The mode without new setuid or setgid bits, which would run with the user's rights."""
    return new.mode & ~(_RUNS_AS_OWNER & ~(old.mode if old else 0))


def set_mode(path: str, mode: int) -> None:
    parent, name = os.path.split(path)
    with opened_folder(parent) as folder:
        try:
            os.chmod(name, mode, dir_fd=folder, follow_symlinks=False)
        except (NotImplementedError, ValueError):  # It is a link, or the C library is old.
            with opened(path, os.O_RDONLY) as descriptor:
                os.fchmod(descriptor, mode)


def set_date(path: str, node: Node) -> None:
    parent, name = os.path.split(path)
    if node.mtime_ns:
        with suppress(PermissionError), opened_folder(parent) as folder:
            dates = node.atime_ns or node.mtime_ns, node.mtime_ns
            os.utime(name, ns=dates, dir_fd=folder, follow_symlinks=False)


def describe(descriptor: int, node: Node) -> None:
    """Give an open file the owner and extended attributes of `node`, where the system allows."""
    if node.owner is not None:
        _set_owner(descriptor, *node.owner)
    if node.attributes is not None and sys.platform == "linux":
        wanted = dict(node.attributes)
        with suppress(OSError):
            for name in set(filter(is_users_attribute, os.listxattr(descriptor))) - wanted.keys():
                os.removexattr(descriptor, name)
        for name, value in wanted.items():
            with suppress(OSError):
                os.setxattr(descriptor, name, bytes.fromhex(value))


def make_as_new(descriptor: int, mode: int) -> None:
    """Give a file that comes from a view's layer today's date, and take the overlay's marks off."""
    os.fchmod(descriptor, mode)
    os.utime(descriptor)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(descriptor):
                if name.startswith("user.overlay."):
                    os.removexattr(descriptor, name)


def copy_ownership(source: int, target: int) -> None:
    """With every extended attribute, a security label too."""
    status = os.fstat(source)
    _set_owner(target, status.st_uid, status.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):
            for attribute in set(os.listxattr(source)) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(target, attribute, os.getxattr(source, attribute))


def _set_owner(descriptor: int, user: int, group: int) -> None:
    # The group first: a member may set it, while only root may give a file away.
    for owner in (-1, user):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
