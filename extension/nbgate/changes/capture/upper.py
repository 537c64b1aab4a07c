"""Read what a program changed from the upper folder of its overlay. Nothing may be writing it."""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from nbgate.changes.apply import repositories
from nbgate.changes.apply.in_use import log_left
from nbgate.changes.capture.operations import Inode, Operations
from nbgate.changes.capture.snapshots import SameData, fate_of
from nbgate.changes.entries import (
    CHANGED,
    Entry,
    FolderListing,
    Form,
    InodeFate,
    Node,
    folders_above,
)
from nbgate.changes.files import caches
from nbgate.changes.files.databases import (
    is_database,
    is_idle_sidecar,
    logs_with_data,
    stamps_of,
    unchanged_parts,
    with_sidecars,
    without_suffix,
)
from nbgate.changes.files.git_index import is_refreshed_index
from nbgate.changes.files.nofollow import (
    attributes_of,
    has_same_bytes,
    node_of,
    was_moved,
)
from nbgate.changes.files.view import WorkspaceView
from nbgate.changes.folder_moves import listing_for, with_listing
from nbgate.core import progress

_OWNER = {Form.FOLDER: 0o700, Form.FILE: 0o400}
_SPLIT = (
    "has other names, which are hard links, and the sandbox cannot carry this change over to them. "
    "Change one name of a file in a call, and do not rename it in the same call"
)


@dataclass(frozen=True)
class Found:
    """A change whose contents have not been copied yet."""

    entry: Entry
    source: str | None = None
    """The file that holds the new content."""


class Upper:
    """Compares one overlay upper layer with the files below it, to produce change set entries."""

    def __init__(
        self,
        operations: Operations,
        base: WorkspaceView,
        since_ns: int,
        same_data: SameData,
    ) -> None:
        """`base` is what lay below the layer, and `since_ns` is when the program started."""
        self._base, self._look = base, base.looking()
        self._upper, self._folder = str(operations.layer / "upper"), operations.folder
        self._operations, self._same_data = operations, same_data
        self._since = {self._folder: since_ns}
        self._nodes: dict[str, Node | None] = {}
        """What the program left at each path that it touched. None where it left nothing."""
        self._raced: dict[str, bool] = {}
        """Whether each file of a copied database has changed since the copy was made."""
        self._only_read: set[Inode] = set()
        self._origins: dict[str, str] = {}
        self._moved_to: dict[str, str] = {}
        self._tangled: set[str] = set()
        self._listings: dict[str, FolderListing] = {}
        """For both ends of each folder that was only renamed."""

    def changes(self, *, by_file: bool = False) -> list[Found]:
        """`by_file` gives no folder a listing."""
        if not (by_file or self._base.tree or self._operations.watched):
            self._find_moved_folders()
        self._list()
        databases = self._judge_databases()
        self._trace_inodes()
        paths = progress.each(self._nodes, "paths compared")
        found = [each for path in paths if (each := self._change_at(path))]
        found = list(map(self._with_listing, found)) if self._listings else found
        entries = [each.entry for each in found]
        of_databases = [entry for entry in entries if without_suffix(entry.path) in databases]
        found += map(Found, unchanged_parts(of_databases, self._base, by_engine=True))
        return list(_without_lost_logs(list(_without_split_links(found)), self._base))

    def _find_moved_folders(self) -> None:
        for source, target in self._operations.only_renamed():
            if not (os.path.isdir(source) and _is_whiteout(self._source(source))):
                continue
            is_plain = self._base.look(target) is None and _can_rename(source, target)
            listing = listing_for(source, target) if is_plain else None
            # The log has no removals, and the user may have added a file.
            if listing and _has_just(self._source(target), listing):
                self._listings |= {source: listing, target: listing}

    def _list(self) -> None:
        pending, by_inode = [(self._folder, False)], dict[int, Node]()
        for folder, is_opaque in pending:
            names = sorted(os.listdir(self._source(folder)))
            for name in sorted(self._base.children(folder).keys() - names) if is_opaque else ():
                self._remove(f"{folder}/{name}")
            for path in (f"{folder}/{name}" for name in names):
                node, is_carried = _staged(self._source(path), by_inode), self._is_carried(path)
                if node is None or (node.form is Form.SPECIAL and not self._at(path).origin):
                    self._remove(path)
                elif is_carried or not caches.is_cache(path[len(self._folder) :]):
                    if node.form is not Form.FOLDER:
                        self._remove(path)
                    elif path not in self._listings:
                        self._look(path)  # If it is new, nothing in it needs a look.
                        pending.append((path, is_opaque or _is_opaque(self._source(path))))
                    self._nodes[path] = node
        if "date" in self._at(self._folder).operations:
            self._nodes[self._folder] = _staged(self._upper, by_inode)

    def _with_listing(self, found: Found) -> Found:
        entry = found.entry
        if (listing := self._listings.get(entry.path)) is None:
            return found
        if not (entry.origin or entry.moved_to) or (entry.before and entry.after):
            # The real folder has changed in the moment since it was listed.
            return Found(replace(entry, obstacle=CHANGED))
        return Found(with_listing(entry, listing))

    def _remove(self, path: str) -> None:
        if (node := self._look(path)) is not None:
            self._nodes[path] = None
            if node.form is Form.FOLDER and path not in self._listings:
                self._nodes |= dict.fromkeys(inner for inner, _ in self._base.below(path))

    def _is_carried(self, path: str) -> bool:
        """Whether the path was renamed here. A cache inside a renamed folder is kept."""
        return self._at(path).origin not in (None, path)

    def _judge_databases(self) -> set[str]:
        """Forget the logs of those that were only read. Returns those that an engine changed."""
        changed = set()
        for path, stamps in self._operations.watched.items():
            # A log that the program wrote fits only the main file that it read.
            is_raced = stamps_of(self._base.locate(path)) != stamps
            self._raced |= dict.fromkeys(with_sidecars(path)[1:], is_raced)
        for snapshot in self._operations.snapshots:
            path, main = snapshot.path, snapshot.inodes[""]
            original, copy = self._base.locate(path), self._source(path)
            fate = fate_of(snapshot, original, copy, self._operations, self._same_data)
            self._raced |= dict.fromkeys(with_sidecars(path), fate.is_raced)
            if not fate.is_changed:
                self._only_read.add(main)
                for sidecar in with_sidecars(path)[1:]:
                    self._nodes.pop(sidecar, None)
            elif self._at(path) is main and "write" not in main.operations:
                changed.add(path)
        return changed

    def _trace_inodes(self) -> None:
        """Find the real files that the program renamed, or gave another name."""
        names: dict[Inode, list[str]] = defaultdict(list)
        for path, node in self._nodes.items():
            if node is not None and self._at(path).origin:
                names[self._at(path)].append(path)
        # The folders first, since a file that is put back into a renamed one has moved too.
        for inode, paths in sorted(names.items(), key=lambda item: item[1][0].count("/")):
            origin = inode.origin or ""
            if paths != [origin] or self._is_in_moved_folder(origin):
                self._trace(inode, origin, paths)

    def _trace(self, inode: Inode, origin: str, paths: list[str]) -> None:
        old, new = self._base.look(origin), self._nodes[paths[0]]
        if old is None or new is None or old.form is not new.form:
            self._raced |= dict.fromkeys(paths, True)
        elif origin in paths and not self._is_in_moved_folder(origin):
            self._origins |= {path: origin for path in paths if path != origin}
        elif self._is_unwritten(inode, old, new, paths[0]) and _can_rename(origin, paths[0]):
            self._origins |= dict.fromkeys(paths, origin)
            self._moved_to[origin] = paths[0]
        elif old.links > 1:
            self._tangled.update(paths)

    def _change_at(self, path: str) -> Found | None:
        before, after = self._look(path), self._nodes[path]
        if self._is_noise(path, before, after):
            return None
        if before is not None and repositories.is_object(path):
            before = replace(before, seen_ns=self._since[self._folder])
        entry = Entry(
            path,
            before,
            after,
            self._has_raced(path, before),
            origin=self._origins.get(path, ""),
            moved_to=self._moved_to.get(path, ""),
            obstacle=_SPLIT if path in self._tangled else "",
        )
        if after is None:
            return Found(entry) if before else None
        if entry.origin:
            return self._arrival(entry, after)
        if after.form is Form.SPECIAL:
            return None
        if before is None or before.form is not after.form:
            return self._new(entry, after)
        if entry.moved_to or self._is_in_moved_folder(path):
            return self._new(replace(entry, way=InodeFate.REPLACE), after)
        return self._alteration(entry, before, after)

    def _is_noise(self, path: str, before: Node | None, after: Node | None) -> bool:
        """Whether it is bookkeeping that git or SQLite writes while only reading."""
        if path in self._origins or path in self._moved_to or self._is_in_moved_folder(path):
            return False
        if before and after and before.form is after.form is Form.FILE:
            is_new_object = repositories.is_object(path) and not self._at(path).origin
            if is_new_object or is_refreshed_index(self._base.locate(path), self._source(path)):
                return True
        database, size = without_suffix(path), sum(node.size for node in (before, after) if node)
        if database == path or self._nodes.get(database, after or before) is None:
            return False
        if after is None and path not in self._raced:
            return False
        beside = self._base.locate(database) + path[len(database) :]
        return is_idle_sidecar(beside, size) or is_idle_sidecar(self._source(path), size)

    def _arrival(self, entry: Entry, new: Node) -> Found:
        """The entry for a path that an existing file was renamed or hard-linked to."""
        old, inode = self._base.look(entry.origin), self._at(entry.path)
        if old is None:
            return Found(replace(entry, raced=True))
        if entry.origin not in self._moved_to and not self._is_unwritten(
            inode, old, new, entry.path
        ):
            return self._new(entry, new)
        return Found(replace(entry, after=self._with_metadata(entry.path, entry.origin, old, new)))

    def _alteration(self, entry: Entry, old: Node, new: Node) -> Found | None:
        path, inode = entry.path, self._at(entry.path)
        is_same_inode = inode.origin == path
        if new.form is not Form.FILE:
            is_same = old.target == new.target
        elif is_same_inode:
            is_same = self._is_unwritten(inode, old, new, path)
        else:
            is_alone = new.links == 1 and not entry.raced
            is_same = is_alone and old.size == new.size and self._has_same_bytes(path, path)
        if not is_same:
            return self._new(
                replace(entry, way=InodeFate.REWRITE if is_same_inode else InodeFate.ANY), new
            )
        after = self._with_metadata(path, path, old, new)
        if after.attributes is not None:
            old = replace(old, attributes=attributes_of(self._base.locate(path)))
        change = replace(entry, before=old, after=after, raced=False, way=InodeFate.METADATA)
        return None if change.is_mtime_only and after.mtime_ns == old.mtime_ns else Found(change)

    def _new(self, entry: Entry, node: Node) -> Found:
        source, is_made = self._source(entry.path), self._at(entry.path).origin is None
        attributes = attributes_of(source)
        node = replace(
            node, owner=None, attributes=None if is_made and not attributes else attributes
        )
        return Found(replace(entry, after=node), source if node.form is Form.FILE else None)

    def _with_metadata(self, path: str, origin: str, old: Node, new: Node) -> Node:
        """`old`, with whatever the program changed of it but its content."""
        inode, after = self._at(path), old
        is_made = inode.origin is None
        if is_made or inode.operations & {"mode", "attributes"}:
            after = replace(after, mode=new.mode)
        if "attributes" in inode.operations:
            after = replace(after, attributes=attributes_of(self._source(path)))
        # `make` goes by the date of a file that was written again with the same bytes, too.
        was_rewritten = is_made or inode.opened_as != (new.size, new.mtime_ns)
        was_written = new.form is Form.FILE and (is_made or inode.operations & {"open", "write"})
        if "date" in inode.operations or (
            was_written and was_rewritten and inode not in self._only_read
        ):
            after = replace(after, mtime_ns=new.mtime_ns, atime_ns=new.atime_ns)
        return after

    def _is_unwritten(self, inode: Inode, old: Node, new: Node, path: str) -> bool:
        """Whether the program left the content as it found it. `path` is its name in the view."""
        if new.form is not Form.FILE or inode in self._only_read:
            return True
        origin, done = inode.origin or "", inode.operations
        if self._has_raced(origin, old):
            # The real file has changed, so compare the copy with its size and date at open.
            is_as_opened = inode.opened_as == (new.size, new.mtime_ns) and "date" not in done
            return "write" not in done and (inode.opened_as is None or is_as_opened)
        if old.size != new.size:
            return False
        is_unopened = inode.opened_as is None and "write" not in done
        if is_unopened and (old.mtime_ns == new.mtime_ns or "date" in done):
            return True
        return self._has_same_bytes(origin, path)

    def _has_same_bytes(self, origin: str, path: str) -> bool:
        return has_same_bytes(self._base.locate(origin), self._source(path))

    def _has_raced(self, path: str, node: Node | None) -> bool:
        if path in self._raced:
            return self._raced[path]
        if node is None or node.form is Form.FOLDER or node.stamp is None:
            return False
        return node.stamp[3] >= self._since_in(os.path.dirname(path))

    def _since_in(self, folder: str) -> int:
        """The time from which a file here counts as changed by others. 0 if the folder was moved
        in.
        """
        for each in reversed([folder, *folders_above(folder)] if folder not in self._since else []):
            if (
                each not in self._since
                and (since := self._since.get(os.path.dirname(each))) is not None
            ):
                node = self._base.look(each)
                self._since[each] = 0 if node and was_moved(node, since) else since
        return self._since.get(folder, self._since[self._folder])

    def _is_in_moved_folder(self, path: str) -> bool:
        if not self._origins:
            return False
        return any(each in self._origins or each in self._moved_to for each in folders_above(path))

    def _at(self, path: str) -> Inode:
        return self._operations.at(path)

    def _source(self, path: str) -> str:
        return self._upper + path[len(self._folder) :]


def _staged(source: str, by_inode: dict[int, Node]) -> Node | None:
    """The node in the upper layer, or None for a whiteout. The file is made readable if need be."""
    status = os.lstat(source)
    if stat.S_ISCHR(status.st_mode):
        return None
    node = node_of(status, os.readlink(source) if stat.S_ISLNK(status.st_mode) else "")
    needed = _OWNER.get(node.form, 0)
    if node.mode & needed != needed:
        os.chmod(source, node.mode | needed)
    return by_inode.setdefault(status.st_ino, node)


def _is_whiteout(source: str) -> bool:
    """Every folder above one is still the real one, merged with the layer."""
    with suppress(OSError):
        return stat.S_ISCHR(os.lstat(source).st_mode) and os.path.realpath(source) == source
    return False


def _has_just(folder: str, listing: FolderListing) -> bool:
    """Whether a folder of the layer holds the names in `listing`, and no others."""
    pending, names = [""], set()
    with suppress(OSError):
        for inner in pending:
            with os.scandir(folder + inner) as entries:
                for each in entries:
                    if each.is_dir(follow_symlinks=False):
                        pending.append(f"{inner}/{each.name}")
                    else:
                        names.add(f"{inner}/{each.name}" if each.is_file() else "")
        return names == listing.sizes.keys() and {*names, *pending[1:]} == listing.nodes.keys()
    return False


def _is_opaque(folder: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def _can_rename(origin: str, path: str) -> bool:
    """Whether both are on one device. A rename cannot leave a btrfs subvolume."""
    folder = next(filter(os.path.isdir, folders_above(path)), "/")
    source = next(filter(os.path.isdir, folders_above(origin)), "/")
    return os.stat(folder).st_dev == os.stat(source).st_dev


def _without_lost_logs(found: list[Found], base: WorkspaceView) -> Iterator[Found]:
    changing = {each.entry.path for each in found if not each.entry.in_place}
    for each in found:
        path = each.entry.path
        database = without_suffix(path)
        is_dropped = each.entry.after is None and database not in changing
        main = base.locate(database)
        if is_dropped and is_database(main) and base.locate(path) in logs_with_data(main):
            each = replace(each, entry=replace(each.entry, obstacle=log_left(path).why))
        yield each


def _without_split_links(found: list[Found]) -> Iterator[Found]:
    """In a view, each name of a file gets a copy of its own, and two writes cannot be merged."""
    written: set[int | None] = set()
    for each in found:
        entry = each.entry
        if entry.changes_other_names and entry.before:
            if entry.before.inode in written:
                entry = replace(entry, obstacle=_SPLIT)
            written.add(entry.before.inode if entry.before else None)
        yield replace(each, entry=entry)
