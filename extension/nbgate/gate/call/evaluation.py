"""A call together with its plan and its verdict."""

from dataclasses import dataclass, field

from nbgate.core.action import ActionKind
from nbgate.core.enums import Decision
from nbgate.core.errors import ToolError
from nbgate.core.model import JsonObject
from nbgate.core.tool import ToolSource
from nbgate.core.verdict import Verdict
from nbgate.tools.base import Plan, PlanContext, Preview

NOT_SANDBOXED = "Not sandboxed: this function runs in your own process, with all of your access."


@dataclass(frozen=True)
class Evaluation:
    """What a call would do and what policy says of it. Nothing has run or been recorded."""

    context: PlanContext
    verdict: Verdict
    plan: Plan | None
    """None while arguments are missing."""
    missing: tuple[str, ...] = ()
    defaults: JsonObject = field(default_factory=dict)
    """What a function will use for the arguments that the call leaves out."""

    @property
    def summary(self) -> str:
        return self.plan.summary if self.plan else f"Call {self.context.spec.name}"

    def warnings(self) -> tuple[str, ...]:
        unconfined = (NOT_SANDBOXED,) if self.context.spec.source is ToolSource.FUNCTION else ()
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
