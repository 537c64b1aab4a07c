"""What a folder's rename carries along, though the change set has no entry for it."""

import os
from collections.abc import Iterable, Sequence

from nbgate.changes.entries import (
    CHANGED,
    Conflict,
    Entry,
    InodeFate,
    in_order,
    is_folder,
)
from nbgate.changes.files.nofollow import look


def make_way(fit: dict[str, Entry]) -> None:
    """Where a rename brings a folder to a path at which `fit` makes one, use that folder.

    Raises `Conflict` for anything else that it would bring into the way, by its present name.
    """
    if not any(entry.origin and is_folder(entry.after) for entry in fit.values()):
        return
    for entry in in_order(e for e in fit.values() if e.before is None):
        folder, _, name = entry.path.rpartition("/")
        parent = fit.get(folder)
        if not (parent and parent.origin) or (source := f"{parent.origin}/{name}") in fit:
            continue
        if (now := look(source)) is None:
            continue
        if entry.origin or not (is_folder(now) and is_folder(entry.after)):
            raise Conflict(source, CHANGED)
        fit[source] = Entry(source, now, None, way=InodeFate.REPLACE, moved_to=entry.path)
        fit[entry.path] = Entry(entry.path, None, now, way=InodeFate.REPLACE, origin=source)


def places_after(paths: Iterable[str], entries: Sequence[Entry]) -> list[str]:
    """Where these paths are, once the folders above them have been renamed by `entries`."""
    moves = {entry.path: entry.moved_to for entry in entries if entry.moved_to}

    def place(path: str) -> str:
        folder, name = os.path.split(path)
        return moves.get(path) or (os.path.join(place(folder), name) if name else path)

    return list(map(place, paths))
