"""List the existing paths that a protection or a rule may guard."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbgate.policy.compiled import Compiled
from nbgate.policy.confining.roots import Roots
from nbgate.policy.confining.search import MaskSearch, Query, Searches
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.paths import within
from nbgate.policy.protection import every_git_control
from nbgate.policy.rules.patterns import PathPattern

MAX_OUTSIDE_FOLDERS = 5000
"""How much of a place outside the root is searched for `.env` files. Shares can be huge."""

_SYSTEM = ("/usr", "/etc", "/opt")
"""Folders that a sandbox may show without being told to."""


class Guarded(NamedTuple):
    path: str
    """As written."""
    pin: str | None = None
    """The folder that, with those above it, must not be renamed if the guard is to last."""


class GuardedPaths:
    def __init__(
        self, compiled: Compiled, searches: Searches, matcher: Matcher, roots: Roots
    ) -> None:
        self._searches = searches
        self._compiled, self._matcher, self._roots = compiled, matcher, roots
        self._workspace = workspace = matcher.workspace
        self.searched: list[str | MaskSearch] = []
        """The searches, and other folders whose entries were read, once this has been iterated."""
        others = [*workspace.folders, *roots.writable, *roots.readable]
        self._areas = [
            area
            for area in dict.fromkeys(others)
            if os.path.isdir(area) and area not in roots.git and not self._is_python(area)
        ]

    def __iter__(self) -> Iterator[Guarded]:
        protection = self._compiled.protection
        for path in (*protection.hidden, *protection.read_only, *self._workspace.python):
            yield Guarded(path, os.path.dirname(path))
        yield from self._by_name()
        yield from (Guarded(path, os.path.dirname(path)) for path in self._roots.git_controls)
        for pattern in dict.fromkeys((*protection.hidden_globs, *self._rule_patterns())):
            if pattern.glob.tail is None:
                yield Guarded(pattern.anchor, os.path.dirname(pattern.anchor))
            else:
                yield from (Guarded(path, pattern.anchor) for path in self._matches(pattern))

    def _rule_patterns(self) -> Iterator[PathPattern]:
        for paths in self._matcher.index.paths.values():
            yield from (
                pattern for placed, pattern in paths.guards if self._matcher.applies(placed)
            )

    def _by_name(self) -> Iterator[Guarded]:
        for area in self._areas:
            most = None if area == self._workspace.root else MAX_OUTSIDE_FOLDERS
            for path in self._find(area, None, most):
                if path.endswith("/.git") and os.path.isdir(path):
                    self.searched += (f"{path}/modules", f"{path}/worktrees")
                    yield from (Guarded(control, path) for control in every_git_control(path))
                else:
                    yield Guarded(path)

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
        workspace = self._workspace
        python = tuple(folder for folder in workspace.python if within(folder, top))
        query = Query(top, pattern, most, python)
        # Where home is the workspace its dot-folders are hidden whole.
        if workspace.contains(top) and within(workspace.home, top):
            dotted = workspace.home.rstrip("/") + "/."
            kept = tuple(folder for folder in workspace.folders if folder.startswith(dotted))
            query = query._replace(dotted=dotted, kept=kept)
        search = MaskSearch(self._searches, query)
        self.searched.append(search)
        return search.found()

    def _is_python(self, path: str) -> bool:
        return _within_any(path, self._workspace.python)


def _within_any(path: str, folders: Sequence[str]) -> bool:
    return any(within(path, folder) for folder in folders)
