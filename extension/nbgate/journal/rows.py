"""Read a call's row for a listing."""

from datetime import UTC, datetime
from typing import TypeVar

import sqlalchemy as sa

from nbgate.core.lifecycle import Status
from nbgate.core.model import Frozen

MALFORMED = "This record is malformed: something other than nbgate wrote it."
_STAND_INS: dict[str, object] = {
    "summary": MALFORMED,
    "status": Status.UNKNOWN,
    "created_at": datetime.fromtimestamp(0, UTC),
    "arguments": {},
    **dict.fromkeys(("decider", "risk_level", "place", "duration_ms")),
}
Row = TypeVar("Row", bound=Frozen)


def listed(model: type[Row], row: sa.RowMapping) -> Row:
    """A user can write anything into their own rows, and that must not blind an auditor."""
    try:
        datetime.fromisoformat(row["created_at"]).astimezone()
        return model.model_validate(dict(row), extra="ignore")
    except (ValueError, OverflowError):
        return model.model_validate({**row, **_STAND_INS}, extra="ignore")
