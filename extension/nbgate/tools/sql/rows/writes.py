"""One call's writes to a server, from its card to its commit."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from nbgate.core.cancellation import Cancellation
from nbgate.core.diff import Tone
from nbgate.core.errors import ToolError
from nbgate.tools.base import PlanContext, Preview, Stale
from nbgate.tools.sql.counts import NOT_UNASKED, may_read
from nbgate.tools.sql.job import SqlJob, SqlReport
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.local_tables import LocalTables
from nbgate.tools.sql.private_columns import without_values
from nbgate.tools.sql.rows import storage, transaction
from nbgate.tools.sql.rows.checked_write import Card, CheckedWrite, Shown, statement_obstacle
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.forecast.whole_call import Forecast, forecast, without_rows
from nbgate.tools.sql.rows.recorders.mysql_cascades import HIDDEN_CASCADE, OTHER_TABLES, can_cascade
from nbgate.tools.sql.rows.recorders.mysql_triggers import EVERY_EVENT, trigger_reach
from nbgate.tools.sql.rows.storage import RowProposal
from nbgate.tools.sql.session import ServerSession
from nbgate.tools.sql.source import ServerSource

PREVIEW_SECONDS = 10

Counter = Callable[[Mapping[int, int]], tuple[list[str], dict[int, int]]]
"""As `counts.count_rows`, given the counts that are known."""

_OTHER_KIND = "nbgate reads the rows of PostgreSQL, MariaDB and MySQL only"
_MAYBE_NO_UNDO = "It may not be possible to undo this, since not all its rows are known beforehand."
_EACH_ALONE = "Each statement's rows are worked out on the tables as they are now."
_PARTLY_KEPT = (
    "it failed, and the server may have kept a part of it, whose rows nbgate did not record"
)
_KEEPS_MOVING = "The rows keep changing, so the write was rolled back each time."


class RowWrites:
    """Previews and checks a call's writes.

    The card's rows are stored in the call's change set, so they survive a new plan or a restart.
    """

    def __init__(
        self,
        plan_context: PlanContext,
        source: ServerSource,
        statements: Sequence[Statement],
        local_tables: LocalTables,
    ) -> None:
        self._plan_context, self._source = plan_context, source
        self._statements, self._local_tables = statements, local_tables
        self._change_set = plan_context.change_set
        texts = [source.name, source.identity, *(each.text for each in statements)]
        self._request = hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()

    def preview(self, count: Counter) -> Preview:
        """The server is read only once. The check at the commit finds what has moved since."""
        if proposal := self._proposal():
            notes, _ = count(proposal.counts)
        else:
            found = self._forecast()
            notes, counts = count(found.counts)
            self._keep(self._proposed(found, counts))
        rows, proposal = self._change_set.rows, self._proposal()
        assert rows is not None
        assert proposal is not None
        if len(proposal.known) > 1 and not proposal.is_real:
            notes += [] if any("before the earlier" in note for note in notes) else [_EACH_ALONE]
        if rows.obstacle:
            notes.append(f"This cannot be undone: {rows.obstacle}.")
        elif not proposal.is_complete:
            notes.append(_MAYBE_NO_UNDO)
        return Preview(
            basis=hashlib.sha256(rows.model_dump_json().encode()).hexdigest(), notes=tuple(notes)
        )

    def checked(self, session: ServerSession, tables: Mapping[str, str]) -> CheckedWrite:
        rows, proposal = self._change_set.rows, self._proposal()
        card = Card(self._change_set, rows, proposal) if rows and proposal else None
        return CheckedWrite(session, self._statements, tables, self._change_set, card)

    def conclude(self, write: CheckedWrite, report: SqlReport) -> SqlReport:
        """Raises `Stale` if the write was rolled back whole, and is to be judged again."""
        report = transaction.settled(report, self._source, self._change_set)
        if write.retry and report.is_rolled_back and not report.stopped:
            self._keep(write.retry.shown)
            raise Stale(_KEEPS_MOVING)
        if not self._change_set.made_rows and (
            report.left_behind.kept or report.left_behind.doubtful
        ):
            self._record_obstacle(_PARTLY_KEPT)
        if report.error is not None or (rows := self._change_set.made_rows) is None:
            return report
        lines = [
            f"{table.name}: {'. '.join(f.text for f in table.facts if f.tone is not Tone.NOTE)}."
            for table in rows.tables
            if table.before or table.facts[0].tone is Tone.LOSS
        ]
        # A server's own count leaves out a write in a WITH clause, and MySQL's doubles an upsert.
        counts = [done.changed for done in report.done if done.changed is not None]
        is_covered = not lines[1:] and (not counts or sum(counts) == write.touched)
        return report if is_covered else replace(report, notes=(*report.notes, *lines))

    def conclude_unrecorded(self, report: SqlReport) -> None:
        """For a write that ran with no recorder."""
        if not report.left_behind.never_ran:
            self._record_obstacle(self._statement_obstacle())

    def _record_obstacle(self, why: str) -> None:
        """So that undo can say why it has nothing to restore."""
        about = storage.Commit(server=self._source.identity, settings={}, transaction="")
        with suppress(OSError):
            storage.keep(self._change_set, self._source.name, RowEffect(obstacle=why), about)

    def _statement_obstacle(self) -> str:
        source = self._source
        return (
            statement_obstacle(self._statements, source.dialect) if source.is_known else _OTHER_KIND
        )

    def _proposal(self) -> RowProposal | None:
        with suppress(OSError):
            rows = self._change_set.load_rows()
            about = storage.about(rows) if rows else None
            if isinstance(about, RowProposal) and about.request == self._request:
                return about
        return None

    def _keep(self, shown: Shown | None) -> None:
        try:
            if shown is None:
                self._change_set.keep_rows(None)
            else:
                storage.keep(self._change_set, self._source.name, *shown)
        except OSError as error:
            raise ToolError(f"Nothing was changed: the store failed ({error.strerror}).") from None

    def _proposed(self, found: Forecast, counts: dict[int, int]) -> Shown:
        source, effect, permanent = self._source, found.effect, self._statement_obstacle()
        non_transactional = [table.label for table in found.tables if not table.is_transactional]
        obstacle = permanent or (
            f"{non_transactional[0]} has no transactions" if non_transactional else effect.obstacle
        )
        commits = source.is_mysql and any(each.may_commit for each in self._statements)
        is_complete = not effect.unknown
        proposal = RowProposal(
            request=self._request,
            known=found.known,
            counts=counts,
            is_complete=is_complete,
            forecast=effect.digest() if permanent or non_transactional or not is_complete else "",
            can_roll_back=not (commits or non_transactional),
        )
        return replace(effect, obstacle=obstacle), proposal

    def _forecast(self) -> Forecast:
        source, statements, found = self._source, self._statements, []
        if not source.is_known:
            return without_rows(statements, source.dialect, _OTHER_KIND)
        if not may_read(self._plan_context, source.name, [each.text for each in statements]):
            return without_rows(statements, source.dialect, NOT_UNASKED)
        try:
            tables = self._local_tables.for_preview()
        except ToolError as error:
            return without_rows(statements, source.dialect, str(error))

        def work(session: ServerSession) -> SqlReport:
            def explain(error: Exception) -> str:
                session.check()
                return self._redacted(session.explain(error))

            database = transaction.database_of(session)
            made = forecast(database, statements, tables, explain)
            if source.is_mysql:
                with suppress(Exception):
                    reach = trigger_reach(database, ((t, EVERY_EVENT) for t in made.tables))
                    made = replace(made, tables=(*made.tables, *reach.tables))
            if isinstance(database, MysqlRows) and self._may_cascade_unchecked(database, made):
                unknown = made.effect.unknown | {OTHER_TABLES: HIDDEN_CASCADE}
                made = replace(made, effect=replace(made.effect, unknown=unknown))
            found.append(made)
            return SqlReport()

        job = SqlJob((), PREVIEW_SECONDS, 0, 0)
        report = ServerSession(source, job).watch(work, Cancellation())
        if report.error is None:
            return found[0]
        why = f"it took over {PREVIEW_SECONDS:g} s" if report.stopped else report.error
        return without_rows(statements, source.dialect, self._redacted(why))

    def _may_cascade_unchecked(self, database: MysqlRows, found: Forecast) -> bool:
        """Only the check at the commit finds a hidden cascade, and not every write can have it."""
        is_checked = not (
            found.effect.unknown
            or any(each.may_commit for each in self._statements)
            or any(not table.is_transactional for table in found.tables)
        )
        if is_checked or all(self._statements[place].may_commit for place in found.known):
            return False
        changes = (each for each in found.effect.changes.values() if each.table.is_transactional)
        can = any(can_cascade(database, each) and not each.is_dropped for each in changes)
        return can and not database.sees_every_table

    def _redacted(self, error: str) -> str:
        """A card is stored, and a server's message can quote a private value."""
        return without_values(error) if self._plan_context.policy.private else error
