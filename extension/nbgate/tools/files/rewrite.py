"""What `write_file` and `edit_file` share: preview a file's new content, then write just that."""

import errno
import os
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace

from nbgate.changes.entries import CHANGED, USUAL_MODE, Conflict, Entry, Form, InodeFate, Node
from nbgate.changes.files import digests
from nbgate.changes.files.nofollow import hashed, is_still, look, node_of
from nbgate.changes.files.safe_open import open_in, opened_folder
from nbgate.core.action import Action
from nbgate.core.enums import Decision, Risk
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.verdict import Verdict
from nbgate.tools.base import Context, Outcome, Plan, Preview, Stale
from nbgate.tools.change_actions import irreversible, through_links
from nbgate.tools.files.target import Target
from nbgate.tools.formatting import short

MAX_BYTES = 128 * 2**20
"""The largest file that is held in memory to be edited or compared."""


@dataclass(frozen=True)
class Current:
    """A file as it is before the change."""

    node: Node
    content: bytes | None
    """None if it is larger than `MAX_BYTES`."""


@dataclass(frozen=True)
class NewContent:
    """A file's new content, and what to say about it."""

    content: bytes
    report: str
    """What the model is told once it is written."""
    notes: tuple[str, ...] = ()
    """What the diff does not show."""


class RewritePlan(Plan):
    """The plan of a tool that gives one file a new content. Subclasses supply `propose`."""

    tracked = True

    def __init__(self, target: Target) -> None:
        self.target = target
        self._change_set = target.plan_context.change_set
        self._previewed: tuple[Node | None, NewContent] | None = None
        self._staging_error: ToolError | GateError | None = None

    @abstractmethod
    def propose(self, current: Current | None) -> NewContent:
        """The new content, given the file as it is, or None if there is none."""

    def write_actions(self) -> list[Action]:
        """The write to the path itself comes last."""
        target, node = self.target, None
        with suppress(OSError):
            node = look(target.located)
        fits = node is None or self._change_set.has_room(node.size)
        action = target.action if fits else irreversible(target.action)
        linked = [target.path] if node and node.links > 1 else []
        return through_links([action], linked, target.plan_context.policy)

    def read_verdict(self) -> Verdict:
        """What policy would say to a plain read of the file."""
        plan_context = self.target.plan_context
        action = plan_context.policy.reading(self.target.written)
        return plan_context.policy.judge(plan_context.call, plan_context.spec, [action])

    def preview(self) -> Preview:
        try:
            before, proposal = self._prepared()
        except Stale:
            message = (
                f"The path {self.target.name} changed just now. Nothing was written. Try again."
            )
            raise ToolError(message) from None
        return Preview(basis=before.digest if before else "absent", notes=proposal.notes)

    def stage(self) -> bool:
        try:
            RewritePlan.preview(self)
        except (ToolError, GateError) as error:
            self._staging_error = (
                error  # What it would write has not been judged, so it must not run.
            )
        return self._staging_error is None

    def run(self, context: Context) -> Outcome:
        if self._staging_error:
            raise self._staging_error
        before, proposal = self._prepared()
        name, path = self.target.name, self.target.located
        try:
            with self.target.explaining("write"):
                if self._change_set.staged:
                    self._check_undoable()
                    context.start_effects()
                    self._change_set.apply()
                    return Outcome(proposal.report)
                if not is_still(path, look(path), before):
                    raise Stale
        except Conflict as conflict:
            raise Stale if conflict.why == CHANGED else self._refusal(conflict) from None
        return Outcome(f"{name} already has this content. Nothing was changed.")

    def _check_undoable(self) -> None:
        can_undo = all(map(self._change_set.can_undo, self._change_set.staged))
        if not can_undo and all(action.risk is not Risk.L3 for action in self.actions):
            raise OSError(errno.ENOSPC, "the store has no room for its earlier content")

    def _prepared(self) -> tuple[Node | None, NewContent]:
        if self._previewed is None:
            with self.target.explaining("write"):
                self._change_set.discard()
                current = self._current()
                before, proposal = current.node if current else None, self.propose(current)
                if not before or before.digest != digests.of_bytes(proposal.content):
                    after = Node(Form.FILE, before.mode if before else USUAL_MODE)
                    after = self._change_set.contents.put([proposal.content], after)
                    self._change_set.add(
                        [Entry(self.target.path, before, after, way=InodeFate.REWRITE)]
                    )
                    self._check()
            self._previewed = (before, proposal)
        return self._previewed

    def _check(self) -> None:
        """Fail early, so that nobody is asked to approve an impossible write."""
        try:
            self._change_set.check()
        except Conflict as conflict:
            if conflict.why != CHANGED:
                self._change_set.discard()
                raise self._refusal(conflict) from None

    def _refusal(self, conflict: Conflict) -> GateError:
        other = short(self.target.plan_context.policy.display(conflict.path))
        what = "it" if conflict.path == self.target.path else other
        message = f"Cannot write {self.target.name}: {what} {conflict.why}."
        return GateError(ErrorCode.CONFLICT, message)

    def _current(self) -> Current | None:
        parent, name = os.path.split(located := self.target.located)
        with suppress(FileNotFoundError), opened_folder(parent) as folder:
            if not os.access(".", os.W_OK, dir_fd=folder):
                raise PermissionError(errno.EACCES, "its folder is read-only")
            with open_in(folder, name or ".") as file:
                node = node_of(os.fstat(file.fileno()))
                # A rename could replace the file, but its mode says that it is not to be changed.
                if not node.mode & 0o222 or not os.access(name, os.W_OK, dir_fd=folder):
                    raise PermissionError(errno.EACCES, "it is read-only")
                if node.size > MAX_BYTES or len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                    return Current(hashed(located, node), None)
                digest = digests.of_bytes(content)
                return Current(replace(node, digest=digest, size=len(content)), content)
        return None


class EditPlan(RewritePlan):
    """A rewrite that starts from the file's content, so that its errors can reveal that content.

    Unless policy allows the read, such an error is held back until the call has been approved.
    """

    _held_error: ToolError | None = None

    def preview(self) -> Preview:
        self._held_error = None
        try:
            return super().preview()
        except ToolError as error:
            if self.read_verdict().decision is Decision.ALLOW:
                raise
            self._held_error = error
            return Preview(diff=f"\\ This will fail, and the model will be told: {error}\n")

    def run(self, context: Context) -> Outcome:
        if self._held_error:
            raise self._held_error
        return super().run(context)
