"""Apply edits of a tool's risk to its actions."""

from typing import NamedTuple

from nbgate.core.enums import Risk
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.policy.layers.limits import Limits


class Risks(NamedTuple):
    """One action's risk, as seen by the different checks."""

    edited: Risk
    operators: Risk
    """With only the operator's edit, so that a user's edit cannot evade the operator's rules."""
    readonly: Risk
    """The risk for readonly mode, where no edit can lower that of a built-in tool."""


class RiskEdit(NamedTuple):
    """A tool's declared risk, and its risk after the operator's edit and after all edits."""

    spec: ToolSpec
    operators: Risk
    edited: Risk

    @classmethod
    def of(
        cls, spec: ToolSpec, operators: Risk | None, below: Risk | None, limits: Limits
    ) -> "RiskEdit":
        base = operators or spec.risk
        return cls(spec, base, below if below and limits.allows_edit(base, below) else base)

    def apply(self, risk: Risk, *, is_path: bool) -> Risks:
        if self.edited is self.operators is self.spec.risk:
            return Risks(risk, risk, risk)
        # A path outside the workspace, or one that the kernel imports, keeps its own risk.
        ordinary = risk is self.spec.risk and not (is_path and risk in (Risk.L2, Risk.L3))
        edited = self._moved(risk, self.edited, ordinary)
        floor = max(risk, edited) if self.spec.source is ToolSource.BUILTIN else edited
        return Risks(edited, self._moved(risk, self.operators, ordinary), floor)

    def _moved(self, risk: Risk, target: Risk, ordinary: bool) -> Risk:
        if target > self.spec.risk:
            return max(risk, target)
        return target if ordinary else risk
