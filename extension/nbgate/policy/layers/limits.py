"""Each mode's default decisions, and the operator's limits on user and workspace policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbgate.core.enums import Decision, Mode, Risk
from nbgate.policy.layers.layer import PolicyLayer

_ALLOW, _ASK, _DENY = Decision.ALLOW, Decision.ASK, Decision.DENY

DEFAULTS: dict[Mode, dict[Risk, Decision]] = {
    mode: dict(zip(Risk, row, strict=True))
    for mode, row in {
        Mode.READONLY: (_ALLOW, _DENY, _DENY, _DENY),
        Mode.ASK: (_ALLOW, _ASK, _ASK, _ASK),
        Mode.AUTO: (_ALLOW, _ALLOW, _ASK, _ASK),
        Mode.UNRESTRICTED: (_ALLOW, _ALLOW, _ALLOW, _ALLOW),
    }.items()
}


@dataclass(frozen=True)
class Limits:
    """The operator's `max_mode` and locked settings, merged from all operator files."""

    max_mode: Mode
    locks: frozenset[str]

    @classmethod
    def of(cls, operators: Sequence[PolicyLayer]) -> "Limits":
        tables = [layer.document.operator for layer in operators]
        cap = min((t.max_mode for t in tables), key=lambda m: m.rank, default=Mode.UNRESTRICTED)
        return cls(cap, frozenset(lock for table in tables for lock in table.lock))

    def locked(self, *key: str) -> bool:
        return any(".".join(key[:n]) in self.locks for n in range(1, len(key) + 1))

    def allows(self, risk: Risk) -> bool:
        """Whether a user's allow rule or grant may allow an action of this risk."""
        return DEFAULTS[self.max_mode][risk] is _ALLOW

    def allows_edit(self, old: Risk, new: Risk) -> bool:
        row = DEFAULTS[self.max_mode]
        return row[new].rank >= row[old].rank

    def mode_refusal(self, mode: Mode) -> str | None:
        """Why the operator forbids this mode, or None if it is allowed."""
        if self.locked("mode"):
            return "the operator has locked the mode"
        if mode.rank > self.max_mode.rank:
            return f"the operator allows no mode above {self.max_mode}"
        return None
