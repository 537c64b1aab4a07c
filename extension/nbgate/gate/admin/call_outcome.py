"""What became of a call, for the card that asked about it."""

from nbgate.core import person_text
from nbgate.core.confirmation import State
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.lifecycle import Status
from nbgate.core.model import Frozen
from nbgate.core.result import Change
from nbgate.gate.admin.aftermath import Aftermath, Since
from nbgate.gate.admin.call_details import change_status
from nbgate.gate.call.titles import title_of
from nbgate.gate.services import Services
from nbgate.journal.history import MAX_FILES


class OutcomeReport(Frozen):
    """How a call stands now, and what can still be done about its changes."""

    key: str
    call_id: str
    run_id: str
    title: str
    status: Status
    is_final: bool
    asks_again: bool = False
    """Whether it waits on a card."""
    decision: str = ""
    cause: str = ""
    files: tuple[Change, ...] = ()
    """The first few that it changed."""
    file_count: int = 0
    kept_count: int = 0
    """How many of its changes were not applied, and still can be."""
    can_undo: bool = False
    since: Since | None = None


def call_outcome(services: Services, name: str) -> OutcomeReport:
    """`name` is the id of one of the call's confirmations, or its key."""
    journal = services.journal
    record = journal.calls.get(journal.confirmations.call_key(name) or name)
    if record is None:
        raise GateError(ErrorCode.NOT_FOUND, "You have no such call in the journal.")
    report = OutcomeReport(
        **record.model_dump(include={"key", "call_id", "run_id", "status"}),
        title=title_of(record),
        is_final=record.status.final,
    )
    if (result := record.result) is None:
        asked = journal.confirmations.of_call(record.key)
        return report.model_copy(
            update={"asks_again": any(c.state is State.PENDING for c in asked)}
        )
    aftermath = Aftermath(services, {record.key: record.workspace})
    remains = change_status(services, record, aftermath)
    changes = [] if result.details.drafted else result.changes
    ended = {
        "decision": person_text.decision(result),
        "cause": person_text.cause(result),
        "files": tuple(changes[:MAX_FILES]),
        "file_count": len(changes),
        "kept_count": len(remains.kept),
        "can_undo": remains.in_effect,
        "since": aftermath.since(record.key),
    }
    return report.model_copy(update=ended)
