"""The inputs to the network decisions of one call."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nbgate.core.action import Action
from nbgate.core.enums import Decision
from nbgate.tools.base import PlanContext


@dataclass(frozen=True)
class NetworkPermissions:
    """A call's policy and granted credentials, as the proxy needs them to judge each host."""

    scene: PlanContext
    profiles: tuple[str, ...] = ()
    """The credential profiles granted to the call. Their hosts need no approval."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Secret values to mask in the output, by `Context.conceal`."""

    def action(self, host: str) -> Action:
        return self.scene.policy.connecting(host, self.profiles)

    def naming(self, host: str) -> Decision | None:
        """The strictest decision of the rules that name `host`, if any does."""
        return self.scene.policy.naming(self.scene.call, self.scene.spec, self.action(host))
