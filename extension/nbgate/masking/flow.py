"""The labels of the taint analysis: how a Python value derives from the private columns."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """From the least private to the most."""

    PUBLIC = 0
    """A constant, a count, or another column of a private table."""
    TOTAL = 1
    """A sum or a mean. Over one row, that is the row's value."""
    SUMMARY = 2
    """Totals among which there may be values, such as a maximum or a median."""
    ROWS = 3
    """It may hold private values among others, as a frame does. Anything unknown is taken so."""
    VALUES = 4
    """Values of a private column, in a form that the index knows."""
    NUMBERS = 5
    """Numbers that were computed from each value, such as a year of birth."""
    TEXT = 6
    """Text that was computed from each value, such as initials."""


class Flow(NamedTuple):
    """Where a value came from. Flows compare by how private they are."""

    kind: Kind
    column: str = ""
    """The private column, from `VALUES` up."""
    key: "Flow | None" = None
    """The flow of a frame's index or a dictionary's keys, if known."""

    @property
    def is_computed(self) -> bool:
        return self.kind >= Kind.NUMBERS

    @property
    def flat(self) -> "Flow":
        """Its keys and its values taken together."""
        return joined(self._replace(key=None), self.key or PUBLIC)

    def to(self, kind: Kind) -> "Flow":
        return Flow(kind, self.column if kind >= Kind.VALUES else "", self.key)

    def computed(self, kind: Kind) -> "Flow":
        """The flow after an elementwise operation whose results are of this kind."""
        return self.to(max(self.kind, kind)) if self.kind >= Kind.VALUES else self


Template = tuple[str | Flow, ...]
"""What a `print` writes: the fixed text before each field, the field, and at last more text."""


class LineFlow(NamedTuple):
    """What a line of code can print."""

    flow: Flow
    template: Template = ()
    """Empty unless it prints one line of a fixed form."""


PUBLIC, TOTAL, ROWS = Flow(Kind.PUBLIC), Flow(Kind.TOTAL), Flow(Kind.ROWS)


def joined(*flows: Flow) -> Flow:
    """The flow of a value that is made from all of these: the most private one."""
    worst = max(flows, key=lambda flow: flow.kind, default=PUBLIC)
    keys = [flow.key for flow in flows if flow.key]
    return worst._replace(key=joined(*keys).flat if keys else None)
