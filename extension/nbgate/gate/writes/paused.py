"""Answer a program that is paused at a write. Most writes need no verdict of their own."""

from nbgate.changes.entries import Conflict, Form
from nbgate.changes.files import caches, git_index
from nbgate.changes.files.databases import without_suffix
from nbgate.changes.files.metadata import set_date
from nbgate.changes.files.nofollow import look
from nbgate.core.enums import Decider, Decision, Risk
from nbgate.core.errors import GateError
from nbgate.gate.approval.runtime_permissions import RuntimePermissions
from nbgate.gate.call import outcomes
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.writes.change_policy import DATE_DENIED, ChangePolicy
from nbgate.gate.writes.paused_policy import PausedWritePolicy
from nbgate.gate.writes.syscall_effects import (
    MAKES,
    PathEffect,
    effects_of,
    is_checkpoint,
    is_finished,
    is_same_content,
    is_temporary,
    label,
    passes_as_reading,
)
from nbgate.policy.paths import lineage
from nbgate.sandbox.writes import Operation, Write, WriteReply
from nbgate.tools.base import PausedPaths


class PausedWrites:
    """Implements `OnWrite`. After one refusal, no further path is let through."""

    def __init__(
        self, review: ChangePolicy, access: RuntimePermissions, places: PausedPaths
    ) -> None:
        self.places = places
        self.refusal: tuple[str, CallOutcome] | None = None
        """The write that was refused, for a reader, and why."""
        self.provisional: set[str] = set()
        """Temporary files, which nobody is asked about unless they outlast the program."""
        self._access, self._draft = access, review.case.scene.draft
        self._review, self._clearing = review, PausedWritePolicy(review, access, places)
        self._granted: set[tuple[str, Form | None]] = set()
        for folder in places.direct:
            review.leave.for_folder(folder, Decider.POLICY, "The call has leave to write there.")

    def __call__(self, write: Write) -> WriteReply:
        with self._access.turn() as is_live:
            try:
                return self._answer(write) if is_live else WriteReply.REFUSE
            except Conflict as conflict:
                return self._refuse(write, outcomes.in_conflict(conflict, self._clearing.policy))
            except GateError as error:
                return self._refuse(write, outcomes.failed(error))
            except OSError as error:
                why = f"Its earlier state could not be recorded ({error.strerror})."
                return self._refuse(write, outcomes.not_done(why))

    def finish(self) -> None:
        """Call this once the program can write no more."""
        self._clearing.others.finish()

    def _answer(self, write: Write) -> WriteReply:
        path, operation, tracks = write.path, write.operation, self.places.tracks
        landing = write.target or (path if operation in MAKES else None)
        if not any(map(tracks, filter(None, (path, write.target)))):
            return WriteReply.GO
        if landing and self._is_cache(landing) and not self._is_in_new_folder(landing):
            return WriteReply.REFUSE
        if reply := self._without_verdict(write):
            return reply
        if operation is Operation.CREATE and write.exclusive and is_temporary(path, write.mode):
            return self._provide(write)
        if self._is_swap(write) and (reply := self._swap_alike(write)):
            return reply
        return self._decide(write, [step for step in effects_of(write) if tracks(step.path)])

    def _without_verdict(self, write: Write) -> WriteReply | None:
        path, operation = write.path, write.operation
        if operation is Operation.DATE:
            return WriteReply.GO if self._may_date(path) else WriteReply.PRETEND
        if operation is Operation.MODE and (node := look(path)) and node.mode == write.mode:
            return WriteReply.PRETEND
        if operation is Operation.METADATA and path in self._clearing.made:
            return WriteReply.GO
        if write.target is None and path in self.provisional:
            return WriteReply.GO
        if write.target is None and passes_as_reading(write):
            self._clearing.others.check_removal(write)
            return WriteReply.GO
        if (
            path not in self._clearing.paths
            and not self.places.is_direct(path)
            and is_checkpoint(write)
        ):
            return (
                WriteReply.REFUSE
            )  # The program has only read. SQLite then leaves the log as it is.
        return None

    def _may_date(self, path: str) -> bool:
        """A new date is set with no card, but not against a deny rule."""
        is_own = path in self._clearing.paths or path in self.provisional
        if not is_own and self._review.denied_dates([path]):
            self._draft.undated[path] = DATE_DENIED
            return False
        if path not in self.provisional:
            self._clearing.let_date(path)
        return True

    def _swap_alike(self, write: Write) -> WriteReply | None:
        """For a temporary file that is to take the place of one with the same content."""
        source, target = write.path, write.target or ""
        if git_index.is_refreshed_index(target, source) and is_finished(source):
            self._clearing.note_own(look(source))
            return WriteReply.GO
        if not (is_same_content(source, target) and is_finished(source)):
            return None
        self._clearing.others.check(write, steps := effects_of(write))
        old = look(target)
        if self._may_date(target):
            self._draft.remember(step.path for step in steps)
        elif old is not None:
            set_date(source, old)
        self._clearing.note_own(look(source))
        return WriteReply.GO

    def _provide(self, write: Write) -> WriteReply:
        step = PathEffect(write.path, None, Form.FILE)
        verdict = self._clearing.verdict([step])
        if verdict.decision is Decision.DENY and git_index.is_index(write.path[: -len(".lock")]):
            return WriteReply.REFUSE  # git then does without refreshing it.
        if verdict.decision is not Decision.ASK or verdict.rule or verdict.risk is Risk.L3:
            return self._decide(write, [step])
        self._draft.remember([write.path])
        self.provisional.add(write.path)
        return WriteReply.GO

    def _decide(self, write: Write, steps: list[PathEffect]) -> WriteReply:
        self._clearing.others.check(write, steps)
        new = [step for step in steps if not self._is_granted(step)]
        # What goes along with another change asks nothing, but a deny rule holds for it.
        along = [step for step in new if self._goes_along(step, write, steps)]
        if along and self._clearing.verdict(along).decision is Decision.DENY:
            along = []
        if judged := [step for step in new if step not in along] if along else new:
            if self.refusal is not None:
                return WriteReply.REFUSE
            if refused := self._clearing.clear(write, judged, self._is_swap(write)):
                return self._refuse(write, refused)
        self._clearing.let_through(write, steps)
        self._granted.update((step.path, step.after) for step in new)
        self.provisional.discard(write.target or "")
        return WriteReply.GO

    def _is_granted(self, step: PathEffect) -> bool:
        if not step.keeps and self._draft.direct.is_intact(step.before):
            return False  # Its copy is still to be made, and there may be no room for it.
        is_own = step.path in self._clearing.paths or step.path in self.provisional
        is_carried = step.after is not None and self._is_cache(step.path)
        return (is_own and not step.after) or is_carried or (step.path, step.after) in self._granted

    def _goes_along(self, step: PathEffect, write: Write, steps: list[PathEffect]) -> bool:
        """A database's log is part of the database."""
        database = without_suffix(step.path)
        if database == step.path or write.target is not None:
            return False
        is_new = step.before is None and database in self._clearing.paths
        return is_new or any(other.path == database for other in steps)

    def _is_swap(self, write: Write) -> bool:
        return write.operation is Operation.MOVE and write.path in self.provisional

    def _refuse(self, write: Write, why: CallOutcome) -> WriteReply:
        what = label(write, self._clearing.policy, self._is_swap(write))
        self.refusal = self.refusal or (what, why)
        return WriteReply.REFUSE

    def _is_cache(self, path: str) -> bool:
        return caches.is_cache(path.removeprefix(str(self._clearing.policy.root)))

    def _is_in_new_folder(self, path: str) -> bool:
        """A copy of a folder brings its caches along, and would fail without them."""
        return not self._clearing.made.isdisjoint(lineage(path))
