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

    def begin(self, emptied: Sequence[ServerTable] = ()) -> None:
        """Start the transaction, with no other writer in the tables that will be `emptied`."""

    def expect(self, changes: Mapping[str, TableChange]) -> None:
        """A hint of the rows that will change, by which it chooses how to read them."""

    def before(self, statement: Statement, tables: Mapping[str, str], *, is_alone: bool) -> None:
        """Call before each write. `tables` has the subquery for each local table's marker.

        `is_alone` says that the transaction has no other statement.
        """

    def after(self, changed: int | None) -> None:
        """Call after each write, with the server's count of its rows."""

    def restoring(self, changes: Sequence[TableChange]) -> AbstractContextManager[None]:
        """In place of `before` and `after`, around statements that make just these changes."""

    def finish(self) -> RowEffect:
        """The net effect of the transaction so far."""
