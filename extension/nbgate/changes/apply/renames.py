"""Perform and roll back a plan's renames. Each rollback is idempotent, for crash recovery."""

import errno
import os
from collections.abc import Mapping
from dataclasses import replace

from nbgate.changes.apply.in_use import held
from nbgate.changes.apply.rename_plan import Removal, Swap
from nbgate.changes.entries import CHANGED, Conflict, Form, Node
from nbgate.changes.files.holders import Holders
from nbgate.changes.files.nofollow import is_same_file, is_still, look
from nbgate.changes.files.safe_open import opened_folder
from nbgate.changes.files.view import DISK

Seen = Mapping[str, Node | None]
"""The files that are to be deleted or replaced, as they were at the last check."""

_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)


def lift(removal: Removal) -> None:
    _rename(removal.path, removal.aside)


def unlift(removal: Removal) -> bool:
    """Move a lifted path back. Returns False if its name has been taken meanwhile."""
    if look(removal.aside) is None:
        return True
    if look(removal.path) is not None:
        return False
    _rename(removal.aside, removal.path)
    return True


def swap_in(swap: Swap, seen: Seen) -> None:
    if swap.old is not None:
        now = look(swap.path)
        if (was := seen.get(swap.path)) and not (now and is_same_file(was, now)):
            raise Conflict(swap.path, CHANGED)
        new = look(swap.new) if swap.new else None
        are_files = now and new and Form.FOLDER not in (now.form, new.form)
        # Hard-link the old version aside, so that readers never find the path missing.
        if not (are_files and _link(swap.path, swap.old.aside)):
            _rename(swap.path, swap.old.aside)
    elif look(swap.path) is not None:
        raise Conflict(swap.path, CHANGED)
    if swap.new:
        _rename(swap.new, swap.path)


def swap_back(swap: Swap) -> bool:
    """Roll back a swap. If a process already uses the new version, leave it and return False."""
    now, old = look(swap.path), look(swap.old.aside) if swap.old else None
    was_moved_in = bool(swap.new) and look(swap.new) is None
    if was_moved_in and now is not None and (old is not None or swap.old is None):
        if not _is_untouched(swap):
            return False
        _rename(swap.path, swap.new)
        now = None
    if swap.old is None or old is None:
        return True
    if now is None:
        _rename(swap.old.aside, swap.path)
    elif is_same_file(old, now):
        with opened_folder(os.path.dirname(swap.old.aside)) as folder:
            os.unlink(os.path.basename(swap.old.aside), dir_fd=folder)
    else:
        return False
    return True


def check_set_aside(removal: Removal, seen: Seen, holders: Holders) -> None:
    """Check a file again once it is moved aside, in case it was just opened or saved."""
    start, known = len(removal.path), {entry.path for entry in removal.discarded}
    for entry in removal.discarded:
        aside = removal.aside + entry.path[start:]
        if was := seen.get(entry.path):
            if writers := holders.writers(aside):
                raise held(entry.path, writers[0])
            if not ((now := look(aside)) and is_same_file(was, now)):
                raise Conflict(entry.path, CHANGED)
            if was.form is Form.FILE:
                continue
        inside = (f"{entry.path}/{name}" for name in DISK.listed(aside))
        if stray := next((path for path in inside if path not in known), None):
            raise Conflict(stray, CHANGED)


def _is_untouched(swap: Swap) -> bool:
    """Whether rolling back deletes only what was built, with no later write by another process."""
    built, holders = {entry.path for entry in swap.built}, Holders()
    for entry in (entry for entry in swap.built if not entry.origin):
        path, now = entry.path, look(entry.path)
        if now is None or entry.after is None or holders.writers(path):
            return False
        if not is_still(path, now, replace(entry.after, mode=now.mode)):
            return False
        if any(f"{path}/{name}" not in built for name in DISK.listed(path)):
            return False
    return True


def _rename(source: str, target: str) -> None:
    (one, name), (other, new_name) = os.path.split(source), os.path.split(target)
    with opened_folder(one) as here, opened_folder(other) as there:
        os.rename(name, new_name, src_dir_fd=here, dst_dir_fd=there)


def _link(path: str, second: str) -> bool:
    """Make a hard link between two names in one folder."""
    names = map(os.path.basename, (path, second))
    try:
        with opened_folder(os.path.dirname(path)) as folder:
            os.link(*names, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        return False
    return True
