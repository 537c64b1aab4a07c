"""Run a command again with the paths that it was refused. This is the last resort."""

from nbgate.core.enums import Decider, Decision
from nbgate.core.errors import GateError
from nbgate.core.model import JsonObject
from nbgate.core.verdict import by_mode_alone
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.pipeline.evaluate import Evaluator
from nbgate.tools.base import Outcome
from nbgate.tools.formatting import short

MAX_RETRIES = 3


def widened(
    evaluator: Evaluator, state: CallState, evaluation: Evaluation, outcome: Outcome, *, alone: bool
) -> JsonObject | None:
    """The call's arguments with the refused paths added, or None if it is not to be retried.

    It is retried only if a person (or, when `alone`, the reviewer) will be asked, or a grant covers
    it. What the mode or a rule would allow is left for the model to ask for, so that a sandbox
    never widens unless someone meant it to.
    """
    arguments = state.record.arguments
    more = {
        name: list(dict.fromkeys((*(arguments.get(name) or ()), *paths)))
        for name, paths in outcome.wants.items()
    }
    if all(paths == arguments.get(name) for name, paths in more.items()):
        return None
    call = state.call.model_copy(update={"arguments": {**arguments, **more}})
    try:
        verdict = evaluator.evaluate(call, evaluation.context.policy, state.log_exception).verdict
    except GateError:
        return None
    is_answerable = not alone or by_mode_alone(verdict.findings, verdict.plugin_asks)
    is_meant = (
        verdict.decision is Decision.ASK and is_answerable
    ) or verdict.decider is Decider.GRANT
    return call.arguments if is_meant and verdict.decision is not Decision.DENY else None


def refused(evaluation: Evaluation, outcome: Outcome) -> str:
    """The access that an attempt was refused, as in `read /data/a.csv`."""
    display = evaluation.context.policy.display
    wants = outcome.wants.items()
    return " and ".join(f"{verb} {', '.join(short(display(p)) for p in ps)}" for verb, ps in wants)
