"""Sort a change set into what a person would call its changes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nbgate.changes.entries import Entry, Form
from nbgate.core.diff import Fate
from nbgate.diffs.changed import Changed
from nbgate.diffs.registry import GIT


class Item(NamedTuple):
    """One change as a person would count it. A rename is one item."""

    place: int
    changed: Changed
    origin: Changed | None = None
    """The deletion that makes this addition a rename."""

    @property
    def form(self) -> Form | None:
        node = self.changed.entry.after or self.changed.entry.before
        return node.form if node else None

    @property
    def files(self) -> int:
        """A folder with a listing counts as its files."""
        listing = self.changed.entry.listing
        return len(listing.sizes) if listing else 1


Fates = dict[Fate, list[Item]]


def sort_out(changed: Sequence[Changed]) -> tuple[Fates, list[Item]]:
    """The changes by their fate, and apart from them those of git repositories."""
    parents = {each.name.rstrip("/").rpartition("/")[0] for each in changed}
    deleted: list[Item] = []
    added: list[Item] = []
    modified, git = [], []
    for place, each in enumerate(changed):
        before, after = each.entry.before, each.entry.after
        if each.unit is GIT:
            git += [Item(place, each)] if any(part.nodes for part in each.parts) else []
        elif before and after:
            modified.append(Item(place, each))
        # A folder that comes or goes with its files needs no mention.
        elif (node := before or after) and not (node.form is Form.FOLDER and each.name in parents):
            (deleted if before else added).append(Item(place, each))
    renamed = _renames(deleted, [item for item in added if not item.changed.origin])
    renamed_origins = {id(item.origin) for item in renamed}
    renamed += (
        item._replace(origin=_origin_of(item.changed)) for item in added if item.changed.renamed
    )
    renamed_places = {item.place for item in renamed}
    fates = {
        Fate.DELETED: [item for item in deleted if id(item.changed) not in renamed_origins],
        Fate.MODIFIED: modified,
        Fate.RENAMED: renamed,
        Fate.ADDED: [item for item in added if item.place not in renamed_places],
    }
    return {fate: items for fate, items in fates.items() if items}, git


def _origin_of(renamed: Changed) -> Changed:
    return Changed(renamed.origin, Entry(renamed.entry.origin, renamed.renamed, None))


def _renames(deleted: list[Item], added: list[Item]) -> list[Item]:
    """A copy whose original is deleted reads as a rename too.

    Files of the same name are paired first. Empty files are all alike, so need the same name.
    """
    renamed: dict[int, Item] = {}
    for by_name in (True, False) if deleted and added else ():
        taken = {id(item.origin) for item in renamed.values()}
        origins = defaultdict(list)
        for item in reversed(deleted):
            if id(item.changed) not in taken and (key := _content_key(item.changed, by_name)):
                origins[key].append(item.changed)
        for item in added:
            if item.place not in renamed and (
                same := origins.get(_content_key(item.changed, by_name))
            ):
                renamed[item.place] = Item(item.place, item.changed, same.pop())
    return list(renamed.values())


def _content_key(changed: Changed, by_name: bool) -> str:
    node = changed.entry.before or changed.entry.after
    if not node or node.form is not Form.FILE or not node.digest or not (node.size or by_name):
        return ""
    return node.digest + changed.name.rpartition("/")[2] if by_name else node.digest
