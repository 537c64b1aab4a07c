"""Work out the renames that carry out a change set. The same entries always give the same plan.

First, each path that is renamed, or deleted from a renamed folder, is moved to a temporary name (a
"lift"). Then each topmost changed path is exchanged for its new version (a "swap"). Temporary names
are in the nearest folder that the change set does not move.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from nbgate.changes.entries import Entry, folders_above

TEMPORARY = ".nbgate-"
"""How every temporary name starts."""


@dataclass
class Removal:
    """A path that leaves its place for a temporary name."""

    path: str
    aside: str
    discarded: list[Entry]
    """The entries that are deleted with it. Empty if it is being renamed."""


@dataclass
class Swap:
    """A path whose old version is moved aside and whose new version is renamed into place."""

    path: str
    old: Removal | None = None
    new: str = ""
    """The temporary name of what moves in, if anything does."""
    built: list[Entry] = field(default_factory=list)
    """What is made under that name. Empty if it was lifted from another place."""


@dataclass
class Rewrite:
    """A file that keeps its inode. Both versions lie beside it until that is done."""

    entry: Entry
    stem: str


class RenamePlan:
    """The ordered lifts, swaps and in-place rewrites that apply a list of entries."""

    def __init__(self, entries: Sequence[Entry], token: str, rewritten: Collection[str]) -> None:
        """`entries` must come from `conflicts.fitted`, which sorts them."""
        self._token = token
        self._changing = {e.path: e for e in entries if not (e.in_place or e.path in rewritten)}
        self._removals: dict[str, Removal] = {}
        self._arrivals: dict[str, Swap] = {}
        self.lifts: list[Removal] = []
        """Each before the folder that holds it."""
        self.swaps: list[Swap] = []
        """Each after the folder that holds it."""
        self.rewrites = [
            Rewrite(entry, self._temporary(entry.path, f"r{number}"))
            for number, entry in enumerate(e for e in entries if e.path in rewritten)
        ]
        for entry in self._changing.values():
            if entry.before is not None:
                self._plan_lift(entry)
        self.lifts.reverse()
        for entry in self._changing.values():
            self._plan_swap(entry)

    @property
    def folders(self) -> set[str]:
        """The folders that contain the temporary names."""
        names = [lift.aside for lift in self.lifts] + [each.stem for each in self.rewrites]
        names += (swap.old.aside if swap.old else swap.new for swap in self.swaps)
        return set(map(os.path.dirname, names))

    def source_of(self, entry: Entry) -> Entry | None:
        """The other half of a rename that ends at this entry."""
        source = self._changing.get(entry.origin)
        return source if source is not None and source.moved_to == entry.path else None

    def _plan_lift(self, entry: Entry) -> None:
        folder, name = os.path.split(entry.path)
        parent = self._changing.get(folder)
        if entry.moved_to:
            if not (parent and entry.moved_to == f"{parent.moved_to}/{name}" and parent.moved_to):
                self._lift(entry, [])
        elif parent and not parent.moved_to:
            if folder in self._removals:
                self._removals[entry.path] = self._removals[folder]
                self._removals[folder].discarded.append(entry)
        elif self._top(entry.path) != entry.path:
            self._lift(entry, [entry])
        else:
            self._removals[entry.path] = Removal(entry.path, "", [entry])

    def _lift(self, entry: Entry, discarded: list[Entry]) -> None:
        aside = self._temporary(entry.path, f"m{len(self.lifts)}.old")
        self.lifts.append(Removal(entry.path, aside, discarded))
        self._removals[entry.path] = self.lifts[-1]

    def _plan_swap(self, entry: Entry) -> None:
        path, source = entry.path, self.source_of(entry)
        swap, stem = Swap(path), self._temporary(path, str(len(self.swaps)))
        if (removal := self._removals.get(path)) and not removal.aside:
            swap.old, removal.aside = removal, f"{stem}.old"
        if source is not None:
            lift = self._removals.get(source.path)
            swap.new = lift.aside if lift else ""  # Otherwise it moves with its parent folder.
        elif entry.after is not None:
            holder = self._arrivals.get(os.path.dirname(path), swap)
            holder.new = holder.new or f"{stem}.new"
            holder.built.append(entry)
            self._arrivals[path] = holder
        if swap.old or swap.new:
            self.swaps.append(swap)

    def _top(self, path: str) -> str:
        """The topmost changing path at or above this one."""
        return [path, *(each for each in folders_above(path) if each in self._changing)][-1]

    def _temporary(self, path: str, name: str) -> str:
        return f"{os.path.dirname(self._top(path))}/{TEMPORARY}{self._token}-{name}"
