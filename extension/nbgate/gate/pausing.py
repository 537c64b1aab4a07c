"""Answer a program that is paused at a write. Most writes need no verdict of their own."""

from nbgate.changes import noise
from nbgate.changes.databases import without_suffix
from nbgate.changes.entries import Conflict, Form
from nbgate.changes.looking import look
from nbgate.core.errors import GateError
from nbgate.core.words import Decider, Decision, Risk
from nbgate.gate import ending
from nbgate.gate.access import Access
from nbgate.gate.clearing import Clearing
from nbgate.gate.ending import Ending
from nbgate.gate.review import Review
from nbgate.gate.steps import (
    MAKES,
    Step,
    changes_nothing,
    is_temporary,
    label,
    passes_as_reading,
    steps_of,
)
from nbgate.policy.paths import lineage
from nbgate.sandbox.writes import Operation, Reply, Write
from nbgate.tools.base import Paused


class Pausing:
    """Implements `OnWrite`. After one refusal, no further path is let through."""

    def __init__(self, review: Review, access: Access, places: Paused) -> None:
        self.places = places
        self.refusal: tuple[str, Ending] | None = None
        """The write that was refused, for a reader, and why."""
        self.provisional: set[str] = set()
        """Temporary files, which nobody is asked about unless they outlast the program."""
        self._access, self._draft = access, review.case.scene.draft
        self._clearing = Clearing(review, access, places)
        self._granted: set[tuple[str, Form | None]] = set()
        for folder in places.direct:
            review.leave.for_folder(folder, Decider.POLICY, "The call has leave to write there.")

    def __call__(self, write: Write) -> Reply:
        with self._access.turn() as is_live:
            try:
                return self._answer(write) if is_live else Reply.REFUSE
            except Conflict as conflict:
                return self._refuse(write, ending.in_conflict(conflict, self._clearing.policy))
            except GateError as error:
                return self._refuse(write, ending.failed(error))
            except OSError as error:
                why = f"Its earlier state could not be recorded ({error.strerror})."
                return self._refuse(write, ending.not_done(why))

    def _answer(self, write: Write) -> Reply:
        path, operation, tracks = write.path, write.operation, self.places.tracks
        landing = write.target or (path if operation in MAKES else None)
        if not any(map(tracks, filter(None, (path, write.target)))):
            return Reply.GO
        if landing and self._is_cache(landing) and not self._is_in_new_folder(landing):
            return Reply.REFUSE
        is_own = path in self._clearing.paths or path in self.provisional
        if operation is Operation.METADATA:
            return Reply.GO if is_own or self.places.is_direct(path) else Reply.PRETEND
        if operation is Operation.MODE and (node := look(path)) and node.mode == write.mode:
            return Reply.PRETEND
        if write.target is None and (path in self.provisional or passes_as_reading(write)):
            return Reply.GO
        if operation is Operation.CREATE and write.exclusive and is_temporary(path, write.mode):
            return self._provide(write)
        if self._is_swap(write) and changes_nothing(path, write.target or ""):
            self._clearing.note_own(look(path))
            return Reply.GO
        return self._decide(write, [step for step in steps_of(write) if tracks(step.path)])

    def _provide(self, write: Write) -> Reply:
        step = Step(write.path, None, Form.FILE)
        verdict = self._clearing.verdict([step])
        if verdict.decision is Decision.DENY and noise.is_git_index(write.path[: -len(".lock")]):
            return Reply.REFUSE  # git then does without refreshing it.
        if verdict.decision is not Decision.ASK or verdict.rule or verdict.risk is Risk.L3:
            return self._decide(write, [step])
        self._draft.remember([write.path])
        self.provisional.add(write.path)
        return Reply.GO

    def _decide(self, write: Write, steps: list[Step]) -> Reply:
        new = [step for step in steps if not self._is_granted(step)]
        # What goes along with another change asks nothing, but a deny rule holds for it.
        along = [step for step in new if self._goes_along(step, write, steps)]
        if along and self._clearing.verdict(along).decision is Decision.DENY:
            along = []
        if judged := [step for step in new if step not in along] if along else new:
            if self.refusal is not None:
                return Reply.REFUSE
            if refused := self._clearing.clear(write, judged, self._is_swap(write)):
                return self._refuse(write, refused)
        self._clearing.let_through(steps)
        self._granted.update((step.path, step.after) for step in new)
        self.provisional.discard(write.target or "")
        return Reply.GO

    def _is_granted(self, step: Step) -> bool:
        is_own = step.path in self._clearing.paths or step.path in self.provisional
        is_carried = step.after is not None and self._is_cache(step.path)
        return (is_own and not step.after) or is_carried or (step.path, step.after) in self._granted

    def _goes_along(self, step: Step, write: Write, steps: list[Step]) -> bool:
        """A database's log is part of the database."""
        database = without_suffix(step.path)
        if database == step.path or write.target is not None:
            return False
        is_new = step.before is None and database in self._clearing.paths
        return is_new or any(other.path == database for other in steps)

    def _is_swap(self, write: Write) -> bool:
        return write.operation is Operation.MOVE and write.path in self.provisional

    def _refuse(self, write: Write, why: Ending) -> Reply:
        what = label(write, self._clearing.policy, self._is_swap(write))
        self.refusal = self.refusal or (what, why)
        return Reply.REFUSE

    def _is_cache(self, path: str) -> bool:
        return noise.is_cache(path.removeprefix(str(self._clearing.policy.root)))

    def _is_in_new_folder(self, path: str) -> bool:
        """A copy of a folder brings its caches along, and would fail without them."""
        return not self._clearing.made.isdisjoint(lineage(path))
