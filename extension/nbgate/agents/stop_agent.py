"""Stop an agent whose run takes no more calls, since its framework would loop for ever."""

from collections import Counter

from nbgate import _api
from nbgate.client.scope import current_run
from nbgate.core.lifecycle import Status
from nbgate.core.result import Result

_GRACE = 8
"""How many over-budget calls are refused with text, so that each call in a turn gets a reply."""
_over_budget: Counter[str] = Counter()


class AgentStopped(BaseException):
    """An agent's call was cancelled, its run was stopped, or it kept calling past its budget.

    Like `KeyboardInterrupt`, it is not an `Exception`, which a framework would pass to the model.
    """


def unless_stopped(result: Result) -> Result:
    if result.status is Status.CANCELLED:
        raise AgentStopped(result.text)
    if result.details.spent_budget:
        _over_budget[run := current_run(_api.surface())] += 1
        if _over_budget[run] > _GRACE:
            raise AgentStopped("The agent went on calling after its run's budget was spent.")
    return result
