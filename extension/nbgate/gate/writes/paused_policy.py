"""Authorize one paused write: judge its effects, ask if need be, and back up what it replaces."""

import os
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import filterfalse

from nbgate.changes.entries import CHANGED, Conflict, Entry, FolderListing, Form, Node
from nbgate.changes.files.nofollow import look
from nbgate.changes.late_files import late_files
from nbgate.core.action import Action, Loss, WriteKind
from nbgate.core.confirmation import QuestionKind
from nbgate.core.enums import Decider, Risk
from nbgate.core.result import Change
from nbgate.core.verdict import Verdict
from nbgate.gate.approval.authorize import authorize
from nbgate.gate.approval.diff_task import DiffTask
from nbgate.gate.approval.runtime_permissions import RuntimePermissions
from nbgate.gate.call.outcomes import CallOutcome, Next, StepResult
from nbgate.gate.writes.change_policy import MAX_FINDINGS, ChangePolicy
from nbgate.gate.writes.other_writers import OtherWriters
from nbgate.gate.writes.syscall_effects import PathEffect, effects_of, label, with_inner
from nbgate.policy import Policy
from nbgate.sandbox.writes import Operation, Write
from nbgate.tools.base import PausedPaths, Preview
from nbgate.tools.change_actions import (
    changing,
    doing,
    irreversible,
    is_addition,
    losing,
    name_of,
    sample_of,
    through_links,
)
from nbgate.tools.formatting import counted

_POLICY_SECONDS = 0.5
_ALWAYS_CHECKED = 100
"""After this many writes, only every so many is checked for taint, which goes through all reads."""
_FOLLOWS = "Nothing has been written there yet. The diff follows when the program ends."


class PausedWritePolicy:
    """Judges a paused program's writes, and tracks the paths that it was allowed."""

    def __init__(
        self, change_policy: ChangePolicy, permissions: RuntimePermissions, places: PausedPaths
    ) -> None:
        self.policy = change_policy.evaluation.context.policy
        self.paths: set[str] = set()
        """The paths that the program has been allowed to write."""
        self.made: dict[str, None] = {}
        """Those of `paths` that did not exist before."""
        self.by_grant: set[str] = set()
        """Those of `paths` that only a grant allowed, which says nothing of other changes."""
        self._change_policy, self._permissions, self._places = change_policy, permissions, places
        self._change_set = change_policy.evaluation.context.change_set
        self.others = OtherWriters(self._change_set.direct, places)
        self._loaded, self._since_ns = time.monotonic(), time.time_ns()
        self._inodes: set[int] = set()
        self._judged = 0
        self._asked: Write | None = None
        """The latest write that waited for a card."""

    def verdict(self, effects: Sequence[PathEffect]) -> Verdict:
        return self._change_policy.judge(self._actions(effects), self._current())

    def clear(
        self, write: Write, effects: Sequence[PathEffect], is_swap: bool
    ) -> CallOutcome | None:
        """Return the refusal, if any.

        `is_swap`: a temporary file replaces another. Raises `Conflict`.
        """
        refused = self._settle(write, effects, is_swap)
        if refused is None:
            self._remember(write, effects)
            if any(effect.path in self._change_set.direct.lost for effect in effects):
                # It may have been judged, and shown, as a change that can be undone.
                refused = self._settle(write, effects, is_swap)
        return refused

    def let_date(self, path: str) -> None:
        self._change_set.remember([path], copy=False)
        self._permissions.start_effects()
        if node := look(path):
            self._change_set.direct.dated.add(node.inode)
            if not self._is_changed_by_another(node):
                self.note_own(node)

    def let_through(self, write: Write, effects: Sequence[PathEffect]) -> None:
        self._remember(write, effects)
        if write is self._asked and write.target and not effects[0].listing:
            # A folder takes along what has come into it while the card waited.
            self._remember(write, [e for e in effects_of(write) if self._places.tracks(e.path)])
        self._permissions.start_effects()
        self.others.note(write, effects)
        effects = with_inner(effects)
        self.paths.update(effect.path for effect in effects)
        self.made |= {effect.path: None for effect in effects if effect.before is None}
        self.note_own(*(effect.before for effect in effects))

    def note_own(self, *nodes: Node | None) -> None:
        """Record that the program, and no other process, changed these inodes' ctime."""
        self._inodes.update(node.stamp[0] for node in nodes if node and node.stamp)

    def _remember(self, write: Write, effects: Sequence[PathEffect]) -> None:
        direct = self._change_set.direct
        if write.operation is Operation.REMOVE and len(effects) == 1:
            direct.remember_removal(effects[0].path, self._may_copy)
        elif write.target and effects and effects[0].listing:
            direct.remember_move(write.path, write.target)
        else:
            direct.remember((effect.path for effect in effects if effect.keeps), copy=False)
            direct.remember(effect.path for effect in effects if not effect.keeps)
        if direct.earlier and not direct.own.log.exists():
            direct.own.sync()  # After a crash, only the log can tell the user's later edits.

    def _may_copy(self, path: str) -> bool:
        """Whether a file that the program has not touched may be backed up, in case it does."""
        return self._places.tracks(path) and not self._hides(path)

    @cached_property
    def _hides(self) -> Callable[[str], bool]:
        context = self._change_policy.evaluation.context
        return context.policy.hiding(context.call, context.spec, [])

    def _settle(
        self, write: Write, effects: Sequence[PathEffect], is_swap: bool
    ) -> CallOutcome | None:
        def judge() -> Verdict:
            # A log that the user is writing keeps changing, and an append overwrites none of it.
            if not (write.appends and self.others.are_appending(write.path)):
                self._check_unchanged(effects)
            policy = self._current()
            actions = self._actions(effects)
            if write.operation is Operation.CHANGE and self._has_other_names(write.path):
                actions = through_links(actions, [write.path], self.policy)
            self._judged += 1
            if self._judged <= _ALWAYS_CHECKED or not self._judged % _ALWAYS_CHECKED:
                self._change_policy.follow_taint()
            verdict = self._change_policy.judge(actions, policy)
            self._change_policy.note(verdict)
            granted = (f.action.subject for f in verdict.findings if f.decider is Decider.GRANT)
            self.by_grant.update(granted)
            return verdict

        def ask(verdict: Verdict) -> StepResult:
            if refused := self._ask(write, effects, verdict, is_swap):
                return refused
            self.others.refresh()
            self.others.check(write, effects)
            self._loaded = 0
            self._check_late_files(write, effects)
            self._asked = write
            return Next.JUDGE_AGAIN

        if refused := authorize(judge, ask):
            return refused
        files = (effect.path for effect in with_inner(effects) if effect.after is not Form.FOLDER)
        self._change_set.store.claim(
            filterfalse(self._places.is_direct, files), self._change_set.key
        )
        return None

    def _ask(
        self, write: Write, effects: Sequence[PathEffect], verdict: Verdict, is_swap: bool
    ) -> CallOutcome | None:
        change_policy, policy = self._change_policy, self.policy
        diff_task = self._diff_task(write) if is_swap else None
        effects = with_inner(effects)
        listed = (Change(path=name_of(s.path, policy), kind=s.kind) for s in effects[:MAX_FINDINGS])
        summary = f"A running program wants to {label(write, policy, is_swap)}"
        if listing := effects[0].listing:
            summary += f", with its {counted(len(listing.sizes), 'file')}"
        question = change_policy.question(
            QuestionKind.WRITE, verdict, summary, Preview(changes=tuple(listed))
        )
        if diff_task is None:
            question = question.model_copy(update={"notes": (_FOLLOWS, *question.notes)})
        try:
            ask = partial(self._permissions.confirm, policy=policy, diff_task=diff_task)
            reply = change_policy.inputs.ask(question, ask, (effect.path for effect in effects))
        finally:
            if diff_task is not None:
                diff_task.close()
        if isinstance(reply, CallOutcome):
            return reply
        change_policy.coverage.take_approval(question, verdict.findings, reply)
        if write.operation is Operation.MAKE_FOLDER:
            change_policy.coverage.for_folder(write.path, reply.decider, reply.grounds)
        if reply.whole_call and verdict.risk is not Risk.L3:
            change_policy.coverage.for_the_call(verdict.risk)
        return None

    def _check_late_files(self, write: Write, effects: Sequence[PathEffect]) -> None:
        if write.target is not None:
            moves = {write.path: write.target}
            moves |= {write.target: write.path} if write.operation is Operation.EXCHANGE else {}
            folders = {old: new for old, new in moves.items() if not os.path.islink(old)}
            judged = {each.path for each in with_inner(effects)}
            late_files(folders, judged, self._current().folder_renames.is_guarded)

    def _diff_task(self, write: Write) -> DiffTask | None:
        """The diff for a rename over a file, whose new content can be read beforehand."""
        new = look(write.path)
        if write.target is None or new is None or new.form is not Form.FILE:
            return None
        old, contents = look(write.target), self._change_set.contents
        if old is not None and not self._change_set.has_room(old.size):
            return None
        before, after = old and contents.copy(write.target, old), contents.copy(write.path, new)
        return DiffTask(self._change_policy.evaluation, [Entry(write.target, before, after)])

    def _check_unchanged(self, effects: Sequence[PathEffect]) -> None:
        """Raise if something else has changed a file that is to be written or removed."""
        for effect in (
            effect for effect in effects if not effect.keeps and effect.path not in self.paths
        ):
            now = None if self._places.is_direct(effect.path) else look(effect.path)
            if now and now.form is not Form.FOLDER and self._is_changed_by_another(now):
                raise Conflict(effect.path, CHANGED)

    def _is_changed_by_another(self, node: Node) -> bool:
        is_new = node.stamp is not None and node.stamp[3] >= self._since_ns
        return is_new and node.inode not in self._inodes

    def _has_other_names(self, path: str) -> bool:
        """Whether a file has hard links, other than those that the program was allowed to make."""
        node = look(path)
        is_copied = (
            node and node.inode in self._inodes and not self._change_set.direct.is_intact(node)
        )
        return node is not None and node.links > 1 and not is_copied

    def _room_for(self, effect: PathEffect) -> int:
        direct = self._change_set.direct
        is_uncopied = effect.path not in direct.earlier or direct.is_intact(effect.before)
        return effect.before.size if effect.before and is_uncopied and not effect.keeps else 0

    def _actions(self, effects: Sequence[PathEffect]) -> list[Action]:
        change_set = self._change_set
        new = {effect.path for effect in with_inner(effects) if effect.before is None}
        effects = with_inner(effects, self._sample)
        # Not a union, which would copy all earlier paths at every rename.
        made = ChainMap(dict.fromkeys(new), self.made) if len(effects) > 1 else self.made
        sizes = list(map(self._room_for, effects))
        fits, actions = change_set.has_room(sum(sizes)), []
        for effect, size in zip(effects, sizes, strict=True):
            action = changing(self.policy, effect.path, effect.after, made)
            if effect.is_metadata:
                action = doing(action, WriteKind.METADATA)
            elif effect.after is None or effect.after is Form.LINK:
                action = doing(action, WriteKind.LINK if effect.after else WriteKind.DELETE)
            is_own = effect.before is None or (effect.is_metadata and effect.path in self.made)
            if is_own and (effect.before or is_addition(effect.path, effect.after, made)):
                action = losing(action, Loss.NONE)
            is_lost = effect.path in change_set.direct.lost or (size and not fits)
            actions.append(irreversible(action) if is_lost else action)
            if Form.LINK in (effect.after, effect.before and effect.before.form):
                actions += self.policy.relinking(effect.path)
        return actions

    def _sample(self, folder: PathEffect, listing: FolderListing) -> Iterator[tuple[str, Node]]:
        return sample_of(folder.path, listing, self.policy, arrives=folder.after is not None)

    def _current(self) -> Policy:
        if time.monotonic() - self._loaded > _POLICY_SECONDS:
            self.policy, self._loaded = self._change_policy.policy(), time.monotonic()
        return self.policy
