"""Rows for a journal, made without a gate."""

from datetime import UTC, datetime, timedelta

from nbgate.core.call import Caller, Route, new_id
from nbgate.core.confirmation import Confirmation
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.gate.caller_python import this_interpreter


def record(journal, **fields):
    """A call that this journal's gate has saved as running."""
    caller = Caller(id="kernel", start="/work", cwd="/work", interpreter=this_interpreter())
    usual = {"key": new_id(), "call_id": new_id(), "run_id": "run", "trace_id": "trace"}
    usual |= {"tool": "shell", "status": Status.RUNNING, "workspace": "/work", "caller": caller}
    usual |= {"gate": journal.presence.name, "route": Route.CARD, "created_at": datetime.now(UTC)}
    made = Record(**usual | fields)
    journal.calls.save(made, None)
    return made


def confirmation(journal, call_key="key", **fields):
    now = datetime.now(UTC)
    usual = {"confirmation_id": new_id(), "call_id": "call", "tool": "shell", "arguments": {}}
    usual |= {"risk_level": "L1", "reason": "It writes.", "summary": "rm a", "workspace": "/work"}
    usual |= {"created_at": now, "expires_at": now + timedelta(hours=1)}
    made = Confirmation(**usual | fields)
    journal.confirmations.add(made, call_key)
    return made
