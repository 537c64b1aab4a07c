"""List the existing paths that a built-in protection or a deny or ask rule may cover."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from nbgate.policy.compiled import CompiledPolicy
from nbgate.policy.confining.roots import Roots
from nbgate.policy.confining.search import MaskSearch, Query, Searches
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.paths import within
from nbgate.policy.protection import every_git_control, python_folders
from nbgate.policy.rules.patterns import PathPattern
from nbgate.policy.workspace import Workspace

MAX_OUTSIDE_FOLDERS = 5000
"""Limits the search for secret files outside the workspace root. Network shares can be huge."""

_SYSTEM = ("/usr", "/etc", "/opt")
"""System folders that a sandbox may show by default."""
_environment = lru_cache(maxsize=64)(python_folders)
"""The folders that a search skips. Every call searches, and resolving them takes longer."""


class GuardedPath(NamedTuple):
    """A path that may have to be hidden or made read-only."""

    path: str
    """With symlinks unresolved."""
    pin: str | None = None
    """The folder that, with its ancestors, must not be renamed, or the path would escape."""


class GuardedPaths:
    """Iterates over the paths that may have to be hidden or made read-only for one call."""

    def __init__(
        self, compiled: CompiledPolicy, searches: Searches, matcher: Matcher, roots: Roots
    ) -> None:
        self._searches = searches
        self._compiled, self._matcher, self._roots = compiled, matcher, roots
        self._workspace = workspace = matcher.workspace
        self.searched: list[str | MaskSearch] = []
        """The searches run and folders listed while iterating. The bounds cache depends on them."""
        others = [*workspace.folders, *roots.writable, *roots.readable]
        self._areas = [
            area
            for area in dict.fromkeys(others)
            if os.path.isdir(area) and area not in roots.git and not self._is_python(area)
        ]

    def __iter__(self) -> Iterator[GuardedPath]:
        protection = self._compiled.protection
        for path in (*protection.hidden, *protection.read_only, *self._workspace.python):
            yield GuardedPath(path, os.path.dirname(path))
        yield from self._by_name()
        yield from (GuardedPath(path, os.path.dirname(path)) for path in self._roots.git_controls)
        for pattern in dict.fromkeys((*protection.hidden_globs, *self._rule_patterns())):
            if pattern.glob.tail is None:
                yield GuardedPath(pattern.anchor, os.path.dirname(pattern.anchor))
            else:
                yield from (GuardedPath(path, pattern.anchor) for path in self._matches(pattern))

    def _rule_patterns(self) -> Iterator[PathPattern]:
        for paths in self._matcher.index.paths.values():
            yield from (
                pattern for placed, pattern in paths.guards if self._matcher.applies(placed)
            )

    def _by_name(self) -> Iterator[GuardedPath]:
        for area in self._areas:
            most = None if area == self._workspace.root else MAX_OUTSIDE_FOLDERS
            for path in self._find(area, None, most):
                if path.endswith("/.git") and os.path.isdir(path):
                    self.searched += (f"{path}/modules", f"{path}/worktrees")
                    yield from (GuardedPath(control, path) for control in every_git_control(path))
                else:
                    yield GuardedPath(path)

    def _matches(self, pattern: PathPattern) -> Iterator[str]:
        anchor = os.path.realpath(pattern.anchor)
        tops = [name for area in self._areas for name in self._workspace.names(area).every]
        tops += [name for name in self._roots.written if os.path.realpath(name) in self._areas]
        tops = [top for top in tops if within(top, pattern.anchor)]
        if _within_any(anchor, (*self._areas, *self._workspace.python, *_SYSTEM)):
            tops.append(pattern.anchor)
        for top in dict.fromkeys(tops):
            if pattern.covers(top):
                yield top
            else:
                yield from self._find(top, pattern, None)

    def _find(self, top: str, pattern: PathPattern | None, most: int | None) -> list[str]:
        search = MaskSearch(self._searches, query_for(self._workspace, top, pattern, most))
        self.searched.append(search)
        return search.found()

    def _is_python(self, path: str) -> bool:
        return _within_any(path, self._workspace.python)


def query_for(
    workspace: Workspace, top: str, pattern: PathPattern | None, most: int | None
) -> Query:
    environment = _environment(workspace.caller.interpreter, workspace.root, workspace.home)
    query = Query(top, pattern, most, tuple(f for f in environment if within(f, top)))
    # If home is the workspace, its dot-folders are hidden entirely, so skip them.
    if workspace.contains(top) and within(workspace.home, top):
        dotted = workspace.home.rstrip("/") + "/."
        included = tuple(folder for folder in workspace.folders if folder.startswith(dotted))
        query = query._replace(dotted=dotted, included=included)
    return query


def _within_any(path: str, folders: Sequence[str]) -> bool:
    return any(within(path, folder) for folder in folders)
