"""Index the rules, so that finding those for an action does not slow down with their number."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nbgate.core.action import Action, ActionKind
from nbgate.policy.paths import lineage
from nbgate.policy.rules.patterns import NamePatterns, PathPattern
from nbgate.policy.rules.prefixes import Fit, program
from nbgate.policy.rules.rule import PlacedRule


class RuleMatch(NamedTuple):
    """A rule that matches an action, or may match it."""

    placed: PlacedRule
    sure: bool = True
    """False if only running the call would show whether it matches."""
    names_path: bool = False
    """Whether the rule names this exact path, not a glob or a parent folder."""


class PathNames(NamedTuple):
    """The paths by which one file can be reached, given symlinks."""

    real: tuple[str, ...]
    """Its resolved path, and its name under an included folder. Allow rules see only these."""
    every: tuple[str, ...]


class PathIndex:
    """The `reads` or the `writes` globs of all rules, indexed by their fixed prefix."""

    def __init__(self) -> None:
        self.guards: list[tuple[PlacedRule, PathPattern]] = []
        """The patterns of deny and ask rules."""
        self._guards: dict[str, list[tuple[PlacedRule, PathPattern]]] = defaultdict(list)
        self._allows: dict[str, list[tuple[PlacedRule, PathPattern]]] = defaultdict(list)

    def add(self, placed: PlacedRule, pattern: PathPattern) -> None:
        if placed.rule.allows:
            self._allows[pattern.anchor].append((placed, pattern))
        else:
            self._guards[pattern.anchor].append((placed, pattern))
            self.guards.append((placed, pattern))

    def guarding(self, names: Sequence[str]) -> Iterator[PlacedRule]:
        for name in names if self.guards else ():
            for folder in self._guards.keys() & lineage(name):
                for placed, pattern in self._guards[folder]:
                    if pattern.glob.tail is None or pattern.covers(name):
                        yield placed

    def matches(self, names: PathNames, certain: bool = True) -> Iterator[RuleMatch]:
        yield from map(RuleMatch, self.guarding(names.every))
        if not certain:
            yield from (RuleMatch(placed, sure=False) for placed, _ in self.guards)
        for name in names.real if self._allows else ():
            for folder in self._allows.keys() & lineage(name):
                for placed, pattern in self._allows[folder]:
                    if pattern.glob.tail is None or pattern.matches(name):
                        yield RuleMatch(placed, names_path=pattern.glob.plain and folder == name)


class _NameIndex:
    def __init__(self) -> None:
        self.every: list[PlacedRule] = []
        self._exact: dict[str, list[PlacedRule]] = defaultdict(list)
        self._others: list[PlacedRule] = []

    def add(self, placed: PlacedRule, names: NamePatterns | None) -> None:
        self.every.append(placed)
        if names is None or names.wild:
            self._others.append(placed)
        else:
            for name in names.exact:
                self._exact[name].append(placed)

    def candidates(self, name: str) -> list[PlacedRule]:
        return self._exact.get(name, []) + self._others


class RuleIndex:
    """All rules in force, indexed by path, program, host, data source and tool."""

    def __init__(self, rules: Iterable[PlacedRule], home: str) -> None:
        self.paths = {ActionKind.READ: PathIndex(), ActionKind.WRITE: PathIndex()}
        self._programs: dict[str, list[PlacedRule]] = defaultdict(list)
        self._hosts, self._sources, self._tools = _NameIndex(), _NameIndex(), _NameIndex()
        for placed in rules:
            self._add(placed, home)

    def _add(self, placed: PlacedRule, home: str) -> None:
        rule = placed.rule
        if rule.reads or rule.writes:
            for kind, globs in ((ActionKind.READ, rule.reads), (ActionKind.WRITE, rule.writes)):
                for glob in globs:
                    self.paths[kind].add(placed, glob.placed(placed.base, home))
        elif rule.commands:
            for name in {program(prefix.words[0]) for prefix in rule.commands}:
                self._programs[name].append(placed)
        elif rule.hosts:
            self._hosts.add(placed, rule.hosts)
        elif rule.sources or rule.table.sql:
            self._sources.add(placed, rule.sources)
        else:
            self._tools.add(placed, rule.tools)

    def about_call(self, tool: str) -> list[PlacedRule]:
        """The candidate rules for this tool that have no path, command, host or SQL condition."""
        return self._tools.candidates(tool)

    def about(self, action: Action, names: PathNames | None) -> Iterator[RuleMatch]:
        """Yield the rules whose condition on the subject holds or may hold, perhaps repeatedly."""
        if names is not None:
            yield from self.paths[action.kind].matches(names, action.certain)
        elif action.kind is ActionKind.COMMAND:
            yield from self._about_command(action)
        elif action.kind is ActionKind.HOST:
            yield from self._about_host(action)
        if action.kind is ActionKind.SQL or action.source is not None:
            yield from self._about_statement(action)

    def _about_command(self, action: Action) -> Iterator[RuleMatch]:
        first = action.words[0] if action.words else None
        groups = [self._programs.get(program(first), [])] if first else self._programs.values()
        for placed in (placed for group in groups for placed in group):
            prefixes = placed.rule.commands
            if placed.rule.allows:
                if any(prefix.leads(action.words) for prefix in prefixes):
                    yield RuleMatch(placed)
            elif fit := max(prefix.fit(action.words) for prefix in prefixes):
                yield RuleMatch(placed, sure=fit is Fit.YES)
            elif not action.certain:
                yield RuleMatch(placed, sure=False)

    def _about_host(self, action: Action) -> Iterator[RuleMatch]:
        host = action.subject.lower().rstrip(".")
        for placed in self._hosts.candidates(host) if action.certain else self._hosts.every:
            named = host in (placed.rule.hosts or ())
            if named or not action.certain:
                yield RuleMatch(placed, sure=named)

    def _about_statement(self, action: Action) -> Iterator[RuleMatch]:
        for placed in self._sources.candidates(action.source or ""):
            rule = placed.rule
            if rule.sources is None or action.source in rule.sources:
                named = not rule.table.sql or action.sql in rule.table.sql
                if named or not action.certain:
                    yield RuleMatch(placed, sure=named)
