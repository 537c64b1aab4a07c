"""One call of `sql`: its actions, what its card says, and its outcome."""

import json
from dataclasses import replace
from functools import partial

from nbgate.core.action import Action, ActionKind, Loss, SqlClass
from nbgate.core.arguments import invalid
from nbgate.core.enums import Risk
from nbgate.core.errors import ErrorCode
from nbgate.core.result import Change, ChangeKind, ResultDetails
from nbgate.tools.base import Context, Outcome, Plan, PlanContext, Preview
from nbgate.tools.change_actions import losing
from nbgate.tools.formatting import counted, with_notes
from nbgate.tools.sql import job, private_columns, result_text
from nbgate.tools.sql.counts import NOT_UNASKED, count_rows, may_read
from nbgate.tools.sql.file_access import FileAccess
from nbgate.tools.sql.into import IntoFile
from nbgate.tools.sql.job import SqlJob, SqlReport, SqlStep
from nbgate.tools.sql.language.files import files_in
from nbgate.tools.sql.language.listing import listed_name
from nbgate.tools.sql.language.statements import Statement, statements
from nbgate.tools.sql.language.steps import duck_steps, plain_steps
from nbgate.tools.sql.last_count import LastCount
from nbgate.tools.sql.local import LocalRunner
from nbgate.tools.sql.remote import RemoteRunner
from nbgate.tools.sql.source import WORKSPACE, FileSource, ServerSource, find_source

COUNT_SECONDS = 3

_MAX_HEADLINE = 80
_IN_MEMORY = "This database is in memory, so its tables and their changes end with the call."


class SqlPlan(Plan):
    """The plan of one `sql` call."""

    def __init__(
        self, query: str, name: str | None, into: str | None, plan_context: PlanContext
    ) -> None:
        self._plan_context = plan_context
        self._source = source = find_source(plan_context.policy, name)
        self._check(query)
        self._statements = statements(
            query,
            source.dialect,
            scratch=source.name == WORKSPACE,
            one_at_a_time=isinstance(source, FileSource) or source.is_psycopg,
        )
        duck = isinstance(source, FileSource) and source.dialect == "duckdb"
        named = [files_in(each) if duck else [] for each in self._statements]
        self._files = [file for files in named for file in files]
        self._is_duck = duck
        # With its file judged as an action of its own, an export is no more than a read.
        harmless = [
            each.sql is SqlClass.READ or (each.exports and any(file.written for file in files))
            for each, files in zip(self._statements, named, strict=True)
        ]
        self._writes = not all(harmless)
        self.actions = self.as_written = tuple(map(self._action, self._statements, harmless))
        self.tracked = not self._writes
        self._is_staged = False
        self._targets: list[Action] = []
        self._runner: LocalRunner | RemoteRunner
        self.summary = self._headline()
        if isinstance(source, ServerSource):
            self._runner = RemoteRunner(plan_context, source, self._statements)
            self._statements = self._runner.statements
            self.actions += self._runner.local_tables.actions
            self.sees_draft = self.only_reads = not self._writes
        else:
            access = FileAccess(plan_context, source, self._files, self._writes)
            self._runner, self._targets = LocalRunner(plan_context, source, access), access.writes
            self._rate(access)
        self._steps = self._steps_of(self._statements)
        self._into = None if into is None else self._plan_into(into)

    def _plan_into(self, name: str) -> IntoFile:
        if not all(each.reads for each in self._statements):
            raise invalid(["with `into`, every statement must be a read"])
        into = IntoFile(self._plan_context, name)
        self.actions += (into.action,)
        self.as_written += (into.as_written,)
        self.summary += f", into {into.name}"
        return into

    def _rate(self, access: FileAccess) -> None:
        """What a write risks depends on whether it is staged, and can be undone."""

        def rated(action: Action) -> Action:
            is_write = action.kind is ActionKind.WRITE and action in access.writes
            if action.kind is ActionKind.SQL and action.risk is Risk.L2 and access.targets:
                is_write = True
            if not is_write or (
                action.kind is ActionKind.WRITE and Risk.L0 < access.risk < Risk.L3
            ):
                return action
            return action.model_copy(update={"risk": access.risk})

        self.as_written += tuple(access.writes)
        self.actions = tuple(map(rated, (*self.actions, *access.actions)))
        if access.risk is Risk.L0:
            self.actions = tuple(losing(action, Loss.JUDGED_LATER) for action in self.actions)
        self.tracked = access.risk is not Risk.L3
        self._is_staged = bool(access.tracking.staged)
        self.tracking_note = access.tracking.tracking_note
        self.sees_draft = not access.targets or access.tracking.shows(
            self._plan_context.change_set.draft
        )

    def warnings(self) -> tuple[str, ...]:
        return self._runner.warnings()

    def preview(self) -> Preview:
        self._runner.check()
        count = partial(count_rows, self._statements, self._source.dialect, self._count)
        if isinstance(self._runner, RemoteRunner) and self._writes:
            return self._runner.preview(count)
        return Preview(changes=self._changes(), notes=(*count({})[0], *self._in_memory_notes()))

    def run(self, context: Context) -> Outcome:
        if context.cancellation.cancelled:
            return Outcome("It was cancelled before it started.", ErrorCode.CANCELLED)
        work = self._job(self._steps, self._plan_context.policy.sandbox.timeout_seconds)
        alone = len(self._statements) == 1 and self._statements[0].needs_no_transaction
        work = replace(work, writes=self._writes, transaction=not alone)
        changes, verbs = self._changes(), [each.piece.verb for each in self._statements]
        if into := self._into:
            report = into.fill(partial(self._runner.export, replace(work, into=into.kind), context))
        else:
            report = self._runner.run(work, context)
        real = report
        is_server = isinstance(self._source, ServerSource)
        if private := context.private_columns(self._source.name, is_server=is_server):
            report = private_columns.masked(report, self._statements, private, to_file=bool(into))
        if report.error is not None:
            is_kept = changes and report.done and not self._is_staged
            kept = ["A file that an earlier statement wrote is kept."] if is_kept else []
            text = with_notes(result_text.failure(report, work, verbs), [*report.notes, *kept])
            error = report.stopped or ErrorCode.TOOL_FAILED
            is_taken_back = is_server and work.transaction and report.is_rolled_back
            was_cut_off = is_taken_back and report.stopped is ErrorCode.CANCELLED
            return Outcome(text, error, had_no_effect=report.left_behind.never_ran or was_cut_off)
        heads = [done.head for done in real.done if done.head and done.head.width]
        if heads:
            context.show(result_text.shown(heads[-1]))
        return Outcome(
            with_notes(
                result_text.success(report, work, verbs), [*report.notes, *self._in_memory_notes()]
            ),
            truncated=any(head.cut for head in heads)
            or bool(report.rows and report.rows.truncated),
            value=report.rows and json.loads(report.rows.to_json()),
            changes=() if self.tracked else changes,
            notes=() if heads else (result_text.success(report, work, verbs),),
            details=ResultDetails(csv_adapted=report.csv_adapted),
        )

    def _check(self, query: str) -> None:
        handover, source = self._plan_context.handover, self._source
        if "\0" in query:
            raise invalid(["`query` holds a NUL character, at which a database would cut it off"])
        if handover.outputs:
            raise invalid(["sql takes no `outputs`: its table is the result's `value`"])
        if handover.inputs and isinstance(source, FileSource) and source.dialect != "duckdb":
            raise invalid([f"{source.name} is a SQLite database, which takes no `inputs`"])

    def _action(self, statement: Statement, harmless: bool) -> Action:
        source, doubt = self._source, ""
        if isinstance(source, FileSource) and self._plan_context.policy.sandbox.backend == "none":
            doubt = "there is no sandbox"
        elif isinstance(source, ServerSource) and not source.is_known:
            is_own = listed_name(statement, source.dialect) is not None
            doubt = (
                "" if is_own else "nbgate has no read-only transaction for this kind of database"
            )
        return Action(
            kind=ActionKind.SQL,
            subject=statement.text,
            risk=Risk.L0 if harmless and not doubt else Risk.L2,
            note=doubt if harmless else statement.note,
            certain=statement.certain,
            source=source.name,
            sql=statement.sql,
        )

    def _headline(self) -> str:
        """Half a statement could mislead. The card shows all of the query below."""
        first, *others = self._statements
        if not others and len(first.text) <= _MAX_HEADLINE and first.text.isprintable():
            return f"Run {first.text} on {self._source.name}"
        return f"Run {counted(len(self._statements), 'SQL statement')} on {self._source.name}"

    def _steps_of(self, judged: list[Statement]) -> list[SqlStep]:
        if self._is_duck:
            return duck_steps(judged, is_scratch=self._source.name == WORKSPACE)
        return plain_steps(judged, self._source.dialect)

    def _job(self, steps: list[SqlStep], seconds: float) -> SqlJob:
        return SqlJob(tuple(steps), seconds, job.MAX_ROWS, job.MAX_BYTES)

    def _changes(self) -> tuple[Change, ...]:
        root = f"{self._plan_context.policy.root}/"
        return tuple(
            Change(
                path=action.subject.removeprefix(root),
                kind=ChangeKind.MODIFIED
                if self._plan_context.view.look(action.subject)
                else ChangeKind.ADDED,
            )
            for action in self._targets
        )

    def _in_memory_notes(self) -> list[str]:
        in_memory = isinstance(self._source, FileSource) and self._source.path is None
        return [_IN_MEMORY] if in_memory and self._writes and not self._targets else []

    def _count(self, queries: list[str]) -> SqlReport:
        plan_context = self._plan_context
        if not may_read(plan_context, self._source.name, queries):
            return SqlReport(error=NOT_UNASKED)
        steps = [SqlStep(text=text) for text in queries]
        if self._is_duck:
            steps = self._steps_of([statements(text, "duckdb")[0] for text in queries])
        work = self._job(steps, COUNT_SECONDS)
        key = (
            plan_context.call.run_id,
            plan_context.call.call_id,
            plan_context.policy.version,
            self._source,
            work,
        )
        last = plan_context.caller_resources.get(
            plan_context.call.caller.id, "sql count", LastCount
        )
        return last.get(key, lambda: self._runner.count(work))
