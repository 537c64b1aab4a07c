"""Narrow an undo to some of the files that its calls changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.apply.in_use import check_unused
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Conflict, Entry, folders_above
from nbgate.changes.files.databases import without_suffix
from nbgate.changes.reversal import Made, reversal
from nbgate.changes.subset import repository_of, subset, units_in


class UndoScope:
    """The changes that an undo will take back. A unit is never split, even across calls."""

    def __init__(self, done: Sequence[Made], together: Sequence[Sequence[str]] = ()) -> None:
        """`done` is oldest first. `together` is as for `subset`."""
        self.done, self._together = list(done), together
        self.skipped: list[Conflict] = []
        """For each unit that `skip_conflicts` left out, why."""

    @property
    def paths(self) -> set[str]:
        return {entry.path for call in self.done for entry in call.made}

    def has_more_than(self, path: str) -> bool:
        """Whether `skip_conflicts` could leave out the unit at this path, and have others left."""
        units = units_in(self._inverse(), self._together)
        return _unit_at(path, units) is not None and len(set(units.values())) > 1

    def narrow(self, paths: Collection[str]) -> None:
        """Keep only these absolute paths, with what they bring along."""
        chosen = {entry.path for entry in subset(self._inverse(), paths, self._together)}
        self.done = [
            call._replace(made=[entry for entry in call.made if entry.path in chosen])
            for call in self.done
        ]

    def skip_conflicts(self, into: ChangeSet, workspace: Sequence[str]) -> None:
        """Leave out each unit that cannot be restored now. Raises any `Conflict` of no one unit."""
        with suppress(Conflict):
            _check(self.done, into, workspace)
            return
        units = units_in(self._inverse(), self._together)
        blocked = dict(self._blocked_alone(units, into))
        while True:
            self.narrow([path for path, unit in units.items() if unit not in blocked])
            try:
                _check(self.done, into, workspace)
                break
            except Conflict as conflict:
                unit = _unit_at(conflict.path, units)
                if unit is None or unit in blocked:
                    raise
                blocked[unit] = conflict
        self.skipped = sorted(blocked.values(), key=lambda conflict: conflict.path)

    def _blocked_alone(
        self, units: dict[str, str], into: ChangeSet
    ) -> Iterable[tuple[str, Conflict]]:
        """One pass finds most conflicts, where trying the whole again for each would be slow."""
        calls: dict[str, dict[int, Made]] = defaultdict(dict)
        for number, call in enumerate(self.done):
            for entry in (entry for entry in call.made if entry.path in units):
                own = calls[units[entry.path]].setdefault(number, Made(call.contents, []))
                own.made.append(entry)
        for unit, done in calls.items():
            try:
                fitted(reversal(list(done.values()), into), skip_done=True)
            except Conflict as conflict:
                yield unit, conflict

    def _inverse(self) -> list[Entry]:
        return [entry.inverse() for call in reversed(self.done) for entry in call.made]


def _check(done: Sequence[Made], into: ChangeSet, workspace: Sequence[str]) -> None:
    check_unused(fitted(reversal(done, into, workspace), skip_done=True), into.contents)


def _unit_at(path: str, units: dict[str, str]) -> str | None:
    """A conflict may name a database's log, a repository's lock or a stray file in a folder."""
    near = (path, without_suffix(path), *folders_above(path))
    if found := next((units[each] for each in near if each in units), None):
        return found
    repository = repository_of(path)
    return next(
        (u for p, u in units.items() if repository and repository_of(p) == repository), None
    )
