"""Keep a draft's files in a folder that can be mounted over the workspace.

The tree is only a cache of the draft's steps, so nothing in it is synced to disk.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from nbgate.changes.apply.builder import Builder
from nbgate.changes.entries import Entry, Form, InodeFate, Node, folders_above, in_order
from nbgate.changes.files import digests, disk, sparse
from nbgate.changes.files.databases import database_of, with_sidecars
from nbgate.changes.files.hard_links import other_names
from nbgate.changes.files.metadata import change_metadata, describe, set_date
from nbgate.changes.files.nofollow import attributes_of, look, reading
from nbgate.changes.files.view import WorkspaceView
from nbgate.changes.store.contents import Contents

_OPEN = 0o700


class DraftTree:
    """The files of a draft, laid out as `WorkspaceView` reads them. Methods raise `OSError`."""

    def __init__(self, place: Path, folders: tuple[str, ...]) -> None:
        """`place` is a new private folder."""
        self._place, self._top = place, f"{place}/files"
        self.view = WorkspaceView(self._top, folders)
        self._digests: dict[str, str] = {}
        """The digest of each file in the tree."""
        self._modes: dict[str, int] = {}
        """The modes to give back to the folders that had to be made writable."""
        for folder in folders:
            disk.make_private(Path(self._top + folder))

    def put(self, entries: Sequence[Entry], contents: Contents) -> list[Entry]:
        """Make these changes. Returns them with the mode, date and digest that each file got."""
        entries, builder = in_order(entries), Builder(contents)
        if any(node and node.form is Form.LINK for e in entries for node in (e.before, e.after)):
            self.view = replace(self.view, has_links=True)
        with self._restoring_modes():
            origins = {entry.origin for entry in entries}
            rewritten = {e.path for e in entries if _is_shared_write(e, origins)}
            for entry in (entry for entry in entries if entry.path in rewritten):
                self._write_into(entry, contents)
            moving = [e for e in entries if e.path not in rewritten and not e.in_place]
            # Build all first, since a file may be renamed from a path that is removed next.
            built = {
                entry.path: self._build(f"{self._place}/{number}", entry, builder)
                for number, entry in enumerate(moving)
                if entry.after and entry.after.form is not Form.FOLDER
            }
            for entry in reversed(moving):
                self._remove(entry.path)
            for entry in entries:
                self._place_entry(entry, built.get(entry.path))
            for database in {database_of(self._top + entry.path) for entry in entries}:
                self._hide_real_logs(database)
            # Last, since adding to a folder gives it a new date.
            for entry in entries:
                if entry.after and entry.after.form is Form.FOLDER:
                    set_date(self._top + entry.path, entry.after)
        return list(map(self._as_it_stands, entries))

    def remove(self) -> None:
        disk.remove(self._place)

    def _write_into(self, entry: Entry, contents: Contents) -> None:
        """Keep the inode, so that the file's other names get the new content too."""
        assert entry.after is not None
        is_real = self.view.locate(entry.path) == entry.path
        own = self._copy_up(entry.path)
        names = other_names([entry.path], self.view.folders) if is_real else {}
        for name in names.get(entry.path, ()):
            if self.view.locate(name) == name:
                os.link(own, self._prepare(name))
        os.chmod(own, 0o600)
        with open(own, "w+b") as file:
            contents.write_into(file.fileno(), entry.after)
        os.chmod(own, entry.after.mode)
        set_date(own, entry.after)
        self._digests[entry.path] = entry.after.digest

    def _build(self, temporary: str, entry: Entry, builder: Builder) -> tuple[str, str]:
        """Returns the temporary file, and the digest of its content."""
        assert entry.after is not None
        if entry.origin:
            os.link(self._copy_up(entry.origin), temporary, follow_symlinks=False)
            return temporary, self._digests.get(entry.origin, "")
        located = self.view.locate(entry.path)
        builder.build(temporary, replace(entry, path=located, before=look(located)))
        return temporary, entry.after.digest

    def _place_entry(self, entry: Entry, built: tuple[str, str] | None) -> None:
        path, after = entry.path, entry.after
        if after is None:
            return
        if built is not None:
            os.replace(built[0], self._prepare(path))
            self._digests[path] = built[1]
        elif after.form is Form.FOLDER and not entry.in_place:
            self._make_folder(path, after)
            return
        if entry.in_place or entry.origin:
            own = self._copy_up(path)
            if (now := look(own)) and after.form is Form.FOLDER:
                self._modes[own] = after.mode
            elif now:
                change_metadata(own, replace(now, owner=after.owner), after)

    def _make_folder(self, path: str, node: Node) -> None:
        own = self._prepare(path)
        with suppress(FileNotFoundError):
            os.unlink(own)
        os.mkdir(own)
        if node.mode >= 0:
            self._modes[own] = node.mode
        # An overlay would merge it with the real folder that it replaces.
        if (real := look(path)) and real.form is Form.FOLDER:
            for name in os.listdir(path):
                _whiteout(f"{own}/{name}")

    def _remove(self, path: str) -> None:
        if self.view.look(path) is None:
            return
        own = self._prepare(path)
        disk.remove(own)
        self._modes.pop(own, None)
        self._digests.pop(path, None)
        if look(path):
            _whiteout(own)

    def _hide_real_logs(self, database: str | None) -> None:
        """A log that the real database gets later must not be read with the draft's version."""
        if database is None or look(os.path.dirname(database.removeprefix(self._top))) is None:
            return
        for log in with_sidecars(database)[1:]:
            if not os.path.lexists(log):
                _whiteout(log)

    def _copy_up(self, path: str) -> str:
        """Give the tree its own copy of a real path, unless it has one. Returns where that is."""
        own = self._top + path
        if os.path.lexists(own):
            return own
        if (node := look(path)) is None:
            raise FileNotFoundError(2, "it has been removed", path)
        self._prepare(path)
        if node.form is Form.FOLDER:
            os.mkdir(own, _OPEN)
            self._modes[own] = node.mode
        elif node.form is Form.LINK:
            os.symlink(node.target, own)
        elif node.form is Form.SPECIAL:
            os.mkfifo(own, node.mode)
        else:
            with reading(path) as source, open(own, "x+b") as file:
                sparse.copy(source, file.fileno())
                self._digests[path] = digests.of_file(file.fileno())
                describe(file.fileno(), replace(node, attributes=attributes_of(path)))
            os.chmod(own, node.mode)
        set_date(own, node)
        return own

    def _prepare(self, path: str) -> str:
        """Make sure that the tree has the folders above a path, and that they are writable."""
        above = []
        for folder in folders_above(path):
            if folder in self.view.folders:
                break
            above.append(folder)
        for own in map(self._copy_up, reversed(above)):
            if (mode := stat.S_IMODE(os.lstat(own).st_mode)) & _OPEN != _OPEN:
                self._modes.setdefault(own, mode)
                os.chmod(own, mode | _OPEN)
        return self._top + path

    @contextmanager
    def _restoring_modes(self) -> Iterator[None]:
        self._modes = {}
        yield
        for own in sorted(self._modes, reverse=True):
            if (node := look(own)) and node.form is Form.FOLDER:
                os.chmod(own, self._modes[own])

    def _as_it_stands(self, entry: Entry) -> Entry:
        after = entry.after
        if after is None or (now := self.view.look(entry.path)) is None:
            return entry
        digest = after.digest or self._digests.get(entry.path, "")
        return replace(
            entry, after=replace(after, mode=now.mode, mtime_ns=now.mtime_ns, digest=digest)
        )


def _is_shared_write(entry: Entry, origins: set[str]) -> bool:
    is_rewrite = entry.way is InodeFate.REWRITE and entry.loses_content
    return entry.changes_other_names or (is_rewrite and entry.path in origins)


def _whiteout(path: str) -> None:
    os.mknod(path, stat.S_IFCHR, 0)
