"""Fill a journal with made-up calls, faster than a gate could make them."""

from datetime import UTC, datetime

from nbgate.journal.tables import calls

_PYTHON = {"executable": "/usr/bin/python3", "prefixes": [], "import_paths": []}
_CALLER = {"id": "kernel", "start": "/work", "cwd": "/work", "interpreter": _PYTHON}


def add_calls(journal, rows):
    """Each row needs a `call_id`, and can give any other column."""
    usual = {"run_id": "run", "trace_id": "", "tool": "read_file", "status": "ok", "reason": ""}
    usual |= {"decider": "policy", "workspace": "/work", "gate": "gone", "route": "card"}
    usual |= {"request_digest": "", "policy_version": "", "arguments": {}, "caller": _CALLER}
    usual |= {"tainted": False, "effects_started": False, "connected": False}
    usual |= {"notebook": None, "run_name": None, "created_at": datetime.now(UTC)}
    whole = [{**usual, "key": row["call_id"], "summary": row["call_id"], **row} for row in rows]
    for row in whole:
        row["created_at"] = row["created_at"].isoformat(timespec="microseconds")
    with journal.database.write() as connection:
        connection.execute(calls.insert(), whole)
