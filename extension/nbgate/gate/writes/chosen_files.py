"""Find the changes that a person has picked, on a card or in a command."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from nbgate.changes.entries import Entry
from nbgate.changes.folder_moves import paths_in
from nbgate.changes.subset import subset
from nbgate.core.choices import FOLDER_ALONE, names_for
from nbgate.core.errors import ToolError
from nbgate.diffs.choices import bound_paths
from nbgate.policy import Policy
from nbgate.policy.paths import normal
from nbgate.tools.change_actions import name_of
from nbgate.tools.formatting import backslashed, short


def approved_entries(entries: Sequence[Entry], only: Sequence[str], policy: Policy) -> list[Entry]:
    """The entries to apply for an answer's `only`."""
    wanted = set(only)

    def is_picked(path: str) -> bool:
        name = backslashed(name_of(path, policy))
        return not wanted.isdisjoint((name + FOLDER_ALONE, *names_for(name)))

    picked = [entry.path for entry in entries if any(map(is_picked, paths_in([entry])))]
    return subset(entries, picked, bound_in(entries, policy))


def bound_in(entries: Sequence[Entry], policy: Policy) -> list[list[str]]:
    """The groups of paths that a card shows as one change."""
    return bound_paths(entries, partial(name_of, policy=policy))


def named_paths(
    paths: Collection[str], names: Sequence[str], policy: Policy, missing: str
) -> set[str]:
    """Those of `paths` that a command names, from the caller's folder or else from the root.

    For a name that matches none, it raises `ToolError` with `missing`, in which `{}` is the name.
    """
    below: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        spellings = {path, backslashed(path)}
        for place in {place for spelling in spellings for place in names_for(spelling)}:
            below[place].append(path)
    found: set[str] = set()
    for name in names:
        action = policy.writing(name)
        places = (normal(action.written or "/"), action.subject, normal(f"{policy.root}/{name}"))
        if not (place := next((place for place in places if place in below), "")):
            raise ToolError(missing.format(short(name)))
        inside = below[place]
        if name.endswith(FOLDER_ALONE):
            inside = [path for path in inside if place in (path, backslashed(path))] or inside
        found.update(inside)
    return found
