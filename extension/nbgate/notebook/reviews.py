"""The reviewer in a cell: what a call's row says of it, and `%tool overrule`."""

from shlex import quote

from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.client.reports import TableReport
from nbgate.core import events, protocol
from nbgate.core.result import Result
from nbgate.core.review import Opinion, Overruling, ReviewState


class ReviewDisplay:
    """Collects the reviewer's opinions on one call, for its row."""

    def __init__(self) -> None:
        self._opinions: dict[str, Opinion] = {}
        self._on_card: str | None = None

    def take(self, event: events.Event) -> None:
        if isinstance(event, events.Reviewed):
            self._opinions[event.confirmation_id] = event.opinion
        elif isinstance(event, events.NeedsConfirmation):
            self._on_card = event.confirmation.confirmation_id
        elif isinstance(event, events.Settled):
            self._on_card = None

    @property
    def are_running(self) -> bool:
        return any(opinion.stand is ReviewState.REVIEWING for opinion in self._opinions.values())

    @property
    def has_rejection(self) -> bool:
        return any(opinion.stand is ReviewState.REJECTED for opinion in self._opinions.values())

    @property
    def text(self) -> str:
        """The opinions as text, except one that is on a card and those that asked no model."""
        held = (o for name, o in self._opinions.items() if name != self._on_card and o.model)
        return "\n".join(line for opinion in held for line in opinion.lines())

    def overrule_hint(self, result: Result) -> str:
        command = f"%tool overrule {quote(result.call_id)}"
        return (
            f"To overrule the reviewer, for this call alone: {command}"
            if self.has_rejection
            else ""
        )


def overrule(call_id: str, surface: Surface) -> Result | TableReport:
    """Overrule a rejection and retry the call, or report that the agent must retry it."""
    done = link().query(protocol.Overrule(caller=surface.caller(), call_id=call_id), Overruling)
    if done.then == "apply":
        return exchange.invoke(CallRequest("apply", {"call_id": call_id}, own=True), surface)
    if done.then == "wait" or link().is_agent_tool(done.tool):
        return TableReport(done.waiting())
    return exchange.invoke(CallRequest(done.tool, done.arguments, agent=done.agent), surface)
