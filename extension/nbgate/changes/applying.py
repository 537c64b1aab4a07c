"""Apply a change set, all of it or none.

Everything new is first built beside its place under a temporary name, which is where a full disk
shows. Then each topmost path is swapped by renames, and what it replaces is set aside. The intent
is on disk throughout, so that after a failure or a crash the renames can be taken back.
"""

import errno
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nbgate.changes import disk, manifest
from nbgate.changes.building import build, set_mode
from nbgate.changes.contents import Contents
from nbgate.changes.entries import USUAL_MODE, Conflict, Entry, Form, Node
from nbgate.changes.fitting import CHANGED, check_databases, fitted
from nbgate.changes.looking import children, is_same_file, is_still, look, look_in
from nbgate.changes.opening import opened_folder

APPLIED = "applied.json"

_BUILDING, _SWAPPING = "building.json", "swapping.json"
_OPEN = 0o300
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)


@dataclass(frozen=True)
class _Swap:
    """A path with all that changes below it."""

    entries: list[Entry]
    folder: str
    name: str
    new: str
    old: str


class Transaction:
    def __init__(self, home: Path, entries: Sequence[Entry], token: str, locked: dict[str, int]):
        """`locked` holds the modes of read-only folders, which are opened for the time being."""
        self._home, self._entries, self._token, self._locked = home, entries, token, locked
        self._modes = [entry for entry in entries if entry.in_place]
        self._swaps: list[_Swap] = []
        for entry in (entry for entry in entries if not entry.in_place):
            if self._swaps and entry.path.startswith(f"{self._swaps[-1].entries[0].path}/"):
                self._swaps[-1].entries.append(entry)
            else:
                stem = f".nbgate-{token}-{len(self._swaps)}"
                folder, name = os.path.split(entry.path)
                self._swaps.append(_Swap([entry], folder, name, f"{stem}.new", f"{stem}.old"))

    @classmethod
    def of(cls, home: Path, entries: Sequence[Entry]) -> "Transaction":
        """`entries` have been fitted."""
        changing = {entry.path for entry in entries if not entry.in_place}
        folders = {os.path.dirname(path) for path in changing} - changing
        nodes = {folder: look(folder) for folder in folders if not os.access(folder, os.W_OK)}
        locked = {path: node.mode for path, node in nodes.items() if node and ~node.mode & _OPEN}
        return cls(home, entries, secrets.token_hex(4), locked)

    def run(
        self, contents: Contents, turn: Callable[[], AbstractContextManager[object]]
    ) -> list[Entry]:
        """The entries as they now stand on disk. Raises `Conflict` or `OSError`."""
        check_databases(self._entries)
        contents.sync()
        manifest.write(
            self._home / _BUILDING, self._entries, token=self._token, locked=self._locked
        )
        try:
            self._build(contents)
            with turn():
                try:
                    done = self._swap_all()
                except BaseException:
                    self._take_back()
                    raise
        finally:
            self._tidy()
        return done

    @classmethod
    def recover(cls, home: Path) -> list[str]:
        """Finish or take back what a crash cut off. Returns the paths that could not go back."""
        intent = manifest.read_whole(home / _SWAPPING) or manifest.read_whole(home / _BUILDING)
        if not intent:
            return []
        entries = [manifest.decode(fields) for fields in intent["entries"]]
        self = cls(home, entries, intent["token"], intent["locked"])
        stuck = self._take_back(careful=True)
        self._tidy()
        return stuck

    def _build(self, contents: Contents) -> None:
        for folder, mode in self._locked.items():
            set_mode(folder, mode | _OPEN)
        made = []
        for swap in self._swaps:
            start, new = len(swap.entries[0].path), f"{swap.folder}/{swap.new}"
            coming = [(new + e.path[start:], e, e.after) for e in swap.entries if e.after]
            for path, entry, node in coming:
                with _about(entry.path):
                    build(path, entry, node, contents)
            for path, _, node in reversed(coming):
                if node.form is Form.FOLDER and node.mode != USUAL_MODE:
                    set_mode(path, node.mode)
            made += [path for path, _, node in coming if node.form is not Form.LINK]
        disk.sync([*made, *self._folders()])

    def _swap_all(self) -> list[Entry]:
        going = [e.path for e in self._entries if e.loses_content]
        seen = {path: look(path) for path in going}
        self._check_again()
        os.rename(self._home / _BUILDING, self._home / _SWAPPING)
        disk.sync([self._home])
        for swap in self._swaps:
            with _about(swap.entries[0].path), opened_folder(swap.folder) as folder:
                _exchange(swap, folder)
                _check_set_aside(swap, seen)
        done = [_as_it_stands(entry) for entry in self._entries]
        for entry in reversed(self._modes):
            assert entry.after is not None
            with _about(entry.path):
                set_mode(entry.path, entry.after.mode | _OPEN * (entry.after.form is Form.FOLDER))
        disk.sync(self._folders())
        manifest.write(self._home / APPLIED, done, token=self._token)
        return done

    def _check_again(self) -> None:
        """Building takes a while, and other calls do not wait for it."""
        paths = {entry.path for entry in self._entries if not entry.in_place}
        if others := paths ^ {entry.path for entry in fitted(self._entries) if not entry.in_place}:
            raise Conflict(min(others), CHANGED)
        check_databases(self._entries)

    def _is_done(self) -> bool:
        return manifest.read_whole(self._home / APPLIED).get("token") == self._token

    def _take_back(self, *, careful: bool = False) -> list[str]:
        """With `careful`, time has passed, and somebody may have changed the new files."""
        if not (self._home / _SWAPPING).exists() or self._is_done():
            return []
        stuck = []
        for entry in self._modes:
            if entry.before is not None and look(entry.path) is not None:
                set_mode(entry.path, entry.before.mode | _OPEN * (entry.path in self._locked))
        for swap in reversed(self._swaps):
            with suppress(FileNotFoundError), opened_folder(swap.folder) as folder:
                if not _restore(swap, folder, careful):
                    stuck.append(swap.entries[0].path)
        disk.sync(self._folders())
        os.rename(self._home / _SWAPPING, self._home / _BUILDING)
        return stuck

    def _tidy(self) -> None:
        is_done = self._is_done()
        if (self._home / _SWAPPING).exists() and not is_done:
            return  # It could not be taken back, so all is left for the next attempt.
        for swap in self._swaps:
            with suppress(OSError), opened_folder(swap.folder) as folder:
                disk.remove(swap.old if is_done else swap.new, folder)
        folders = (e for e in self._modes if is_done and e.after and e.after.form is Form.FOLDER)
        modes = self._locked | {e.path: e.after.mode for e in folders if e.after}
        for path in sorted(modes, reverse=True):
            with suppress(OSError):
                set_mode(path, modes[path])
        for name in (_SWAPPING, _BUILDING):
            (self._home / name).unlink(missing_ok=True)

    def _folders(self) -> set[str]:
        return {swap.folder for swap in self._swaps}


@contextmanager
def _about(path: str) -> Iterator[None]:
    """An error names the user's path, not a temporary one."""
    try:
        yield
    except OSError as error:
        error.filename = path
        raise


def _exchange(swap: _Swap, folder: int) -> None:
    top, here = swap.entries[0], {"src_dir_fd": folder, "dst_dir_fd": folder}
    forms = {node.form for node in (top.before, top.after) if node}
    if top.before is not None:
        # With a second name, the file is never absent for those who read it.
        if not (top.after and Form.FOLDER not in forms and _link(swap.name, swap.old, folder)):
            os.rename(swap.name, swap.old, **here)
    elif look_in(folder, swap.name) is not None:
        raise Conflict(top.path, CHANGED)
    if top.after is not None:
        os.rename(swap.new, swap.name, **here)


def _check_set_aside(swap: _Swap, seen: Mapping[str, Node | None]) -> None:
    """Checking many files takes a while, in which one that has passed may be saved again."""
    start, known = len(swap.entries[0].path), {entry.path for entry in swap.entries}
    for entry in (entry for entry in swap.entries if entry.before is not None):
        aside = f"{swap.folder}/{swap.old}{entry.path[start:]}"
        if (was := seen.get(entry.path)) and not ((now := look(aside)) and is_same_file(was, now)):
            raise Conflict(entry.path, CHANGED)
        inside = (f"{entry.path}/{name}" for name in children(aside))
        if stray := next((path for path in inside if path not in known), None):
            raise Conflict(stray, CHANGED)


def _link(name: str, second: str, folder: int) -> bool:
    try:
        os.link(name, second, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        return False
    return True


def _restore(swap: _Swap, folder: int, careful: bool) -> bool:
    """It can be cut off and run again. If it fails, the earlier version stays set aside."""
    here = {"src_dir_fd": folder, "dst_dir_fd": folder}
    now, old = look_in(folder, swap.name), look_in(folder, swap.old)
    was_moved_in = swap.entries[0].after is not None and look_in(folder, swap.new) is None
    if was_moved_in and now is not None and (old is not None or swap.entries[0].before is None):
        if careful and not _is_untouched(swap):
            return False
        os.rename(swap.name, swap.new, **here)
        now = None
    if old is not None and now is None:
        os.rename(swap.old, swap.name, **here)
    elif old is not None and now is not None:
        if not is_same_file(old, now):
            return False
        os.unlink(swap.old, dir_fd=folder)
    return True


def _is_untouched(swap: _Swap) -> bool:
    coming = {entry.path: entry.after for entry in swap.entries if entry.after}
    for path, node in coming.items():
        now = look(path)
        if now is None or not is_still(path, now, replace(node, mode=now.mode)):
            return False
        if any(f"{path}/{name}" not in coming for name in children(path)):
            return False
    return True


def _as_it_stands(entry: Entry) -> Entry:
    try:
        now = look(entry.path) if entry.after and not entry.in_place else None
    except PermissionError:
        return entry
    if now is None or entry.after is None:
        return entry
    return replace(entry, after=replace(entry.after, mode=now.mode, stamp=now.stamp))
