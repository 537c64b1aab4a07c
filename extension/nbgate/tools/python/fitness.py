"""Know quickly that a worker still fits, since working out its bounds is most of a warm call."""

import os
import stat
from collections.abc import Callable, Hashable, Iterator

from nbgate.policy.confining.search import Search
from nbgate.policy.paths import stamp

Seen = tuple[str | Search, ...]
Survey = Callable[[], tuple[str | None, Seen]]
"""Gives any reason why the worker does not fit, and the paths that it was worked out from."""


class Fitness:
    """A survey that found a fit holds for as long as all that it looked at is the same."""

    def __init__(self) -> None:
        self._seen: Seen = ()
        self._proof: tuple[Hashable, list[object]] | None = None

    def why_unfit(self, key: Hashable, survey: Survey) -> str | None:
        seen = self._seen
        # Taken before the survey, so that a change in the middle of it shows next time.
        now = (key, list(_states(seen)))
        if now == self._proof:
            return None
        why, self._seen = survey()
        self._proof = now if why is None and self._seen == seen else None
        return why


def _states(paths: Seen) -> Iterator[object]:
    for path in paths:
        if isinstance(path, Search):
            yield path.state()
            continue
        # Most are absent, and this says so without the cost of an exception.
        if not os.access(path, os.F_OK):
            yield None
            continue
        try:
            found = os.stat(path)
        except OSError:
            yield object()
            continue
        # A folder that changed just now has no stamp yet, and is then unlike anything.
        is_folder = stat.S_ISDIR(found.st_mode)
        yield (stamp(found) or object()) if is_folder else (found.st_dev, found.st_ino)
