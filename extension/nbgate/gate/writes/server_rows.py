"""What the gate does about a server's rows apart from a call: undo them, and trace a commit.

The code that reads them is imported late, since it brings sqlglot and Arrow.
"""

from collections.abc import Sequence
from contextlib import suppress

from nbgate.changes.change_set import ChangeSet
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import GateError, ToolError
from nbgate.policy import Policy
from nbgate.tools.sql.source import server_named


def restore_rows(
    policy: Policy, done: Sequence[ChangeSet], into: ChangeSet, cancellation: Cancellation
) -> list[str]:
    """Take back the rows of these calls, oldest first. Returns lines for the result."""
    from nbgate.tools.sql.rows.restore import RowRestore

    return RowRestore(policy, done).run(into, cancellation)


def trace_commit(policy: Policy, change_set: ChangeSet) -> bool | None:
    """For a call whose gate died after it had kept its rows, ask whether they were committed.

    The rows are forgotten if they were not. None if the server cannot tell.
    """
    from nbgate.tools.sql.rows.transaction import went_through

    assert change_set.rows is not None
    answer = None
    with suppress(GateError, ToolError):
        answer = went_through(server_named(policy, change_set.rows.source), change_set)
    if answer is False:
        change_set.keep_rows(None)
    return answer
