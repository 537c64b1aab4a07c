"""Validate, plan and judge a call, without running or recording anything."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from nbgate.changes.change_set import ChangeSet
from nbgate.core.action import ActionKind
from nbgate.core.call import Call, Handover
from nbgate.core.enums import Decision
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.model import JsonObject
from nbgate.core.schema import as_run, check_arguments
from nbgate.core.tool import ToolSource
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.confirmations import without_required
from nbgate.gate.registry.plugins import Report
from nbgate.gate.services import Services
from nbgate.policy import Policy
from nbgate.tools.base import Plan, PlanContext, Preview
from nbgate.tools.function import whole_call

NOT_SANDBOXED = "Not sandboxed: this function runs in your own process, with all of your access."


@dataclass(frozen=True)
class Evaluation:
    scene: PlanContext
    verdict: Verdict
    plan: Plan | None
    """None while arguments are missing."""
    missing: tuple[str, ...] = ()
    defaults: JsonObject = field(default_factory=dict)
    """What a function will use for the arguments that the call leaves out."""

    @property
    def summary(self) -> str:
        return self.plan.summary if self.plan else f"Call {self.scene.spec.name}"

    def warnings(self) -> tuple[str, ...]:
        unconfined = (NOT_SANDBOXED,) if self.scene.spec.source is ToolSource.FUNCTION else ()
        return unconfined + (self.plan.warnings() if self.plan else ())

    def preview(self) -> Preview:
        if self.plan is None:
            return Preview()
        try:
            return self.plan.preview()
        except ToolError:
            # Even "that text is not in the file" tells of a file, so a read that asks comes first.
            reads = (f for f in self.verdict.findings if f.action.kind is ActionKind.READ)
            if any(finding.decision is Decision.ASK for finding in reads):
                return Preview()
            raise


def check_usable(services: Services, policy: Policy) -> None:
    if policy.refusal:
        raise GateError(ErrorCode.POLICY_INVALID, policy.refusal)
    if services.plugins.problem:
        raise GateError(ErrorCode.PLUGIN_FAILED, services.plugins.problem)


def evaluate(
    services: Services,
    call: Call,
    policy: Policy,
    report: Report,
    handover: Handover | None = None,
    draft: ChangeSet | None = None,
) -> Evaluation:
    tool = services.catalog.find(call, policy)
    scene = services.scene(call, tool.spec, policy, draft, handover)
    settings = policy.tool(call.tool)

    missing = _absent(scene, settings.required or ())
    if settings.required or settings.prompt:
        needed = tool.spec.input_schema.get("required", ())
        missing += tuple(f for f in needed if f not in call.arguments and f not in missing)
    if missing:
        given = {name: value for name, value in call.arguments.items() if name not in missing}
        check_arguments(without_required(tool.spec.input_schema), given)
        return Evaluation(
            scene, policy.judge(call, tool.spec, [whole_call(tool.spec)]), None, missing
        )

    tool.validate(call.arguments)
    plan = tool.plan(scene)
    if tool.spec.source in (ToolSource.FUNCTION, ToolSource.MCP):
        call = call.model_copy(update={"arguments": as_run(tool.spec.input_schema, call.arguments)})
    defaults = {k: v for k, v in call.arguments.items() if k not in scene.call.arguments}
    case = Evaluation(scene, policy.judge(call, tool.spec, plan.actions), plan, defaults=defaults)
    if case.verdict.decision is Decision.DENY:
        return case
    verdict, required = services.plugins.tighten(call, case.verdict, report)
    if verdict.decision is Decision.ASK and settings.approvable is False:
        reason = f"{verdict.reason} Calls of {call.tool} can never be approved."
        verdict = verdict.model_copy(update={"decision": Decision.DENY, "reason": reason})
    missing = _absent(scene, required)
    return replace(case, verdict=verdict, plan=None if missing else plan, missing=missing)


def _absent(scene: PlanContext, required: Iterable[str]) -> tuple[str, ...]:
    schema = scene.spec.input_schema
    absent = tuple(f for f in dict.fromkeys(required) if scene.call.arguments.get(f) in (None, ""))
    for name in absent:
        if name not in schema.get("properties", {}) and not schema.get("additionalProperties", 1):
            message = f"The policy requires `{name}`, but {scene.spec.name} has no such argument."
            raise GateError(ErrorCode.POLICY_INVALID, f"{message} Nothing ran.")
    return absent
