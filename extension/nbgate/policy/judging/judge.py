"""Judge a call: each action by the strictest thing said of it, and the call by its strictest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nbgate.core.action import Action, ActionKind
from nbgate.core.enums import Decider, Decision, Mode, Risk, Scope
from nbgate.core.governance import Grant, Permit
from nbgate.core.verdict import Finding, RuleRef, Verdict
from nbgate.policy.hosts import is_private
from nbgate.policy.judging import messages
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.judging.risks import Risks
from nbgate.policy.layers.limits import DEFAULTS, Limits
from nbgate.policy.locations import is_marked
from nbgate.policy.paths import within
from nbgate.policy.rules.index import PathNames, RuleMatch

_STRICTNESS = {decision: decision.rank for decision in Decision}


class _Case(NamedTuple):
    """One action, with all that bears on it."""

    action: Action
    label: str
    names: PathNames | None
    risks: Risks
    matches: list[RuleMatch]


class _Ruling(NamedTuple):
    decision: Decision
    reason: str
    rule: RuleRef | None = None
    decider: Decider = Decider.POLICY
    permit: Permit | None = None
    reviewable: bool = False


@dataclass
class Judge:
    matcher: Matcher
    mode: Mode
    limits: Limits
    grants: Sequence[Grant]
    approvable: bool
    refusal: str | None
    unconfined: bool
    """Whether the call starts a program, and there is no sandbox to hold it."""

    def verdict(self, actions: Sequence[Action]) -> Verdict:
        judged = [self._judge(action) for action in actions]
        findings, rulings = zip(*judged, strict=True)
        _, first = max(judged, key=_weight)
        return Verdict(
            decision=first.decision,
            decider=first.decider,
            risk=max([finding.risk for finding in findings]),
            reason=first.reason,
            rule=first.rule,
            mode=self.mode,
            findings=findings,
            permits=_permits(rulings) if first.decision is Decision.ASK else (),
        )

    def _judge(self, action: Action) -> tuple[Finding, _Ruling]:
        names = self.matcher.names(action)
        risks = self.matcher.edit.apply(action.risk, is_path=names is not None)
        label = messages.label(action, self.matcher.workspace.display)
        case = _Case(action, label, names, risks, self.matcher.matches(action, names, risks))
        ruling = self._denial(case) or self._question(case) or self._default(case)
        if ruling.decision is Decision.ASK and not self.approvable:
            reason = f"{ruling.reason} Policy lets nobody approve {self.matcher.call.tool}."
            ruling = _Ruling(Decision.DENY, reason, ruling.rule)
        finding = Finding(
            action=action,
            label=label,
            risk=risks.edited,
            decision=ruling.decision,
            decider=ruling.decider,
            reason=ruling.reason,
            rules=tuple([match.placed.rule.ref for match in case.matches]),
            reviewable=ruling.reviewable,
        )
        return finding, ruling

    def _denial(self, case: _Case) -> _Ruling | None:
        if self.refusal is not None:
            return _Ruling(Decision.DENY, self.refusal)
        action, protects = case.action, self.matcher.workspace.protects
        if case.names and (why := protects(action.kind, case.names, by_name=not action.fresh)):
            return _Ruling(Decision.DENY, messages.by_protection(case.label, why))
        if ruling := _by_sure_rule(case, Decision.DENY):
            return ruling
        if DEFAULTS[self.mode][case.risks.readonly] is Decision.DENY:
            return self._by_mode(case, Decision.DENY, case.risks.readonly)
        is_inward = action.kind is ActionKind.HOST and is_private(action.subject)
        if is_inward and self.matcher.naming(action) is None:
            return _Ruling(Decision.DENY, messages.by_address(case.label))
        return None

    def _question(self, case: _Case) -> _Ruling | None:
        if ruling := _by_sure_rule(case, Decision.ASK):
            return ruling
        for match in case.matches:
            if not match.sure:
                ref = match.placed.rule.ref
                return _Ruling(Decision.ASK, messages.by_doubt(ref, case.label, case.action), ref)
        # A host comes up while the program runs, when a person has let it start already.
        if self.unconfined and case.action.kind is not ActionKind.HOST:
            return _Ruling(Decision.ASK, messages.by_no_sandbox(case.label))
        return None

    def _default(self, case: _Case) -> _Ruling:
        """With no deny or ask rule in play, every match is an allow rule."""
        risk = case.risks.edited
        if case.action.kind is ActionKind.CREDENTIALS:
            return self._unless_granted(
                case, _Ruling(Decision.ASK, messages.by_lending(case.action))
            )
        if self.matcher.is_lent(case.action):
            return _Ruling(Decision.ALLOW, messages.by_profile(case.action), decider=Decider.GRANT)
        for match in case.matches:
            if self._lifts(match, case):
                ref = match.placed.rule.ref
                return _Ruling(Decision.ALLOW, messages.by_rule(ref, case.label), ref)
        ruling = self._by_mode(case, DEFAULTS[self.mode][risk], risk)
        return ruling if ruling.decision is Decision.ALLOW else self._unless_granted(case, ruling)

    def _unless_granted(self, case: _Case, ruling: _Ruling) -> _Ruling:
        if not self._is_grantable(case):
            return ruling
        permit = self._permit(case.action)
        if any(self._holds(grant, permit) for grant in self.grants):
            return _Ruling(Decision.ALLOW, messages.by_grant(case.label), decider=Decider.GRANT)
        return ruling._replace(permit=permit)

    def _by_mode(self, case: _Case, decision: Decision, risk: Risk) -> _Ruling:
        reason = messages.by_mode(self.mode, decision, case.label, risk, case.action)
        return _Ruling(decision, reason, reviewable=self._is_reviewable(case))

    def _is_reviewable(self, case: _Case) -> bool:
        if self.mode is not Mode.AUTO or case.risks.edited is not Risk.L2 or self.unconfined:
            return False
        # Under a cap of auto, L2 and L3 both ask, so the cap lets a risk be edited down to L2.
        return case.risks.operators is not Risk.L3 or self.limits.allows(Risk.L3)

    def _lifts(self, match: RuleMatch, case: _Case) -> bool:
        rule, risk = match.placed.rule, case.risks.edited
        if not (match.placed.by_operator or self.limits.allows(risk)):
            return False
        # A rule about the call as a whole should not quietly open the rest of the machine.
        general = not (rule.reads or rule.writes or rule.table.risk)
        if case.names and general and not self.matcher.workspace.contains(case.action.subject):
            return False
        if risk is not Risk.L3:
            return True
        names_tool = rule.tools is not None and self.matcher.call.tool in rule.tools.exact
        return not rule.commands and bool(names_tool or match.names_path or rule.table.risk)

    def _is_grantable(self, case: _Case) -> bool:
        risk = case.risks.edited
        return (
            self.approvable
            and case.action.certain
            and risk is not Risk.L3
            and self.limits.allows(risk)
        )

    def _permit(self, action: Action) -> Permit:
        subject = f"{action.source}: {action.subject}" if action.source else action.subject
        if action.kind is ActionKind.CALL:
            subject = "@".join(filter(None, (self.matcher.call.tool, action.revision)))
        elif action.kind is ActionKind.CREDENTIALS:
            # Whatever scope the grant is given, it fits no other run and no wider profile.
            subject = f"{subject} ({action.note}) in {self.matcher.call.run_id}"
        label = messages.extent(action, self.matcher.workspace.display)
        return Permit(kind=action.kind, subject=subject, label=label)

    def _holds(self, grant: Grant, permit: Permit) -> bool:
        if grant.permit.subject != permit.subject or grant.permit.kind is not permit.kind:
            return False
        call, root = self.matcher.call, self.matcher.workspace.root
        if grant.scope is not Scope.WORKSPACE:
            return grant.holder == (call.run_id if grant.scope is Scope.RUN else call.caller.id)
        # With no marker, a kernel that starts in a subfolder takes that for its workspace.
        return grant.holder == root or (within(root, grant.holder) and not is_marked(root))


def _permits(rulings: Sequence[_Ruling]) -> tuple[Permit, ...]:
    """None unless they would settle every question, or the call would ask again all the same."""
    asking = [ruling.permit for ruling in rulings if ruling.decision is Decision.ASK]
    permits = [permit for permit in asking if permit is not None]
    return tuple(dict.fromkeys(permits)) if len(permits) == len(asking) else ()


def _by_sure_rule(case: _Case, decision: Decision) -> _Ruling | None:
    for match in case.matches:
        if match.sure and match.placed.rule.decision is decision:
            ref = match.placed.rule.ref
            return _Ruling(decision, messages.by_rule(ref, case.label), ref)
    return None


def _weight(judged: tuple[Finding, _Ruling]) -> tuple[int, bool, bool, Risk]:
    """Of equally strict findings, the one that tells most is named."""
    finding, ruling = judged
    granted = ruling.decider is Decider.GRANT
    return _STRICTNESS[ruling.decision], granted, ruling.rule is not None, finding.risk
