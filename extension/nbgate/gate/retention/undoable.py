"""Which change sets can still be undone or applied, and so must stay."""

import os
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from nbgate.changes.apply.transaction import APPLIED
from nbgate.changes.change_set import KEPT, WRITTEN, ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Entry, Form, Node
from nbgate.changes.files.nofollow import is_still, look
from nbgate.core.errors import GateError
from nbgate.core.lifecycle import Status
from nbgate.gate.services import Services
from nbgate.journal import Journal
from nbgate.journal.pruning import StoredCall


class UndoableCalls:
    """Tells whether a call's change set must be kept. In doubt, it is kept."""

    def __init__(self, services: Services, journal: Journal, dropped: Collection[str]) -> None:
        """`dropped` holds the keys of the calls whose unapplied changes a dry run would drop."""
        self._services, self._journal, self._dropped = services, journal, dropped
        self._undoable: dict[Path, set[str]] = {}
        file = journal.database.file
        self._is_shared = file is None or file.parent != services.folder

    def home(self, call: StoredCall) -> Path:
        return self._services.workspaces.changes_of(call.workspace) / call.key

    def holds(self, call: StoredCall) -> bool:
        home = self.home(call)
        try:
            if not home.exists():
                return self._is_shared and self._may_be_on_other_host(call)
            has_unapplied = call.key not in self._dropped and (home / KEPT).exists()
            if has_unapplied and self._is_in_time(call, (home / KEPT).stat().st_mtime):
                return True
            if home.parent not in self._undoable:
                self._undoable[home.parent] = _undoable(home.parent)
        except (OSError, GateError):
            return True
        return call.key in self._undoable[home.parent]

    def _may_be_on_other_host(self, call: StoredCall) -> bool:
        """Whether the change set may be on another machine that shares the database."""
        if call.effects_started:
            record = self._journal.calls.get(call.key)
            if record and record.result and record.result.changes:
                return True
        made = datetime.fromisoformat(call.created_at).timestamp()
        return call.status != Status.OK and self._is_in_time(call, made)

    def _is_in_time(self, call: StoredCall, since: float) -> bool:
        if (record := self._journal.calls.get(call.key)) is None:
            return False
        policy = self._services.policy(record.caller)
        keep_seconds = self._services.workspaces.change_store(policy).keep_seconds
        return bool(policy.refusal) or time.time() - since <= keep_seconds


def _undoable(folder: Path) -> set[str]:
    """The keys of the calls that can be undone.

    It goes newest first, since undoing a later call can make an earlier one undoable again.
    """
    change_store, keys = ChangeStore(folder, 0, 0), set[str]()
    reachable: dict[str, list[Node | None]] = defaultdict(list)
    for name in sorted(os.listdir(folder), key=lambda name: _made_at(folder / name), reverse=True):
        change_set = change_store.change_set(name)
        try:
            if change_set.home.is_dir() and _can_undo(change_set, reachable):
                keys |= {name, *change_set.undoes}
                for entry in change_set.made:
                    reachable[entry.path].append(entry.before)
        except OSError:
            keys.add(name)
    return keys


def _can_undo(change_set: ChangeSet, reachable: dict[str, list[Node | None]]) -> bool:
    made = change_set.load().in_effect()
    if rows := change_set.rows_in_effect():
        return all(map(change_set.can_undo, rows))  # Only their server could tell more.
    if not all(map(change_set.can_undo, made)):
        return False
    files = [e for e in made if not (e.after and e.after.form is Form.FOLDER)]
    return any(_fits(entry, reachable[entry.path]) for entry in files or made)


def _fits(entry: Entry, states: list[Node | None]) -> bool:
    def form_and_size(node: Node | None) -> object:
        # A file that a program wrote directly may have no digest.
        return node and (node.form, node.size)

    if form_and_size(entry.after) in map(form_and_size, states):
        return True
    return is_still(entry.path, look(entry.path), entry.after)


def _made_at(home: Path) -> float:
    for name in (APPLIED, WRITTEN):
        with suppress(OSError):
            return (home / name).stat().st_mtime
    return 0
