"""Files of an earlier call's view that a long-lived program still holds open."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from nbgate.changes.apply.in_place import overwrite, starts_with
from nbgate.changes.capture.layers import OverlayView
from nbgate.changes.capture.upper import Found
from nbgate.changes.entries import Entry, Form, InodeFate, Node
from nbgate.changes.files import disk
from nbgate.changes.files.databases import (
    Stamps,
    database_of,
    logs_with_data,
    stamps_of,
    with_sidecars,
    without_suffix,
)
from nbgate.changes.files.holders import may_be_written
from nbgate.changes.files.nofollow import hashed, is_same_file, is_still, look
from nbgate.changes.files.view import DISK, WorkspaceView

_TWICE = (
    "was changed both through a connection from an earlier call and in another way, and the two "
    "did not see each other. Connect again, and repeat the changes through that one connection"
)
_NOT_CLOSED = (
    "was changed through a connection from an earlier call that could not be closed, so the change "
    "is incomplete. Connect again, and repeat it"
)
_REWRITTEN = (
    "was written through a file object from an earlier call, but has been rewritten or removed "
    "since that was opened. Open it again, and repeat the write"
)


@dataclass
class _Open:
    path: str
    source: str
    seen: Node
    view: OverlayView


@dataclass
class _File(_Open):
    """A private copy that the program has open for writing, or mapped."""

    was_rewritten: bool = False
    """Whether the real file has changed in another way than by growing."""
    was_resized: bool = False
    """Whether that changed its length too, so that the program's offsets no longer fit it."""


@dataclass
class _Database(_Open):
    """A private copy that has no log, and is just like the real database."""

    real: Stamps


class OpenViewFiles:
    """Tracks the staged copies that a worker keeps open, and turns later writes into changes."""

    def __init__(self) -> None:
        self.base: WorkspaceView = DISK
        """Where the running call's files are. Below, those are called the real ones."""
        self._files: list[_File] = []
        self._databases: list[_Database] = []
        self.watched: dict[str, Stamps] = {}
        """The databases that it reads in place, each as it was when that began."""
        self.overtaken: list[str] = []
        """The databases that it changed while an older connection was reading an older copy."""

    def __bool__(self) -> bool:
        return bool(self._files or self._databases or self.watched)

    def retire(
        self, view: OverlayView, connected: Collection[str], changed: Collection[str]
    ) -> None:
        """Remove a view that has been read, unless some of its files are still open.

        The program has the databases `connected` open, and the call has `changed` these paths.
        """
        self._files += _held_in(view)
        self._databases += (each for each in _copies_in(view) if each.path in connected)
        self.watched = {
            path: stamps
            for path, stamps in (view.watched() | self.watched).items()
            if path in connected
        }
        touched = set(map(without_suffix, changed))
        self._keep(
            self._files, [each for each in self._databases if each.path not in touched], view
        )

    def refresh(self) -> None:
        """Give each open copy the real file's content. The program must be stopped."""
        for file in self._files:
            located, old = self.base.locate(file.path), file.seen
            real = look(located)
            if real is None or real.form is not Form.FILE:
                continue
            if is_still(located, real, replace(old, mode=real.mode)):
                continue
            has_grown = real.size > old.size and starts_with(located, file.source)
            file.was_rewritten |= not has_grown
            file.was_resized |= not has_grown and real.size != old.size
            overwrite(file.source, located)
            file.seen = _settled(file.source, look(file.source) or old)

    def outdated(self, connected: Iterable[str]) -> list[str]:
        """Those of the program's open databases that are no longer like the real ones."""
        known = [*((each.path, each.real) for each in self._databases), *self.watched.items()]
        moved = {path for path, stamps in known if stamps_of(self.base.locate(path)) != stamps}
        current = {path for path, _ in known} - moved
        self.watched = {path: self.watched[path] for path in self.watched.keys() & current}
        self._keep(self._files, [each for each in self._databases if each.path in current])
        return [path for path in connected if path not in current]

    def with_changes(
        self, others: Iterable[Found], connected: Collection[str] | None
    ) -> list[Found]:
        """What was written since the last look, among the changes of the call's own views.

        `connected` is None if the program has died. Call `forget_closed` once all is copied.
        """
        found = {each.entry.path: each for each in (*self._file_changes(), *others)}
        for database in self._databases:
            located = self.base.locate(database.path)
            if change := _database_change(database, located, connected, found):
                for sidecar in with_sidecars(database.path)[1:]:
                    found.pop(sidecar, None)
                found[database.path] = change
        changed = {without_suffix(p) for p, each in found.items() if not each.entry.is_mtime_only}
        sources = {each.source for each in found.values()}
        unaware = {each.path for each in self._databases if each.source not in sources}
        self.overtaken = sorted(changed & (unaware | self.watched.keys()))
        return list(found.values())

    def forget_closed(self, connected: Collection[str]) -> None:
        files = [file for file in self._files if may_be_written(file.source)]
        self._keep(files, [each for each in self._databases if each.path in connected])

    def close(self) -> None:
        self._keep([], [])

    def _keep(self, files: list[_File], databases: list[_Database], *retired: OverlayView) -> None:
        views = {*retired, *(each.view for each in (*self._files, *self._databases))}
        self._files, self._databases = files, databases
        for view in views - {each.view for each in (*files, *databases)}:
            view.remove()

    def _file_changes(self) -> Iterator[Found]:
        for file in self._files:
            now = look(file.source)
            if now is None or is_still(file.source, now, file.seen):
                continue
            earlier, file.seen = file.seen, _settled(file.source, now)
            real = look(located := self.base.locate(file.path))
            # If the real file has changed since the copy was refreshed, applying would lose that.
            fits = real is not None and is_still(located, real, replace(earlier, mode=real.mode))
            found = _rewriting(file, real, now, raced=not fits)
            if real is None or file.was_resized or (file.was_rewritten and now.size != real.size):
                found = replace(found, entry=replace(found.entry, obstacle=_REWRITTEN, raced=False))
            yield found


def _database_change(
    database: _Database,
    located: str,
    connected: Collection[str] | None,
    others: dict[str, Found],
) -> Found | None:
    path, now = database.path, look(database.source)
    is_open = connected is None or path in connected
    if now is None or (
        is_same_file(now, database.seen) and not (is_open and logs_with_data(database.source))
    ):
        return None
    found = _rewriting(database, look(located), now, raced=stamps_of(located) != database.real)
    if path in others and not others[path].entry.is_mtime_only:
        return replace(found, entry=replace(found.entry, obstacle=_TWICE))
    if connected is None or may_be_written(database.source):
        return replace(found, entry=replace(found.entry, obstacle=_NOT_CLOSED))
    return found


def _rewriting(file: _Open, real: Node | None, now: Node, *, raced: bool) -> Found:
    after = replace(now, mode=real.mode if real else now.mode, owner=None, links=1)
    return Found(Entry(file.path, real, after, raced, InodeFate.REWRITE), file.source)


def _held_in(view: OverlayView) -> Iterator[_File]:
    for folder, layer in view.layers.items():
        upper = str(layer / "upper")
        for source, node in DISK.below(upper):
            if node.form is Form.FILE and may_be_written(source) and not database_of(source):
                yield _File(f"{folder}{source[len(upper) :]}", source, _settled(source, node), view)


def _copies_in(view: OverlayView) -> Iterator[_Database]:
    for snapshot, source in view.snapshots():
        if len(snapshot.real) == 1 and (node := look(source)):
            yield _Database(snapshot.path, source, node, view, snapshot.real)


def _settled(source: str, node: Node) -> Node:
    # A write through a mapping updates the mtime only if the page was clean, so flush first.
    disk.sync([source])
    return hashed(source, node)
