"""Have the sandbox tell whether a database that a program opened holds what it did before."""

import os

from nbgate.changes.files.databases import logs_with_data
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import GateError
from nbgate.tools.base import PlanContext
from nbgate.tools.programs.parser_sandbox import run_worker
from nbgate.tools.programs.same_data.worker import SAME

_WORKER = "nbgate.tools.programs.same_data.worker"
_SECONDS = 600


def has_same_data(plan_context: PlanContext, before: str, after: str) -> bool:
    """False in any doubt, so that no change is ever dropped."""
    logs = list(map(os.path.realpath, (*logs_with_data(before), *logs_with_data(after))))
    task = {"before": os.path.realpath(before), "after": os.path.realpath(after), "readable": logs}
    try:
        lines, _ = run_worker(_WORKER, [task], plan_context, Cancellation(), _SECONDS)
    except GateError:
        return False
    return lines == [SAME]
