"""Judge a call. The strictest match decides each action, and the strictest action the call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbgate.core.action import Action, ActionKind
from nbgate.core.call import Call
from nbgate.core.enums import Decider, Decision, Mode, Risk, Scope
from nbgate.core.governance import Grant, Permit, Reach
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Finding, RuleRef, Verdict
from nbgate.policy.hosts import is_private
from nbgate.policy.judging import messages, wide_grants
from nbgate.policy.judging.matcher import Matcher
from nbgate.policy.judging.risks import Risks
from nbgate.policy.layers.limits import DEFAULTS, Limits
from nbgate.policy.locations import is_marked
from nbgate.policy.paths import within
from nbgate.policy.rules.index import PathNames, RuleMatch

_STRICTNESS = {decision: decision.rank for decision in Decision}
_MAX_PERMITS = 1_000
"""No card offers a grant for each of so many actions."""


class _MatchedAction(NamedTuple):
    """One action, with its path names, risks and matching rules."""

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
    grantable: bool = False
    reviewable: bool = False


@dataclass
class Judge:
    """Turns the actions of one call into a `Verdict`, from the rules, the mode and the grants."""

    spec: ToolSpec
    matcher: Matcher
    mode: Mode
    limits: Limits
    grants: Sequence[Grant]
    approvable: bool
    refusal: str | None
    unconfined: bool
    """Whether the call starts a program with no sandbox."""
    _judged: dict[int, tuple[Finding, _Ruling]] = field(default_factory=dict)
    """By the `id` of an action, which its finding keeps alive."""

    def verdict(self, actions: Sequence[Action], *, with_offers: bool = True) -> Verdict:
        """An action that this has judged before is not judged again. Offers are for a card."""
        spec = self.spec
        actions = actions or [Action(kind=ActionKind.CALL, subject=spec.name, risk=spec.risk)]
        judged = [self._judged.get(id(action)) or self._judge(action) for action in actions]
        findings = tuple([finding for finding, _ in judged])
        _, first = max(judged, key=_precedence)
        asking = [(f.action, r.grantable) for f, r in judged if f.decision is Decision.ASK]
        # A grant is offered only if nothing else would ask all the same.
        is_offered = first.decision is Decision.ASK and all(grantable for _, grantable in asking)
        offered = [action for action, _ in asking] if with_offers and is_offered else []
        exact = [action for action in offered if not wide_grants.is_in_git(action)]
        permits = map(self._permit, exact if len(exact) <= _MAX_PERMITS else ())
        return Verdict(
            decision=first.decision,
            decider=first.decider,
            risk=max([finding.risk for finding in findings]),
            reason=first.reason,
            rule=first.rule,
            mode=self.mode,
            findings=findings,
            permits=tuple(dict.fromkeys(permits)),
            wider=wide_grants.offers(offered, self.matcher.workspace),
        )

    def _judge(self, action: Action) -> tuple[Finding, _Ruling]:
        names = self.matcher.names(action)
        risks = self.matcher.edit.apply(action.risk, is_path=names is not None)
        label = messages.label(action, self.matcher.workspace.from_root)
        matched = _MatchedAction(
            action, label, names, risks, self.matcher.matches(action, names, risks)
        )
        ruling = self._denial(matched) or self._question(matched) or self._default(matched)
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
            rules=tuple([match.placed.rule.ref for match in matched.matches]),
            reviewable=ruling.reviewable,
        )
        judged = self._judged[id(action)] = finding, ruling
        return judged

    def _denial(self, matched: _MatchedAction) -> _Ruling | None:
        if self.refusal is not None:
            return _Ruling(Decision.DENY, self.refusal)
        action, protects = matched.action, self.matcher.workspace.protects
        if matched.names and (
            why := protects(action.kind, matched.names, by_name=not (action.fresh or action.lends))
        ):
            return _Ruling(Decision.DENY, messages.by_protection(matched.label, why))
        if ruling := _by_certain_rule(matched, Decision.DENY):
            return ruling
        if DEFAULTS[self.mode][matched.risks.readonly] is Decision.DENY:
            return self._by_mode(matched, Decision.DENY, matched.risks.readonly)
        is_private_host = action.kind is ActionKind.HOST and is_private(action.subject)
        if is_private_host and self.matcher.naming(action) is None:
            return _Ruling(Decision.DENY, messages.by_address(matched.label))
        return None

    def _question(self, matched: _MatchedAction) -> _Ruling | None:
        if ruling := _by_certain_rule(matched, Decision.ASK):
            return ruling
        for match in matched.matches:
            if not match.sure:
                ref = match.placed.rule.ref
                return _Ruling(
                    Decision.ASK, messages.by_doubt(ref, matched.label, matched.action), ref
                )
        # A host is judged mid-run, after the user has already approved starting the program.
        if self.unconfined and matched.action.kind is not ActionKind.HOST:
            return _Ruling(Decision.ASK, messages.by_no_sandbox(matched.label))
        return None

    def _default(self, matched: _MatchedAction) -> _Ruling:
        """Decide by allow rules, the mode and grants. No deny or ask rule matches at this point."""
        risk = matched.risks.edited
        if matched.action.kind is ActionKind.CREDENTIALS:
            return self._unless_granted(
                matched, _Ruling(Decision.ASK, messages.by_lending(matched.action))
            )
        if matched.action.lends:
            reason = messages.by_secret_file(matched.label)
            return self._unless_granted(matched, _Ruling(Decision.ASK, reason))
        if self.matcher.is_lent(matched.action):
            return _Ruling(
                Decision.ALLOW, messages.by_profile(matched.action), decider=Decider.GRANT
            )
        for match in matched.matches:
            if self._lifts(match, matched):
                ref = match.placed.rule.ref
                return _Ruling(Decision.ALLOW, messages.by_rule(ref, matched.label), ref)
        ruling = self._by_mode(matched, DEFAULTS[self.mode][risk], risk)
        return (
            ruling if ruling.decision is Decision.ALLOW else self._unless_granted(matched, ruling)
        )

    def _unless_granted(self, matched: _MatchedAction, ruling: _Ruling) -> _Ruling:
        if not self._is_grantable(matched):
            return ruling
        if any(self._holds(grant, matched.action) for grant in self.grants):
            return _Ruling(Decision.ALLOW, messages.by_grant(matched.label), decider=Decider.GRANT)
        return ruling._replace(grantable=True)

    def _by_mode(self, matched: _MatchedAction, decision: Decision, risk: Risk) -> _Ruling:
        reason = messages.by_mode(self.mode, decision, matched.label, risk, matched.action)
        return _Ruling(decision, reason, reviewable=self._is_reviewable(matched))

    def _is_reviewable(self, matched: _MatchedAction) -> bool:
        if self.mode is not Mode.AUTO or matched.risks.edited is not Risk.L2 or self.unconfined:
            return False
        # Auto mode asks about both L2 and L3, so `max_mode = "auto"` lets a user edit L3 down to
        # L2. Such an edit must not hand the question to the reviewer.
        return matched.risks.operators is not Risk.L3 or self.limits.allows(Risk.L3)

    def _lifts(self, match: RuleMatch, matched: _MatchedAction) -> bool:
        rule, risk = match.placed.rule, matched.risks.edited
        if not (match.placed.by_operator or self.limits.allows(risk)):
            return False
        # An allow rule with no path or risk condition does not cover paths outside the workspace.
        general = not (rule.reads or rule.writes or rule.table.risk)
        if (
            matched.names
            and general
            and not self.matcher.workspace.contains(matched.action.subject)
        ):
            return False
        if risk is not Risk.L3:
            return True
        names_tool = rule.tools is not None and self.matcher.call.tool in rule.tools.exact
        return not rule.commands and bool(names_tool or match.names_path or rule.table.risk)

    def _is_grantable(self, matched: _MatchedAction) -> bool:
        risk = matched.risks.edited
        return (
            self.approvable
            and matched.action.certain
            and risk is not Risk.L3
            and self.limits.allows(risk)
        )

    def _permit(self, action: Action) -> Permit:
        label = messages.extent(action, self.matcher.workspace.from_root)
        return Permit(kind=action.kind, subject=self._subject(action), label=label)

    def _subject(self, action: Action) -> str:
        subject = f"{action.source}: {action.subject}" if action.source else action.subject
        if action.kind is ActionKind.CALL:
            subject = "@".join(filter(None, (self.matcher.call.tool, action.revision)))
        elif action.write is not None:
            subject = f"{action.write}: {subject}"
        elif action.kind is ActionKind.CREDENTIALS:
            # Naming the profile's contents and the run keeps the grant from matching a wider
            # profile or another run, whatever its scope.
            subject = f"{subject} ({action.note}) in {self.matcher.call.run_id}"
        return subject

    def _holds(self, grant: Grant, action: Action) -> bool:
        held, workspace = grant.permit, self.matcher.workspace
        if held.reach is Reach.EXACT:
            fits = held.kind is action.kind and held.subject == self._subject(action)
        else:
            fits = wide_grants.covers(held, action, workspace)
        return fits and is_held(grant, self.matcher.call, workspace.root)


def is_held(grant: Grant, call: Call, root: str) -> bool:
    """Whether a grant is that of the call's run, its caller or the workspace at `root`."""
    if grant.scope is not Scope.WORKSPACE:
        return grant.holder == (call.run_id if grant.scope is Scope.RUN else call.caller.id)
    # With no .git or nbgate.toml, a kernel started in a subfolder has that folder as its
    # workspace. Grants for the enclosing workspace still apply.
    return grant.holder == root or (within(root, grant.holder) and not is_marked(root))


def _by_certain_rule(matched: _MatchedAction, decision: Decision) -> _Ruling | None:
    for match in matched.matches:
        if match.sure and match.placed.rule.decision is decision:
            ref = match.placed.rule.ref
            return _Ruling(decision, messages.by_rule(ref, matched.label), ref)
    return None


def _precedence(judged: tuple[Finding, _Ruling]) -> tuple[int, bool, bool, Risk]:
    """Sort key: the strictest finding wins, and among equals the most informative one."""
    finding, ruling = judged
    granted = ruling.decider is Decider.GRANT
    return _STRICTNESS[ruling.decision], granted, ruling.rule is not None, finding.risk
