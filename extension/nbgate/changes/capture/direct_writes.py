"""Track the real files that a paused program writes, so that its changes can be undone."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from nbgate.changes.apply import repositories
from nbgate.changes.backups import Backups
from nbgate.changes.capture.own_writes import OwnWrites
from nbgate.changes.capture.read_ahead import ReadAhead
from nbgate.changes.entries import (
    Entry,
    FolderListing,
    Form,
    InodeFate,
    Node,
    folders_above,
    in_order,
)
from nbgate.changes.files import disk, git_index
from nbgate.changes.files.databases import (
    LOGS,
    is_database,
    is_idle_sidecar,
    logs_with_data,
    unchanged_parts,
    without_suffix,
)
from nbgate.changes.files.digests import LARGE
from nbgate.changes.files.nofollow import (
    ALWAYS_READ,
    attributes_of,
    described,
    hashed,
    is_still,
    look,
)
from nbgate.changes.files.view import DISK
from nbgate.changes.folder_moves import listing_for, with_listing
from nbgate.changes.store import manifest
from nbgate.changes.store.contents import Contents
from nbgate.core import progress

WRITING, _OWN = "writing.jsonl", "own.jsonl"

Keep = Callable[[str, Node], Node]
"""Copies a file to the store. The node has no digest if that failed."""


class DirectWrites:
    """A crash-safe log of each path's state before the program's first write to it."""

    def __init__(self, contents: Contents, backups: Backups) -> None:
        self._contents, self._backups = contents, backups
        self._log = contents.folder / WRITING
        self._ahead = ReadAhead(contents)
        self._is_behind = False
        """Whether the log has removals that only the log of `_ahead` has on disk."""
        self.earlier: dict[str, Node | None] = {}
        """The state of each path before the program's first write to it."""
        self.lost: set[str] = set()
        """The paths whose backup copy failed."""
        self.refused: set[str] = set()
        """The paths at which a write was refused."""
        self.dated: set[int | None] = set()
        """The inodes whose date the program has set."""
        self.own = OwnWrites(contents.folder / _OWN)
        self._intact: dict[int | None, list[str]] = {}
        """The first paths of the inodes that have only been renamed, or had their metadata changed.
        They need no copy so far."""
        self._linked: dict[int | None, Node] = {}
        """Backups of hard-linked files, by inode, since a write may come through another name."""
        self._folders: dict[str, Node | None] = {}
        """Each folder as it was before the work in it gave it a new date."""
        self._moves: dict[str, tuple[str, FolderListing]] = {}
        """For each folder that has only been renamed, its new path and what is in it.

        Those files are in `earlier`, but the log has one line for them all.
        """

    @property
    def copies(self) -> list[Node]:
        """The earlier files that have been backed up."""
        return [node for node in self.earlier.values() if node and node.digest]

    def is_intact(self, node: Node | None) -> bool:
        return node is not None and node.inode in self._intact

    def remember(self, paths: Iterable[str], *, copy: bool = True) -> None:
        """Log these paths' state. What would be lost is on disk when this returns."""
        lines = self._note(paths, self._backups.keep if copy else None)
        self._append(lines)
        if self._is_behind or any(line.before for line in lines):
            self._sync()

    def listing_for(self, source: str, target: str) -> FolderListing | None:
        """For a rename that `remember_move` can log, of a folder that nothing has been done in."""
        if source in self.earlier or target in self.earlier or not os.path.isdir(source):
            return None
        if (listing := listing_for(source, target)) is None:
            return None
        folders = ("", *(listing.nodes.keys() - listing.sizes.keys()))
        paths = (top + name for top in (source, target) for name in folders)
        is_touched = any(path in self._folders or path in self.earlier for path in paths)
        return None if is_touched else listing

    def remember_move(self, source: str, target: str) -> None:
        """As `remember`, for a folder that is about to be renamed, with all that it holds now."""
        if source in self._moves:
            return
        if listing := self.listing_for(source, target):
            first, *rest = self._note([source, target], None)
            self._append([*rest, with_listing(replace(first, moved_to=target), listing)])
            self._sync()
            self._add_move(source, target, listing)
        else:
            paths = [source, *(path for path, _ in DISK.below(source))]
            self.remember(paths, copy=False)
            self.remember(target + path[len(source) :] for path in paths)

    def is_whole_move(self, source: str) -> bool:
        return source in self._moves

    def before_write(self, *paths: str) -> None:
        """Go by file in each renamed folder that these paths are in, or are above."""
        for source, (target, _) in list(self._moves.items()):
            pairs = ((f"{path}/", f"{end}/") for path in paths for end in (source, target))
            if any(one.startswith(other) or other.startswith(one) for one, other in pairs):
                self._go_by_file(source)

    def _add_move(self, source: str, target: str, listing: FolderListing) -> None:
        self._moves[source] = target, listing
        for name, node in listing.nodes.items():
            self.earlier[source + name], self.earlier[target + name] = node, None
            self._intact.setdefault(node.inode, []).append(source + name)

    def _has_moved(self, source: str) -> bool:
        was, now = self.earlier[source], look(self._moves[source][0])
        return bool(was and now and was.inode == now.inode) and look(source) is None

    def _go_by_file(self, source: str) -> None:
        """Log what a rename of the folder's files, one by one, would have."""
        (target, listing), lines = self._moves[source], list[Entry]()
        place = target if self._has_moved(source) else source
        for name in progress.each([*listing.nodes, ""], "paths looked at"):
            old, new = source + name, target + name
            if name:
                self.earlier[old] = described(place + name, listing.nodes[name])
            lines += (Entry(p, self.earlier[p], None, way=InodeFate.METADATA) for p in (new, old))
            self.own.note_exists(old, place == source)
            self.own.note_exists(new, place == target)
        self._append(lines)
        self._sync()
        self.own.save()
        del self._moves[source]

    def remember_removal(self, path: str, may_copy: Callable[[str], bool]) -> None:
        """As `remember`. Other files that `may_copy` are backed up ahead of their removal."""
        if path in self.earlier and not (self._intact and self.is_intact(look(path))):
            return
        backups, now = self._backups, None if path in self.earlier else _content_at(path)
        if now is None or now.form is not Form.FILE or now.size > backups.room:
            self.remember([path])
        elif (copy := self._ahead.copy_of(path, now)) and not self._knows(now):
            self._append([self._note_first(path, now), *self._save(path, now, lambda *_: copy)])
            backups.room -= copy.size
            self._is_behind = True
        else:
            self.remember([path])
            self._ahead.fetch(path, lambda p: p not in self.earlier and may_copy(p), backups.room)

    def _knows(self, node: Node) -> bool:
        """Whether the inode has been noted under another name."""
        return node.inode in self._intact or node.inode in self._linked

    def _note(self, paths: Iterable[str], keep: Keep | None) -> list[Entry]:
        """Record these paths' state, and return the lines for the log. `keep` makes a backup."""
        lines = []
        for path in paths:
            if path in self.earlier and not (keep and self._intact):
                continue
            now = _content_at(path)
            if path not in self.earlier:
                lines.append(self._note_first(path, now))
            if keep and now and self.is_intact(now):
                lines += self._save(path, now, keep)
        return lines

    def _append(self, lines: list[Entry]) -> None:
        """A line must not reach the disk before the copy that it names."""
        if lines:
            self._contents.make()
            self._contents.sync()
            if self.own.log.exists():
                self.own.save()  # Or after a crash, a file that was only copied looks written.
            with open(self._log, "ab") as file:
                file.writelines(f"{json.dumps(manifest.encode(e))}\n".encode() for e in lines)

    def _sync(self) -> None:
        disk.sync([self._log])
        self._is_behind = False

    def load(self) -> None:
        """After a crash. A last line that is cut short is of a write that never began."""
        with suppress(FileNotFoundError):
            lines = self._log.read_text("ascii").split("\n")[:-1]
            latest = {e.path: e for e in (manifest.decode(json.loads(line)) for line in lines)}
            for path, entry in latest.items():
                if listing := entry.listing:
                    self._add_move(path, entry.moved_to, listing)
                self.earlier[path] = with_listing(entry, None).before if listing else entry.before
                if entry.before and entry.way is InodeFate.METADATA:
                    self._intact.setdefault(entry.before.inode, []).append(path)
        self.earlier |= self._ahead.lost_with_the_machine() | self.earlier

    def forget_log(self) -> None:
        self._ahead.forget()
        self._log.unlink(missing_ok=True)
        self.own.log.unlink(missing_ok=True)

    def outcomes(self) -> list[Entry]:
        for source in [source for source in self._moves if not self._has_moved(source)]:
            self._go_by_file(source)
        listings = {end: inner for s, (t, inner) in self._moves.items() for end in (s, t)}
        carried = {end + name for end, listing in listings.items() for name in listing.nodes}
        nodes = {}
        for path in progress.each([p for p in self.earlier if p not in carried], "paths looked at"):
            with suppress(PermissionError):
                nodes[path] = _content_at(path)
        origins = self._origins(nodes)
        moved = {p for path, origin in origins.items() if path != origin for p in (path, origin)}
        places = {origin: path for path, origin in origins.items()}
        found = []
        for path, now in progress.each(nodes.items(), "files read"):
            before = self.earlier[path]
            if before and path in self._intact.get(before.inode, ()) and path not in places:
                before = None  # The user has removed it, since the program has not.
            entry = Entry(path, before, now)
            if path in origins and now is not None:
                entry = replace(entry, after=self._survivor(path, origins[path], now))
            if moved and (path in moved or not moved.isdisjoint(folders_above(path))):
                entry = replace(entry, origin=origins.get(path, ""), moved_to=places.get(path, ""))
                found.append(_written(replace(entry, way=InodeFate.REPLACE), is_forced=True))
            elif path in origins:
                found.append(_unless_same(replace(entry, way=InodeFate.METADATA)))
            else:
                found.append(_written(entry))
        entries = [entry for entry in found if entry and (entry.before or entry.after)]
        entries = [
            with_listing(e, listings[e.path])
            if e.path in listings and (e.origin or e.moved_to)
            else e
            for e in entries
        ]
        if self.own.log.exists():
            self.own.sync()
            entries = list(filter(None, map(self._with_obstacle, entries)))
        return in_order([*entries, *unchanged_parts(entries, by_engine=True)])

    def note_made(self, path: str) -> None:
        """The gate has made an empty file for the program, which is no other process's write."""
        if node := look(path):
            self.own.note_copy(node)
            self.own.note_exists(path, True)
            self.own.sync()

    def check(self, path: str) -> None:
        """Note another process's write at a path that the program is about to change."""
        now, own = look(path), self.own
        is_idle = now is not None and now.form is Form.FILE and is_idle_sidecar(path, now.size)
        if now and is_idle and not (own.is_open(now) or own.is_suspect(now)):
            own.note_copy(now)  # It holds nothing, and may be the gate's own work.
        elif not self.is_intact(now) and (now or self.earlier[path]):
            own.check(path, now)

    def _with_obstacle(self, entry: Entry) -> Entry | None:
        """None for a change that is all another process's."""
        path, why = entry.path, ""
        if not (entry.origin or entry.in_place):
            # Look again, since a write may have come while the file was being hashed.
            now = look(path)
            if entry.after or now is None:
                why = self.own.doubt(path, now)
            is_anothers = why and entry.before is None and not self.own.has_left(path)
            if is_anothers and without_suffix(path) == path:
                return None
            if now and not why and is_database(path):
                why = next(filter(None, (self._doubt_of_log(path + end) for end in LOGS)), "")
        return replace(entry, obstacle=self.own.doubts.get(path, why))

    def _doubt_of_log(self, log: str) -> str:
        """Another's commit to a database's log has been folded into the main file, or will be."""
        now = look(log)
        counts = now and not self.is_intact(now) and (now.size or self.own.is_suspect(now))
        return self.own.doubts.get(log) or (self.own.doubt(log, now) if counts else "")

    def _note_first(self, path: str, now: Node | None) -> Entry:
        kept = self._linked.get(now.inode) if now else None
        # A file's last name is known by its date too, since inode numbers are used again.
        if now and kept and (now.links > 1 or now.mtime_ns == kept.mtime_ns):
            self.earlier[path] = kept
            return Entry(path, kept, None)
        folder = os.path.dirname(path)
        if folder not in self._folders:
            self._folders[folder] = look(folder)
        if now and (was := self._folders.get(path)) and was.inode == now.inode:
            now = replace(now, mtime_ns=was.mtime_ns, atime_ns=was.atime_ns)
        self.earlier[path] = now and described(path, now)
        if now is not None:
            self._intact.setdefault(now.inode, []).append(path)
        return Entry(path, self.earlier[path], None, way=InodeFate.METADATA)

    def _save(self, path: str, now: Node, keep: Keep) -> Iterable[Entry]:
        """Back up the inode at `path`, which is about to be written or removed."""
        self.own.note_copy(now)
        for log in logs_with_data(path):
            if log not in self.earlier and (node := look(log)):
                self.own.note_copy(node)  # It was there before, and is nobody's new commit.
        kept = keep(path, now) if now.form is Form.FILE else now
        if now.form is Form.FILE and not kept.digest:
            self.lost.add(path)
        for first in self._intact.pop(now.inode):
            node = replace(self.earlier[first] or now, digest=kept.digest, size=kept.size)
            self.earlier[first] = node
            if now.links > 1:
                self._linked[now.inode] = node
            yield Entry(first, node, None)

    def _origins(self, nodes: dict[str, Node | None]) -> dict[str, str]:
        """For each path that holds an intact inode, where that was at first."""
        holding: dict[int | None, list[str]] = defaultdict(list)
        for path, node in nodes.items():
            if node and self.is_intact(node):
                holding[node.inode].append(path)
        origins: dict[str, str] = {}
        for inode, paths in holding.items():
            firsts = self._intact[inode]
            origins |= {path: path for path in paths if path in firsts}
            come, gone = (
                [p for p in paths if p not in firsts],
                [p for p in firsts if p not in paths],
            )
            origins |= zip(come, gone, strict=False)
        return origins

    def _survivor(self, path: str, origin: str, now: Node) -> Node:
        """The state of an inode that the program did not write, ignoring others' writes."""
        old = self.earlier[origin] or now
        kept = replace(old, mode=now.mode, owner=now.owner, attributes=attributes_of(path))
        kept = replace(kept, size=now.size, stamp=now.stamp)
        if now.inode in self.dated:
            return replace(kept, mtime_ns=now.mtime_ns, atime_ns=now.atime_ns)
        return kept


def _content_at(path: str) -> Node | None:
    """Like `look`, but the empty sidecar files that SQLite makes for reading count as absent."""
    node = look(path)
    is_idle = node is not None and node.form is Form.FILE and is_idle_sidecar(path, node.size)
    return None if is_idle else node


def _unless_same(entry: Entry) -> Entry | None:
    has_same_date = entry.before and entry.after and entry.before.mtime_ns == entry.after.mtime_ns
    return None if entry.is_mtime_only and has_same_date else entry


def _written(entry: Entry, *, is_forced: bool = False) -> Entry | None:
    """Add the digest or stamp that undo will check. Returns None if the path has not changed."""
    path, before, now = entry.path, entry.before, entry.after
    if now is None or entry.origin:
        return entry
    if now.form is Form.SPECIAL:
        return replace(entry, after=None)
    if before and not is_forced and is_still(path, now, replace(before, mode=now.mode)):
        has_date = now.form is Form.FILE and not before.index_digest
        after = replace(before, mode=now.mode, stamp=now.stamp)
        after = replace(after, mtime_ns=now.mtime_ns) if has_date else after
        return _unless_same(replace(entry, after=after, way=InodeFate.METADATA))
    # The digest of a large file lets its copy shrink to a delta.
    if now.size <= ALWAYS_READ or (before and (before.size == now.size or before.size >= LARGE)):
        with suppress(OSError):
            now = hashed(path, now)
    if git_index.is_index(path):
        now = replace(now, index_digest=git_index.digest_of(path))
    elif repositories.is_object(path) and now.stamp:
        now = replace(now, seen_ns=now.stamp[3])
    is_rewritten = before and not is_forced and before.inode == now.inode
    return replace(entry, after=now, way=InodeFate.REWRITE if is_rewritten else entry.way)
