"""Number a batch's calls, and work out which of them can be sent together."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from itertools import pairwise

from nbgate.core.action import ActionKind, SqlClass
from nbgate.core.call import Call, Route, digest_of, new_id
from nbgate.core.enums import Decision
from nbgate.core.errors import GateError, ToolError
from nbgate.core.protocol import OpenBatch
from nbgate.core.run import BatchPlan, Group
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.pipeline.evaluate import Evaluator
from nbgate.gate.runs.run_state import ActiveRun, BatchState
from nbgate.gate.services import Services
from nbgate.policy import Policy
from nbgate.tools.builtins import traits_of

MAX_TOGETHER = 32


class _Schedule(Enum):
    """Whether a call is sent by itself, runs beside its neighbours, or only asks beside them."""

    ALONE = "alone"
    CONCURRENT = "concurrent"
    ASKS = "asks"


def open_batch(services: Services, request: OpenBatch) -> BatchPlan:
    run = services.runs.get(request.run_id, request.caller.id)
    batch, batch_id = BatchState(services.policy(request.caller)), new_id()
    batch.turns = [run.take_turn(digest_of(*call), batch) for call in request.calls]
    evaluator = Evaluator(services.catalog, services.contexts, services.plugins)
    groups, start = list(_groups(evaluator, request, run, batch.policy)), 0
    for group in groups:
        together = () if group.concurrent else batch.turns[start : start + group.size]
        for previous, turn in pairwise(together):
            turn.previous = previous
        start += group.size
    run.add_batch(batch_id, batch)
    return BatchPlan(batch_id=batch_id, groups=tuple(groups))


def _groups(
    evaluator: Evaluator, request: OpenBatch, run: ActiveRun, policy: Policy
) -> Iterator[Group]:
    # A text prompt takes one question at a time, and in a replay each answer bears on the next.
    is_replay = bool(run.history and run.history.standing)
    may_ask = request.route is not Route.PROMPT and not is_replay
    schedule, size, touched = _Schedule.ALONE, 0, set[str]()
    for tool, arguments, _ in request.calls:
        call = Call(
            call_id="",
            run_id=request.run_id,
            trace_id="",
            tool=tool,
            arguments=arguments,
            caller=request.caller,
            agent=request.agent,
        )
        call_schedule, subjects = _schedule_of(
            _evaluated(evaluator, call, policy) if len(request.calls) > 1 else None
        )
        # One answer may settle another call on the same thing, or change what that would do.
        fits = call_schedule is _Schedule.CONCURRENT or (
            call_schedule is _Schedule.ASKS and may_ask and not subjects & touched
        )
        if size and not (call_schedule is schedule and fits and size < MAX_TOGETHER):
            yield Group(size=size, concurrent=schedule is _Schedule.CONCURRENT)
            size, touched = 0, set()
        schedule, size, touched = call_schedule, size + 1, touched | subjects
    if size:
        yield Group(size=size, concurrent=schedule is _Schedule.CONCURRENT)


def _evaluated(evaluator: Evaluator, call: Call, policy: Policy) -> Evaluation | None:
    if not traits_of(call.tool).runs_alone:
        with suppress(GateError, ToolError):
            return evaluator.evaluate(call, policy, lambda heading: None)
    return None


def _schedule_of(evaluation: Evaluation | None) -> tuple[_Schedule, set[str]]:
    if (
        evaluation is None
        or evaluation.plan is None
        or evaluation.verdict.decision is Decision.DENY
    ):
        return _Schedule.ALONE, set()
    actions, spec = evaluation.plan.actions, evaluation.context.policy.spec(evaluation.context.spec)
    subjects = {action.source or action.subject for action in actions}
    if evaluation.verdict.decision is Decision.ASK:
        return _Schedule.ASKS, subjects
    only_reads = all(a.kind is ActionKind.READ or a.sql is SqlClass.READ for a in actions)
    is_safe = spec.parallel_safe is not False and (only_reads or not spec.effect.changes_things)
    return _Schedule.CONCURRENT if is_safe else _Schedule.ALONE, subjects
