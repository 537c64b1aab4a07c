"""Which of a change set's files a person can take or leave, each by one checkbox."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from nbgate.changes.entries import Entry, folders_above
from nbgate.changes.subset import units_in
from nbgate.core.choices import FOLDER_ALONE, FileChoice
from nbgate.diffs.changed import Changed
from nbgate.diffs.items import Item, sort_out
from nbgate.diffs.outline import section_items
from nbgate.diffs.units import units_of
from nbgate.tools.formatting import backslashed, listed

MAX_PATHS = 5_000
"""How many paths the checkboxes of one card may name. Past that, they name whole folders."""

NameOf = Callable[[str], str]
"""From an absolute path to its name in the workspace."""


@dataclass(frozen=True)
class FileMark:
    """What a card says beside one file. See `FileChoice`."""

    warning: str = ""
    notes: tuple[str, ...] = ()
    ticked: bool = True


def bound_paths(entries: Sequence[Entry], name_of: NameOf) -> list[list[str]]:
    """The groups that a diff shows as one change, such as a dataset, for `subset`."""
    fates, git = sort_out(units_of(_named(entries, name_of)))
    groups = (list(_paths_of(item)) for items in (*fates.values(), git) for item in items)
    return [paths for paths in groups if len(paths) > 1]


def choices_of(
    entries: Sequence[Entry],
    changed: Sequence[Changed],
    name_of: NameOf,
    marks: Mapping[str, FileMark],
) -> tuple[FileChoice, ...]:
    """A choice for each section of the diff of `changed`. Sections that share a unit share one.

    `marks` go by absolute path. With nothing to choose from or to mark, there are no choices.
    """
    sections = {
        key: [path for item in items for path in _paths_of(item)]
        for key, items in section_items(changed).items()
    }
    units = units_in(entries, sections.values())
    keys: dict[str, list[int]] = defaultdict(list)
    for key, paths in sections.items():
        if unit := next((units[path] for path in paths if path in units), None):
            keys[unit].append(key)
    members: dict[str, list[Entry]] = {unit: [] for unit in keys}
    for entry in entries:
        if not entry.is_mtime_only and units.get(entry.path) in members:
            members[units[entry.path]].append(entry)
    if len(members) < 2 and not marks:
        return ()
    names = _bounded(_names(members, name_of))
    return tuple(
        _with_marks(FileChoice(paths=tuple(names[unit]), sections=tuple(keys[unit])), own, marks)
        for unit, own in members.items()
    )


def choices_by_name(entries: Sequence[Entry], name_of: NameOf) -> tuple[FileChoice, ...]:
    """The same, for a list of paths that comes with no diff."""
    return choices_of(entries, _named(entries, name_of), name_of, {})


def _named(entries: Sequence[Entry], name_of: NameOf) -> list[Changed]:
    """As `files_of`, with no contents."""
    return [
        Changed(
            name_of(entry.path),
            replace(entry, before=None) if entry.moved_to else entry,
            origin=entry.origin and name_of(entry.origin),
        )
        for entry in entries
        if not entry.is_mtime_only
    ]


def _paths_of(item: Item) -> Iterator[str]:
    for changed in filter(None, (item.changed, item.origin)):
        yield from (part.entry.path for part in changed.parts or [changed])


def _names(members: dict[str, list[Entry]], name_of: NameOf) -> dict[str, list[str]]:
    """A folder's name stands for all in it, so one whose own mode changes needs another."""

    def name(entry: Entry) -> str:
        is_folder = entry.in_place and entry.path in holders
        return backslashed(name_of(entry.path)) + (FOLDER_ALONE if is_folder else "")

    holders = {f for own in members.values() for entry in own for f in folders_above(entry.path)}
    return {unit: list(map(name, own)) for unit, own in members.items()}


def _bounded(names: dict[str, list[str]]) -> dict[str, list[str]]:
    """Name folders in place of their files, the largest choice first. If need be, name none."""
    excess = sum(map(len, names.values())) - MAX_PATHS
    if excess <= 0:
        return names
    owners: dict[str, set[str]] = defaultdict(set)
    for unit, own in names.items():
        for folder in {folder for name in own for folder in folders_above(name)}:
            owners[folder].add(unit)

    def widest(name: str) -> str:
        return [name, *(f for f in folders_above(name) if len(owners[f]) == 1)][-1]

    for by_folder in (True, False):
        for unit, own in sorted(names.items(), key=lambda pair: -len(pair[1])):
            if excess > 0:
                names[unit] = list(dict.fromkeys(map(widest, own))) if by_folder else []
                excess -= len(own) - len(names[unit])
    return names


def _with_marks(choice: FileChoice, own: list[Entry], marks: Mapping[str, FileMark]) -> FileChoice:
    found = [marks[entry.path] for entry in own if entry.path in marks]
    update = {
        "ticked": all(mark.ticked for mark in found),
        "warning": " ".join(list(dict.fromkeys(m.warning for m in found if m.warning))[:3]),
        "note": listed(list(dict.fromkeys(note for mark in found for note in mark.notes)), 12),
    }
    return choice.model_copy(update=update)
