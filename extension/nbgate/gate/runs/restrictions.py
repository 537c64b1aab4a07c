"""What a run makes stricter than policy alone would: its hosts, its taint, and a reworded call."""

from nbgate.core.action import ActionKind
from nbgate.core.call import Call
from nbgate.core.enums import Decider, Decision, Effect, Scope
from nbgate.core.governance import Grant
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Finding, Verdict
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.policy import Policy
from nbgate.policy.rules.host_patterns import Hosts

_MAX_SOURCES = 5
_UNDOABLE = (ActionKind.READ, ActionKind.WRITE, ActionKind.CREDENTIALS)


def within_network(verdict: Verdict, run: ActiveRun) -> Verdict:
    allowed = run.settings.network
    if allowed is True or verdict.decision is Decision.DENY:
        return verdict
    hosts = Hosts(allowed or ())
    for finding in verdict.findings:
        if finding.action.kind is ActionKind.HOST and finding.action.subject not in hosts:
            which = f"only to {', '.join(allowed)}" if allowed else "to no host"
            return verdict.denying(finding, f"this run may connect {which}.")
    return verdict


def despite_grants(
    verdict: Verdict, run: ActiveRun, policy: Policy, call: Call, spec: ToolSpec
) -> Verdict:
    """In a tainted run, ask again about irreversible actions that only a standing grant allows."""
    if not (call.tainted and policy.approval.ask_when_tainted) or verdict.decision is Decision.DENY:
        return verdict
    effect = policy.spec(spec).effect
    if any(f.decider is Decider.GRANT and _is_irreversible(f, effect) for f in verdict.findings):
        stricter = policy.with_grants(
            [grant for grant in policy.grants if _survives_taint(grant, run)]
        )
        again = stricter.judge(call, spec, [finding.action for finding in verdict.findings])
        if again.decision is Decision.ASK and not verdict.plugin_asks:
            # The reviewer reads what the agent wrote, and could be steered in the same way.
            findings = (f.model_copy(update={"reviewable": False}) for f in again.findings)
            return again.model_copy(update={"findings": tuple(findings)})
    return verdict


def taint_warning(run: ActiveRun, findings: tuple[Finding, ...]) -> str | None:
    if all(finding.action.kind in (ActionKind.READ, ActionKind.WRITE) for finding in findings):
        return None
    names = list(run.sources)
    more = f" and {len(names) - _MAX_SOURCES} more" if len(names) > _MAX_SOURCES else ""
    source = f" from {', '.join(names[:_MAX_SOURCES])}{more}" if names else ""
    return f"This run has taken in untrusted text{source}, which may be steering the agent."


def asking(verdict: Verdict, reason: str) -> Verdict:
    """Make a verdict ask, in the way that a plugin does: no grant, mode or reviewer settles it."""
    if verdict.decision is Decision.DENY:
        return verdict
    own = f" {verdict.reason}" if verdict.decision is Decision.ASK else ""
    return verdict.model_copy(
        update={
            "decision": Decision.ASK,
            "decider": Decider.POLICY,
            "reason": reason + own,
            "rule": verdict.rule if own else None,
            "permits": (),
            "plugin_asks": (*verdict.plugin_asks, reason),
        }
    )


def _is_irreversible(finding: Finding, effect: Effect) -> bool:
    kind = finding.action.kind
    return kind is ActionKind.HOST or (kind not in _UNDOABLE and effect is Effect.NON_IDEMPOTENT)


def _survives_taint(grant: Grant, run: ActiveRun) -> bool:
    """A grant survives taint if it is for this run, and is for a host or came after the taint."""
    if grant.permit.kind in _UNDOABLE:
        return True
    since = min(run.sources.values(), default=grant.created_at)
    is_aware = grant.permit.kind is ActionKind.HOST or grant.created_at > since
    return grant.scope is Scope.RUN and is_aware
