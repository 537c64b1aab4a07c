"""What each call that has ended keeps on disk, and which calls fit in a budget."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from nbgate.changes.store import blocks, layout, space


class CallUsage:
    """A snapshot of the files and sizes in one call's folder."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.files = space.sizes_in(home)

    @property
    def size(self) -> int:
        """Without its blocks, and without the records that stay when its contents go."""
        names = (name for name in self.files if layout.digest_in(name) or name == layout.UNAPPLIED)
        return sum(self.files[name] for name in names)

    @cached_property
    def blocks(self) -> set[str]:
        return blocks.named_in(self.home)

    def date(self, *names: str) -> float:
        """When the last of these records was written. 0 if it has none of them."""
        try:
            return max((self.home / name).stat().st_mtime for name in self.files.keys() & names)
        except (FileNotFoundError, ValueError):
            return 0

    def drop_unpacked(self, before: float) -> None:
        for name in [name for name in self.files if name.endswith(layout.UNPACKED)]:
            if self.date(name) < before:
                (self.home / name).unlink(missing_ok=True)
                del self.files[name]


class ByteBudget:
    """Admits calls for as long as they fit. A block that several of them share counts once."""

    def __init__(self, room: float) -> None:
        self.room = room
        self._sizes: dict[Path, Mapping[str, int]] = {}
        self._counted: dict[Path, set[str]] = {}

    def admits(self, call: CallUsage) -> bool:
        if self._cost(call) > self.room:
            return False
        self.charge(call)
        return True

    def charge(self, call: CallUsage) -> None:
        self.room -= self._cost(call)
        self._counted[call.home.parent] |= call.blocks

    def _cost(self, call: CallUsage) -> int:
        store = call.home.parent
        new = call.blocks - self._counted.setdefault(store, set())
        if new and store not in self._sizes:
            self._sizes[store] = blocks.sizes(store)
        return call.size + sum(self._sizes[store].get(digest, 0) for digest in new)


def total(calls: Iterable[CallUsage]) -> int:
    budget = ByteBudget(0)
    for call in calls:
        budget.charge(call)
    return int(-budget.room)
