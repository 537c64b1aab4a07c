"""Run a call's statements, and commit only if they did what its card showed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

from sqlglot import exp

from nbgate.changes.change_set import ChangeSet
from nbgate.changes.store.kept_rows import KeptRows
from nbgate.tools.sql.engines.base import StatementResult
from nbgate.tools.sql.job import SqlStep
from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.rows import storage, transaction
from nbgate.tools.sql.rows.catalog import RowsUnknown, ServerTable
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.forecast.statement import emptied_tables
from nbgate.tools.sql.rows.forecast.whole_call import forecast
from nbgate.tools.sql.rows.storage import RowProposal
from nbgate.tools.sql.session import ServerSession

Shown = tuple[RowEffect, RowProposal]

_SERIALIZATION_FAILURE = "40001"


class NotAsShown(Exception):
    """The write is rolled back. `shown` is what the next card says, or None for a new forecast."""

    def __init__(self, shown: Shown | None) -> None:
        super().__init__("It did not do what its card showed.")
        self.shown = shown


class Card:
    """What the user approved. Its rows load from the store while the server is at work."""

    def __init__(self, change_set: ChangeSet, rows: KeptRows, proposal: RowProposal) -> None:
        self.proposal = proposal
        pool = ThreadPoolExecutor(1, "nbgate-sql")
        self._loading = pool.submit(storage.effect_of, change_set, rows)
        pool.shutdown(wait=False)

    def effect(self) -> RowEffect:
        try:
            return self._loading.result()
        except OSError as error:
            raise ValueError(f"The card's rows are lost: {error.strerror}.") from None


def statement_obstacle(statements: Sequence[Statement], dialect: str) -> str:
    """Why these cannot be undone, whatever rows they change. Empty if they may be."""
    for each in statements:
        verb = each.piece.verb
        if not each.certain:
            return f"nbgate cannot tell all that {verb} does"
        if verb == "TRUNCATE" and dialect == "postgres":
            if "RESTART" in each.piece.words:
                return "undo does not set back a sequence"
        elif each.may_commit:
            return f"undo restores rows, and does not take back {verb}"
    return ""


class CheckedWrite:
    """A `SqlEngine` around a session, which records the rows that change and keeps them."""

    def __init__(
        self,
        session: ServerSession,
        statements: Sequence[Statement],
        tables: Mapping[str, str],
        change_set: ChangeSet,
        card: Card | None,
    ) -> None:
        """`tables` has the subquery for each local table. There is no `card` if nobody is asked."""
        self._session, self._statements, self._tables = session, statements, tables
        self._change_set, self._card = change_set, card
        self._obstacle = statement_obstacle(statements, session.source.dialect)
        self._answers: list[StatementResult] = []
        self._counts: dict[int, int] = {}
        self.notes, self.csv_adapted = session.notes, False
        self.touched = 0
        """How many rows it was found to have changed, in all tables."""
        self.retry: NotAsShown | None = None
        """Set if the write failed in a way that calls for another card, or another attempt."""

    def begin(self, stack: ExitStack) -> str | None:
        """Returns the error, if it fails. `stack` closes what the recorder opens."""
        try:
            self._begin(stack)
        except Exception as error:  # Each driver has exceptions of its own.
            return self.explain(error)
        return None

    def _begin(self, stack: ExitStack) -> None:
        self._database = database = transaction.database_of(self._session)
        self._recorder = transaction.recorder_of(database, stack)
        self._records = self._is_worth_recording()
        if self._records or self._card:
            self._recorder.begin(self._emptied())
        if self._card is None:
            return
        proposal = self._card.proposal
        if proposal.forecast and proposal.known:
            now = forecast(
                database,
                self._statements,
                self._tables,
                self._explain_unless_stopped,
                proposal.known,
            )
            if now.effect.digest() != proposal.forecast:
                raise NotAsShown(None)

    def execute(self, step: SqlStep) -> StatementResult:
        self._end_statement()
        statement = self._statements[len(self._answers)]
        if self._records and not statement.reads:
            is_alone = len(self._statements) == 1
            count = self._card.proposal.counts.get(0, 0) if self._card and is_alone else 0
            self._recorder.before(statement, self._tables, sole_count=count)
        self._answers.append(self._session.execute(step))
        return self._answers[-1]

    def commit(self) -> None:
        self._end_statement()
        self._session.server.release()
        shown = self._card.effect() if self._card else None
        if shown:
            self._recorder.expect(shown.changes)
        real = self._recorder.finish() if self._records else RowEffect()
        obstacle = self._obstacle or real.obstacle
        if self._card and shown:
            if self._records and self._card.proposal.is_complete:
                real = self._compared(replace(real, obstacle=obstacle), shown, self._card.proposal)
            elif not self._records:
                real, obstacle = shown, obstacle or shown.obstacle
        real = replace(real, obstacle=obstacle)
        self.touched = sum(len(change.touched) for change in real.changes.values())
        transaction.commit(self._session, self._database, self._change_set, real, shown)

    def explain(self, error: Exception) -> str:
        cause = getattr(error, "orig", error)
        code = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
        if isinstance(error, NotAsShown):
            self.retry = error
        elif code == _SERIALIZATION_FAILURE and self._session.source.is_postgres:
            card = self._card
            with suppress(ValueError):  # With the card's rows lost, there is no other attempt.
                self.retry = NotAsShown((card.effect(), card.proposal) if card else None)
        return self._session.explain(error)

    def _is_worth_recording(self) -> bool:
        """Whether the real changes are needed, for undo or to compare with the card."""
        if self._card is None:
            return not self._obstacle
        if self._card.proposal.is_complete and self._card.proposal.can_roll_back:
            return True
        # This waits for the card's rows, so that they are known to be there before the write.
        return not (self._card.effect().obstacle or self._obstacle)

    def _emptied(self) -> list[ServerTable]:
        """The tables to lock whole. MySQL then bars all others, so it gets none for a script."""
        found: list[ServerTable] = []
        if self._session.source.is_postgres or len(self._statements) == 1:
            for statement in self._statements:
                with suppress(RowsUnknown):
                    found += emptied_tables(self._database, statement.tree)
        return found

    def _explain_unless_stopped(self, error: Exception) -> str:
        self._session.check()
        return self._session.explain(error)

    def _end_statement(self) -> None:
        """Record and check the previous statement, whose result has been read by now."""
        place = len(self._answers) - 1
        if place < 0 or (statement := self._statements[place]).reads:
            return
        changed = self._answers[place].changed
        if self._records:
            self._recorder.after(changed)
        if changed is None or not _counts_rows(statement) or self._card is None:
            return
        proposal = self._card.proposal
        self._counts[place] = changed
        # Of a write whose rows are not known, the card may still have given the number.
        is_first = all(each.reads for each in self._statements[:place])
        is_counted = is_first and place not in proposal.known and proposal.can_roll_back
        if is_counted and proposal.counts.get(place, changed) != changed:
            counts = proposal.counts | self._counts
            raise NotAsShown((self._card.effect(), proposal.model_copy(update={"counts": counts})))

    def _compared(self, real: RowEffect, shown: RowEffect, proposal: RowProposal) -> RowEffect:
        """The effect to keep. Raises `NotAsShown` if it is not what the card showed.

        Tables that DDL has altered or dropped cannot be read now. `_begin` has checked those.
        """
        unseen = {
            label: change
            for label, change in shown.changes.items()
            if change.is_dropped or label in self._recorder.skipped
        }
        seen = {
            label: change.ordered_like(shown.changes.get(label, change))
            for label, change in real.changes.items()
        }
        real = replace(real, changes=seen | unseen, triggers=shown.triggers)
        is_undo_as_shown = bool(shown.undo_obstacle()) or not real.undo_obstacle()
        if is_undo_as_shown and shown.matches(real):
            return real
        update = {"is_real": True, "counts": proposal.counts | self._counts}
        again = real.for_next_card(shown, was_real=proposal.is_real)
        raise NotAsShown((again, proposal.model_copy(update=update)))


def _counts_rows(statement: Statement) -> bool:
    tree = statement.tree
    if isinstance(tree, exp.Insert):
        return not (tree.args.get("conflict") or tree.args.get("ignore"))
    return isinstance(tree, exp.Update | exp.Delete)
