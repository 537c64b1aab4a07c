"""Build the change set that undoes one or more calls."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import CHANGED, Conflict, Entry, Form, InodeFate, Node, folders_above
from nbgate.changes.files import digests
from nbgate.changes.files.hard_links import names_of
from nbgate.changes.files.nofollow import is_same_file, is_still, look
from nbgate.changes.store import deltas, recipes
from nbgate.changes.store.contents import Contents
from nbgate.core import progress

_NOT_KEPT = "cannot be restored, as its earlier content is not kept"
_ONE_BY_ONE = (
    "has hard links, and was both written and renamed or deleted. Undo those calls one by one"
)


class Made(NamedTuple):
    """Some of the changes that one call made, with the call's copies of the earlier contents."""

    contents: Contents
    made: list[Entry]


@dataclass
class _History:
    """All that the calls did at one path."""

    first: Node | None
    last: Node | None
    home: str | None
    """Where the inode that is here now was before the first call. None if a call made it."""
    ways: set[InodeFate]
    wrote_links: bool = False
    """Whether a call wrote into the inode that was here first, and so changed its hard links."""
    copy: deltas.Kept | None = None
    """The change that took this path's original content away, and what holds its backup."""


@dataclass
class _Restorer:
    """Gets the earlier contents that an undo needs into its change set."""

    into: Contents
    done: Sequence[Made | ChangeSet]
    histories: dict[str, _History]

    def fetch(self, path: str, holder: Contents, change: Entry) -> None:
        """Raises `Conflict`."""
        assert change.before is not None
        if holder.has(change.before):
            self.into.borrow(holder, change.before)
        elif not deltas.has(holder, change):
            raise Conflict(path, _NOT_KEPT)
        elif not self.into.has(change.before):
            self._from_delta(path, (holder, change), change.before)

    def _from_delta(self, path: str, kept: deltas.Kept, node: Node) -> None:
        changes = [(call.contents, entry) for call in self.done for entry in call.made]
        later = changes[changes.index(kept) + 1 :]
        lasts = {place: history.last for place, history in self.histories.items()}
        # The path's own file comes last, so that it wins over others with the same content.
        real = {n.digest: place for place in (*lasts, path) if (n := lasts[place]) is not None}
        try:
            source = deltas.source_of(kept, later, real)
        except FileNotFoundError:
            raise Conflict(path, _NOT_KEPT) from None
        base = source[1] or ""
        if (last := lasts.get(base)) and not _has_content(base, last):
            return  # `fitted` refuses the undo for that, unless it has been done already.
        if not self.into.restore(node, source):
            raise Conflict(base, CHANGED) if last else recipes.damaged()


def reversal(
    done: Sequence[Made | ChangeSet], into: ChangeSet, workspace: Iterable[str] = ()
) -> list[Entry]:
    """`done` is oldest first. The contents that are needed are put `into`. Raises `Conflict`.

    A restored file is linked to the other names that it still has in the `workspace` folders.
    """
    histories: dict[str, _History] = {}
    for change_set in done:
        _add(histories, change_set)
    places = {history.home: path for path, history in histories.items() if history.home}
    moved = {path for home, place in places.items() if home != place for path in (home, place)}
    entries, restorer = [], _Restorer(into.contents, done, histories)
    for path, history in progress.each(histories.items(), "files looked up"):
        is_displaced = bool(moved) and (path in moved or not moved.isdisjoint(folders_above(path)))
        if entry := _reversed(path, history, places.get(path), is_displaced, restorer):
            entries.append(entry)
    return _relinked(entries, workspace)


def _add(histories: dict[str, _History], change_set: Made | ChangeSet) -> None:
    for entry in progress.checked(change_set.made):
        if entry.obstacle:
            raise Conflict(entry.path, entry.obstacle)
        history = histories.setdefault(
            entry.path, _History(entry.before, entry.before, None, set())
        )
        if not history.ways:
            history.home = entry.path if entry.before else None
        elif not _follows(history, entry):
            raise Conflict(entry.path, "was changed by something else between the calls")
        if entry.loses_content and entry.before and history.home:
            histories[history.home].copy = change_set.contents, entry
            histories[history.home].wrote_links = entry.changes_other_names
    sources = {e.moved_to: replace(histories[e.path]) for e in change_set.made if e.moved_to}
    for entry in change_set.made:
        history, after = histories[entry.path], entry.after
        source = sources.get(entry.path) or (history if entry.in_place else None)
        if source and source.last and after and not after.digest and source.home is None:
            after = replace(after, digest=source.last.digest)
        history.home, history.last = source.home if source else None, after
        history.ways.add(
            InodeFate.METADATA if entry.in_place and entry.way is InodeFate.ANY else entry.way
        )


def _follows(history: _History, entry: Entry) -> bool:
    left, found = history.last, entry.before
    if left is None or found is None:
        return left is found
    if history.home is not None or left.form is Form.FOLDER:
        return left.form is found.form  # No call has changed its content, so none is taken back.
    if left.index_digest and found.index_digest:
        return left.index_digest == found.index_digest
    if left.form is Form.FILE and not digests.are_comparable(left.digest, found.digest):
        return is_same_file(left, found)
    return left == found


def _reversed(
    path: str, history: _History, place: str | None, is_displaced: bool, restorer: _Restorer
) -> Entry | None:
    """`place` is where the inode that was here first is now, if it still exists."""
    old, now = history.first, history.last
    if place == path and not is_displaced:
        way = InodeFate.KEEP if history.ways == {InodeFate.KEEP} else InodeFate.METADATA
        return Entry(path, now, old, way=way)
    entry = Entry(path, now, old, origin=place or "", moved_to=history.home or "")
    if is_displaced:
        entry = replace(entry, way=InodeFate.REPLACE)
    elif history.ways <= {InodeFate.REWRITE, InodeFate.METADATA, InodeFate.KEEP}:
        entry = replace(entry, way=InodeFate.REWRITE)
    if history.wrote_links and (entry.way is not InodeFate.REWRITE or now is None):
        raise Conflict(path, _ONE_BY_ONE)
    if place is None and old is not None and old.form is Form.SPECIAL:
        entry = replace(entry, after=None)
    elif place is None and old is not None and old.form is Form.FILE:
        entry = replace(entry, after=_restored(entry, old, history, restorer))
    if entry.before is None and entry.after is None:
        return None
    is_same = entry.before == entry.after and (
        old is None or old.form is not Form.FILE or old.digest
    )
    if is_same and not is_displaced:
        return replace(entry, way=InodeFate.KEEP) if InodeFate.KEEP in history.ways else None
    return entry


def _restored(entry: Entry, old: Node, history: _History, restorer: _Restorer) -> Node:
    holder, change = history.copy or (restorer.into, Entry(entry.path, old, None))
    node = replace(change.before or old, mode=old.mode, mtime_ns=old.mtime_ns)
    if node == entry.before and node.digest and entry.way is not InodeFate.REPLACE:
        return node
    restorer.fetch(entry.path, holder, change)
    was_edited = entry.before is not None and not entry.moved_to
    # An edit that is taken back is an edit too, and tools that go by dates must see that.
    return replace(node, mtime_ns=0) if was_edited else node


def _has_content(path: str, node: Node) -> bool:
    now = look(path)
    return now is not None and is_still(path, now, replace(node, mode=now.mode))


def _relinked(entries: list[Entry], workspace: Iterable[str]) -> list[Entry]:
    linked = [
        entry
        for entry in entries
        if entry.after and entry.after.links > 1 and entry.after.digest
        if not (entry.origin or entry.in_place or entry.changes_other_names)
    ]
    inodes = (entry.after.inode or 0 for entry in linked if entry.after)
    names, origins = names_of(inodes, workspace), {}
    rewritten = {entry.path for entry in entries if entry.changes_other_names}
    for entry in linked:
        others = names.get(entry.after.inode or 0, ()) if entry.after else ()
        # The number of a deleted inode is soon another's, so the content must be the same too.
        fitting = (n for n in others if n in rewritten or is_still(n, look(n), entry.after))
        if origin := next((name for name in fitting if name != entry.path), None):
            origins[entry.path] = origin
    return [replace(e, origin=origins[e.path]) if e.path in origins else e for e in entries]
