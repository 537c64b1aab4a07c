"""Keep the earlier contents that an undo needs, within one call's budget."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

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

    def with_earlier(self, entry: Entry, path: str, *, is_drafted: bool) -> Entry:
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
        elif old.sha256 or not kept.sha256:
            has_moved = old != kept
        else:
            has_moved = not is_still(path, look(path), old)
        return replace(entry, before=kept, raced=entry.raced or has_moved)

    def with_renamed(self, entries: Sequence[Entry], view: WorkspaceView | None) -> list[Entry]:
        """Read the renamed files that are small, or that overwrite. A diff shows the latter.

        They are still to be renamed in `view`. With None, the real files have been renamed.
        """
        by_path = {entry.path: entry for entry in entries}
        renamed = [entry.path for entry in entries if entry.moved_to in by_path]
        for path in progress.each(renamed, "renamed files read"):
            source, target = by_path[path], by_path[by_path[path].moved_to]
            old, new = source.before, target.after
            if not (old and new and old.form is Form.FILE) or (old.sha256 and not target.before):
                continue
            if old.size <= _HASHED_RENAME or not is_plain_rename(source, target):
                read = self._contents.copy if target.loses_content else hashed
                with suppress(OSError):
                    digest = read(view.locate(path) if view else target.path, old).sha256
                    digest = old.sha256 or digest  # A later apply must find what was shown.
                    by_path[path] = replace(source, before=replace(old, sha256=digest))
                    target = by_path[target.path]
                    by_path[target.path] = replace(target, after=replace(new, sha256=digest))
        return list(by_path.values())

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
