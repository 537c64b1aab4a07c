"""Find the links on the way to guarded paths, so that a guard holds under either name."""

import os
import stat
from collections.abc import Iterable
from itertools import pairwise

from nbgate.policy.paths import Stamp, lineage, stamp

Link = tuple[str, str]
"""A link, and the resolved path that it leads to."""


class LinkFinder:
    """Costs one stat for each folder on the way, however many paths lie in it."""

    def __init__(self, paths: Iterable[str], resolved: Iterable[str]) -> None:
        """There is no need to look at the way to `resolved` folders, which holds no link."""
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
