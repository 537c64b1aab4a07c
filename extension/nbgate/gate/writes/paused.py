"""Answer a program that is paused at a write. Most writes need no verdict of their own."""

from contextvars import copy_context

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
    whole_move,
    with_inner,
)
from nbgate.policy.paths import lineage
from nbgate.sandbox.writes import GoAndLog, Operation, Reply, Write, WriteReply
from nbgate.tools.base import PausedPaths


class PausedWrites:
    """The `OnWrite` callback for a paused program. After one refusal it allows no new path."""

    def __init__(
        self, change_policy: ChangePolicy, permissions: RuntimePermissions, places: PausedPaths
    ) -> None:
        self.places = places
        self.refusal: tuple[str, CallOutcome] | None = None
        """A description of the first refused write, and the refusal."""
        self.provisional: set[str] = set()
        """Temporary files, which nobody is asked about unless they outlast the program."""
        self._permissions, self._change_policy = permissions, change_policy
        self._change_set = change_policy.evaluation.context.change_set
        self._write_policy = PausedWritePolicy(change_policy, permissions, places)
        self._granted: set[tuple[str, Form | None]] = set()
        self._has_sent_log = False
        self._call_context = copy_context()
        """Lets the thread that answers writes report progress for the call."""
        for folder in places.direct:
            change_policy.coverage.for_folder(
                folder, Decider.POLICY, "The call has leave to write there."
            )

    def __call__(self, write: Write) -> Reply:
        reply = self._call_context.run(self._reply, write)
        if reply is WriteReply.REFUSE:
            self._change_set.direct.refused.update(filter(None, (write.path, write.target)))
        return reply

    def _reply(self, write: Write) -> Reply:
        with self._permissions.turn() as is_live:
            try:
                reply = self._answer(write) if is_live else WriteReply.REFUSE
                return self._go(write) if reply is WriteReply.GO else reply
            except Conflict as conflict:
                return self._refuse(
                    write, outcomes.in_conflict(conflict, self._write_policy.policy)
                )
            except GateError as error:
                return self._refuse(write, outcomes.failed(error))
            except OSError as error:
                why = f"Its earlier state could not be recorded ({error.strerror})."
                return self._refuse(write, outcomes.not_done(why))

    def finish(self) -> None:
        """Call this once the program can write no more."""
        self._write_policy.others.finish()

    def _go(self, write: Write) -> Reply:
        direct = self._change_set.direct
        if not any(map(self.places.tracks, filter(None, (write.path, write.target)))):
            return WriteReply.GO
        self._write_policy.others.going_ahead(write)
        if self._has_sent_log or not direct.earlier:
            return WriteReply.GO
        self._has_sent_log = True
        return GoAndLog(direct.own.log)

    def _answer(self, write: Write) -> WriteReply:
        path, operation, tracks = write.path, write.operation, self.places.tracks
        landing = write.target or (path if operation in MAKES else None)
        if not any(map(tracks, filter(None, (path, write.target)))):
            return WriteReply.GO
        self._change_set.direct.before_write(*filter(None, (path, write.target)))
        if landing and self._is_cache(landing) and not self._is_in_new_folder(landing):
            return WriteReply.REFUSE
        if reply := self._without_verdict(write):
            return reply
        if operation is Operation.CREATE and write.exclusive and is_temporary(path, write.mode):
            return self._provide(write)
        if self._is_swap(write) and (reply := self._swap_alike(write)):
            return reply
        effects = self._as_whole_move(write) or effects_of(write)
        return self._decide(write, [effect for effect in effects if tracks(effect.path)])

    def _as_whole_move(self, write: Write) -> list[PathEffect]:
        """Empty unless it renames a large, plain folder that the program has not worked in."""
        source, target = write.path, write.target or ""
        if write.operation is not Operation.MOVE or self._change_policy.needs_every_path:
            return []
        if self.refusal or not all(map(self.places.tracks, (source, target))) or look(target):
            return []
        listing = self._change_set.direct.listing_for(source, target)
        return whole_move(source, target, listing) if listing else []

    def _without_verdict(self, write: Write) -> WriteReply | None:
        path, operation = write.path, write.operation
        if operation is Operation.DATE:
            return WriteReply.GO if self._may_date(path) else WriteReply.PRETEND
        if operation is Operation.MODE and (node := look(path)) and node.mode == write.mode:
            return WriteReply.PRETEND
        if operation is Operation.METADATA and path in self._write_policy.made:
            return WriteReply.GO
        if write.target is None and path in self.provisional:
            return WriteReply.GO
        if write.target is None and passes_as_reading(write):
            self._write_policy.others.check_removal(write)
            return WriteReply.GO
        has_only_read = path not in self._write_policy.paths and not self.places.is_direct(path)
        if has_only_read and is_checkpoint(write):
            return WriteReply.REFUSE  # SQLite then leaves the log as it is.
        return None

    def _may_date(self, path: str) -> bool:
        """A new date is set with no card, but not against a deny rule."""
        is_own = path in self._write_policy.paths or path in self.provisional
        if not is_own and self._change_policy.denied_dates([path]):
            self._change_set.undated[path] = DATE_DENIED
            return False
        if path not in self.provisional:
            self._write_policy.let_date(path)
        return True

    def _swap_alike(self, write: Write) -> WriteReply | None:
        """Allow a temporary file to replace a file that has the same content, without asking."""
        source, target = write.path, write.target or ""
        if git_index.is_refreshed_index(target, source) and is_finished(source):
            self._write_policy.note_own(look(source))
            return WriteReply.GO
        if not (is_same_content(source, target) and is_finished(source)):
            return None
        self._write_policy.others.check(write, effects := effects_of(write))
        old = look(target)
        if self._may_date(target):
            self._change_set.remember(effect.path for effect in effects)
        elif old is not None:
            set_date(source, old)
        self._write_policy.note_own(look(source))
        return WriteReply.GO

    def _provide(self, write: Write) -> WriteReply:
        effect = PathEffect(write.path, None, Form.FILE)
        verdict = self._write_policy.verdict([effect])
        if verdict.decision is Decision.DENY and git_index.is_index(write.path[: -len(".lock")]):
            return WriteReply.REFUSE  # git then does without refreshing it.
        if verdict.decision is not Decision.ASK or verdict.rule or verdict.risk is Risk.L3:
            return self._decide(write, [effect])
        self._change_set.remember([write.path])
        self.provisional.add(write.path)
        return WriteReply.GO

    def _decide(self, write: Write, effects: list[PathEffect]) -> WriteReply:
        self._write_policy.others.check(write, effects)
        new = [effect for effect in effects if not self._is_granted(effect)]
        # What goes along with another change asks nothing, but a deny rule holds for it.
        along = [effect for effect in new if self._goes_along(effect, write, effects)]
        if along and self._write_policy.verdict(along).decision is Decision.DENY:
            along = []
        if judged := [effect for effect in new if effect not in along] if along else new:
            if self.refusal is not None:
                return WriteReply.REFUSE
            if refused := self._write_policy.clear(write, judged, self._is_swap(write)):
                return self._refuse(write, refused)
        self._write_policy.let_through(write, effects)
        self._granted.update((e.path, e.after) for e in with_inner(new) if not e.is_metadata)
        self.provisional.discard(write.target or "")
        return WriteReply.GO

    def _is_granted(self, effect: PathEffect) -> bool:
        if not effect.keeps and self._change_set.direct.is_intact(effect.before):
            return False  # Its copy is still to be made, and there may be no room for it.
        is_own = effect.path in self._write_policy.paths or effect.path in self.provisional
        was_there = effect.path not in self._write_policy.made
        if was_there and effect.path in self._write_policy.by_grant:
            return not effect.is_metadata and (effect.path, effect.after) in self._granted
        is_carried = effect.after is not None and self._is_cache(effect.path)
        return (
            (is_own and not effect.after)
            or is_carried
            or (effect.path, effect.after) in self._granted
        )

    def _goes_along(self, effect: PathEffect, write: Write, effects: list[PathEffect]) -> bool:
        """Whether a path is the log of a database being written, and so needs no question."""
        database = without_suffix(effect.path)
        if database == effect.path or write.target is not None:
            return False
        is_new = effect.before is None and database in self._write_policy.paths
        return is_new or any(other.path == database for other in effects)

    def _is_swap(self, write: Write) -> bool:
        return write.operation is Operation.MOVE and write.path in self.provisional

    def _refuse(self, write: Write, why: CallOutcome) -> WriteReply:
        what = label(write, self._write_policy.policy, self._is_swap(write))
        self.refusal = self.refusal or (what, why)
        return WriteReply.REFUSE

    def _is_cache(self, path: str) -> bool:
        return caches.is_cache(path.removeprefix(str(self._write_policy.policy.root)))

    def _is_in_new_folder(self, path: str) -> bool:
        """A copy of a folder brings its caches along, and would fail without them."""
        return not self._write_policy.made.keys().isdisjoint(lineage(path))
