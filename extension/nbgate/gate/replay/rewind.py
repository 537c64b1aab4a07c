"""Put files back as a step first found them, before that step runs again."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from nbgate.changes.apply.conflicts import fitted
from nbgate.changes.apply.in_use import check_unused
from nbgate.changes.change_set import ChangeSet
from nbgate.changes.entries import Conflict, Entry
from nbgate.changes.reversal import Made, reversal
from nbgate.core.call import new_id
from nbgate.core.enums import Decider
from nbgate.core.errors import GateError
from nbgate.core.protocol import Invoke
from nbgate.core.record import CallSummary, Record
from nbgate.core.text import one_line
from nbgate.gate.call import outcomes, read_messages
from nbgate.gate.call.call_reads import restored_writes
from nbgate.gate.call.call_state import CallState, Recorder
from nbgate.gate.call.intent import Intent, paths_of
from nbgate.gate.call.job import Job
from nbgate.gate.call.titles import title_of
from nbgate.gate.runs.history import RunHistory
from nbgate.tools.base import Outcome
from nbgate.tools.builtins import traits_of
from nbgate.tools.change_actions import changes_of
from nbgate.tools.formatting import listed

_MAX_TRIES = 20
"""If not all of the steps can be taken back together, this many are tried one by one."""
_NO_ROOM = "The store has no room to keep what that would remove."


@dataclass
class RewindPlan:
    """The earlier calls that are to be undone before a step runs again."""

    steps: list[CallSummary] = field(default_factory=list)
    """Oldest first."""
    stuck: set[str] = field(default_factory=set)
    """The files that the step would find with the run's work still in them."""
    obstacle: str = ""
    """Why that work cannot be taken back, as a sentence."""
    own_obstacle: str = ""
    """The same for the step's own earlier changes, whether or not it reads them."""


class Rewinder:
    """Takes back a step's earlier changes, and those of the later steps that share its files.

    This is journaled as an `undo`, so it can itself be undone.
    """

    def __init__(self, recorder: Recorder, job: Job, state: CallState, history: RunHistory) -> None:
        self._recorder, self._job, self._state, self._history = recorder, job, state, history
        self._failure = ""
        """Why an undo that looked possible has failed. It is not offered again."""
        self._undo: Record | None = None
        self.note = ""
        """What has been done to the files, for the call's result."""

    def plan(self, past: CallSummary) -> RewindPlan:
        history, plan = self._history, RewindPlan()
        if traits_of(past.tool).edits_file and not history.reads(past):
            return plan  # `write_file` gives the same file whatever was there.
        overtaken = history.overtaken(past)
        pending = [step for step in history.pending(past) if history.made(step.key)]
        wanted = [step for step in pending if step.slot == past.slot or step.key in overtaken]
        if not self._obstacle(steps := history.with_dependents(wanted, pending)):
            plan.steps = steps
        else:
            for step in wanted[::-1][:_MAX_TRIES]:
                steps = history.with_dependents([step, *plan.steps], pending)
                if obstacle := self._obstacle(steps):
                    plan.obstacle = obstacle
                    plan.own_obstacle = obstacle if step.slot == past.slot else plan.own_obstacle
                else:
                    plan.steps = steps
        for key in overtaken.keys() - {step.key for step in plan.steps}:
            plan.stuck |= overtaken[key]
        return plan

    def warnings(self, plan: RewindPlan, past: CallSummary) -> list[str]:
        """What the card says that an approval will take back, and what it cannot."""
        history, policy, said = self._history, self._state.policy(), []
        if paths := self._files(step for step in plan.steps if step.slot == past.slot):
            names = read_messages.names(paths, policy)
            said.append(f"Running it again first takes back its earlier changes to {names}.")
        if later := [step for step in plan.steps if step.slot != past.slot]:
            names = read_messages.names(self._files(later), policy)
            steps = listed([one_line(title_of(history.record(step)), 60) for step in later], 3)
            said.append(
                f"Running it again first takes back what later steps did to {names}. "
                f"They will ask to run again: {steps}."
            )
        if plan.stuck:
            names = read_messages.names(sorted(plan.stuck), policy)
            why = plan.obstacle or "nbgate did not track those writes."
            harm = "its work may be done twice" if past.effects_started else "it may see that work"
            said.append(
                f"What the run wrote to {names} cannot be taken back. {why} Running it again "
                f"starts from what is there now, so {harm}."
            )
        elif plan.own_obstacle:
            said.append(
                f"Its own earlier changes cannot be taken back. {plan.own_obstacle} Running it "
                "again may overwrite what has been written there since."
            )
        return said

    def carry_out(self, plan: RewindPlan) -> bool:
        """False if the files no longer allow it. Nothing is changed then."""
        if not plan.steps:
            return True
        latest = self._history.record(plan.steps[-1])
        summary = f"Undo the run's earlier work, to run again: {self._state.record.summary}"
        names = read_messages.names(self._files(plan.steps), self._state.policy())
        self._undo = self._reverse([step.key for step in plan.steps], latest, summary)
        if self._undo is not None:
            self.note = (
                f"The run's earlier changes to {names} were taken back first, "
                f"by the call {self._undo.call_id}."
            )
        return self._undo is not None

    def put_back(self) -> None:
        """For a step that then came to nothing: the run keeps its earlier results."""
        undo, self._undo = self._undo, None
        summary = f"Bring back the run's earlier work: {self._state.record.summary}"
        with suppress(GateError):
            if undo is not None and self._reverse([undo.key], undo, summary):
                self.note = "The run's earlier changes, which were taken back first, are restored."

    def _files(self, steps: Iterable[CallSummary]) -> list[str]:
        made = (entry for step in steps for entry in self._history.in_effect(step.key))
        return sorted({entry.path for entry in made})

    def _obstacle(self, steps: Sequence[CallSummary]) -> str:
        """Why these calls cannot be undone now, if they cannot."""
        if not steps or self._failure:
            return self._failure if steps else ""
        trial = self._change_set(f"{self._state.record.key}-trial")
        try:
            entries = self._entries(self._done([step.key for step in steps]), trial)
            check_unused([e for e in entries if not trial.is_drafted(e.path)], trial.contents)
            lost = sum(e.before.size for e in entries if e.before and e.loses_content)
            return "" if trial.has_room(lost) else _NO_ROOM
        except (Conflict, OSError) as error:
            return self._refusal(error).outcome.text
        finally:
            trial.close()

    def _reverse(self, keys: Sequence[str], latest: Record, summary: str) -> Record | None:
        """Undo these calls, as a call of its own. Returns its record if that succeeded."""
        request, policy = self._job.request, self._state.policy()
        invoke = Invoke(
            caller=request.caller,
            route=request.route,
            tool="undo",
            arguments={"call_id": latest.call_id},
            run_id=request.run_id,
            own=True,
        )
        state = CallState.begin(self._recorder, invoke, new_id(), self._job.run)
        state.set_arguments(invoke.arguments)
        state.set_decision(Decider.USER, "The user chose to run a step again.")
        state.describe_undo_or_apply(one_line(summary, 200), latest, policy)
        done, change_set = self._done(keys), self._change_set(state.record.key)
        try:
            change_set.add(self._entries(done, change_set))
            if not all(map(change_set.can_undo, change_set.staged)):
                raise Conflict(change_set.staged[0].path, "has no room to be kept")
            Intent(paths_of({key: each.made for key, each in done.items()})).note(change_set)
            state.start_effects()
            if (draft := change_set.draft) and not draft.owner.is_direct:
                draft.deferred.add(change_set.key)
            change_set.apply()
            change_set.note_direct_step()
            self._note_undone(done, change_set)
            changes = changes_of(change_set.seen_by_run, policy)
            end = outcomes.of_outcome(Outcome(summary, changes=changes))
            end = outcomes.with_details(end, drafted=bool(change_set.drafted))
        except (Conflict, OSError) as error:
            end = self._refusal(error)
            self._failure = end.outcome.text
        finally:
            state.settle_effects(happened=bool(change_set.seen_by_run))
            change_set.discard()
            change_set.close()
        return state.record if state.finish(outcomes.with_details(end, own_act=True)).ok else None

    def _note_undone(self, done: Mapping[str, Made], undo: ChangeSet) -> None:
        if not undo.seen_by_run:
            return  # A step before them has written their files anew.
        undo.mark_as_undoing({key: each.made for key, each in done.items()})
        self._history.notice_undos()
        for entry in undo.seen_by_run:
            self._job.run.files.pop(entry.path, None)
        with suppress(GateError):
            files = self._recorder.journal.files
            files.save(undo.key, frozenset(), restored_writes(files, undo.key, undo.seen_by_run))

    def _done(self, keys: Sequence[str]) -> dict[str, Made]:
        in_effect = self._history.in_effect
        return {key: Made(self._change_set(key).contents, in_effect(key)) for key in keys}

    def _entries(self, done: Mapping[str, Made], into: ChangeSet) -> list[Entry]:
        entries = reversal(list(done.values()), into, self._state.policy().folders)
        return fitted(entries, into.view, skip_done=True)

    def _change_set(self, key: str) -> ChangeSet:
        """In a run with a draft, what is taken back is taken back there."""
        draft = self._job.run.draft.draft if self._job.run.draft else None
        return self._recorder.workspaces.change_store(self._state.policy()).change_set(key, draft)

    def _refusal(self, error: Conflict | OSError) -> outcomes.CallOutcome:
        if isinstance(error, Conflict):
            return outcomes.in_conflict(error, self._state.policy(), "the run wrote it")
        return outcomes.not_written(error, self._state.policy())
