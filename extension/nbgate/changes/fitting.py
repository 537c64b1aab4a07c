"""Fit a change set to the files as they are now, or say why it does not fit."""

import os
from collections.abc import Iterable, Iterator, Sequence

from nbgate.changes.databases import database_of
from nbgate.changes.entries import USUAL_MODE, Conflict, Entry, Form, Node
from nbgate.changes.holders import holder
from nbgate.changes.looking import children, is_still, look

CHANGED = "has changed since"


def fitted(entries: Sequence[Entry], *, skip_done: bool = False) -> list[Entry]:
    """In order, with the folders that are needed and without those that hold other files.

    With `skip_done`, a path that already is as it should become is left out. Raises `Conflict`.
    """
    fit: dict[str, Entry] = {}
    for entry in entries:
        now = look(entry.path)
        is_folder_work = _is_folder(entry.after) if entry.before is None else entry.after is None
        done = is_still(entry.path, now, entry.after) if skip_done or is_folder_work else False
        if done and _needs_nothing(entry, now, skip_done):
            continue
        if entry.raced or not is_still(entry.path, now, entry.before):
            raise Conflict(entry.path, CHANGED)
        fit[entry.path] = entry
    _spare_folders_in_use(fit)
    fit |= {entry.path: entry for entry in _missing_folders(fit)}
    return sorted(fit.values(), key=lambda entry: entry.path.split("/"))


def check_databases(entries: Iterable[Entry]) -> None:
    databases = (database_of(entry.path) for entry in entries if not entry.in_place)
    for database in dict.fromkeys(databases):
        if database is not None and (who := holder(database)):
            raise Conflict(database, f"is a database that {who} holds open")


def _is_folder(node: Node | None) -> bool:
    return node is not None and node.form is Form.FOLDER


def _needs_nothing(entry: Entry, now: Node | None, skip_done: bool) -> bool:
    """Two calls may both make a folder, or both remove one."""
    if entry.in_place and now is not None and entry.after is not None:
        return now.mode == entry.after.mode
    return skip_done or _is_folder(entry.before or entry.after)


def _spare_folders_in_use(fit: dict[str, Entry]) -> None:
    going = [e for e in fit.values() if _is_folder(e.before) and not _is_folder(e.after)]
    for entry in sorted(going, key=lambda entry: -len(entry.path)):
        inside = (f"{entry.path}/{name}" for name in children(entry.path))
        if stays := next((path for path in inside if path not in fit), None):
            if entry.after is not None:
                raise Conflict(stays, "is in a folder that would be replaced")
            del fit[entry.path]


def _missing_folders(fit: dict[str, Entry]) -> Iterator[Entry]:
    seen: set[str] = set()
    for entry in [entry for entry in fit.values() if entry.after is not None]:
        folder = os.path.dirname(entry.path)
        while folder not in seen and not (folder in fit and _is_folder(fit[folder].after)):
            seen.add(folder)
            now = look(folder)
            if folder in fit or (now is not None and not _is_folder(now)):
                raise Conflict(folder, "is not a folder")
            if now is not None:
                break
            yield Entry(folder, None, Node(Form.FOLDER, USUAL_MODE))
            folder = os.path.dirname(folder)
