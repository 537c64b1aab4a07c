"""Read a call's row for a listing."""

from datetime import UTC, datetime

import sqlalchemy as sa

from nbgate.core.lifecycle import Status
from nbgate.core.record import LogRow

_NAMES = ("call_id", "run_id", "trace_id", "tool", "workspace", "user")
_MALFORMED = "This record is malformed: something other than nbgate wrote it."


def log_row(row: sa.RowMapping) -> LogRow:
    """A user can write anything into their own rows, and that must not blind an auditor."""
    try:
        found = LogRow.model_validate(dict(row), extra="ignore")
        found.created_at.astimezone()
        return found
    except (ValueError, OverflowError):
        return LogRow(
            **{name: row[name] for name in _NAMES},
            summary=_MALFORMED,
            status=Status.UNKNOWN,
            created_at=datetime.fromtimestamp(0, UTC),
        )
