"""Find symlinks along guarded paths, so that a rule also covers the path's resolved name."""

import os
import stat
from collections.abc import Iterable
from itertools import pairwise

from nbgate.policy.paths import Stamp, lineage, stamp

Link = tuple[str, str]
"""A symlink and its resolved target."""


class LinkFinder:
    """Finds the symlinks among some paths and their ancestors, with one stat for each folder."""

    def __init__(self, paths: Iterable[str], resolved: Iterable[str]) -> None:
        """`resolved` folders and their ancestors are known not to be symlinks, and are skipped."""
        known = {folder for path in resolved for folder in lineage(path)}
        self._children: dict[str, set[str]] = {}
        self._seen: dict[str, tuple[Stamp | None, list[str], list[str]]] = {}
        for path in paths:
            for child, parent in pairwise(lineage(path)):
                if child not in known:
                    self._children.setdefault(parent, set()).add(child)
        self._starts = sorted(known & self._children.keys())

    def links(self) -> list[Link]:
        found: list[Link] = []
        folders = list(self._starts)
        for folder in folders:
            links, further = self._look(folder)
            folders += further
            if links:
                found += [(link, os.path.realpath(link)) for link in links]
        return found

    def _look(self, folder: str) -> tuple[list[str], list[str]]:
        try:
            mark = stamp(os.stat(folder))
        except OSError:
            return [], []
        seen = self._seen.get(folder)
        if seen is not None and mark is not None and mark == seen[0]:
            return seen[1], seen[2]
        links, further = [], []
        for child in self._children[folder]:
            try:
                if stat.S_ISLNK(os.lstat(child).st_mode):
                    links.append(child)
            except OSError:
                continue
            if child in self._children:
                further.append(child)
        self._seen[folder] = mark, links, further
        return links, further
