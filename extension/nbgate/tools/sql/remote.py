"""Run a job on a database server, from the gate, so that its credentials go nowhere else."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import ToolError
from nbgate.tools.base import Context, PlanContext, Preview
from nbgate.tools.sql.drivers import engine_for
from nbgate.tools.sql.job import SqlJob, SqlReport
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.language.uploads import expanded, with_markers
from nbgate.tools.sql.local_tables import LocalTables
from nbgate.tools.sql.private_columns import without_values
from nbgate.tools.sql.session import ServerSession
from nbgate.tools.sql.source import ServerSource
from nbgate.values import transfer

if TYPE_CHECKING:
    from nbgate.tools.sql.rows.writes import Counter, RowWrites

_ONE_BY_ONE = (
    "This server commits these statements one by one. If one fails, the earlier ones stay."
)
_MAYBE_ONE_BY_ONE = (
    "This server may commit statements one by one. If one fails, the earlier ones may stay."
)


class RemoteRunner:
    """Runs jobs for a database server, in the gate's own process."""

    def __init__(
        self, plan_context: PlanContext, source: ServerSource, statements: Sequence[Statement]
    ) -> None:
        self._plan_context, self._source = plan_context, source
        self.statements, uploads = with_markers(
            statements, source.dialect, plan_context.handover.inputs
        )
        """With a marker in place of each workspace file or input that they read."""
        self.local_tables = LocalTables(plan_context, source, uploads)

    def check(self) -> None:
        """Raise if no job could run."""
        engine_for(self._source)

    def warnings(self) -> tuple[str, ...]:
        source, statements = self._source, self.statements
        if source.is_postgres or len(statements) == 1 or all(each.reads for each in statements):
            return ()
        if not source.is_mysql:
            return (_MAYBE_ONE_BY_ONE,)
        return (_ONE_BY_ONE,) if any(each.may_commit for each in statements) else ()

    def preview(self, count: "Counter") -> Preview:
        """For a call that writes."""
        return self._rows().preview(count)

    def count(self, job: SqlJob) -> SqlReport:
        if not self._source.is_known:
            return SqlReport(error="nbgate cannot hold this kind of database to reading")
        try:
            job = _with_tables(job, self.local_tables.for_preview())
        except ToolError as error:
            return SqlReport(error=str(error))
        session = ServerSession(self._source, job)
        from nbgate.tools.sql.engines.base import run

        report = session.watch(lambda engine: run(engine, job, None), Cancellation())
        is_private = report.error and self._plan_context.policy.private
        return replace(report, error=without_values(report.error or "")) if is_private else report

    def run(self, job: SqlJob, context: Context) -> SqlReport:
        with transfer.outputs(self._plan_context.handover) as output:
            return self.export(job, context, output)

    def export(self, job: SqlJob, context: Context, output: int | None) -> SqlReport:
        context.reads.outside("a database server")
        self.check()
        tables = self.local_tables.subqueries(context)
        from nbgate.tools.sql.engines.base import run
        from nbgate.tools.sql.private_values import PrivateValues

        job = _with_tables(job, tables)
        session = ServerSession(self._source, job)
        is_recorded = job.writes and job.transaction and self._source.is_known
        write = self._rows().checked(session, tables) if is_recorded else None
        private = context.private_columns(self._source.name, is_server=True)
        values = PrivateValues(write or session, self.statements, private)
        # The thread may outlive this call, and must not then write to a number that is reused.
        file = None if output is None else open(os.dup(output), "wb")  # noqa: SIM115

        def work(_: ServerSession) -> SqlReport:
            with file or nullcontext(), ExitStack() as stack:
                if write and (error := write.begin(stack)):
                    return SqlReport(error=error)
                return run(values, job, file.fileno() if file else None)

        report = session.watch(work, context.cancellation)
        if write:
            report = self._rows().conclude(write, report)
        elif job.writes:
            self._rows().conclude_unrecorded(report)
        if report.error is None:
            values.learn()
        return replace(report, notes=(*self.local_tables.notes, *report.notes))

    def _rows(self) -> "RowWrites":
        from nbgate.tools.sql.rows.writes import RowWrites

        return RowWrites(self._plan_context, self._source, self.statements, self.local_tables)


def _with_tables(job: SqlJob, tables: Mapping[str, str]) -> SqlJob:
    steps = (replace(step, text=expanded(step.text, tables)) for step in job.steps)
    return replace(job, steps=tuple(steps)) if tables else job
