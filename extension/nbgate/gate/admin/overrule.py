"""A person sets aside the reviewer's rejection of one call."""

from nbgate.core.call import Caller
from nbgate.core.confirmation import QuestionKind
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.record import Record
from nbgate.core.review import Overruling, ReviewState
from nbgate.core.tool import ToolSource
from nbgate.gate.services import Services


def overrule(services: Services, record: Record, caller: Caller, by: str) -> Overruling:
    """Let the rejected question pass once. `caller` is who would make the call again."""
    journal = services.journal
    rejected = [
        r for r in journal.reviews.of_call(record.key) if r.opinion.stand is ReviewState.REJECTED
    ]
    if not rejected:
        message = f"The reviewer rejected nothing in the call {record.call_id}."
        raise GateError(ErrorCode.NOT_FOUND, message)
    if not record.status.final:
        message = f"That call is still {record.status}. Let it end, or interrupt it first."
        raise GateError(ErrorCode.CONFLICT, message)
    seconds = services.policy(record.caller).approval.timeout_seconds
    kinds = {c.confirmation_id: c.kind for c in journal.confirmations.of_call(record.key)}
    staged = [
        r.confirmation_id for r in rejected if kinds[r.confirmation_id] is QuestionKind.CHANGES
    ]
    # A change set is kept, and is applied as it is. A second run could make other bytes.
    names = staged or [review.confirmation_id for review in rejected]
    given = [journal.reviews.overrule(n, None if staged else seconds, record, by) for n in names]
    if not any(given):
        message = "That rejection was overruled already, and the call has gone ahead once."
        raise GateError(ErrorCode.CONFLICT, message)
    repeats = all(review.repeatable for review in rejected) and _can_repeat(record, caller)
    return Overruling(
        **record.model_dump(include={"call_id", "tool", "arguments", "agent", "summary"}),
        then="apply" if staged else "repeat" if repeats else "wait",
        seconds=seconds,
    )


def _can_repeat(record: Record, caller: Caller) -> bool:
    """A function, and the `python` tool's variables, live and die with their kernel."""
    lives_there = record.traits.keeps_variables or (
        record.spec and record.spec.source is ToolSource.FUNCTION
    )
    is_there = caller.id == record.caller.id
    place = (caller.start, caller.cwd) == (record.caller.start, record.caller.cwd)
    return place and (is_there or not lives_there)
