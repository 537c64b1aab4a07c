"""Read a call's row for a listing."""

from datetime import UTC, datetime

import sqlalchemy as sa

from nbgate.core.lifecycle import Status
from nbgate.core.record import LogRow

UNREADABLE = "This record cannot be read. A newer nbgate wrote it, or it was altered."
_STAND_INS: dict[str, object] = {
    "summary": UNREADABLE,
    "status": Status.UNKNOWN,
    "created_at": datetime.fromtimestamp(0, UTC),
    "arguments": {},
    **dict.fromkeys(("decider", "risk_level", "place", "duration_ms")),
}


def log_row(row: sa.RowMapping) -> LogRow:
    """A user can write anything into their own rows, and that must not blind an auditor."""
    try:
        datetime.fromisoformat(row["created_at"]).astimezone()
        return LogRow.model_validate(dict(row), extra="ignore")
    except (ValueError, OverflowError):
        return LogRow.model_validate({**row, **_STAND_INS}, extra="ignore")
