"""Which entries of a change set can only be applied together."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from nbgate.changes.entries import Entry, folders_above
from nbgate.changes.files.databases import without_suffix


def with_companions(paths: Collection[str], entries: Sequence[Entry]) -> list[Entry]:
    """These paths' entries, with the rest of any rename, renamed folder or database."""
    by_path = {entry.path: entry for entry in entries}
    moved = {entry.path for entry in entries if entry.origin or entry.moved_to}
    neighbours: dict[str, set[str]] = defaultdict(set)
    for path, entry in by_path.items():
        others = {entry.origin, without_suffix(path), *moved.intersection(folders_above(path))}
        for other in others & by_path.keys():
            neighbours[path].add(other)
            neighbours[other].add(path)
    chosen, pending = set(paths), list(paths)
    while pending:
        new = neighbours[pending.pop()] - chosen
        chosen |= new
        pending += new
    return [entry for entry in entries if entry.path in chosen]
