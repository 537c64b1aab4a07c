"""Read a call's row, in full or for a listing."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from nbgate.core.lifecycle import Status
from nbgate.core.record import LogRow, Record
from nbgate.journal.old_records import upgraded
from nbgate.journal.tables import calls

IS_OPEN = calls.c.status.in_([Status.WAITING.value, Status.RUNNING.value])
UNREADABLE = "This record cannot be read. A newer nbgate wrote it, or it was altered."
_STAND_INS: dict[str, object] = {
    "summary": UNREADABLE,
    "status": Status.UNKNOWN,
    "created_at": datetime.fromtimestamp(0, UTC),
    "arguments": {},
    **dict.fromkeys(("decider", "risk_level", "place", "duration_ms")),
}


def record_of(row: Mapping[Any, Any]) -> Record:
    # A newer nbgate that shares the store may have added keys.
    return upgraded(Record.model_validate(dict(row), extra="ignore"))


def log_row(row: sa.RowMapping) -> LogRow:
    """Tolerates a malformed row: users can write their own, and must not break an audit."""
    try:
        datetime.fromisoformat(row["created_at"]).astimezone()
        return LogRow.model_validate(dict(row), extra="ignore")
    except (ValueError, OverflowError):
        return LogRow.model_validate({**row, **_STAND_INS}, extra="ignore")
