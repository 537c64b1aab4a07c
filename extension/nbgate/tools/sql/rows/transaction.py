"""What a write and its undo share: a recorded transaction, and a commit that can be traced."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from nbgate.changes.change_set import ChangeSet
from nbgate.core.cancellation import Cancellation
from nbgate.core.errors import GateError, ToolError
from nbgate.tools.sql.job import SqlJob, SqlReport
from nbgate.tools.sql.rows import storage
from nbgate.tools.sql.rows.databases.base import RowDatabase
from nbgate.tools.sql.rows.databases.mysql import MysqlRows
from nbgate.tools.sql.rows.databases.postgres import PostgresRows
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.recorders.base import Recorder
from nbgate.tools.sql.rows.recorders.mysql import MysqlRecorder
from nbgate.tools.sql.rows.recorders.postgres import PostgresRecorder
from nbgate.tools.sql.rows.table_change import TableChange
from nbgate.tools.sql.session import ServerSession
from nbgate.tools.sql.source import ServerSource

ASKING_SECONDS = 10
"""For finding out whether a commit went through."""

_CONFIRMED = "The connection was lost at the commit, but the server confirms that it went through."


def database_of(session: ServerSession) -> RowDatabase:
    return (PostgresRows if session.source.is_postgres else MysqlRows)(session.server)


def recorder_of(database: RowDatabase, stack: ExitStack) -> Recorder:
    if isinstance(database, PostgresRows):
        return PostgresRecorder(database, stack)
    assert isinstance(database, MysqlRows)
    return MysqlRecorder(database, stack)


def commit(
    session: ServerSession,
    database: RowDatabase,
    change_set: ChangeSet,
    effect: RowEffect,
    shown: RowEffect | None = None,
) -> None:
    """The rows are on disk first, so that no crash leaves a write that cannot be undone."""
    about = storage.Commit(
        server=session.source.identity,
        settings=database.settings(),
        transaction=database.transaction_id(),
    )
    session.check()
    try:
        storage.keep(change_set, session.source.name, effect, about, shown)
    except OSError as error:
        raise ValueError(f"The rows could not be kept for undo: {error.strerror}.") from None
    session.commit()


def settled(report: SqlReport, source: ServerSource, change_set: ChangeSet) -> SqlReport:
    """With any doubt about the commit resolved. The rows of a failed write are forgotten."""
    if report.in_doubt and (answer := went_through(source, change_set)) is not None:
        report = replace(report, in_doubt=False)
        if answer:
            report = replace(report, error=None, stopped=None, notes=(_CONFIRMED,))
    if report.error is not None and not report.in_doubt and change_set.made_rows:
        change_set.keep_rows(None)
    return report


def went_through(source: ServerSource, change_set: ChangeSet) -> bool | None:
    """Ask the server about the commit that a change set notes. None if it cannot tell."""
    rows, answers = change_set.made_rows, []
    about = storage.about(rows) if rows else None
    if not (rows and isinstance(about, storage.Commit) and about.server == source.identity):
        return None

    def work(session: ServerSession) -> SqlReport:
        database = database_of(session)
        if about.transaction:
            answers.append(database.has_committed(about.transaction))
        elif not rows.obstacle:
            answers.append(_by_rows(database, storage.effect_of(change_set, rows)))
        return SqlReport()

    with suppress(GateError, ToolError):
        job = SqlJob((), ASKING_SECONDS, 0, 0, writes=True)
        ServerSession(source, job).watch(work, Cancellation())
    return answers[0] if answers else None


def _by_rows(database: RowDatabase, effect: RowEffect) -> bool | None:
    """Whether the rows are the new ones. A locking read waits for a commit that is under way."""
    database.locks = True
    is_new = is_old = True
    for change in effect.changes.values():
        table = change.table
        now = database.rows_with(table, table.key, change.touched.select(table.key))
        is_new &= TableChange.between(table, change.after, now).is_empty
        is_old &= TableChange.between(table, change.before, now).is_empty
    return is_new if is_new != is_old else None
