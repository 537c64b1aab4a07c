"""All the rows that a call removes, edits or adds in a table, for a card or the inbox.

They are not stored. The two versions are compared again, in the sandbox, when somebody asks.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from nbgate import diffs
from nbgate.changes.entries import Form
from nbgate.changes.files.nofollow import hashed, look
from nbgate.core.errors import ErrorCode, GateError
from nbgate.diffs import Changed, rows, server_tables
from nbgate.diffs.rows import RowPage, RowQuery
from nbgate.gate.secret_masking import Scrubber
from nbgate.gate.services import Services
from nbgate.tools.base import PlanContext


class ChangedRows:
    """The changed rows of the call that a confirmation belongs to, or that has this key."""

    def __init__(self, services: Services, key: str) -> None:
        journal = services.journal
        record = journal.history.get(journal.confirmations.call_key(key) or key)
        if not (record and record.spec and record.verdict) or record.user != journal.database.user:
            raise GateError(ErrorCode.NOT_FOUND, "You have no such call in the journal.")
        policy = services.policy(record.caller)
        if policy.refusal:
            raise GateError(ErrorCode.POLICY_INVALID, policy.refusal)
        store = services.workspaces.change_store(policy, record.workspace)
        change_set = store.change_set(record.key).load()
        self._context = services.contexts.build(record.call, record.spec, policy, change_set)
        self._scrubber = Scrubber.of(policy)
        approved = [finding.action for finding in record.verdict.findings]
        self._files = diffs.files_of(change_set.staged, self._context, approved)
        staged = {entry.path for entry in change_set.staged}
        made = [entry for entry in change_set.made if entry.path not in staged]
        applied = diffs.files_of(made, self._context, approved)
        self._files += [_as_applied(each, self._context) for each in applied]
        self._files = self._files or server_tables.tables_of(change_set)

    def page(self, query: RowQuery) -> RowPage:
        return self._scrubber.clean(rows.page_of(self._files, query, self._context))

    def write_csv(self, query: RowQuery, target: IO[str]) -> None:
        rows.write_csv(self._files, query, self._context, self._scrubber.text, target)


def _as_applied(changed: Changed, context: PlanContext) -> Changed:
    """The store keeps no new content once it is applied, but the real file may still have it."""
    path, after = changed.entry.path, changed.entry.after
    if changed.after or not after or after.form is not Form.FILE:
        return changed
    with suppress(OSError):
        node = look(path)
        is_same = (
            node
            and node.size == after.size
            and hashed(path, node, after.digest).digest == after.digest
        )
        if is_same and not context.policy.hiding(context.call, context.spec, [])(path):
            return replace(changed, after=Path(path))
    return replace(changed, withheld=changed.withheld or "the file has changed since")
