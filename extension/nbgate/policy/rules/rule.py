"""A rule, ready to be matched."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from nbgate.core.call import Call
from nbgate.core.enums import Decision
from nbgate.core.verdict import RuleRef
from nbgate.policy.language.document import RuleTable
from nbgate.policy.language.errors import at
from nbgate.policy.rules.host_patterns import Hosts
from nbgate.policy.rules.patterns import NamePatterns, PathGlob
from nbgate.policy.rules.prefixes import Prefix

T = TypeVar("T")


class Rule:
    """One `[[rule]]` table, with its globs and command prefixes compiled."""

    def __init__(self, table: RuleTable, position: int, file: str, line: int) -> None:
        self.table = table
        self.decision = table.decision
        self.allows = table.decision is Decision.ALLOW
        self._position, self._file, self._line = position, file, line
        self.commands = self._each("command", Prefix.parse)
        self.reads = self._each("reads", PathGlob.parse)
        self.writes = self._each("writes", PathGlob.parse)
        with at("rule", position, "host"):
            self.hosts = Hosts(table.host) if table.host else None
        self.tools = self._names("tool")
        self.sources = self._names("source")
        self._agents = self._names("agent")
        with at("rule", position, "args"):
            self._arguments = {name: NamePatterns(globs) for name, globs in table.args.items()}

    @cached_property
    def ref(self) -> RuleRef:
        name, reason = self.table.id or self.table.describe(), self.table.reason
        return RuleRef(
            id=name, decision=self.decision, reason=reason, file=self._file, line=self._line
        )

    @cached_property
    def order(self) -> tuple[int, bool, str, str, str, str, int]:
        """Sort key: strictest first, then by content, so that file order is irrelevant."""
        ref, text = self.ref, self.table.describe()
        return -ref.decision.rank, not ref.reason, ref.id, text, ref.reason, ref.file, ref.line

    def applies_to(self, call: Call) -> bool:
        """Whether the conditions on the call as a whole hold."""
        return (
            (self.tools is None or call.tool in self.tools)
            and (self._agents is None or call.agent in self._agents)
            and (not self.table.tainted or call.tainted in self.table.tainted)
            and all(self._argument_fits(call, name) for name in self._arguments)
        )

    def _argument_fits(self, call: Call, name: str) -> bool:
        if name not in call.arguments:
            return False
        value = call.arguments[name]
        items = value if isinstance(value, list) and value else [value]
        texts = (i if isinstance(i, str) else json.dumps(i, ensure_ascii=False) for i in items)
        # An allow rule must match every item, so that one good recipient cannot carry bad ones.
        return (all if self.allows else any)(text in self._arguments[name] for text in texts)

    def _each(self, key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        if not (values := getattr(self.table, key)):
            return ()
        with at("rule", self._position, key):
            return tuple(map(parse, values))

    def _names(self, key: str) -> NamePatterns | None:
        if not (values := getattr(self.table, key)):
            return None
        with at("rule", self._position, key):
            return NamePatterns(values)


@dataclass(frozen=True, eq=False)
class PlacedRule:
    """A rule together with the folder and the layer in which it is in force."""

    rule: Rule
    base: str
    """The folder that its relative paths start from."""
    by_operator: bool = False
