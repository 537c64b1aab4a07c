"""What the recorders have in common."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from nbgate.tools.sql.language.statements import Statement
from nbgate.tools.sql.rows.catalog import ServerTable
from nbgate.tools.sql.rows.effect import RowEffect
from nbgate.tools.sql.rows.table_change import TableChange


class Recorder(Protocol):
    """Finds the rows that one transaction changes. It creates nothing on the server."""

    skipped: set[str]
    """The labels of the tables whose changes it could not read, since DDL altered them."""
    hidden_loss: str
    """After `restoring` and `finish`, a sentence if rows that it cannot read may have suffered."""

    def begin(self, emptied: Sequence[ServerTable] = ()) -> None:
        """Start the transaction, with no other writer in the tables that will be `emptied`."""

    def expect(self, changes: Mapping[str, TableChange]) -> None:
        """A hint for `finish` of the rows that changed, so that it need not scan a large table."""

    def before(self, statement: Statement, tables: Mapping[str, str], *, sole_count: int) -> None:
        """Call before each write. `tables` has the subquery for each local table's marker.

        `sole_count` is the card's row count if the transaction has no other statement, or else 0.
        """

    def after(self, changed: int | None) -> None:
        """Call after each write, with the server's count of its rows."""

    def restoring(self, changes: Sequence[TableChange]) -> AbstractContextManager[None]:
        """In place of `before` and `after`, around statements that make just these changes."""

    def finish(self) -> RowEffect:
        """The net effect of the transaction so far."""
