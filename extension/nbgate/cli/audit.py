"""`jupyter nbgate audit`: verify or export a user's hash chain, or all of them for an auditor."""

import json
from contextlib import suppress

from nbgate.core.text import reveal
from nbgate.journal.audit import Audit


def verify(audit: Audit) -> bool:
    """Print the state of each chain. Returns True if any is broken."""
    broken = False
    for user in audit.users():
        found = audit.verify(user)
        intact = f"All {found.entries} entries are intact. Head: {found.head or 'none'}"
        print(reveal((f"{user}: " if user is not None else "") + (found.fault or intact)))
        broken |= found.fault is not None
    return broken


def export(audit: Audit) -> None:
    for user in audit.users():
        for entry in audit.entries(user):
            line = {**({} if user is None else {"user": user}), **vars(entry)}
            text = json.dumps(line, default=repr)
            # An entry that was tampered with is exported as it is.
            with suppress(ValueError, TypeError, RecursionError):
                data = json.loads(entry.data)
                if json.dumps(data, sort_keys=True, separators=(",", ":")) == entry.data:
                    text = json.dumps({**line, "data": data}, default=repr, allow_nan=False)
            print(text)
