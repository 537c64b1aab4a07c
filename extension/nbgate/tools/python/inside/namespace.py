"""One set of variables, with what is known of each: its fingerprint and what it shares."""

import sys
import types
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from . import pickling
from .cells import Cells
from .names import ANY, StepNames
from .reach import Reachable, is_named_class

QUICK_BYTES = 4 * 2**20
"""Outside a named run, a larger variable is not fingerprinted, so any use counts as a change."""


@dataclass(eq=False)
class VariableState:
    """One state of a variable. A change makes a new entry. It does not keep the value alive."""

    identity: int
    reach: Reachable
    fingerprint: str | None = None
    problem: str = ""
    """Why it cannot be pickled, once that has been tried."""


class Namespace:
    """The variables of the caller's own calls, or of one conversation or agent."""

    def __init__(self) -> None:
        # A real module, so that pickle and process pools find what the code defines.
        self._module = types.ModuleType("__main__")
        self.variables = vars(self._module)
        self.cells = Cells(self.variables)
        self.entries: dict[str, VariableState] = {}
        self.gone: dict[str, str] = {}
        """Each variable that was deleted or could not be restored, and in the second case why."""
        self.ignored = {*self.variables, "__builtins__", "__annotations__", "__warningregistry__"}

    def activate(self) -> None:
        sys.modules["__main__"] = self._module

    def refresh(self) -> set[str]:
        """Bring the entries up to date. Returns the names that are new, rebound or deleted."""
        now = {n: v for n, v in self.variables.copy().items() if type(n) is str}
        deleted = self.entries.keys() - now.keys()
        self.remove(dict.fromkeys(deleted, ""))
        rebound = {
            name
            for name, value in now.items()
            if name not in self.ignored
            and (name not in self.entries or self.entries[name].identity != id(value))
        }
        self.renew(rebound)
        return deleted | rebound

    def renew(self, names: Iterable[str]) -> None:
        for name in names:
            value = self.variables[name]
            self.entries[name] = VariableState(id(value), Reachable(value, self.variables))
            self.gone.pop(name, None)

    def assign(self, values: Mapping[str, object]) -> None:
        self.variables.update(values)
        self.renew(values)

    def widen(self, names: Iterable[str], sources: Collection[Reachable]) -> None:
        """Assume that variables too large to walk alias everything in `sources`."""
        for reach in (self.entries[name].reach for name in names):
            for source in sources if reach.is_partial else ():
                reach.assume(source)

    def remove(self, reasons: Mapping[str, str]) -> None:
        for name in reasons:
            self.variables.pop(name, None)
            self.entries.pop(name, None)
        self.gone.update(reasons)

    def clear(self) -> None:
        self.remove(dict.fromkeys(self.variables.keys() - self.ignored, ""))
        self.gone = {}

    def usable(self, code: StepNames) -> set[str]:
        """The names that code can read: directly, or through a function or class that it uses."""
        found: set[tuple[str, frozenset[str]]] = set()
        waiting = list(code.reads.items())
        while waiting:
            if (item := waiting.pop()) not in found:
                found.add(item)
                name, bound = item
                if name == ANY:
                    waiting += ((other, frozenset()) for other in self.entries)
                elif entry := self.entries.get(name):
                    waiting += ((other, bound) for other in entry.reach.reads - bound)
        return {name for name, _ in found}

    def sharing(self, reaches: Collection[Reachable]) -> set[str]:
        """The variables that a change through one of these could also change."""
        ids = set[int]().union(*(r.held for r in reaches), *(r.in_frames for r in reaches))
        return {
            name
            for name, entry in (self.entries.items() if ids else ())
            if not (ids.isdisjoint(entry.reach.held) and ids.isdisjoint(entry.reach.in_frames))
        }

    def groups(self, names: Iterable[str]) -> list[tuple[str, ...]]:
        """These variables, each with all that hold an object in common with it. Classes first."""
        left, found = dict(self.entries), []
        for first in sorted(names):
            group = [first] if left.pop(first, None) else []
            for name in group:
                held = self.entries[name].reach.held
                others = left.items() if held else ()
                more = [n for n, other in others if not held.isdisjoint(other.reach.held)]
                group += (other for other in more if left.pop(other))
            found += [tuple(sorted(group))] if group else []
        return sorted(found, key=lambda group: not self.has_class(group))

    def has_class(self, names: Iterable[str]) -> bool:
        return any(is_named_class(self.variables[name], self.variables) for name in names)

    def measure(self, name: str, *, thorough: bool) -> pickling.Pickled | None:
        """Take a variable's fingerprint anew. Unless `thorough`, only if that is quick."""
        entry = self.entries[name]
        reach, entry.fingerprint = entry.reach, None
        if thorough or (reach.is_plain and not reach.is_partial and reach.size <= QUICK_BYTES):
            try:
                pickled = pickling.dump([self.variables[name]])
            except Exception as error:
                entry.problem = why(error)
            else:
                entry.fingerprint, entry.problem = pickled.fingerprint, ""
                return pickled
        return None

    def pickled(
        self, group: Iterable[str], known: Mapping[str, pickling.Pickled | None]
    ) -> tuple[tuple[str, ...], pickling.Pickled | None]:
        """Those of a group that can be pickled, and their pickle. `known` has some single ones."""
        singles = {n: known[n] if n in known else self.measure(n, thorough=True) for n in group}
        names = tuple(name for name, single in singles.items() if single)
        if len(names) < 2:
            return names, singles[names[0]] if names else None
        try:
            return names, pickling.dump([self.variables[name] for name in names])
        except Exception as error:
            for name in names:
                self.entries[name].problem = why(error)
            return (), None


def why(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
