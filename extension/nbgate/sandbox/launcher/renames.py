"""Remember a program's renames and hard links, to tell which file it reads under a new name."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator


class Renames:
    """They are noted as they are tried, so a name that this gives may never have been the one."""

    def __init__(self) -> None:
        self.count = 0
        self._sources: dict[str, list[tuple[int, str]]] = defaultdict(list)
        """For each new name, the old ones in order, each with the number of its rename."""

    def note(self, pairs: list[tuple[str, str]]) -> None:
        """The old and the new names of one syscall."""
        self.count += 1
        for old, new in pairs:
            self._sources[new].append((self.count, old))

    def earlier_names(self, path: str) -> Iterator[tuple[int, str]]:
        """What was at `path` had each of these names until the rename with that number."""
        number = self.count + 1
        while self.count and (last := max(self._last_into(path, number), default=None)):
            yield last
            number, path = last

    def _last_into(self, path: str, before: int) -> Iterator[tuple[int, str]]:
        """The last rename to `path` or to each folder above it, with the name that `path` had."""
        top = path
        while top:
            sources = self._sources.get(top, [])
            if place := bisect_left(sources, (before, "")):
                number, old = sources[place - 1]
                yield number, old + path[len(top) :]
            top = top.rpartition("/")[0]
