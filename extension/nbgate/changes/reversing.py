"""The change set that takes back what some calls did."""

from collections.abc import Sequence
from dataclasses import replace

from nbgate.changes.draft import Draft
from nbgate.changes.entries import Conflict, Entry, Form, Node
from nbgate.changes.looking import is_same_file


def reversal(done: Sequence[Draft], into: Draft) -> list[Entry]:
    """`done` is oldest first. The contents that are needed are put `into`. Raises `Conflict`."""
    first: dict[str, tuple[Draft, Entry]] = {}
    last: dict[str, Node | None] = {}
    for draft in done:
        for entry in draft.made:
            if entry.path in last and not _follows(last[entry.path], entry.before):
                raise Conflict(entry.path, "was changed by something else between the calls")
            # After a change of mode alone, the next call is the one that kept the content.
            holder, earliest = first.get(entry.path, (draft, entry))
            first[entry.path] = (
                draft if not holder.contents.has(earliest.before) else holder,
                earliest,
            )
            last[entry.path] = entry.after
    entries = []
    for path, (holder, earliest) in first.items():
        old = earliest.before
        entry = Entry(path, last[path], None if old and old.form is Form.SPECIAL else old)
        if entry.before == entry.after and (old is None or old.form is not Form.FILE or old.sha256):
            continue
        if old and old.form is Form.FILE and not entry.in_place:
            if not holder.contents.has(old):
                raise Conflict(path, "cannot be restored, as its earlier content is not kept")
            into.contents.borrow(holder.contents, old)
            # With today's date, tools that go by dates see that it has changed.
            entry = replace(entry, after=replace(old, mtime_ns=0))
        entries.append(entry)
    return entries


def _follows(left: Node | None, found: Node | None) -> bool:
    if left is None or found is None:
        return left is found
    if left.form is Form.FILE and not (left.sha256 and found.sha256):
        return is_same_file(left, found)
    return left == found or left.form is found.form is Form.FOLDER
