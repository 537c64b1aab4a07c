"""The inputs to the network decisions of one call."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nbgate.core.action import Action
from nbgate.core.enums import Decision
from nbgate.tools.base import PlanContext


@dataclass(frozen=True)
class NetworkPermissions:
    """A call's policy and granted credentials, as the proxy needs them to judge each host."""

    plan_context: PlanContext
    profiles: tuple[str, ...] = ()
    """The credential profiles granted to the call. Their hosts need no approval."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Secret values to mask in the output, by `Context.conceal`."""

    def action(self, host: str) -> Action:
        return self.plan_context.policy.connecting(host, self.profiles)

    def naming(self, host: str) -> Decision | None:
        """The strictest decision of the rules that name `host`, if any does."""
        return self.plan_context.policy.naming(
            self.plan_context.call, self.plan_context.spec, self.action(host)
        )
