"""A folder's rename also takes along the files that have come into it since it was judged."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence

from nbgate.changes.entries import Conflict, Entry, InodeFate, folders_above, in_order, is_folder
from nbgate.changes.files.nofollow import look
from nbgate.changes.folder_moves import listing_for, paths_in, per_file, with_listing

IsGuarded = Callable[[str, str, str], bool]
"""Whether policy keeps a path from going along with its folder.

It takes the folder's old and new path, and the rest of the path, which starts with a slash.
"""

_IS_NEW = "is new in a folder that would be renamed"


def always_guarded(source: str, target: str, inner: str) -> bool:
    """The `IsGuarded` for a store with no policy to ask."""
    return True


def relisted(entries: Sequence[Entry], is_guarded: IsGuarded) -> list[Entry]:
    """With the listing of what each folder holds now. Raises `Conflict`."""
    now = {}
    for entry in entries:
        if entry.moved_to and entry.listing:
            if (listing := listing_for(entry.path, entry.moved_to)) is None:
                return per_file(entries)  # `with_late_files` takes over.
            judged = {row[0] for row in entry.listing.rows}
            for inner in (row[0] for row in listing.rows if row[0] not in judged):
                _check(entry.path, entry.moved_to, inner, is_guarded)
            now[entry.path] = listing
    return [with_listing(e, now[e.origin or e.path]) if e.listing else e for e in entries]


def with_late_files(entries: list[Entry], is_guarded: IsGuarded) -> list[Entry]:
    """Add entries for the late files of folders that have no listing. Raises `Conflict`.

    `entries` must come from `conflicts.fitted`.
    """
    folders = [entry for entry in entries if entry.moved_to and is_folder(entry.before)]
    if not (moves := {entry.path: entry.moved_to for entry in folders if not entry.listing}):
        return entries
    taken, added = set(paths_in(entries)), list[Entry]()
    for path, target in late_files(moves, taken, is_guarded).items():
        if not taken.isdisjoint((path, target)):
            raise Conflict(path, f"{_IS_NEW}, and its name is taken in the other folder")
        if node := look(path):
            taken |= {path, target}
            added.append(Entry(path, node, None, way=InodeFate.REPLACE, moved_to=target))
            added.append(Entry(target, None, node, way=InodeFate.REPLACE, origin=path))
    return in_order([*entries, *added])


def late_files(
    moves: Mapping[str, str], judged: Collection[str], is_guarded: IsGuarded
) -> dict[str, str]:
    """The new path of all that is in these folders, but was not `judged`. Raises `Conflict`.

    `moves` has the new path of each folder.
    """
    renamed = {path for path in moves if not _goes_along(path, moves)}
    found = {}
    for top in (path for path in renamed if renamed.isdisjoint(folders_above(path))):
        for folder, below, files in os.walk(top):
            source = next(path for path in (folder, *folders_above(folder)) if path in renamed)
            for path in (f"{folder}/{name}" for name in (*below, *files)):
                if path not in judged:
                    _check(source, moves[source], path[len(source) :], is_guarded)
                    found[path] = moves[source] + path[len(source) :]
    return found


def _goes_along(path: str, moves: Mapping[str, str]) -> bool:
    folder, name = os.path.split(path)
    return folder in moves and moves[path] == f"{moves[folder]}/{name}"


def _check(source: str, target: str, inner: str, is_guarded: IsGuarded) -> None:
    if is_guarded(source, target, inner):
        raise Conflict(source + inner, f"{_IS_NEW}, and policy guards it")
