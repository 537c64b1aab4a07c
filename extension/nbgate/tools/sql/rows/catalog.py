"""A server's tables, as far as previews and undo need to know them."""

from typing import Literal

from nbgate.core.model import Frozen

Event = Literal["INSERT", "UPDATE", "DELETE", "TRUNCATE"]

NO_CASCADE = {"NO ACTION", "RESTRICT"}
"""The actions of a foreign key that leave the child's rows alone."""


class RowsUnknown(Exception):
    """Rows cannot be worked out or read. The message is a clause that says why."""


class TooManyRows(RowsUnknown):
    """They are past what the gate holds in memory."""


class ServerColumn(Frozen):
    """A column that holds values of its own. Generated ones follow from those, and are left out."""

    name: str
    type: str
    """In full, such as `numeric(10,2)`."""
    kind: str
    """The bare name of the type, such as `numeric`."""
    default: str | None = "NULL"
    """As SQL. None if it is only decided as a row is written."""
    is_serial: bool = False
    is_stamped: bool = False
    """Whether MySQL sets it to the time of each update."""
    collation: str = ""

    @property
    def is_time(self) -> bool:
        return self.kind.startswith(("timestamp", "datetime"))


class Trigger(Frozen):
    """Code that a server runs when a table is written."""

    name: str
    events: tuple[Event, ...]
    body: str = ""
    """Empty if it is not known."""


class ServerTable(Frozen):
    """One table's definition."""

    namespace: str
    """Its schema, or in MySQL its database."""
    name: str
    label: str
    """What a card calls it."""
    columns: tuple[ServerColumn, ...]
    positions: tuple[str, ...] = ()
    """The columns that an INSERT fills if it names none."""
    uniques: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The columns of each unique index, by its name."""
    key: tuple[str, ...] = ()
    """The primary key, or else a unique index on columns that are never NULL."""
    triggers: tuple[Trigger, ...] = ()
    unreadable: str = ""
    """Why its own rows cannot all be read, as in `it is a view`."""
    denied: tuple[Event, ...] = ()
    """What this login is known not to be allowed."""
    is_transactional: bool = True
    is_partitioned: bool = False
    root: tuple[str, str] | None = None
    """For a PostgreSQL partition, the topmost table of which it is a part."""
    is_large: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> ServerColumn:
        if found := next((each for each in self.columns if each.name == name), None):
            return found
        raise RowsUnknown(f"{self.label} has no plain column {name}")


class ForeignKey(Frozen):
    """A reference from a child table to its parent. Each table is a namespace and a name."""

    child: tuple[str, str]
    columns: tuple[str, ...]
    parent: tuple[str, str]
    parent_columns: tuple[str, ...]
    on_delete: str
    on_update: str
    """As in SQL, such as `CASCADE` or `SET NULL`."""

    @property
    def cascades(self) -> bool:
        return not {self.on_delete, self.on_update} <= NO_CASCADE
