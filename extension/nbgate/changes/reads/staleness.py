"""Find which of a call's reads would find something else now."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.files.birth_time import birth_time_ns
from nbgate.changes.files.nofollow import is_still, look
from nbgate.changes.files.tool_folders import is_tool_folder
from nbgate.changes.files.view import DISK, WorkspaceView
from nbgate.changes.reads import fingerprints
from nbgate.changes.reads.fingerprints import is_notebook
from nbgate.core.reads import Fingerprint, Found, Read, ReadKind

MAX_SCANNED = 500_000
"""A folder with more entries than this below it counts as changed, where reads were not traced."""

_MAX_LINKS = 8
"""A read through a longer chain of links that the run has changed counts as changed."""
_SAVE_NS = 2 * 10**9
"""How long after a file is written its folder may still change, as a temporary file goes."""


class Changed(NamedTuple):
    """A path that is no longer as a call found it."""

    path: str
    read: Read
    now: Fingerprint


@dataclass
class RunWrites:
    """Writes that make no read stale, since the run itself made them afterwards."""

    change_sets: Sequence[Sequence[Entry]] = ()
    """Oldest first."""
    periods: Sequence[tuple[int, int]] = ()
    """When calls ran whose writes nbgate does not see, such as a function's, in nanoseconds."""
    view: WorkspaceView = DISK
    """The files as the run sees them now."""
    rolled_back: Mapping[str, Node] = field(default_factory=dict)
    """The files of calls that were cut off before their changes stood, as those found them."""
    _by_path: dict[str, list[Entry]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for entries in self.change_sets:
            for entry in entries:
                self._by_path.setdefault(entry.path, []).append(entry)

    def are_at(self, time_ns: int) -> bool:
        return any(start <= time_ns <= end for start, end in self.periods)

    def wrote(self, path: str) -> bool:
        return path in self._by_path

    def bear_on(self, change: Changed) -> bool:
        """Whether they have a part in a change, whoever else has."""
        path, read, now = change
        if self.wrote(path) or self.wrote(os.path.realpath(path)) or self.are_at(now.ctime_ns):
            return True
        is_whole = read.kind is ReadKind.TREE or read.kind is ReadKind.LISTING
        return is_whole and os.path.realpath(path) in self._renewed

    @cached_property
    def _renewed(self) -> set[str]:
        """The folders in which they made or removed a name."""
        entries = (entry for entries in self.change_sets for entry in entries)
        return {os.path.dirname(e.path) for e in entries if e.before is None or e.after is None}

    def left(self, path: str) -> bool:
        """Whether the path is as the last of them left it."""
        with suppress(OSError):
            entries = self._by_path.get(path)
            located = self.view.locate(path)
            return entries is not None and is_still(located, look(located), entries[-1].after)
        return False

    def only_put_back(self, path: str, since_ns: int) -> bool:
        """Whether the file is as it was at that time, but for the ctime of a rollback's rename."""
        node = self.rolled_back.get(path)
        with suppress(OSError):
            if node and node.stamp and node.stamp[3] < since_ns:
                return is_still(path, look(path), node)
        return False

    def lead_from(self, path: str, then: Fingerprint, links: int = _MAX_LINKS) -> bool:
        """Whether they, and nothing else, turned the file from `then` into what it is now."""
        path = path if path in self._by_path else self.view.resolve(path)
        if not self.left(path):
            return False
        following = None
        for entry in reversed(self._by_path[path]):
            if following and not following.matches(fingerprints.of_node(entry.after)):
                return False
            following = fingerprints.without_idle_log(path, fingerprints.of_node(entry.before))
            if following.matches(then):
                return True
            if links and entry.before and entry.before.form is Form.LINK:
                # The read found the link's target, and not the link.
                target = os.path.join(os.path.dirname(path), entry.before.target)
                now = fingerprints.current(self.view.follow(target), then)
                if now.matches(then) or self.lead_from(target, then, links - 1):
                    return True
        return False

    def earlier_listings(self, folder: str, names: set[str]) -> Iterator[set[str]]:
        """What a folder held before each change set, newest first. `names` is what it has now."""
        for entries in reversed(self.change_sets):
            if inside := [entry for entry in entries if os.path.dirname(entry.path) == folder]:
                names = set(names)
                for entry in inside:
                    name = os.path.basename(entry.path)
                    if (name in names) == (entry.after is not None):
                        (names.discard if entry.before is None else names.add)(name)
                yield names

    def removed_from(self, folder: str) -> bool:
        gone = (path for path, entries in self._by_path.items() if entries[-1].after is None)
        return any(os.path.dirname(path) == folder for path in gone)


NO_WRITES = RunWrites()


def changed(
    reads: Iterable[Read], own: RunWrites = NO_WRITES, skipped: Sequence[str] = ()
) -> list[Changed]:
    """Each path once, by name. `skipped` are folders in which an untraced call read no data."""
    found: dict[str, Changed] = {}
    ordered = sorted(reads, key=lambda read: read.kind.rank)
    opened = (read.path for read in ordered if read.kind is ReadKind.CONTENT)
    with_notebooks = {os.path.dirname(path) for path in opened if is_notebook(path)}
    for read in ordered:
        if read.kind is ReadKind.LOOKUPS and read.fingerprint.digest:
            is_own = own.are_at(fingerprints.look_up(read.path).mtime_ns)
            paths = [] if is_own else _relisted(read, own, with_notebooks=False)
        elif read.kind in (ReadKind.TREE, ReadKind.LOOKUPS):
            paths = list(_newer(read, own, skipped))
        elif read.kind is ReadKind.LISTING:
            paths = _relisted(read, own, read.path in with_notebooks)
        elif read.kind in (ReadKind.CONTENT, ReadKind.STATUS):
            paths = [] if _is_unchanged(read, own) else [read.path]
        else:
            continue
        for path in paths:
            found.setdefault(path, Changed(path, read, fingerprints.look_up(own.view.follow(path))))
    return sorted(found.values(), key=lambda each: (each.now.found is Found.FOLDER, each.path))


def _is_unchanged(read: Read, own: RunWrites) -> bool:
    path, kind, then = read
    now = fingerprints.current(own.view.follow(path), then)
    if kind is ReadKind.STATUS and is_notebook(path) and now.found is then.found:
        return True
    return now.matches(then) or own.lead_from(path, then) or own.are_at(now.ctime_ns)


def _relisted(read: Read, own: RunWrites, with_notebooks: bool) -> list[str]:
    """The entries that have come into a listed folder, or the folder if none can be named."""
    folder, then = read.path, read.fingerprint

    def is_same(names: set[str]) -> bool:
        now = fingerprints.of_listing(names)
        return now.digest == then.digest and (now.size == then.size or not with_notebooks)

    names = set(own.view.names(folder))
    if is_same(names):
        return []
    paths = {name: os.path.join(folder, name) for name in names}
    born = {n: birth_time_ns(p) or fingerprints.look_up(p).ctime_ns for n, p in paths.items()}
    newer = {name for name in names if born[name] >= then.ctime_ns}
    unseen = {name for name in newer if own.are_at(born[name])}
    for now in (names, names - unseen) if unseen else (names,):
        if any(map(is_same, (now, *own.earlier_listings(folder, now)))):
            return []
    added = {
        name
        for name in newer - unseen
        if not (fingerprints.is_clutter(name) or own.wrote(paths[name]))
        and (with_notebooks or not is_notebook(name))
    }
    # A file that is saved by a rename is born again, so check that these are all that is new.
    rest = names - added - unseen
    is_exact = added and any(map(is_same, (rest, *own.earlier_listings(folder, rest))))
    return [paths[name] for name in sorted(added)] if is_exact else [folder]


def _newer(read: Read, own: RunWrites, skipped: Sequence[str]) -> Iterator[str]:
    """The files below a folder that have changed, and the folders that have lost an entry."""
    top, since_ns = read.path, read.fingerprint.ctime_ns
    pending, count = [top], 0
    # A file that is moved in keeps its date, and only its ctime tells. But so does all of a copy.
    is_copy = birth_time_ns(top) > since_ns
    for folder in pending:
        names = fingerprints.names_in(folder)
        if (count := count + len(names)) > MAX_SCANNED:
            yield top
            return
        latest = 0
        for name in names:
            path = os.path.join(folder, name)
            now = fingerprints.look_up(path)
            latest = max(latest, now.ctime_ns)
            if fingerprints.is_clutter(name) or path in skipped:
                continue
            if now.found is Found.FOLDER and not os.path.islink(path):
                pending += [] if is_tool_folder(path) else [path]
                continue
            now = fingerprints.without_idle_log(path, now)
            written_ns = now.mtime_ns if is_copy else now.ctime_ns
            if written_ns >= since_ns and not (
                is_notebook(name)
                or own.are_at(written_ns)
                or own.left(path)
                or own.only_put_back(path, since_ns)
            ):
                yield path
        if read.kind is ReadKind.LOOKUPS:
            continue  # Its listings tell exactly what has gone.
        state = fingerprints.look_up(folder)
        is_explained = latest >= max(since_ns, state.mtime_ns - _SAVE_NS)
        is_own = own.are_at(state.mtime_ns) or own.removed_from(folder) or own.left(folder)
        is_gone = state.found is not Found.FOLDER
        if (is_gone or (state.mtime_ns >= since_ns and not is_explained)) and not is_own:
            yield folder
