"""Cache a sandbox's bounds until one of the paths that they were computed from changes.

Validating a cache entry costs a tenth of recomputing it.
"""

import os
import stat
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from nbgate.policy.confining.search import MaskSearch
from nbgate.policy.paths import stamp
from nbgate.policy.secret_files import is_secret_file

Seen = tuple[str | MaskSearch, ...]

_MAX_ENTRIES = 64


class HasDependencies(Protocol):
    """A computed value that knows which paths it depends on."""

    @property
    def seen(self) -> Seen:
        """The paths that were examined, including absent ones, and the searches that were run."""


S = TypeVar("S", bound=HasDependencies)


class _CacheEntry(NamedTuple, Generic[S]):
    value: S
    states: list[object] | None


class BoundsCache(Generic[S]):
    """Caches bounds by key, and validates them against the filesystem. Thread-safe."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _CacheEntry[S]] = {}

    def get(self, key: Hashable, compute: Callable[[], S]) -> S:
        """Return the cached object for `key` if it is still valid, or else call `compute`."""
        entry = self._entries.get(key)
        seen = entry.value.seen if entry else ()
        # Taken before computing, so that a change during the computation is noticed next time.
        now = list(_states(seen))
        if entry and now == entry.states:
            return entry.value
        value = compute()
        if len(self._entries) >= _MAX_ENTRIES:
            self._entries.clear()
        self._entries[key] = _CacheEntry(value, now if value.seen == seen else None)
        return value


def _states(paths: Seen) -> Iterator[object]:
    for path in paths:
        if isinstance(path, MaskSearch):
            yield path.state()
            continue
        # Most of the paths are absent, and os.access says so without raising.
        if not os.access(path, os.F_OK):
            yield None
            continue
        try:
            found = os.stat(path)
        except OSError:
            yield object()
            continue
        if stat.S_ISDIR(found.st_mode):
            # A folder that changed just now has no stamp. A new object() never compares equal.
            yield stamp(found) or object()
        else:
            # An edit in place can put a secret into a file such as `profiles.yml`.
            yield found.st_dev, found.st_ino, is_secret_file(path)
