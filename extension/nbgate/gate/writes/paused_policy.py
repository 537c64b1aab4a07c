"""Clear the steps of one paused write: judge them, ask if need be, and keep what they replace."""

import time
from collections.abc import Sequence
from itertools import filterfalse

from nbgate.changes.entries import CHANGED, Conflict, Entry, Form, Node
from nbgate.changes.files.nofollow import look
from nbgate.core.action import Action
from nbgate.core.confirmation import QuestionKind
from nbgate.core.enums import Risk
from nbgate.core.result import Change
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.approval.runtime_permissions import RuntimePermissions
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.writes.change_policy import MAX_FINDINGS, ChangePolicy
from nbgate.gate.writes.other_writers import OtherWriters
from nbgate.gate.writes.syscall_effects import PathEffect, label
from nbgate.policy import Policy
from nbgate.sandbox.writes import Operation, Write
from nbgate.tools.base import PausedPaths, Preview
from nbgate.tools.change_actions import changing, irreversible, name_of, through_links

_POLICY_SECONDS = 0.5
_FOLLOWS = "Nothing has been written there yet. The diff follows when the program ends."


class PausedWritePolicy:
    def __init__(
        self, review: ChangePolicy, access: RuntimePermissions, places: PausedPaths
    ) -> None:
        self.policy = review.case.scene.policy
        self.paths: set[str] = set()
        """Those that the program has been let write."""
        self.made: set[str] = set()
        """Those of them that were not there."""
        self._review, self._access, self._places = review, access, places
        self._draft = review.case.scene.draft
        self.others = OtherWriters(self._draft.direct, places)
        self._loaded, self._since_ns = time.monotonic(), time.time_ns()
        self._inodes: set[int] = set()

    def verdict(self, steps: Sequence[PathEffect]) -> Verdict:
        return self._review.judge(self._actions(steps), self._current())

    def clear(self, write: Write, steps: Sequence[PathEffect], is_swap: bool) -> CallOutcome | None:
        """`is_swap` says that a temporary file takes another's place. Raises `Conflict`."""
        refused = self._settle(write, steps, is_swap)
        if refused is None:
            self._remember(steps)
            if any(step.path in self._draft.direct.lost for step in steps):
                # It may have been judged, and shown, as a change that can be undone.
                refused = self._settle(write, steps, is_swap)
        return refused

    def let_date(self, path: str) -> None:
        self._draft.remember([path], copy=False)
        self._access.start_effects()
        if node := look(path):
            self._draft.direct.dated.add(node.inode)
            if not self._is_changed_by_another(node):
                self.note_own(node)

    def let_through(self, write: Write, steps: Sequence[PathEffect]) -> None:
        self._remember(steps)
        self._access.start_effects()
        self.others.note(write, steps)
        self.paths.update(step.path for step in steps)
        self.made.update(step.path for step in steps if step.before is None)
        self.note_own(*(step.before for step in steps))

    def note_own(self, *nodes: Node | None) -> None:
        """That these files have a new date, or a second name, is the program's doing."""
        self._inodes.update(node.stamp[0] for node in nodes if node and node.stamp)

    def _remember(self, steps: Sequence[PathEffect]) -> None:
        self._draft.remember((step.path for step in steps if step.keeps), copy=False)
        self._draft.remember(step.path for step in steps if not step.keeps)

    def _settle(
        self, write: Write, steps: Sequence[PathEffect], is_swap: bool
    ) -> CallOutcome | None:
        def judge() -> Verdict:
            if not write.appends:  # An append overwrites nothing that another process wrote.
                self._check_unchanged(steps)
            actions = self._actions(steps)
            if write.operation is Operation.CHANGE and self._has_other_names(write.path):
                actions = through_links(actions, [write.path], self.policy)
            verdict = self._review.judge(actions, self._current())
            self._review.note(verdict)
            return verdict

        def ask(verdict: Verdict) -> StepResult:
            with self.others.watching():
                refused = self._ask(write, steps, verdict, is_swap)
            if refused:
                return refused
            self.others.check(write, steps)
            self._loaded = 0
            return Next.JUDGE_AGAIN

        if refused := authorize(judge, ask):
            return refused
        files = (step.path for step in steps if step.after is not Form.FOLDER)
        self._draft.shelf.claim(filterfalse(self._places.is_direct, files), self._draft.key)
        return None

    def _ask(
        self, write: Write, steps: Sequence[PathEffect], verdict: Verdict, is_swap: bool
    ) -> CallOutcome | None:
        review, policy = self._review, self.policy
        showing = self._showing(write) if is_swap else None
        listed = (Change(path=name_of(s.path, policy), kind=s.kind) for s in steps[:MAX_FINDINGS])
        summary = f"A running program wants to {label(write, policy, is_swap)}"
        question = review.question(
            QuestionKind.WRITE, verdict, summary, Preview(changes=tuple(listed))
        )
        if showing is None:
            question = question.model_copy(update={"notes": (_FOLLOWS, *question.notes)})
        try:
            reply = self._access.confirm(question, policy, showing)
        finally:
            if showing is not None:
                showing.close()
        if isinstance(reply, CallOutcome):
            return reply
        review.leave.take_approval(question, verdict.findings, reply)
        if write.operation is Operation.MAKE_FOLDER:
            review.leave.for_folder(write.path, reply.decider, reply.grounds)
        if reply.whole_call and verdict.risk is not Risk.L3:
            review.leave.for_the_call(verdict.risk)
        return None

    def _showing(self, write: Write) -> DiffTask | None:
        """A file that was written under another name can be shown before it takes its place."""
        new = look(write.path)
        if write.target is None or new is None or new.form is not Form.FILE:
            return None
        old, contents = look(write.target), self._draft.contents
        if old is not None and not self._draft.has_room(old.size):
            return None
        before, after = old and contents.copy(write.target, old), contents.copy(write.path, new)
        return DiffTask(self._review.case, [Entry(write.target, before, after)])

    def _check_unchanged(self, steps: Sequence[PathEffect]) -> None:
        """Raise if something else has changed a file that is to be written or removed."""
        for step in (step for step in steps if not step.keeps and step.path not in self.paths):
            now = None if self._places.is_direct(step.path) else look(step.path)
            if now and now.form is not Form.FOLDER and self._is_changed_by_another(now):
                raise Conflict(step.path, CHANGED)

    def _is_changed_by_another(self, node: Node) -> bool:
        is_new = node.stamp is not None and node.stamp[3] >= self._since_ns
        return is_new and node.inode not in self._inodes

    def _has_other_names(self, path: str) -> bool:
        """Those that the program gave it do not count, since that was judged as a write."""
        node = look(path)
        is_copied = node and node.inode in self._inodes and not self._draft.direct.is_intact(node)
        return node is not None and node.links > 1 and not is_copied

    def _room_for(self, step: PathEffect) -> int:
        direct = self._draft.direct
        is_uncopied = step.path not in direct.earlier or direct.is_intact(step.before)
        return step.before.size if step.before and is_uncopied and not step.keeps else 0

    def _actions(self, steps: Sequence[PathEffect]) -> list[Action]:
        draft, new = self._draft, {step.path for step in steps if step.before is None}
        made = self.made | new if len(steps) > 1 else self.made
        sizes = list(map(self._room_for, steps))
        fits, actions = draft.has_room(sum(sizes)), []
        for step, size in zip(steps, sizes, strict=True):
            action = changing(self.policy, step.path, step.after, made)
            is_lost = step.path in draft.direct.lost or (size and not fits)
            actions.append(irreversible(action) if is_lost else action)
            if Form.LINK in (step.after, step.before and step.before.form):
                actions += self.policy.relinking(step.path)
        return actions

    def _current(self) -> Policy:
        if time.monotonic() - self._loaded > _POLICY_SECONDS:
            self.policy, self._loaded = self._review.policy(), time.monotonic()
        return self.policy
