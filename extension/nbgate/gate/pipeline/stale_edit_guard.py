"""Refuse an edit to a file that has changed since the run last read it."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace

from nbgate.changes.entries import Form, Node
from nbgate.changes.files.nofollow import is_still, look, node_of, reading
from nbgate.core.action import ActionKind
from nbgate.core.errors import ToolError
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.runs.run_state import ActiveRun
from nbgate.tools.formatting import short

_HASHED = 2**20
_OUTDATED = Node(Form.FILE, size=-1)
"""A state that matches no real file, so that the next edit is refused."""


class StaleEditGuard:
    """Checks and updates the run's record of each file as it last read it, for one call."""

    def __init__(self, run: ActiveRun) -> None:
        self._run, self._files = run, run.files
        self._read: tuple[str, Node] | None = None

    def check(self, evaluation: Evaluation) -> None:
        if not evaluation.context.spec.traits.edits_file or evaluation.plan is None:
            return
        path = evaluation.plan.actions[-1].subject
        with suppress(OSError):
            located = self._run.view.locate(path)
            seen, now = self._files.get(path), look(located)
            if seen and now and not is_still(located, now, replace(seen, mode=now.mode)):
                name = short(evaluation.context.policy.display(path))
                raise ToolError(
                    f"{name} has changed since this run read it, so nothing was written. Read it "
                    "again, and make the change to what is there now."
                )

    def begin(self, evaluation: Evaluation) -> None:
        actions = evaluation.plan.actions if evaluation.plan else ()
        if evaluation.context.spec.traits.reads_file and actions[0].kind is ActionKind.READ:
            self._look(actions[0].subject)

    def outcome(self, text: str) -> str:
        """A digest of what the call found, with the part of a file that it did not show."""
        node = self._read[1] if self._read else None
        found = f"{text}\0{node and (node.digest or node.mtime_ns)}".encode(errors="replace")
        return hashlib.sha256(found).hexdigest()[:32]

    def conclude(self, status: Status, evaluation: Evaluation | None) -> None:
        files = self._files
        if self._read and status is Status.OK:
            files[self._read[0]] = self._read[1]
        if evaluation and evaluation.context.spec.traits.edits_file:
            files |= {
                e.path: e.after
                for e in evaluation.context.change_set.seen_by_run
                if e.path in files and e.after
            }

    def take_replayed(self, earlier: Record, *, is_current: bool) -> None:
        """Record a replayed read. If the file has changed since, mark it as outdated."""
        result, verdict, place = earlier.result, earlier.verdict, earlier.place
        if result is None or verdict is None or place is None:
            return
        if earlier.traits.reads_file and result.ok:
            self._look(path := verdict.findings[0].action.subject)
            is_same = is_current or self.outcome(result.text) == place.outcome
            read = self._read if is_same else None
            self._files[path] = read[1] if read else _OUTDATED
        for path in (os.path.join(earlier.workspace, change.path) for change in result.changes):
            if self._files.get(path) is _OUTDATED:
                self._look(path)
                self.conclude(Status.OK, None)

    def _look(self, path: str) -> None:
        with suppress(OSError):
            with reading(self._run.view.locate(path)) as descriptor:
                node = node_of(os.fstat(descriptor))
                if node.size <= _HASHED:
                    digest = hashlib.sha256(os.pread(descriptor, node.size + 1, 0))
                    node = replace(node, digest=digest.hexdigest())
            self._read = path, node
