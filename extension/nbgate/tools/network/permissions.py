"""What policy gives one call on the network, besides its answers about hosts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nbgate.core.action import Action
from nbgate.core.enums import Decision
from nbgate.tools.base import PlanContext


@dataclass(frozen=True)
class NetworkPermissions:
    scene: PlanContext
    profiles: tuple[str, ...] = ()
    """The credentials that the call was lent. Their hosts need no card."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """For `Context.conceal`."""

    def action(self, host: str) -> Action:
        return self.scene.policy.connecting(host, self.profiles)

    def naming(self, host: str) -> Decision | None:
        """The strictest decision of the rules that name `host`, if any does."""
        return self.scene.policy.naming(self.scene.call, self.scene.spec, self.action(host))
