"""What the gate says in a result or on a card, and another package has to recognise."""

import json
import re

from nbgate.core.model import JsonObject
from nbgate.core.run import FINISH
from nbgate.core.text import shortened

EDITED = "The user changed the arguments to: "
NOT_APPLIED = "NOT applied, so these files are as they were:"
VARIABLES_GONE = "variables are gone"
LASTS = "Approval lasts for this run: "

_ONLY_FINISH = f" Only `{FINISH}` is accepted now: say what was done and what is left."
_REPEATED = "This same call has had this same result"
_LOOPING = re.compile(rf"\n(\[(?:Warning: )?{_REPEATED} [^\n]*\])\Z")


def edit_of(arguments: JsonObject) -> str:
    return EDITED + shortened(json.dumps(arguments, ensure_ascii=False), 1_000)


def over_budget(budget: str) -> str:
    """The reason for a denial. `budget` is such as `3 calls`."""
    return f"The run's budget of {budget} is spent.{_ONLY_FINISH}"


def spent_budget_in(reason: str) -> str | None:
    """For a reason from `over_budget`, the part that is of use to a person."""
    spent, found, _ = reason.partition(_ONLY_FINISH)
    return spent if found else None


def looping(count: int, *, stopped: bool) -> str:
    """The last line of a result's text."""
    said = f"{_REPEATED} {count} times, with no progress in between."
    if stopped:
        return f"[{said} The run is stopped.]"
    return f"[Warning: {said} Do something else, or the run will be stopped.]"


def looping_in(text: str) -> str | None:
    found = _LOOPING.search(text)
    return found[1] if found else None
