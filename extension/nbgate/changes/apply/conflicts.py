"""Check a change set against the files as they are now, and raise `Conflict` if they differ."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from nbgate.changes.apply import carried, repositories
from nbgate.changes.entries import (
    CHANGED,
    USUAL_MODE,
    Conflict,
    Entry,
    Form,
    InodeFate,
    Node,
    folders_above,
    in_order,
    is_folder,
)
from nbgate.changes.files.nofollow import is_still
from nbgate.changes.files.view import DISK, WorkspaceView
from nbgate.core import progress

_Look = Callable[[str], Node | None]


def fitted(
    entries: Sequence[Entry],
    view: WorkspaceView = DISK,
    *,
    skip_done: bool = False,
    by_stamp: bool = False,
) -> list[Entry]:
    """The entries to apply, sorted. Raises `Conflict` if a path is not in its `before` state.

    Missing parent folders are added, and a folder that holds other files is not removed. With
    `skip_done`, a path that is already in its `after` state is left out.

    `by_stamp` reads no file whose stamp is the same. Two quick writes can share one, so it is only
    for a check that comes ahead of a full one.
    """
    if not view.tree:
        entries = repositories.without_needed_objects(entries)
    given = {entry.path: entry for entry in entries}
    fit: dict[str, Entry] = {}
    look = view.looking()
    for entry in progress.each(given.values(), "files checked"):
        now = look(entry.path)
        if not (
            _is_needless(look, entry, now, given)
            or (skip_done and _is_done(view, entry, now, given))
        ):
            fit[entry.path] = _checked(view, entry, now, given, by_stamp)
    if all(entry.way is InodeFate.KEEP for entry in fit.values()):
        return []
    _check_origins(view, fit)
    _spare_folders_in_use(view, fit)
    fit |= {entry.path: entry for entry in _missing_folders(view, fit)}
    if not view.tree:
        carried.make_way(fit)
    return in_order(fit.values())


def is_plain_rename(source: Entry, target: Entry) -> bool:
    """Whether the rename overwrites nothing, so that it is safe whatever the file now contains."""
    return source.after is None and target.before is None


def _is_needless(look: _Look, entry: Entry, now: Node | None, given: dict[str, Entry]) -> bool:
    """Whether the entry can be skipped, because there is nothing left for it to do."""
    before, after = entry.before, entry.after
    if entry.origin or entry.moved_to:
        return _has_left_its_folder(look, given.get(entry.origin, entry), given)
    if entry.way is InodeFate.REPLACE:
        return False
    if entry.is_date and before and before.stamp:
        # A later write has given it a later date.
        return now is None or not (now.form is Form.FOLDER or now.mtime_ns == before.stamp[2])
    if before is None:
        is_there = now is not None and after is not None and now.form is after.form
        return is_there and (is_folder(after) or repositories.is_object(entry.path))
    return after is None and now is None and is_folder(before)


def _has_left_its_folder(look: _Look, source: Entry, given: dict[str, Entry]) -> bool:
    """Whether a file that would only go along with its folder has been removed meanwhile."""
    folder, _, name = source.path.rpartition("/")
    parent, target = given.get(folder), given.get(source.moved_to)
    if not (parent and target and source.moved_to == f"{parent.moved_to}/{name}"):
        return False
    return is_plain_rename(source, target) and look(source.path) is None


def _is_done(view: WorkspaceView, entry: Entry, now: Node | None, given: dict[str, Entry]) -> bool:
    if entry.way is InodeFate.KEEP:
        return False
    if entry.in_place and entry.before and entry.after:
        return not entry.is_date and entry.before.mode != entry.after.mode == (now and now.mode)
    # A folder that is to be moved away looks just like the one that is to take its place.
    above = (given.get(path) for path in (entry.path, *folders_above(entry.path)))
    for moved in (each for each in above if each):
        targets = [moved] if moved.origin else []
        targets += [given[moved.moved_to]] if moved.moved_to in given else []
        if not all(_has_arrived(view, target, given) for target in targets):
            return False
    return bool(entry.origin) or is_still(view.locate(entry.path), now, entry.after)


def _has_arrived(view: WorkspaceView, target: Entry, given: dict[str, Entry]) -> bool:
    source = given[target.origin].before if target.origin in given else view.look(target.origin)
    now = view.look(target.path)
    return now is not None and source is not None and now.inode == source.inode


def _checked(
    view: WorkspaceView, entry: Entry, now: Node | None, given: dict[str, Entry], by_stamp: bool
) -> Entry:
    if entry.obstacle:
        raise Conflict(entry.path, entry.obstacle)
    before, target = entry.before, given.get(entry.moved_to)
    keeps_content = entry.way is InodeFate.METADATA or (target and is_plain_rename(entry, target))
    if keeps_content and before and now:
        fits = now.form is before.form and bool(target or entry.is_date or now.mode == before.mode)
    elif by_stamp and before and now and (now.stamp, now.mode) == (before.stamp, before.mode):
        fits = not entry.raced
    else:
        fits = not entry.raced and is_still(view.locate(entry.path), now, before)
    if not fits:
        raise Conflict(entry.path, CHANGED)
    return (
        replace(entry, before=replace(before, stamp=now.stamp))
        if target and before and now and now.stamp != before.stamp
        else entry
    )


def _check_origins(view: WorkspaceView, fit: dict[str, Entry]) -> None:
    for entry in fit.values():
        if entry.moved_to and (
            entry.moved_to not in fit or fit[entry.moved_to].origin != entry.path
        ):
            raise Conflict(entry.moved_to, CHANGED)
        if entry.origin and entry.origin not in fit:
            source = view.look(entry.origin)
            if source is None or entry.after is None or source.form is not entry.after.form:
                raise Conflict(entry.origin, CHANGED)


def _spare_folders_in_use(view: WorkspaceView, fit: dict[str, Entry]) -> None:
    going = [e for e in fit.values() if is_folder(e.before) and not (e.in_place or e.moved_to)]
    for entry in sorted(going, key=lambda entry: -len(entry.path)):
        inside = (f"{entry.path}/{name}" for name in view.listed(entry.path))
        if stays := next((path for path in inside if path not in fit), None):
            if entry.after is not None:
                raise Conflict(stays, "is in a folder that would be replaced")
            del fit[entry.path]


def _missing_folders(view: WorkspaceView, fit: dict[str, Entry]) -> Iterator[Entry]:
    seen: set[str] = set()
    for entry in [entry for entry in fit.values() if entry.after is not None]:
        folder = entry.path.rpartition("/")[0] or "/"
        while folder not in seen and not (folder in fit and is_folder(fit[folder].after)):
            seen.add(folder)
            now = view.look(folder)
            if folder in fit or (now is not None and not is_folder(now)):
                raise Conflict(folder, "is not a folder")
            if now is not None:
                break
            yield Entry(folder, None, Node(Form.FOLDER, USUAL_MODE))
            folder = os.path.dirname(folder)
