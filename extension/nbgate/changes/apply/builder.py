"""Make a change set's new files, links and folders under temporary names."""

import os
import stat
import sys
from collections.abc import Collection
from contextlib import suppress

from nbgate.changes.entries import USUAL_MODE, Entry, Form, Node
from nbgate.changes.files import digests
from nbgate.changes.files.metadata import copy_ownership, describe, make_as_new, safe_mode, set_date
from nbgate.changes.files.nofollow import reading
from nbgate.changes.files.safe_open import opened_folder
from nbgate.changes.store import recipes
from nbgate.changes.store.contents import Contents


class Builder:
    """Creates the new side of each entry from the store's contents, ready to be renamed in."""

    def __init__(self, contents: Contents, movable: Collection[str] = ()) -> None:
        """The store's own copies of the `movable` digests may become the new files."""
        self._contents, self._movable = contents, movable
        self.lent: dict[int, Node] = {}
        """Those that have, by inode. They still have their names in the store."""
        self._linked: dict[tuple[object, ...], str] = {}
        """Where the first name of each file with several was built."""

    def build(self, path: str, entry: Entry) -> None:
        """Create `entry.after` at `path`. A folder stays writable until its files are built."""
        node = entry.after
        assert node is not None
        source = entry.origin or self._first_name(path, node)
        parent, name = os.path.split(path)
        with opened_folder(parent) as folder:
            if source:
                with opened_folder(os.path.dirname(source)) as there:
                    ends = {"src_dir_fd": there, "dst_dir_fd": folder}
                    os.link(os.path.basename(source), name, **ends, follow_symlinks=False)
            elif node.form is Form.FOLDER:
                os.mkdir(name, 0o777 if node.mode == USUAL_MODE else 0o700, dir_fd=folder)
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
                try:
                    describe(descriptor, node)
                    if node.mode != USUAL_MODE:
                        os.fchmod(descriptor, node.mode | 0o700)
                finally:
                    os.close(descriptor)
            elif node.form is Form.LINK:
                os.symlink(node.target, name, dir_fd=folder)
                set_date(path, node)
            else:
                self._build_file(folder, name, entry, node)
                set_date(path, node)

    def _first_name(self, path: str, node: Node) -> str:
        """The path of a hard link to this file that is already built, or "" if there is none."""
        if node.form is not Form.FILE or node.links < 2:
            return ""
        first = self._linked.setdefault((node.inode, node.digest, node.mtime_ns), path)
        return "" if first == path else first

    def _build_file(self, folder: int, name: str, entry: Entry, node: Node) -> None:
        old = entry.before if entry.loses_content else None
        mode = 0o666 if node.mode == USUAL_MODE else 0o600
        is_movable = node.digest in self._movable and node.mode != USUAL_MODE and node.mode & 0o400
        # A file that replaces another is given that one's group and attributes below.
        is_movable = is_movable and not (old is None and _passes_on_rights(folder))
        is_lent = is_movable and self._contents.lend(node, folder, name)
        flags = os.O_RDONLY | os.O_NOFOLLOW if is_lent else os.O_RDWR | os.O_CREAT | os.O_EXCL
        descriptor = os.open(name, flags, mode, dir_fd=folder)
        try:
            if is_lent:
                self.lent[os.fstat(descriptor).st_ino] = node
                make_as_new(descriptor, mode)
                if node.size < digests.LARGE and digests.of_file(descriptor) != node.digest:
                    raise recipes.damaged()
            else:
                self._contents.write_into(descriptor, node)
            if old is not None:
                with suppress(PermissionError), reading(entry.path) as source:
                    copy_ownership(source, descriptor)
            describe(descriptor, node)
            # Mounts that give every file one mode refuse any chmod.
            mode = safe_mode(node, old)
            if node.mode != USUAL_MODE and os.fstat(descriptor).st_mode & 0o7777 != mode:
                os.fchmod(descriptor, mode)
        finally:
            os.close(descriptor)


def _passes_on_rights(folder: int) -> bool:
    """Whether a file that is made in a folder gets a group or an access control list from it."""
    if os.fstat(folder).st_mode & stat.S_ISGID or sys.platform != "linux":
        return True
    try:
        return "system.posix_acl_default" in os.listxattr(f"/proc/self/fd/{folder}")
    except OSError:
        return True
