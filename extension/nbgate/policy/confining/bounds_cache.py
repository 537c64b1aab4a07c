"""Keep a sandbox's bounds for as long as all that they were worked out from is the same.

Checking that costs a tenth of working them out.
"""

import os
import stat
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from nbgate.policy.confining.search import MaskSearch
from nbgate.policy.paths import stamp

Seen = tuple[str | MaskSearch, ...]

_MAX_KEPT = 64


class Survey(Protocol):
    @property
    def seen(self) -> Seen:
        """The paths, absent ones too, that were looked at, and each search that was made."""


S = TypeVar("S", bound=Survey)


class _Kept(NamedTuple, Generic[S]):
    survey: S
    proof: list[object] | None


class BoundsCache(Generic[S]):
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, _Kept[S]] = {}

    def get(self, key: Hashable, survey: Callable[[], S]) -> S:
        """While nothing has changed, the very same object."""
        kept = self._kept.get(key)
        seen = kept.survey.seen if kept else ()
        # Taken before the survey, so that a change in the middle of it shows next time.
        now = list(_states(seen))
        if kept and now == kept.proof:
            return kept.survey
        made = survey()
        if len(self._kept) >= _MAX_KEPT:
            self._kept.clear()
        self._kept[key] = _Kept(made, now if made.seen == seen else None)
        return made


def _states(paths: Seen) -> Iterator[object]:
    for path in paths:
        if isinstance(path, MaskSearch):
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
