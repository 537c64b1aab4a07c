"""What policy says of a call, and why."""

from collections.abc import Iterable, Sequence

from nbgate.core.action import Action
from nbgate.core.enums import Decider, Decision, Mode, Risk
from nbgate.core.governance import Permit
from nbgate.core.model import Frozen

PRESET = "preset "
"""With its name, this is the file of a preset."""


def place_of(file: str, line: int) -> str:
    """Where a setting is written. A preset is no file that its user could open."""
    return (
        f"the {file.removeprefix(PRESET)} preset" if file.startswith(PRESET) else f"{file}:{line}"
    )


class RuleRef(Frozen):
    """A rule's id, decision and reason, with its file and line."""

    id: str
    decision: Decision
    reason: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.id} ({place_of(self.file, self.line)})"


class Finding(Frozen):
    """The judgement of one action."""

    action: Action
    """As the tool gave it, so that another policy can judge it again."""
    label: str
    """The action for a reader, such as `write data/a.csv` or `run rm x`."""
    risk: Risk
    """After any edit to the tool's risk."""
    decision: Decision
    decider: Decider
    reason: str
    rules: tuple[RuleRef, ...] = ()
    """Every rule that matches, strictest first."""
    reviewable: bool = False
    """Whether it asks by auto mode's default alone, so that the reviewer may answer."""

    @property
    def is_restricted_by_rule(self) -> bool:
        """Whether a rule asks about it or denies it, as opposed to the mode."""
        return any(rule.decision is not Decision.ALLOW for rule in self.rules)


class Verdict(Frozen):
    """The strictest of a call's findings."""

    decision: Decision
    decider: Decider
    risk: Risk
    """The highest risk among the findings."""
    reason: str
    """Whole sentences, for a person or a model, that name the deciding action."""
    rule: RuleRef | None = None
    """The rule that decided, if one did."""
    mode: Mode
    findings: tuple[Finding, ...]
    plugin_asks: tuple[str, ...] = ()
    """Why each plugin that asks does so."""
    permits: tuple[Permit, ...] = ()
    """What a grant must hold for this call not to ask again. Empty if none may be offered."""
    wider: tuple[Permit, ...] = ()
    """What may be offered instead: its folders, or any change that loses nothing."""

    def denying(self, finding: Finding, why: str) -> "Verdict":
        """A copy in which one of its findings is denied, and so is the call."""
        reason = f"`{finding.label}` is denied: {why}"
        denial = {"decision": Decision.DENY, "decider": Decider.POLICY, "reason": reason}
        findings = tuple(f.model_copy(update=denial) if f is finding else f for f in self.findings)
        return self.model_copy(update={**denial, "findings": findings, "rule": None, "permits": ()})


def by_mode_alone(findings: Iterable[Finding], plugin_asks: Sequence[str]) -> bool:
    """Whether some action needs approval, and the reviewer may answer for all that do."""
    asking = [finding for finding in findings if finding.decision is not Decision.ALLOW]
    fit = (f.reviewable and f.decision is Decision.ASK for f in asking)
    return bool(asking) and all(fit) and not plugin_asks
