"""What the user's `undo` and `apply` share. They are journaled as calls, and ask nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.change_store import ChangeStore
from nbgate.changes.entries import Conflict, Entry
from nbgate.core import progress
from nbgate.core.action import Action
from nbgate.core.arguments import invalid
from nbgate.core.enums import Decider, Effect, Risk
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.events import Decided, Finished, Started
from nbgate.core.lifecycle import Status
from nbgate.core.record import Record
from nbgate.core.text import one_line
from nbgate.core.tool import ToolSpec
from nbgate.core.verdict import Verdict
from nbgate.gate.call import outcomes
from nbgate.gate.call.call_state import CallState
from nbgate.gate.call.evaluation import Evaluation
from nbgate.gate.call.job import Job
from nbgate.gate.call.outcomes import CallOutcome
from nbgate.gate.registry.plan_contexts import PlanContexts
from nbgate.gate.registry.plugins import Plugins
from nbgate.gate.replay import replay_outcomes
from nbgate.gate.workspaces import Workspaces
from nbgate.gate.writes.change_policy import trimmed
from nbgate.gate.writes.change_report import ChangeReport
from nbgate.journal import Journal
from nbgate.policy import Policy
from nbgate.tools.base import Outcome, PlanContext
from nbgate.tools.change_actions import actions_of
from nbgate.tools.formatting import listed

NOTHING = "Nothing was changed."
_INTERRUPTED = "It was interrupted."


class OwnCommand(ABC):
    """Makes one change set out of earlier calls, and applies it. Subclasses fill in the steps."""

    doing: ClassVar[str]
    """What is shown while it takes long."""
    since: ClassVar[str]
    """Ends the sentence "The file has changed since"."""

    def __init__(
        self,
        journal: Journal,
        workspaces: Workspaces,
        contexts: PlanContexts,
        plugins: Plugins,
        job: Job,
        state: CallState,
    ) -> None:
        self._journal, self._calls, self._workspaces = journal, journal.calls, workspaces
        self._contexts, self._plugins = contexts, plugins
        self._job, self._state = job, state
        self._report = ChangeReport()
        self._arguments = job.request.arguments

    def run(self) -> None:
        state = self._state
        state.set_arguments(self._arguments)
        state.set_decision(Decider.USER, "The user did it.")
        try:
            with progress.step(self.doing):
                end = self._act()
        except progress.Interrupted:
            end = outcomes.not_done(f"{_INTERRUPTED} {NOTHING}", ErrorCode.CANCELLED)
        except (GateError, ToolError) as error:
            code = error.code if isinstance(error, GateError) else ErrorCode.TOOL_FAILED
            end = outcomes.not_done(str(error), code)
        except Exception:
            state.log_exception("Internal error")
            end = outcomes.broke(self._job.call_id, started=state.record.effects_started)
        if end.replays is not None:
            result = replay_outcomes.replay_result(end.replays, state)
            self._job.feed.put(Finished(result=result, ran_at=end.replays.created_at))
            return
        if evaluation := self._report.evaluation:
            evaluation.context.change_set.staged = []  # What it came from is still there.
        end = outcomes.with_details(end, own_act=True)
        result = state.finish(self._report.describe(state, end, ran=True))
        self._job.feed.put(self._report.finished(state, result))

    @abstractmethod
    def _targets(self, policy: Policy) -> list[Record]:
        """The calls that it acts on, oldest first."""

    def _done_before(self, record: Record) -> Record | None:
        """An earlier command whose result stands for this one's."""
        return None

    @abstractmethod
    def _entries(
        self, records: Sequence[Record], store: ChangeStore, into: ChangeSet, policy: Policy
    ) -> list[Entry]:
        """The changes to make. Their contents are put `into` the command's own change set."""

    def _actions(self, context: PlanContext) -> list[Action]:
        return actions_of(context.change_set.staged, context.change_set, context.policy)

    @abstractmethod
    def _refusal(
        self, change_set: ChangeSet, verdict: Verdict, policy: Policy
    ) -> CallOutcome | None:
        """How the command ends, if what it has staged may not be applied."""

    @abstractmethod
    def _prepare(self, record: Record, change_set: ChangeSet, policy: Policy) -> tuple[str, ...]:
        """The last step before the files change. Returns any notes for the result."""

    @abstractmethod
    def _conclude(self, record: Record, change_set: ChangeSet) -> None:
        """Record what was done. A failure to reach the journal does not fail the command."""

    def _way_past(self, conflict: Conflict) -> str:
        """A sentence on how to do the rest all the same, if there is a way."""
        return ""

    def _has_rows(self) -> bool:
        """Whether it changes a server's rows too."""
        return False

    def _change_rows(self, change_set: ChangeSet, policy: Policy) -> list[str]:
        """Called before the files change. Returns lines for the result."""
        return []

    def _nothing_to_do(self, policy: Policy) -> CallOutcome:
        return outcomes.of_outcome(Outcome(f"The files are like that already. {NOTHING}"))

    def _act(self) -> CallOutcome:
        state, workspaces = self._state, self._workspaces
        if self._job.request.unreadable:
            raise GateError(ErrorCode.INVALID_ARGUMENTS, self._job.request.unreadable)
        own = workspaces.policy(state.record.caller)
        with progress.interruptible():
            records = self._targets(own)
        # Its files may lie in another workspace than the one that the user is in now.
        policy = workspaces.policy(records[-1].caller)
        run = self._arguments.get("run")
        what = f"the run {run}" if run else f"{records[-1].call_id}: {records[-1].summary}"
        part = f"{listed(paths, 3)} of " if (paths := self._named_paths()) else ""
        summary = one_line(f"{state.record.tool.capitalize()} {part}{what}", 200)
        state.describe_undo_or_apply(summary, records[-1], policy)
        self._job.feed.put(Decided(summary=summary, risk=Risk.L1))
        if earlier := self._done_before(records[0]):
            return outcomes.replayed(earlier)
        change_store = workspaces.change_store(policy, state.record.workspace)
        change_set, advice = change_store.change_set(state.record.key), ""
        try:
            with progress.interruptible():
                entries = self._entries(records, change_store, change_set, policy)
                change_set.add(fit := fitted(entries, skip_done=True, by_stamp=True))
            end = self._make(records[-1], policy, change_set)
            if end.status is Status.OK:
                done = {entry.path for entry in fit}
                change_set.note_spared(entry for entry in entries if entry.path not in done)
            return end
        except progress.Interrupted:
            end = outcomes.not_done(_INTERRUPTED, ErrorCode.CANCELLED)
        except Conflict as conflict:
            end = outcomes.in_conflict(conflict, own, self.since)
            if conflict.is_final:
                return end
            advice = self._way_past(conflict)
        except OSError as error:
            end = outcomes.not_written(error, own)
        finally:
            if not (change_set.applied or change_set.made_rows):
                state.settle_effects(happened=False)
                change_set.discard()
                change_set.close()
        left = "The rows were restored, but no file was." if change_set.made_rows else NOTHING
        text = " ".join(filter(None, (end.outcome.text, left, advice)))
        return outcomes.not_done(text, end.outcome.error or ErrorCode.CONFLICT)

    def _make(self, record: Record, policy: Policy, change_set: ChangeSet) -> CallOutcome:
        state = self._state
        if not (change_set.staged or self._has_rows()):
            state.start(has_effects=False, is_brief=False)
            return self._nothing_to_do(policy)
        spec = record.spec or ToolSpec(
            name="undo", description="", input_schema={}, risk=Risk.L1, effect=Effect.NON_IDEMPOTENT
        )
        context = self._contexts.build(record.call, spec, policy, change_set)
        verdict = trimmed(policy.judge(record.call, spec, self._actions(context)))
        if refused := self._refusal(change_set, verdict, policy):
            return refused
        self._report.evaluation = Evaluation(context, verdict, None)
        state.privacy_guard.use(context, self._job.cancellation)
        notes = self._prepare(record, change_set, policy)
        state.set_risk(verdict.risk)
        state.start_effects()
        self._job.feed.put(Started())
        if self._has_rows():
            change_set.check()
            notes = (*notes, *self._change_rows(change_set, policy))
        if change_set.staged:
            # Once rows have been restored, the files must follow.
            with progress.interruptible(not change_set.made_rows):
                change_set.apply()
        with suppress(GateError):
            self._conclude(record, change_set)
        dated = [policy.display(each.path) for each in change_set.applied if each.is_date]
        is_all = dated and all(each.is_mtime_only for each in change_set.applied)
        said = [*([f"Set the date of {listed(dated)}."] if is_all else []), *notes]
        return outcomes.of_outcome(Outcome("\n".join(said), notes=notes))

    def _named_call(self) -> Record:
        call_id = str(self._arguments.get("call_id"))
        record = self._calls.find(call_id, self._arguments.get("run_id"))
        if record is None:
            raise GateError(ErrorCode.NOT_FOUND, f"There is no call {one_line(call_id, 80)}.")
        if record.place is not None and record.place.replay_of:
            record = self._calls.get(record.place.replay_of) or record
        if not record.status.final:
            message = f"That call is still {record.status}. Answer or interrupt it first."
            raise GateError(ErrorCode.CONFLICT, message)
        return record

    def _named_paths(self) -> list[str]:
        """Empty if the command is about all files."""
        paths = self._arguments.get("paths") or []
        if not (isinstance(paths, list) and all(isinstance(path, str) and path for path in paths)):
            raise invalid(["`paths` must be a list of paths, none of them empty"])
        return paths
