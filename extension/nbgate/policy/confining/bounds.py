"""Turn policy into the paths that a sandbox shows, keeps read-only and hides."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from pathlib import Path

from nbgate.core.action import Action, ActionKind
from nbgate.policy.compiled import CompiledPolicy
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
"""Each sibling of a new file needs a read-only mount, so a fuller folder stays read-only."""


class Writes(Enum):
    """How a program's writes to the workspace are kept within policy."""

    JUDGED = "judged"
    """Each write is staged or paused, and judged as it happens."""
    DIRECT = "direct"
    """The call was judged as a whole. Paths under deny or ask rules are read-only."""
    ON_REQUEST = "on request"
    """Everything is read-only except the paths that the call asked for."""


@dataclass(frozen=True)
class Bounds:
    """The filesystem access that policy gives a sandbox.

    Paths are resolved, and each is in at most one list. The most specific path wins.
    """

    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    read_only: tuple[Path, ...]
    """Read-only paths inside a writable folder."""
    hidden: tuple[Path, ...]
    """Includes paths outside the lists above, since a sandbox also shows system folders."""
    pinned: tuple[Path, ...]
    """Writable folders that must not be renamed or removed."""
    links: Mapping[Path, Path]
    """Symlinks outside the lists above that lead into them, mapped to their targets."""
    barred: tuple[ForbiddenName, ...]
    """The names that a program must not create in a writable folder."""
    seen: Seen = field(default=(), compare=False)


class _Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class BoundsBuilder:
    """Computes the `Bounds` of one call.

    It finds the access at every path where access could change, and lists the paths whose access
    differs from that of their parent.
    """

    def __init__(
        self,
        compiled: CompiledPolicy,
        searches: Searches,
        visibility: Visibility,
        widen: Sequence[Action],
        installing: bool,
        read_only: bool,
        sealed: bool,
    ) -> None:
        self._compiled, self._visibility, self._workspace = (
            compiled,
            visibility,
            visibility.workspace,
        )
        self._max_access = _Access.READ if read_only else _Access.WRITE
        self._sealed = sealed
        self._searches = searches
        self._roots = Roots(compiled, visibility.workspace, widen, installing)
        self._asked = {action.subject for action in widen}
        self._listed: dict[str, _Access] = {}
        self._opened: dict[str, str] = {}
        self._seen: list[str | MaskSearch] = [*self._roots.written, f"{self._workspace.root}/.git"]
        self._seen += (f"{common}/worktrees" for common in self._roots.git[1:])

    def bounds(self) -> Bounds:
        self._create_guarded_folders()
        points, pins = self._points()
        groups: dict[str, list[str]] = {
            "readable": [],
            "writable": [],
            "read_only": [],
            "hidden": [],
        }
        for path in sorted(points, key=len):
            access, inherited = self._access(path, points[path]), self._inherited(path)
            if access is inherited or not (
                access or inherited or self._is_hidden(path, points[path])
            ):
                continue
            self._listed[path] = access
            read = "read_only" if inherited is _Access.WRITE else "readable"
            groups[("hidden", read, "writable")[access]].append(path)
        return Bounds(
            readable=_paths(groups["readable"]),
            writable=_paths(groups["writable"]),
            read_only=_paths(groups["read_only"]),
            hidden=_paths(groups["hidden"]),
            pinned=_paths(self._pinned(pins)),
            links=self._links(),
            barred=ForbiddenNameRules(self._compiled, self._visibility, self._roots).all(),
            seen=tuple(dict.fromkeys(self._seen)),
        )

    def _create_guarded_folders(self) -> None:
        """Create the git hooks and user config folders, so that they can be made read-only.

        Otherwise a program could create them, in a sandbox that cannot forbid new names.
        """
        git = self._roots.git[-1] if self._roots.git else f"{self._workspace.root}/.git"
        for folder in (f"{git}/hooks", self._compiled.user_folder):
            if self._given(os.path.dirname(os.path.realpath(folder))) is _Access.WRITE:
                with contextlib.suppress(OSError):
                    os.mkdir(folder, 0o700)

    def _points(self) -> tuple[dict[str, set[str]], list[tuple[str, str]]]:
        """Return the paths where access could change, and the (path, folder to pin) pairs.

        Each resolved path is mapped to the unresolved names that lead to it.
        """
        roots, workspace = self._roots, self._workspace
        given = (*workspace.folders, *roots.writable, *roots.readable, *self._dot_entries())
        names = [
            *given,
            *(action.written or action.subject for action in self._visibility.approved),
        ]
        names += self._open_for_new_files()
        pins = []
        user = self._compiled.user_folder
        guarded = GuardedPaths(self._compiled, self._searches, self._visibility.matcher, roots)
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
        """Make the folder of an approved new file writable, keeping its other entries read-only."""
        for action in self._visibility.approved:
            folder = next(filter(os.path.lexists, lineage(action.subject)))
            if action.kind is not ActionKind.WRITE or folder == action.subject:
                continue
            if self._visibility.blocks(ActionKind.WRITE, self._workspace.names(folder)):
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
            return self._max_access if is_open else _Access.READ
        if self._is_under(path, self._roots.writable):
            return self._max_access
        return _Access.READ if self._is_under(path, self._roots.readable) else _Access.NONE

    def _is_under(self, path: str, roots: Iterable[str]) -> bool:
        # A root inside the workspace grants nothing extra, not even home's dotfiles.
        return any(within(path, root) and not self._workspace.contains(root) for root in roots)

    def _access(self, path: str, written: set[str]) -> _Access:
        names = self._workspace.names(path, *written)
        if self._is_lent(path) and not self._visibility.rules_block(ActionKind.READ, names):
            return _Access.READ
        access = self._given(path)
        if access is _Access.NONE or self._is_hidden(path, written):
            return _Access.NONE
        if any(within(path, folder) for folder in self._roots.installed):
            is_read_only = self._visibility.rules_block(ActionKind.WRITE, names)
            return (
                _Access.READ if is_read_only or path.endswith(f"/{FILE_NAME}") else self._max_access
            )
        return (
            _Access.READ if access is _Access.WRITE and self._is_read_only(path, names) else access
        )

    def _is_lent(self, path: str) -> bool:
        is_listed = any(within(path, lent) for lent in self._roots.lent)
        return is_listed and not self._compiled.protection.is_jupyters(path)

    def _is_read_only(self, path: str, names: PathNames) -> bool:
        if path in self._roots.git:
            # Only the `.git` entry itself is protected, not everything inside it.
            return self._visibility.rules_block(ActionKind.WRITE, names)
        user = os.path.realpath(self._compiled.user_folder)
        return (
            (within(path, user) and not within(self._workspace.root, user))
            or any(within(path, control) for control in self._roots.git_controls)
            or self._visibility.blocks(ActionKind.WRITE, names, self._opened.get(path))
        )

    def _is_hidden(self, path: str, written: set[str]) -> bool:
        return self._visibility.blocks(ActionKind.READ, self._workspace.names(path, *written))

    def _inherited(self, path: str) -> _Access | None:
        """The access that `path` inherits from the nearest ancestor listed so far, if any."""
        return next((self._listed[p] for p in lineage(path) if p in self._listed), None)

    def _pinned(self, pins: list[tuple[str, str]]) -> set[str]:
        folders = {
            folder
            for path, pin in pins
            if self._listed.get(path, _Access.WRITE) is not _Access.WRITE
            for folder in lineage(pin)
        }
        return {f for f in folders if f not in self._listed and self._inherited(f) is _Access.WRITE}

    def _links(self) -> dict[Path, Path]:
        links = {link for path in self._roots.written for link in links_on_the_way(path)}
        return {
            Path(link): Path(os.path.realpath(link))
            for link in sorted(links)
            if not self._inherited(link)
        }


def _paths(paths: Iterable[str]) -> tuple[Path, ...]:
    return tuple(map(Path, sorted(paths)))
