"""Keep the earlier contents that an undo needs, within one call's budget."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from nbgate.changes.apply.conflicts import is_plain_rename
from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.files import digests
from nbgate.changes.files.nofollow import described, hashed, is_still, look
from nbgate.changes.files.view import WorkspaceView
from nbgate.changes.store import deltas
from nbgate.changes.store.contents import Contents
from nbgate.core import progress

_HASHED_RENAME = 2**20
"""A renamed file up to this size gets a digest, by which the undo of a whole run can follow it."""


class Backups:
    """Copies what a change would lose. If that fails, the change cannot be undone."""

    def __init__(self, contents: Contents, room: int) -> None:
        self._contents = contents
        self.room = room
        """The bytes that may still be kept."""

    def keep(self, path: str, node: Node) -> Node:
        """Copy a file that is about to be lost. If that fails, the node is returned as it is."""
        if self._contents.has(node) or node.size > self.room:
            return node
        try:
            with progress.step("keeping a copy") if node.size >= digests.LARGE else nullcontext():
                kept = self._contents.copy(path, node)
        except OSError:
            return node
        self.room -= kept.size
        return kept

    def can_undo(self, entry: Entry) -> bool:
        is_kept = not entry.loses_content or self._contents.has(entry.before)
        return is_kept or deltas.has(self._contents, entry)

    def earlier_file(self, entry: Entry) -> Path | None:
        """A private file with an entry's earlier content, if that can be had."""
        contents = self._contents
        if (whole := contents.of(entry.before)) or not deltas.has(contents, entry):
            return whole
        return deltas.earlier(contents, entry)

    def with_all_earlier(
        self, entries: Sequence[Entry], view: WorkspaceView, is_drafted: Callable[[str], bool]
    ) -> Sequence[Entry]:
        """Keep what these would lose in `view`. If there is no room for all, nothing is kept."""
        # What a delta takes is known only once the two versions have been read.
        whole = (e.before for e in entries if e.loses_content and not deltas.suits(e))
        if sum(node.size for node in whole if node) > self.room:
            return entries
        return [
            self._with_earlier(entry, view.locate(entry.path), is_drafted=is_drafted(entry.path))
            for entry in progress.each(entries, "earlier files kept")
        ]

    def add_deltas(self, written: Sequence[Entry]) -> None:
        """Once large files have been written, a delta can take the place of each one's copy."""
        for entry in filter(deltas.suits, written):
            if copy := self._contents.of(entry.before):
                deltas.keep(self._contents, entry, str(copy.resolve()), entry.path)

    def with_renamed(self, entries: Sequence[Entry], view: WorkspaceView | None) -> list[Entry]:
        """Read the renamed files that are small, or that overwrite. A diff shows the latter.

        They are still to be renamed in `view`. With None, the real files have been renamed.
        """
        by_path = {entry.path: entry for entry in entries}
        renamed = [entry.path for entry in entries if entry.moved_to in by_path]
        for path in progress.each(renamed, "renamed files read"):
            source, target = by_path[path], by_path[by_path[path].moved_to]
            old, new = source.before, target.after
            if not (old and new and old.form is Form.FILE) or (old.digest and not target.before):
                continue
            if old.size <= _HASHED_RENAME or not is_plain_rename(source, target):
                read = self._contents.copy if target.loses_content else hashed
                with suppress(OSError):
                    digest = read(view.locate(path) if view else target.path, old).digest
                    digest = old.digest or digest  # A later apply must find what was shown.
                    by_path[path] = replace(source, before=replace(old, digest=digest))
                    target = by_path[target.path]
                    by_path[target.path] = replace(target, after=replace(new, digest=digest))
        return list(by_path.values())

    def _with_earlier(self, entry: Entry, path: str, *, is_drafted: bool) -> Entry:
        """The entry, with the digest and metadata of its earlier file, which is at `path`."""
        old = entry.before
        if old is None or entry.in_place or entry.moved_to:
            return entry
        kept = old
        if entry.loses_content:
            # A draft's file is not there to serve as the base, once the draft has ended.
            kept = (None if is_drafted else self._delta(entry, path)) or self.keep(path, old)
        kept = described(path, kept)
        if old.index_digest:
            has_moved = old.index_digest != kept.index_digest
        elif old.digest or not kept.digest:
            has_moved = old != kept
        else:
            has_moved = not is_still(path, look(path), old)
        return replace(entry, before=kept, raced=entry.raced or has_moved)

    def _delta(self, entry: Entry, path: str) -> Node | None:
        """Keep of a large file only what differs from its new content, if that can be done."""
        contents = self._contents
        if not deltas.suits(entry) or contents.has(entry.before) or not contents.has(entry.after):
            return None
        new = contents.of(entry.after)
        kept = deltas.keep(contents, entry, path, str(new.resolve()), self.room) if new else None
        if kept:
            spans = deltas.shared_spans(contents, replace(entry, before=kept))
            self.room -= min(kept.size - sum(end - start for start, end in spans), self.room)
        return kept
