"""Ask what policy would say, without running anything."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

from nbgate.changes.change_set import ChangeSet
from nbgate.core.action import Action, ActionKind, Loss
from nbgate.core.arguments import parse_arguments
from nbgate.core.call import Caller, Route
from nbgate.core.check import Health
from nbgate.core.draft import REVIEW
from nbgate.core.enums import Decider, Decision, Effect, Risk
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.governance import Governance
from nbgate.core.model import Frozen, JsonObject
from nbgate.core.protocol import Explain, Invoke
from nbgate.core.record import Explanation, ToolInfo
from nbgate.core.run import ReviewTime
from nbgate.core.tool import ToolSource, ToolSpec
from nbgate.core.verdict import Verdict
from nbgate.gate.approval import reviewer_routing
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.pipeline.evaluate import Evaluator
from nbgate.gate.registry.mcp import bare_call
from nbgate.gate.registry.plugins import check_usable
from nbgate.gate.runs.run_draft import may_wait_for_review
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.policy import Policy
from nbgate.policy.paths import within
from nbgate.policy.private import PrivateRule
from nbgate.tools.change_actions import losing
from nbgate.tools.function import whole_call
from nbgate.tools.skills.library import Library
from nbgate.tools.sql.source import described_sources

_LOSSES = {
    Loss.NONE: "has loses = false: it only adds.",
    Loss.POSSIBLE: "has loses = true: it does more than add, or cannot be compared.",
}


def tools(
    services: Services,
    caller: Caller,
    *,
    everyones: bool = False,
    connect: bool = True,
    wanted: str | None = None,
    run: ActiveRun | None = None,
) -> list[ToolInfo]:
    """The caller's tools, or everyone's, those that only have a declared policy, and the skills.

    `connect` and `wanted` say which MCP servers are started, as for `Catalog.configured`.
    """
    policy, catalog = services.policy(caller), services.catalog
    known = catalog.everything() if everyones else catalog.of(caller.id)
    configured = catalog.configured(caller, policy, connect=connect, wanted=wanted)
    known |= {name: tool for name, tool in configured.items() if name not in known}
    declared = services.journal.governance.snapshot().tools.keys() - known.keys()
    offered = (tool.spec for tool in known.values() if run is None or run.offers(tool.spec))
    infos = [_info(policy, caller, spec, True) for spec in offered]
    infos += [_info(policy, caller, _declared(name), False) for name in sorted(declared)]
    infos += _skills(catalog.skills(caller, policy), infos)
    return Scrubber.of(policy).clean(infos)


def troubles(services: Services, caller: Caller) -> list[str]:
    """Why a server's tools or a skill are missing from the last list. It starts no server."""
    policy = services.policy(caller)
    checks = services.catalog.checks(caller, policy, connect=False)
    return Scrubber.of(policy).clean([c.detail for c in checks if c.health is not Health.OK])


def _skills(library: Library, infos: list[ToolInfo]) -> list[ToolInfo]:
    """A listing row for each skill. None is executable, since `load_skill` loads them all."""
    taken = {info.name for info in infos}
    row = {"input_schema": {"type": "object"}, "main_argument": None, "executable": False}
    return [
        loader.model_copy(update={**row, "name": skill.name, "description": skill.description})
        for loader in infos
        if loader.source is ToolSource.SKILL
        for skill in library.skills.values()
        if skill.name not in taken
    ]


def _declared(name: str) -> ToolSpec:
    schema: JsonObject = {"type": "object"}
    return ToolSpec(
        name=name,
        description="",
        input_schema=schema,
        risk=Risk.L2,
        effect=Effect.NON_IDEMPOTENT,
        source=ToolSource.FUNCTION,
    )


def _info(policy: Policy, caller: Caller, spec: ToolSpec, executable: bool) -> ToolInfo:
    verdict = policy.judge(bare_call(caller, spec.name), spec, [whole_call(spec)])
    settings, effective = policy.tool(spec.name), policy.spec(spec)
    sources = described_sources(policy) if spec.traits.takes_source else ""
    return ToolInfo(
        name=spec.name,
        description=(settings.description or spec.description) + sources,
        input_schema=spec.input_schema,
        main_argument=spec.main_argument,
        risk_level=effective.risk,
        effect=effective.effect,
        kind=spec.group,
        decision=Decision.DENY if policy.refusal else verdict.decision,
        builtin=spec.source is ToolSource.BUILTIN,
        executable=executable,
        source=spec.source if executable else None,
        editable=settings.editable is not False,
        approvable=settings.approvable is not False,
        untrusted=effective.untrusted,
        required=settings.required or (),
        prompt=settings.prompt,
    )


def explain(services: Services, query: Explain) -> Explanation:
    policy = services.policy(query.caller)
    check_usable(services.plugins, policy)
    request = Invoke(**query.model_dump(exclude={"type"}), route=Route.NOBODY)
    run = ActiveRun(query.run_id, query.caller.id)
    state = CallState.begin(services.recorder, request, "explain", run)
    state.use_policy(policy)
    state.set_arguments(parse_arguments(query.arguments))
    state.set_arguments(services.plugins.normalize(state.call, state.log_exception))
    state.set_tainted(services.journal.runs.state(query.run_id).tainted)
    evaluator = Evaluator(services.catalog, services.contexts, services.plugins)
    on_loss = policy.depends_on_loss(state.call)
    with _scratch(services, policy, state.record.key) if on_loss else nullcontext() as change_set:
        evaluation = evaluator.evaluate(state.call, policy, state.log_exception, None, change_set)
    if evaluation.missing:
        form = [f"A person would first be asked for {', '.join(evaluation.missing)}."]
    else:
        form = reviewer_routing.notes(evaluation.verdict, policy)
    later = (
        evaluation.plan.tracking_note
        if evaluation.plan and evaluation.verdict.decision is not Decision.DENY
        else ""
    )
    form += _losses(evaluation) if on_loss else ()
    private = [rule.describe() for rule in policy.private if _may_read(evaluation, rule)]
    explanation = Explanation(
        tool=query.tool,
        arguments=state.record.arguments,
        summary=evaluation.summary,
        verdict=evaluation.verdict,
        notices=(*policy.problems, *policy.notices, *form, *filter(None, [later]), *private),
    )
    return state.scrubber.clean(explanation)


@contextmanager
def _scratch(services: Services, policy: Policy, key: str) -> Iterator[ChangeSet]:
    """Somewhere to stage a file tool's content, which is then compared and thrown away."""
    change_set = services.workspaces.change_store(policy).change_set(key)
    try:
        yield change_set
    finally:
        change_set.discard()
        change_set.close()


def _losses(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.plan and evaluation.plan.tracking_note:
        yield "Whether its changes lose anything is known only once it makes them."
    for finding in evaluation.verdict.findings:
        if finding.action.kind is ActionKind.WRITE and finding.action.loss in _LOSSES:
            yield f"`{finding.label}` {_LOSSES[finding.action.loss]}"


def _may_read(evaluation: Evaluation, rule: PrivateRule) -> bool:
    """Whether a call could read what a `[[private]]` table names."""
    context = evaluation.context
    if evaluation.verdict.decision is Decision.DENY:
        return False
    if context.spec.traits.runs_code:
        return bool(rule.patterns)
    for action in (finding.action for finding in evaluation.verdict.findings):
        if action.kind is ActionKind.SQL and action.source in rule.sources:
            return True
        for path in filter(None, (action.subject, action.written)):
            holds = any(within(pattern.anchor, path) for pattern in rule.patterns)
            if action.kind is ActionKind.READ and (holds or rule.covers(path)):
                return True
    return False


def check_policy(services: Services, caller: Caller, file: Path | None) -> Policy:
    """Load the policy, with `file` if given and no grants or mode switches. Raises if invalid."""
    if file is None:
        policy = services.policy(caller)
    else:
        stored = services.journal.governance.snapshot()
        bare = Governance(revision=-stored.revision - 1, tools=stored.tools, trusted=stored.trusted)
        policy = services.workspaces.policies.candidate(file, caller, bare)
    if policy.problems or policy.refusal:
        raise GateError(ErrorCode.POLICY_INVALID, "\n".join(policy.problems) or str(policy.refusal))
    return policy


class Rejudged(Frozen):
    """A past call, with the decision that a candidate policy would give it."""

    call_id: str
    tool: str
    summary: str
    before: Decision
    after: Decision
    rule: str | None
    reason: str


def simulate(services: Services, caller: Caller, file: Path) -> Iterator[Rejudged]:
    """Each past call of the workspace, judged on its recorded actions with `file` in force."""
    policy = check_policy(services, caller, file)
    scrubber, settings = Scrubber.of(policy), cache(services.journal.runs.settings)
    for record in services.journal.calls.judged(str(services.policy(caller).root)):
        if record.verdict is None or record.spec is None:
            continue
        actions = [_rated_again(policy, finding.action) for finding in record.verdict.findings]
        verdict = policy.judge(record.call, record.spec, actions)
        # A grant only stood in for an answer, so policy itself had asked.
        granted = record.verdict.decider is Decider.GRANT
        before = Decision.ASK if granted else record.verdict.decision
        is_step = record.tool != REVIEW and settings(record.run_id).review is ReviewTime.END
        # A draft's step does not ask. Its review does, and is judged as a call of its own.
        waits = is_step and before is Decision.ALLOW and _waits_for_review(verdict)
        rejudged = Rejudged(
            **record.model_dump(include={"call_id", "tool", "summary"}),
            before=before,
            after=Decision.ALLOW if waits else verdict.decision,
            rule=verdict.rule.id if verdict.rule else None,
            reason=verdict.reason,
        )
        yield scrubber.clean(rejudged)


def _waits_for_review(verdict: Verdict) -> bool:
    asking = [each for each in verdict.findings if each.decision is not Decision.ALLOW]
    return bool(asking) and all(map(may_wait_for_review, asking))


def _rated_again(policy: Policy, action: Action) -> Action:
    """Rate a path again, since the candidate policy may have other workspace folders."""
    if action.written is None or not action.certain or action.risk is Risk.L3 or action.lends:
        return action
    now = (policy.reading if action.kind is ActionKind.READ else policy.writing)(action.written)
    return losing(now, action.loss) if now.subject == action.subject else action
