"""Run a job with DuckDB or SQLite in a sandbox, on the kernel's Python."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import GateError
from nbgate.core.text import shortened
from nbgate.sandbox import Confinement
from nbgate.tools.base import Context, PlanContext
from nbgate.tools.programs.collect import Collected
from nbgate.tools.programs.staging import showing_draft, temporary_view
from nbgate.tools.programs.tracing import traced
from nbgate.tools.programs.tracking import UNTRACKED, Tracking
from nbgate.tools.sql.engine_process import EngineProcess, warm
from nbgate.tools.sql.engines.worker import EngineRequest
from nbgate.tools.sql.file_access import FileAccess
from nbgate.tools.sql.job import SqlJob, SqlReport
from nbgate.tools.sql.source import FileSource
from nbgate.values import transfer

_PACKAGE = Path(__file__).resolve().parents[2]
# The kernel may have another version of nbgate, and the worker must be the gate's own.
_START = """\
import sys, types
for name, folder in (("nbgate", ""), ("nbgate.sandbox", "/sandbox")):
    sys.modules[name] = package = types.ModuleType(name)
    package.__path__ = [sys.argv[1] + folder]
from nbgate.tools.sql.engines.worker import main
main(has_inputs=bool(sys.argv[2]))
"""
_KILLED = 137
_START_SECONDS = 10


class LocalRunner:
    """Runs jobs for a file database or workspace files, in a sandbox."""

    def __init__(self, plan_context: PlanContext, source: FileSource, reach: FileAccess) -> None:
        self._plan_context, self._source, self._reach = plan_context, source, reach

    def check(self) -> None:
        """Raise if no job could run."""
        self._plan_context.sandbox()
        self._reach.check()

    def warnings(self) -> tuple[str, ...]:
        try:
            return self._plan_context.sandbox().lacks
        except GateError as error:
            return (error.message,)

    def count(self, job: SqlJob) -> SqlReport:
        if not self._plan_context.sandbox().confined:
            return SqlReport(error="there is no sandbox to count in")
        if not self._reach.may_look():
            return SqlReport(error="the files that it reads need approval too")
        patient = replace(job, seconds=job.seconds + _START_SECONDS)
        return self._attempt(patient, None, None)

    def run(self, job: SqlJob, context: Context) -> SqlReport:
        self.check()
        with transfer.outputs(self._plan_context.handover) as output:
            return self._attempt(job, context, output)

    def export(self, job: SqlJob, context: Context | None, output: int) -> SqlReport:
        """For a job with `into`. Without a context it is for a preview."""
        self.check()
        return self._attempt(job, context, output)

    def _attempt(self, job: SqlJob, context: Context | None, output: int | None) -> SqlReport:
        """Without a context it is for a preview, and can write nothing."""
        cancellation = context.cancellation if context else Cancellation()
        on_write = context.watch(self._reach.tracking.paused) if context else None
        confinement = self._reach.confine(writing=on_write is not None)
        tracking = self._reach.tracking if on_write else UNTRACKED
        confinement = replace(
            confinement,
            readable=(*confinement.readable, _PACKAGE),
            untraced=(*confinement.untraced, _PACKAGE),
        )
        plan_context, writes_files = self._plan_context, bool(context and self._reach.targets)
        # -P keeps a duckdb.py in the current folder from being imported.
        argv = [plan_context.call.caller.table_python.executable, "-P", "-B", "-W", "ignore"]
        argv += ["-c", _START, str(_PACKAGE), "inputs" if plan_context.handover.inputs_file else ""]
        request = EngineRequest(
            engine=self._source.dialect,
            path=self._reach.database,
            job=job,
            memory_mb=confinement.memory_mb,
            cwd=str(confinement.cwd),
            folders=self._reach.folders if tracking.staged else (),
            # Any other statement may change the process itself, as LOAD does.
            is_last=writes_files or job.writes or not all(step.reads for step in job.steps),
        )
        with (
            transfer.inputs(plan_context.handover) as inputs,
            self._on_view(confinement, tracking) as on_view,
            closing(EngineProcess(plan_context.sandbox(), argv, on_view, on_write))
            if writes_files
            else warm(plan_context, argv, on_view) as engine,
            traced(engine.process, context, plan_context.policy) if context else nullcontext(),
        ):
            files = {"inputs": inputs, "output": output}
            given = {name: file for name, file in files.items() if file is not None}
            ended = engine.run(request, given, cancellation)
        return self._report(ended, job)

    @contextmanager
    def _on_view(self, confinement: Confinement, tracking: Tracking) -> Iterator[Confinement]:
        if self._plan_context.view.tree and not (tracking.staged or tracking.paused.all):
            with showing_draft(self._plan_context, confinement) as with_draft:
                yield with_draft
        else:
            with temporary_view(self._plan_context, tracking) as view:
                yield tracking.around(confinement, view)

    def _report(self, ended: Collected, job: SqlJob) -> SqlReport:
        try:
            report = SqlReport.from_engine(ended.stdout)
        except ValidationError:
            why = f"The engine ended with code {ended.exit_code}."
            if ended.exit_code == _KILLED:
                why += " It may have run out of memory: see `memory_mb` under `[sandbox]`."
            error = f"{why}\n{shortened(ended.stderr, 2_000)}".strip()
            return SqlReport(error=error, stopped=ended.stopped, in_doubt=job.writes)
        if report.error is None:
            return report
        notes = (*report.notes, *self._reach.hints(report.error))
        return replace(report, stopped=ended.stopped, notes=notes)
