"""Find the files that a sandbox must mask, rereading only the folders that changed."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from nbgate.policy.language.document import FILE_NAME
from nbgate.policy.paths import Stamp, stamp
from nbgate.policy.protection import is_env_name
from nbgate.policy.rules.patterns import PathPattern

_NOT_ENTERED = {".git", "node_modules", "__pycache__", "site-packages"}
_NOT_FILES = {"/proc", "/sys", "/dev"}


class _Listing(NamedTuple):
    stamp: Stamp | None
    found: list[str]
    folders: list[str]


class Search:
    """A walk that follows no link and enters no match, git folder or installed packages.

    Folders are skipped by name only. A program could plant a marker such as `pyvenv.cfg` beside a
    file that it wants to see.
    """

    def __init__(self, wanted: Callable[[os.DirEntry[str]], bool]) -> None:
        self._wanted = wanted
        self._listings: dict[str, dict[str, _Listing]] = {}

    def find(
        self,
        top: str,
        skip: Callable[[str], bool],
        depth: int | None,
        most: int | None,
        read: list[str],
    ) -> Iterator[str]:
        """Look in `most` folders, nearest first, down to `depth`. None is no limit.

        Each folder that is looked in is added to `read`.
        """
        before, now = self._listings.get(top, {}), {}
        pending = [(top, 1)]
        for folder, level in islice(pending, most):
            listing = now[folder] = self._list(folder, before.get(folder))
            read.append(folder)
            yield from listing.found
            if depth is None or level < depth:
                pending += [(below, level + 1) for below in listing.folders if not skip(below)]
        self._listings[top] = now

    def _list(self, folder: str, known: _Listing | None) -> _Listing:
        found, folders = [], []
        try:
            mark = stamp(os.stat(folder))
            if known is not None and mark is not None and mark == known.stamp:
                return known
            with os.scandir(folder) as entries:
                for entry in entries:
                    if self._wanted(entry):
                        found.append(entry.path)
                    elif _is_entered(entry):
                        folders.append(entry.path)
        except OSError:
            mark = None
        return _Listing(mark, found, folders)


def _is_entered(entry: os.DirEntry[str]) -> bool:
    return (
        entry.is_dir(follow_symlinks=False)
        and entry.name not in _NOT_ENTERED
        and entry.path not in _NOT_FILES
    )


class Searches:
    def __init__(self) -> None:
        self.protected = Search(lambda e: e.name in (".git", FILE_NAME) or is_env_name(e.name))
        self._globs: dict[PathPattern, Search] = {}

    def matching(self, pattern: PathPattern) -> Search:
        return self._globs.setdefault(pattern, Search(lambda entry: pattern.matches(entry.path)))
