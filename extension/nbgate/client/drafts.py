"""Start the review of a draft from a kernel or a script."""

from nbgate.client import exchange
from nbgate.client.call_request import CallRequest
from nbgate.client.link import link
from nbgate.client.presenter import Surface
from nbgate.core.draft import REVIEW
from nbgate.core.protocol import HasDraft
from nbgate.core.result import Result


def has_draft(run_id: str) -> bool:
    return link().query(HasDraft(run_id=run_id), bool)


def review_at_end(run_id: str, surface: Surface) -> Result:
    """Nobody is asked if policy allows it all, and nothing is shown if the draft is empty."""
    return exchange.invoke(_at_end(run_id), surface)


async def areview_at_end(run_id: str, surface: Surface) -> Result:
    return await exchange.ainvoke(_at_end(run_id), surface)


def _at_end(run_id: str) -> CallRequest:
    display = has_draft(run_id)
    return CallRequest(REVIEW, {"if_needed": True}, display=display, own=True, run_id=run_id)
