"""Keep a renamed folder from carrying off a guarded file that came after the rename was judged."""

import os
from collections.abc import Collection, Mapping, Sequence

from nbgate.changes.entries import Conflict, Entry, folders_above, is_folder
from nbgate.changes.folder_moves import paths_in
from nbgate.policy import Policy

_GUARDED = "is new in a folder that would be renamed, and policy guards it"


def check_late_files(entries: Sequence[Entry], policy: Policy) -> None:
    """Raises `Conflict`. The entries must be about the real files, and not a draft's."""
    if moves := {e.path: e.moved_to for e in entries if e.moved_to and is_folder(e.before)}:
        check_renames(moves, set(paths_in(entries)), policy)


def check_renames(moves: Mapping[str, str], judged: Collection[str], policy: Policy) -> None:
    """`moves` has the new path of each folder. Raises `Conflict`."""
    for top in (path for path in moves if moves.keys().isdisjoint(folders_above(path))):
        for folder, below, files in os.walk(top):
            source = next(path for path in (folder, *folders_above(folder)) if path in moves)
            for path in (f"{folder}/{name}" for name in (*below, *files)):
                if path not in judged and policy.guards_within(
                    source, moves[source], path[len(source) :]
                ):
                    raise Conflict(path, _GUARDED)
