"""Say which files the worker needs for one change, and let its sandbox read just those."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nbgate.changes.entries import Form, Node
from nbgate.changes.files.databases import is_database, logs_with_data, without_suffix
from nbgate.changes.files.nofollow import is_still, look
from nbgate.diffs import registry
from nbgate.diffs.changed import Changed, shown
from nbgate.diffs.inside.task import Task
from nbgate.tables.errors import Unreadable

_MAX_MOUNTED = 200
"""Each file costs a mount. Past this many, the sandbox gets the folder of the call's copies."""


def task_for(
    place: int,
    changed: Changed,
    most: int,
    hides: Callable[[str], bool],
    is_drafted: Callable[[str], bool] = lambda _: False,
) -> Task:
    """Raises `Unreadable` if the comparison needs an unchanged file that it cannot use.

    `is_drafted` says whether the change was made to a draft's version of a path.
    """
    comparer, root = changed.comparer, changed.entry.path
    task = Task(place, shown(changed.name), comparer.name, most=most)
    if comparer is not registry.DATABASE and not changed.parts:
        return replace(task, before=_real(changed.before), after=_real(changed.after))
    files = {
        each.entry.path[len(root) :].lstrip("/"): [_real(each.before), _real(each.after)]
        for each in changed.parts or [changed]
        if all(node.form is Form.FILE for node in each.nodes) and not each.entry.in_place
    }
    folder, in_use = None, []
    if comparer is registry.DATABASE:
        files.pop("-shm", None)
        in_use = _unchanged_parts(changed, files)
        files |= {path[len(root) :]: [path, path] for path in in_use}
        needed = in_use
    elif comparer is registry.DELTA:
        folder = root
        needed = [
            os.path.join(parent, name) for parent, _, names in os.walk(root) for name in names
        ]
    else:
        folder = root if comparer is registry.GIT else None
        needed = [f"{root}/HEAD"] if folder else []
    if needed and is_drafted(root):
        raise Unreadable("earlier steps changed it too, so the draft's review will compare it")
    if any(map(hides, needed)):
        raise Unreadable("policy keeps some of its files from being read")
    copies = {path for paths in files.values() for path in paths if path and path not in in_use}
    if len(copies) > _MAX_MOUNTED:
        real = copies & changed.real_files().keys()
        copies = set(map(os.path.dirname, copies - real)) | real
    readable = [*copies, *in_use, *filter(None, [folder])]
    same = next((each.same for each in changed.parts or [changed] if each.entry.path == root), ())
    return replace(
        task, files=files, folder=folder, in_use=in_use, same=list(same), readable=readable
    )


class RealFiles:
    """Tells whether the user's own files stayed as they must be while the worker read them."""

    def __init__(self, changed: Changed) -> None:
        """Make it before the worker starts."""
        self._expected = changed.real_files()
        self._first = {path: _stamp(look(path)) for path in self._expected}

    def check(self) -> None:
        """Raises `Unreadable`."""
        for path, node in self._expected.items():
            now = look(path)
            is_same = now is not None and is_still(path, now, replace(node, mode=now.mode))
            if not is_same or _stamp(now) != self._first[path]:
                what = "database" if is_database(without_suffix(path)) else "file"
                raise Unreadable(f"something else has changed the {what} since")


def _stamp(node: Node | None) -> object:
    return node and node.stamp


def _unchanged_parts(database: Changed, files: dict[str, list[str | None]]) -> list[str]:
    """The real files that both versions share."""
    root = database.entry.path
    if known := {path for each in (database, *database.parts) for path, _ in each.beside}:
        return sorted(known)
    # With no record of them, as after a paused write, a main file that is not listed is unchanged.
    paths = [] if "" in files else [root, *logs_with_data(root)]
    return [path for path in paths if path[len(root) :] not in files and not os.path.islink(path)]


def _real(path: Path | None) -> str | None:
    """A link that has taken the place of a user's file is not followed."""
    return str(path.parent.resolve() / path.name) if path else None
