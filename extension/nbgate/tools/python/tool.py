"""`python`: run code in the caller's sandboxed worker."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from nbgate.core.call import Handover
from nbgate.core.enums import Effect, Risk, Stream
from nbgate.core.errors import ErrorCode, GateError, ToolError
from nbgate.core.model import JsonObject
from nbgate.core.protocol import Briefed
from nbgate.core.reads import ReadSet, digest_of
from nbgate.core.result import ResultDetails
from nbgate.core.tool import ExportForm, ToolTraits
from nbgate.policy import Writes
from nbgate.tools.base import Builtin, Context, Outcome, Plan, PlanContext, Preview
from nbgate.tools.formatting import headline, listed, short
from nbgate.tools.function import whole_call
from nbgate.tools.programs.access import ProgramAccess, ProgramArguments
from nbgate.tools.programs.blocked_hints import blocked
from nbgate.tools.programs.lost_writes import LostWrites
from nbgate.tools.programs.pump import ProgramExit
from nbgate.tools.programs.scripts import named_scripts
from nbgate.tools.programs.tracing import traced
from nbgate.tools.programs.tracking import READ_ONLY
from nbgate.tools.python import result_text
from nbgate.tools.python.carried_access import CarriedAccess
from nbgate.tools.python.connections import overtaken
from nbgate.tools.python.exchange import WorkerExchange, WorkerReport
from nbgate.tools.python.inside.channel import encoded
from nbgate.tools.python.messages import WorkerRequest
from nbgate.tools.python.rights import WorkerRights
from nbgate.tools.python.variables.temporary_follower import TemporaryFollower
from nbgate.tools.python.variables.tracker import VariableTracker
from nbgate.tools.python.worker import Worker
from nbgate.tools.python.worker_slot import WorkerSlot, slot_of
from nbgate.values import transfer

_OUTSIDE = (
    "The sandbox does not show the current folder, so it has none of its files and keeps none "
    'written there. To ask for it, add read=["."] or write=["./"].'
)


class PythonArguments(ProgramArguments):
    code: str = Field(pattern=r"\S")
    """Python code, as in a notebook cell but with no % or ! commands."""


class Python(Builtin[PythonArguments]):
    """Run Python in a sandbox that holds the workspace and the notebook's packages. Variables last
    between calls, apart from the notebook's own. The last expression's value is shown, and so are
    plots and display(). Changes to files take effect only if policy or the user accepts them,
    and the result says whether they did. Close files and database connections before the call
    ends. A change of `read`, `write` or `credentials` restarts Python and loses the variables, so
    give the same ones in each call for as long as you need those."""

    name = "python"
    kind = "execute"
    risk = Risk.L1
    effect = Effect.NON_IDEMPOTENT
    main_argument = "code"
    traits = ToolTraits(
        starts_program=True,
        runs_code=True,
        keeps_variables=True,
        runs_alone=True,
        exported_as=ExportForm.CODE,
    )
    model = PythonArguments

    def plan_with(self, arguments: PythonArguments, plan_context: PlanContext) -> Plan:
        caller_id, workspace = plan_context.call.caller.id, plan_context.policy.root
        slot = slot_of(plan_context.caller_resources, caller_id, workspace)
        return _PythonPlan(slot.asked.added_to(arguments, plan_context), plan_context, slot)


class _PythonPlan(Plan):
    aftermath = "The code did run, so its variables have changed. Do not repeat those changes."

    def __init__(
        self, arguments: PythonArguments, plan_context: PlanContext, slot: WorkerSlot
    ) -> None:
        self._plan_context, self._slot = plan_context, slot
        self._code = arguments.code
        self._lost_variables = False
        self._seconds = arguments.timeout or plan_context.policy.sandbox.timeout_seconds
        self._credentials = arguments.credentials or ()
        self._access = access = ProgramAccess(plan_context, arguments, tracked=True)
        running = access.before_running([whole_call(plan_context.spec)])
        self.actions = tuple(dict.fromkeys((*running, *access.actions)))
        self.tracked = all(action.risk is not Risk.L3 for action in self.actions)
        self.tracking_note = access.tracking.tracking_note
        self.sees_draft = access.tracking.shows(plan_context.change_set.draft)
        self.summary = headline("Run Python:", self._code, "Run Python code")

    def warnings(self) -> tuple[str, ...]:
        try:
            found = (*self._plan_context.sandbox().lacks, *self._access.warnings())
        except GateError as error:
            return (error.message,)
        worker = self._slot.worker
        if not (worker and (lost := result_text.variables(worker.last))):
            return found
        if worker.has_ended:
            return (
                f"Python has ended since the last call. Its variables are gone: {lost}.",
                *found,
            )
        if why := self._why_unfit(worker):
            return (f"Python must restart, because {why}. It loses its variables: {lost}.", *found)
        return found

    def preview(self) -> Preview:
        self._plan_context.sandbox()
        return Preview(basis=digest_of(self.scripts()))

    def scripts(self) -> ReadSet:
        return named_scripts(self._code, self._plan_context)

    def run(self, context: Context) -> Outcome:
        handover = self._plan_context.handover
        if handover.outputs and handover.outputs_file is None:
            raise ToolError(
                "This caller cannot take `outputs`, so nothing ran. Print them instead."
            )
        context.conceal(self._access.lent.secrets)
        with self._slot.turn(context.cancellation) as may_run:
            if not may_run:
                return Outcome("It was cancelled before it started.", ErrorCode.CANCELLED)
            with ExitStack() as stack:
                files = {"inputs": stack.enter_context(transfer.inputs(handover))}
                if isinstance(handover, Briefed):
                    brief = Handover(inputs_file=handover.brief_file)
                    files = {"brief": stack.enter_context(transfer.inputs(brief))}
                if handover.outputs or "brief" in files:
                    files["outputs"] = stack.enter_context(transfer.outputs(handover))
                while True:
                    worker = self._fit_worker(context)
                    tracker = self._tracker(context)
                    try:
                        with closing(tracker):
                            outcome = self._run_on(worker, context, files, tracker)
                        if outcome:
                            return outcome
                    except BaseException as error:
                        # Nobody would be watching the code.
                        self._slot.replace(None)
                        if isinstance(error, ToolError):
                            raise ToolError(f"{error} Python's variables are gone.") from None
                        raise

    def _tracker(self, context: Context) -> VariableTracker:
        try:
            return VariableTracker(self._slot.ledgers, self._plan_context.handover, context.keeper)
        except OSError as error:
            raise ToolError(
                "Nothing ran, because the variables of the calls that were replayed could not be "
                f"copied from the store ({error.strerror})."
            ) from None

    def _run_on(
        self,
        worker: Worker,
        context: Context,
        files: dict[str, int | None],
        tracker: VariableTracker,
    ) -> Outcome | None:
        """None if the worker turned out to be unfit, and ran nothing."""
        caller, gallery = self._plan_context.call.caller, result_text.Gallery(context)
        given = {name: descriptor for name, descriptor in files.items() if descriptor is not None}
        given |= tracker.files
        connected = worker.last.connected if worker.last else ()
        request = WorkerRequest(
            **tracker.request(),
            code=self._code,
            cwd=caller.cwd,
            import_paths=caller.worker_python.import_paths,
            outputs=self._plan_context.handover.outputs,
            files=tuple(given),
            logs_prints=bool(self._plan_context.policy.private),
            outdated=tuple(worker.views.outdated(self._plan_context, connected)),
        )
        # A worker may pause in more places than this call has leave to write.
        places = self._access.tracking.paused._replace(all=worker.tracking.paused.all)
        context.reads.possible = tracker.possible_reads()
        worker.on_write = context.watch(places)
        worker.views.begin(self._plan_context, worker.process)
        ask = partial(_ask_about_files, worker, context)
        temporary = TemporaryFollower(
            self._slot.ledgers.temporary,
            worker.process,
            context.keeper,
            ask,
            self._plan_context.call.run_id,
        )
        with (
            traced(worker.process, context, self._plan_context.policy),
            worker.proxy.serving(context, self._access.lent) as service,
        ):
            _restore(temporary, context)
            worker.post(request.encode(), list(given.values()))
            exchange = WorkerExchange(worker, context, gallery.show)
            moves_variables = bool(request.instructions or request.room)
            report = exchange.follow(self._seconds, moves_variables=moves_variables)
            lost = LostWrites(worker.process, worker.confinement, self._plan_context.policy.display)
            temporary.survey(may_save=not report.stopped)
        # A new worker has no connections, so it cannot make the gate restart it again and again.
        was_connected = worker.last is not None
        worker.last, worker.on_write = report.done, None
        if report.done and report.done.is_stuck and report.done.outdated and was_connected:
            name = self._name(Path(report.done.outdated[0]))
            worker.why_unfit = f"it could not close its outdated connection to {name}"
            return None
        exit_code = worker.process.wait() if report.done is None else None
        failed = report.done is None or report.done.failure is not None
        said = [result_text.ending(report, exit_code, self._seconds), *service.refusals]
        said += self._hints(worker, report, exit_code or int(failed), bool(service.refusals))
        said += (
            *lost.for_model(),
            worker.connections.after(report.done, self._name),
            self._wind_up(worker, context, tracker, temporary),
        )
        context.note_printed(gallery.printed(report.done) if report.done else [], not failed)
        said.append(overtaken(worker.views.take_overtaken(), self._name))
        text = "\n".join(filter(None, [gallery.text(), " ".join(filter(None, said))]))
        error = report.stopped or (ErrorCode.TOOL_FAILED if failed else None)
        notes = lost.for_user()
        if failed:
            notes.append("The code failed, so it may have stopped halfway.")
        kept = self._slot.worker is worker and not self._lost_variables
        about = report.done.model_dump(include={"unknown_name", "unmoved"}) if report.done else {}
        details = ResultDetails(variables_kept=kept, **about)
        return Outcome(text, error, exit_code, notes=tuple(notes), details=details)

    def _wind_up(
        self,
        worker: Worker,
        context: Context,
        tracker: VariableTracker,
        temporary: TemporaryFollower,
    ) -> str:
        """Stage the call's changes and note its variables. If the worker cannot go on, say why."""
        why = self._stage(worker)
        tracker.finish(
            worker.last, self._code, self._plan_context.call.caller.cwd, context.reads, temporary
        )
        if why or worker.last is None:
            self._slot.replace(None)
        return why and f"Python was then stopped, because {why}. Its variables are gone."

    def _stage(self, worker: Worker) -> str:
        """Returns why a worker that is still alive must be stopped, if it must."""
        if worker.last is None:
            worker.views.salvage(self._plan_context)
            return ""
        try:
            held = worker.views.end(self._plan_context, worker.process, worker.last.connected)
        except GateError as error:
            return f"its view of the files could not be renewed ({error})"
        if not held:
            return ""
        return f"it could still write {self._name(Path(held[0]))}, which it kept open or mapped"

    def _fit_worker(self, context: Context) -> Worker:
        slot, worker = self._slot, self._slot.worker
        why = worker and self._why_unfit(worker)
        if worker is None or why:
            # The new one starts first, so that a failure to start costs no variables.
            confinement = self._access.confine(())
            rights = WorkerRights.of(self._plan_context, confinement, self._credentials)
            old, tracking = worker, self._access.tracking
            worker = Worker(
                self._plan_context, self._plan_context.sandbox(), confinement, rights, tracking
            )
            slot.replace(worker)
            if old and (lost := result_text.variables(old.last)):
                self._lost_variables = True
                note = f"[Python restarted, because {why}. Its variables are gone: {lost}.]\n"
                context.emit(Stream.STDERR, note.encode(errors="replace"))
        slot.asked = CarriedAccess.of(
            self._access.actions, worker.rights, self._plan_context.call.run_id
        )
        return worker

    def _why_unfit(self, worker: Worker) -> str | None:
        if worker.has_ended:
            return f"it {result_text.death(worker.process.wait())} after the last call"
        if worker.why_unfit:
            return worker.why_unfit
        plan_context, asked, tracking = (
            self._plan_context,
            self._access.actions,
            self._access.tracking,
        )
        bounds = plan_context.policy.bounds(
            plan_context.call, plan_context.spec, asked, asked, writes=tracking.writes
        )
        why = None
        if bounds is not worker.fit_for:
            needed = WorkerRights.of(plan_context, bounds, self._credentials)
            why = worker.rights.unfit_for(needed, self._name)
            worker.fit_for = None if why else bounds
        fits = worker.tracking.serves(tracking)
        return why or (None if fits else "the folders that it writes directly have changed")

    def _name(self, path: Path) -> str:
        policy = self._plan_context.policy
        return "the workspace" if path == policy.root else short(policy.display(path))

    def _hints(
        self, worker: Worker, report: WorkerReport, exit_code: int, refused: bool
    ) -> list[str]:
        if report.stopped or not self._plan_context.sandbox().confined:
            return []
        cwd = Path(os.path.realpath(self._plan_context.call.caller.cwd))
        hints = [] if worker.rights.access(cwd) else [_OUTSIDE]
        if exit_code or report.tails[Stream.STDERR]:
            ending = ProgramExit(exit_code, None, report.tails)
            confinement = replace(worker.confinement, cwd=cwd)
            hints += blocked(ending, confinement, self._plan_context, refused)
        is_sealed = self._access.tracking.writes is Writes.ON_REQUEST and not self._access.writes
        return [*hints, READ_ONLY] if is_sealed else hints


def _ask_about_files(
    worker: Worker, context: Context, order: JsonObject, descriptors: Sequence[int]
) -> bool:
    if worker.has_ended:
        return False
    worker.post(encoded({"temporary": order}), descriptors)
    exchange = WorkerExchange(worker, context, lambda _: None)
    return exchange.follow(0, moves_variables=True).done is not None


def _restore(temporary: TemporaryFollower, context: Context) -> None:
    try:
        failed = temporary.restore()
    except OSError as error:
        raise ToolError(
            "Nothing ran, because the temporary files of the calls that were replayed could not be "
            f"copied from the store ({error.strerror})."
        ) from None
    if failed:
        note = f"[These files of replayed calls could not be restored: {listed(failed)}.]\n"
        context.emit(Stream.STDERR, note.encode())
