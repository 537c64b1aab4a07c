"""Turn policy into the paths that a sandbox shows, keeps read-only and hides."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from pathlib import Path

from nbgate.core.action import Action, ActionKind
from nbgate.policy.compiled import Compiled
from nbgate.policy.confining.bounds_cache import Seen
from nbgate.policy.confining.forbidden_names import ForbiddenName, ForbiddenNameRules
from nbgate.policy.confining.guarded import GuardedPaths
from nbgate.policy.confining.roots import Roots
from nbgate.policy.confining.search import MaskSearch, Searches
from nbgate.policy.confining.visibility import Visibility
from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.paths import lineage, links_on_the_way, within
from nbgate.policy.rules.index import PathNames

MAX_BESIDE_NEW_FILE = 1000
"""Each costs a mount. A fuller folder stays read-only."""


class Writes(Enum):
    """How a program's writes to the workspace are kept within policy."""

    JUDGED = "judged"
    """Each is staged or paused, and judged as it happens."""
    DIRECT = "direct"
    """The call was judged as a whole, and what rules guard is read-only."""
    ON_REQUEST = "on request"
    """All is read-only but what the call asked for."""


@dataclass(frozen=True)
class Bounds:
    """Resolved paths, each in one list at most. In the sandbox the most specific path wins."""

    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    read_only: tuple[Path, ...]
    """Within something writable."""
    hidden: tuple[Path, ...]
    """Also those outside all of the above, since a sandbox shows the system's folders too."""
    pinned: tuple[Path, ...]
    """Writable folders that must not be renamed or removed."""
    links: Mapping[Path, Path]
    """The links, outside all of the above, through which programs reach them."""
    barred: tuple[ForbiddenName, ...]
    """The names that must not be made in what is writable."""
    seen: Seen = field(default=(), compare=False)


class _Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Surveyor:
    """Works out the access at each path where it can change, and keeps those where it does."""

    def __init__(
        self,
        compiled: Compiled,
        searches: Searches,
        reach: Visibility,
        widen: Sequence[Action],
        installing: bool,
        read_only: bool,
        sealed: bool,
    ) -> None:
        self._compiled, self._reach, self._workspace = compiled, reach, reach.workspace
        self._most = _Access.READ if read_only else _Access.WRITE
        self._sealed = sealed
        self._search_cache = searches
        self._roots = Roots(compiled, reach.workspace, widen, installing)
        self._asked = {action.subject for action in widen}
        self._kept: dict[str, _Access] = {}
        self._opened: dict[str, str] = {}
        self._seen: list[str | MaskSearch] = [*self._roots.written, f"{self._workspace.root}/.git"]
        self._seen += (f"{common}/worktrees" for common in self._roots.git[1:])

    def bounds(self) -> Bounds:
        self._make_places_to_guard()
        points, pins = self._points()
        groups: dict[str, list[str]] = {"readable": [], "writable": [], "kept": [], "hidden": []}
        for path in sorted(points, key=len):
            access, around = self._access(path, points[path]), self._around(path)
            if access is around or not (access or around or self._is_barred(path, points[path])):
                continue
            self._kept[path] = access
            read = "kept" if around is _Access.WRITE else "readable"
            groups[("hidden", read, "writable")[access]].append(path)
        return Bounds(
            readable=_paths(groups["readable"]),
            writable=_paths(groups["writable"]),
            read_only=_paths(groups["kept"]),
            hidden=_paths(groups["hidden"]),
            pinned=_paths(self._pinned(pins)),
            links=self._links(),
            barred=ForbiddenNameRules(self._compiled, self._reach, self._roots).all(),
            seen=tuple(dict.fromkeys(self._seen)),
        )

    def _make_places_to_guard(self) -> None:
        """Where a sandbox cannot bar names, a program could otherwise make these."""
        git = self._roots.git[-1] if self._roots.git else f"{self._workspace.root}/.git"
        for folder in (f"{git}/hooks", self._compiled.user_folder):
            if self._given(os.path.dirname(os.path.realpath(folder))) is _Access.WRITE:
                with contextlib.suppress(OSError):
                    os.mkdir(folder, 0o700)

    def _points(self) -> tuple[dict[str, set[str]], list[tuple[str, str]]]:
        """Resolved paths with the names they were met by, and each one's folder to pin."""
        roots, workspace = self._roots, self._workspace
        given = (*workspace.folders, *roots.writable, *roots.readable, *self._dot_entries())
        names = [*given, *(action.written or action.subject for action in self._reach.approved)]
        names += self._open_for_new_files()
        pins = []
        user = self._compiled.user_folder
        guarded = GuardedPaths(self._compiled, self._search_cache, self._reach.matcher, roots)
        for path, pin in (*guarded, (user, os.path.dirname(user))):
            self._seen.append(path)
            if os.path.lexists(path):
                names.append(path)
                if pin is not None:
                    pins.append((os.path.realpath(path), os.path.realpath(pin)))
        self._seen += (*names, *guarded.searched)
        points: dict[str, set[str]] = {}
        for name in names:
            resolved = os.path.realpath(name)
            if resolved in self._asked or os.path.exists(resolved):
                points.setdefault(resolved, set()).add(name)
        return points, pins

    def _open_for_new_files(self) -> Iterator[str]:
        """An approved new file needs a writable folder. All that is in it stays read-only."""
        for action in self._reach.approved:
            folder = next(filter(os.path.lexists, lineage(action.subject)))
            if action.kind is not ActionKind.WRITE or folder == action.subject:
                continue
            if self._reach.bars(ActionKind.WRITE, self._workspace.names(folder)):
                with contextlib.suppress(OSError), os.scandir(folder) as entries:
                    inside = [entry.path for entry in entries if not entry.is_symlink()]
                    if len(inside) <= MAX_BESIDE_NEW_FILE:
                        self._opened[folder] = action.subject
                        yield from (folder, *inside)

    def _dot_entries(self) -> list[str]:
        home = self._workspace.home
        if not (self._workspace.contains(home) and os.path.isdir(home)):
            return []
        with os.scandir(home) as entries:
            return [e.path for e in entries if e.name.startswith(".") and not e.is_symlink()]

    def _given(self, path: str) -> _Access:
        if self._workspace.contains(path):
            is_open = not self._sealed or any(within(path, p) for p in self._roots.writable)
            return self._most if is_open else _Access.READ
        if self._is_under(path, self._roots.writable):
            return self._most
        return _Access.READ if self._is_under(path, self._roots.readable) else _Access.NONE

    def _is_under(self, path: str, roots: Iterable[str]) -> bool:
        # A root that the workspace holds anyway adds nothing, not even home's dot-entries.
        return any(within(path, root) and not self._workspace.contains(root) for root in roots)

    def _access(self, path: str, written: set[str]) -> _Access:
        names = self._workspace.names(path, *written)
        if self._is_lent(path) and not self._reach.rules_bar(ActionKind.READ, names):
            return _Access.READ
        access = self._given(path)
        if access is _Access.NONE or self._is_barred(path, written):
            return _Access.NONE
        if any(within(path, folder) for folder in self._roots.installed):
            is_kept = self._reach.rules_bar(ActionKind.WRITE, names)
            return _Access.READ if is_kept or path.endswith(f"/{FILE_NAME}") else self._most
        return _Access.READ if access is _Access.WRITE and self._is_kept(path, names) else access

    def _is_lent(self, path: str) -> bool:
        is_listed = any(within(path, lent) for lent in self._roots.lent)
        return is_listed and not self._compiled.protection.is_jupyters(path)

    def _is_kept(self, path: str, names: PathNames) -> bool:
        if path in self._roots.git:
            # What is protected under the name `.git` is the entry, and not all that it holds.
            return self._reach.rules_bar(ActionKind.WRITE, names)
        user = os.path.realpath(self._compiled.user_folder)
        return (
            (within(path, user) and not within(self._workspace.root, user))
            or any(within(path, control) for control in self._roots.git_controls)
            or self._reach.bars(ActionKind.WRITE, names, self._opened.get(path))
        )

    def _is_barred(self, path: str, written: set[str]) -> bool:
        return self._reach.bars(ActionKind.READ, self._workspace.names(path, *written))

    def _around(self, path: str) -> _Access | None:
        """The access that `path` has from the paths kept so far, if any of them holds it."""
        return next((self._kept[p] for p in lineage(path) if p in self._kept), None)

    def _pinned(self, pins: list[tuple[str, str]]) -> set[str]:
        folders = {
            folder
            for path, pin in pins
            if self._kept.get(path, _Access.WRITE) is not _Access.WRITE
            for folder in lineage(pin)
        }
        return {f for f in folders if f not in self._kept and self._around(f) is _Access.WRITE}

    def _links(self) -> dict[Path, Path]:
        links = {link for path in self._roots.written for link in links_on_the_way(path)}
        return {
            Path(link): Path(os.path.realpath(link))
            for link in sorted(links)
            if not self._around(link)
        }


def _paths(paths: Iterable[str]) -> tuple[Path, ...]:
    return tuple(map(Path, sorted(paths)))
