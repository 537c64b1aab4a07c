"""Answer a program that is paused at a write: judge, ask if need be, and keep what it replaces."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from nbgate.changes import noise
from nbgate.changes.databases import database_of, holder, without_suffix
from nbgate.changes.entries import Conflict, Entry, Form
from nbgate.changes.fitting import CHANGED
from nbgate.changes.looking import look
from nbgate.changes.upper import has_same_bytes
from nbgate.core.action import Action
from nbgate.core.confirmation import Asking
from nbgate.core.errors import GateError
from nbgate.core.result import Change
from nbgate.core.verdict import Verdict
from nbgate.core.words import Decider, Decision, Risk
from nbgate.gate import ending
from nbgate.gate.access import Access
from nbgate.gate.ending import Ending
from nbgate.gate.review import MAX_FINDINGS, Review
from nbgate.gate.showing import Showing
from nbgate.gate.steps import MAKES, Step, is_temporary, passes_as_reading, steps_of
from nbgate.policy import Policy
from nbgate.policy.paths import within
from nbgate.sandbox.writes import Operation, Reply, Write
from nbgate.tools.base import Paused, Preview
from nbgate.tools.changing import changing, irreversible, name_of
from nbgate.tools.wording import short

_POLICY_SECONDS = 0.5
_VERBS = {
    Operation.CREATE: "create",
    Operation.MAKE_FOLDER: "make and fill the folder",
    Operation.MAKE_LINK: "make the link",
    Operation.CHANGE: "change",
    Operation.MODE: "change the permissions of",
    Operation.REMOVE: "delete",
}
_FOLLOWS = "Nothing has been written there yet. The diff follows when the program ends."


class Pausing:
    """Implements `OnWrite`. After one refusal, no further path is let through."""

    def __init__(self, review: Review, access: Access, places: Paused) -> None:
        self.places = places
        self.refusal: tuple[str, Ending] | None = None
        """The write that was refused, for a reader, and why."""
        self.provisional: set[str] = set()
        """Temporary files, which nobody is asked about unless they outlast the program."""
        self._review, self._access = review, access
        self._draft, self._policy = review.case.scene.draft, review.case.scene.policy
        self._loaded, self._since_ns = time.monotonic(), time.time_ns()
        self._granted: set[tuple[str, Form | None]] = set()
        self._paths: set[str] = set()
        self._made: set[str] = set()
        self._inodes: set[int] = set()
        for folder in places.direct:
            review.leave.for_folder(folder, Decider.POLICY, "The call has leave to write there.")

    def __call__(self, write: Write) -> Reply:
        with self._access.turn() as is_live:
            try:
                return self._answer(write) if is_live else Reply.REFUSE
            except Conflict as conflict:
                return self._refuse(write, ending.in_conflict(conflict, self._policy))
            except GateError as error:
                return self._refuse(write, ending.failed(error))
            except OSError as error:
                why = f"Its earlier state could not be recorded ({error.strerror})."
                return self._refuse(write, ending.not_done(why))

    def _answer(self, write: Write) -> Reply:
        path, operation = write.path, write.operation
        landing = write.target or (path if operation in MAKES else None)
        if not any(map(self._is_tracked, filter(None, (path, write.target)))):
            return Reply.GO
        if landing and self._is_cache(landing):
            return Reply.REFUSE
        is_own = path in self._paths or path in self.provisional
        if operation is Operation.METADATA:
            return Reply.GO if is_own or self._is_direct(path) else Reply.PRETEND
        if operation is Operation.MODE and (node := look(path)) and node.mode == write.mode:
            return Reply.PRETEND
        if write.target is None and (path in self.provisional or passes_as_reading(write)):
            return Reply.GO
        if operation is Operation.CREATE and write.exclusive and is_temporary(path, write.mode):
            return self._provide(write)
        if operation is Operation.MOVE and path in self.provisional and self._is_same(write):
            return Reply.GO
        return self._decide(write, [s for s in steps_of(write) if self._is_tracked(s.path)])

    def _provide(self, write: Write) -> Reply:
        step = Step(write.path, None, Form.FILE)
        verdict = self._review.judge(self._actions([step]), self._current())
        if verdict.decision is Decision.DENY and noise.is_git_index(write.path[: -len(".lock")]):
            return Reply.REFUSE  # git then does without refreshing it.
        if verdict.decision is not Decision.ASK or verdict.rule or verdict.risk is Risk.L3:
            return self._decide(write, [step])
        self._draft.remember([write.path])
        self.provisional.add(write.path)
        return Reply.GO

    def _is_same(self, write: Write) -> bool:
        target = write.target or ""
        old, new = look(target), look(write.path)
        if not (old and new and old.form is new.form is Form.FILE):
            return False
        if not noise.is_refreshed_index(target, write.path):
            is_alike = (old.size, old.mode) == (new.size, new.mode)
            if not is_alike or database_of(target) or not has_same_bytes(target, write.path):
                return False
            os.utime(write.path, ns=(old.mtime_ns, old.mtime_ns), follow_symlinks=False)
        self._inodes.update(new.stamp[:1] if new.stamp else ())
        return True

    def _decide(self, write: Write, steps: list[Step]) -> Reply:
        new = [step for step in steps if not self._is_granted(step)]
        # A database's log is part of the database.
        paths = {step.path for step in new}
        new = (
            [s for s in new if without_suffix(s.path) not in paths - {s.path}]
            if len(new) == 2
            else new
        )
        if new and self.refusal is not None:
            return Reply.REFUSE
        if new and (refused := self._settle(write, new)):
            return self._refuse(write, refused)
        self._draft.remember(step.path for step in steps)
        self._access.start_effects()
        self._granted.update((step.path, step.after) for step in new)
        self._paths.update(step.path for step in steps)
        self._made.update(step.path for step in steps if step.before is None)
        self._inodes.update(s.before.stamp[0] for s in steps if s.before and s.before.stamp)
        self.provisional.discard(write.target or "")
        return Reply.GO

    def _is_granted(self, step: Step) -> bool:
        if step.after is None and (step.path in self._paths or step.path in self.provisional):
            return True
        is_carried = step.after is not None and self._is_cache(step.path)
        is_log = step.after is Form.FILE and without_suffix(step.path) in self._paths
        return is_carried or is_log or (step.path, step.after) in self._granted

    def _settle(self, write: Write, steps: list[Step]) -> Ending | None:
        review = self._review
        while True:
            self._check_free(steps)
            verdict = review.judge(self._actions(steps), self._current())
            if verdict.decision is not Decision.ASK:
                break
            review.note(verdict)
            if refused := self._ask(write, steps, verdict):
                return refused
            self._loaded = 0
        review.note(verdict)
        if verdict.decision is Decision.DENY:
            return ending.denied(verdict.reason)
        fresh = (
            s.path for s in steps if s.after is not Form.FOLDER and not self._is_direct(s.path)
        )
        self._draft.shelf.claim(fresh, self._draft.key)
        return None

    def _ask(self, write: Write, steps: list[Step], verdict: Verdict) -> Ending | None:
        review, showing = self._review, self._showing(write)
        listed = steps[:MAX_FINDINGS]
        preview = Preview(
            changes=tuple(Change(path=name_of(s.path, self._policy), kind=s.kind) for s in listed)
        )
        question = review.question(
            Asking.WRITE, verdict, f"A running program wants to {self._label(write)}", preview
        )
        if showing is None:
            question = question.model_copy(update={"notes": (_FOLLOWS, *question.notes)})
        try:
            reply = self._access.confirm(question, self._policy, showing)
        finally:
            if showing is not None:
                showing.close()
        if isinstance(reply, Ending):
            return reply
        review.leave.take_approval(question, verdict.findings)
        if write.operation is Operation.MAKE_FOLDER:
            review.leave.for_folder(write.path, Decider.USER, "The user approved it.")
        if reply.whole_call and verdict.risk is not Risk.L3:
            review.leave.for_the_call(verdict.risk)
        return None

    def _showing(self, write: Write) -> Showing | None:
        """A file that was written under another name can be shown before it takes its place."""
        new = look(write.path) if write.path in self.provisional else None
        if write.target is None or new is None or new.form is not Form.FILE:
            return None
        old, contents = look(write.target), self._draft.contents
        if old is not None and not self._draft.has_room(old.size):
            return None
        before, after = old and contents.copy(write.target, old), contents.copy(write.path, new)
        return Showing(self._review.case, [Entry(write.target, before, after)])

    def _check_free(self, steps: Sequence[Step]) -> None:
        """Raise if something else has changed one of the files, or has it open as a database."""
        for path, _, _ in steps:
            if path in self._draft.earlier or self._is_direct(path):
                continue
            now = look(path)
            if now is None or now.form is Form.FOLDER or now.stamp is None:
                continue
            if now.stamp[3] >= self._since_ns and now.stamp[0] not in self._inodes:
                raise Conflict(path, CHANGED)
            if (database := database_of(path)) and (who := holder(database, _is_paused)):
                raise Conflict(database, f"is a database that {who} holds open")

    def _actions(self, steps: Sequence[Step]) -> list[Action]:
        new = {step.path for step in steps if step.before is None}
        made = self._made | new if len(steps) > 1 else self._made
        actions = [changing(self._policy, step.path, step.after, made) for step in steps]
        sizes = [
            0 if s.path in self._draft.earlier or not s.before else s.before.size for s in steps
        ]
        if self._draft.has_room(sum(sizes)):
            return actions
        return [irreversible(a) if size else a for a, size in zip(actions, sizes, strict=True)]

    def _current(self) -> Policy:
        if time.monotonic() - self._loaded > _POLICY_SECONDS:
            self._policy, self._loaded = self._review.policy(), time.monotonic()
        return self._policy

    def _label(self, write: Write) -> str:
        def name(path: str) -> str:
            return short(self._policy.display(path))

        if write.target is None and (database := database_of(write.path)) not in (None, write.path):
            return f"change {name(str(database))}"
        if write.target is None:
            return f"{_VERBS.get(write.operation, 'change')} {name(write.path)}"
        if write.path in self.provisional:
            return f"write {name(write.target)}"
        return f"move {name(write.path)} to {name(write.target)}"

    def _refuse(self, write: Write, why: Ending) -> Reply:
        self.refusal = self.refusal or (self._label(write), why)
        return Reply.REFUSE

    def _is_cache(self, path: str) -> bool:
        return noise.is_cache(path.removeprefix(str(self._policy.root)))

    def _is_direct(self, path: str) -> bool:
        return any(within(path, place) for place in self.places.direct)

    def _is_tracked(self, path: str) -> bool:
        is_paused = any(within(path, place) for place in self.places.all)
        return is_paused and not any(within(path, place) for place in self.places.untracked)


def _is_paused(pid: str) -> bool:
    """Whether a process is in a sandbox whose writes wait for a gate."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        return b"\0NBGATE_PAUSED=" in b"\0" + file.read()
    return False
