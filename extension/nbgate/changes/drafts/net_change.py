"""Merge the changes of several steps into one change set that has the same effect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from nbgate.changes.entries import Entry, Form, InodeFate, Node, folders_above, in_order


@dataclass(eq=False)
class _Inode:
    """A file, folder or link, followed through its renames."""

    node: Node
    home: str | None
    """Its path before the first step. None if a step made it."""
    is_written: bool = False
    is_needed: bool = False
    """Whether it is an unchanged part of a database that changes."""


def net_change(steps: Iterable[Sequence[Entry]]) -> list[Entry]:
    """`steps` are oldest first. What a later step takes back is left out."""
    merged = _Merged()
    for entries in steps:
        merged.add(entries)
    return in_order(merged.entries())


class _Merged:
    def __init__(self) -> None:
        self._first: dict[str, Node | None] = {}
        self._now: dict[str, _Inode | None] = {}

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._meet(entry.path, entry.before)
        for entry in (entry for entry in entries if entry.origin):
            self._meet(entry.origin, entry.after)
        linked: dict[tuple[object, ...], _Inode] = {}
        self._now |= {entry.path: self._left_by(entry, linked) for entry in entries}

    def _meet(self, path: str, node: Node | None) -> None:
        if path not in self._first:
            self._first[path], self._now[path] = node, _Inode(node, path) if node else None

    def _left_by(self, entry: Entry, linked: dict[tuple[object, ...], _Inode]) -> _Inode | None:
        after, old = entry.after, self._now[entry.origin or entry.path]
        if after is None:
            return None
        if old is not None and (entry.origin or entry.in_place):
            old.is_needed |= entry.way is InodeFate.KEEP
            old.node = _with_metadata(old.node, after)
            return old
        if old is not None and entry.way is InodeFate.REWRITE:
            old.node, old.is_written = after, True
            return old
        new = _Inode(after, None, is_written=True)
        if after.form is Form.FILE and after.links > 1:
            return linked.setdefault((after.inode, after.digest, after.mtime_ns), new)
        return new

    def entries(self) -> Iterator[Entry]:
        names: dict[_Inode, list[str]] = defaultdict(list)
        for path, inode in self._now.items():
            if inode is not None:
                names[inode].append(path)
        renames = _Renames(names)
        origins, moved_to = renames.origins, renames.moved_to
        for path, before in self._first.items():
            inode = self._now[path]
            entry = Entry(
                path, before, None, origin=origins.get(path, ""), moved_to=moved_to.get(path, "")
            )
            if inode is None:
                yield from [entry] if before else []
            elif entry.origin:
                yield replace(entry, after=inode.node)
            elif entry.moved_to or renames.is_displaced(path):
                yield replace(entry, after=_new(inode, names), way=InodeFate.REPLACE)
            elif found := _change_in_place(entry, inode, _new(inode, names)):
                yield found


class _Renames:
    """Which of the real files end up under another name, or get one more."""

    def __init__(self, names: dict[_Inode, list[str]]) -> None:
        self.origins: dict[str, str] = {}
        self.moved_to: dict[str, str] = {}
        # The folders first, since a file that is put back into a renamed one has moved too.
        for inode, paths in sorted(names.items(), key=lambda item: item[1][0].count("/")):
            if (home := inode.home) is None:
                continue
            if home in paths and not self.is_displaced(home):
                self.origins |= {path: home for path in paths if path != home}
            elif not inode.is_written:
                self.origins |= dict.fromkeys(paths, home)
                self.moved_to[home] = paths[0]

    def is_displaced(self, path: str) -> bool:
        """Whether a folder above the path is renamed, or is replaced by one that is."""
        return any(each in self.origins or each in self.moved_to for each in folders_above(path))


def _new(inode: _Inode, names: dict[_Inode, list[str]]) -> Node:
    return replace(inode.node, links=len(names[inode])) if inode.is_written else inode.node


def _change_in_place(entry: Entry, inode: _Inode, after: Node) -> Entry | None:
    """The entry for a path that no rename touches. None if it ends as it began."""
    before, stays = entry.before, inode.home == entry.path
    if before is None or before.form is not after.form:
        return replace(entry, after=after)
    is_same_file = before.digest == after.digest != "" and (stays or after.links == 1)
    is_same = is_same_file if after.form is Form.FILE else before.target == after.target
    if inode.is_written and not is_same:
        return replace(entry, after=after, way=InodeFate.REWRITE if stays else InodeFate.ANY)
    change = replace(entry, after=_with_metadata(before, after), way=InodeFate.METADATA)
    if not change.is_mtime_only or before.mtime_ns != after.mtime_ns:
        return change
    return replace(entry, after=before, way=InodeFate.KEEP) if inode.is_needed else None


def _with_metadata(node: Node, other: Node) -> Node:
    """`node`'s content, with the mode, dates and attributes of `other`."""
    attributes = node.attributes if other.attributes is None else other.attributes
    return replace(
        node,
        mode=other.mode,
        mtime_ns=other.mtime_ns,
        atime_ns=other.atime_ns,
        attributes=attributes,
    )
