"""One past call in full, with what can still be done about its changes."""

from datetime import datetime

from nbgate.core.confirmation import Confirmation
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import Frozen
from nbgate.core.record import Record
from nbgate.core.result import Change
from nbgate.gate.services import Services
from nbgate.tools.changing import changes_of


class Original(Frozen):
    """The call whose result a replayed call was given."""

    key: str
    created_at: datetime


class Remains(Frozen):
    in_effect: bool = False
    """Whether it changed files, and has not been undone."""
    undone: bool = False
    kept: tuple[Change, ...] = ()
    """Changes that were not applied, and still can be."""


class Retrospect(Frozen):
    record: Record
    confirmations: list[Confirmation]
    original: Original | None
    is_own: bool
    remains: Remains


def look_back(services: Services, key: str) -> Retrospect:
    journal = services.journal
    record = journal.history.get(key)
    if record is None:
        raise GateError(ErrorCode.NOT_FOUND, "There is no such call in the journal.")
    replay_of = record.place and record.place.replay_of
    first = journal.history.get(replay_of) if replay_of else None
    is_own = not journal.database.is_auditor or journal.calls.get(key) is not None
    return Retrospect(
        record=record,
        confirmations=journal.confirmations.of_call(key, everyone=True),
        original=Original(key=first.key, created_at=first.created_at) if first else None,
        is_own=is_own,
        remains=_remains(services, record) if is_own and record.status.final else Remains(),
    )


def _remains(services: Services, record: Record) -> Remains:
    try:
        policy = services.policy(record.caller)
        shelf = services.shelf(policy, record.workspace)
        draft = shelf.draft(record.key).load()
        in_effect = draft.is_in_effect
        kept = () if shelf.has_expired(record.key) else changes_of(draft.staged, policy)
    except OSError:
        return Remains()
    return Remains(in_effect=in_effect, undone=bool(draft.made) and not in_effect, kept=tuple(kept))
