"""Track which of a call's later writes its earlier approvals cover."""

from collections.abc import Iterable
from typing import NamedTuple

from nbgate.core.action import ActionKind
from nbgate.core.confirmation import Answer, Question
from nbgate.core.enums import Decider, Decision, Risk
from nbgate.core.verdict import Finding
from nbgate.policy.paths import lineage

_WHOLE_CALL_KINDS = (ActionKind.CALL, ActionKind.COMMAND, ActionKind.SQL)
_APPROVED = "The user approved it."

Rules = frozenset[tuple[str, str]]


class Approved(NamedTuple):
    """One approval, and how much it covers."""

    risk: Risk
    """The highest risk that it covers."""
    decider: Decider
    reason: str
    rules: Rules = frozenset()
    """The ask rules that it answers."""


class ApprovalCoverage:
    """The approvals that one call has had: for a path, for a folder, or for the whole call."""

    def __init__(self) -> None:
        self.plugin_asks: set[str] = set()
        self._rules: Rules = frozenset()
        self._whole_call: list[Approved] = []
        self._paths: dict[str, Approved] = {}
        self._folders: dict[str, Approved] = {}

    def take_approval(self, question: Question, findings: Iterable[Finding], by: Answer) -> None:
        """Add an approval. A person who approves a command also accepts its ordinary changes."""
        if by.is_narrow:
            paths = (f.action.subject for f in findings if f.action.kind is ActionKind.WRITE)
            self._paths |= dict.fromkeys(paths, Approved(Risk.L2, by.decider, by.grounds))
            return
        self.plugin_asks.update(question.plugin_asks)
        if question.plugin_asks and not question.kind.after_start:
            self.for_the_call(Risk.L1)
        for finding in findings:
            action = finding.action
            if action.kind in _WHOLE_CALL_KINDS:
                self._rules |= _asking_rules(finding)
                self.for_the_call(max(Risk.L1, finding.risk if action.risk is Risk.L0 else Risk.L1))
            elif action.kind is ActionKind.WRITE:
                risk = max(Risk.L1, finding.risk)
                self._paths[action.subject] = Approved(
                    risk, Decider.USER, _APPROVED, _asking_rules(finding)
                )

    def for_the_call(
        self, risk: Risk, decider: Decider = Decider.USER, reason: str = _APPROVED
    ) -> None:
        self._whole_call.append(Approved(risk, decider, reason))

    def for_folder(self, path: str, decider: Decider, reason: str) -> None:
        own = self._paths.get(path)
        self._folders[path] = Approved(
            max(Risk.L2, own.risk if own else Risk.L2),
            decider,
            reason,
            own.rules if own else Rules(),
        )

    def covering(self, finding: Finding) -> Approved | None:
        """The approval that covers a finding. An L3 action needs one for that exact path."""
        action, asking = finding.action, _asking_rules(finding) - self._rules
        candidates = [self._paths.get(action.subject)]
        if action.risk is not Risk.L3:
            candidates += (*map(self._folders.get, lineage(action.subject)), *self._whole_call)
        fitting = (
            approval for approval in candidates if approval and approval.risk >= finding.risk
        )
        return next((approval for approval in fitting if asking <= approval.rules), None)


def _asking_rules(finding: Finding) -> Rules:
    return frozenset((r.file, r.id) for r in finding.rules if r.decision is not Decision.ALLOW)
